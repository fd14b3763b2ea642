import numpy as np
import pytest

import tessera
from tessera.ops import Graph


def refusal(g, profile=None):
    with pytest.raises(tessera.Refusal) as raised:
        g.build(profile)
    return raised.value


def test_each_end_of_a_channel_is_reached_by_some_input():
    rng, g = np.random.default_rng(0), Graph()
    weights, bias = rng.integers(-127, 128, (9, 4)), rng.integers(-999, 999, 4)
    g.output("y", g.matmul(g.input("x", (1, 9), "int8", (-5, 100)), weights, bias, a_zero=3))
    model = g.build()
    for channel, (low, high) in enumerate(model.nodes[-1].channel_ranges):
        rising = weights[:, channel] > 0
        assert model.run(np.where(rising, 100, -5).astype(np.int8))[0][0, channel] == high
        assert model.run(np.where(rising, -5, 100).astype(np.int8))[0][0, channel] == low


def test_partial_sums_count_although_the_total_is_small():
    g = Graph()
    x = g.input("x", (1, 4), "int32", (2**30, 2**30))
    g.output("y", g.matmul(x, [[1], [1], [-1], [-1]], name="cancel"))
    model = g.build()
    assert model.outputs[0].range == (0, 0)
    assert model.certificate.profile == "acc64"
    assert 'matmul "cancel" can reach 2,147,483,648' in refusal(g, "acc32").message


def test_channels_are_bounded_apart():
    g = Graph()
    wide = g.mul(g.input("x", (1, 2), "uint8"), [1, 2**20])
    g.output("y", g.matmul(wide, [[2**20], [1]]))
    assert g.build().certificate.profile == "acc32"


def test_a_transposed_convolution_sums_only_the_taps_that_meet():
    g = Graph()
    x = g.input("x", (1, 3, 3, 1), "uint8")
    g.output("y", g.conv_transpose(x, np.ones((1, 4, 4, 1), np.int8), stride=2))
    assert g.build().outputs[0].range == (0, 4 * 255)


@pytest.mark.parametrize(
    ("build", "code"),
    [
        (lambda g, x: g.mul(g.mul(x, x), x), "accumulator_overflow"),
        (lambda g, x: g.rescale(x, 2**40, 40), "accumulator_overflow"),
        (lambda g, x: g.add(x, 1, dtype="int32"), "accumulator_overflow"),
        (lambda g, x: g.clamp(x, 0, 128, dtype="int8"), "dtype_overflow"),
        (lambda g, x: g.div(1, x), "operand_range"),
        (lambda g, x: g.shift_left(1, g.clamp(x, 0, 63)), "operand_range"),
        (lambda g, x: g.table(g.clamp(x, 0, 3), [1, 2, 3]), "operand_range"),
        (lambda g, x: g.gather([1, 2, 3], g.clamp(x, -1, 2)), "operand_range"),
    ],
)
def test_what_could_wrap_or_stray_is_refused_by_name(build, code):
    g = Graph()
    g.output("culprit", build(g, g.input("x", (2,), "int32")))
    error = refusal(g)
    assert error.code == code
    assert '"culprit"' in error.message


def test_a_state_must_stay_in_its_range():
    g = Graph()
    count = g.state("count", (1,), "int8", (0, 9))
    g.update(count, g.add(count, 1))
    g.output("y", count)
    assert refusal(g).code == "state_range"


@pytest.mark.parametrize(
    ("shape", "limit"),
    [((1,) * 9, "TSR_MAX_RANK"), ((2**16, 2**15), "TSR_MAX_ELEMENTS"), ((2**30,), "workspace")],
)
def test_a_limit_is_refused_by_name(shape, limit):
    g = Graph()
    g.output("y", g.add(g.input("x", shape, "int8"), 1))
    error = refusal(g)
    assert error.code == "limit_exceeded"
    assert limit in error.message
