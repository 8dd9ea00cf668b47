"""The mechanical changes. A rule edits the file, or raises before it has."""

from __future__ import annotations

from collections.abc import Callable

from uffmig.compat.porting.builds import build_around, is_unconditional
from uffmig.compat.porting.code import Code
from uffmig.compat.porting.constants import constant
from uffmig.compat.porting.facts import CALIBRATION, NEWEST, TYPED
from uffmig.compat.porting.helpers import PARSE_MIGRATED, is_helper
from uffmig.compat.porting.sites import NeedsPersonError, Site, UnaffectedError
from uffmig.compat.porting.sizes import is_dims, is_pointed_to, needs_int, size_read_by

Rule = Callable[[Site], None]
RULES: dict[str, Rule] = {}

_POOLS, _EXPLICIT_ONLY, _WIDE_SIZES = (8, 4), (10, 0), (10, 0)
_PROPERTIES = ("num_bindings", "max_batch_size", "device_memory_size", "has_implicit_batch_dimension", *"nchw")
_UNKNOWN_BATCH = "The sources do not show whether this engine had an implicit batch, and so whether sizes include it"
_SHAPE_SETTERS = {"set_binding_shape", "setBindingDimensions"}
_EXPLICIT_RUNS = {"execute_v2", "execute_async_v2", "executeV2", "enqueueV2"}
_OUTLIVES = {"builder": ("network", "config"), "runtime": ("engine", "context"), "engine": ("context",)}


def rule(function: Rule) -> Rule:
    RULES[function.__name__.lstrip("_")] = function
    return function


@rule
def _plain(site: Site) -> None:
    is_read = site.code.form != "member" or (site.is_python and site.fact.name in _PROPERTIES)
    if site.code.assignment or not (site.code.call or is_read):
        raise NeedsPersonError("It is not used in the usual way")
    site.put(site.fact.replacement)


@rule
def _run(site: Site) -> None:
    """The old calls also ran an engine of explicit batch, and left its shapes alone."""
    words = site.file.source.words
    if words & _SHAPE_SETTERS and not words & _EXPLICIT_RUNS:
        raise NeedsPersonError("This file sets the shapes itself, so leave the batch out")
    _plain(site)


@rule
def _comparison(site: Site) -> None:
    parent = site.whole.parent
    if parent and (parent.form in ("branch", "assignment", "return") or parent.text == f"({site.whole.text})"):
        site.put(site.fact.replacement)
    else:
        site.put(f"({site.fact.replacement})")


@rule
def _type(site: Site) -> None:
    code, name = site.code, site.fact.replacement
    if code.value in (None, "", "import"):  # the old one was not qualified either
        name = name.removeprefix("nvinfer1::").removeprefix("{trt}.")
    if code.parent and code.parent.text == f"class {code.name}":  # declared within its namespace
        name = name.rpartition("::")[2]
    site.put(name, code)


@rule
def _rename(site: Site) -> None:
    code = site.code
    is_assigned = any(target is code for target, _ in code.source.definitions)
    if site.fact.is_method and not (code.call or is_assigned):
        raise NeedsPersonError("It is read, and now gives a Dims")
    site.put_within((code.end - len(code.name), code.end), site.fact.replacement)
    if code.call and not site.is_python:
        for argument in code.call.parts[1:]:
            if argument.form == "sequence" and len(argument.parts) == 2:  # a Dims would take the first for its rank
                site.file.edits.insert(argument.start, "nvinfer1::DimsHW")


@rule
def _lookup(site: Site) -> None:
    """`engine[key]` still takes an index, and no longer a name."""
    ways = site.ways_to_bind()
    if ways == {"index"}:
        raise UnaffectedError
    if ways != {"name"}:
        raise NeedsPersonError("With an index it still works, and nothing shows which this is")
    site.put(site.fact.replacement)


