"""What each TensorRT removed, from the headers and Python bindings of its releases. TensorRT-RTX lacks all of it.

A replacement is advice, unless the fact names a rule of `rewrites`. The rule `plain` fills it in as a template:
`Site.fill` lists the fields.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from uffmig.compat.porting.code import Language
from uffmig.core.targets import Version

NEWEST: Version = (11, 0)
GLOBAL = "global"  # the owner of TensorRT's classes and functions
IMPORTED = "imported"  # and that of its modules and headers
SIGNATURE = "signature"  # that of a virtual function that the application overrides
SIZES = "sizes"  # that of the members of a Dims that describe its axes
BASE = "base"  # a class that still exists, but not as something to derive from
LOADER = "loader"  # a function of ctypes that opens a library


@dataclass(frozen=True)
class Fact:
    """`owner` is a kind of object, or an enumeration. A telling name is one that other libraries do not use."""

    name: str
    owner: str
    removed: Version
    why: str
    replacement: str
    rule: str
    is_telling: bool

    @property
    def is_method(self) -> bool:
        """Or a property."""
        return self.owner.islower() and self.owner not in (GLOBAL, IMPORTED, BASE, SIGNATURE, SIZES, LOADER)


FACTS: dict[Language, dict[str, list[Fact]]] = {"python": defaultdict(list), "cpp": defaultdict(list)}
_COMMON = {
    *("setDebugSync", "setDLACore", "setDefaultDeviceType", "setDeviceType", "canRunOnDLA", "getDeviceMemorySize"),
    *("execute", "execute_async", "enqueue", "destroy", "parse", "parse_buffer", "parseBuffer", "build_engine"),
    *("get_location", "getLocation", "get_shape", "get_strides", "getStrides", "getDimensions", "shape", "__len__"),
    *("getMaxBatchSize", "setMaxBatchSize", "createNetwork", "add_input", "addInput", "add_plugin", "addPlugin"),
    *("add_padding", "addPadding", "add_pooling", "addPooling", "add_convolution", "addConvolution", "__getitem__"),
    *("register_input", "register_output", "registerInput", "registerOutput", "n", "c", "h", "w", "d", "type"),
    *("stride", "padding", "dilation", "kernel_size", "window_size", "pre_padding", "post_padding", "precision"),
    *("setStride", "setPadding", "setDilation", "setKernelSize", "setWindowSize", "setPrePadding", "setPostPadding"),
    *("getStride", "getPadding", "getDilation", "getKernelSize", "getWindowSize", "getPrePadding", "getPostPadding"),
    *("setPrecision", "getPrecision", "setOutputType", "set_output_type", "setType", "getWorkspaceSize", "Dims"),
    *("allocate", "free"),
    *("getDLACore", "getDeviceType", "getDynamicRange", "setEngineCapability", "kNCHW", "kDEFAULT", "kVERBOSE"),
}


@dataclass(frozen=True)
class _Topic:
    removed: Version
    why: str

    def add(self, owners: str, python: str, cpp: str, rule: str = "") -> None:
        """Each language's entry is `NAME [NAME...] -> REPLACEMENT`. C++ may leave out an equal replacement."""
        entries: dict[Language, str] = {"python": python, "cpp": cpp}
        for language, entry in entries.items():
            names, _, replacement = entry.partition(" -> ")
            replacement = replacement or python.partition(" -> ")[2]
            for name in names.split():
                FACTS[language][name] += [
                    Fact(name, owner, self.removed, self.why, replacement, rule, name not in _COMMON)
                    for owner in owners.split()
                ]


gone = _Topic((10, 0), "The UFF parser is gone, and the model is now ONNX")
gone.add(IMPORTED, "", "NvUffParser.h -> NvOnnxParser.h", "module")
gone.add(IMPORTED, "uff graphsurgeon -> Remove the conversion from the application: `uffmig migrate` does it", "")
gone.add(
    GLOBAL, "UffParser -> OnnxParser(network, logger)", "createUffParser -> createParser(network, logger)", "parser"
)
gone.add(GLOBAL, "", "IUffParser -> nvonnxparser::IParser", "type")
gone.add(GLOBAL, "", "nvuffparser -> nvonnxparser", "type")
gone.add(GLOBAL, "shutdown_protobuf_library -> Remove it", "shutdownProtobufLibrary", "drop")
gone.add(GLOBAL, "UffInputOrder FieldCollection FieldMap -> Remove it with the UFF parser", "UffInputOrder")
gone.add(
    "uff parser",
    "register_input register_output -> Remove it: `uffmig migrate` takes it",
    "registerInput registerOutput",
    "register",
)
gone.add("uff", "parse -> parse_from_file, with the ONNX file", "parse -> parseFromFile, with the ONNX file", "parse")
gone.add("uff", "parse_buffer -> parse, with the bytes of the ONNX file", "parseBuffer")

