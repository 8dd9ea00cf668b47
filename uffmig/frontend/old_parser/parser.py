"""Follow the parser through a file, node by node, under one set of `registerInput` calls."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from itertools import zip_longest

from uffmig.core.errors import SLIPS
from uffmig.core.stock import NAMESAKES, stock_port_count
from uffmig.core.targets import Version
from uffmig.core.tensors import Port
from uffmig.formats.uff_fields import MARKER
from uffmig.frontend.failures import explain_failure
from uffmig.frontend.old_parser import plugins
from uffmig.frontend.old_parser.intents import DiffersError
from uffmig.frontend.old_parser.meanings import Meanings
from uffmig.frontend.old_parser.network import Dims, Layer, RefusedError, Tensor, UnknownSizeError, add_layer, require
from uffmig.frontend.old_parser.nodes import Node, dtype_of, validate
from uffmig.frontend.old_parser.registration import Registration
from uffmig.frontend.old_parser.rules import RULES
from uffmig.frontend.old_parser.steps import Placer, Step, dims_of
from uffmig.frontend.old_parser.tags import Parsed

MODELLED: Version = (8, 5)


class OldParser:
    """`meanings` has what the graph says of its tensors. Without them, only refusals are found."""

    def __init__(self, registered: Mapping[str, Registration], meanings: Meanings, version: Version = MODELLED) -> None:
        self.registered, self.meanings, self.version = registered, meanings, version
        self.steps: dict[str, Step] = {}
        self.placer = Placer(self.steps, meanings, registered)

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
                if step.refusal:
                    step.refusal += cause
                elif step.difference:
                    step.difference += cause
        return step

    def _step(self, node: Node, given: Mapping[str, Parsed]) -> Step:
        try:
            parsed = self._parse(node, given)
        except RefusedError as refusal:
            return replace(self.placer.stand_in(node), refusal=f"the UFF parser {refusal}")
        except UnknownSizeError:
            return replace(self.placer.stand_in(node), is_unchecked=True)
        except SLIPS as error:
            why = explain_failure(error, node.fields, is_plugin=bool(node.plugin)).removesuffix(".")
            return replace(self.placer.stand_in(node), refusal=f"the UFF parser cannot be followed, since {why}")
        if not parsed.tensors:
            return Step(parsed)
        try:
            return Step(parsed, dict(zip_longest(parsed.tensors, self.placer.place(node, parsed))))
        except DiffersError as difference:
            placements = [self.placer.as_tagged(node, parsed)]
            return Step(parsed, dict(zip_longest(parsed.tensors, placements)), difference=str(difference))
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
        tensor = add_layer("input", (), registration.dims if registration and min(registration.dims) > 0 else None)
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
        meaning = self.meanings.get(Port(node.id))
        is_defined = name in plugins.OUTPUT_SHAPES and (name not in NAMESAKES or bool(meaning and meaning.is_stock))
        if is_defined and (needs_no_sizes or all(x.known_dims is not None for x in tensors)):
            return list(plugins.OUTPUT_SHAPES[name](node.plugin_fields, [x.known_dims or () for x in tensors]))
        count = stock_port_count(name, node.plugin_fields) or 1
        while Port(node.id, count) in self.meanings:
            count += 1
        return [dims_of(self.placer.like_first_input(node, number)) for number in range(count)]
