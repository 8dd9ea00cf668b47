"""Ways to damage a file. Each takes its bytes and a `random.Random`, and returns new bytes."""

import math
import re

import numpy as np

from uffmig.formats.schema import graphdef_pb2, uff_pb2
from uffmig.frontend.graph import PORT_COUNT_ATTRS
from uffmig.frontend.reading.uff_ops import TRANSLATORS
from uffmig.lowering.lower import HANDLERS

INTEGERS = (0, 1, -1, 2, 3, 4, -5, 7, 100, 4097, 10**5, 2**24, 2**31 - 1, -(2**31), 10**12, 2**63 - 1)
FLOATS = (0.0, -1.0, 0.5, 1e-30, 1e30, math.inf, math.nan)
WORDS = ("", "x", "NCHW", "NHWC", "SAME", "EXPLICIT", "same", "max", "../up", "a:1", "^a")
_OPS = sorted({*HANDLERS, *PORT_COUNT_ATTRS, "Switch", "Merge", "NextIteration", "NoOp", "Placeholder", "Private_TRT"})
_OPERATIONS = [*TRANSLATORS, "MarkOutput", *(f"_{op}" for op in _OPS)]


def damage_bytes(content, rng):
    """Cut the file off, or overwrite, drop or repeat a part of it."""
    start = rng.randrange(len(content) if rng.random() < 0.3 else min(len(content), 2500))  # weights come last
    head, part, tail = content[:start], content[start : start + rng.choice((1, 1, 2, 40))], content[start:]
    noise = bytes(rng.randrange(256) for _ in part)
    return head + rng.choice((b"", noise + tail[len(part) :], tail[len(part) :], part + tail))


def damage_text(content, rng):
    """Replace a number or a string, or drop or repeat a line."""
    lines = content.decode().splitlines(keepends=True)
    at = rng.randrange(len(lines))
    literals = list(re.finditer(r'"[^"\n]*"|(?<![\w.])-?\d+(\.\d+)?', lines[at]))
    if literals and rng.random() < 0.8:
        strings = re.findall(r'"[^"\n]*"', "".join(lines))
        old, new = rng.choice(literals), rng.choice([*map(repr, (*INTEGERS, *FLOATS, *WORDS)), "[]", "[[1]]", *strings])
        lines[at] = lines[at][: old.start()] + new + lines[at][old.end() :]
    else:
        lines[at] *= rng.choice((0, 2))
    return "".join(lines).encode()


def damage_graphdef(content, rng):
    graph = graphdef_pb2.GraphDef.FromString(content)
    for _ in range(rng.randint(1, 2)):
        _damage_node(graph.node, ("name", "op", "input", "attr"), _OPS, rng)
    return graph.SerializeToString()


def damage_uff(content, rng):
    meta = uff_pb2.MetaGraph.FromString(content)
    for _ in range(rng.randint(1, 2)):
        if meta.referenced_data and rng.random() < 0.2:
            entry, other = rng.choice(meta.referenced_data), rng.choice(meta.referenced_data)
            if rng.random() < 0.2:
                entry.value.ref = other.key
            else:
                damage_message(entry, rng)
        else:
            _damage_node(meta.graphs[0].nodes, ("id", "operation", "inputs", "fields"), _OPERATIONS, rng)
    return meta.SerializeToString()


def _damage_node(nodes, spelling, ops, rng):
    """`spelling` is what the format calls a node's name, op, inputs and attributes."""
    (name, op, inputs, attributes), node, other = spelling, rng.choice(nodes), rng.choice(nodes)
    inputs, attributes = getattr(node, inputs), getattr(node, attributes)
    edge = getattr(other, name) + rng.choice(("", "", "", ":1", ":4000"))
    way = rng.randrange(12)
    if way == 0:
        setattr(node, name, rng.choice((edge, *WORDS)))
    elif way in (1, 2):
        setattr(node, op, rng.choice(ops) if way == 1 else getattr(other, op))
    elif way == 3 or (way == 4 and not inputs):
        inputs.insert(rng.randint(0, len(inputs)), edge)
    elif way == 4:
        del inputs[rng.randrange(len(inputs))]
    elif way in (5, 6) and inputs:
        inputs[rng.randrange(len(inputs))] = edge
    elif way == 7 and attributes:
        del attributes[rng.choice(sorted(attributes))]
    elif attributes:
        damage_message(attributes[rng.choice(sorted(attributes))], rng)


def damage_message(message, rng):
    """Change one field, however deep: mostly one that is set, and else any, which changes a value's kind."""
    while fields := [field for field, _ in message.ListFields() if rng.random() < 0.9] or message.DESCRIPTOR.fields:
        field = rng.choice(list(fields))
        value = getattr(message, field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            message = value[min(value, default=0)]
        elif field.message_type and hasattr(value, "add"):
            message = rng.choice(value) if value and rng.random() < 0.8 else value.add()
        elif field.message_type:
            (message := value).SetInParent()
        elif hasattr(value, "append"):
            at = rng.randint(0, len(value))
            value[at : at + 1] = [_scalar(field, b"", rng) for _ in range(rng.choice((0, 1, 1, 1, 2)))]
            return
        else:
            setattr(message, field.name, _scalar(field, value, rng))
            return


def _scalar(field, old, rng):
    if field.type == field.TYPE_BYTES and len(old) >= 4 and not len(old) % 4:  # one entry of a shape or a weight
        numbers = np.frombuffer(old, np.int32).copy()
        numbers[rng.randrange(len(numbers))] = rng.choice([n for n in INTEGERS if n < 2**31])
        return numbers.tobytes()
    if field.enum_type:
        return rng.choice(list(field.enum_type.values_by_number))
    return rng.choice(
        {
            field.CPPTYPE_BOOL: (False, True),
            field.CPPTYPE_DOUBLE: FLOATS,
            field.CPPTYPE_FLOAT: FLOATS,
            field.CPPTYPE_INT32: [n for n in INTEGERS if n < 2**31],
            field.CPPTYPE_INT64: INTEGERS,
            field.CPPTYPE_STRING: [word.encode() for word in WORDS],
        }.get(field.cpp_type, (0, 1, 2**31))
    )
