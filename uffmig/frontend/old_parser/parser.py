"""Follow the parser through a file, node by node, under one set of `registerInput` calls."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest

import numpy as np

from uffmig.frontend.old_parser import plugins
from uffmig.frontend.old_parser.differences import Judgement, Operand
from uffmig.frontend.old_parser.intents import DiffersError
from uffmig.frontend.old_parser.meanings import Axes, Meaning, Meanings, Placement
from uffmig.frontend.old_parser.network import (
    Dims,
    Layer,
    RefusedError,
    Tensor,
    UnknownSizeError,
    add_layer,
    constant,
    require,
)
from uffmig.frontend.old_parser.nodes import Node, dtype_of, validate
from uffmig.frontend.old_parser.registration import Registration
from uffmig.frontend.old_parser.rules import RULES
from uffmig.frontend.old_parser.tags import CHANNELS_LAST, Parsed, is_identity, layout_of
from uffmig.graph import Port
from uffmig.reading.uff import MARKER
from uffmig.stock import LAYER_PLUGINS, STOCK_PLUGINS, stock_port_count
from uffmig.targets import Version

MODELLED: Version = (8, 5)

_PLANAR: Axes = (None, 1, 2, 0)
_INTERLEAVED: Axes = (None, 2, 0, 1)


@dataclass
class Step:
    """What becomes of one node. After a refusal it stands for a mended node, so that the walk goes on."""

    parsed: Parsed
    made: dict[Tensor, Placement | None] = field(default_factory=dict)  # how each output lay at first, if that is known
    refusal: str | None = None
    difference: str | None = None
    is_unchecked: bool = False  # for want of a size
    arrived: Sequence[Placement | None] = ()  # of a plugin: how each input lies
    # The inputs that it changes for their later readers, or that it passes on as its own result.
    touched: dict[str, Parsed] = field(default_factory=dict)

    def placement_of(self, tensor: Tensor) -> Placement | None:
        """Readers may have moved an output since."""
        moves = []
        while tensor not in self.made and tensor.layer.kind == "transpose":
            moves.append(tensor)
            tensor = tensor.layer.inputs[0]
        placement = self.made.get(tensor)
        for moved in reversed(moves):
            placement = placement and placement.after(moved)
        return placement

    @property
    def placement(self) -> Placement | None:
        return self.placement_of(self.parsed.tensor) if self.parsed.tensors else None

    @property
    def tag_is_true(self) -> bool:
        """Whether restoring the tag gives the graph's order, as the parser believes."""
        tag, placement = self.parsed.tag, self.placement
        if placement is None or is_identity(tag):
            return placement is None or placement.is_in_order
        fits = tag[0] == 0 and len(tag) == len(placement.dims) + 1
        return fits and placement.transposed([axis - 1 for axis in tag[1:]]).is_in_order


