"""The table of facts, with no help from TensorRT, against the real TensorRT-RTX builder."""

import os
import random

import onnx
import onnx_ir as ir
import pytest

import uffmig
from tests.repair.models import write
from uffmig.core.targets import RTX
from uffmig.transforms.repair.sweep import repair

FLOATS, INTEGERS = ["float", "float16", "double"], ["int32", "int64"]
NUMBERS = [*FLOATS, *INTEGERS, "uint8"]
ANY = [*NUMBERS, "bool"]
# Each step keeps the shape [1, 2, 4, 6]: its text, the types that it takes, and its result's type if that differs.
STEPS = [
    *((f"{{y}} = {op}({{a}}, {{b}})", ANY, None) for op in ("Add", "Mul", "Max", "Min")),
    *((f"{{y}} = {op}({{a}}, {{b}})", ANY, "bool") for op in ("Equal", "Greater", "LessOrEqual")),
    *((f"{{y}} = {op}({{a}}, {{b}})", ["bool", "int32"], "bool") for op in ("And", "Xor")),
    *((f"{{y}} = {op}({{a}})", FLOATS + INTEGERS, None) for op in ("Abs", "Neg", "Sign", "Relu")),
    *((f"{{y}} = {op}({{a}})", FLOATS, None) for op in ("Tanh", "Round", "Softmax", "HardSwish", "Hardmax")),
    ("{y} = Pow({a}, two)", FLOATS + INTEGERS, None),
    ("{y} = BitwiseAnd({a}, {b})", INTEGERS, None),
    ("{y}m = Equal({a}, {b})  {y} = Where({y}m, {a}, {b})", ANY, None),
    ("{y}t = Transpose({a})  {y} = Transpose({y}t)", ANY, None),
    ("{y}c = Concat<axis = 0>({a}, {b})  {y} = Slice({y}c, one, far)", ANY, None),
    ("{y}c = Concat<axis = 0>({a}, {b})  {y} = Slice({y}c, zero, one, zero)", ANY, None),
    ("{y}, {y}i = TopK({a}, six)", NUMBERS, None),
    ("{y}r = ReduceMax({a}, one)  {y}s = Shape({a})  {y} = Expand({y}r, {y}s)", NUMBERS, None),
    ("{y}r = ArgMax({a})  {y} = Identity({y}r)", NUMBERS, "int64"),
    ("{y} = CumSum({a}, axis)", FLOATS + INTEGERS, None),
    ("{y}r = Resize({a}, , up)  {y} = Resize({y}r, , down)", ["float", "uint8", "int32"], None),
    ('{y}r = Resize({a}, , up)  {y} = Resize<mode = "linear", antialias = 1>({y}r, , down)', ["float"], None),
    ('{y} = Pad<mode = "edge">({a}, shift)', ["float"], None),
    ("{y}n = NonZero({a})  {y}s = ReduceSum({y}n)  {y}f = CastLike({y}s, {a})  {y} = Add({a}, {y}f)", ["float"], None),
]
CONSTANTS = """int32 two = {2}, int64[1] zero = {0}, int64[1] one = {1}, int64[1] far = {9}, int64[1] six = {6},
    int64 axis = {3}, float[4] up = {1, 1, 2, 2}, float[4] down = {1, 1, 0.5, 0.5},
    int64[8] shift = {0, 0, 1, 2, 0, 0, -1, -2}"""


def random_model(folder, seed):
    rng = random.Random(seed)
    tensors = {f"x{number}": rng.choice([*ANY, "float", "int16"]) for number in range(2)}
    inputs, lines = ", ".join(f"{dtype}[1,2,4,6] {name}" for name, dtype in tensors.items()), []

    def operand(name, dtype):
        if tensors[name] == dtype:
            return name
        cast = f"c{len(lines)}"
        lines.append(f"{cast} = Cast<to = {int(ir.DataType[dtype.upper()])}>({name})")
        return cast

    for number in range(rng.randint(1, 4)):
        text, types, result = rng.choice(STEPS)
        last, other = list(tensors)[-1], rng.choice(list(tensors))
        dtype = tensors[last] if tensors[last] in types else rng.choice(types)
        b = operand(other, dtype) if "{b}" in text else None
        lines.append(text.format(a=operand(last, dtype), b=b, y=f"t{number}"))
        tensors[f"t{number}"] = result or dtype
    name, dtype = tensors.popitem()
    return write(folder, f"({inputs}) => ({dtype}[1,2,4,6] {name}) <{CONSTANTS}> {{ {'  '.join(lines)} }}", 18, 8)


@pytest.mark.parametrize("seed", range(int(os.environ.get("UFFMIG_RANDOM_MODELS", 60))))
def test_the_table_agrees_with_the_builder_and_so_does_the_repair(seed, tmp_path):
    path = random_model(tmp_path, seed)
    outcome = repair(ir.load(path), RTX, path)
    foreseen = [sighting for sighting in outcome.before if sighting.fault.fact.blocks]
    (built,) = uffmig.check(path, target="rtx").checks
    assert built.status == ("failed" if foreseen else "passed"), (built.detail, onnx.printer.to_text(onnx.load(path)))
    if foreseen and not any(sighting.fault.fact.blocks for sighting in outcome.after):
        checks = uffmig.fix(path, tmp_path / "fixed.onnx", target="rtx").checks
        assert checks[0].status != "failed" and checks[1].status == "passed", checks
