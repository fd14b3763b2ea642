"""TFLite's fixed-point arithmetic, as nodes.

`Qm` is an int32 with `m` integer bits, so it holds `value * 2^(31 - m)`. The clamps marked as
bounds never act. They hand the certificate a fact that interval arithmetic cannot derive.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera.importers._ranges import declare_extents
from tessera.importers.tflite._schema import malformed
from tessera.ops import Extent, Graph, Model, Operand, Tensor

ONE = 2**31 - 1  # of Q0, which cannot hold 1 itself
INT16 = (-(2**15), 2**15 - 1)
INT32 = (-(2**31), ONE)
_VAST = 2.0**61 - 2.0**30  # every greater ratio saturates the same values
_THIRD, _EXP_OF_CENTER = 715827883, 1895147668  # 1/3 and exp(-1/8) in Q0
# exp(-2^k) in Q0, for k from -2 to 4.
_EXP_OF_BIT = (1672461947, 1302514674, 790015084, 290630308, 39332535, 720401, 242)


def nearest(values: Any) -> Array:
    """C's `round`: ties away from zero, in the precision of `values`."""
    whole = np.trunc(values)
    result: Array = whole + np.trunc((values - whole) * np.asarray(2, whole.dtype))
    return result


def split(real: Any) -> tuple[Array, Array]:
    """`real` as `multiplier * 2^(exponent - 31)`, with the multiplier in [2^30, 2^31) or 0."""
    if np.any(np.isnan(real)):
        raise malformed("the ratio of its scales is no number")
    fraction, exponent = np.frexp(np.clip(np.asarray(real, np.float64), -_VAST, _VAST))
    multiplier = nearest(fraction * 2.0**31).astype(np.int64)
    carries = multiplier == 2**31
    multiplier = np.where(carries, 2**30, multiplier)
    exponent = np.where(carries, exponent + 1, exponent).astype(np.int64)
    vanishes = exponent < -31
    return np.where(vanishes, 0, multiplier), np.where(vanishes, 0, exponent)


def evaluate(build: Callable[[Graph], Tensor]) -> Array:
    """What nodes over constants come to. The interpreter computes it, so no rule has a twin."""
    graph = Graph()
    graph.output("result", build(graph))
    return compute(graph)[0]


def compute(graph: Graph) -> list[Array]:
    return list(Model(graph.seal("acc64"), threads=1, kernels="reference").run())


def _is_narrow(x: Tensor) -> bool:
    return x.named and x.dtype is not None and np.dtype(x.dtype).itemsize <= 2


def proved_range(x: Tensor) -> tuple[int, int]:
    """What the certificate proves of `x`, starting from the last source tensors of 16 bits."""
    reached: dict[int, Tensor] = {}
    pending = [x]
    while pending:
        if (node := pending.pop()).index not in reached:
            reached[node.index] = node
            pending += [] if _is_narrow(node) else node.operands
    g, copies, extents = Graph(), dict[int, Tensor](), set[Extent]()
    for index, node in sorted(reached.items()):
        declare_extents(g, node.shape, extents)
        if node.op == "constant":
            copies[index] = g.constant(node.value)
        elif node.op in ("input", "state"):
            limits = node.attributes.low, node.attributes.high
            copies[index] = g.input(str(index), node.shape, node.dtype, limits)
        elif _is_narrow(node):
            copies[index] = g.input(str(index), node.shape, node.dtype)
        else:
            operands = [copies[operand.index] for operand in node.operands]
            attributes = node.attributes.named()
            copies[index] = g.node(node.op, operands, node.shape, attributes, dtype=node.dtype)
    g.output("result", copies[x.index])
    return Model(g.seal("acc64"), threads=1, kernels="reference").nodes[copies[x.index].index].range


def times(g: Graph, a: Operand, b: Operand, **rest: Any) -> Tensor:
    """Qm times Qn, in Q(m+n): the doubling high multiply."""
    return g.rescale(a, b, 31, **rest)


