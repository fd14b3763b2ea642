"""Arithmetic on sizes that depend on the data: a node is worked out for every count at import."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._layers.sizes import need_fixed
from tessera._layers.values import check_folded, folded
from tessera.importers.onnx._counts import Counted, Padded, counted
from tessera.importers.onnx._elementwise import BY_ELEMENT
from tessera.importers.onnx._reductions import reduced_axes
from tessera.importers.onnx._rules import RULES, OnnxCall

_MOVES = ("Gather", "Slice", "Reshape", "Squeeze", "Unsqueeze", "Transpose", "Split", "Identity")
_FOLDS: dict[str, Any] = {
    "ReduceProd": np.prod,
    "ReduceSum": np.sum,
    "ReduceMin": np.min,
    "ReduceMax": np.max,
}


def _table(value: Any, counts: int) -> Array:
    if isinstance(value, Counted):
        return value.table
    return np.broadcast_to(folded(value), (counts, *value.shape))


def _moved(op: OnnxCall, counts: int, moving: int) -> list[Array]:
    """The rule moves the places of its first operands' elements, and the tables follow."""
    tables = [_table(value, counts) for value in op.given[:moving]]
    sizes = [math.prod(table.shape[1:]) for table in tables]
    check_folded([counts, sum(sizes)])
    pool = np.concatenate([it.reshape(counts, n) for it, n in zip(tables, sizes, strict=True)], 1)
    places = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    given = [at.reshape(table.shape[1:]) for at, table in zip(places, tables, strict=True)]
    results = RULES[op.node.kind].lower(replace(op, given=[*given, *op.given[moving:]]))
    return [pool[:, it] for it in (results if isinstance(results, list) else [results])]


def _mapped(op: OnnxCall) -> list[Array]:
    """The counts are one more axis, before all the others."""
    rank = max(len(value.shape) for value in op.given if value is not None)
    given = [
        it.table.reshape(len(it.table), *[1] * (rank - len(it.shape)), *it.shape)
        if isinstance(it, Counted)
        else it
        for it in op.given
    ]
    return [RULES[op.node.kind].lower(replace(op, given=given))]


def _reduced(op: OnnxCall, table: Array) -> list[Array]:
    axes, keepdims = tuple(axis + 1 for axis in reduced_axes(op)), bool(op.attr("keepdims", 1))
    return [_FOLDS[op.node.kind](table, axes, keepdims=keepdims).astype(table.dtype)]


def tabulated(op: OnnxCall) -> list[Any] | None:
    """The results of a node that reads only constants and tables of one count. Otherwise None."""
    kind, tables = op.node.kind, [it for it in op.given if isinstance(it, Counted)]
    is_known = all(it is None or isinstance(it, Counted | np.ndarray) for it in op.given)
    if not is_known or any(it.count is not tables[0].count for it in tables):
        return None
    counts, is_first_alone = len(tables[0].table), len(tables) == 1 and tables[0] is op.given[0]
    if kind == "Concat":
        results = _moved(op, counts, len(op.given))
    elif kind in _MOVES and is_first_alone:
        results = _moved(op, counts, 1)
    elif kind in _FOLDS and is_first_alone:
        results = _reduced(op, tables[0].table)
    elif kind in (*BY_ELEMENT, "Cast"):
        results = _mapped(op)
    else:
        return None
    return [counted(tables[0].count, table) for table in results]


def shape_of(op: OnnxCall, x: Padded) -> Any:
    """Shape and Size."""
    need_fixed(*x.shape[: x.axis], *x.shape[x.axis + 1 :])
    shapes = np.tile(np.array(x.shape, np.int64), (len(x.length.table), 1))
    shapes[:, x.axis] = x.length.table
    if op.node.kind == "Size":
        return counted(x.length.count, shapes.prod(1))
    return counted(x.length.count, shapes[:, op.attr("start", 0) : op.attr("end")])
