"""What a front end's tensor is while a model is lowered.

A constant is an array, and an integer tensor is `Ints`. A float tensor never exists at run time.
It is a recipe over integer tensors, which the quantiser or the output at its end carries out.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from tessera._arrays import Array, dtype_range
from tessera._layers import Unsupported
from tessera._native import Refusal, lib
from tessera.ops import Graph, Size, Tensor, same_size

Shape: TypeAlias = tuple[int, ...]
Span: TypeAlias = tuple[int, int]

_INTEGERS = ("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64")
RANGES = {name: dtype_range(name) for name in _INTEGERS}
RANGES |= {"int4": (-8, 7), "uint4": (0, 15), "int2": (-2, 1), "uint2": (0, 3)}
_PACKED = {"uint4": "uint8", "int4": "int8", "uint2": "uint8", "int2": "int8"}
COARSE = 2.0**-10  # the error past which floats are too rough to give out, or to put in order
_MAX_FOLDED = 1 << 27  # elements of a constant that is computed at import
MAX_POSITIONS = 1 << 24  # along an axis that a lowering lists index by index


def storage(dtype: str) -> str:
    """The type that holds one element of `dtype`."""
    return _PACKED.get(dtype, dtype)


def check_folded(shape: Sequence[int]) -> None:
    if (count := math.prod(map(int, shape))) > _MAX_FOLDED:
        raise Refusal("limit_exceeded", f"it makes a constant of {count:,} elements")


def folded_shape(*arrays: Any) -> Shape:
    """What constants broadcast to, if that is within the limit."""
    shapes = [np.shape(array) for array in arrays]
    check_folded(_widest(shapes))
    return np.broadcast_shapes(*shapes)


def result_shape(*shapes: Sequence[int]) -> Shape:
    """What tensors broadcast to, if that is within the limit."""
    check_result(_widest(shapes))
    result = list(np.broadcast_shapes(*shapes))
    for axis in range(-len(result), 0):
        column = [shape[axis] for shape in shapes if len(shape) >= -axis and shape[axis] != 1]
        if any(isinstance(size, Size) for size in column):
            if not all(same_size(size, column[0]) for size in column):
                raise ValueError(f"shapes {[list(shape) for shape in shapes]} do not broadcast")
            result[axis] = column[0]
    return tuple(result)


def _widest(shapes: Sequence[Sequence[int]]) -> list[int]:
    columns = itertools.zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1)
    return [0 if 0 in column else max(column) for column in columns]


def check_result(shape: Sequence[int]) -> None:
    if (count := math.prod(map(int, shape))) > lib.TSR_MAX_ELEMENTS:
        raise Refusal("limit_exceeded", f"its result has {count:,} elements")


def need_fixed(*sizes: int) -> None:
    for size in sizes:
        if isinstance(size, Size):
            raise Unsupported(f"it cannot take the open size {size} there; fix that in shapes=")


def positions(count: int, dtype: Any = np.int64) -> Array:
    """`numpy.arange`, if that is within the limit."""
    need_fixed(count)
    check_positions(count)
    return np.arange(count, dtype=dtype)


def check_positions(count: int, most: int = MAX_POSITIONS) -> None:
    if count > most:
        message = f"it needs a list of {count:,} numbers, and {most:,} is the most"
        raise Refusal("limit_exceeded", message)


@dataclass(frozen=True, eq=False)
class Ints:
    """An integer tensor whose stored axis `i` is the front end's axis `order[i]`."""

    tensor: Tensor
    order: Shape
    span: Span  # holds every element
    listing: "Listed | None" = None  # if it is a table's result: the index and the entries
    _layouts: dict[Shape, Tensor] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        check_result(self.tensor.shape)

    @property
    def shape(self) -> Shape:
        return tuple(self.tensor.shape[self.order.index(axis)] for axis in range(len(self.order)))

    @property
    def dtype(self) -> str:
        return self.tensor.dtype or "int64"

    def laid(self, g: Graph, order: Sequence[int] | None = None) -> Tensor:
        """The tensor with its axes in `order`, by default the front end's; it may gain some."""
        order = tuple(range(len(self.order)) if order is None else order)
        if order == self.order:
            return self.tensor
        if order not in self._layouts:
            added = len(order) - len(self.order)
            shape = [((1,) * added + self.shape)[axis] for axis in order]
            axes = [self.order.index(axis - added) for axis in order if axis >= added]
            long = [axis for axis in axes if self.tensor.shape[axis] != 1]
            moved = self.tensor if long == sorted(long) else g.transpose(self.tensor, axes)
            self._layouts[order] = moved if [*moved.shape] == shape else g.reshape(moved, shape)
        return self._layouts[order]

    def like(self, tensor: Tensor, span: Span | None = None) -> "Ints":
        """A tensor that is laid out as this one is."""
        return Ints(tensor, self.order, span or self.span)

    def stored(self, per_axis: Sequence[Any]) -> list[Any]:
        return [per_axis[axis] for axis in self.order]


