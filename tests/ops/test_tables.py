import math
from fractions import Fraction

import numpy as np
import pytest

import tessera
from tessera.ops.tables import FUNCTIONS, tabulate

mpmath = pytest.importorskip("mpmath")
special = pytest.importorskip("scipy.special")

PEERS = {
    "sigmoid": special.expit,
    "tanh": np.tanh,
    "gelu": lambda x: x * special.ndtr(x),
    "exp": np.exp,
    "normal_cdf": special.ndtr,
    "laplace_cdf": lambda x: np.where(x < 0, np.exp(x) / 2, 1 - np.exp(-x) / 2),
    "lgamma": special.gammaln,
    "digamma": special.digamma,
}


@pytest.mark.parametrize("name", sorted(set(FUNCTIONS) - {"polygamma"}))
def test_a_named_function_rounds_as_scipys_does(name):
    got = tabulate(
        name, -90, 110, x_scale="1/16", x_zero=10, y_scale=2**-20, y_zero=-7, undefined=5
    )
    values = PEERS[name](np.arange(-100, 101) / 16)
    assert np.array_equal(got, np.where(np.isfinite(values), np.rint(values * 2**20) - 7, 5))


@pytest.mark.parametrize("order", range(7))
def test_polygamma_rounds_as_scipys_does(order):
    got = tabulate("polygamma", 4, 44, x_scale="1/8", y_scale=2**-14, order=order, dtype="int64")
    assert np.array_equal(got, np.rint(special.polygamma(order, np.arange(4, 45) / 8) * 2**14))


@pytest.mark.parametrize("order", range(7))
@pytest.mark.parametrize("first", [-20, -(10**6)])
def test_polygamma_keeps_its_recurrence_on_the_negative_axis(order, first):
    settings = {"x_scale": "1/6", "y_scale": 2**-30, "dtype": "int64", "undefined": 0}
    entries = tabulate("polygamma", first, first + 26, order=order, **settings).tolist()
    for q in (q for q in range(first, first + 21) if q % 6):
        step = (-1) ** order * math.factorial(order) / Fraction(q, 6) ** (order + 1)
        assert abs(entries[q - first + 6] - entries[q - first] - step * 2**30) <= 1


def test_entries_are_right_beyond_the_bits_of_a_double():
    scale = 2**61
    want = math.floor(sum(Fraction(scale, math.factorial(n)) for n in range(40)))
    assert tabulate("exp", 1, 1, y_scale=1 / scale, rounding="floor", dtype="int64")[0] == want
    assert want != int(math.e * scale)


@pytest.mark.parametrize(
    ("rounding", "want"),
    [
        ("floor", [-2, -1, -1, 0, 0, 1, 1]),
        ("trunc", [-1, -1, 0, 0, 0, 1, 1]),
        ("half_up", [-1, -1, 0, 0, 1, 1, 2]),
        ("half_away", [-2, -1, -1, 0, 1, 1, 2]),
        ("half_even", [-2, -1, 0, 0, 0, 1, 2]),
    ],
)
def test_a_tie_that_binary_cannot_hold_rounds_by_its_rule(rounding, want):
    got = tabulate(lambda x: x, -3, 3, x_scale="1/10", y_scale="1/5", rounding=rounding)
    assert got.tolist() == want


def test_exact_values_are_seen_as_exact():
    assert tabulate("sigmoid", 0, 0, y_scale="1/255", rounding="half_up")[0] == 128
    assert tabulate("sigmoid", 0, 0, y_scale="1/253")[0] == 126
    assert tabulate("exp", 0, 0, y_scale="1/3", rounding="floor")[0] == 3
    assert tabulate("lgamma", 1, 2, rounding="floor").tolist() == [0, 0]


@pytest.mark.parametrize("x", [100, 10**9 + 3])
def test_a_tail_below_any_precision_still_decides_the_rounding(x):
    for name in ("sigmoid", "tanh", "normal_cdf", "laplace_cdf"):
        assert tabulate(name, x, x, y_scale=2**-16, rounding="floor")[0] == 2**16 - 1
    assert tabulate("gelu", x | 3, x | 3, y_scale=2)[0] == (x | 3) // 2
    assert tabulate("gelu", -x, -x, rounding="floor")[0] == -1
    assert tabulate("exp", x, x, clamp=(0, 9))[0] == 9


def test_a_near_tie_in_a_callers_function_gets_more_precision():
    assert tabulate(lambda x: x + 0.5 + mpmath.ldexp(1, -100), 0, 0)[0] == 1
    assert tabulate(lambda x: x + 0.5 + mpmath.ldexp(1, -900), 0, 0)[0] == 1
    assert tabulate(mpmath.erf, 20, 20, rounding="floor")[0] == 0


def test_cancellation_in_a_callers_function_gets_more_precision():
    assert tabulate(lambda x: mpmath.erf(x) - 1, 20, 20, rounding="floor")[0] == -1
    assert not tabulate(lambda x: mpmath.sin(mpmath.pi * x), -5, 5, rounding="floor").any()


def test_the_callers_precision_neither_matters_nor_changes():
    want = np.rint(special.erf(np.arange(-8, 9) / 4) * 2**30)
    with mpmath.workprec(10):
        assert np.array_equal(tabulate(mpmath.erf, -8, 8, x_scale=0.25, y_scale=2**-30), want)
        assert mpmath.mp.prec == 10


@pytest.mark.parametrize(
    ("arguments", "settings", "words"),
    [
        (("digamma", -1, 1), {}, "operand_range.*q = -1"),
        ((mpmath.sqrt, -1, 1), {}, "operand_range"),
        ((mpmath.log, 0, 1), {}, "operand_range"),
        ((mpmath.gamma, 0, 1), {}, "operand_range"),
        (("exp", 0, 6), {"dtype": "int8"}, "dtype_overflow.*q = 5"),
        ((math.erf, 1, 1), {}, "compute with mpmath"),
        (("sine", 0, 1), {}, "one of sigmoid"),
        (("polygamma", 1, 1), {}, "needs an order"),
        (("polygamma", 1, 1), {"order": -1}, "order is"),
        (("exp", 1, 0), {}, "from 1 to 0"),
        (("exp", 0.5, 1), {}, "first must"),
        (("exp", 0, 1), {"y_scale": 0}, "y_scale must"),
        (("exp", 0, 1), {"x_scale": math.nan}, "x_scale must"),
        (("exp", 0, 1), {"rounding": "double"}, "rounding is"),
        (("exp", 0, 1), {"clamp": (1, 0)}, "clamp is"),
    ],
)
def test_a_table_that_cannot_be_made_is_refused_by_cause(arguments, settings, words):
    with pytest.raises(tessera.Refusal, match=words):
        tabulate(*arguments, **settings)
