"""ScatterND along open axes, at the grid of indices that an assignment to a slice gives."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._layers import Unsupported, layout, sizes
from tessera._layers.movement import as_tensor, moved, reshaped
from tessera._layers.sizes import Stretch, is_open
from tessera._layers.values import Ints, as_ints, check_positions, each, squeezed
from tessera.importers.onnx._rules import OnnxCall
from tessera.importers.onnx._spread import spread
from tessera.ops import Graph, same_size

_NO_GRID = "its indices on open axes are not those of a slice"


def _lines(columns: Sequence[Array], shape: Sequence[int]) -> list[tuple[Array, int]]:
    """For each coordinate: its values in the largest run, and their count in any."""
    lines, used = [], []
    for column in map(squeezed, columns):
        axes = [axis for axis, size in enumerate(column.shape) if size > 1]
        lines.append((column.ravel(), shape[axes[0]] if axes else 1))
        used += axes
        if len(axes) > 1:
            raise Unsupported(_NO_GRID)
    if used != [axis for axis, size in enumerate(shape) if size != 1]:
        raise Unsupported(_NO_GRID)
    return lines


def _sources(g: Graph, line: Array, count: int, size: int) -> tuple[Ints, Ints]:
    """For each place of an axis: which update it takes, and whether it takes one."""
    if not is_open(size):
        line = np.where(line < 0, line + size, line)
    if line.min() < 0 or line.max() >= size or np.unique(line).size < line.size:
        raise Unsupported(_NO_GRID)
    check_positions(size)
    table = np.full(int(size), int(count), np.int32)
    table[line] = np.arange(line.size)
    source = as_ints(g, layout.strided(g, table, {0: Stretch(0, size)}))
    is_taken = each(g, g.less, source, sizes.count_of(g, count), span=(0, 1))
    return source.like(g.clamp(source.tensor, 0, int(count) - 1), (0, int(count) - 1)), is_taken


def scattered(op: OnnxCall, columns: Sequence[Array]) -> Any:
    """`columns` has each coordinate of the indices in the largest run."""
    g, (data, indices, updates) = op.g, op.values
    op.choice("reduction", "none")
    lines, rest = _lines(columns, indices.shape[:-1]), data.shape[len(columns) :]
    new, conditions = reshaped(g, updates, [*(count for _, count in lines), *rest]), []
    for axis, ((line, count), size) in enumerate(zip(lines, data.shape, strict=False)):
        if same_size(count, size) and np.array_equal(line, np.arange(line.size)):
            continue
        source, is_taken = _sources(g, line, count, size)
        later = [1] * (len(data.shape) - 1 - axis)
        conditions.append(layout.reshape(g, is_taken, [size, *later]))
        if count != 1:
            pick = functools.partial(layout.gather, g, indices=source, axis=axis)
            new = moved(g, as_tensor(g, new), pick)
    if not conditions:
        return new
    inside = functools.reduce(lambda a, b: op.as_kind("And", a, b), conditions)
    return spread(g, op.as_kind("Where", inside, new, data), data.shape)
