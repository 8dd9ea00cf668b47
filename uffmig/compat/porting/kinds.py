"""Which of TensorRT's objects an expression is. `cursor.execute` and `args.max_batch_size` are none."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from uffmig.compat.porting.code import Code, Source
from uffmig.compat.porting.facts import FACTS
from uffmig.compat.porting.names import SELVES, Names, Variable, is_holder

OWN = "the application's own"
ANY_PARSER = "UFF's parser or another, as the model needs"
MODULE = "tensorrt"
MODULES = (MODULE, "tensorrt_rtx")
_TYPES = {
    "builder": "IBuilder Builder",
    "config": "IBuilderConfig",
    "network": "INetworkDefinition",
    "runtime": "IRuntime Runtime",
    "engine": "ICudaEngine",
    "context": "IExecutionContext",
    "memory": "IHostMemory",
    "uff": "IUffParser UffParser",
    "parser": "IParser OnnxParser ICaffeParser CaffeParser IRefitter",
    "tensor": "ITensor",
    "window": "IConvolutionLayer IDeconvolutionLayer IPoolingLayer",
    "border": "IPaddingLayer",
    "layer": "ILayer IResizeLayer ISliceLayer ILRNLayer",
    "plugin": "IPlugin IPluginExt IPluginV2 IPluginV2Ext IPluginV2IOExt IPluginV2DynamicExt INvPlugin",
    "chw": "DimsCHW",
    "nchw": "DimsNCHW",
}
_KIND_OF_TYPE = {name: kind for kind, names in _TYPES.items() for name in names.split()}
# A function or a method, whose method it is, and what it returns.
_MAKERS = {
    name: (owner or None, made)
    for names, owner, made in (
        ("createInferBuilder", "", "builder"),
        ("createInferRuntime", "", "runtime"),
        ("createUffParser", "", "uff"),
        ("createParser createCaffeParser", "", "parser"),
        ("create_builder_config createBuilderConfig", "builder", "config"),
        ("create_network createNetwork createNetworkV2", "builder", "network"),
        ("build_cuda_engine buildCudaEngine buildEngineWithConfig", "builder", "engine"),
        ("build_serialized_network buildSerializedNetwork", "builder", "memory"),
        ("deserialize_cuda_engine deserializeCudaEngine", "runtime", "engine"),
        ("create_execution_context createExecutionContext", "engine", "context"),
    )
    for name in names.split()
}
# These names are common, and count only on the right object.
_MEMBERS = {
    ("builder", "build_engine"): "engine",
    ("engine", "serialize"): "memory",
    (MODULE, "tensorrt"): MODULE,  # the extension within the package
    **{("context", name): "engine" for name in ("engine", "getEngine")},
    **{("network", name): "tensor" for name in ("get_input", "get_output", "getInput", "getOutput")},
    **{("network", name): "layer" for name in ("get_layer", "getLayer", "add_slice", "add_lrn", "addResize")},
}
for _layer in ("convolution", "deconvolution", "pooling", "padding"):
    for _name in (f"add_{_layer}", f"add_{_layer}_nd", f"add{_layer.title()}", f"add{_layer.title()}Nd"):
        _MEMBERS["network", _name] = "border" if _layer == "padding" else "window"
_MEMBER_NAMES = {name for _, name in _MEMBERS}
_HEADERS = ("NvInfer", "NvUff", "NvOnnx", "NvCaffe")


class Kinds:
    def __init__(self, sources: Sequence[Source], names: Names) -> None:
        self._names = names
        self._known: dict[Code, str | None] = {}
        self._used_as: dict[Variable, set[str]] = defaultdict(set)
        self.users = {source for source in sources if any(map(_shows_tensorrt, source.codes))}
        self._importing_all = {source for source in self.users if any(map(_imports_all, source.codes))}
        for member in (code for source in sources for code in source.codes if code.form == "member"):
            kinds = self._shown_by(member)
            if kinds:
                self.users.add(member.source)
            if len(kinds) == 1:
                for variable in names.variables(member.parts[0]):
                    self._used_as[variable] |= kinds

    def _shown_by(self, member: Code) -> set[str]:
        """What an object may be, to have this method."""
        if not member.call or self._names.defines(member):
            return set()
        is_user = member.source in self.users
        if member.name.startswith("execute") and "bindings" in member.call.keywords:
            return {"context"}
        if member.name == "execute_async" and is_user:
            return {"context"}
        owner = _MAKERS.get(member.name, (None,))[0]
        if owner and (is_user or member.name not in ("create_network", "createNetwork")):
            return {owner}
        facts = FACTS[member.source.language].get(member.name, ())
        return {fact.owner for fact in facts if fact.is_telling and fact.is_method}

    def of(self, code: Code) -> str | None:
        """None if nothing says, or if the signs disagree."""
        if code not in self._known:
            self._known[code] = None  # for an expression that depends on itself
            self._known[code] = self._inferred(code)
        return self._known[code]

    def _inferred(self, code: Code) -> str | None:
        if code.form == "name" and code.name in SELVES:
            return OWN
        steps = [step for step, _ in self._names.trail(code)]
        variables = (variable for step in steps for variable in self._names.variables(step))
        kinds = set(filter(None, map(self._made_by, steps)))
        kinds = kinds or {kind for variable in variables for kind in self._used_as.get(variable, ())}
        if kinds == {"uff", "parser"}:
            return ANY_PARSER
        return kinds.pop() if len(kinds) == 1 else None

    def _made_by(self, code: Code) -> str | None:
        language = code.source.language
        if code.form == "import":
            return MODULE if code.name.removesuffix(".tensorrt") in MODULES else None
        if code.form == "type":
            if any((language, name) in self._names.classes and not is_holder(name) for name in code.value[-1:]):
                return OWN
            return next((_KIND_OF_TYPE[name] for name in code.value if name in _KIND_OF_TYPE), None)
        maker = code.parts[0] if code.form == "call" else code
        if code.form == "call":
            is_own_class = (language, maker.name) in self._names.classes and not is_holder(maker.name)
            if is_own_class or maker.text in ("list", "tuple"):  # `list(engine)` holds its names
                return OWN
            if maker.name in _MAKERS and maker.source in self.users:
                return _MAKERS[maker.name][1]
            if maker.name in _KIND_OF_TYPE and self.is_tensorrts(maker):
                return _KIND_OF_TYPE[maker.name]
        if maker.form == "member" and maker.name in _MEMBER_NAMES:
            return _MEMBERS.get((self.of(maker.parts[0]) or "", maker.name))
        return None

    def is_tensorrts(self, name: Code) -> bool:
        """For a class, a function or an enumeration."""
        if name.source.language == "cpp":
            return name.source in self.users and not self._names.defines(name)
        if name.source in self._importing_all and name.form == "name" and not self._names.given(name):
            return not self._names.defines(name)
        return any(step.form == "member" and self.of(step.parts[0]) == MODULE for step, _ in self._names.trail(name))

    def is_raw_pointer(self, code: Code) -> bool:
        """As its declaration says; with `auto`, if it comes straight from TensorRT."""
        trail = [step for step, _ in self._names.trail(code)]
        declared = [step for step in self._names.given(code) if step.form == "type" and (step.value or step.name)]
        if declared:
            return all(step.name == "*" for step in declared)
        return not any(step.form == "call" and is_holder(step.parts[0].name) for step in trail)


def _imports_all(code: Code) -> bool:
    return code.form == "import" and code.name in MODULES and code.statement.text.endswith("*")


def _shows_tensorrt(code: Code) -> bool:
    if code.form == "import":
        return code.name.startswith((*_HEADERS, "tensorrt", "pycuda"))
    return code.name in ("nvinfer1", "nvuffparser", "ICudaEngine", "IExecutionContext", "INetworkDefinition")