gone = _Topic((10, 0), "The Caffe parser is gone")
gone.add(
    GLOBAL, "CaffeParser -> Convert the model to ONNX; uffmig does not read Caffe", "createCaffeParser ICaffeParser"
)
_WITH_CAFFE = "Remove it with the Caffe parser"
gone.add(IMPORTED, "", f"NvCaffeParser.h -> {_WITH_CAFFE}")
gone.add(GLOBAL, f"IBlobNameToTensor -> {_WITH_CAFFE}", "nvcaffeparser1 IBlobNameToTensor IBinaryProtoBlob")
gone.add("parser", "parse_binary_proto -> Save the mean as plain numbers, and read those", "parseBinaryProto")
gone = _Topic((8, 0), "The Python API of TensorRT 4 and earlier is gone")
_REWRITE = "Rewrite it, starting from the program that `uffmig migrate --loader` writes"
gone.add(IMPORTED, f"tensorrt.legacy tensorrt.parsers tensorrt.lite -> {_REWRITE}", "")
gone.add(GLOBAL, f"infer legacy lite parsers utils -> {_REWRITE}", "")
gone.add("uff", f"uff_to_trt_engine uff_file_to_trt_engine -> {_REWRITE}", "")
gone.add("engine", f"get_nb_bindings get_binding_dimensions -> {_REWRITE}", "")
gone.add("context", f"enqueue -> {_REWRITE}", "")
gone = _Topic((10, 0), "The header is gone")
gone.add(IMPORTED, "", "NvUtils.h -> Remove it, and write your own nvinfer1::utils if you use them")
gone = _Topic((10, 6), "The header no longer declares ILogger")
gone.add(IMPORTED, "", "NvInferRuntimeCommon.h -> NvInferRuntime.h", "module")

gone = _Topic((10, 0), "Implicit batch is gone: the batch is the first axis of each tensor")
gone.add("builder", "max_batch_size -> An optimization profile", "setMaxBatchSize getMaxBatchSize", "max_batch")
gone.add("engine", "max_batch_size -> _trt_max_batch({self})", "getMaxBatchSize -> ported::maxBatch({ref})", "batch")
gone.add("context", "execute -> _trt_execute({self}{more})", "execute -> ported::executeBatch({ref}{more})", "run")
gone.add("context", "execute_async -> _trt_execute_async({self}{more})", "", "run")
gone.add("context", "", "enqueue -> ported::enqueueBatch({ref}{more})", "run")
gone.add("tensor", "shape -> Skip the first axis where the code expects one item's sizes", "getDimensions", "implicit")
gone.add(
    "network", "add_input -> Give the input a batch axis, and count axes anew in the layers", "addInput", "implicit"
)

gone = _Topic((10, 0), "Binding indices are gone: tensors go by name")
gone.add("engine", "num_bindings -> {self}.num_io_tensors", "getNbBindings -> {to}getNbIOTensors()", "plain")
gone.add("engine", "__len__ -> {0}.num_io_tensors", "", "plain")
gone.add("engine", "__getitem__ -> _trt_tensor_index({self}, {0})", "", "lookup")
gone.add(
    "engine", "get_binding_name -> {self}.get_tensor_name({0})", "getBindingName -> {to}getIOTensorName({0})", "plain"
)
gone.add("engine", "get_binding_index -> _trt_tensor_index({self}, {0})", "", "plain")
gone.add("engine", "", "getBindingIndex -> ported::tensorIndex({ref}, {0})", "plain")
gone.add("engine", "binding_is_input -> {self}.get_tensor_mode({name}) == {trt}.TensorIOMode.INPUT", "", "comparison")
gone.add("engine", "", "bindingIsInput -> {to}getTensorIOMode({name}) == nvinfer1::TensorIOMode::kINPUT", "comparison")
for _old, _new, _old_cpp, _new_cpp in (
    ("binding_dtype", "dtype", "BindingDataType", "DataType"),
    ("binding_format", "format", "BindingFormat", "Format"),
    ("binding_format_desc", "format_desc", "BindingFormatDesc", "FormatDesc"),
    ("binding_vectorized_dim", "vectorized_dim", "BindingVectorizedDim", "VectorizedDim"),
    ("binding_bytes_per_component", "bytes_per_component", "BindingBytesPerComponent", "BytesPerComponent"),
    ("binding_components_per_element", "components_per_element", "BindingComponentsPerElement", "ComponentsPerElement"),
    ("location", "location", "Location", "Location"),
):
    gone.add("engine", f"get_{_old} -> {{self}}.get_tensor_{_new}({{name}})", "", "plain")
    gone.add("engine", "", f"get{_old_cpp} -> {{to}}getTensor{_new_cpp}({{name}})", "plain")
