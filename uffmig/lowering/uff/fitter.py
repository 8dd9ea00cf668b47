"""Fit a UFF file to the old parser. A node stays as it is if the parser reads it right, and else is rewritten."""

from __future__ import annotations

import contextlib
import gc
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from uffmig.core.errors import SLIPS, NodeError
from uffmig.core.stock import GRID_ANCHORS, STOCK_PLUGINS
from uffmig.core.tensors import Port
from uffmig.core.walks import reach
from uffmig.formats.uff_editor import Editor
from uffmig.formats.uff_fields import MARKER
from uffmig.frontend.failures import explain_failure
from uffmig.frontend.old_parser.differences import mixes_items
from uffmig.frontend.old_parser.meanings import Meaning, Meanings
from uffmig.frontend.old_parser.network import RefusedError
from uffmig.frontend.old_parser.nodes import Node, in_parsing_order, nodes_of
from uffmig.frontend.old_parser.parser import OldParser
from uffmig.frontend.old_parser.prediction import predict
from uffmig.frontend.old_parser.registration import Registration
from uffmig.frontend.old_parser.steps import Step
from uffmig.frontend.old_parser.tags import CHANNELS_LAST
from uffmig.lowering.uff.forms import Forms, Value
from uffmig.lowering.uff.rewrites.site import MIXES_ITEMS, REWRITES, Site
from uffmig.lowering.uff.writer import Pairs, Remarks

_EACH_ELEMENT = ("Identity", "Activation", "Unary", "LeakyRelu")
_UNCHECKED = (
    "Sizes are not known from here on, so this and later nodes are written as they are, unchecked against the UFF "
    "parser's rules. Give the input's size with --shape, and for a UFF file with a private plugin --source and -p."
)
_DAMAGED = "does not exist or depends on it. The file is damaged: convert its frozen graph again."
_AS_PLUGIN = "Convert to ONNX instead, or keep the node for a plugin of your own with --keep-plugins."
# What the plugins took before 8.5 where a map left a field out.
_DEFAULTS = {"FlattenConcat_TRT": {"axis": 1, "ignoreBatch": 0}}


@dataclass(frozen=True)
class Policy:
    plugins: Collection[str] = ()  # the custom nodes that the user has a plugin for
    keeps_unknown_ops: bool = False  # as custom nodes, where no rewrite serves
    keeps_differences: bool = False  # what the parser accepts stays, since an engine ran it that way


def fit_to_parser(
    editor: Editor, meanings: Meanings, registrations: Sequence[Mapping[str, Registration]], policy: Policy
) -> Remarks:
    """Edit the file so that it is right under each set of `registerInput` calls. All inputs are plain ids by now."""
    _free_memory()
    nodes = in_parsing_order(nodes_of(editor.meta, editor.pending_weights))
    written = dict(meanings)
    forms = Forms(editor, [OldParser(registered, written) for registered in registrations], written)
    fitter = _Fitter(forms, meanings, nodes, policy)
    for node in nodes:
        missing = [name for name in node.inputs if name not in forms.nodes]
        if missing:
            return Remarks(blockers=[(node.id, f"reads {missing[0]}, which {_DAMAGED}")])
        fitter.fit(node)
    fitted = _with_private_inputs(forms, nodes)
    forms.parsers = ()
    _free_memory()
    unchanged = {node.id for node in nodes if fitted.get(node.id) is node}
    for stored in editor.nodes:
        if stored.id not in unchanged:
            editor.discard(stored)
    for node in fitted.values():
        try:
            if node.id not in unchanged:
                editor.add_decoded(node.id, node.operation, node.inputs, node.fields)
        except NodeError as error:
            return Remarks(blockers=[(node.id, str(error))])
    editor.finish()
    blockers = [(name, blocker) for name, blocker in fitter.blockers.items() if name in fitted]
    if not blockers and not policy.keeps_differences:
        blockers = _faults(editor, written, registrations, fitted)
    return Remarks([(name, note) for name, note in fitter.notes if name in fitted], blockers)


def _free_memory() -> None:
    """A graph, and a parser's layers, are full of cycles, and the collector is paused. Only new objects are walked."""
    gc.collect(0)


