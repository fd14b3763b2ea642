"""The strided tiler, element by element.

A case has one block of `memory`, and `dst` and `sources` as views of it: an `offset`, a `shape` and
`strides` in bytes. It names its `entry` and `dtype`, and holds the entry's own arguments.
"""

from typing import Any

import numpy as np

from conformance.ops.oracle.terms import Array, need

View = dict[str, Any]
ARITHMETIC = ("update", "update_plan", "scatter_add")


def dtype_of(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        import ml_dtypes

        name = ml_dtypes.bfloat16.__name__  # numpy knows it once the package is imported
    return np.dtype(name)


def addresses(view: View) -> Array:
    """Where each element starts."""
    at = np.array(view["offset"])
    for extent, stride in zip(view["shape"], view["strides"], strict=True):
        at = np.asarray(at[..., None] + np.arange(extent) * stride)
    return at


def _pairs(case: dict[str, Any]) -> list[tuple[Array, Array]]:
    """The destination's and the source's addresses, piece after piece."""
    entry, axis, numbers = case["entry"], case.get("axis", 0), case.get("numbers", [])
    dst, sources = addresses(case["dst"]), [addresses(view) for view in case["sources"]]
    src = sources[0]
    if entry == "transpose":
        src = src.transpose(numbers)
    elif entry == "reverse":
        src = np.asarray(np.flip(src, numbers))
    elif entry == "slice":  # the starts, then the steps
        for at, count in enumerate(dst.shape):
            src = src.take(numbers[at] + numbers[dst.ndim + at] * np.arange(count), at)
    elif entry == "concatenate":
        src = np.concatenate(sources, axis)
    elif entry == "dynamic_update":
        for at, (start, count) in enumerate(zip(numbers, src.shape, strict=True)):
            need(0 <= start <= dst.shape[at] - count, "out_of_bounds")
            dst = dst.take(start + np.arange(count), at)
    elif entry == "scatter_add":
        need(all(index < dst.shape[axis] for index in numbers), "out_of_bounds")
        return [(dst.take([index], axis), src.take([i], axis)) for i, index in enumerate(numbers)]
    need(dst.shape == src.shape, "shape_mismatch")
    return [(dst, src)]


def _times(factor: Array, parts: list[Array]) -> list[Array]:
    if factor == 1:
        return parts
    if len(parts) == 1:
        return [factor * parts[0]]
    (re, im), a, b = parts, factor.real, factor.imag
    return [a * re - b * im, a * im + b * re]


def _updated(case: dict[str, Any], old: Array, src: Array) -> Array:
    """alpha * f(src) + beta * dst, with each real operation rounded by itself."""
    dtype, conjugate = dtype_of(case["dtype"]), case.get("conjugate", False)
    alpha, beta = (factor[...] for factor in _factors(case))
    if alpha == 1 and beta == 0 and not conjugate:
        return src

    def parts(raw: Array) -> list[Array]:
        values = raw.view(dtype)
        return [values.real, values.imag] if dtype.kind == "c" else [values]

    x = parts(src)
    with np.errstate(all="ignore"):
        total = _times(alpha, [x[0], -x[1]] if conjugate else x)
        if beta != 0:
            total = [a + b for a, b in zip(total, _times(beta, parts(old)), strict=True)]
        result = np.stack(total, -1)
        if dtype.kind not in "iu":
            result[np.isnan(result)] = np.nan
    return result.reshape(-1).view(src.dtype)


def _factors(case: dict[str, Any]) -> list[Array]:
    dtype = dtype_of(case["dtype"])
    pairs = case.get("alpha", [1, 0]), case.get("beta", [1, 0])
    return [np.array(complex(*pair) if dtype.kind == "c" else pair[0], dtype) for pair in pairs]


def factor_bytes(case: dict[str, Any]) -> list[bytes]:
    """Alpha and beta, which a case holds as a real and an imaginary part, as elements."""
    return [factor.tobytes() for factor in _factors(case)]


def apply(case: dict[str, Any]) -> bytes:
    """The memory after the call. It raises `Refused` for a call that must write nothing."""
    size, memory = dtype_of(case["dtype"]).itemsize, bytearray(case["memory"])
    cells: Array = np.ndarray(len(memory) - size + 1, f"V{size}", memory, strides=(1,))
    pairs = [(dst.ravel(), cells[src.ravel()]) for dst, src in _pairs(case)]  # read first
    need(not case.get("read_only"), "read_only")
    for dst, values in pairs:
        apart = bool((np.diff(np.sort(dst)) >= size).all())
        need(apart or not case["entry"].endswith("_plan"), "not_injective")
        for at in [slice(None)] if apart else [slice(i, i + 1) for i in range(dst.size)]:
            arithmetic = case["entry"] in ARITHMETIC
            cells[dst[at]] = (
                _updated(case, cells[dst[at]], values[at]) if arithmetic else values[at]
            )
    return bytes(memory)
