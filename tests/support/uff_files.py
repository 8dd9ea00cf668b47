"""Write UFF files field by field, the way NVIDIA's converter lays them out."""

import numpy as np

from uffmig.formats.schema import uff_pb2 as pb

_UP = 2**31 - 1
_ORDERS = {
    **{"NC+": [0, 1, 2, _UP], "N+C": [0, 2, _UP, 1], "KC+": [0, 1, 2, _UP]},
    **{"+CK": [2, _UP, 1, 0], "+KC": [2, _UP, 0, 1], "NC": [0, 1], "KC": [0, 1], "CN": [1, 0], "CK": [1, 0]},
}
_DTYPES = {"float32": pb.DT_FLOAT32, "int32": pb.DT_INT32, "int64": pb.DT_INT64}
_NO_CODE = 7


def _data(value):
    if isinstance(value, pb.Data):
        return value
    if isinstance(value, np.dtype):
        return pb.Data(dtype=_DTYPES.get(value.name, _NO_CODE))
    if isinstance(value, list):
        is_float = any(isinstance(item, float) for item in value)
        return pb.Data(d_list=pb.Doubles(val=value)) if is_float else pb.Data(i_list=pb.Ints(val=value))
    return pb.Data(**{{bool: "b", int: "i", float: "d", str: "s"}[type(value)]: value})


class UffFile:
    def __init__(self):
        self.meta = pb.MetaGraph(version=1, descriptor_core_version=1, graphs=[pb.Graph(id="main")])

    def node(self, name, operation, *inputs, orders=None, **fields):
        if orders:
            key = f"orders_{orders}"
            stored = [pb.DimensionOrders(orders={-1: pb.Ints(val=_ORDERS[part])}) for part in orders.split("_")]
            self.meta.referenced_data.add(key=key, value=pb.Data(dim_orders_list=pb.DimensionOrdersList(val=stored)))
            fields["inputs_orders"] = pb.Data(ref=key)
        encoded = {key: _data(value) for key, value in fields.items()}
        self.meta.graphs[0].nodes.add(id=name, operation=operation, inputs=inputs, fields=encoded)
        return name

    def input(self, name, shape, dtype="float32"):
        return self.node(name, "Input", shape=list(shape), dtype=np.dtype(dtype))

    def const(self, name, array, dtype=None):
        array = np.asarray(array, dtype)
        self.meta.referenced_data.add(key=f"weights_{name}", value=pb.Data(blob=array.tobytes()))
        return self.node(
            name, "Const", shape=list(array.shape), dtype=array.dtype, values=pb.Data(ref=f"weights_{name}")
        )

    def save(self, path, *outputs):
        for index, output in enumerate(outputs):
            self.node(f"MarkOutput_{index}", "MarkOutput", output)
        path.write_bytes(self.meta.SerializeToString())
        return path
