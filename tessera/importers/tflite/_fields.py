"""Every field of the schema that can reach a result, and what the importer does with it.

A table's fields stand in the schema's order, since a file knows a field by its position alone. One
beyond the end of its row is newer than this list, and is refused. Rules see only the options that
are read, so an option cannot pass unnoticed.
"""

from collections.abc import Container
from dataclasses import dataclass


@dataclass(frozen=True)
class Read:
    name: str  # as in the schema's generated readers
    known: Container[int] | None = None  # of an enum: any other value is refused


@dataclass(frozen=True)
class Inert:
    """A field without effect on what TFLite's kernels give."""

    name: str
    why: str


@dataclass(frozen=True)
class Refused:
    """A field that must be absent or 0."""

    name: str
    why: str  # what the operator or tensor then has
    size: int = 1  # in bytes


Fields = tuple[Read | Inert | Refused, ...]


def _read(names: str) -> Fields:
    return tuple(map(Read, names.split()))


def _inert(names: str, why: str) -> Fields:
    return tuple(Inert(name, why) for name in names.split())


_LABEL = "it is a label for people and tools"
_IMPLIED = "the operator's tensors say the same"
_HYBRID = Inert("AsymmetricQuantizeInputs", "only float inputs are quantised on the fly")
_POWERS = Inert("PotScaleInt16", "TFLite Micro has no kernel for scales that are powers of two")
_ACTIVATION = Read("FusedActivationFunction", range(6))
_BIAS_TYPE = Read("QuantizedBiasType", range(23))
_WINDOW: Fields = (Read("Padding", range(2)), *_read("StrideW StrideH"))
_DILATION = _read("DilationWFactor DilationHFactor")
_SAMPLING = _read("AlignCorners HalfPixelCenters")
_CELL: Fields = (_ACTIVATION, *_read("CellClip ProjClip"))

# By the table's name: the builtins that look at it, and its fields. The other tables of supported
# builtins are empty.
OPTIONS: dict[str, tuple[str, Fields]] = {
    "AddOptions": ("ADD", (_ACTIVATION, _POWERS)),
    "ArgMaxOptions": ("ARG_MAX", _inert("OutputType", _IMPLIED)),
    "ArgMinOptions": ("ARG_MIN", _inert("OutputType", _IMPLIED)),
    "BatchMatMulOptions": ("BATCH_MATMUL", (*_read("AdjX AdjY"), _HYBRID)),
    "BucketizeOptions": ("BUCKETIZE", _read("Boundaries")),
    "CallOnceOptions": ("CALL_ONCE", _read("InitSubgraphIndex")),
    "CastOptions": ("CAST", _inert("InDataType OutDataType", _IMPLIED)),
    "ConcatenationOptions": ("CONCATENATION", (Read("Axis"), _ACTIVATION)),
    "Conv2DOptions": ("CONV_2D", (*_WINDOW, _ACTIVATION, *_DILATION, _BIAS_TYPE)),
    "CumsumOptions": ("CUMSUM", _read("Exclusive Reverse")),
    "DepthToSpaceOptions": ("DEPTH_TO_SPACE", _read("BlockSize")),
    "DepthwiseConv2DOptions": (
        "DEPTHWISE_CONV_2D",
        (*_WINDOW, Inert("DepthMultiplier", _IMPLIED), _ACTIVATION, *_DILATION),
    ),
    "DivOptions": ("DIV", (_ACTIVATION,)),
    "FullyConnectedOptions": (
        "FULLY_CONNECTED",
        (
            _ACTIVATION,
            Refused("WeightsFormat", "weights that are shuffled for one CPU"),
            Read("KeepNumDims"),
            _HYBRID,
            _BIAS_TYPE,
            Refused("QuantSpec", "a quant_spec of its own", 4),
        ),
    ),
    "GatherOptions": ("GATHER", _read("Axis BatchDims")),
    "GeluOptions": ("GELU", _read("Approximate")),
    "IfOptions": ("IF", _read("ThenSubgraphIndex ElseSubgraphIndex")),
    "L2NormOptions": (
        "L2_NORMALIZATION",
        (Refused("FusedActivationFunction", "a fused activation, which TFLite refuses too"),),
    ),
    "LSTMOptions": ("LSTM", (*_CELL, Refused("KernelType", "the basic kernel"), _HYBRID)),
    "LeakyReluOptions": ("LEAKY_RELU", _read("Alpha")),
    "MirrorPadOptions": ("MIRROR_PAD", (Read("Mode", range(2)),)),
    "MulOptions": ("MUL", (_ACTIVATION,)),
    "OneHotOptions": ("ONE_HOT", _read("Axis")),
    "PackOptions": ("PACK", (Inert("ValuesCount", _IMPLIED), Read("Axis"))),
    "Pool2DOptions": (
        "AVERAGE_POOL_2D MAX_POOL_2D",
        (*_WINDOW, *_read("FilterWidth FilterHeight"), _ACTIVATION),
    ),
    "ReducerOptions": (
        "MEAN SUM REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD",
        _read("KeepDims"),
    ),
    "ReshapeOptions": ("RESHAPE", _read("NewShape")),
    "ResizeBilinearOptions": (
        "RESIZE_BILINEAR",
        (*_inert("NewHeight NewWidth", "the schema has dropped it"), *_SAMPLING),
    ),
    "ResizeNearestNeighborOptions": ("RESIZE_NEAREST_NEIGHBOR", _SAMPLING),
    "SVDFOptions": (
        "SVDF",
        (Read("Rank"), Inert("FusedActivationFunction", "no integer kernel applies it"), _HYBRID),
    ),
    "ShapeOptions": ("SHAPE", _inert("OutType", _IMPLIED)),
    "SoftmaxOptions": ("SOFTMAX", _read("Beta")),
    "SpaceToDepthOptions": ("SPACE_TO_DEPTH", _read("BlockSize")),
    "SplitOptions": ("SPLIT", _inert("NumSplits", _IMPLIED)),
    "SplitVOptions": ("SPLIT_V", _inert("NumSplits", _IMPLIED)),
    "SqueezeOptions": ("SQUEEZE", _read("SqueezeDims")),
    "StableHLOCompositeOptions": (
        "STABLEHLO_COMPOSITE",
        (
            Inert("Name", "the decomposition defines the result"),
            Read("DecompositionSubgraphIndex"),
            *_inert(
                "CompositeAttributes CompositeAttributesFormat Version",
                "the decomposition defines the result",
            ),
        ),
    ),
    "StridedSliceOptions": (
        "STRIDED_SLICE",
        _read("BeginMask EndMask EllipsisMask NewAxisMask ShrinkAxisMask Offset"),
    ),
    "SubOptions": ("SUB", (_ACTIVATION, _POWERS)),
    "TransposeConvOptions": (
        "TRANSPOSE_CONV",
        (*_WINDOW, _ACTIVATION, Inert("QuantizedBiasType", "TFLite Micro does not look at it")),
    ),
    "UnidirectionalSequenceLSTMOptions": (
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        (
            *_CELL,
            Read("TimeMajor"),
            _HYBRID,
            Refused("DiagonalRecurrentTensors", "diagonal recurrent weights"),
        ),
    ),
    "UnpackOptions": ("UNPACK", (Inert("Num", _IMPLIED), Read("Axis"))),
    "VarHandleOptions": ("VAR_HANDLE", _read("Container SharedName")),
    "WhileOptions": ("WHILE", _read("CondSubgraphIndex BodySubgraphIndex")),
}

