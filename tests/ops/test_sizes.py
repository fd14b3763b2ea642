"""Arithmetic on open sizes gives what arithmetic on their values does."""

import itertools
import operator
import random

import pytest

from tessera.ops import Extent, Size, same_size

T, B = Size(1, [Extent("tokens", 3, 40)]), Size(1, [Extent("batch", 1, 4)])
RUNS = [{"tokens": t, "batch": b} for t, b in itertools.product(range(3, 41), (1, 3, 4))]
OPERATORS = operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod


def values(size):
    return [size.at(run) if isinstance(size, Size) else size for run in RUNS]


def test_a_formula_holds_at_every_value():
    dice, derived = random.Random(1), 0
    for _ in range(150):
        known = [T, B]
        for _ in range(6):
            a, b = dice.choice(known[-2:]), dice.choice([*known, -3, -1, 1, 2, 2, 3, 4, 6])
            a, b = dice.sample((a, b), 2) if dice.random() < 0.2 else (a, b)
            function = dice.choice(OPERATORS)
            if function in OPERATORS[3:] and 0 in values(b):
                continue
            result = function(a, b)
            if isinstance(result, Size) and not result.extents:
                continue
            wanted = list(map(function, values(a), values(b)))
            assert values(result) == wanted, (a, function, b, result)
            if isinstance(result, Size):
                assert result.ends[0] <= min(wanted)
                assert max(wanted) <= result.ends[1]
                derived += any(it.formula for it in result.extents)
                known.append(result)
    assert derived > 200


@pytest.mark.parametrize(
    ("size", "text"),
    [
        (T + 1, "tokens+1"),
        (2 * T + 2, "2*(tokens+1)"),
        (((T + 1) // 2 + 1) // 2, "(tokens+3)//4"),
        (B * T + B, "(tokens+1)*batch"),
        (8 * T // 4, "2*tokens"),
        (T - T // 2, "(tokens+1)//2"),
        (T + 1 - 1, "tokens"),
        ((T + 3) // 2 - (T + 1) // 2, "1"),
        ((T + 23) // 64 + 2, "2"),
        (6 * T % 3, "0"),
    ],
)
def test_equal_sizes_have_one_formula(size, text):
    assert repr(size) == text


def test_a_sum_of_two_extents_equals_nothing():
    assert not same_size(T + B, T + B)
    assert not same_size(T + B, 44)
