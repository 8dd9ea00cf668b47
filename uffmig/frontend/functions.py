"""Put the bodies of a GraphDef's functions in place of their calls.

A node `inner` of the function that `call` runs becomes `call/inner`, and `call` stays as the name of the results.
TensorFlow 2's If and While become the switches of TensorFlow 1, so that all later steps know one form.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from google.protobuf.message import DecodeError

from uffmig.core.errors import InputError
from uffmig.core.limits import MAX_EXPANSION_BYTES, check_node_count
from uffmig.core.tensors import Port
from uffmig.formats.replaced import Replaced
from uffmig.formats.schema import graphdef_pb2 as pb
from uffmig.frontend.maps.edges import controls_last, data_inputs, is_control

TF_TRT = "TRTEngineOp"  # TF-TRT keeps the segment that an engine stands for
_CALLS = {
    "PartitionedCall": ["f"],
    "StatefulPartitionedCall": ["f"],
    "XlaLaunch": ["function"],
    TF_TRT: ["segment_func", "segment_funcdef_name"],
}
BRANCHES = ("If", "StatelessIf")
LOOPS = ("While", "StatelessWhile")
_BATCH_NORM = "y batch_mean batch_variance reserve_space_1 reserve_space_2"
# A function names a tensor by its op's name for that output. These ops have more than one such name.
OUTPUT_NAMES = {
    "CombinedNonMaxSuppression": "nmsed_boxes nmsed_scores nmsed_classes valid_detections",
    "CTCGreedyDecoder": "decoded_indices decoded_values decoded_shape log_probability",
    "FusedBatchNorm": _BATCH_NORM,
    "FusedBatchNormV2": _BATCH_NORM,
    "FusedBatchNormV3": f"{_BATCH_NORM} reserve_space_3",
    "ListDiff": "out idx",
    "LSTMBlockCell": "i cs f o ci co h",
    "MaxPoolWithArgmax": "output argmax",
    "Merge": "output value_index",
    "NonMaxSuppressionV4": "selected_indices valid_outputs",
    "NonMaxSuppressionV5": "selected_indices selected_scores valid_outputs",
    "StatelessRandomGetKeyCounter": "key counter",
    "Switch": "output_false output_true",
    "TensorArrayV3": "handle flow",
    "TensorListPopBack": "output_handle tensor",
    "TopKV2": "values indices",
    "Unique": "y idx",
    "UniqueWithCounts": "y idx count",
}
# Each of these is the first output of any other op that has it. A function with further names is left to TensorFlow.
FIRST_OUTPUT_NAMES = """
    activations band contents crops handle image item logsoftmax out output output_handle outputs patches product r0
    resized_images result softmax sum tensor y z
