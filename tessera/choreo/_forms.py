"""The vocabulary of `tessera-choreo/1`. An entry's position is its number in the sealed file."""

from tessera._native import Refusal, lib

FORMAT = "tessera-choreo/1"
TARGETS = {"wormhole": (8, 8), "blackhole": (13, 10)}
ROLES = ("input", "param", "state", "output", "activation")
KINDS = ("reader", "writer", "compute")
FOLDS = (None, "sum", "max", "min", "argmax", "argmin")
ROUNDINGS = ("floor", "half_up", "half_away", "half_even", "double", "trunc")
POLICIES = ("bf16", "fp16", "fp32", "int32", "int64")
VARIABLES = (
    *("x", "y", "w0", "w1", "w2", "w3"),
    *(f"i{depth}" for depth in range(lib.TSR_CHOREO_MAX_NESTING)),
    *("row", "col", "k"),
)
DTYPES = {
    "bool": lib.TSR_BOOL,
    "int8": lib.TSR_INT8,
    "uint8": lib.TSR_UINT8,
    "int16": lib.TSR_INT16,
    "uint16": lib.TSR_UINT16,
    "int32": lib.TSR_INT32,
    "uint32": lib.TSR_UINT32,
    "int64": lib.TSR_INT64,
    "fp16": lib.TSR_FLOAT16,
    "bf16": lib.TSR_BFLOAT16,
    "fp32": lib.TSR_FLOAT32,
}
SPELLINGS = {
    "float16": "fp16",
    "bfloat16": "bf16",
    "float32": "fp32",
    "f16": "fp16",
    "f32": "fp32",
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
}

# Each field is "key:type", and a type is a method of the encoder.
_ROUTE = "noc:noc channel:channel"
OPERATIONS = {
    "loop": "count:count",
    "end": "",
    "reserve": "buffer:buffer pages:pages",
    "push": "buffer:buffer pages:pages",
    "wait": "buffer:buffer pages:pages",
    "pop": "buffer:buffer pages:pages",
    "fill": "into:tiles value:number",
    "read": f"tensor:tensor tile:affine strides:strides index:index into:tiles {_ROUTE}",
    "write": f"from:tiles tensor:tensor tile:affine strides:strides index:index {_ROUTE}",
    "send": f"from:tiles into:tiles at:site {_ROUTE}",
    "multicast": f"from:tiles into:tiles to:corners include_self:flag {_ROUTE}",
    "read_barrier": "noc:noc",
    "write_barrier": "noc:noc",
    "flush": "noc:noc",
    "atomic_barrier": "noc:noc",
    "sem_set": "semaphore:semaphore value:affine",
    "sem_inc": f"semaphore:semaphore at:site by:affine {_ROUTE}",
    "sem_wait": "semaphore:semaphore value:affine",
    "sem_wait_min": "semaphore:semaphore value:affine",
    "sem_multicast": f"semaphore:semaphore into:semaphore to:corners include_self:flag {_ROUTE}",
    "barrier": "group:group",
    "acquire": "policy:policy half_sync:flag",
    "release": "",
    "pack": "into:tiles acc:affine accumulate:flag",
    "copy": "from:tiles acc:affine transpose:flag",
    "add": "from:tiles acc:affine",
    "bias": "from:tiles acc:affine",
    "matmul": "a:tiles b:tiles acc:affine transpose:flag",
    "requantize": "acc:affine multiplier:number shift:whole",
    "relu": "acc:affine",
    "generic": "acc:affine accumulate:flag rows:extent cols:extent depth:pages "
    "fold_rows:fold fold_cols:fold body:body",
}
_ONE, _TWO = "a:whole", "a:whole b:whole"
NODES = {
    "constant": "value:number",
    "position": "value:affine",
    "load": "from:operand flat:flag row:affine col:affine row_by:node col_by:node",
    **dict.fromkeys(("add", "sub", "mul", "min", "max"), _TWO),
    "div": f"{_TWO} rounding:rounding",
    "shift_left": _TWO,
    "shift_right": f"{_TWO} rounding:rounding",
    **dict.fromkeys(("equal", "less"), _TWO),
    "select": f"{_TWO} c:whole",
    **dict.fromkeys(("abs", "relu"), _ONE),
    "bounded": f"{_ONE} bound:whole",
    **dict.fromkeys(("bit_and", "bit_or", "bit_xor"), _TWO),
    "bit_length": _ONE,
    "divide": _TWO,
    **dict.fromkeys(("exp", "ln", "reciprocal", "rsqrt", "silu"), _ONE),
}


def malformed(message: str) -> Refusal:
    return Refusal("program_malformed", message)