gone.add("engine context", "get_binding_shape -> {self}.get_tensor_shape({name})", "", "shape")
gone.add("engine context", "", "getBindingDimensions -> {to}getTensorShape({name})", "shape")
gone.add("context", "set_binding_shape -> {self}.set_input_shape({name}, {1})", "", "plain")
gone.add("context", "", "setBindingDimensions -> {to}setInputShape({name}, {1})", "plain")
gone.add("context", "get_strides -> get_tensor_strides, which counts the batch", "getStrides -> getTensorStrides")
gone.add("context", "execute_async_v2 -> _trt_execute_async_v2({self}{more})", "", "plain")
gone.add("context", "", "enqueueV2 -> ported::enqueueBindings({ref}{more})", "plain")
gone.add("engine", "get_profile_shape -> get_tensor_profile_shape(name, profile)", "")
gone.add("engine", "", "getProfileDimensions -> getProfileShape(name, profile, selector)")
gone.add("engine", "is_shape_binding is_execution_binding -> is_shape_inference_io(name)", "")
gone.add("engine", "", "isShapeBinding isExecutionBinding -> isShapeInferenceIO(name)")
gone.add("engine", "get_profile_shape_input -> get_tensor_profile_values(profile, name)", "")
gone.add("engine", "", "getProfileShapeValues -> getProfileTensorValues(name, profile, selector)")
_SHAPE_TENSOR = "Set the address of the shape tensor"
gone.add("context", f"set_shape_input get_shape -> {_SHAPE_TENSOR}", "setInputShapeBinding getShapeBinding")
_PROFILES = "with a stream. Profiles no longer repeat the bindings, so drop any offset from the indices"
gone.add("context", f"active_optimization_profile -> set_optimization_profile_async, {_PROFILES}", "", "assigned")
gone.add("context", "", f"setOptimizationProfile -> setOptimizationProfileAsync, {_PROFILES}")

gone = _Topic((10, 0), "destroy() is gone: objects have destructors")
gone.add("builder config network runtime engine context memory uff parser", "", "destroy -> delete", "destroy")