def _with_private_inputs(forms: Forms, originals: Sequence[Node]) -> dict[str, Node]:
    """The nodes that are needed. One that would change an input for its other readers gets a copy of its own."""
    markers = [node.id for node in originals if node.operation == MARKER]
    needed = reach(markers, lambda name: forms.nodes[name].inputs)
    reads = Counter(name for reader in needed for name in forms.nodes[reader].inputs)
    fitted = {}
    for node in (node for node in forms.nodes.values() if node.id in needed):
        shared = {name for step in forms.steps(node.id) for name in step.touched if reads[name] > 1}
        if shared and node.operation != MARKER:  # markers come last
            names = list(node.inputs)
            for at, name in enumerate(node.inputs):
                if name in shared:
                    names[at] = forms.editor.fresh(f"{node.id}/input")
                    fitted[names[at]] = Node(names[at], "Identity", [name])
                    if Port(name) in forms.meanings:
                        forms.meanings[Port(names[at])] = forms.meanings[Port(name)]
            node = replace(node, inputs=names)
        fitted[node.id] = node
    return fitted


def _faults(
    editor: Editor, meanings: Meanings, registrations: Sequence[Mapping[str, Registration]], fitted: Mapping[str, Node]
) -> Pairs:
    """Follow the parser through the finished file, in its own order. This should find nothing."""
    nodes, faults = [fitted[stored.id] for stored in editor.nodes], {}
    for registered in registrations:
        prediction = predict(nodes, registered, meanings)
        for node, fault in (*prediction.refusals, *prediction.differences):
            faults[node.id] = f"{fault}. Convert to ONNX instead."
        del prediction
        _free_memory()
    return list(faults.items())