"""


def inline_calls(proto: pb.GraphDef, path: Path, kept: Collection[str] = ()) -> None:
    """Edit `proto` in place. The nodes stay whose op is one of `kept`."""
    functions = {function.signature.name: function for function in proto.library.function}
    if not functions:
        return
    for node in proto.node:
        try:
            replaced = Replaced.load(node)
        except (DecodeError, UnicodeDecodeError):
            continue  # the reader takes such a node as having no record
        if replaced is not None:
            inner = pb.GraphDef(node=replaced.nodes)
            if _Inliner(inner, functions, path, kept).run():
                Replaced(list(inner.node), replaced.inputs, replaced.outputs).store(node)
    _Inliner(proto, functions, path, kept).run()


def function_names(proto: pb.GraphDef) -> set[str]:
    return {function.signature.name for function in proto.library.function}


class _Inliner:
    def __init__(
        self, proto: pb.GraphDef, functions: Mapping[str, pb.FunctionDef], path: Path, kept: Collection[str]
    ) -> None:
        self.proto, self.functions, self.path, self.kept = proto, functions, path, kept
        self.scopes = {node.name.rpartition("/")[0] for node in proto.node}
        self.has_switches = any(node.op == "Switch" for node in proto.node)
        self.pending: list[tuple[pb.NodeDef, tuple[str, ...]]] = [(node, ()) for node in proto.node]
        self.added_bytes = 0

    def run(self) -> bool:
        count = len(self.proto.node)
        for node, callers in self.pending:  # grows while it is read
            if node.op in self.kept:
                continue
            called = self._called(node)
            if self._is_plain_branch(node):
                self._spell_out_branch(node, callers)
            elif self._is_plain_loop(node):
                self._spell_out_loop(node, callers)
            elif called and self._fits(called.name, len(data_inputs(node))):
                if called.name in callers:
                    raise InputError(f"{self.path}: {node.name} calls {called.name} from within itself. Use a loop.")
                self._inline(node, called, callers)
            check_node_count(self.path, len(self.proto.node))
        return len(self.proto.node) > count

    def _called(self, node: pb.NodeDef) -> pb.NamedFunction | None:
        if node.op in self.functions:
            return pb.NamedFunction(name=node.op, attr=node.attr)
        for value in (node.attr[key] for key in _CALLS.get(node.op, ()) if key in node.attr):
            name = value.func.name or value.s.decode(errors="replace")
            if name:
                return pb.NamedFunction(name=name, attr=value.func.attr)
        return None

    def _fits(self, name: str, argument_count: int) -> bool:
        """Whether the function is there, and each of its tensors can be told."""
        function = self.functions.get(name)
        if function is None:
            return False
        takes, gives = function.signature.input_arg, function.signature.output_arg
        if len(takes) != argument_count or any(each.number_attr or each.type_list_attr for each in (*takes, *gives)):
            return False
        texts = [text for node in function.node_def for text in data_inputs(node)]
        texts += [function.ret.get(result.name, "") for result in gives]
        arguments, ops = {argument.name for argument in takes}, {node.name: node.op for node in function.node_def}
        return bool(gives) and all(text in arguments or self._port(text, ops) for text in texts)

    def _port(self, text: str, ops: Mapping[str, str]) -> Port | None:
        """Of `node:output_name:index`."""
        node, output_name, index = [*text.split(":"), "", ""][:3]
        if node not in ops or not (index or "0").isdecimal():
            return None
        if ops[node] in self.functions:
            names = [result.name for result in self.functions[ops[node]].signature.output_arg]
        elif ops[node] in OUTPUT_NAMES:
            names = OUTPUT_NAMES[ops[node]].split()
        else:
            names = [name for name in FIRST_OUTPUT_NAMES.split() if name == output_name]
        if output_name not in names:
            return None
        return Port(node, names.index(output_name) + int(index[:9] or 0))

    def _scope_for(self, node: pb.NodeDef) -> str:
        scope = node.name
        while scope in self.scopes:
            scope += "_call"
        self.scopes.add(scope)
        return scope

    def _add(self, name: str, op: str, inputs: Sequence[str], **attrs: pb.AttrValue) -> pb.NodeDef:
        self.scopes.add(name.rpartition("/")[0])
        return self.proto.node.add(name=name, op=op, input=inputs, attr=attrs)

    def _inline(self, call: pb.NodeDef, called: pb.NamedFunction, callers: tuple[str, ...]) -> None:
        function, scope = self.functions[called.name], self._scope_for(call)
        self.added_bytes += function.ByteSize()
        if self.added_bytes > MAX_EXPANSION_BYTES:
            raise InputError(f"The calls of {self.path} expand to over 2 GiB. The file is likely damaged.")
        signature, ops = function.signature, {node.name: node.op for node in function.node_def}
        settings = {each.name: each.default_value for each in signature.attr} | dict(called.attr)
        arguments = {each.name: f"{scope}/input/{each.name}" for each in signature.input_arg}
        controls = list(filter(is_control, call.input))

        def type_of(argument: pb.Signature.Argument) -> pb.AttrValue:
            return settings.get(argument.type_attr, pb.AttrValue(type=argument.type))

        def outside(text: str) -> str:
            if is_control(text):
                return "^" + arguments.get(text[1:], f"{scope}/{text[1:]}")
            port = self._port(text, ops)
            return arguments[text] if port is None else f"{scope}/{port.node}:{port.number}"

        for argument, text in zip(signature.input_arg, data_inputs(call), strict=True):
            self._add(arguments[argument.name], "Identity", [text, *controls], T=type_of(argument))
        if self.has_switches and not controls:  # a constant must lie in the call's loop or branch
            controls = [f"^{name}" for name in arguments.values()][:1]
        for stored in function.node_def:
            node = self._add(f"{scope}/{stored.name}", stored.op, list(map(outside, stored.input)) or controls)
            for key, value in stored.attr.items():
                if key != "_class":
                    node.attr[key].CopyFrom(settings.get(value.placeholder, value))
            self.pending.append((node, (*callers, called.name)))
        self._await(scope, [*arguments.values(), *(f"{scope}/{name}" for name in ops)])
        results = [outside(function.ret[result.name]) for result in signature.output_arg]
        _pass_on(call, results, [type_of(result).type for result in signature.output_arg])

    def _await(self, scope: str, names: Sequence[str]) -> None:
        """So that none of these nodes is taken for an output because nothing reads it."""
        self._add(f"{scope}/input/done", "NoOp", controls_last(f"^{name}" for name in names))

    def _has_functions(self, node: pb.NodeDef, keys: Sequence[str], argument_count: int) -> bool:
        return all(key in node.attr and self._fits(node.attr[key].func.name, argument_count) for key in keys)

    def _is_plain_branch(self, node: pb.NodeDef) -> bool:
        count = len(data_inputs(node)) - 1
        is_on_truth = node.op in BRANCHES and "Tcond" in node.attr and node.attr["Tcond"].type == pb.DT_BOOL
        return is_on_truth and self._has_functions(node, ["then_branch", "else_branch"], count)

    def _is_plain_loop(self, node: pb.NodeDef) -> bool:
        count = len(data_inputs(node))
        return node.op in LOOPS and count > 0 and self._has_functions(node, ["cond", "body"], count)

    def _call(self, name: str, function: pb.AttrValue, arguments: Sequence[str], callers: tuple[str, ...]) -> None:
        self.pending.append((self._add(name, "PartitionedCall", arguments, f=function), callers))

    def _spell_out_loop(self, loop: pb.NodeDef, callers: tuple[str, ...]) -> None:
        """As TensorFlow 1 wrote it: five nodes for each state, around a call of the condition and one of the body."""
        scope, self.has_switches = self._scope_for(loop), True
        types, frame = list(loop.attr["T"].list.type), pb.AttrValue(s=scope.encode())
        names = [f"{scope}/state_{at}" for at in range(len(types))]
        for at, (name, text, dtype) in enumerate(zip(names, data_inputs(loop), types, strict=False)):
            kind = pb.AttrValue(type=dtype)
            self._add(f"{name}/Enter", "Enter", [text], T=kind, frame_name=frame)
            self._add(f"{name}/Merge", "Merge", [f"{name}/Enter", f"{name}/Next"], T=kind, N=pb.AttrValue(i=2))
            self._add(f"{name}/Switch", "Switch", [f"{name}/Merge", f"{scope}/LoopCond"], T=kind)
            self._add(f"{name}/Next", "NextIteration", [f"{scope}/body:{at}"], T=kind)
            self._add(f"{name}/Exit", "Exit", [f"{name}/Switch"], T=kind)
        self._add(f"{scope}/LoopCond", "LoopCond", [f"{scope}/cond"])
        self._call(f"{scope}/cond", loop.attr["cond"], [f"{name}/Merge" for name in names], callers)
        self._call(f"{scope}/body", loop.attr["body"], [f"{name}/Switch:1" for name in names], callers)
        self._await(scope, _awaited_by(loop))
        _pass_on(loop, [f"{name}/Exit" for name in names], types)

    def _spell_out_branch(self, branch: pb.NodeDef, callers: tuple[str, ...]) -> None:
        """As TensorFlow 1 wrote it: a Switch for each argument, a call on each side, a Merge for each result."""
        scope, self.has_switches = self._scope_for(branch), True
        texts, results = data_inputs(branch), list(branch.attr["Tout"].list.type)
        switches = [f"{scope}/Switch_{at}" for at in range(len(texts))]
        for name, text, dtype in zip(switches, texts, [pb.DT_BOOL, *branch.attr["Tin"].list.type], strict=False):
            self._add(name, "Switch", [text, texts[0]], T=pb.AttrValue(type=dtype))
        for port, side in enumerate(("else", "then")):
            pivot, *arguments = (f"{name}:{port}" for name in switches)
            self._add(f"{scope}/{side}_taken", "Identity", [pivot], T=pb.AttrValue(type=pb.DT_BOOL))
            self._call(
                f"{scope}/{side}", branch.attr[f"{side}_branch"], [*arguments, f"^{scope}/{side}_taken"], callers
            )
        merges = [f"{scope}/Merge_{at}" for at in range(len(results))]
        for at, (name, dtype) in enumerate(zip(merges, results, strict=True)):
            sides = [f"{scope}/else:{at}", f"{scope}/then:{at}"]
            self._add(name, "Merge", sides, T=pb.AttrValue(type=dtype), N=pb.AttrValue(i=2))
        self._await(scope, [f"{scope}/else_taken", f"{scope}/then_taken", *_awaited_by(branch)])
        _pass_on(branch, merges, results)


def _awaited_by(node: pb.NodeDef) -> list[str]:
    return [text[1:] for text in node.input if is_control(text)]


def _pass_on(node: pb.NodeDef, results: Sequence[str], types: Sequence[pb.DataType]) -> None:
    node.input[:] = results
    node.attr.clear()
    if len(results) == 1:
        node.op, node.attr["T"].type = "Identity", types[0]
    else:
        node.op, node.attr["T"].list.type[:] = "IdentityN", types
