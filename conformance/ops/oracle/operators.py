"""What each operator computes, on arrays of unbounded integers."""

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from conformance.ops.oracle import ranking, rows
from conformance.ops.oracle.terms import (
    ELEMENTWISE,
    KINDS,
    MODES,
    ROUNDINGS,
    Array,
    GraphNode,
    exact,
    rounded,
)

_PLAIN: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "abs": abs,
    "min": np.minimum,
    "max": np.maximum,
    "equal": operator.eq,
    "less": operator.lt,
    "bit_and": operator.and_,
    "bit_or": operator.or_,
    "bit_xor": operator.xor,
    "shift_left": lambda a, b: a * 2**b,
    "select": lambda condition, a, b: np.where(condition != 0, a, b),
    "bit_length": np.frompyfunc(int.bit_length, 1, 1),
}


def unclamped(node: GraphNode, x: Array, multiplier: Array, shift: Array) -> Array:
    """RESCALE-1."""
    rounding, x_zero, y_zero, _, _ = node["attributes"]
    return exact(rounded((x - x_zero) * multiplier, 2**shift, ROUNDINGS[rounding]) + y_zero)


def elementwise(node: GraphNode, *operands: Array) -> Array:
    op, attributes = node["op"], node["attributes"]
    values = [np.atleast_1d(operand) for operand in operands]
    if op == "div":
        return exact(rounded(values[0], values[1], ROUNDINGS[attributes[0]]))
    if op in ("rescale", "clamp"):
        x = unclamped(node, *values) if op == "rescale" else values[0]
        return exact(np.minimum(np.maximum(x, attributes[-2]), attributes[-1]))
    return exact(_PLAIN[op](*values))


def _narrowed(a: Array, b: Array, terms: int) -> tuple[Array, Array]:
    """The factors in int64, which is only faster, where no sum of products can leave it."""
    reach = [max(abs(side).max(initial=0), 1) for side in (a, b)]
    small = reach[0] * reach[1] * max(terms, 1) < 2**63
    return (a.astype(np.int64), b.astype(np.int64)) if small else (a, b)


def _taps(
    size: Sequence[int], geometry: Sequence[int], slid: Sequence[int], over: Sequence[int]
) -> Iterator[tuple[int, int, Any, Any]]:
    """For each tap u, v: the pixels of `slid` whose tap is in `over`, and the pixels it is at."""
    for taps in itertools.product(*map(range, size)):
        places, positions = [], []
        for axis, tap in enumerate(taps):
            at = np.arange(slid[axis]) * geometry[axis] + tap * geometry[2 + axis]
            at -= geometry[4 + 2 * axis]
            places.append(np.flatnonzero((at >= 0) & (at < over[axis])))
            positions.append(at[places[-1]])
        yield taps[0], taps[1], (slice(None), *np.ix_(*places)), (slice(None), *np.ix_(*positions))


def _conv(node: GraphNode, x: Array, w: Array, bias: Any = 0) -> Any:
    """CONV-1, CONV-2 and CONVT-1."""
    x_zero, w_zero, groups, *geometry = node["attributes"]
    outputs, rows, columns, depth = w.shape
    x, w = _narrowed(x - x_zero, w - w_zero, rows * columns * depth)
    x = x.reshape(*x.shape[:3], groups, 1, depth)
    w = w.reshape(groups, outputs // groups, rows, columns, depth)
    y = np.zeros((*node["shape"][:3], groups, 1, outputs // groups), x.dtype)
    forward = node["op"] == "conv"
    sides = (y.shape[1:3], x.shape[1:3]) if forward else (x.shape[1:3], y.shape[1:3])
    for u, v, places, positions in _taps((rows, columns), geometry, *sides):
        target, source = (places, positions) if forward else (positions, places)
        y[target] += x[source] @ w[:, :, u, v, :].swapaxes(1, 2)
    return exact(y).reshape(node["shape"]) + bias


def _matmul(node: GraphNode, a: Array, b: Array, bias: Any = 0) -> Any:
    a_zero, b_zero = node["attributes"]
    a, b = _narrowed(a - a_zero, b - b_zero, a.shape[-1])
    return exact(a @ b) + bias


def _pool(node: GraphNode, x: Array) -> Array:
    kind, x_zero, rows, columns, *geometry = node["attributes"]
    total = KINDS[kind] == "sum"
    y = np.full(node["shape"], 0 if total else -(2**64), object)
    for _, _, place, position in _taps((rows, columns), geometry, y.shape[1:3], x.shape[1:3]):
        y[place] = y[place] + (x[position] - x_zero) if total else np.maximum(y[place], x[position])
    return y


def _reduce(node: GraphNode, x: Array) -> Any:
    kind, mask = node["attributes"]
    axes = tuple(axis for axis in range(x.ndim) if mask >> axis & 1)
    return getattr(np, KINDS[kind])(x, axes[0] if KINDS[kind].startswith("arg") else axes)


def _resize(node: GraphNode, x: Array) -> Array:
    """RESIZE-1 to RESIZE-3, one axis after the other."""
    mode, x_zero, *grid = node["attributes"]
    y = x - x_zero
    for axis in (1, 2):
        unit, step, offset = grid[3 * axis - 3 : 3 * axis]
        r, f = np.divmod(np.arange(node["shape"][axis]) * step + offset, unit)
        near, far = (y.take(np.clip(at, 0, x.shape[axis] - 1), axis) for at in (r, r + 1))
        weight = exact(f).reshape(-1, *[1] * (3 - axis))
        y = near if MODES[mode] == "nearest" else near * (unit - weight) + far * weight
    return exact(y)


def _slice(node: GraphNode, x: Array) -> Array:
    for axis, count in enumerate(node["shape"]):
        start, step = node["attributes"][2 * axis : 2 * axis + 2]
        x = x.take(start + step * np.arange(count), axis)
    return x


def _pad(node: GraphNode, x: Array) -> Array:
    value, *before = node["attributes"]
    y = np.full(node["shape"], value, object)
    inside: Any = [slice(at, at + extent) for at, extent in zip(before, x.shape, strict=True)]
    y[(*inside, ...)] = x
    return y


def _reduce_spans(node: GraphNode, x: Array, first: Array, end: Array) -> Array:
    """SPANS-1 and SPANS-2."""
    y = np.zeros(node["shape"], object)
    for index, (start, stop) in enumerate(zip(first, end, strict=True)):
        if len(taken := x[max(start, 0) : max(stop, 0)]):
            y[index] = getattr(np, KINDS[node["attributes"][0]])(taken, 0)
    return y


_RULES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(ELEMENTWISE, elementwise),
    "conv": _conv,
    "conv_transpose": _conv,
    "matmul": _matmul,
    "pool": _pool,
    "reduce": _reduce,
    "reduce_spans": _reduce_spans,
    "resize": _resize,
    "slice": _slice,
    "pad": _pad,
    "table": lambda node, x, entries: entries[exact(x - node["attributes"][0]).astype(np.int64)],
    "reshape": lambda node, x: x,
    "transpose": lambda node, x: x.transpose(node["attributes"]),
    "concat": lambda node, *parts: np.concatenate(parts, node["attributes"][0]),
    "gather": lambda node, x, indices: x.take(indices.astype(np.int64), node["attributes"][0]),
    **rows.RULES,
    **ranking.RULES,
}


def evaluate(node: GraphNode, operands: Sequence[Array]) -> Array:
    """The tensor of a computed node of a certified graph."""
    if 0 in node["shape"]:
        return np.zeros(node["shape"], object)
    return exact(_RULES[node["op"]](node, *operands)).reshape(node["shape"])
