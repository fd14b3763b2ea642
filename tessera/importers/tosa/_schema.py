"""The codes and field positions of TOSA 1.x's flatbuffer schema. A test holds them to Arm's.

Arm's package is 200 MB of tools that pin their own numpy, so the importer does without it.
"""

# A name's position is its code.
TYPES = (
    *("unknown", "bool", "int4", "int8", "int16", "int32", "int48", "fp32", "fp16", "bf16"),
    *(
        "shape",
        "fp8e4m3",
        "fp8e5m2",
        "fp6e2m3",
        "fp6e3m2",
        "fp4e2m1",
        "fp8ue8m0",
        "int64",
        "mxint8",
    ),
)
OPERATORS = """
    UNKNOWN ARGMAX AVG_POOL2D CONV2D CONV3D DEPTHWISE_CONV2D FFT2D MATMUL MAX_POOL2D RFFT2D
    TRANSPOSE_CONV2D CLAMP ERF SIGMOID TANH ADD ARITHMETIC_RIGHT_SHIFT BITWISE_AND BITWISE_OR
    BITWISE_XOR INTDIV LOGICAL_AND LOGICAL_LEFT_SHIFT LOGICAL_RIGHT_SHIFT LOGICAL_OR LOGICAL_XOR
    MAXIMUM MINIMUM MUL POW SUB TABLE ABS BITWISE_NOT CEIL CLZ COS EXP FLOOR LOG LOGICAL_NOT NEGATE
    RECIPROCAL RSQRT SIN SELECT EQUAL GREATER GREATER_EQUAL REDUCE_ALL REDUCE_ANY REDUCE_MAX
    REDUCE_MIN REDUCE_PRODUCT REDUCE_SUM CONCAT PAD RESHAPE REVERSE SLICE TILE TRANSPOSE GATHER
    SCATTER RESIZE CAST RESCALE CONST IDENTITY CUSTOM COND_IF WHILE_LOOP VARIABLE VARIABLE_WRITE
    VARIABLE_READ CONST_SHAPE MATMUL_T_BLOCK_SCALED CAST_FROM_BLOCK_SCALED CAST_TO_BLOCK_SCALED DIM
    CONCAT_SHAPE ADD_SHAPE SUB_SHAPE MUL_SHAPE SLICE_SHAPE EXP2_SHAPE LOG2_CEIL_SHAPE
    LOG2_FLOOR_SHAPE MAX_SHAPE MIN_SHAPE MOD_SHAPE DIV_CEIL_SHAPE DIV_FLOOR_SHAPE ASSERT_EQUAL_SHAPE
    CONV2D_BLOCK_SCALED MAX_POOL2D_ADAPTIVE AVG_POOL2D_ADAPTIVE RESHAPE_BLOCK_SCALED
    ROW_GATHER_BLOCK_SCALED ROW_GATHER MATMUL_T ARGMIN
""".split()  # noqa: SIM905 - a list of strings would take a hundred lines
NEAREST, BILINEAR = 1, 2
# By RoundingMode. TOSA lets an inexact rounding be any within one step of the exact value.
ROUNDINGS = {1: "half_up", 2: "half_even", 3: "double"}
KNOWN_FEATURES = 0b110  # by CompatibilityFeature: block scaling, and CAST's input_unsigned

_SUMS = {"local_bound": "bool", "acc_type": "DType"}
_NAN = {"nan_mode": "int32"}
_AXIS = {"axis": "int32"}
_WINDOW = {"pad": "[int32]", "stride": "[int32]", "dilation": "[int32]"}
_POOL = {"kernel": "[int32]", "stride": "[int32]", "pad": "[int32]"}
# The fields that change no integer result, and why. Rules and checks read all the others.
NO_EFFECT = {
    "nan_mode": "integers hold no NaN",
    "local_bound": "it only picks the error that a float result is allowed",
}
# Every field of each supported operator's attribute table, in order. A further one is refused.
ATTRIBUTES: dict[str, dict[str, str]] = {
    **dict.fromkeys(("CONV2D", "CONV3D", "DEPTHWISE_CONV2D"), _WINDOW | _SUMS),
    **dict.fromkeys(("CONCAT", "REVERSE", "DIM", "REDUCE_ALL", "REDUCE_ANY", "REDUCE_SUM"), _AXIS),
    **dict.fromkeys(("ARGMAX", "ARGMIN", "REDUCE_MAX", "REDUCE_MIN"), _AXIS | _NAN),
    **dict.fromkeys(("MAXIMUM", "MINIMUM", "MAX_POOL2D_ADAPTIVE"), _NAN),
    "AVG_POOL2D": _POOL | {"acc_type": "DType"},
    "AVG_POOL2D_ADAPTIVE": {"acc_type": "DType"},
    "MAX_POOL2D": _POOL | _NAN,
    "TRANSPOSE_CONV2D": {"out_pad": "[int32]", "stride": "[int32]"} | _SUMS,
    "CLAMP": {"min_val": "[ubyte]", "max_val": "[ubyte]"} | _NAN,
    "ARITHMETIC_RIGHT_SHIFT": {"round": "bool"},
    "TRANSPOSE": {"perms": "[int32]"},
    "RESIZE": {"mode": "int32"},
    "CAST": {"input_unsigned": "bool"},
    "RESCALE": {
        "scale32": "bool",
        "rounding_mode": "int32",
        "per_channel": "bool",
        "input_unsigned": "bool",
        "output_unsigned": "bool",
    },
}
