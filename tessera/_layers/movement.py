"""Rearranging any kind of value. A float's recipe stays, and its integers move."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tessera._layers import Unsupported, layout, reals
from tessera._layers.sizes import is_open, same_shape
from tessera._layers.values import (
    Faint,
    Floating,
    Ints,
    Listed,
    Real,
    Shares,
    Weights,
    as_ints,
    folded,
    is_constant,
    is_integer,
    real,
    squeezed,
)
from tessera.ops import Graph, same_size

_MAX_LISTED = 1 << 16


def as_tensor(g: Graph, value: Any) -> Any:
    """A constant as a value that a run moves, to a shape that only the run knows."""
    if not is_constant(value):
        return value
    if is_integer(value):
        return as_ints(g, value)
    if isinstance(value, Weights) and not value.zero.ndim and not value.scale.ndim:
        return real(as_ints(g, value.levels), value.scale, int(value.zero))
    floats = folded(value)
    if floats.dtype != np.float32:
        raise Unsupported(f"it computes in {floats.dtype}")
    distinct, index = np.unique(floats, return_inverse=True)
    if distinct.size <= _MAX_LISTED:  # a list is exact, and keeps infinities
        index = index.reshape(floats.shape).astype(np.min_scalar_type(-distinct.size))
        return Listed(as_ints(g, index), 0, distinct)
    term, error = reals.fixed(g, floats)
    return Real(floats.shape, (term,), error=error)


def moved(g: Graph, value: Any, move: Callable[[Any], Any]) -> Any:
    """`value` after `move`, which rearranges an array or `Ints`."""
    if isinstance(value, np.ndarray | Ints):
        return move(value)
    if isinstance(value, Listed):
        return replace(value, index=move(value.index))
    if isinstance(value, Weights):
        zero, scale = (
            squeezed(move(np.broadcast_to(part, value.shape))) if part.ndim else part
            for part in (value.zero, value.scale)
        )
        return Weights(move(value.levels), zero, scale)
    if isinstance(value, Floating):
        power, void = (
            part and move(layout.broadcast(g, part, value.shape))
            for part in (value.power, value.void)
        )
        return replace(value, ints=move(value.ints), power=power, void=void, tie=None)
    source = reals.as_real(g, value)
    term, error = source.only, source.error
    if term is None or term.scale.ndim or source.offset.ndim:
        term, error = reals.fixed(g, source)
        source = Real((), ())
    ints = move(term.ints)
    terms, faint = (replace(term, ints=ints),), _faint_after(value, move)
    return replace(source, shape=ints.shape, terms=terms, error=error, faint=faint)


def _faint_after(value: Any, move: Callable[[Any], Any]) -> Faint | None:
    if isinstance(value, Shares) and value.is_faint:
        return Faint(value.shape, value.axis, (move,))
    if isinstance(value, Real) and value.faint:
        return replace(value.faint, moves=(*value.faint.moves, move))
    return None


def expanded(g: Graph, value: Any, shape: Sequence[int]) -> Any:
    """Each element still lines up with the same ones, so a norm stays tied to its tensor."""
    value = as_tensor(g, value) if is_open(*shape) else value
    result = moved(g, value, lambda x: layout.broadcast(g, x, shape))
    return replace(result, tie=value.tie) if isinstance(value, Floating) else result


def picked(g: Graph, value: Any, pick: Callable[[Ints], Ints]) -> Any:
    """`value` after `pick`, which chooses among integers by their order."""
    if is_integer(value):
        return pick(as_ints(g, value))
    term, error = reals.fixed(g, value)
    return real(pick(term.ints), term.scale, term.zero, error)


def transposed(g: Graph, value: Any, axes: Sequence[int]) -> Any:
    if sorted(axes) != list(range(len(value.shape))):
        raise ValueError(f"{list(axes)} is no order of {len(value.shape)} axes")
    if isinstance(value, Shares):
        weights = layout.transpose(value.weights, axes)
        return replace(value, weights=weights, axis=list(axes).index(value.axis))
    return moved(g, value, lambda x: layout.transpose(x, axes))


def reshaped(g: Graph, value: Any, shape: Sequence[int]) -> Any:
    if not same_size(math.prod(shape), math.prod(value.shape)) or min(shape, default=0) < 0:
        raise ValueError(f"shape {list(value.shape)} cannot become {list(shape)}")
    if same_shape(shape, value.shape):
        return value
    return moved(g, value, lambda x: layout.reshape(g, x, shape))
