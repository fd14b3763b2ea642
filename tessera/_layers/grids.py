"""The step from a float recipe onto a quantised grid."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._layers import Imprecise, Unsupported, floating, layout, mantissas, reals
from tessera._layers.values import (
    RANGES,
    Floating,
    Ints,
    Joined,
    Real,
    Term,
    Value,
    each,
    folded,
    folded_shape,
    largest,
    storage,
)
from tessera.ops import Graph

_NEGLIGIBLE = 2**-7  # of a step


@dataclass(frozen=True)
class Grid:
    """`(level - zero) * scale` for each level of `dtype`. The scale and zero point broadcast."""

    scale: Array
    zero: Array
    dtype: str

    def levels(self, values: Any) -> Array:
        """Constants on the grid, by a float32 division. NaN becomes the zero point."""
        steps = np.rint(np.asarray(values, np.float32) / self.scale.astype(np.float32))
        levels = np.nan_to_num(steps.astype(np.float64)) + self.zero
        return np.asarray(np.clip(levels, *RANGES[self.dtype]), storage(self.dtype))


def _averaged(g: Graph, term: Term, grid: Grid, clamp: tuple[int, int]) -> Ints | None:
    """A sum over counts that no binary multiplier holds: only a division finds the ties."""
    counts = np.asarray(grid.scale / term.scale)
    in_range = np.all((counts >= 1) & (counts < 2**31))
    if not in_range or not np.allclose(counts, counts.round(), 1e-14, 0):
        return None
    counts = np.asarray(counts.round(), np.int32)
    if not np.any((counts % 2 == 0) & (np.bitwise_and(counts, counts - 1) != 0)):
        return None
    mean = each(g, g.div, term.centred(g), counts, rounding="half_even", span=clamp)
    options: dict[str, Any] = {"y_zero": int(grid.zero), "dtype": storage(grid.dtype)}
    return each(g, g.rescale, mean, 1, 0, clamp=clamp, span=clamp, **options)


def _requantized(g: Graph, value: Real, grid: Grid) -> tuple[Ints, float]:
    least, most = RANGES[grid.dtype]
    if grid.scale.ndim or grid.zero.ndim:
        value, clamp = reals.unclipped(g, value), (least, most)
    else:
        clamp = int(grid.levels(value.low)), int(grid.levels(value.high))
    if grid.zero.ndim:
        wide = Grid(grid.scale, np.zeros((), np.int64), "int32")
        value = reals.tamed(g, value, (most - least) * largest(grid.scale))
        steps, error = _requantized(g, value, wide)
        total = each(g, g.add, steps, grid.zero, span=clamp)
        return total.like(g.clamp(total.tensor, *clamp, dtype=storage(grid.dtype))), error
    value = reals.tamed(g, value, (most - least + 1) * largest(grid.scale))
    options = {"rounding": "half_even", "y_zero": int(grid.zero), "clamp": clamp}
    options["dtype"] = storage(grid.dtype)
    if (term := value.only) and largest(value.offset / grid.scale) < _NEGLIGIBLE:
        same = term.ints.dtype == options["dtype"] and term.zero == grid.zero
        inside = clamp[0] <= term.ints.span[0] and term.ints.span[1] <= clamp[1]
        if same and inside and np.all(term.scale == grid.scale):
            return term.ints, value.error
        if mean := _averaged(g, term, grid, clamp):
            return mean, value.error
        ints, lost = reals.rescaled(g, term, grid.scale, **options)
        return ints, value.error + lost
    whole = max(reals.exponent(value.bound / float(grid.scale.min())), 0)
    fraction = reals.BITS - whole if whole <= reals.BITS - 8 else 8
    if whole + fraction > 60:
        raise Imprecise("its float arithmetic spans more than fixed point can hold")
    total, error = reals.in_units(g, value, grid.scale / 2**fraction)
    return each(g, g.rescale, total, 1, fraction, span=clamp, **options), error


def quantize(g: Graph, value: Value, grid: Grid) -> Ints | Array:
    """The levels of `grid` nearest to `value`, ties to even; `Unsupported` unless within a step."""
    if isinstance(value := folded(value), np.ndarray):
        return grid.levels(value)
    if not grid.scale.ndim and not grid.zero.ndim:
        if isinstance(value, Joined):
            parts = [quantize(g, part, grid) for part in value.parts]
            joined: Ints = layout.concat(g, parts, value.axis)
            return joined
        table = reals.listed(value)
        term = value.grid if isinstance(value, Real) else None
        unchanged = term and term.scale == grid.scale and term.zero == grid.zero
        if table and not unchanged and (table is value or table.values.size <= 256):
            return table.lookup(g, grid.levels(table.values))
    if not grid.scale.all():
        raise Unsupported("its scale is 0")
    if np.any(grid.scale < 0):  # ties go to even on both sides of 0, so the sign may move
        times = floating.multiply if isinstance(value, Floating) else reals.scaled
        value = times(g, value, np.asarray(np.sign(grid.scale)))
        grid = Grid(np.asarray(np.abs(grid.scale)), grid.zero, grid.dtype)
    if isinstance(value, Floating):
        steps = max(largest(end - grid.zero) for end in RANGES[grid.dtype]) + 1
        value = mantissas.settled(g, value, steps * largest(grid.scale), reals.BITS)
    source = reals.as_real(g, value)
    for part in (source.offset, *(term.scale for term in source.terms)):
        folded_shape(part, grid.scale)
    ints, error = _requantized(g, source, grid)
    if not error < grid.scale.min() / 2:
        reason = "the float operators before it cannot be held within one step"
        # Where exact terms cancel, float32 itself is noise, so more bits would not find its answer.
        cancels = 0.0 if source.error else sum(sorted(term.bound for term in source.terms)[:-1])
        raise (Unsupported if cancels * 2**-24 > grid.scale.min() else Imprecise)(reason)
    return ints
