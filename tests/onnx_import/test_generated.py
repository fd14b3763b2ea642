"""Generated and outside models against ONNX Runtime, operator by operator."""

import numpy as np
import pytest

import tessera
from conformance import Dice

pytest.importorskip("onnxruntime")

from conformance.onnx_models import answers, integers, networks, operators, recipes
from conformance.onnx_models.writer import SCHEMES

CORPUS = (
    *("cnn_qdq_perchannel", "cnn_qoperator_u8", "decoder_qdq"),
    *("deep_autoencoder", "kws_ref_model", "resnet"),
)


@pytest.mark.parametrize("name", CORPUS)
def test_a_corpus_model_is_within_one_step_at_each_operator(corpus, name):
    path = corpus / "onnx" / f"{name}.onnx"
    model, cases = tessera.load(path), np.load(path.with_suffix(".npz"))
    assert model.certificate.profile == "acc32"
    for x in cases["in0"][:2]:
        _, apart = answers.hold(path.read_bytes(), {model.inputs[0].name: x})
        assert apart < 0.01
    step = model.outputs[0].scale or 1e-6
    for x, want in zip(cases["in0"], cases["out0"], strict=True):
        np.testing.assert_allclose(model.run(x)[0], want, rtol=0, atol=2.01 * step)


@pytest.mark.parametrize("family", operators.FAMILIES)
def test_a_quantised_operator_is_within_one_step(family):
    for seed in range(4):
        net = operators.FAMILIES[family](dice := Dice(family, seed))
        answers.hold(net.quantized(dice.choice(net.schemes)), net.examples)


@pytest.mark.parametrize("scheme", ["qdq-int8", "qdq-uint16", "qoperator-uint8"])
@pytest.mark.parametrize("family", networks.FAMILIES)
def test_a_quantised_network_is_within_one_step_at_each_operator(family, scheme):
    net = networks.FAMILIES[family](Dice(family, list(SCHEMES).index(scheme)))
    kinds, apart = answers.hold(net.quantized(scheme), net.examples)
    assert any(kind.startswith("QLinear") for kind in kinds) == scheme.startswith("qoperator")
    assert apart < 0.1


@pytest.mark.parametrize("family", recipes.FAMILIES)
def test_a_recipe_is_within_one_step(family):
    for seed in range(8):
        net = recipes.FAMILIES[family](dice := Dice(family, seed))
        if not net.is_float:
            answers.hold(net.to_bytes(), net.examples)
        elif seed < 3:
            answers.hold(net.quantized(dice.choice(net.schemes)), net.examples)


@pytest.mark.parametrize("family", integers.FAMILIES)
def test_an_integer_operator_is_exact(family):
    for seed in range(30):
        net = integers.FAMILIES[family](Dice(family, seed))
        assert answers.hold(net.to_bytes(), net.examples)[1] == 0


def test_the_judge_sees_two_steps(monkeypatch):
    net = operators.FAMILIES["gemm"](Dice())
    model, trace = net.quantized("qdq-int16"), tessera.ops.Model.trace

    def spoilt(self, inputs):
        return {k: v ^ 2 if k.startswith("gemm") else v for k, v in trace(self, inputs).items()}

    monkeypatch.setattr(tessera.ops.Model, "trace", spoilt)
    with pytest.raises(Exception, match=r"gemm.*: got -?\d+, want"):
        answers.hold(model, net.examples)


def test_convolutions_fuse_and_the_layout_changes_only_at_the_ends():
    net = networks.mobile(Dice())
    model = tessera.load(net.quantized("qdq-int8"))
    assert model.certificate.profile == "acc32"
    live = [node for node in model.explain() if node.kernel != "unused"]
    assert sum(node.op == "transpose" for node in live) == 1
    for node, after in zip(live, live[1:], strict=False):  # noqa: RUF007
        if node.op == "conv":
            assert (after.op, after.kernel) == ("rescale", node.kernel)


def test_a_chain_of_functions_of_one_byte_tensor_is_one_table():
    net = networks.Net(Dice(), opset=13)
    x = net.Mul(net.input(4, 50), 2.0)
    net.giving(net.Mul(net.Mul(x, net.Add(net.Erf(net.Div(x, 2**0.5)), 1.0)), 0.5))
    model = tessera.load(net.quantized("qdq-int8"))
    assert [node.op for node in model.explain() if node.kernel != "unused"] == ["table"]
