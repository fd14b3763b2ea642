"""Falsification graphs. With `past` of 0 a sum or a value just fits acc32; with 1 it is one past.

Each comes with the input that reaches the bound.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from conformance import Case
from conformance.ops.draft import Draft
from conformance.ops.oracle.terms import held

LOW, HIGH = held("int32")
PLAIN = (1, 1, 1, 1, 0, 0, 0, 0)  # strides, dilations and pads
Built = tuple[int, Any]


def _conv(g: Draft, past: int) -> Built:
    x, w = g.input([1, 2, 2, 2], "uint8"), g.constant(np.full((1, 2, 2, 2), 127), "int8")
    bias = g.constant([HIGH - 8 * 255 * 127 + past], "int32")
    return g.add("conv", [x, w, bias], [0, 0, 1, *PLAIN]), np.full((1, 2, 2, 2), 255)


def _conv_below(g: Draft, past: int) -> Built:
    x, w = g.input([1, 1, 3, 1], "int8"), g.constant(np.full((1, 1, 3, 1), 255), "uint8")
    bias = g.constant([LOW + 3 * 131 * 250 - past], "int32")
    return g.add("conv", [x, w, bias], [3, 5, 1, *PLAIN]), np.full((1, 1, 3, 1), -128)


def _conv_transpose(g: Draft, past: int) -> Built:
    """Two of the four taps meet in an output."""
    x, w = g.input([1, 1, 2, 1], "uint8"), g.constant(np.full((1, 1, 4, 1), 100), "int8")
    bias = g.constant([HIGH - 2 * 25500 + past], "int32")
    geometry = 1, 2, *PLAIN[2:]
    return g.add("conv_transpose", [x, w, bias], [0, 0, 1, *geometry]), np.full((1, 1, 2, 1), 255)


def _matmul(g: Draft, past: int) -> Built:
    x, w = g.input([1, 3], "uint16"), g.constant([[32767], [1], [0]], "int16")
    bias = g.constant([HIGH - 65535 * 32768 + past], "int32")
    return g.add("matmul", [x, w, bias], [0, 0]), [[65535] * 3]


def _partial_sum(g: Draft, past: int) -> Built:
    """The whole sum is small. Only its positive terms together are not."""
    x, w = g.input([1, 3], "int8", (0, 1)), g.constant([[2**30], [2**30 - 1 + past], [0]], "int32")
    return g.add("matmul", [x, w, g.constant([-(2**30)], "int32")], [0, 0]), [[1, 1, 1]]


def _add(g: Draft, past: int) -> Built:
    return g.add("add", [g.input([1], "int8"), g.constant(HIGH - 127 + past)]), [127]


def _sub(g: Draft, past: int) -> Built:
    return g.add("sub", [g.input([1], "int8"), g.constant(HIGH - 127 + past)]), [-128]


def _mul(g: Draft, past: int) -> Built:
    return g.add("mul", [g.input([1], "int16"), g.constant(-65536 if past else 65536)]), [-32768]


def _abs(g: Draft, past: int) -> Built:
    return g.add("abs", [g.input([1], "int32", (-HIGH - past, 0))]), [-HIGH - past]


def _rescale(g: Draft, past: int) -> Built:
    """A tie that rounds up is the one past."""
    x = g.input([1], "int8", (0, 1))
    return g.rescale(x, 2 * HIGH + 1, 1, "half_up" if past else "floor"), [1]


def _pool(g: Draft, past: int) -> Built:
    x = g.input([1, 2, 2, 1], "int32", (0, 2**29 - 1 + past))
    return g.add("pool", [x], [0, 0, 2, 2, *PLAIN]), np.full((1, 2, 2, 1), 2**29 - 1 + past)


def _reduce(g: Draft, past: int) -> Built:
    x = g.input([2, 4], "int32", (0, 2**28 - 1 + past))
    return g.add("reduce", [x], [0, 3]), np.full((2, 4), 2**28 - 1 + past)


def _resize(g: Draft, past: int) -> Built:
    x, grid = g.input([1, 1, 1, 1], "int16", (0, 2047 + past)), (1024, 512, 0) * 2
    return g.add("resize", [x], [1, 0, *grid], None, [1, 2, 2, 1]), [[[[2047 + past]]]]


def _input(g: Draft, past: int) -> Built:
    return g.input([1], "uint32", (0, HIGH + past)), [HIGH + past]


_BUILDERS: tuple[Callable[[Draft, int], Built], ...] = (
    *(_conv, _conv_below, _conv_transpose, _matmul, _partial_sum, _add, _sub, _mul, _abs),
    *(_rescale, _pool, _reduce, _resize, _input),
)


def cases() -> Iterator[tuple[str, str | None, Case]]:
    """Each graph's name, its refusal, and its case."""
    claims = ("fits_acc32", 0, "acc32"), ("past_acc32", 1, "acc32"), ("as_acc64", 1, "acc64")
    for build in _BUILDERS:
        for label, past, profile in claims:
            g = Draft()
            y, x = build(g, past)
            g.profile = profile
            code = "accumulator_overflow" if label == "past_acc32" else None
            yield f"{build.__name__[1:]}_{label}", code, g.case([y], [x])
