"""Generated models of one operator against TFLite Micro, or LiteRT where that has no kernel."""

import os

import numpy as np
import pytest

import tessera
from conformance.tflite_models import FAMILIES, oracles
from conformance.tflite_models.writer import Operator, Tensor, chain, constant, write
from tessera.importers.tflite import _rules

pytest.importorskip("tflite_micro")
pytest.importorskip("ai_edge_litert")

SEEDS = 4


@pytest.mark.parametrize("family", FAMILIES, ids=str)
def test_an_operator_gives_its_oracles_bytes(family):
    if family.needs_pinned_litert and not os.environ.get(oracles.PINNED_PYTHON):
        pytest.skip(f"litert-1.2.0: {oracles.PINNED_PYTHON} names no Python that has it")
    for seed in range(SEEDS):
        case = family.case(seed)
        model = tessera.load(case.model, threads=1)
        if "8" in family.dtype and not family.kind.startswith("LSTM"):  # layer norm sums in 64 bits
            assert model.certificate.profile == "acc32"
        expected = oracles.ORACLES[family.oracle](case.judged, case.steps)
        for inputs, wanted in zip(case.steps, expected, strict=True):
            for output, want in zip(model.run(*inputs), wanted, strict=True):
                np.testing.assert_array_equal(output, want, f"seed {seed}", strict=True)


def test_every_rule_has_a_family():
    of_constants = {"RANGE", "BROADCAST_ARGS"}  # test_shapes.py has these
    assert {family.kind for family in FAMILIES} | of_constants >= set(_rules.RULES)


@pytest.mark.parametrize("kind", ["LOGISTIC", "TANH"])
@pytest.mark.parametrize("scale", [2**-12, 2**-11, 7.3e-4, 1.9e-5])
def test_an_int16_sigmoid_is_right_on_every_value(kind, scale):
    x, y = Tensor((1, 65536), "int16", scale), Tensor((1, 65536), "int16", 2**-15)
    model = write(chain(Operator(kind, [x], [y])))
    every = np.arange(-32768, 32768, dtype=np.int16)[None]
    ((want,),) = oracles.micro(model, [[every]])
    np.testing.assert_array_equal(tessera.load(model).run(every)[0], want)


@pytest.mark.parametrize("kind", ["FULLY_CONNECTED", "BATCH_MATMUL", "MUL"])
def test_int8_scales_combine_in_float64(kind):
    """In each triple, a float32 product puts 120 * 120 on the other side of a tie."""
    for a, b, c in [(0.06459722, 0.07565469, 0.35100615), (0.05892625, 0.09415652, 0.39849624)]:
        x, y = Tensor((1, 1), "int8", a, -128), Tensor((1, 1), "int8", c, -128)
        table = {"FULLY_CONNECTED": "FullyConnected", "BATCH_MATMUL": "BatchMatMul", "MUL": "Mul"}
        model = write(chain(Operator(kind, [x, constant([[120]], "int8", b)], [y], table[kind])))
        inputs = [np.array([[-8]], np.int8)]
        assert tessera.load(model).run(*inputs) == oracles.micro(model, [inputs])[0]