class _Fitter:
    def __init__(self, forms: Forms, meanings: Meanings, nodes: Sequence[Node], policy: Policy) -> None:
        self.forms, self.meanings, self.policy = forms, meanings, policy
        self.notes: Pairs = []
        self.blockers: dict[str, str] = {}
        self._readers = defaultdict(list)
        for node in nodes:
            for name in node.inputs:
                self._readers[name].append(node.operation)
        self._unusable: set[str] = set()  # shape arithmetic that its readers must do without

    def fit(self, node: Node) -> None:
        forms = self.forms
        forms.scope = node.id
        if node.operation in _EACH_ELEMENT and node.inputs and Port(node.inputs[0]) in self.meanings:
            forms.meanings.setdefault(Port(node.id), self.meanings[Port(node.inputs[0])])
            self.meanings.setdefault(Port(node.id), self.meanings[Port(node.inputs[0])])
        meaning = self.meanings.get(Port(node.id))
        try:
            if node.operation == "Input":
                self._input(node, meaning)
            elif node.plugin in STOCK_PLUGINS or node.id in self.policy.plugins:
                self.notes += _fit_plugin(forms, node, self.meanings, keeps_differences=self.policy.keeps_differences)
            elif not self._keep(node, meaning):
                self._replace(node, meaning)
        except (NodeError, RefusedError) as error:
            self._decline(node, meaning, str(error))
        except SLIPS as error:
            cause = explain_failure(error, node.fields, is_plugin=bool(node.plugin))
            self._decline(node, meaning, cause.removesuffix("."))
        if forms.step(node.id).is_unchecked and not any(forms.step(name).is_unchecked for name in node.inputs):
            self.notes.append((node.id, _UNCHECKED))

    def _input(self, node: Node, meaning: Meaning | None) -> None:
        if meaning and (meaning.moves_batch or meaning.shape[:1] != (1,)):
            raise NodeError("the UFF parser gives all inputs one batch axis, and this input has another size there")
        if node.fields.get("dtype") == np.int64:
            node = replace(node, fields=node.fields | {"dtype": np.dtype("int32")})
            self.notes.append((node.id, "The UFF parser has no int64: this input takes the same values as int32."))
        self.forms.add(node, None)

    def _keep(self, node: Node, meaning: Meaning | None) -> bool:
        """Take the node as it is, or with its images made planar first."""
        forms = self.forms
        if node.plugin or not all(self._is_as_in_the_graph(name, node) for name in node.inputs):
            return False
        steps = forms.predict(node)
        if not self._are_right(node, meaning, steps) and any(map(forms.is_unsettled_image, node.inputs)):
            node = self._with_planar_images(node)
            steps = forms.predict(node)
        if not self._are_right(node, meaning, steps):
            return False
        forms.accept(node, steps)
        if node.operation == "Concat" and meaning and forms.meanings[Port(node.inputs[0])].has_unknown_axes:
            forms.meanings[Port(node.id)] = replace(meaning, has_unknown_axes=True)
        return True

    def _is_as_in_the_graph(self, name: str, reader: Node) -> bool:
        if reader.operation == MARKER:
            return True
        written, original = self.forms.meanings.get(Port(name)), self.meanings.get(Port(name))
        if name in self._unusable or written is None or original is None:
            return name not in self._unusable
        takes_all_outputs = reader.operation == "Concat" and len(self.forms.step(name).parsed.tensors) > 1
        return written.shape == original.shape and (takes_all_outputs or not written.has_unknown_axes)

    def _with_planar_images(self, node: Node) -> Node:
        forms, names = self.forms, []
        for name in node.inputs:
            if forms.is_unsettled_image(name) and node.operation != MARKER:
                planar = forms.planar(Value(name, forms.meanings[Port(name)].shape[1:])).id
                self.meanings[Port(planar)] = self.meanings[Port(name)]
                name = planar
            names.append(name)
        return replace(node, inputs=names)

    def _are_right(self, node: Node, meaning: Meaning | None, steps: Sequence[Step]) -> bool:
        if any(step.refusal for step in steps):
            return False
        if self.policy.keeps_differences:
            return True
        is_marked, differs = MARKER in self._readers[node.id], any(step.difference for step in steps)
        if meaning is None:
            return not differs
        if node.operation == "Concat" and node.fields["axis"] < 0 and not meaning.is_sizes:
            return False  # at best it is right by chance, after an error in the log
        if meaning.value is not None or meaning.is_sizes:
            return all(self._is_right_constant(node, meaning, step, is_marked) for step in steps)
        if differs:
            return False
        passed_on = [name for name, parsed in steps[0].touched.items() if parsed is steps[0].parsed]
        if any(is_marked or MARKER in self._readers[name] for name in passed_on):
            return False  # with no layer of its own, it would rename an output
        return all(step.tag_is_true or (not is_marked and self._may_defer(node, step)) for step in steps)

    def _is_right_constant(self, node: Node, meaning: Meaning, step: Step, is_marked: bool) -> bool:
        value = step.parsed.value
        if value is None:  # layers compute it, as they do a detector's anchors
            follows_plugin = any(self.forms.step(name).parsed.tensors[1:] for name in node.inputs)
            return follows_plugin and not step.difference
        if is_marked and not step.parsed.tensors:
            return False
        if meaning.value is None or node.operation == "Const":
            return True
        return value.shape == meaning.value.shape and np.allclose(value, meaning.value, 1e-5, 0, equal_nan=True)

    def _may_defer(self, node: Node, step: Step) -> bool:
        """Whether a false tag does no harm, since the readers put up with it."""
        tag, placement = step.parsed.tag, step.placement
        if node.operation == "Flatten":
            return tag == CHANNELS_LAST and set(self._readers[node.id]) == {"FullyConnected"}
        return step.parsed.is_planar and not tag and placement is not None and placement.is_planar

    def _replace(self, node: Node, meaning: Meaning | None) -> None:
        forms = self.forms
        if meaning and meaning.value is not None:
            forms.const(meaning.value, node.id)
            return
        operands = [self._operand(name) for name in node.inputs]
        known = [operand for operand in operands if operand]
        if meaning is None or meaning.is_sizes or len(known) < len(operands) or node.operation not in REWRITES:
            self._without_rewrite(node)
            return
        if mixes_items(known, meaning):
            raise NodeError(MIXES_ITEMS)
        before = len(forms.nodes)
        result = REWRITES[node.operation](forms, Site(self._with_planar_images(node), known, meaning, forms))
        result = forms.reshape(result, meaning.item_shape)
        if not all(step.tag_is_true for step in forms.steps(result.id)):
            raise NodeError("the UFF parser loses track of its layout")
        if len(forms.nodes) == before or next(reversed(forms.nodes)) != result.id or forms.is_shared(result):
            result = forms.op("Identity", [result], result.shape)
        forms.add(replace(forms.nodes.pop(result.id), id=node.id), forms.meanings[Port(result.id)])

    def _operand(self, name: str) -> Meaning | None:
        parsed = self.forms.step(name).parsed
        if len(parsed.tensors) > 1:
            return None
        if Port(name) not in self.meanings and parsed.value is not None:
            return Meaning(parsed.value.shape, parsed.value.dtype.kind == "i", parsed.value)
        meaning = self.meanings.get(Port(name))
        is_placed = all(step.placement for step in self.forms.steps(name))
        if meaning and (is_placed or meaning.value is not None or meaning.is_sizes):
            return meaning
        return None

    def _without_rewrite(self, node: Node) -> None:
        if node.plugin:
            raise NodeError(f"the UFF parser has no {node.plugin}")
        self.forms.add(node, None)
        if not self._unusable.isdisjoint(node.inputs) or node.operation == "Shape":
            raise NodeError("it computes with sizes in a way that the UFF parser does not")

    def _decline(self, node: Node, meaning: Meaning | None, cause: str) -> None:
        forms = self.forms
        is_custom = node.plugin and node.plugin not in STOCK_PLUGINS and node.id not in self.policy.plugins
        if meaning:
            forms.meanings[Port(node.id)] = meaning
        if is_custom and self.policy.keeps_unknown_ops and not (meaning and meaning.is_sizes):
            self.notes.append((node.id, f"UFF has no {node.plugin}: the parser needs a plugin of that name."))
            with contextlib.suppress(NodeError):
                _fit_plugin(forms, node, self.meanings, keeps_differences=True)
                return
        follows_blocker = node.operation == MARKER and node.inputs[0] in self.blockers
        if not follows_blocker:
            remedy = _AS_PLUGIN if is_custom else "Convert to ONNX instead."
            self.blockers[node.id] = f"{cause}. {remedy}"
        if meaning and meaning.is_sizes:
            self._unusable.add(node.id)
        forms.accept(node, [parser.placer.stand_in(node) for parser in forms.parsers])


