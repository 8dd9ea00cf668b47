"""What each TensorRT release refuses, as data. TensorRT 8.5 and TensorRT-RTX were measured; the rest was read."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from uffmig.core.targets import PLUGIN_RELEASES, Target, Version

ALWAYS: Version = (0, 0)
NEVER = None

_IMPORTERS = "onnx/onnx-tensorrt, builtin_op_importers.cpp (from 10.0, onnxOpImporters.cpp) on each release branch"
_HELPERS = "onnx/onnx-tensorrt, onnx2trt_utils.cpp (from 10.0, importerUtils.cpp) on each release branch"
_MODEL = "onnx/onnx-tensorrt, ModelImporter.cpp and operators.md on each release branch"
_API = "NVIDIA/TensorRT, include/NvInfer.h"
_CHANGELOG = "NVIDIA/TensorRT, CHANGELOG.md at v11.1"
_MEASURED = "measured on TensorRT-RTX 1.6.1"
_RUN_ON_8 = "measured on TensorRT 8.5.3"
_PLUGINS = "NVIDIA/TensorRT, plugin/ at each release's tag"


@dataclass(frozen=True)
class Fact:
    """`since` is the first release without the limit. One that does not block only changes what the engine does."""

    name: str
    says: str
    since: Version | None
    rtx_accepts: bool
    source: str
    blocks: bool = True
    begins: Version = ALWAYS

    def binds(self, target: Target) -> bool:
        if target.includes_rtx and not self.rtx_accepts:
            return True
        is_open = target.version is not None and target.version >= self.begins
        return is_open and (self.since is None or target.is_before(self.since))

    @property
    def accepted_from(self) -> str | None:
        if self.since is None:
            return "TensorRT-RTX" if self.rtx_accepts else None
        if self.since == ALWAYS:
            return "TensorRT, but not TensorRT-RTX"
        return f"{self.since[0]}.{self.since[1]}{'' if self.rtx_accepts else ' on, but not TensorRT-RTX'}"


EQUAL_ON_BOOL = Fact("equal-on-bool", "Equal cannot take BOOL", (8, 5), True, _HELPERS)
ORDER_ON_BOOL = Fact("order-on-bool", "Greater and Less cannot take BOOL", NEVER, False, _HELPERS)
SUMS_ON_BOOL = Fact("arithmetic-on-bool", "arithmetic cannot take BOOL", NEVER, False, _HELPERS)
LOGIC_ON_NUMBERS = Fact("logic-on-numbers", "And, Or, Xor and Not take only BOOL", NEVER, False, _HELPERS)
WHERE_ON_BOOL = Fact("where-on-bool", "Where cannot choose between BOOL values", (8, 5), True, _IMPORTERS)

POW_BASE = Fact("pow-integer-base", "Pow cannot take an integer base", (10, 12), True, _CHANGELOG)
POW_EXPONENT = Fact("pow-integer-exponent", "Pow cannot take an integer exponent", (10, 8), True, _CHANGELOG)
RELU_ON_INTEGERS = Fact("relu-on-integers", "Relu cannot take INT32", NEVER, False, f"{_HELPERS}; {_MEASURED}")
ARG_ON_INTEGERS = Fact("argmax-on-integers", "ArgMax and ArgMin cannot take integers", (8, 6), True, _HELPERS)
TOP_K_ON_INTEGERS = Fact("topk-on-integers", "TopK cannot take integers", (8, 6), True, f"{_IMPORTERS}; {_API}")
TOP_K_SMALLEST = Fact("topk-smallest", "TopK ignores largest=0, and returns the largest", (8, 5), True, _IMPORTERS)
TOP_K_SIZE = Fact("topk-size", "TopK takes a K of 3840 at most", NEVER, False, _API)

UINT8_BINDING = Fact("uint8-binding", "an input or output cannot be UINT8", (8, 5), True, _HELPERS)
UINT8_INSIDE = Fact("uint8-inside", "UINT8 may only be cast at an input or output", NEVER, False, _MODEL)
UNKNOWN_TYPE = Fact("unknown-type", "TensorRT has no such type", NEVER, False, _HELPERS)
DOUBLE_REFUSED = Fact("double", "DOUBLE is refused", (7, 2), True, _HELPERS)
DOUBLE_NARROWS = Fact(
    "double-narrows", "DOUBLE becomes float32, in buffers too", NEVER, False, _HELPERS, blocks=False, begins=(7, 2)
)
INT64_BINDING = Fact("int64-binding", "INT64 becomes INT32, in buffers too", (9, 0), True, _HELPERS, blocks=False)
INT64_BOUND = Fact("int64-bound", "a bound past the INT32 range is clamped", (9, 0), True, _HELPERS, blocks=False)
INT64_VALUE = Fact("int64-value", "a value past the INT32 range is clamped, with wrong results", (9, 0), True, _HELPERS)
RANK = Fact("rank", "a tensor has 8 axes at most", NEVER, False, _API)

RESIZE_MODE = Fact("resize-mode", "Resize lacks this mode", NEVER, False, f"{_IMPORTERS}; {_MEASURED}")
RESIZE_MODE_7 = Fact("resize-mode-7", "Resize lacks this mode", (8, 0), True, _IMPORTERS)
RESIZE_CUBIC = Fact("resize-cubic", "Resize cannot be cubic", (8, 5), True, _IMPORTERS)
RESIZE_TYPE = Fact("resize-on-integers", "Resize cannot take integers or BOOL", NEVER, False, _MEASURED)
SLICE_AXES = Fact("slice-axes", "without `axes`, Slice needs a start for every axis", NEVER, False, _MEASURED)
FORM = Fact("unsupported-form", "the op is supported, but not in this form", NEVER, False, _MEASURED)
POOL_FORM = Fact("pool-form", "TensorRT has no pool of this form", NEVER, False, _HELPERS)
PAD_MODE = Fact("pad-mode", "Pad adds only zeros, on two axes (in 7.x, the last two)", (8, 2), True, _IMPORTERS)
REDUCED_SCALAR = Fact("reduce-scalar", "a reduction cannot take a scalar", NEVER, False, _MEASURED)
EMPTY_AXES = Fact(
    "reduce-no-axes", "an empty list of axes, and noop_with_empty_axes, are misread", (10, 0), True, _HELPERS
)
EARLY_AXIS = Fact(FORM.name, "TopK, ArgMax and ArgMin rank along the last four axes only", NEVER, True, _API)
LAST_OF_VECTOR = Fact(FORM.name, "select_last_index needs two axes", NEVER, False, _MEASURED)
TRILU_RANK = Fact("trilu-rank", "Trilu takes three axes at most", (8, 6), True, _IMPORTERS)
FREE_SIZE = Fact("free-size", "the parser needs a size that is free", NEVER, False, _IMPORTERS)
FREE_CHANNELS = Fact(FREE_SIZE.name, FREE_SIZE.says, NEVER, True, _API)
FREE_LENGTHS = Fact(FREE_SIZE.name, FREE_SIZE.says, (8, 6), True, _IMPORTERS)
SHAPE_RANGE = Fact("shape-range", "Shape ignores start and end", (10, 0), True, _IMPORTERS)
SHAPE_INPUT = Fact(
    "shape-input", "an input that decides a shape must be integers, of a fixed length", NEVER, False, _MEASURED
)
EINSUM_FORM = Fact(
    "einsum-form", "Einsum takes two inputs, and no ellipsis or diagonal", (10, 12), True, f"{_API}; {_CHANGELOG}"
)
STATED_REDUCTION = Fact(
    "scatter-attribute",
    "ScatterND cannot state a reduction, even none",
    (10, 9),
    True,
    f"{_IMPORTERS}; {_CHANGELOG}",
    begins=(10, 0),
)
SCATTER_REDUCTION = Fact(
    "scatter-reduction", "ScatterElements cannot reduce, and before 10.0 overwrites", (10, 0), False, _IMPORTERS
)
SCATTER_ND_REDUCTION = Fact(
    SCATTER_REDUCTION.name, "it cannot reduce so, and before 10.0 overwrites", NEVER, False, _IMPORTERS
)
MIXED_TYPES = Fact("mixed-types", "the operands must have one type", NEVER, False, _API)
HALF_WITH_FLOAT = Fact(MIXED_TYPES.name, "float16 and float32 differ", NEVER, False, _API, begins=(11, 0))

RNN_DIRECTIONS = Fact(
    "rnn-directions",
    "both directions must have the same activations, as the parser reads them",
    NEVER,
    False,
    _IMPORTERS,
)
RNN_PARAMETERS = Fact(
    "rnn-parameters", "the parser gives activation_alpha and _beta to other activations", NEVER, False, _IMPORTERS
)
RNN_LAYOUT = Fact("rnn-layout", "the parser ignores layout=1", NEVER, False, _IMPORTERS)

QUANTIZED_FORM = Fact(
    "quantized-form",
    "TensorRT quantizes by Q/DQ pairs of INT8, with stored scales and a zero point of 0",
    NEVER,
    False,
    _API,
)
ZERO_POINT = Fact("zero-point", "QuantizeLinear and DequantizeLinear need their zero point", (9, 0), True, _IMPORTERS)
INT8_CONVOLUTION = Fact("int8-convolution", "TensorRT-RTX builds no INT8 convolution", ALWAYS, False, _MEASURED)
DECONVOLUTION = Fact(
    FORM.name, "TensorRT-RTX builds no ConvTranspose with strides and dilations", ALWAYS, False, _MEASURED
)
KERNEL_SHAPE = Fact(
    "kernel-shape", "a Conv with computed weights needs kernel_shape", (8, 6), True, f"{_HELPERS}; {_RUN_ON_8}"
)
# The parser's source is the same there, but was not run.
KERNEL_SHAPE_LATER = Fact(
    KERNEL_SHAPE.name,
    "a Conv with computed weights most likely needs kernel_shape",
    (10, 4),
    True,
    f"{_HELPERS}; {_CHANGELOG}",
    blocks=False,
    begins=(8, 6),
)
NEGATIVE_PADS = Fact("pad-negative", "Pad cannot crop", NEVER, True, f"{_HELPERS}; {_RUN_ON_8}", begins=(8, 2))
PAD_WRAP = Fact(PAD_MODE.name, "Pad cannot wrap", (10, 0), True, _IMPORTERS)
VOLUME_SAMPLING = Fact(FORM.name, "GridSample takes two spatial axes only", NEVER, True, f"{_API}; {_RUN_ON_8}")
PAIRS_REDUCED = Fact(
    "pairs-reduced",
    "a reduction over a tensor's comparison with itself can be computed wrongly",
    (8, 6),
    True,
    _RUN_ON_8,
    blocks=False,
    begins=(8, 5),
)
JOINED_ROWS = Fact(
    "joined-rows",
    "of joined rows that are ranked by one column, the other columns can stay unwritten",
    (8, 6),
    True,
    _RUN_ON_8,
    blocks=False,
    begins=(8, 5),
)
LOOP_SCATTER = Fact(
    "loop-scatter",
    "in a Loop, ScatterND can write at the index of the next trip",
    (9, 0),
    True,
    "measured on TensorRT 8.5.3 and 8.6.0",
    blocks=False,
    begins=(8, 5),
)
INTEGER_LITERAL = Fact(
    "constant-literal", "a Constant's value_int is read as 0, and its value_ints as empty", (9, 2), True, _IMPORTERS
)
FLOAT_LITERAL = Fact(INTEGER_LITERAL.name, "a Constant needs its value as a tensor", (8, 0), True, _IMPORTERS)
OUTPUT_SHAPE = Fact(FORM.name, "auto_pad makes ConvTranspose ignore output_shape", NEVER, False, _MEASURED)
SCALAR_OPERAND = Fact(FORM.name, FORM.says, (8, 6), True, _RUN_ON_8)
BLANK_OUTPUT = Fact(
    "blank-output", "an output that is left out breaks the sorting of the nodes", NEVER, True, f"{_MODEL}; {_RUN_ON_8}"
)
INT8_INSIDE = Fact(
    "int8-inside", "INT8 serves only between QuantizeLinear and DequantizeLinear", NEVER, True, _RUN_ON_8
)
INT8_STORED = Fact(INT8_INSIDE.name, "stored INT8 may only be dequantized", ALWAYS, False, _MEASURED)

IF_COMPUTED = Fact("if-computed", "the condition of If must be an initializer", (8, 0), True, _IMPORTERS)
IF_EMULATED = Fact("if-emulated", "If has no layer of its own", (8, 2), True, _IMPORTERS, blocks=False)
IF_SHAPES = Fact("if-shapes", "the branches of If must give one shape", NEVER, True, f"{_IMPORTERS}; {_API}")
IF_DEAD_BRANCH = Fact("if-dead-branch", "a branch that never runs is parsed too", NEVER, False, _IMPORTERS)
_BRANCHES = f"onnx/onnx-tensorrt, ConditionalHelpers.cpp on each release branch; {_RUN_ON_8}"
IF_OUTPUTS = Fact(
    "if-outputs", "the outputs of an If can come in another order", (9, 2), True, _BRANCHES, begins=(8, 2)
)
IF_NAMES = Fact(
    "if-names",
    "a node in a branch can be taken for one whose name begins its own, and then the build fails",
    (8, 6),
    True,
    _BRANCHES,
    blocks=False,
    begins=(8, 2),
)
LOOP_GROWS = Fact("loop-grows", "a Loop's state cannot change shape", NEVER, False, f"{_API}; {_MEASURED}")
LOOP_INPUTS = Fact("loop-inputs", "a Loop's body cannot read an input that is left out", NEVER, False, _IMPORTERS)
LOOP_LENGTH = Fact("loop-length", "scan outputs need the true trip count", NEVER, False, f"{_IMPORTERS}; {_MEASURED}")
LOOP_COUNTER = Fact(
    "loop-counter", "a Loop's counter is a vector, and no scalar", (8, 6), True, f"{_IMPORTERS}; {_RUN_ON_8}"
)
LOOP_CONSTANTS = Fact("loop-constants", "what changes with each trip is no initializer", NEVER, False, _IMPORTERS)

NMS_MISSING = Fact("nms-missing", "NonMaxSuppression has no importer", (8, 0), True, _IMPORTERS)
NMS_ON_RTX = Fact("nms-on-rtx", "TensorRT-RTX cannot build NonMaxSuppression", ALWAYS, False, _MEASURED)
NMS_PADDED = Fact(
    "nms-padded",
    "NonMaxSuppression fills its spare rows with the last one, and gives no count",
    (8, 5),
    True,
    "NVIDIA/TensorRT 8.2.1, plugin/efficientNMSPlugin/efficientNMSInference.cu",
    begins=(8, 0),
)
NMS_CANDIDATES = Fact(
    "nms-candidates", "NonMaxSuppression sees the best 5000 candidates only", NEVER, True, _API, False, (8, 5)
)
NMS_SLOW = Fact(
    "nms-slow", "NonMaxSuppression is reported to be slow", (10, 7), True, "NVIDIA/TensorRT#4248", False, (10, 0)
)

PLUGIN = Fact("plugin", "this node needs its plugin's library", NEVER, True, _IMPORTERS, blocks=False)
PLUGIN_ON_RTX = Fact("plugin-on-rtx", "TensorRT-RTX has none of TensorRT's plugins", ALWAYS, False, _MEASURED)
OLD_PLUGIN = Fact(
    "plugin-interface", "an ONNX model's plugin must be an IPluginV2Ext or newer", NEVER, False, f"{_API}; {_PLUGINS}"
)
ONE_ITEM_PLUGIN = Fact("plugin-batch", "in an ONNX model this plugin has room for one item", NEVER, False, _RUN_ON_8)
STATIC_PLUGIN = Fact(
    "plugin-free-size", "only an IPluginV2DynamicExt or newer takes a free size", NEVER, False, _RUN_ON_8
)
FUNCTIONS = Fact("local-functions", "the model's own functions are not read", (10, 0), True, _MODEL)
OLD_OPSET = Fact("old-opset", "the other changes need opset 11", NEVER, False, "uffmig")
FILE_SIZE = Fact("file-size", "protobuf reads 2 GiB at most", NEVER, False, _MODEL)

REDUCTIONS = tuple(
    f"Reduce{kind}" for kind in ("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "LogSum", "LogSumExp", "SumSquare")
)

# Inputs that must be initializers: op, position, name, and the first release that takes a tensor.
_PARAMETERS: tuple[tuple[str, int, str, Version | None], ...] = (
    ("Split", 1, "split", (8, 2)),
    ("Pad", 1, "pads", (8, 2)),
    ("Pad", 2, "constant_value", (8, 2)),
    ("Resize", 2, "scales", (8, 4)),
    ("Upsample", 1, "scales", (8, 4)),
    ("NonMaxSuppression", 2, "max_output_boxes_per_class", (8, 5)),
    ("NonMaxSuppression", 3, "iou_threshold", (8, 5)),
    ("NonMaxSuppression", 4, "score_threshold", (8, 5)),
    ("TopK", 1, "K", (8, 6)),
    ("Squeeze", 1, "axes", (10, 7)),
    ("Unsqueeze", 1, "axes", (10, 7)),
    ("CumSum", 1, "axis", (10, 8)),
    ("Clip", 1, "min", (8, 0)),
    ("Clip", 2, "max", (8, 0)),
    ("OneHot", 1, "depth", (8, 6)),
    ("Slice", 3, "axes", (10, 3)),
    *((op, at, name, (8, 5)) for op in ("Conv", "ConvTranspose") for at, name in ((1, "W"), (2, "B"))),
    ("InstanceNormalization", 1, "scale", (8, 6)),
    ("InstanceNormalization", 2, "B", (8, 6)),
    ("Dropout", 2, "training_mode", NEVER),
    ("STFT", 1, "frame_step", NEVER),
    ("STFT", 3, "frame_length", NEVER),
    *((op, 1, "axes", NEVER) for op in REDUCTIONS),
)
COMPUTED_PARAMETER = "computed-parameter"
PARAMETERS = {
    (op, at): Fact(COMPUTED_PARAMETER, f"`{name}` must be an initializer", since, since is not NEVER, _IMPORTERS)
    for op, at, name, since in _PARAMETERS
}
LIVE_AXES = Fact(COMPUTED_PARAMETER, "`axes` cannot come from an input", NEVER, False, _MEASURED, begins=(10, 7))

_INTEGERS = "INT32 INT64"
# Types that ONNX allows for the first input and TensorRT does not: ops, types, and the first release that takes them.
_OPERANDS: tuple[tuple[str, str, Version | None], ...] = (
    ("Slice Split", "BOOL", (8, 0)),
    ("Tile", "BOOL", (8, 2)),
    ("Gather GatherElements GatherND", "BOOL", (8, 5)),
    ("DepthToSpace SpaceToDepth GridSample Upsample", "BOOL", NEVER),
    ("Einsum Erf Gemm GridSample MatMul PRelu ReduceL2 ReduceLogSum ReduceLogSumExp Upsample", _INTEGERS, NEVER),
    ("Clip", "FLOAT16", (8, 5)),  # it reads the bounds' two bytes as four
    ("Clip", _INTEGERS, (8, 0)),
    ("Clip", "INT8", NEVER),
    ("Trilu", "BOOL", (8, 6)),
    ("Sign", _INTEGERS, (9, 0)),
    ("Mod", "INT8", NEVER),
    ("Celu Range", "FLOAT16 BFLOAT16", NEVER),
)
OPERANDS = {
    (op, dtype): Fact("operand-type", f"{op} cannot take this type", since, since is not NEVER, _IMPORTERS)
    for ops, types, since in _OPERANDS
    for op in ops.split()
    for dtype in types.split()
}

# The types that came after UINT8: the first release that has each.
_TYPES: dict[str, Version] = {"BFLOAT16": (9, 0), "FLOAT8E4M3FN": (9, 0), "INT4": (10, 0), "FLOAT4E2M1": (10, 8)}
LATER_TYPES = {
    name: Fact(UNKNOWN_TYPE.name, UNKNOWN_TYPE.says, since, True, f"{_HELPERS}; {_CHANGELOG}")
    for name, since in _TYPES.items()
}

# The first release with an importer. ONNX's other ops have had one since 7.1.
_ADDED: dict[Version | None, str] = {
    (7, 2): "Celu CumSum EyeLike GatherElements GreaterOrEqual LessOrEqual LpNormalization LpPool ReverseSequence",
    (8, 2): "Einsum GatherND IsNaN Round Scatter ScatterElements ScatterND Sign",
    (8, 4): "HardSwish Shrink Xor",
    (8, 5): "GridSample MeanVarianceNormalization Mod NonZero OneHot RandomNormal RandomNormalLike RoiAlign Trilu",
    (8, 6): "GroupNormalization IsInf LayerNormalization",
    (10, 0): "CastLike Gelu Hardmax Mish",
    (10, 1): "DeformConv",
    (10, 4): "BlackmanWindow HammingWindow HannWindow",
    (10, 5): "STFT",
    (10, 14): "Attention",
    (10, 15): "RMSNormalization RotaryEmbedding TensorScatter",
    (11, 0): "Swish",
    NEVER: "AffineGrid Bernoulli BitCast BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor CenterCropPad Col2Im "
    "Compress ConcatFromSequence ConvInteger CumProd DFT Det DynamicQuantizeLinear ImageDecoder MatMulInteger "
    "MaxRoiPool MaxUnpool MelWeightMatrix Multinomial NegativeLogLikelihoodLoss Optional OptionalGetElement "
    "OptionalHasElement QLinearConv QLinearMatMul RegexFullMatch SequenceAt SequenceConstruct SequenceEmpty "
    "SequenceErase SequenceInsert SequenceLength SequenceMap SoftmaxCrossEntropyLoss SplitToSequence StringConcat "
    "StringNormalizer StringSplit TfIdfVectorizer Unique CausalConvWithState DequantizePacked Expm1 GeGLU "
    "GroupedMatMul LinearAttention Log1p LogCumSumExp Pack SwiGLU Unpack",
}
_NOT_ON_RTX = ("DeformConv", "NonZero", "RoiAlign")
MISSING_OPERATOR = "missing-operator"
OPERATORS = {
    op: Fact(
        MISSING_OPERATOR,
        f"{op} is not supported",
        since,
        since is not NEVER and op not in _NOT_ON_RTX,
        f"{_IMPORTERS}; {_CHANGELOG}; {_MEASURED}",
    )
    for since, ops in _ADDED.items()
    for op in ops.split()
}
STATIC_PLUGINS = (
    *("BatchedNMS_TRT", "BatchTilePlugin_TRT", "CropAndResize", "DetectionLayer_TRT", "FlattenConcat_TRT"),
    *("GenerateDetection_TRT", "MultilevelCropAndResize_TRT", "MultilevelProposeROI_TRT", "NMS_TRT", "Normalize_TRT"),
    *("PriorBox_TRT", "Proposal", "ProposalLayer_TRT", "PyramidROIAlign_TRT", "Region_TRT", "ResizeNearest_TRT"),
    "SpecialSlice_TRT",
)  # each an IPluginV2Ext
OLD_PLUGINS = ("Clip_TRT", "CustomClipPlugin", "LReLU_TRT")  # each a plain IPluginV2
UNKNOWN_OPERATOR = Fact(MISSING_OPERATOR, "this is no ONNX op, and is looked up as a plugin", NEVER, False, _IMPORTERS)

# From each release on: the highest documented opset, and the IR version of the schema that the parser is built with.
# Neither is enforced. 10.6 moved to ONNX 1.17, and no limit is known after it.
_SCHEMAS: dict[Version, tuple[int, int]] = {
    (7, 1): (11, 6),
    (8, 0): (13, 6),
    (8, 2): (13, 7),
    (8, 4): (17, 8),
    (10, 0): (20, 10),
}
_UNLIMITED = (10, 6)


def plugin_gaps(op: str) -> Iterator[Fact]:
    """Before the first release that has one of TensorRT's own plugins, and after the last."""
    if op not in PLUGIN_RELEASES:
        return
    first, gone = PLUGIN_RELEASES[op]
    yield Fact("plugin-missing", f"TensorRT has no {op} yet", first, True, _PLUGINS)
    if gone:
        yield Fact("plugin-missing", f"TensorRT has no {op} any more", NEVER, True, _PLUGINS, begins=gone)


def newest_schema(target: Target) -> tuple[int, int] | None:
    """The highest opset and IR version that the target knows."""
    if target.version is None or target.version >= _UNLIMITED:
        return None
    return _SCHEMAS[max(version for version in _SCHEMAS if version <= target.version)]


def opset_fact(opset: int, *, blocks: bool) -> Fact:
    since = min((version for version, (known, _) in _SCHEMAS.items() if known >= opset), default=_UNLIMITED)
    return Fact("opset", f"opset {opset} is newer than the parser", since, True, _MODEL, blocks)


def ir_fact(ir_version: int, *, blocks: bool) -> Fact:
    since = min((version for version, (_, known) in _SCHEMAS.items() if known >= ir_version), default=_UNLIMITED)
    source = f"{_MODEL}; inferred from the ONNX release that each names"
    return Fact("ir-version", f"IR version {ir_version} is newer than the parser's schema", since, True, source, blocks)