def plain(tensor: Tensor, span: Span) -> Ints:
    """A tensor that is stored in the front end's order."""
    return Ints(tensor, tuple(range(len(tensor.shape))), span)


def channels_last(rank: int) -> Shape:
    return (0, *range(2, rank), 1)


def span_of(value: Ints | Array) -> Span:
    if isinstance(value, Ints):
        return value.span
    return (int(value.min()), int(value.max())) if value.size else (0, 0)


def as_ints(g: Graph, value: Ints | Array) -> Ints:
    return value if isinstance(value, Ints) else plain(g.constant(value), span_of(value))


def squeezed(array: Any) -> Array:
    """`array` with extent 1 on each axis along which it does not vary; rank 0 if on all."""
    result = np.asarray(array)
    for axis in range(result.ndim):
        first = result[(slice(None),) * axis + (slice(1),)]
        if result.shape[axis] > 1 and (not result.strides[axis] or (result == first).all()):
            result = first
    return result.reshape(()) if result.size == 1 else result


def each(
    g: Graph, build: Callable[..., Tensor], *operands: Any, span: Span, **options: Any
) -> Ints:
    """An elementwise node, in the layout of its largest operand."""
    rank = max(len(getattr(operand, "shape", ())) for operand in operands)
    full = [x for x in operands if isinstance(x, Ints) and len(x.order) == rank]
    order = (
        max(full, key=lambda x: math.prod(map(int, x.shape))).order if full else tuple(range(rank))
    )

    def laid(operand: Any) -> Any:
        if isinstance(operand, Ints):
            return operand.laid(g, order)
        if not np.ndim(operand):
            return operand
        array = operand.reshape((1,) * (rank - operand.ndim) + operand.shape).transpose(order)
        per_channel = full and array.size == array.shape[-1]
        return array.reshape(-1) if per_channel else array

    return Ints(build(*map(laid, operands), **options), order, span)


@dataclass(frozen=True, eq=False)
class Term:
    """`(ints - zero) * scale`. The scale is float64, and broadcasts."""

    ints: Ints
    zero: int
    scale: Array

    @property
    def reach(self) -> int:
        return max(abs(end - self.zero) for end in self.ints.span)

    @property
    def bound(self) -> float:
        return self.reach * largest(self.scale)

    def centred(self, g: Graph) -> Ints:
        low, high = (end - self.zero for end in self.ints.span)
        return each(g, g.sub, self.ints, self.zero, span=(low, high)) if self.zero else self.ints


def largest(array: Any) -> float:
    return float(np.max(np.abs(array), initial=0))


@dataclass(frozen=True, eq=False)
class Faint:
    """The way that a softmax's shares have come, if the faintest are too small to tell apart."""

    shape: Shape
    axis: int
    moves: tuple[Callable[[Array], Array], ...] = ()


@dataclass(frozen=True, eq=False)
class Real:
    """The sum of `terms` and `offset`, clipped to `[low, high]`, and true to within `error`."""

    shape: Shape
    terms: tuple[Term, ...]
    offset: Array = field(default_factory=lambda: np.zeros(()))
    low: float = -math.inf
    high: float = math.inf
    error: float = 0.0
    faint: Faint | None = None
    lifted: list["Floating"] = field(default_factory=list, init=False, repr=False)  # once made
    roundings: list[tuple[Term, float]] = field(default_factory=list, init=False, repr=False)

    @property
    def clipped(self) -> bool:
        return self.low > -math.inf or self.high < math.inf

    @property
    def bound(self) -> float:
        """Of the magnitude, before the clip."""
        return math.fsum(term.bound for term in self.terms) + largest(self.offset)

    @property
    def only(self) -> Term | None:
        """The term that gives every element, if there is one."""
        whole = len(self.terms) == 1 and self.terms[0].ints.shape == self.shape
        return self.terms[0] if whole else None

    @property
    def grid(self) -> Term | None:
        """The term that is the whole value, if there is one and it has one positive scale."""
        term = self.only
        if term is None or self.clipped or self.offset.any():
            return None
        return term if term.scale.ndim == 0 and term.scale > 0 else None


