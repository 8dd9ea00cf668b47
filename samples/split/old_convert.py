"""A conversion script as it was written for TensorRT 5 to 8.

NVIDIA's converter cannot finish it: right/Conv2D still reads `split:1`, and `split` is gone.
`uffmig run samples/split/old_convert.py out/split.uff` runs it unchanged.
"""

import sys
from pathlib import Path

import graphsurgeon as gs
import uff

graph = gs.DynamicGraph(str(Path(__file__).with_name("model.pb")))
graph.collapse_namespaces({"split": gs.create_plugin_node(name="Halves", op="Split_TRT", axis=3, num=2)})
uff.from_tensorflow(graph.as_graph_def(), ["output"], output_filename=sys.argv[1])