gone = _Topic((8, 0), "The builder's settings moved to IBuilderConfig")
gone.add("builder", "max_workspace_size -> The workspace limit of the config", "setMaxWorkspaceSize", "workspace")
gone.add("builder", "fp16_mode -> FP16", "setFp16Mode setHalf2Mode -> kFP16", "precision")
gone.add("builder", "int8_mode -> INT8", "setInt8Mode -> kINT8", "precision")
gone.add("builder", "int8_calibrator -> The same setting of the config", "setInt8Calibrator", "calibrator")
gone.add("builder", "debug_sync refittable strict_type_constraints -> A BuilderFlag of the config", "")
gone.add("builder", "", "getFp16Mode getHalf2Mode getInt8Mode getMaxWorkspaceSize -> Ask the config")
gone.add("builder", "", "setDebugSync setRefittable setStrictTypeConstraints allowGPUFallback -> A BuilderFlag")
gone.add("builder", "", "setDefaultDeviceType setDeviceType setDLACore canRunOnDLA -> The same call on the config")
gone.add("builder", "", "getDeviceType getDLACore setEngineCapability -> The same call on the config")
gone.add("builder", "min_find_iterations average_find_iterations -> avg_timing_iterations of the config", "")
gone.add("builder", "", "setMinFindIterations setAverageFindIterations -> setAvgTimingIterations of the config")
gone = _Topic((10, 0), "The workspace is now one of the memory pools")
gone.add("config", "max_workspace_size -> The limit of the pool WORKSPACE", "setMaxWorkspaceSize", "workspace")
gone.add("config", "", "getMaxWorkspaceSize -> {to}getMemoryPoolLimit(nvinfer1::MemoryPoolType::kWORKSPACE)", "plain")
gone = _Topic((10, 0), "The setting is gone")
gone.add("config", "min_timing_iterations -> avg_timing_iterations", "setMinTimingIterations -> setAvgTimingIterations")
gone.add("BuilderFlag", "STRICT_TYPES -> State each layer's type in the model", "kSTRICT_TYPES")
gone.add("NetworkDefinitionCreationFlag", "EXPLICIT_PRECISION -> Leave it out", "kEXPLICIT_PRECISION")
gone.add("network", "has_explicit_precision -> Leave it out", "hasExplicitPrecision")
gone.add("PaddingMode", "CAFFE_ROUND_DOWN CAFFE_ROUND_UP -> State the padding", "kCAFFE_ROUND_DOWN kCAFFE_ROUND_UP")
gone.add("layer", "", "setAlignCorners -> setCoordinateTransformation")
gone = _Topic((8, 0), "The call is gone")
gone.add("engine", "max_workspace_size -> device_memory_size", "getWorkspaceSize -> getDeviceMemorySize")
gone.add("tensor", "get_dynamic_range -> dynamic_range", "getDynamicRange -> getDynamicRangeMax")
gone.add(GLOBAL, "", "IOutputDimensionsFormula -> State each layer's padding")
gone.add("network", "add_rnn -> add_loop", "addRNN -> addLoop")

gone = _Topic((8, 0), "The old build calls are gone")
gone.add(
    "builder", "build_cuda_engine -> build_serialized_network", "buildCudaEngine -> buildSerializedNetwork", "build"
)
gone.add("builder", "", "createNetwork -> {to}createNetworkV2(0U)", "plain")
gone = _Topic((10, 0), "The old build calls are gone")
gone.add(
    "builder", "build_engine -> build_serialized_network", "buildEngineWithConfig -> buildSerializedNetwork", "build"
)
gone = _Topic((10, 0), "A free batch needs an optimization profile")
gone.add("builder", "build_serialized_network -> Add one to the config", "buildSerializedNetwork", "profile")

TYPED = "Give the model its precision with `uffmig migrate --precision`, and remove this"
gone = _Topic((11, 0), "Networks are strongly typed: precision is written in the model")
gone.add("BuilderFlag", f"FP16 INT8 -> {TYPED}", "kFP16 kINT8", "flag")
gone.add("BuilderFlag", f"OBEY_PRECISION_CONSTRAINTS PREFER_PRECISION_CONSTRAINTS -> {TYPED}", "")
gone.add("BuilderFlag", "", f"kOBEY_PRECISION_CONSTRAINTS kPREFER_PRECISION_CONSTRAINTS -> {TYPED}")
gone.add("window border layer", f"precision set_output_type -> {TYPED}", "setPrecision getPrecision setOutputType")
gone.add("tensor", "", f"setType -> {TYPED}")
gone.add(
    "builder", f"platform_has_fast_fp16 platform_has_fast_int8 -> {TYPED}", "platformHasFastFp16 platformHasFastInt8"
)
CALIBRATION = "Give the cache to `uffmig migrate --precision int8 --calibration CACHE`, and remove this"
gone.add(
    "config", f"int8_calibrator set_calibration_profile -> {CALIBRATION}", "setInt8Calibrator setCalibrationProfile"
)
_CALIBRATORS = " ".join(f"IInt8{kind}" for kind in ("Calibrator", "EntropyCalibrator", "EntropyCalibrator2"))
_CALIBRATORS += " IInt8LegacyCalibrator IInt8MinMaxCalibrator CalibrationAlgoType"
gone.add(GLOBAL, f"{_CALIBRATORS} -> {CALIBRATION}", _CALIBRATORS)
gone.add("tensor", f"set_dynamic_range dynamic_range -> {CALIBRATION}", "setDynamicRange")
gone = _Topic((11, 0), "Every network has an explicit batch, and the flag is gone")
gone.add("NetworkDefinitionCreationFlag", "EXPLICIT_BATCH -> Leave it out", "kEXPLICIT_BATCH", "explicit_batch")
gone = _Topic((11, 0), "The call is gone")
gone.add("engine", "device_memory_size -> {self}.device_memory_size_v2", "", "plain")
gone.add("engine", "", "getDeviceMemorySize -> {to}getDeviceMemorySizeV2()", "plain")
gone.add("engine", "has_implicit_batch_dimension -> False", "hasImplicitBatchDimension -> false", "plain")
gone.add("builder", "platform_has_tf32 -> Ask CUDA for the compute capability", "platformHasTf32")
gone.add("engine", "create_execution_context_without_device_memory -> Give an allocation strategy", "")
gone.add("engine", "", "createExecutionContextWithoutDeviceMemory -> Give an allocation strategy")
gone.add("context", "all_shape_inputs_specified -> Ask infer_shapes", "allInputShapesSpecified -> Ask inferShapes")
gone.add(GLOBAL, "IAlgorithmSelector -> Edit the timing cache", "IAlgorithmSelector")
gone.add("TacticSource", "CUBLAS CUBLAS_LT CUDNN -> Leave it out", "kCUBLAS kCUBLAS_LT kCUDNN")
gone.add("registry", "get_plugin_creator plugin_creator_list -> get_creator, all_creators", "")
gone.add("registry", "", "getPluginCreator getPluginCreatorList -> getCreator, getAllCreators")