def real(ints: Ints, scale: Any, zero: int = 0, error: float = 0.0) -> Real:
    """`(ints - zero) * scale`."""
    term = Term(ints, zero, squeezed(np.asarray(scale, np.float64)))
    return Real(result_shape(ints.shape, np.shape(scale)), (term,), error=error)


@dataclass(frozen=True, eq=False)
class Listed:
    """`values[index - first]`: a function of one tensor that takes few values."""

    index: Ints
    first: int
    values: Array

    @property
    def shape(self) -> Shape:
        return self.index.shape

    def lookup(self, g: Graph, entries: Array) -> Ints:
        """The tensor that has `entries` in place of the values."""
        index, levels = self.index, np.arange(self.first, self.first + entries.size)
        if entries.dtype == index.dtype and np.array_equal(entries, levels):
            return index
        tensor = index.tensor
        if (self.first, levels[-1]) != RANGES[index.dtype]:
            tensor = g.clamp(tensor, self.first, int(levels[-1]))
        listing = replace(self, values=entries)
        return Ints(g.table(tensor, entries, self.first), index.order, span_of(entries), listing)


@dataclass(frozen=True, eq=False)
class Weights:
    """A dequantised constant. The scale and the zero point broadcast."""

    levels: Array
    zero: Array
    scale: Array

    @property
    def shape(self) -> Shape:
        return tuple(self.levels.shape)

    def floats(self) -> Array:
        return np.asarray((self.levels.astype(np.int64) - self.zero) * self.scale)


@dataclass(frozen=True, eq=False)
class Joined:
    """A concatenation whose parts have different scales."""

    shape: Shape
    parts: tuple[Any, ...]
    axis: int


@dataclass(frozen=True, eq=False)
class Shares:
    """A softmax: each of `weights` over their sum along `axis`. The largest is always `ONE`."""

    weights: Ints
    axis: int
    error: float
    is_strict: bool  # along `axis`, a smaller argument always has a smaller weight
    is_faint: bool  # in 30 bits, the smallest shares may run together

    ONE = 1 << 30

    @property
    def shape(self) -> Shape:
        return self.weights.shape

    @property
    def is_coarse(self) -> bool:
        """The error is that of the weights' logarithms. A share moves by a quarter of it."""
        return self.error / 4 > COARSE


@dataclass(frozen=True)
class Tie:
    """A size is at least `factor * |source|^degree`, or at most that if the degree is negative."""

    source: "Floating"
    factor: float
    degree: float


@dataclass(frozen=True, eq=False)
class Floating:
    """`ints * 2^power * scale`, true to within `error` and `relative` times its own size."""

    ints: Ints
    power: Ints | None  # it broadcasts
    scale: Fraction  # positive
    low: float  # with `high`, it holds the true value
    high: float
    size: float  # the largest magnitude for which errors are reckoned: see `least_divisor`
    relative: float = 0.0
    error: float = 0.0
    is_normal: bool = False  # each of `ints` is 0, or is from 2^29 to 2^30 in size
    tie: Tie | None = None  # what bounds a tensor over its own norm
    void: Ints | None = None  # of a softmax: 1 in the rows whose largest argument is infinite

    @property
    def shape(self) -> Shape:
        return self.ints.shape

    @property
    def bound(self) -> float:
        return max(-self.low, self.high)

    @property
    def least(self) -> float:
        """Of the magnitude."""
        return max(self.low, -self.high, 0.0)


Value: TypeAlias = Array | Ints | Real | Listed | Weights | Joined | Shares | Floating


def is_integer(value: Value) -> bool:
    return isinstance(value, Ints) or (isinstance(value, np.ndarray) and value.dtype.kind in "biu")


def least_divisor(bound: float) -> float:
    """Dividing magnifies an error without limit near 0. It is reckoned down to this divisor."""
    return min(bound / 256, 1 / 16)


def is_constant(value: object) -> bool:
    return isinstance(value, np.ndarray | Weights)


def folded(value: Any) -> Any:
    """`value`, as an array if it is a constant."""
    return value.floats().astype(np.float32) if isinstance(value, Weights) else value
