import graphsurgeon as gs


def preprocess(dynamic_graph):
    halves = gs.create_plugin_node(name="Halves", op="Split_TRT", axis=3, num=2)
    dynamic_graph.collapse_namespaces({"split": halves})
