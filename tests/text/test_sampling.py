"""The rules SAMPLE-1 to SAMPLE-6."""

import itertools
from collections import Counter

import numpy as np
import pytest

import tessera
from conformance import Dice
from conformance.text_models import oracle
from tessera.text._sampling import Sampler

UNIT = 2**-16


def picks(logits, count, temperature=1, top_k=None, top_p=1, seed=0):
    sampler = Sampler(UNIT, temperature, top_k, top_p, seed)
    integers = np.rint(np.array(logits) / UNIT).astype(np.int32)
    return [sampler.pick(integers, step) for step in range(count)]


def test_every_setting_gives_the_oracles_token():
    temperatures = (0, 5e-324, 1e-7, 0.01, 0.8, 3, 1e6, 1e300)
    settings = itertools.product(temperatures, (None, 1, 7, 9999), (0, 0.3, 0.999, 1), (2, 18, 31))
    for index, (temperature, top_k, top_p, bits) in enumerate(settings):
        dice = Dice("sampling", index)
        logits = dice.array([dice.choice((1, 9, 256, 600))], "int32", -(2**bits), 2**bits - 1)
        given = temperature, top_k, top_p, dice.edgy(0, 2**64 - 1)
        want = oracle.pick(logits.tolist(), UNIT, index, *given)
        assert Sampler(UNIT, *given).pick(logits, index) == want, index


def test_a_weight_is_a_power_of_two():
    for level in range(0, 20_000, 37):
        assert oracle.weight(level) == pytest.approx(2 ** (32 - level / 1024), rel=1e-7, abs=1)


@pytest.mark.parametrize("temperature", [0.5, 2])
def test_tokens_come_as_often_as_the_softmax_says(temperature):
    logits, count = np.array([0, 1, -1, 2, 0.5]), 4000
    want = np.exp(logits / temperature) / np.exp(logits / temperature).sum()
    seen = np.bincount(picks(logits, count, temperature), minlength=5) / count
    assert (abs(seen - want) < 4 * np.sqrt(want * (1 - want) / count)).all()


def test_top_k_and_top_p_keep_the_likeliest_and_the_least_id_among_equals():
    logits = np.log([0.1, 0.2, 0.4, 0.2, 0.1])
    assert set(picks(logits, 200, top_k=2)) == {1, 2}
    assert set(picks(logits, 200, top_p=0.7)) == {1, 2, 3}
    assert set(picks(logits, 200, top_k=3, top_p=0.7)) == {1, 2}
    assert Counter(picks([3, 5, 5], 9, temperature=0)) == {1: 9}


def test_the_seed_decides():
    assert picks([0] * 99, 9, seed=1) == picks([0] * 99, 9, seed=1) != picks([0] * 99, 9, seed=2)


@pytest.mark.parametrize(
    "wrong",
    [
        *({"temperature": it} for it in (-1, float("nan"), float("inf"), "1", None, 10**400)),
        *({"top_k": -1}, {"top_k": 1.5}, {"top_p": 1.5}, {"top_p": -0.1}),
        *({"seed": it} for it in (-1, 2**64, 0.5, None)),
    ],
    ids=lambda it: str(it)[:24],
)
def test_a_bad_setting_is_refused_by_name(wrong):
    with pytest.raises(tessera.Refusal, match=f"invalid_argument: {next(iter(wrong))} must be"):
        picks([0], 1, **wrong)
