"""Operators on tensors whose size depends on the data.

Each runs on the whole tensor by its ordinary rule. What is here says which axis of the result is
padded, and keeps the padding out of the rows that exist. Any other operator is refused.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._layers import Unsupported
from tessera._layers.sizes import is_open, need_fixed
from tessera._layers.values import is_integer
from tessera.importers._support import Missing
from tessera.importers.onnx import _count_tables
from tessera.importers.onnx._counts import Counted, Padded, at_most, compacted, like, padded
from tessera.importers.onnx._elementwise import BY_ELEMENT
from tessera.importers.onnx._quantization import DEQUANTIZE, QUANTIZE
from tessera.importers.onnx._reductions import ranked, reduced_axes
from tessera.importers.onnx._rules import MICROSOFT, OnnxCall, axis_in
from tessera.ops import Graph, Tensor

_TWO_AXES = "two of its axes have sizes that depend on the data"
_ALONG = "it works along an axis whose size depends on the data"


@dataclass(frozen=True)
class _Step:
    """A node with such an operand, and its ordinary lowering."""

    op: OnnxCall
    ordinary: Callable[[OnnxCall], Any]

    def run(self, replaced: dict[int, Any] | None = None) -> Any:
        """On the operands at their most, but for those that are replaced, by position."""
        given = [(replaced or {}).get(at, at_most(it)) for at, it in enumerate(self.op.given)]
        return self.ordinary(replace(self.op, given=given))

    @property
    def data(self) -> Padded:
        """The first operand, which must be the only one that depends on the data."""
        first, *others = self.op.given
        if not isinstance(first, Padded) or any(map(depends_on_data, others)):
            raise Unsupported("its sizes depend on the data")
        return first


_Handler = Callable[[_Step], Any]
_HANDLERS: dict[str, _Handler] = {}
# By operator: the operands that are sizes. Anywhere else, a table is computed like any tensor.
_SIZES = {
    **dict.fromkeys(("Reshape", "Expand", "Tile", "Range", "Pad", "TopK"), 1),
    "ConstantOfShape": 0,
    "Slice": 2,
}


def _handles(*kinds: str) -> Callable[[_Handler], _Handler]:
    def enter(handler: _Handler) -> _Handler:
        _HANDLERS.update(dict.fromkeys(kinds, handler))
        return handler

    return enter


def depends_on_data(value: Any) -> bool:
    return isinstance(value, Padded | Counted)


def _only(axes: Sequence[int]) -> int:
    if len(set(axes)) > 1:
        raise Unsupported(_TWO_AXES)
    return axes[0]


def _varying(sizes: Counted) -> tuple[int, Array]:
    """The one element of a list of sizes that depends on the count, and its table."""
    table = sizes.table.reshape(len(sizes.table), -1)
    at = _only(np.flatnonzero((table != table[0]).any(0)).tolist())
    return at, table[:, at]


def _one_count(*values: Any) -> Tensor:
    counts = [
        (it.length if isinstance(it, Padded) else it).count for it in values if depends_on_data(it)
    ]
    if any(count is not counts[0] for count in counts):
        raise Unsupported("its sizes depend on two different selections")
    return counts[0]


def _lengths(x: Any, axis: int) -> Array:
    """Of an axis of any tensor: for each count, or one for all."""
    if isinstance(x, Padded) and x.axis != axis:
        raise Unsupported(_TWO_AXES)
    return x.length.table if isinstance(x, Padded) else np.array([x.shape[axis]])


@_handles(*BY_ELEMENT, *QUANTIZE, *DEQUANTIZE, "Cast", "Identity", "Dropout", "tessera.Activate")
@_handles(*(f"{MICROSOFT}QLinear{it}" for it in ("Add", "Mul", "Sigmoid", "LeakyRelu", "Where")))
def _each(step: _Step) -> Any:
    """In a valid model, the axes that line up are of one length."""
    operands, result = [it for it in step.op.given if isinstance(it, Padded)], step.run()
    results = result if isinstance(result, list) else [result]
    rank = len(results[0].shape)
    axis = _only([it.axis + rank - len(it.shape) for it in operands])
    longest = max(operands, key=lambda it: it.shape[it.axis])
    if longest.shape[longest.axis] != results[0].shape[axis]:
        raise Unsupported("it broadcasts an axis whose size depends on the data")
    return [like(longest, it, axis) for it in results]


@_handles("CastLike")
def _cast_like(step: _Step) -> Any:
    x = step.op.given[0]
    return like(x, step.run(), getattr(x, "axis", 0))


@_handles("Shape", "Size")
def _shape(step: _Step) -> Any:
    return _count_tables.shape_of(step.op, step.op.value())


@_handles("NonZero", "Compress", "NonMaxSuppression")
def _selection(step: _Step) -> Any:
    """Their own rules know of padding."""
    return step.ordinary(step.op)


@_handles("Transpose")
def _transpose(step: _Step) -> Any:
    x = step.data
    order = step.op.attr("perm", range(len(x.shape))[::-1])
    return like(x, step.run(), list(order).index(x.axis))


def _growing_axis(step: _Step, result: Any) -> int:
    """The axis of the result that grows when the padded one does."""
    x = step.data
    doubled = [2 * size if axis == x.axis else size for axis, size in enumerate(x.shape)]
    try:
        grown = step.run({0: np.broadcast_to(np.int8(0), doubled)}).shape
    except ValueError:
        grown = ()
    axes = [
        axis for axis, size in enumerate(grown[: len(result.shape)]) if size != result.shape[axis]
    ]
    if len(grown) != len(result.shape) or not axes:
        raise Unsupported("it fixes a size that depends on the data")
    return _only(axes)


@_handles("Reshape", "Flatten", "Squeeze", "Unsqueeze")
def _reshape(step: _Step) -> Any:
    """The padding stays at the end of an axis if as many elements lie before that axis."""
    x, *rest = step.op.given
    if not isinstance(x, Padded):
        raise Unsupported("its shape depends on the data, and its input's does not")
    if rest and isinstance(rest[0], Counted):
        axis, shape = _varying(rest[0])[0], at_most(rest[0]).copy()
        if is_open(x.shape[x.axis]):
            shape[axis] = -1
        result = step.run({1: shape})
    else:
        result = step.run()
        axis = _growing_axis(step, result)
    lengths, spare = np.divmod(x.length.table * int(result.shape[axis]), int(x.shape[x.axis]))
    if spare.any() or math.prod(result.shape[:axis]) != math.prod(x.shape[: x.axis]):
        raise Unsupported("it merges an axis whose size depends on the data into an earlier one")
    return padded(result, axis, x.length.count, lengths)


@_handles("Expand", "ConstantOfShape")
def _expand(step: _Step) -> Any:
    sizes, x, result = step.op.given[-1], step.op.given[0], step.run()
    if not isinstance(sizes, Counted):
        return _each(step)
    at, lengths = _varying(sizes)
    axis = at + len(result.shape) - sizes.shape[0]
    if isinstance(x, Padded):
        _only([axis, x.axis + len(result.shape) - len(x.shape)])
    return padded(result, axis, sizes.count, lengths)


@_handles("Tile")
def _tile(step: _Step) -> Any:
    (x, repeats), result = step.op.given, step.run()
    if isinstance(repeats, Counted) and not isinstance(x, Padded):
        axis, times = _varying(repeats)
        return padded(result, axis, repeats.count, times * x.shape[axis])
    if result.shape[step.data.axis] != x.shape[x.axis]:
        raise Unsupported(_ALONG)
    return like(x, result, x.axis)


@_handles("Range")
def _range(step: _Step) -> Any:
    result, (start, limit, delta) = step.run(), step.op.given
    lengths = -((start.item() - limit.table.ravel()) // delta.item())
    return padded(result, 0, limit.count, np.maximum(lengths, 0))


@_handles("Slice")
def _slice(step: _Step) -> Any:
    op, x = step.op, step.op.given[0]
    ends = op.given[2] if op.has(2) else None
    starts = op.numbers("starts", 1)
    axes = [axis_in(it, len(x.shape)) for it in op.numbers("axes", 3) or range(len(starts))]
    if isinstance(ends, Counted):
        at, stops = _varying(ends)
    elif x.axis in axes:
        at = axes.index(x.axis)
        stops = np.array([op.numbers("ends", 2)[at]])
    else:
        return like(x, step.run(), x.axis)
    sizes, by = _lengths(x, axes[at]), (op.numbers("steps", 4) or [1] * len(starts))[at]
    if starts[at] < 0 or by < 0:
        raise Unsupported("it counts back from the end of an axis whose size depends on the data")
    stops = np.clip(np.where(stops < 0, np.maximum(stops, -sizes) + sizes, stops), 0, sizes)
    lengths = np.maximum(-((starts[at] - stops) // by), 0)
    return padded(step.run(), axes[at], _one_count(x, ends), lengths)


@_handles("Split", "Softmax", "LogSoftmax", "tessera.Linear", "tessera.Norm", "MatMul")
def _across(step: _Step) -> Any:
    """Each row is worked on alone."""
    op, x = step.op, step.data
    if op.node.kind == "Split":
        is_along = op.axis(0) == x.axis
    elif op.node.kind.endswith("Softmax"):
        is_along = op.axis(-1) == x.axis if op.opset >= 13 else op.axis(1) <= x.axis
    else:
        is_along = x.axis == len(x.shape) - 1 or any(len(it.shape) > 2 for it in op.given[1:])
    if is_along:
        raise Unsupported(_ALONG)
    result = step.run()
    return [like(x, it, x.axis) for it in (result if isinstance(result, list) else [result])]


@_handles("Gather", "GatherElements")
def _gather(step: _Step) -> Any:
    op, (x, indices) = step.op, step.op.given
    axis, whole = op.axis(0), at_most(indices)
    is_whole_rows = op.node.kind == "Gather"
    rows = []
    if isinstance(indices, Padded):
        rows.append((indices, indices.axis + (axis if is_whole_rows else 0)))
    if isinstance(x, Padded) and x.axis == axis:
        whole = x.from_the_start(op.g, whole)
    elif isinstance(x, Padded) and is_whole_rows:
        rows.append((x, x.axis if x.axis < axis else x.axis + len(whole.shape) - 1))
    result = step.run({1: whole})
    return like(rows[0][0], result, _only([at for _, at in rows])) if rows else result


@_handles("GatherND")
def _gather_nd(step: _Step) -> Any:
    op, (x, indices) = step.op, step.op.given
    batch, whole = op.attr("batch_dims", 0), at_most(indices)
    used = batch + whole.shape[-1]
    rows = [(indices, indices.axis)] if isinstance(indices, Padded) else []
    if rows and indices.axis == len(whole.shape) - 1:
        raise Unsupported(_ALONG)
    if isinstance(x, Padded) and batch <= x.axis < used:
        whole = x.from_the_start(op.g, whole, np.arange(batch, used) == x.axis)
    elif isinstance(x, Padded):
        rows.append((x, x.axis if x.axis < batch else x.axis - used + len(whole.shape) - 1))
    result = step.run({1: whole})
    return like(rows[0][0], result, _only([at for _, at in rows])) if rows else result


@_handles("Concat", MICROSOFT + "QLinearConcat")
def _concat(step: _Step) -> Any:
    """Along the padded axis, the rows that exist close up."""
    op, g, result = step.op, step.op.g, step.run()
    parts = op.given if op.node.kind == "Concat" else op.given[2::3]
    rows = [it for it in parts if isinstance(it, Padded)]
    axis = _only([it.axis for it in rows])
    if axis != op.axis(1, len(result.shape)):
        return like(rows[0], result, axis)
    exist = [
        g.reshape(it.exists(g).tensor, [-1])
        if isinstance(it, Padded)
        else np.ones(it.shape[axis], bool)
        for it in parts
    ]
    places = compacted(g, g.concat(exist, 0))
    return like(places, op.as_kind("Gather", result, places.value, axis=axis), axis)


@_handles("Pad")
def _pad(step: _Step) -> Any:
    """Padding up to a fixed size is how a model states its own count."""
    op, x = step.op, step.op.given[0]
    pads = op.value(1) if op.has(1) else np.array(op.attr("pads"))
    if not isinstance(x, Padded) or op.attr("mode", "constant") != "constant":
        raise Unsupported("its sizes depend on the data")
    axes = [axis_in(it, len(x.shape)) for it in op.numbers("axes", 3) or range(len(x.shape))]
    if x.axis not in axes:
        return like(step.data, step.run(), x.axis)
    need_fixed(x.shape[x.axis])
    at, most = len(axes) + axes.index(x.axis), np.array(at_most(pads))
    varying, after = _varying(pads) if isinstance(pads, Counted) else (at, most[at])
    if varying != at or most[at - len(axes)] < 0:
        raise Unsupported("its sizes depend on the data")
    count, lengths = _one_count(x, pads), most[at - len(axes)] + x.length.table + after
    whole = x.filled(op, (op.numbers("value", 2) or [0])[0])
    return padded(step.run({0: whole}), x.axis, count, np.maximum(lengths, 0))


_SUMS = ("ReduceSum", "ReduceL1", "ReduceL2", "ReduceSumSquare")
_EXTREMES = ("ReduceMax", "ReduceMin", "ArgMax", "ArgMin")


@_handles(*_SUMS, *_EXTREMES, "ReduceMean", "ReduceProd")
def _reduce(step: _Step) -> Any:
    op, x, kind = step.op, step.data, step.op.node.kind
    axes = [op.axis(0)] if kind.startswith("Arg") else reduced_axes(op)
    if x.axis not in axes:
        dropped = 0 if op.attr("keepdims", 1) else sum(axis < x.axis for axis in axes)
        return like(x, step.run(), x.axis - dropped)
    if kind in _SUMS:
        return step.run({0: x.filled(op, 0)})
    if kind in _EXTREMES and not op.attr("select_last_index"):
        return step.run({0: x.with_first_row_repeated(op.g)})
    raise Unsupported(_ALONG)


@_handles("TopK")
def _top(step: _Step) -> Any:
    op, x = step.op, step.op.given[0]
    axis, k = op.axis(-1), op.value(1) if op.has(1) else np.array([op.attr("k")])
    if isinstance(x, Padded) and x.axis != axis:
        return [like(step.data, it, x.axis) for it in step.run()]
    whole, count = at_most(x), int(at_most(k).item())
    if not 0 < count <= x.shape[axis]:
        raise ValueError(f"it takes {count:,} of at most {x.shape[axis]:,} elements")
    places = ranked(op, whole, axis, count, x.exists(op.g) if isinstance(x, Padded) else None)
    results = [op.as_kind("GatherElements", whole, places, axis=axis), places]
    if not isinstance(k, Counted):
        return results
    return [padded(it, axis, k.count, k.table.ravel()) for it in results]


def lower(op: OnnxCall, ordinary: Callable[[OnnxCall], Any]) -> Any:
    """A node of which some operand `depends_on_data`."""
    kind, g = op.node.kind, op.g
    if (results := _count_tables.tabulated(op)) is not None:
        return results
    given = [
        it.computed(g) if isinstance(it, Counted) and at != _SIZES.get(kind) else it
        for at, it in enumerate(op.given)
    ]
    op = replace(op, given=given)
    if not any(map(depends_on_data, given)):
        return ordinary(op)
    if kind not in _HANDLERS:
        raise Unsupported("the size of its input depends on the data")
    return _HANDLERS[kind](_Step(op, ordinary))


def usual_truth(condition: Counted) -> bool:
    """Of an If's condition that only asks whether anything was found."""
    usual = condition.table[1:]
    if (usual != usual[0]).any():
        raise Unsupported("its condition depends on how many rows the data gives")
    return bool(usual.all())


def unless_none(
    g: Graph, condition: Counted, usual: Sequence[Any], if_none: Sequence[Any]
) -> list[Any]:
    """The results of such an If, whose other branch must give empty tensors."""
    results: list[Any] = []
    for x, other in zip(usual, if_none, strict=True):
        if x is Missing or other is Missing:
            results.append(Missing)
            continue
        if not isinstance(x, Padded) or x.length.table[0] or 0 not in other.shape:
            raise Unsupported("it gives more than an empty list when nothing is found")
        count = g.select(condition.count, x.length.count, 0)
        results.append(replace(x, length=replace(x.length, count=count)))
    return results


def as_output(op: OnnxCall, value: Any, zero_point: int) -> Any:
    """With -1 in the padding of indices and classes, and in any other what stands for 0."""
    if isinstance(value, Counted):
        return value.computed(op.g)
    if not isinstance(value, Padded):
        return value
    is_index = is_integer(value.value) and str(value.value.dtype) in ("int32", "int64")
    return value.filled(op, -1 if is_index else zero_point)