def _fit_plugin(f: Forms, node: Node, meanings: Meanings, *, keeps_differences: bool) -> Pairs:
    """Give it the fields and inputs that it needs. It gets its data as it lies. `meanings` are the graph's own."""
    defaults = _DEFAULTS.get(node.plugin or "", {})
    missing = {f"{name}_u_int": value for name, value in defaults.items() if name not in node.plugin_fields}
    if missing:
        node = replace(node, fields=node.fields | missing)
    if node.plugin in GRID_ANCHORS:
        if not node.inputs or any(f.nodes[name].operation != "Const" for name in node.inputs):
            node = replace(node, inputs=[f.const(np.ones((1, 1, 1), np.float32))])  # the parser wants one; none is read
        f.add(node, None)
        return []
    steps = f.predict(node)
    if keeps_differences and not any(step.refusal for step in steps):
        f.accept(node, steps)
        return []
    meaning = meanings.get(Port(node.id))
    wishes = dict(enumerate(meaning.takes_planar)) if meaning else {}
    names = [_prepared(f, name, wishes.get(at), meanings) for at, name in enumerate(node.inputs)]
    if node.plugin == "NMS_TRT" and len(names) == 3 and any(step.refusal for step in steps):
        for at in node.plugin_fields.get("inputOrder", [0, 2, 1])[:2]:
            names[at] = _as_vector(f, names[at])
    if names != node.inputs:
        node = replace(node, inputs=names)
    f.add(node, None)
    return [] if node.plugin in STOCK_PLUGINS else _private_notes(f, node.id)


def _prepared(f: Forms, name: str, takes_planar: bool | None, meanings: Meanings) -> str:
    """The input, lying one way under every registration."""
    steps, meaning = f.steps(name), meanings.get(Port(name))
    if not steps[0].parsed.tensors:
        return f.const(steps[0].parsed.constant("it is"))
    placements = [step.placement for step in steps if step.placement]
    if meaning is None or meaning.value is not None or len(placements) < len(steps) or steps[0].parsed.tensors[1:]:
        return name
    if f.meanings[Port(name)].shape != meaning.shape:
        raise NodeError(f"its input {name} has other axes folded into the batch, which the UFF parser cannot do")
    x = Value(name, meaning.shape[1:], meaning.is_int)
    if f.is_unsettled_image(name):
        x = f.planar(x)
    elif takes_planar and x.rank == 3:
        is_planar = all(placement.is_planar for placement in placements)
        if not is_planar or placements[0].dims != (x.shape[2], *x.shape[:2]):
            x = f.planar(x)
    elif len({placement.dims for placement in placements}) > 1:
        x = f.settled(x)
    if takes_planar is False and not all(step.placement and step.placement.is_in_order for step in f.steps(x.id)):
        x = f.laid_in_order(x)
    return x.id


def _as_vector(f: Forms, name: str) -> str:
    meaning = f.meanings.get(Port(name))
    if meaning is None:
        return name
    return f.settled(f.reshape(Value(name, meaning.shape[1:]), [math.prod(meaning.shape)])).id


def _private_notes(f: Forms, name: str) -> Pairs:
    """Say what the file expects of a plugin that uffmig cannot see into."""
    outputs = f.step(name).parsed.tensors
    given, first = outputs[0].layer.inputs, f.meanings.get(Port(f.nodes[name].inputs[0]))
    if first is None or any(tensor.known_dims is None for tensor in (*given, *outputs)):
        return []
    for number in range(len(outputs)):
        meaning = f.meanings[Port(name, number)]
        if len(meaning.shape) != len(first.shape):
            f.meanings[Port(name, number)] = replace(meaning, has_unknown_axes=True)
    takes, gives = (", ".join(str(list(tensor.dims)) for tensor in side) for side in (given, outputs))
    return [(name, f"The plugin gets each item as {takes}, which is how it lies, and must give {gives}.")]