_PLUGIN = "Stock plugins become ONNX ops. Give your own to `uffmig migrate --lowerings`, or rewrite it as an IPluginV3"
gone = _Topic((8, 0), "Plugin factories and the first plugin interfaces are gone")
_FIRST_PLUGINS = "IPlugin IPluginExt IPluginFactory IPluginFactoryExt"
gone.add(GLOBAL, f"{_FIRST_PLUGINS} IUffPluginFactory IUffPluginFactoryExt -> {_PLUGIN}", f"{_FIRST_PLUGINS} INvPlugin")
gone.add("uff", f"plugin_factory plugin_factory_ext -> {_PLUGIN}", "setPluginFactory setPluginFactoryExt")
gone.add("network", f"add_plugin add_plugin_ext -> {_PLUGIN}", "addPlugin addPluginExt")
gone = _Topic((10, 0), "Plugin factories are gone")
gone.add(GLOBAL, f"ICaffePluginFactoryV2 -> {_PLUGIN}", "IPluginFactoryV2")
_STOCK = ("AnchorGenerator", "BatchedNMS", "NMS", "Normalize", "PriorBox", "RPNROI", "Region", "Reorg")
gone.add(GLOBAL, "", " ".join(f"create{name}Plugin" for name in _STOCK) + f" -> {_PLUGIN}")
gone.add("runtime", f"deserialize_cuda_engine -> Pass no factory. {_PLUGIN}", "deserializeCudaEngine", "deserialize")
gone = _Topic((10, 0), "These plugin interfaces were made for implicit batch")
gone.add(BASE, "", f"IPluginV2 IPluginV2Ext IPluginV2IOExt -> {_PLUGIN}")
gone = _Topic((8, 0), "A plugin library is linked with one major release of TensorRT")
gone.add(LOADER, "CDLL LoadLibrary -> If it holds plugins, rebuild it, or drop it where they became ONNX ops", "")

gone = _Topic((8, 0), "The typed dimensions are gone")
gone.add(GLOBAL, "DimsCHW -> {trt}.Dims3", "DimsCHW -> nvinfer1::Dims3", "type")
gone.add(GLOBAL, "DimsNCHW -> {trt}.Dims4", "DimsNCHW -> nvinfer1::Dims4", "type")
gone.add(GLOBAL, "DimensionType -> Remove it: an axis has no type", "DimensionType")
for _axes in ("chw", "nchw"):
    for _axis, _letter in enumerate(_axes):
        gone.add(_axes, f"{_letter} -> {{self}}[{_axis}]", f"{_letter} -> {{to}}d[{_axis}]", "axis")
