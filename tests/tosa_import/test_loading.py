"""Shapes, cuts, variables, what TOSA leaves undefined, refusals and broken files."""

import numpy as np
import pytest

import tessera
from conformance import Dice

pytest.importorskip("tosa_tools")

from conformance.tosa_models import families
from conformance.tosa_models.writer import TosaGraph, ts

MOST = 2**31 - 1


def refused(code, *arguments, **options):
    with pytest.raises(tessera.Refusal) as refusal:
        tessera.load(*arguments, **options)
    assert refusal.value.code == code, refusal.value
    return refusal.value.message


@pytest.mark.parametrize(
    ("kind", "a", "b", "want"),
    [
        ("ADD", MOST, 1, MOST),
        ("SUB", -MOST, 5, -MOST - 1),
        ("INTDIV", 5, 0, 0),
        ("INTDIV", -MOST - 1, -1, MOST),
        ("LOGICAL_RIGHT_SHIFT", -1, 40, 1),
    ],
)
def test_what_tosa_leaves_unpredictable_has_one_answer(kind, a, b, want):
    block = TosaGraph()
    operands = [block.given("int32", np.array([value], np.int32)) for value in (a, b)]
    model = tessera.load(block.to_bytes(block.add(kind, operands, "int32", [1])))
    assert model.run(*block.examples)[0].tolist() == [want]


def test_a_sum_that_int32_cannot_hold_is_refused():
    b, taps = TosaGraph(), 2**17
    operands = [b.input("int8", [1, 1, taps]), b.input("int8", [1, taps, 1])]
    zeros = [b.constant("int8", [0]) for _ in range(2)]
    refused(
        "accumulator_overflow", b.to_bytes(b.add("MATMUL", operands + zeros, "int32", [1, 1, 1]))
    )


def test_an_open_batch_is_one_unless_shapes_says_otherwise():
    b = TosaGraph()
    x = b.given("int8", np.arange(18, dtype=np.int8).reshape(3, 2, 3), [-1, 2, 3])
    batch, rows = (b.add("DIM", [x], "shape", [1], axis) for axis in (0, 1))
    count = b.add("MUL_SHAPE", [batch, rows], "shape", [1])
    shape = b.add("CONCAT_SHAPE", [count, b.constant("shape", [3])], "shape", [2])
    data = b.to_bytes(b.add("RESHAPE", [x, shape], "int8", [-1, 3]))
    assert tessera.load(data).outputs[0].shape == (2, 3)
    (result,) = tessera.load(data, shapes={x.name: (3, 2, 3)}).run(*b.examples)
    np.testing.assert_array_equal(result, b.examples[0].reshape(6, 3))
    assert "[3, 2, 4]" in refused("shape_mismatch", data, shapes={x.name: (3, 2, 4)})


def test_a_variable_is_the_sessions_state():
    b = TosaGraph()
    total = b.tensor("int32", [2], np.array([10, 20], np.int32), variable=True, variable_name="sum")
    before = b.add("VARIABLE_READ", [total], "int32", [2])
    after = b.add("ADD", [before, b.given("int32", np.array([1, 2], np.int32))], "int32", [2])
    b.into(total, "VARIABLE_WRITE", [after])
    model = tessera.load(b.to_bytes(before))
    assert [model.run(*b.examples)[0].tolist() for _ in range(3)] == [[10, 20], [11, 22], [12, 24]]
    model.reset()
    assert model.run(*b.examples)[0].tolist() == [10, 20]


def test_one_refusal_lists_every_offence_and_a_cut_that_runs():
    b = TosaGraph()
    kept = b.add("BITWISE_NOT", [b.input("int8", [4])], "int8", [4])
    floats = b.add("EXP", [b.add("CAST", [kept], "fp32", [4], False)], "fp32", [4])
    custom = b.add("CUSTOM", [kept], "int8", [4], "sparkle", "acme", [])
    data = b.to_bytes(floats, custom)
    message = refused("unsupported_operator", data)
    for part in ("CAST: it computes in fp32", "EXP: ", "CUSTOM: ", f'outputs=["{kept.name}"]'):
        assert part in message
    model = tessera.load(data, outputs=[kept.name])
    np.testing.assert_array_equal(model.trace(*b.examples)[kept.name], ~b.examples[0])
    refused("invalid_argument", data, outputs=["nowhere"])


def test_a_result_that_is_not_as_declared_is_malformed():
    b = TosaGraph()
    data = b.to_bytes(
        b.add("ARGMAX", [b.input("int8", [4, 3])], "int32", [4], 0, ts.NanPropagationMode.IGNORE)
    )
    assert "int32[3], not int32[4]" in refused("model_malformed", data)


def test_a_truncated_file_is_refused():
    data, _ = families.case("CONV2D", Dice())
    for size in range(8, len(data) - 8, 7):
        refused("model_malformed", data[:size])


@pytest.mark.parametrize("kind", ["CONV2D", "RESCALE", "AVG_POOL2D"])
def test_a_corrupt_file_is_refused_or_loads(kind):
    dice, codes = Dice("corrupt"), set()
    whole, _ = families.case(kind, dice)
    for _ in range(200):
        data = bytearray(whole)
        data[dice.between(8, len(data) - 1)] = dice.between(0, 255)
        try:
            tessera.load(data, threads=1)
        except tessera.Refusal as refusal:
            codes.add(refusal.code)
    assert "model_malformed" in codes