class OldParser:
    """`meanings` has what the graph says of its tensors. Without them, only refusals are found."""

    def __init__(self, registered: Mapping[str, Registration], meanings: Meanings, version: Version = MODELLED) -> None:
        self.registered, self.meanings, self.version = registered, meanings, version
        self.steps: dict[str, Step] = {}

    def read(self, node: Node) -> Step:
        step = self.predict(node)
        for name, changed in step.touched.items():
            shared = self.steps[name].parsed
            if (shared.tensors, shared.tag) != (changed.tensors, changed.tag):
                shared.tensors, shared.tag, shared.is_planar = changed.tensors, changed.tag, changed.is_planar
                shared.changed_by = node.id
            if step.parsed is changed:
                step.parsed = shared
        self.accept(node, step)
        return step

    def accept(self, node: Node, step: Step) -> None:
        """Keep a step, as if the node had its inputs to itself. One without a layer renames the tensor it passes on."""
        self.steps[node.id] = step
        for number, tensor in enumerate(step.parsed.tensors):
            if node.operation != MARKER and not (tensor.layer.kind == "input" and tensor.name):
                tensor.name = Port(node.id, number).tensor_name

    def predict(self, node: Node) -> Step:
        """This changes nothing, so a writer can try a node first."""
        shared = {name: self.steps[name].parsed for name in node.inputs if name in self.steps}
        copies = {parsed: replace(parsed) for parsed in shared.values()}
        step = self._step(node, {name: copies[parsed] for name, parsed in shared.items()})
        if node.plugin:
            sources = [self.steps[name] for name in node.inputs if name in shared]
            step.arrived = [each.placement_of(tensor) for each in sources for tensor in each.parsed.tensors]
        for name, parsed in shared.items():
            copy = copies[parsed]
            if not step.refusal and (step.parsed is copy or (copy.tensors, copy.tag) != (parsed.tensors, parsed.tag)):
                step.touched[name] = copy
            if parsed.changed_by not in (None, name) and (step.refusal or step.difference):
                cause = f", after {parsed.changed_by} has reordered {name} for all of its readers"
                step.refusal, step.difference = (text and text + cause for text in (step.refusal, step.difference))
        return step

    def _step(self, node: Node, given: Mapping[str, Parsed]) -> Step:
        try:
            parsed = self._parse(node, given)
        except RefusedError as refusal:
            return replace(self.stand_in(node), refusal=f"the UFF parser {refusal}")
        except UnknownSizeError:
            return replace(self.stand_in(node), is_unchecked=True)
        except (LookupError, TypeError, ValueError, ArithmeticError, AttributeError) as error:
            return replace(self.stand_in(node), refusal=f"the UFF parser cannot use its fields or inputs ({error})")
        if not parsed.tensors:
            return Step(parsed)
        try:
            return Step(parsed, dict(zip_longest(parsed.tensors, self._place(node, parsed))))
        except DiffersError as difference:
            return Step(
                parsed, dict(zip_longest(parsed.tensors, [self._as_tagged(node, parsed)])), difference=str(difference)
            )
        except UnknownSizeError:
            return Step(parsed, dict.fromkeys(parsed.tensors), is_unchecked=True)

    def _parse(self, node: Node, inputs: Mapping[str, Parsed]) -> Parsed:
        for name in node.inputs:
            require(name in inputs, f"cannot find the input {name}, since it takes plain node ids only")
        given = [inputs[name] for name in node.inputs]
        if node.plugin:
            return self._plugin(node, node.plugin, given)
        validate(node)
        if node.operation == "Input":
            return self._input(node)
        return RULES[node.operation](node, *given)

    def _input(self, node: Node) -> Parsed:
        is_int, registration = dtype_of(node).kind == "i", self.registered.get(node.id)
        is_known = registration is not None and min(registration.dims) > 0
        tensor = add_layer("input", (), registration.dims if registration and is_known else None)
        tensor.is_int = is_int
        if registration and registration.order == "NHWC":
            rank = len(registration.dims) + 1
            return Parsed((tensor,), tuple(range(rank)) if rank > 3 else ())
        return Parsed((tensor,), is_planar=True)

    def _plugin(self, node: Node, name: str, given: list[Parsed]) -> Parsed:
        """It gets every output of each input, as it lies. Its results take the first input's tag."""
        require(name not in plugins.UNUSABLE, f"aborts on TensorRT's own plugin of the name {name}")
        fields = node.plugin_fields
        if self.version >= plugins.CHECKS_FIELDS_FROM:
            missing = [each for each in plugins.REQUIRED_FIELDS.get(name, "").split() if each not in fields]
            require(not missing, f"aborts, since {name} wants the fields {' and '.join(missing)}")
        require(given, "aborts on a plugin without an input")
        tensors = [tensor for each in given for tensor in each.tensors]
        require(tensors, "aborts, since it has folded all inputs to constants")
        layer = Layer("plugin", tuple(tensors), {"node": node})
        layer.outputs += [Tensor(layer, dims) for dims in self._plugin_dims(node, name, tensors)]
        for number, tensor in enumerate(layer.outputs):
            meaning = self.meanings.get(Port(node.id, number))
            tensor.is_int = bool(meaning and meaning.is_int) and name != "NMS_TRT"  # which calls its count a float
        return Parsed(tuple(layer.outputs), given[0].tag or (0, 1, 2, 3))

    def _plugin_dims(self, node: Node, name: str, tensors: list[Tensor]) -> list[Dims | None]:
        needs_no_sizes = name.startswith("GridAnchor")
        if name in plugins.OUTPUT_SHAPES and (needs_no_sizes or all(x.known_dims is not None for x in tensors)):
            return list(plugins.OUTPUT_SHAPES[name](node.plugin_fields, [x.known_dims or () for x in tensors]))
        count = stock_port_count(name, node.plugin_fields) or 1
        while Port(node.id, count) in self.meanings:
            count += 1
        placements = [self._like_first_input(node, number) for number in range(count)]
        return [placement and placement.dims for placement in placements]

    def _like_first_input(self, node: Node, number: int) -> Placement | None:
        """How a result is taken to lie where no rule tells."""
        meaning = self.meanings.get(Port(node.id, number))
        if meaning is None:
            return None
        first = next((self.steps[name] for name in node.inputs if self._is_live(name)), None)
        x = first.placement if first else None
        keeps_axes = node.plugin not in STOCK_PLUGINS or node.plugin in LAYER_PLUGINS
        if first and x is None:
            return None
        if first and x and keeps_axes and len(x.shape) == len(meaning.shape):
            for axes in sorted(x.axes(), key=lambda axes: axes != _tagged_axes(first, len(axes))):
                dims = [1] * len(x.dims)
                for axis, size in zip(axes, meaning.shape, strict=True):
                    if axis is not None:
                        dims[axis] = size
                if placement := Placement.along(axes, meaning.shape, tuple(dims)):
                    return placement
        item = meaning.shape[1:] if meaning.shape[:1] == (1,) else meaning.shape
        is_vector = math.prod(item) == max(item, default=1)
        if node.plugin and node.plugin not in STOCK_PLUGINS and x and not x.is_in_order and not is_vector:
            return None
        return Placement.in_order(meaning.shape, (*item, *[1] * (3 - len(item))))

    def _is_live(self, name: str) -> bool:
        return name in self.steps and self.steps[name].parsed.value is None

    def stand_in(self, node: Node) -> Step:
        meaning = self.meanings.get(Port(node.id))
        if meaning and meaning.value is not None and not node.plugin:
            value = meaning.value.astype("i4" if meaning.is_int else "f4", copy=False)
            return Step(Parsed((constant(value),), value=value))
        if meaning and meaning.is_sizes:
            return Step(Parsed(value=np.full(meaning.shape, -1, np.int32)))
        placement = self._like_first_input(node, 0)
        tensor = add_layer("refused", (), placement and placement.dims)
        tensor.is_int = bool(meaning and meaning.is_int)
        if placement:
            tag = CHANNELS_LAST if not placement.is_in_order and placement.is_planar else range(len(placement.shape))
        else:
            tag = next((self.steps[name].parsed.tag for name in node.inputs if self._is_live(name)), ()) or range(4)
        is_window = node.operation in ("Conv", "ConvTranspose", "Pool", "BatchNorm")
        if is_window and meaning and len(meaning.shape) == 4 and _layout(node) == CHANNELS_LAST:
            tensor.known_dims, tag = (meaning.shape[3], *meaning.shape[1:3]), CHANNELS_LAST
            placement = Placement.along(_PLANAR, meaning.shape, tensor.dims)
        return Step(Parsed((tensor,), tuple(tag)), {tensor: placement})

    def _as_tagged(self, node: Node, parsed: Parsed) -> Placement | None:
        """A wrong result is taken to lie as its tag says, so that later nodes are judged on their own."""
        meaning, dims = self.meanings.get(Port(node.id)), parsed.tensor.known_dims
        if dims is None:
            return None
        if meaning is None or is_identity(parsed.tag):
            return meaning and Placement.in_order(meaning.shape, dims)
        if len(parsed.tag) == len(meaning.shape) == len(dims) + 1:
            return Placement.along((None, *(axis - 1 for axis in parsed.tag[1:])), meaning.shape, dims)
        return None

    def _place(self, node: Node, parsed: Parsed) -> tuple[Placement | None, ...]:
        if node.operation == "Const":
            return (Placement.in_order(parsed.tensor.dims, parsed.tensor.dims),)
        if node.operation == MARKER:
            for operand, result in zip(self._operands(node, every_output=True), parsed.tensors, strict=True):
                Judgement(node, [operand], result, operand.meaning).placement()
            return ()
        meaning = self.meanings.get(Port(node.id))
        if meaning is None:
            raise UnknownSizeError
        if node.operation == "Input":
            return (self._place_input(node, meaning, parsed.tensor.dims),)
        if node.plugin:
            return self._place_plugin(node, meaning, parsed)
        operands = self._operands(node, every_output=node.operation == "Concat")
        return (Judgement(node, operands, parsed.tensor, meaning).placement(),)

    def _operands(self, node: Node, *, every_output: bool) -> list[Operand]:
        operands = []
        for name in node.inputs:
            step = self.steps[name]
            if not step.parsed.tensors or (step.parsed.value is not None and Port(name) not in self.meanings):
                value = step.parsed.constant("it is")
                meaning = self.meanings.get(Port(name)) or Meaning(value.shape, value=value)
                operands.append(Operand(meaning, next(iter(step.parsed.tensors), None), step.placement))
                continue
            for number, tensor in enumerate(step.parsed.tensors[: None if every_output else 1]):
                known, placement = self.meanings.get(Port(name, number)), step.placement_of(tensor)
                if known is None or (placement is None and step.parsed.value is None):
                    raise UnknownSizeError
                operands.append(Operand(known, tensor, placement))
        return operands

    def _place_input(self, node: Node, meaning: Meaning, dims: Dims) -> Placement | None:
        """The application fills the buffer in the order that it registers."""
        registration = self.registered[node.id]
        if registration.is_transposed:
            return Placement.along(_PLANAR if registration.order == "NCHW" else _INTERLEAVED, meaning.shape, dims)
        return Placement.in_order(meaning.shape, dims)

    def _place_plugin(self, node: Node, meaning: Meaning, parsed: Parsed) -> tuple[Placement | None, ...]:
        for name, takes_planar in zip(node.inputs, meaning.takes_planar, strict=False):
            x = self.steps[name].placement
            if x is None or takes_planar is None:
                continue
            if not (x.is_planar if takes_planar and len(x.shape) == 4 else x.is_in_order):
                wanted = "channels-first" if takes_planar else "in the graph's order"
                raise DiffersError(f"takes {name}, {list(x.shape)}, {wanted}", f"gets it as it lies, {list(x.dims)}")
        placements = []
        for number, tensor in enumerate(parsed.tensors):
            placement, known = self._like_first_input(node, number), self.meanings.get(Port(node.id, number))
            if known and tensor.known_dims is not None and (placement is None or placement.dims != tensor.dims):
                placement = Placement.in_order(known.shape, tensor.dims) if node.plugin not in LAYER_PLUGINS else None
            placements.append(placement)
        return tuple(placements)


def _layout(node: Node) -> tuple[int, ...] | None:
    try:
        return layout_of(node, 0)
    except (RefusedError, LookupError, TypeError):
        return None


def _tagged_axes(step: Step, rank: int) -> Axes:
    """The pairing of axes that the parser believes in."""
    if step.parsed.is_planar and step.placement and not step.placement.is_in_order:
        return _PLANAR
    tag = step.parsed.tag if len(step.parsed.tag) == rank else range(rank)
    return (None, *(axis - 1 for axis in tag[1:]))
