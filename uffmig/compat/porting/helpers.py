"""The functions that a patch adds to a file, where no one call of today's API does what the old one did."""

from __future__ import annotations

from collections.abc import Iterable

from uffmig.compat.porting.code import Code, Language, Source

MIGRATED = "migrated"  # the folder beside a UFF file in which the ported application looks for the ONNX model

# Each comes after those that it calls. The Python ones run on 3.6, and the C++ ones are C++11.
_PYTHON = {
    "_trt_parse_migrated": f'''
def _trt_parse_migrated(parser, uff_path):
    """Parse the ONNX model that `uffmig migrate` made of this UFF file."""
    from pathlib import Path

    path = Path(uff_path).parent / "{MIGRATED}" / (Path(uff_path).stem + ".onnx")
    if not path.is_file():
        raise FileNotFoundError("%s is missing: `uffmig migrate` makes it from %s" % (path, uff_path))
    return parser.parse_from_file(str(path))
''',
    "_trt_with_batches": '''
def _trt_with_batches(builder, network, config, max_batch):
    """The config, with a profile for batches of 1 to max_batch."""
    inputs = [network.get_input(index) for index in range(network.num_inputs)]
    free = [tensor for tensor in inputs if tensor.shape[0] == -1]
    if free:
        profile = builder.create_optimization_profile()
        for tensor in free:
            item = list(tensor.shape)[1:]
            profile.set_shape(tensor.name, [1] + item, [max_batch] + item, [max_batch] + item)
        config.add_optimization_profile(profile)
    return config
''',
    "_trt_build_engine": """
def _trt_build_engine(builder, network, config):
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        return None
    return {trt}.Runtime(builder.logger).deserialize_cuda_engine(plan)
""",
    "_trt_tensor_name": """
def _trt_tensor_name(engine, binding):
    return binding if isinstance(binding, str) else engine.get_tensor_name(binding)
""",
    "_trt_tensor_names": """
def _trt_tensor_names(engine):
    return [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
""",
    "_trt_input_names": """
def _trt_input_names(engine):
    return [name for name in _trt_tensor_names(engine) if engine.get_tensor_mode(name) == {trt}.TensorIOMode.INPUT]
""",
    "_trt_tensor_index": """
def _trt_tensor_index(engine, name):
    names = _trt_tensor_names(engine)
    return names.index(name) if name in names else -1
""",
    "_trt_item_shape": '''
def _trt_item_shape(shape):
    """The shape without its batch axis."""
    return tuple(shape)[1:]
''',
    "_trt_max_batch": """
def _trt_max_batch(engine):
    name = _trt_input_names(engine)[0]
    batch = engine.get_tensor_shape(name)[0]
    return engine.get_tensor_profile_shape(name, 0)[2][0] if batch == -1 else batch
""",
    "_trt_set_batch": """
def _trt_set_batch(context, batch_size):
    for name in _trt_input_names(context.engine):
        if not context.set_input_shape(name, [batch_size] + list(context.get_tensor_shape(name))[1:]):
            raise ValueError("%s does not take a batch of %d" % (name, batch_size))
""",
    "_trt_execute": """
def _trt_execute(context, batch_size=1, bindings=()):
    _trt_set_batch(context, batch_size)
    return context.execute_v2(bindings)
""",
    "_trt_execute_async_v2": """
def _trt_execute_async_v2(context, bindings, stream_handle, input_consumed=None):
    for name, address in zip(_trt_tensor_names(context.engine), bindings):
        context.set_tensor_address(name, int(address))
    if input_consumed is not None:
        context.set_input_consumed_event(input_consumed)
    return context.execute_async_v3(stream_handle)
""",
    "_trt_execute_async": """
def _trt_execute_async(context, batch_size=1, bindings=(), stream_handle=0, input_consumed=None):
    _trt_set_batch(context, batch_size)
    return _trt_execute_async_v2(context, bindings, stream_handle, input_consumed)
""",
}
_CPP = {
    "parseMigrated": f"""
// Parses the ONNX model that `uffmig migrate` made of this UFF file.
inline bool parseMigrated(nvonnxparser::IParser& parser, std::string const& uffPath)
{{
    std::size_t const cut = uffPath.find_last_of("/\\\\") + 1;
    std::string const name = uffPath.substr(cut);
    std::string const path = uffPath.substr(0, cut) + "{MIGRATED}/" + name.substr(0, name.rfind('.')) + ".onnx";
    return parser.parseFromFile(path.c_str(), static_cast<int>(nvinfer1::ILogger::Severity::kWARNING));
}}
""",
    "withBatches": """
// The config, with a profile for batches of 1 to maxBatch.
inline nvinfer1::IBuilderConfig& withBatches(
    nvinfer1::IBuilder& builder, nvinfer1::INetworkDefinition& network, nvinfer1::IBuilderConfig& config, int maxBatch)
{
    nvinfer1::IOptimizationProfile* profile = nullptr;
    for (int index = 0; index < network.getNbInputs(); ++index)
    {
        char const* name = network.getInput(index)->getName();
        nvinfer1::Dims dims = network.getInput(index)->getDimensions();
        if (dims.d[0] != -1)
            continue;
        if (!profile)
            profile = builder.createOptimizationProfile();
        dims.d[0] = 1;
        profile->setDimensions(name, nvinfer1::OptProfileSelector::kMIN, dims);
        dims.d[0] = maxBatch;
        profile->setDimensions(name, nvinfer1::OptProfileSelector::kOPT, dims);
        profile->setDimensions(name, nvinfer1::OptProfileSelector::kMAX, dims);
    }
    if (profile)
        config.addOptimizationProfile(profile);
    return config;
}
""",
    "buildEngine": """
inline nvinfer1::ICudaEngine* buildEngine(
    nvinfer1::IBuilder& builder, nvinfer1::INetworkDefinition& network, nvinfer1::IBuilderConfig& config)
{
    // Never deleted: a runtime must outlive its engines.
    static nvinfer1::IRuntime* const runtime = nvinfer1::createInferRuntime(*builder.getLogger());
    std::unique_ptr<nvinfer1::IHostMemory> const plan{builder.buildSerializedNetwork(network, config)};
    return plan && runtime ? runtime->deserializeCudaEngine(plan->data(), plan->size()) : nullptr;
}
""",
    "tensorIndex": """
inline int tensorIndex(nvinfer1::ICudaEngine const& engine, std::string const& name)
{
    for (int index = 0; index < engine.getNbIOTensors(); ++index)
        if (name == engine.getIOTensorName(index))
            return index;
    return -1;
}
""",
    "itemShape": """
// The shape without its batch axis. Sizes past the last are 1, for code that multiplies three.
inline nvinfer1::Dims itemShape(nvinfer1::Dims dims)
{
    --dims.nbDims;
    for (int axis = 0; axis < nvinfer1::Dims::MAX_DIMS; ++axis)
        dims.d[axis] = axis < dims.nbDims ? dims.d[axis + 1] : 1;
    return dims;
}
""",
    "maxBatch": """
inline int maxBatch(nvinfer1::ICudaEngine const& engine)
{
    int index = 0;
    while (engine.getTensorIOMode(engine.getIOTensorName(index)) == nvinfer1::TensorIOMode::kOUTPUT)
        ++index;
    char const* name = engine.getIOTensorName(index);
    nvinfer1::Dims dims = engine.getTensorShape(name);
    if (dims.d[0] == -1)
        dims = engine.getProfileShape(name, 0, nvinfer1::OptProfileSelector::kMAX);
    return static_cast<int>(dims.d[0]);
}
""",
    "setBatch": """
inline bool setBatch(nvinfer1::IExecutionContext& context, int batchSize)
{
    nvinfer1::ICudaEngine const& engine = context.getEngine();
    for (int index = 0; index < engine.getNbIOTensors(); ++index)
    {
        char const* name = engine.getIOTensorName(index);
        if (engine.getTensorIOMode(name) != nvinfer1::TensorIOMode::kINPUT)
            continue;
        nvinfer1::Dims dims = context.getTensorShape(name);
        dims.d[0] = batchSize;
        if (!context.setInputShape(name, dims))
            return false;
    }
    return true;
}
""",
    "executeBatch": """
inline bool executeBatch(nvinfer1::IExecutionContext& context, int batchSize, void* const* bindings)
{
    return setBatch(context, batchSize) && context.executeV2(bindings);
}
""",
    "enqueueBindings": """
inline bool enqueueBindings(
    nvinfer1::IExecutionContext& context, void* const* bindings, cudaStream_t stream, cudaEvent_t* inputConsumed)
{
    nvinfer1::ICudaEngine const& engine = context.getEngine();
    for (int index = 0; index < engine.getNbIOTensors(); ++index)
        if (!context.setTensorAddress(engine.getIOTensorName(index), bindings[index]))
            return false;
    return (!inputConsumed || context.setInputConsumedEvent(*inputConsumed)) && context.enqueueV3(stream);
}
""",
    "enqueueBatch": """
inline bool enqueueBatch(nvinfer1::IExecutionContext& context, int batchSize, void* const* bindings,
    cudaStream_t stream, cudaEvent_t* inputConsumed)
{
    return setBatch(context, batchSize) && enqueueBindings(context, bindings, stream, inputConsumed);
}
""",
}
HELPERS: dict[Language, dict[str, str]] = {"python": _PYTHON, "cpp": _CPP}
_HEADERS = {"NvInfer.h": "nvinfer1", "NvOnnxParser.h": "nvonnxparser", "memory": "unique_ptr", "string": "std::string"}
PARSE_MIGRATED = {"_trt_parse_migrated", "parseMigrated"}
FOR_IMPLICIT_BATCH = {"_trt_set_batch", "_trt_item_shape", "_trt_with_batches", "setBatch", "itemShape", "withBatches"}


