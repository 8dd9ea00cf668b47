"""What the legacy parser demands of a UFF file, checked on the file itself."""

from uffmig.formats.schema import uff_pb2


def nodes_of(path):
    return {node.id: node for node in uff_pb2.MetaGraph.FromString(path.read_bytes()).graphs[0].nodes}


def assert_parser_safe(path, port_counts):
    """`port_counts` has the number of outputs of each multi-output operation."""
    nodes = nodes_of(path)
    assert len(nodes) == len(uff_pb2.MetaGraph.FromString(path.read_bytes()).graphs[0].nodes)
    for node in nodes.values():
        assert not any(key.startswith("_uffmig") for key in node.fields)
        for name in node.inputs:
            count = 1 if "output_index_u_int" in nodes[name].fields else port_counts.get(nodes[name].operation, 1)
            if count > 1:
                assert node.operation in ("Concat", "MarkOutput") and len(node.inputs) == 1
                assert not {f"{name}_{number}" for number in range(1, count)} & nodes.keys()


def strip_ports(patched, path):
    """Lose the ports as NVIDIA's converter does."""
    meta = uff_pb2.MetaGraph.FromString(patched.read_bytes())
    for node in meta.graphs[0].nodes:
        node.inputs[:] = [text.partition(":")[0] for text in node.inputs]
    path.write_bytes(meta.SerializeToString())
    return path
