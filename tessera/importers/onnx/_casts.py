"""Cast and CastLike."""

from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._layers import Unsupported, reals
from tessera._layers.values import RANGES, Ints, each, folded, is_integer, real, storage
from tessera.importers.onnx import _integers
from tessera.importers.onnx._reader import type_name
from tessera.importers.onnx._rules import OnnxCall, rule

_BOOL = (0, 1)
_OLD_NAMES = {"FLOAT": "float32", "DOUBLE": "float64"}  # operator set 1 names a type in words


def cast_type(op: OnnxCall) -> str:
    if op.node.kind == "CastLike":
        return op.dtype(1)
    to = op.attr("to")
    return _OLD_NAMES.get(to, to.lower()) if isinstance(to, str) else type_name(to)


def _truncated(values: Array, dtype: str) -> Array:
    """Floats as integers. What does not fit, which ONNX leaves undefined, saturates."""
    if storage(dtype) != dtype:  # ONNX's reference truncates these, and ONNX Runtime rounds them
        raise Unsupported(f"it casts floats to {dtype}")
    low, high = RANGES[dtype]
    whole = np.clip(np.nan_to_num(values.astype(np.float64)), low, min(high, 2**63 - 1024))
    return np.asarray(values != 0 if dtype == "bool" else whole, dtype)


def _cast_constant(x: Array, dtype: str) -> Array:
    if dtype in RANGES and not is_integer(x):
        return _truncated(x, dtype)
    if storage(dtype) == dtype:
        return x.astype(dtype)
    low, high = RANGES[dtype]
    return np.asarray((x.astype(np.int64) - low) % (high - low + 1) + low, storage(dtype))


@rule(
    "Cast",
    "CastLike",
    note="between integers, wrapping; to float32; from it to bool, or as a table",
)
def _cast(op: OnnxCall) -> Any:
    g, x, dtype = op.g, folded(op.value()), cast_type(op)
    if isinstance(x, np.ndarray) and dtype in (*RANGES, "float16", "float32", "float64"):
        return _cast_constant(x, dtype)
    if dtype not in (*RANGES, "float32"):
        raise Unsupported(f"it casts to {dtype}")
    if isinstance(x, Ints):
        if dtype == "bool":
            return each(g, g.less, 0, each(g, g.abs, x, span=_BOOL), span=_BOOL)
        return real(x, 1) if dtype == "float32" else _integers.typed(g, x, dtype)
    if dtype == "float32":
        return x
    if table := reals.listed(x):
        return table.lookup(g, _truncated(table.values, dtype))
    if dtype != "bool":
        raise Unsupported("it computes in float32, and not from one quantised tensor")
    return op.as_kind("Not", op.as_kind("Equal", x, np.zeros((), np.float32)))
