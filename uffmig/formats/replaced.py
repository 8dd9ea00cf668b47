"""What a plugin node remembers of the nodes that were collapsed into it.

The record is an attribute of the plugin's NodeDef, so it survives whatever a script does with the
GraphDef. It never reaches a UFF file.
"""

from __future__ import annotations

from dataclasses import dataclass

from uffmig.formats.schema import graphdef_pb2 as pb

_NODES, _INPUTS, _OUTPUTS = "_uffmig_replaced_v1", "_uffmig_inputs_v1", "_uffmig_outputs_v1"


@dataclass
class Replaced:
    """Tensors are `name:N`, spelled as `nodes` spell them but always with the port."""

    nodes: list[pb.NodeDef]
    inputs: list[str]  # the tensor that each data input of the plugin stands for
    outputs: list[str]  # the tensor that each port of the plugin stands for

    def store(self, plugin: pb.NodeDef) -> None:
        plugin.attr[_NODES].s = pb.GraphDef(node=self.nodes).SerializeToString(deterministic=True)
        for key, names in ((_INPUTS, self.inputs), (_OUTPUTS, self.outputs)):
            plugin.attr[key].list.s[:] = [name.encode() for name in names]

    @classmethod
    def load(cls, plugin: pb.NodeDef) -> Replaced | None:
        if _NODES not in plugin.attr:
            return None
        inputs, outputs = ([name.decode() for name in plugin.attr[key].list.s] for key in (_INPUTS, _OUTPUTS))
        return cls(list(pb.GraphDef.FromString(plugin.attr[_NODES].s).node), inputs, outputs)