@rule
def _axis(site: Site) -> None:
    if site.code.call and site.file.version >= _WIDE_SIZES and needs_int(site.code.call, site.file.application.names):
        site.put(f"static_cast<int>({site.fact.replacement})")
    else:
        _plain(site)


@rule
def _size(site: Site) -> None:
    size = size_read_by(site.code)
    if size is None or is_pointed_to(size):
        raise NeedsPersonError("Here the sizes are handed on by their address")
    if not is_dims(site.receiver, site.file.application.names):
        raise NeedsPersonError(f"Nothing shows what `{site.receiver.text}` is")
    site.put("static_cast<int>({size})", size, size=size)


@rule
def _untyped(site: Site) -> None:
    site.drop_last_argument()


@rule
def _module(site: Site) -> None:
    """The name that the import binds stays the same."""
    names = [name.name for name, value in site.file.source.definitions if value is site.code]
    module, alias = site.fact.replacement, f" as {site.fact.name}"
    if names == [site.fact.name] and not site.code.statement.text.endswith(alias):
        module += alias
    site.put_within(site.code.value, module)
    if site.is_python:
        site.changed = site.code.statement.span


@rule
def _drop(site: Site) -> None:
    site.remove()


@rule
def _assigned(site: Site) -> None:
    raise NeedsPersonError if site.code.assignment else UnaffectedError


@rule
def _version(site: Site) -> None:
    """`__version__[0] < '7'` and `__version__ < '7'` are true of 10."""
    parent = site.code.parent
    is_cut = parent is not None and parent.text.startswith(f"{site.code.text}[")
    is_compared = parent is not None and parent.text.removeprefix(site.code.text).lstrip().startswith(("<", ">"))
    raise NeedsPersonError if is_cut or is_compared else UnaffectedError


@rule
def _noexcept(site: Site) -> None:
    site.put_within((site.code.value, site.code.value), " noexcept")
    if site.code.name == "enqueue" and "void**" in site.code.text.replace(" ", ""):
        site.remark = "Declare the outputs as `void* const*`"


@rule
def _destroy(site: Site) -> None:
    if site.code.value != "->" or not site.file.application.kinds.is_raw_pointer(site.receiver):
        raise NeedsPersonError("It is no raw pointer: let its owner delete it")
    statement, owner = site.own_statement, site.fact.owner
    if owner == "builder":
        build_around(site.file, statement).release_config_before(statement)
    site.put("delete {self}")
    nearby = [each for each in site.file.mentions("destroy", "deserialize") if each.code.scope is statement.scope]
    loads = any(each.fact.rule == "deserialize" and each.code.start < statement.start for each in nearby)
    if owner == "runtime" and loads and not any(each.fact.owner == "engine" for each in nearby):
        site.remark = "Move this to where the engine is deleted: the runtime must outlive the engine"
    # Braces around this alone only guard it.
    block = next((code for code in statement.ancestors() if code.form == "block" and len(code.children) > 1), statement)
    for later in nearby:
        if (
            block.holds(later.code)
            and later.code.start > statement.start
            and later.fact.owner in _OUTLIVES.get(owner, ())
        ):
            site.remark = f"Move this below line {later.code.line}: the {owner} must outlive the {later.fact.owner}"


@rule
def _deserialize(site: Site) -> None:
    call = site.whole
    factory = site.code.call and call.argument(1 if site.is_python else 2, "plugin_factory")
    if factory is None:
        raise UnaffectedError
    if factory.form != "literal" or call.keywords:
        raise NeedsPersonError
    site.drop_last_argument()


def _batch_of(site: Site) -> str:
    """`volume(shape) * max_batch_size` is the size of a buffer either way, if the batch moves from one to the other."""
    mentions = site.file.mentions("shape", "batch")
    rules = {mention.fact.rule for mention in mentions if mention.code.statement is site.code.statement}
    if len(rules) == 2:
        return "implicit"
    return site.file.application.batch(site.receiver)


