"""ONNX's integer arithmetic, which wraps. The wrap is left out where the ranges rule it out."""

import itertools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._layers import Unsupported
from tessera._layers.values import (
    RANGES,
    Ints,
    Span,
    as_ints,
    check_folded,
    check_result,
    each,
    plain,
    span_of,
    storage,
)
from tessera.importers._compound import wrapped
from tessera.ops import Graph, Tensor


def typed(g: Graph, x: Ints, dtype: str) -> Ints:
    """`x` as `dtype`. The certificate refuses an int64 that could wrap."""
    if dtype not in RANGES:
        raise Unsupported(f"it computes in {dtype}")
    least, most = RANGES[dtype]
    if dtype != "int64" and not (least <= x.span[0] and x.span[1] <= most):
        return x.like(wrapped(g, x.tensor, least, most, storage(dtype)), (least, most))
    if x.tensor.dtype == storage(dtype):
        return x
    span = max(x.span[0], least), min(x.span[1], most)
    return x.like(g.clamp(x.tensor, *span, dtype=storage(dtype)), span)


def reach_of(x: Any) -> int:
    return max(map(abs, span_of(x)))


def _corners(function: Callable[[int, int], int], a: Any, b: Any) -> Span:
    ends = list(itertools.starmap(function, itertools.product(span_of(a), span_of(b))))
    return min(ends), max(ends)


def arithmetic(g: Graph, kind: str, a: Any, b: Any) -> Ints:
    """`kind` is add, sub, mul, min or max."""
    function = {"min": min, "max": max}.get(kind) or getattr(operator, kind)
    return typed(g, each(g, getattr(g, kind), a, b, span=_corners(function, a, b)), str(a.dtype))


def _quotient(g: Graph, a: Any, b: Any, rounding: str) -> Tensor:
    return g.div(g.mul(a, g.clamp(b, -1, 1)), g.max(g.abs(b), 1), rounding=rounding)


def divide(g: Graph, a: Any, b: Any) -> Ints:
    """Toward zero. A zero divisor, which ONNX leaves undefined, gives 0."""
    span = -reach_of(a), reach_of(a)
    if span_of(b)[0] > 0:
        span = min(span_of(a)[0], 0), max(span_of(a)[1], 0)
        return typed(g, each(g, g.div, a, b, rounding="trunc", span=span), str(a.dtype))
    return typed(
        g, each(g, lambda x, y: _quotient(g, x, y, "trunc"), a, b, span=span), str(a.dtype)
    )


def remainder(g: Graph, a: Any, b: Any, rounding: str) -> Ints:
    def bounded(x: Any, y: Any) -> Tensor:
        whole = g.clamp(g.mul(_quotient(g, x, y, rounding), y), -limit, limit)
        return g.clamp(g.select(y, g.sub(x, whole), 0), *span)

    limit, (least, most) = reach_of(a) + reach_of(b), RANGES[str(a.dtype)]
    span = max(-reach_of(b), least), min(reach_of(b), most)
    return typed(g, each(g, bounded, a, b, span=span), str(a.dtype))


def bitwise(g: Graph, kind: str, a: Any, b: Any) -> Ints:
    dtype = str(a.dtype)
    return each(g, getattr(g, f"bit_{kind}"), a, b, dtype=dtype, span=RANGES[dtype])


def shift(g: Graph, a: Any, b: Any, left: bool) -> Ints:
    dtype = str(a.dtype)
    width = np.dtype(dtype).itemsize * 8
    if width > 32:
        raise Unsupported(f"it shifts {dtype}")

    def build(x: Any, count: Any) -> Tensor:
        count = g.select(g.less(count, 0), width, g.clamp(count, 0, width))
        if not left:
            return g.rescale(x, 1, count, rounding="floor")
        return g.select(g.less(count, width), g.shift_left(x, g.min(count, width - 1)), 0)

    reach = reach_of(a) << (width if left else 0)
    return typed(g, each(g, build, a, b, span=(-reach, reach) if left else RANGES[dtype]), dtype)


def power(g: Graph, a: Ints, count: Array) -> Ints:
    if count.size != 1 or count.item() not in range(1, 65):
        raise Unsupported("its exponent is not one whole number from 1 to 64")
    result = a
    for _ in range(int(count.item()) - 1):
        result = arithmetic(g, "mul", result, a)
    return result


def matmul(g: Graph, a: Any, b: Any) -> Any:
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        check_folded([*batch, a.shape[-2], b.shape[-1]])
        check_result([*batch, *a.shape[-2:], b.shape[-1]])  # the products, which take time
        return a @ b
    reach = reach_of(a) * reach_of(b) * int(a.shape[-1])
    sums = g.matmul(as_ints(g, a).laid(g), as_ints(g, b).laid(g))
    return typed(g, plain(sums, (-reach, reach)), str(a.dtype))
