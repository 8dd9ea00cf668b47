"""The plugin map that ends the SSD. With the lowest threshold in use, every class has its full 100 candidates."""

import graphsurgeon as gs

ANCHORS = {
    **{"numLayers": 6, "featureMapShapes": [19, 10, 5, 3, 2, 1], "minSize": 0.2, "maxSize": 0.95},
    **{"aspectRatios": [1.0, 2.0, 0.5, 3.0, 0.33], "variance": [0.1, 0.1, 0.2, 0.2]},
}
NMS = {
    **{"numClasses": 91, "backgroundLabelId": 0, "confidenceThreshold": 1e-8, "nmsThreshold": 0.6},
    **{"topK": 100, "keepTopK": 100, "shareLocation": 1, "confSigmoid": 1, "isNormalized": 1},
}


def preprocess(graph):
    graph.append(gs.create_plugin_node("anchors", op="GridAnchor_TRT", **ANCHORS))
    graph.append(gs.create_node("priors", op="ConcatV2", inputs=["anchors"], axis=2))
    graph.append(gs.create_plugin_node("NMS", op="NMS_TRT", inputs=["Identity", "priors", "Identity_1"], **NMS))
