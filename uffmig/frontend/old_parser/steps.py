"""What the parser makes of one node, and where the graph's values then lie, also past one that it misreads."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from uffmig.core.stock import LAYER_PLUGINS, STOCK_PLUGINS, is_legacy_align
from uffmig.core.tensors import Port
from uffmig.formats.uff_fields import MARKER
from uffmig.frontend.old_parser.differences import Judgement, Operand
from uffmig.frontend.old_parser.intents import DiffersError
from uffmig.frontend.old_parser.meanings import PLANAR, Axes, Meaning, Meanings, Placement
from uffmig.frontend.old_parser.network import Dims, RefusedError, Tensor, UnknownSizeError, add_layer, constant, padded
from uffmig.frontend.old_parser.nodes import Node
from uffmig.frontend.old_parser.registration import Registration
from uffmig.frontend.old_parser.tags import CHANNELS_LAST, Parsed, is_identity, layout_of

_INTERLEAVED: Axes = (None, 2, 0, 1)


@dataclass(slots=True)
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
        if placement is None:
            return True
        if is_identity(tag):
            return placement.is_in_order
        fits = tag[0] == 0 and len(tag) == len(placement.dims) + 1
        return fits and placement.transposed([axis - 1 for axis in tag[1:]]).is_in_order


@dataclass
class Placer:
    """`steps` are the parser's own, and grow as it reads."""

    steps: Mapping[str, Step]
    meanings: Meanings
    registered: Mapping[str, Registration]

    def like_first_input(self, node: Node, number: int) -> Placement | None:
        """How a result is taken to lie where no rule tells."""
        meaning = self.meanings.get(Port(node.id, number))
        if meaning is None:
            return None
        first = self._first_live(node)
        if first:
            x = first.placement
            if x is None:
                return None
            keeps_axes = node.plugin not in STOCK_PLUGINS or node.plugin in LAYER_PLUGINS
            if keeps_axes and len(x.shape) == len(meaning.shape):
                for axes in sorted(x.axes(), key=lambda axes: axes != _tagged_axes(first, len(axes))):
                    dims = [1] * len(x.dims)
                    for axis, size in zip(axes, meaning.shape, strict=True):
                        if axis is not None:
                            dims[axis] = size
                    placement = Placement.along(axes, meaning.shape, tuple(dims))
                    if placement:
                        return placement
            is_vector = math.prod(meaning.item_shape) == max(meaning.item_shape, default=1)
            if node.plugin and node.plugin not in STOCK_PLUGINS and not x.is_in_order and not is_vector:
                return None
        return Placement.in_order(meaning.shape, padded(meaning.item_shape))

    def _first_live(self, node: Node) -> Step | None:
        steps = (self.steps[name] for name in node.inputs if name in self.steps)
        return next((step for step in steps if step.parsed.value is None), None)

    def stand_in(self, node: Node) -> Step:
        meaning = self.meanings.get(Port(node.id))
        if meaning and meaning.value is not None and not node.plugin:
            value = meaning.value.astype("i4" if meaning.is_int else "f4", copy=False)
            return Step(Parsed((constant(value),), value=value))
        if meaning and meaning.is_sizes:
            return Step(Parsed(value=np.full(meaning.shape, -1, np.int32)))
        placement = self.like_first_input(node, 0)
        tensor = add_layer("refused", (), dims_of(placement))
        tensor.is_int = bool(meaning and meaning.is_int)
        first = self._first_live(node)
        if placement is None:
            tag = first.parsed.tag if first and first.parsed.tag else (0, 1, 2, 3)
        elif placement.is_planar and not placement.is_in_order:
            tag = CHANNELS_LAST
        else:
            tag = tuple(range(len(placement.shape)))
        is_window = node.operation in ("Conv", "ConvTranspose", "Pool", "BatchNorm")
        if is_window and meaning and len(meaning.shape) == 4 and _layout(node) == CHANNELS_LAST:
            tensor.known_dims, tag = (meaning.shape[3], *meaning.shape[1:3]), CHANNELS_LAST
            placement = Placement.along(PLANAR, meaning.shape, tensor.dims)
        return Step(Parsed((tensor,), tag), {tensor: placement})

    def as_tagged(self, node: Node, parsed: Parsed) -> Placement | None:
        """A wrong result is taken to lie as its tag says, so that later nodes are judged on their own."""
        meaning, dims = self.meanings.get(Port(node.id)), parsed.tensor.known_dims
        if dims is None or meaning is None:
            return None
        if is_identity(parsed.tag):
            return Placement.in_order(meaning.shape, dims)
        if len(parsed.tag) == len(meaning.shape) == len(dims) + 1:
            return Placement.along((None, *(axis - 1 for axis in parsed.tag[1:])), meaning.shape, dims)
        return None

    def place(self, node: Node, parsed: Parsed) -> tuple[Placement | None, ...]:
        if node.operation == "Const":
            return (Placement.in_order(parsed.tensor.dims, parsed.tensor.dims),)
        if node.operation == MARKER:
            for operand, result in zip(self._operands(node, every_output=True), parsed.tensors, strict=True):
                Judgement(node, [operand], result, operand.meaning).placement()
            return ()
        if node.plugin == "PyramidROIAlign_TRT" and not is_legacy_align(node.plugin_fields):
            raise DiffersError("follows its attributes of 8.4", "ignores them, and takes normalised boxes, y first")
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
            tensors = step.parsed.tensors if every_output else step.parsed.tensors[:1]
            for number, tensor in enumerate(tensors):
                known, placement = self.meanings.get(Port(name, number)), step.placement_of(tensor)
                if known is None or (placement is None and step.parsed.value is None):
                    raise UnknownSizeError
                operands.append(Operand(known, tensor, placement))
        return operands

    def _place_input(self, node: Node, meaning: Meaning, dims: Dims) -> Placement | None:
        """The application fills the buffer in the order that it registers."""
        registration = self.registered[node.id]
        if registration.is_transposed:
            return Placement.along(PLANAR if registration.order == "NCHW" else _INTERLEAVED, meaning.shape, dims)
        return Placement.in_order(meaning.shape, dims)

    def _place_plugin(self, node: Node, meaning: Meaning, parsed: Parsed) -> tuple[Placement | None, ...]:
        for name, takes_planar in zip(node.inputs, meaning.takes_planar, strict=False):
            x = self.steps[name].placement
            if x is None or takes_planar is None:
                continue
            lies_right = x.is_planar if takes_planar and len(x.shape) == 4 else x.is_in_order
            if not lies_right:
                wanted = "channels-first" if takes_planar else "in the graph's order"
                raise DiffersError(f"takes {name}, {list(x.shape)}, {wanted}", f"gets it as it lies, {list(x.dims)}")
        placements = []
        for number, tensor in enumerate(parsed.tensors):
            placement, known = self.like_first_input(node, number), self.meanings.get(Port(node.id, number))
            if known and tensor.known_dims is not None and dims_of(placement) != tensor.dims:
                placement = Placement.in_order(known.shape, tensor.dims) if node.plugin not in LAYER_PLUGINS else None
            placements.append(placement)
        return tuple(placements)


def dims_of(placement: Placement | None) -> Dims | None:
    return placement.dims if placement else None


def _layout(node: Node) -> tuple[int, ...] | None:
    try:
        return layout_of(node, 0)
    except (RefusedError, LookupError, TypeError):
        return None


def _tagged_axes(step: Step, rank: int) -> Axes:
    """The pairing of axes that the parser believes in."""
    if step.parsed.is_planar and step.placement and not step.placement.is_in_order:
        return PLANAR
    tag = step.parsed.tag if len(step.parsed.tag) == rank else range(rank)
    return (None, *(axis - 1 for axis in tag[1:]))