def halve(g: Graph, x: Operand, count: Operand, **rest: Any) -> Tensor:
    """`x / 2^count`, ties away from zero."""
    return g.rescale(x, 1, count, rounding="half_away", **rest)


def double(g: Graph, x: Operand, count: int) -> Tensor:
    """`x * 2^count`, saturated to int32."""
    return g.rescale(x, 1 << count, 0, clamp=INT32)


@dataclass(frozen=True)
class Word:
    """gemmlowp's functions in a signed word with `bits` bits beside the sign: 31, or 15."""

    g: Graph
    bits: int = 31

    @property
    def one(self) -> int:
        return (1 << self.bits) - 1

    def _cut(self, constant: int) -> int:
        """A constant of 31 bits, in this word."""
        return int(nearest(np.float64(constant / (1 << 31 - self.bits))))

    def _times(self, a: Operand, b: Operand, **rest: Any) -> Tensor:
        return self.g.rescale(a, b, self.bits, **rest)

    def exp_of_negative(self, x: Tensor, integer_bits: int) -> Tensor:
        """exp(x) in Q0, for x <= 0: a Taylor series about -1/8, and a factor for each high bit."""
        g, times, quarter_bit = self.g, self._times, self.bits - 2 - integer_bits
        low = g.sub(g.bit_and(x, (1 << quarter_bit) - 1), 1 << quarter_bit)
        t = g.add(g.mul(low, 1 << integer_bits), 1 << self.bits - 3)
        t2 = times(t, t)
        high_terms = g.add(halve(g, times(t2, t2), 2), times(t2, t))
        series = g.add(t, halve(g, g.add(times(high_terms, self._cut(_THIRD)), t2), 1))
        center = self._cut(_EXP_OF_CENTER)
        result = times(series, center, y_zero=center, clamp=(0, self.one))
        quarters = g.sub(low, x)
        for bit, factor in enumerate(_EXP_OF_BIT[: integer_bits + 2], quarter_bit):
            scaled = times(result, self._cut(factor))
            result = g.select(g.bit_and(quarters, 1 << bit), scaled, result)
        if integer_bits > 5:  # no factor is left for 32 and beyond
            result = g.select(g.less(x, -128 << quarter_bit), 0, result)
        return g.select(x, result, self.one)

    def inverse(self, d: Tensor) -> Tensor:
        """1 / d in Q2, for d in [1/2, 1) in Q0: three Newton steps from 48/17 - 32/17 d."""
        g, times, sixteenth = self.g, self._times, 1 << self.bits - 6
        x = times(d, self._cut(-1010580540), y_zero=self._cut(1515870810))
        for _ in range(3):
            product = times(d, x, clamp=(15 * sixteenth, 17 * sixteenth))  # a bound
            x = g.add(x, g.mul(times(x, g.sub(16 * sixteenth, product)), 4))
        return x

    def inverse_of_one_plus(self, x: Tensor) -> Tensor:
        """1 / (1 + x) in Q0, for x in [0, 1) in Q0."""
        return self.g.rescale(self._over_mean_with_one(x), 2, 0, clamp=(0, self.one))

    def _over_mean_with_one(self, x: Tensor) -> Tensor:
        return self.inverse(self.g.rescale(x, 1, 1, x_zero=-self.one))

    def logistic(self, x: Tensor, integer_bits: int) -> Tensor:
        """The logistic function, in Q0."""
        g = self.g
        upper = self.inverse_of_one_plus(self.exp_of_negative(g.sub(0, g.abs(x)), integer_bits))
        either = g.select(g.less(x, 0), g.sub(self.one, upper), upper)
        return g.select(x, either, 1 << self.bits - 1)

    def tanh(self, x: Tensor, integer_bits: int) -> Tensor:
        """tanh in Q0. Read with one more integer bit, the same word is 2x."""
        g, quarter = self.g, 1 << self.bits - 2
        ratio = self._over_mean_with_one(self.exp_of_negative(g.sub(0, g.abs(x)), integer_bits + 1))
        upper = g.rescale(ratio, 4, 0, x_zero=quarter, clamp=(-self.one - 1, self.one))
        return g.mul(upper, g.clamp(x, -1, 1))