# The one custom operator that has a rule, and the keys of its FlexBuffer. TFLite looks at no other.
DETECTION = "custom TFLite_Detection_PostProcess"
DETECTION_OPTIONS = (
    *("max_detections", "max_classes_per_detection", "detections_per_class", "num_classes"),
    *("use_regular_nms", "nms_score_threshold", "nms_iou_threshold"),
    *("y_scale", "x_scale", "h_scale", "w_scale"),
)
_LARGE = "a custom operator whose options lie there is refused for lacking them"

# The tables that the reader walks. A newer field of Model, SubGraph or Metadata is passed over, as
# in TFLite: it can reach a result only through a field of an operator or a tensor.
STRUCTURE: dict[str, Fields] = {
    "Model": (
        *_read("Version OperatorCodes Subgraphs"),
        Inert("Description", _LABEL),
        Read("Buffers"),
        Inert("MetadataBuffer", _LABEL),
        Read("Metadata"),
        Inert("SignatureDefs", "the model is the first subgraph, under its tensors' own names"),
        *_inert("ExternalBufferGroups ExternalBuffers", "a tensor that uses them is refused"),
    ),
    "Metadata": (Read("Name"), Inert("Buffer", "the only entry that changes a result is refused")),
    "OperatorCode": (
        *_read("DeprecatedBuiltinCode CustomCode"),
        Inert("Version", "it names the types and options in use, which are read themselves"),
        Read("BuiltinCode"),
    ),
    "SubGraph": (
        *_read("Tensors Inputs Outputs Operators"),
        *_inert("Name DebugMetadataIndex", _LABEL),
    ),
    "Operator": (
        *_read("OpcodeIndex Inputs Outputs BuiltinOptionsType BuiltinOptions"),
        Read("CustomOptions"),
        Inert("CustomOptionsFormat", "the schema has only FlexBuffers"),
        Inert("MutatingVariableInputs", _IMPLIED),
        Read("Intermediates"),
        *_inert("LargeCustomOptionsOffset LargeCustomOptionsSize", _LARGE),
        *_read("BuiltinOptions2Type BuiltinOptions2"),
        Inert("DebugMetadataIndex", _LABEL),
    ),
    "Tensor": (
        *_read("Shape Type Buffer Name Quantization IsVariable Sparsity ShapeSignature HasRank"),
        Inert("VariantTensors", "a tensor of that type is refused"),
        Refused("ExternalBuffer", "its data in another file", 4),
    ),
    "Buffer": _read("Data Offset Size"),
    "QuantizationParameters": (
        *_inert("Min Max", "they are what calibration saw"),
        *_read("Scale ZeroPoint"),
        Refused("DetailsType", "a blockwise, multi-axis or custom quantisation"),
        Inert("Details", "it counts only with its type"),
        Read("QuantizedDimension"),
    ),
    "SparsityParameters": _read("TraversalOrder BlockMap DimMetadata"),
    "DimensionMetadata": (
        Read("Format", range(2)),
        Read("DenseSize"),
        Read("ArraySegmentsType", range(4)),
        Read("ArraySegments"),
        Read("ArrayIndicesType", range(4)),
        Read("ArrayIndices"),
    ),
    **dict.fromkeys(("Int32Vector", "Uint16Vector", "Uint8Vector"), _read("Values")),
}