def called_in(text: str, language: Language) -> set[str]:
    """The helpers that a template of ours calls, directly or through others."""
    called: set[str] = set()
    for name, body in reversed(HELPERS[language].items()):
        if f"{name}(" in text:
            called.add(name)
            text += body
    return called


def definitions(names: Iterable[str], source: Source, trt: str, unimported: str) -> str:
    """`trt` is the file's name for the module, which a helper imports itself if it is `unimported`.

    In C++ a guard lets headers that define the same helper meet.
    """
    present = {code.name for code in source.codes if defines_helper(code)}
    chosen = {name: body for name, body in HELPERS[source.language].items() if name in set(names) - present}
    if source.language == "python":
        for name, body in chosen.items():
            if unimported and "{trt}" in body:
                chosen[name] = body.replace(":\n", f":\n    import {unimported} as {trt}\n\n", 1)
        return "".join(f"\n{body}" for body in chosen.values()).replace("{trt}", trt).replace("    ", source.indent)
    if not chosen:
        return ""
    headers = [header for header, sign in _HEADERS.items() if any(sign in body for body in chosen.values())]
    includes = "".join(f"#include <{header}>\n" for header in headers if header not in source.words)
    guarded = [f"#ifndef PORTED_{name}\n#define PORTED_{name}{body}#endif\n" for name, body in chosen.items()]
    return f"{includes}\nnamespace ported\n{{\n" + "\n".join(guarded) + "} // namespace ported\n"


def is_helper(name: str, source: Source) -> bool:
    return name in HELPERS[source.language] and (source.language == "python" or "ported" in source.words)


def defines_helper(code: Code) -> bool:
    """A method of the application may have the same name."""
    return code.form == "function" and is_helper(code.name, code.source) and not code.enclosing("class")