@rule
def _shape(site: Site) -> None:
    batch = _batch_of(site)
    if batch == "unknown":
        raise NeedsPersonError(_UNKNOWN_BATCH)
    shape = site.fact.replacement
    if batch == "implicit":
        shape = site.spelled(f"_trt_item_shape({shape})", f"ported::itemShape({shape})")
    site.put(shape)


@rule
def _batch(site: Site) -> None:
    if _batch_of(site) != "implicit":
        raise NeedsPersonError("This engine may have had an explicit batch, which its shapes already count")
    _plain(site)


@rule
def _implicit(site: Site) -> None:
    if site.file.application.batch(site.receiver) == "explicit":
        raise UnaffectedError
    raise NeedsPersonError


@rule
def _explicit_batch(site: Site) -> None:
    for outer in site.code.ancestors():
        if outer.form == "operation" and outer.name == "<<" and outer.parts[0].value == 1:
            site.put(site.spelled("0", "0U"), outer)
            return
        if outer is site.code.statement:
            break
    raise NeedsPersonError


def _is_imported_by_name(code: Code) -> bool:
    """Under another name, its calls would not be found."""
    return code.value == "import" and f"{code.name} as " not in code.statement.text


def _require_onnx_parser(site: Site) -> None:
    """A file's calls of the UFF parser change together, or not at all."""
    file = site.file
    if any(mention.fact.name in ("parse_buffer", "parseBuffer") for mention in file.mentions("")):
        raise NeedsPersonError("This file parses a model from memory")
    for mention in file.mentions("parser"):
        if _is_imported_by_name(mention.code):
            continue
        if mention.doubt or not mention.code.call:
            raise NeedsPersonError("The parser is not created in the usual way")
        try:
            build_around(file, mention.code).parser_arguments(mention.code)
        except NeedsPersonError as error:
            raise NeedsPersonError(f"The ONNX parser cannot be created at line {mention.code.line}. {error}") from error


@rule
def _parser(site: Site) -> None:
    _require_onnx_parser(site)
    if _is_imported_by_name(site.code):
        site.put("OnnxParser")
        return
    arguments = build_around(site.file, site.code).parser_arguments(site.code)
    python = "OnnxParser" if site.code.form == "name" else "{trt}.OnnxParser"
    site.put(site.spelled(python, "nvonnxparser::createParser") + "({given})", given=arguments)


@rule
def _register(site: Site) -> None:
    _require_onnx_parser(site)
    if site.code.call and site.whole.parent and site.whole.parent.form != "statement":
        site.put(site.spelled("True", "true"))  # for the code that checks the result
    else:
        site.remove()


@rule
def _parse(site: Site) -> None:
    _require_onnx_parser(site)
    path = site.given(0, "file")
    site.put(site.spelled("_trt_parse_migrated({self}, {path})", "ported::parseMigrated({ref}, {path})"), path=path)
    kinds = site.file.application.kinds
    for later in site.file.source.codes:
        is_layer = later.form == "member" and later.name.startswith("add") and later.start > site.code.start
        if is_layer and later.scope is site.code.scope and kinds.of(later.parts[0]) == "network":
            site.remark = f"Count the axes anew from line {later.line} on: the parsed tensors now have a batch axis"
            break


def _is_from_uff(site: Site) -> bool:
    return bool(site.file.mentions("parser", "parse"))


@rule
def _max_batch(site: Site) -> None:
    if site.code.set_to and _is_from_uff(site):
        name = build_around(site.file, site.code).max_batch()
        site.put(site.spelled(name, f"int const {name}") + " = {value}", value=site.code.set_to)
    elif site.code.set_to and site.file.application.batch(site.receiver) == "explicit":
        site.remove()  # it had no effect
    else:
        raise NeedsPersonError


def _set_to(site: Site) -> Code:
    if site.code.set_to is None:
        raise NeedsPersonError("It is read, or not set by a plain assignment")
    return site.code.set_to


