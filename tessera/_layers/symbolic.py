"""Small tensors that a model computes from its shapes, kept as formulas where those are open.

Each function raises `Undecided` where its result has no formula. The front end then lets each run
compute it, from `Symbolic.computed`.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._layers import sizes
from tessera._layers.sizes import Undecided
from tessera._layers.values import RANGES, Ints, Real, Shape, plain, real
from tessera.ops import Graph, same_size

MAX_ELEMENTS = 256  # more are no list of sizes
_EXACT = 1 << 22  # below it, float32 keeps a quotient on the right side of every whole number


@dataclass(frozen=True)
class Ratio:
    """One element. Only a float has a `bottom` above 1."""

    top: int
    bottom: int = 1

    @property
    def is_exact(self) -> bool:
        """Whether float32 holds it, so that arithmetic may go on from it."""
        return self.bottom.bit_count() == 1

    def floor(self) -> "Ratio":
        return Ratio(self.top // self.bottom)

    def trunc(self) -> "Ratio":
        return -(-self).floor() if sizes.is_less(self.top, 0) else self.floor()

    def __neg__(self) -> "Ratio":
        return Ratio(-self.top, self.bottom)


@dataclass(frozen=True, eq=False)
class Symbolic:
    """A tensor of `Ratio`s, of which some have a `Size`."""

    elements: Array
    dtype: str

    @property
    def shape(self) -> Shape:
        return tuple(self.elements.shape)

    def numbers(self) -> list[int]:
        if not all(same_size(it.top % it.bottom, 0) for it in self.elements.flat):
            raise Undecided("it takes a size that is not always whole")
        return [it.top // it.bottom for it in self.elements.flat]

    def at_most(self) -> Array:
        values = [int(it.top) / it.bottom for it in self.elements.flat]
        return np.array(self.numbers() if self.dtype in RANGES else values, self.dtype).reshape(
            self.shape
        )

    def computed(self, g: Graph) -> Ints | Real:
        """The tensor that each run computes from its own sizes."""
        unit = math.lcm(*(it.bottom for it in self.elements.flat))
        counts = [sizes.count_of(g, it.top * (unit // it.bottom)) for it in self.elements.flat]
        span = min(it.span[0] for it in counts), max(it.span[1] for it in counts)
        joined = g.reshape(g.concat([g.reshape(it.tensor, [1]) for it in counts], 0), self.shape)
        if self.dtype in RANGES:
            return plain(g.clamp(joined, *span, dtype=self.dtype), span)
        return real(plain(joined, span), 1 / unit)


def _each(function: Callable[..., Any], *arrays: Array) -> Array:
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)


def _ratio(number: float) -> Ratio:
    if not math.isfinite(number):
        raise Undecided("a size meets a number that is not finite")
    return Ratio(*Fraction(number).as_integer_ratio())


def _elements(value: Array | Symbolic) -> Array:
    return value.elements if isinstance(value, Symbolic) else _each(_ratio, value)


def _held(elements: Array, dtype: str) -> Array | Symbolic:
    """The elements in a type, and as an array if none is open."""
    low, high = RANGES.get(dtype, (-_EXACT, _EXACT))
    for it in elements.flat:
        least, most = sizes.ends(it.top)
        if least < low or most > high or dtype not in (*RANGES, "float32"):
            raise Undecided(f"{dtype} does not hold {it.top}")
    value = Symbolic(elements, dtype)
    return value if sizes.is_open(*(it.top for it in elements.flat)) else value.at_most()


def listed(numbers: Any, dtype: str) -> Array | Symbolic:
    """A size, or a list of them."""
    return _held(_each(Ratio, np.array(numbers, object)), dtype)


def sizes_in(values: Sequence[object]) -> list[int]:
    """The sizes that any of these hold."""
    return [it.top for x in values if isinstance(x, Symbolic) for it in x.elements.flat]


def is_small(value: object) -> bool:
    """Whether it may be an operand here."""
    is_array = isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
    return isinstance(value, Symbolic) or (is_array and np.size(value) <= MAX_ELEMENTS)  # type: ignore[arg-type]


def rearranged(values: Sequence[Array | Symbolic], move: Callable[..., Any]) -> Any:
    """`move` is given an array of places for each value, and gives one or a list of them."""
    pool = np.concatenate([_elements(value).ravel() for value in values])
    places, start = [], 0
    for value in values:
        places.append(np.arange(start, start + math.prod(value.shape)).reshape(value.shape))
        start += places[-1].size

    def pick(chosen: Any) -> Array | Symbolic:
        if not is_small(np.asarray(chosen)):
            raise Undecided("it makes more than a list of sizes")
        return _held(np.asarray(pool[chosen], object), str(values[0].dtype))

    moved = move(*places)
    return list(map(pick, moved)) if isinstance(moved, list) else pick(moved)


def _aligned(function: Callable[[int, int], int]) -> Callable[[Ratio, Ratio], Ratio]:
    """A function that scales with its operands."""

    def apply(a: Ratio, b: Ratio) -> Ratio:
        unit = math.lcm(a.bottom, b.bottom)
        return Ratio(function(a.top * (unit // a.bottom), b.top * (unit // b.bottom)), unit)

    return apply


def _less(a: Ratio, b: Ratio) -> bool:
    return sizes.is_less(a.top * b.bottom, b.top * a.bottom)


def _equal(a: Ratio, b: Ratio) -> bool:
    return same_size(a.top * b.bottom, b.top * a.bottom) or not (_less(a, b) or _less(b, a))


def _divided(a: Ratio, b: Ratio) -> Ratio:
    factor = getattr(b.top, "factor", b.top)
    if sizes.least(b.top) < 1 or not same_size(a.top * factor % b.top, 0):
        raise Undecided(f"{a.top} over {b.top} has no formula")
    return Ratio(a.top * factor // b.top * b.bottom, a.bottom * factor)


def _remainder(a: Ratio, b: Ratio) -> Ratio:
    if _less(a, Ratio(0)) or not _less(Ratio(0), b):
        raise Undecided("a remainder's sign depends on its rounding")
    return _aligned(lambda x, y: x % y)(a, b)


_ROUNDINGS: dict[str, Callable[[Ratio], Ratio]] = {
    "floor": Ratio.floor,
    "ceil": lambda x: -(-x).floor(),
    "trunc": Ratio.trunc,
}
_ARITHMETIC: dict[str, Callable[..., Ratio]] = {
    "add": _aligned(lambda a, b: a + b),
    "sub": _aligned(lambda a, b: a - b),
    "min": _aligned(sizes.lesser),
    "max": _aligned(sizes.greater),
    "mul": lambda a, b: Ratio(a.top * b.top, a.bottom * b.bottom),
    "div": _divided,
    "trunc_div": lambda a, b: _divided(a, b).trunc(),
    "floor_div": lambda a, b: _divided(a, b).floor(),
    "mod": _remainder,
    "neg": lambda x: -x,
    "abs": lambda x: -x if _less(x, Ratio(0)) else x,
}
_COMPARISONS: dict[str, Callable[[Ratio, Ratio], bool]] = {
    "equal": _equal,
    "not_equal": lambda a, b: not _equal(a, b),
    "less": _less,
    "greater": lambda a, b: _less(b, a),
    "less_equal": lambda a, b: not _less(b, a),
    "greater_equal": lambda a, b: not _less(a, b),
}


def apply(name: str, *values: Array | Symbolic) -> Array | Symbolic:
    """An elementwise function from the three tables above."""
    operands, dtype = [_elements(value) for value in values], str(values[0].dtype)
    if name in _ROUNDINGS:
        return _held(_each(_ROUNDINGS[name], *operands), dtype)
    if not all(it.is_exact for elements in operands for it in elements.flat):
        raise Undecided("float32 has rounded a quotient of sizes")
    if name in _COMPARISONS:
        return _each(_COMPARISONS[name], *operands).astype(bool)
    return _held(_each(_ARITHMETIC[name], *operands), dtype)


def cast(value: Symbolic, dtype: str) -> Array | Symbolic:
    if dtype == "bool":
        return apply("not_equal", value, np.zeros((), np.int8))
    is_whole = dtype in RANGES and value.dtype not in RANGES
    return _held(_each(Ratio.trunc, value.elements) if is_whole else value.elements, dtype)


def folded(name: str, value: Symbolic) -> Array | Symbolic:
    """All the elements into one, by "add", "mul", "min" or "max"."""
    if value.dtype not in RANGES:
        raise Undecided("float32 rounds as it folds")
    result = functools.reduce(_ARITHMETIC[name], value.elements.flat)
    return _held(np.asarray(result, object), value.dtype)
