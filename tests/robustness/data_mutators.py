"""Ways to damage ONNX models, arrays, JSON and lines of settings."""

import base64
import io
import json
import re
import zipfile

import onnx

from tests.robustness.mutators import FLOATS, INTEGERS, WORDS, damage_bytes, damage_message
from uffmig.transforms.repair.sites import RULES

_ONNX_OPS = sorted({*RULES, "Conv", "Constant", "ConstantOfShape", "Expand", "Range", "Tile", "Private_TRT"} - {"*"})
_JSON_VALUES = (*INTEGERS, *FLOATS, *WORDS, 10**400, None, True, [], {}, [[1]], [None], "\ud800", "\0", "float32", "O")
_DEEP = "[" * 10**5 + "]" * 10**5
_PIECES = (*"\"'\\#;:=,[]{}&*!|>$\t\r\n\0\f\x85\u2028²٣ ", "", "..", "-1", "0", "9" * 5000, " " * 9000, "a/" * 3000)


def damage_onnx(content, rng):
    model = onnx.load_from_string(content)
    graphs = [model.graph]
    for graph in graphs:  # grows while it is read
        graphs += [attribute.g for node in graph.node for attribute in node.attribute if attribute.HasField("g")]
    for _ in range(rng.choice((1, 1, 2))):
        graph, way = rng.choice([graph for graph in graphs if graph.node]), rng.randrange(16)
        node, values = rng.choice(graph.node), [*graph.input, *graph.output]
        names = [value.name for value in (*values, *graph.initializer)] + [
            n for each in graph.node for n in each.output
        ]
        if way == 0:
            node.op_type = rng.choice(_ONNX_OPS)
        elif way in (1, 2):
            side = rng.choice((node.input, node.input, node.output, graph.input, graph.output))
            at = rng.randint(0, len(side))
            if side is node.input and way == 1:
                side[at : at + 1] = [rng.choice(["", *names])]
            else:
                del side[at : at + 1]
        elif way == 3:
            model.opset_import[0].version = rng.choice((0, 1, 6, 7, 9, 10, 11, 12, 17, 18, 19, 21, 23, 100, 2**40))
        elif way in (4, 5) and values:
            rng.choice(values).type.tensor_type.elem_type = rng.choice([*onnx.TensorProto.DataType.values(), 99])
        elif way in (6, 7) and values:
            damage_message(rng.choice(values).type.tensor_type.shape, rng)
        elif way in (8, 9, 10) and graph.initializer:
            _damage_numbers(rng.choice(graph.initializer), rng)
        elif way in (11, 12, 13) and node.attribute:
            damage_message(rng.choice(node.attribute), rng)
        elif way == 14 and node.attribute:
            del node.attribute[rng.randrange(len(node.attribute))]
        else:
            damage_message(rng.choice((model, graph, node)), rng)
    return model.SerializeToString()


def _damage_numbers(tensor, rng):
    fields = {"float_data": FLOATS, "int64_data": INTEGERS, "int32_data": [n for n in INTEGERS if n < 2**31]}
    for name, choices in fields.items():
        if (numbers := getattr(tensor, name)) and rng.random() < 0.8:
            numbers[rng.randrange(len(numbers))] = rng.choice(choices)
            return
    damage_message(tensor, rng)


def damage_json(content, rng):
    """Replace or drop one value, however deep."""
    holder, key = [json.loads(content)], 0
    root = holder
    while isinstance(inner := holder[key], list | dict) and inner and rng.random() < 0.9:
        holder, key = inner, rng.choice(sorted(inner) if isinstance(inner, dict) else range(len(inner)))
    if key == "array" and rng.random() < 0.7:
        holder[key] = base64.b64encode(damage_npy(base64.b64decode(holder[key]), rng)).decode()
    elif rng.random() < 0.15 and holder is not root:
        del holder[key]
    else:
        holder[key] = rng.choice((*_JSON_VALUES, "DEEP", holder[key]))
    return json.dumps(root[0]).replace('"DEEP"', _DEEP).encode()


def damage_npy(content, rng):
    """Change what the header declares."""
    end = content.index(b"\n") + 1
    old, new = rng.choice(
        (
            (r"\d+(?=[,)])", str(rng.choice(INTEGERS))),
            (r"\(.*\)", rng.choice(("()", "(0,)", "(-1, -1)", "(1000000, 1000000)", "(True,)", str((1,) * 70)))),
            (r"'[<|].\d'", repr(rng.choice(("O", ">f4", "<i4", "<f2", "<c8", "|V0", "<U9", "(9,)f4", "", [], [()])))),
            ("False", "True"),
        )
    )
    header = re.sub(old, new, content[10:end].decode(), count=1).encode()
    return content[:8] + len(header).to_bytes(2, "little") + header + content[end:]


def damage_npz(content, rng):
    """Damage one member, and give it a true checksum."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    name = rng.choice([*members, *[min(members, key=lambda name: "uffmig" not in name)] * len(members)])
    if "uffmig" in name:
        header, _, text = members[name].partition(b"\n")
        text = damage_json(text, rng)
        header = re.sub(rb"\(\d+,\), \} {0,9}", f"({len(text)},), }}".encode().ljust(20), header)
        members[name] = header[:8] + (len(header) - 9).to_bytes(2, "little") + header[10:] + b"\n" + text
    else:
        members[name] = rng.choice((damage_npy, damage_npy, damage_bytes))(members[name], rng)
    methods = (*[zipfile.ZIP_STORED] * 6, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
    with zipfile.ZipFile(packed := io.BytesIO(), "w", rng.choice(methods)) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return packed.getvalue() if rng.random() < 0.8 else damage_bytes(packed.getvalue(), rng)


def damage_words(content, rng):
    """Replace a word or a mark by another, or by a long run of what a pattern might match."""
    words = re.findall(r"\w+|.", content.decode(), re.DOTALL)
    for _ in range(rng.randint(1, 2)):
        at, other = rng.randrange(len(words)), rng.randrange(len(words))
        run = "".join(words[other : other + rng.randint(1, 6)]) * rng.choice((1, 300))
        words[at] = rng.choice(("", words[at])) + rng.choice((run, rng.choice(_PIECES), str(rng.choice(INTEGERS))))
    return "".join(words).encode()