def _config_of(site: Site) -> str:
    """The start of a template that calls the config."""
    if site.fact.owner == "config":
        return "{to}"
    return build_around(site.file, site.code).config(site.code).to


@rule
def _workspace(site: Site) -> None:
    value = _set_to(site)
    if site.file.version < _POOLS:
        setter = site.spelled("max_workspace_size = {value}", "setMaxWorkspaceSize({value})")
    elif site.is_python:
        setter = "set_memory_pool_limit({trt}.MemoryPoolType.WORKSPACE, {value})"
    else:
        setter = "setMemoryPoolLimit(nvinfer1::MemoryPoolType::kWORKSPACE, {value})"
    site.put(_config_of(site) + setter, value=value)


def _is_implied(site: Site, flag: str) -> bool:
    """Whether the `migrate` command of the file has --precision fp16 in its place."""
    return flag.endswith("FP16") and _is_from_uff(site) and is_unconditional(site.code)


@rule
def _precision(site: Site) -> None:
    flag, is_on = site.fact.replacement, constant(_set_to(site), site.file.application.names)
    is_off = is_on in (False, 0)
    earlier = [each for each in site.file.mentions("precision") if each.code.start < site.code.start]
    if is_off and not any(each.fact.replacement == flag for each in earlier):
        site.remove()
    elif site.file.version >= NEWEST:
        if not (is_on and _is_implied(site, flag)):
            raise NeedsPersonError(f"In this target, the model states it. {TYPED}")
        site.remove()
    elif is_on or is_off:
        setter = site.spelled(f"_flag({{trt}}.BuilderFlag.{flag})", f"Flag(nvinfer1::BuilderFlag::{flag})")
        site.put(_config_of(site) + ("set" if is_on else "clear") + setter)
    else:
        raise NeedsPersonError("Set this flag of the config where the value is true")


@rule
def _flag(site: Site) -> None:
    call = site.code.enclosing("call")
    if call is None or call.parts[0].name not in ("set_flag", "setFlag") or site.code not in call.parts:
        raise NeedsPersonError
    if not (_is_implied(site, site.fact.name) and call.parent and call.parent.form == "statement"):
        raise NeedsPersonError
    site.file.edits.remove(call.parent)


@rule
def _calibrator(site: Site) -> None:
    if site.file.version >= NEWEST:
        raise NeedsPersonError(f"From 11 on and in TensorRT-RTX there are no calibrators. {CALIBRATION}")
    value = _set_to(site)
    site.put(_config_of(site) + site.spelled("int8_calibrator = {value}", "setInt8Calibrator({value})"), value=value)


def _put_build(site: Site, start: str) -> None:
    """`start` is the new call, up to its network."""
    network, build = site.given(0, "network"), build_around(site.file, site.code)
    config, fields = "{config}", {}
    given = site.whole.argument(1, "config") or build.config(site.code).argument
    was_patched = not site.file.source.words.isdisjoint(PARSE_MIGRATED)
    if site.file.version >= _EXPLICIT_ONLY and (_is_from_uff(site) or was_patched):
        fields["batch"] = build.max_batch()
        build.require_own_config()
        helper = site.spelled("_trt_with_batches({self}", "ported::withBatches({ref}")
        config = helper + ", {network}, {config}, {batch})"
    site.put(f"{start}{{network}}, {config})", None, network=network, config=given, **fields)


@rule
def _build(site: Site) -> None:
    if site.file.version < _EXPLICIT_ONLY:
        _put_build(site, site.spelled("{self}.build_engine(", "{to}buildEngineWithConfig("))
    else:
        _put_build(site, site.spelled("_trt_build_engine({self}, ", "ported::buildEngine({ref}, "))


@rule
def _profile(site: Site) -> None:
    has_profile = any(is_helper(inner.name, inner.source) for inner in site.whole.descendants())
    if has_profile or not _is_from_uff(site):
        raise UnaffectedError
    _put_build(site, "{to}" + site.fact.name + "(")