def reciprocal(g: Graph, x: Tensor) -> tuple[Tensor, Tensor]:
    """For 0 < x < 2^31 of `n` bits: `2^(n-1) / x` in Q0, and `n`."""
    bits = g.bit_length(x)
    d = g.rescale(x, 1 << 31, bits, rounding="floor", clamp=(1 << 30, ONE))  # a bound
    return g.rescale(Word(g).inverse(d), 2, 0, clamp=(0, ONE)), bits


def inverse_root(g: Graph, x: Tensor) -> tuple[Tensor, Tensor]:
    """1 / sqrt(x) as a multiplier and a shift, for x < 2^31. Anything below 2 counts as 1."""
    usual = g.less(1, x)
    x = g.max(x, 2)
    # Whole pairs of bits bring x into [2^27, 2^29). In Q3, half of that lies in [1/4, 1).
    pairs = g.rescale(g.bit_length(x), 1, 1, rounding="floor")
    d = g.rescale(x, 1 << 27, g.mul(pairs, 2), rounding="floor", clamp=(1 << 26, 1 << 28))
    half = halve(g, d, 1)
    y = g.constant(1 << 28)
    for _ in range(5):
        cube = double(g, times(g, times(g, y, y, clamp=INT32), y), 6)
        y = double(g, g.sub(times(g, y, 3 << 27), times(g, half, cube)), 3)
    y = times(g, y, 1518500250)  # sqrt(1/2)
    left = g.max(g.sub(3, pairs), 0)
    multiplier = g.rescale(y, g.shift_left(1, left), 0, clamp=(0, ONE))
    return g.select(usual, multiplier, ONE), g.add(g.max(pairs, 3), 28)


def log_of_sum(g: Graph, x: Tensor) -> Tensor:
    """ln(x) from Q12 to Q5, for x >= 1.

    x is 2^(n +- 1/4) * r * 2^(1/4) for the r nearest 2^(-1/4), and a Pade quotient takes ln there.
    """
    root_half, fourth_root_half, quarter = 1518500250, 1805811301, 1 << 23
    bits, lower_bits = g.bit_length(x), g.bit_length(times(g, x, root_half))
    above = double(g, times(g, g.rescale(x, 1 << 31, bits, clamp=INT32), root_half), 1)
    below = g.rescale(x, 1 << 31, lower_bits, clamp=INT32)
    r = g.clamp(g.min(above, below), root_half - 2, ONE)  # a bound
    power = g.max(
        g.rescale(bits, 1 << 25, 0, x_zero=20, y_zero=quarter),
        g.rescale(lower_bits, 1 << 25, 0, x_zero=19, y_zero=-quarter),
    )
    p = g.rescale(r, 1, 1, x_zero=-fourth_root_half)
    q = g.rescale(r, 2, 0, x_zero=fourth_root_half)
    q2 = times(g, q, q)
    numerator = g.add(times(g, q, r), times(g, times(g, q, q2), 117049297))
    inner = g.add(q, times(g, q2, 127690142, y_zero=1057819769))
    excess = g.clamp(g.add(times(g, p, inner), times(g, q, 638450708)), 0, ONE)  # a bound
    share = Word(g).inverse_of_one_plus(excess)
    fraction = times(g, halve(g, numerator, 6), share)
    return double(g, g.add(times(g, power, 1488522236), fraction), 1)  # ln 2


def interpolate(g: Graph, x: Tensor, knots: Array, bits: int) -> Tensor:
    """The polyline through `knots`, `2^bits` apart with the middle one at 0, times `2^bits`."""
    heights, first = knots.astype(np.int32), -(len(knots) // 2)
    slopes = np.diff(heights, append=heights[-1:])
    segment = g.rescale(x, 1, bits, rounding="floor")
    rise = g.mul(g.table(segment, slopes, first), g.bit_and(x, (1 << bits) - 1))
    return g.add(g.table(segment, heights << bits, first), rise)