gone.add(SIZES, "", "type -> Remove it: an axis has no type")
gone.add(GLOBAL, "", "Dims -> Leave out the types of the axes", "untyped")
gone = _Topic((10, 0), "The sizes in a Dims have 64 bits")
gone.add(SIZES, "", "d h w -> Take them as int64_t, or cast each to int", "size")
gone = _Topic((8, 0), "The class is no longer an interface")
gone.add(BASE, "", "IHostMemory -> Keep your bytes in a class of your own")
gone = _Topic((8, 0), "TensorRT's virtual functions are noexcept")
_VIRTUAL = (
    "log reportLayerTime getBatchSize getBatch readCalibrationCache writeCalibrationCache getAlgorithm getQuantile "
    "getRegressionCutoff readHistogramCache writeHistogramCache getPluginType getPluginVersion getNbOutputs clone "
    "getOutputDimensions supportsFormat configureWithFormat initialize terminate getWorkspaceSize enqueue serialize "
    "getSerializationSize setPluginNamespace getPluginNamespace getOutputDataType isOutputBroadcastAcrossBatch "
    "canBroadcastInputAcrossBatch configurePlugin attachToContext detachFromContext supportsFormatCombination "
    "destroy getPluginName getFieldNames createPlugin deserializePlugin allocate"
)
gone.add(SIGNATURE, "", f"{_VIRTUAL} -> Add noexcept", "noexcept")
gone = _Topic((10, 0), "An allocator no longer has this function")
gone.add(SIGNATURE, "", "free -> bool deallocate(void* memory) noexcept")
gone = _Topic((10, 0), "From 10 on, a version has two digits")
gone.add(GLOBAL, "__version__ -> Compare int(__version__.split('.')[0]); TensorRT-RTX counts from 1", "", "version")

gone = _Topic((10, 0), "The layers of two axes are gone")
for _layer in ("convolution", "deconvolution", "pooling", "padding"):
    _old, _old_cpp = f"add_{_layer}", f"add{_layer.title()}"
    gone.add("network", f"{_old} -> {_old}_nd", f"{_old_cpp} -> {_old_cpp}Nd", "rename")
for _owner, _settings in (
    ("window", ("kernel_size", "window_size", "stride", "padding", "dilation")),
    ("border", ("pre_padding", "post_padding")),
):
    for _old in _settings:
        _old_cpp = _old.title().replace("_", "")
        gone.add(_owner, f"{_old} -> {_old}_nd", f"set{_old_cpp} -> set{_old_cpp}Nd", "rename")
        gone.add(_owner, "", f"get{_old_cpp} -> get{_old_cpp}Nd, which gives a Dims")
gone = _Topic((10, 0), "The layer is gone")
_PRODUCT = "Flatten the input, multiply it with the transposed weights as a constant, and add the bias"
gone.add("network", f"add_fully_connected -> {_PRODUCT}", "addFullyConnected")
gone.add(GLOBAL, "IFullyConnectedLayer -> IMatrixMultiplyLayer", "IFullyConnectedLayer")
gone.add("network", "add_rnn_v2 -> add_loop", "addRNNv2 -> addLoop")
gone.add(
    GLOBAL, "IRNNv2Layer RNNOperation RNNGateType -> Build the cell in a loop", "IRNNv2Layer RNNOperation RNNGateType"
)
gone = _Topic((10, 0), "The enumeration has a new name")
gone.add(GLOBAL, "ResizeMode -> {trt}.InterpolationMode", "ResizeMode -> nvinfer1::InterpolationMode", "type")
gone.add(GLOBAL, "SliceMode -> {trt}.SampleMode", "SliceMode -> nvinfer1::SampleMode", "type")
gone = _Topic((10, 0), "The constant has a new name")
gone.add("ProfilingVerbosity", "DEFAULT -> LAYER_NAMES_ONLY", "kDEFAULT -> kLAYER_NAMES_ONLY", "rename")
gone.add("ProfilingVerbosity", "VERBOSE -> DETAILED", "kVERBOSE -> kDETAILED", "rename")
for _old, _new in (("DEFAULT", "STANDARD"), ("SAFE_GPU", "SAFETY"), ("SAFE_DLA", "DLA_STANDALONE")):
    gone.add("EngineCapability", f"{_old} -> {_new}", f"k{_old} -> k{_new}", "rename")
gone = _Topic((8, 0), "The constant has a new name")
for _old, _new in (("kNCHW", "kLINEAR"), ("kNC2HW2", "kCHW2"), ("kNHWC8", "kHWC8")):
    gone.add("PluginFormat TensorFormat", "", f"{_old} -> {_new}", "rename")

RTX_MODULE = Fact("tensorrt", IMPORTED, NEWEST, "TensorRT-RTX has a module of its own", "tensorrt_rtx", "module", True)
