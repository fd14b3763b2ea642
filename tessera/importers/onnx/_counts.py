"""Values whose size a run's data decides, as the count of boxes that are kept.

Such a tensor is held at its greatest size, with its rows first and padding after them. What a
model computes from its shape is a table, with an entry for each count that a run can find.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._layers import Unsupported, layout
from tessera._layers.detection import is_found
from tessera._layers.movement import moved
from tessera._layers.values import (
    Ints,
    Listed,
    Shape,
    check_positions,
    each,
    plain,
    positions,
    span_of,
)
from tessera.importers.onnx._rules import OnnxCall
from tessera.ops import Graph, Tensor

_MOST_ROWS = 1 << 22


@dataclass(frozen=True, eq=False)
class Counted:
    """The small tensor `table[count]`. Not every entry of the table is the same."""

    count: Tensor  # of rank 0
    table: Array

    @property
    def shape(self) -> Shape:
        return tuple(self.table.shape[1:])

    @property
    def dtype(self) -> Any:
        return self.table.dtype

    def computed(self, g: Graph) -> Ints | Listed:
        """As any other value that a run computes."""
        if self.dtype.kind != "f":
            return plain(g.gather(self.table, self.count), span_of(self.table))
        places = g.add(g.mul(self.count, self.table[0].size), _places(self.shape))
        return Listed(plain(places, (0, self.table.size - 1)), 0, self.table.ravel())


def _places(shape: Shape) -> Array:
    return positions(math.prod(shape), np.int32).reshape(shape)


def counted(count: Tensor, table: Array) -> Counted | Array:
    """A constant, if the count makes no difference."""
    return np.asarray(table[0]) if (table == table[0]).all() else Counted(count, table)


@dataclass(frozen=True, eq=False)
class Padded:
    """A tensor of which the first `length` rows along `axis` exist. The others hold anything."""

    value: Any
    axis: int
    length: Counted  # of rank 0; it never falls as the count rises, and ends at the axis's size

    @property
    def shape(self) -> Shape:
        return tuple(self.value.shape)

    def exists(self, g: Graph) -> Ints:
        """1 in the rows that exist, in a shape that broadcasts."""
        along = [size if axis == self.axis else 1 for axis, size in enumerate(self.shape)]
        rows = g.reshape(g.positions(self.shape[self.axis]), along)
        return plain(g.less(rows, g.gather(self.length.table, self.length.count)), (0, 1))

    def filled(self, op: OnnxCall, fill: Any) -> Any:
        """The whole tensor, with `fill` in the padding."""
        typed = np.array(fill, getattr(self.value, "dtype", "float32"))
        return op.as_kind("Where", self.exists(op.g), self.value, typed)

    def with_first_row_repeated(self, g: Graph) -> Any:
        """The whole tensor, with padding that moves no extreme."""
        size = self.shape[self.axis]
        rows = g.mul(g.reshape(self.exists(g).tensor, [size]), g.positions(size))
        index = plain(rows, (0, int(size) - 1))
        return moved(g, self.value, lambda x: layout.gather(g, x, index, self.axis))

    def from_the_start(self, g: Graph, indices: Any, counts_here: Any = True) -> Any:
        """Indices into the axis, of which the negative ones count from its last true row."""
        if span_of(indices)[0] >= 0:
            return indices
        length = plain(g.gather(self.length.table, self.length.count), span_of(self.length.table))
        low, high = span_of(indices)

        def build(index: Any, size: Tensor, here: Any) -> Tensor:
            return g.add(index, g.mul(g.mul(g.less(index, 0), here), size), dtype="int64")

        span = low, high + length.span[1]
        return each(g, build, indices, length, np.asarray(counts_here), span=span)


def padded(value: Any, axis: int, count: Tensor, lengths: Array) -> Any:
    """`value`, with `lengths[count]` rows along `axis`."""
    if (np.diff(lengths) < 0).any() or lengths[-1] != value.shape[axis]:
        raise Unsupported("its size depends on the data, and does not grow with what is found")
    length = counted(count, lengths.astype(np.int64))
    return Padded(value, axis, length) if isinstance(length, Counted) else value


def at_most(value: Any) -> Any:
    """An operand as it is in a run that finds the most."""
    if isinstance(value, Counted):
        return np.asarray(value.table[-1])
    return value.value if isinstance(value, Padded) else value


def compacted(g: Graph, keeps: Tensor) -> Any:
    """The places of the ones in a tensor of rank 1, in order, and -1 in the padding."""
    most = int(keeps.shape[0])
    check_positions(most, _MOST_ROWS)
    places = g.top(keeps, keeps.shape[0], least=1)
    count = g.reduce(is_found(g, places), "sum", 0, keepdims=False)
    return padded(plain(places, (-1, most - 1)), 0, count, positions(most + 1))


def like(rows: Any, value: Any, axis: int) -> Any:
    """`value`, with as many rows along `axis` as `rows` has along its own."""
    return Padded(value, axis, rows.length) if isinstance(rows, Padded) else value
