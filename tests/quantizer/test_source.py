"""Reading a model: what is recognised, and that both forms compute what ONNX Runtime does."""

import math
from collections import Counter

import numpy as np
import onnx
import pytest

import tessera
from conformance import Dice
from conformance.float_models import forms, networks, oracle, spellings
from conformance.onnx_models.writer import Net
from tessera._quantizer.evaluate import evaluate
from tessera._quantizer.source import read

MOVES = {"Reshape", "Transpose", "Shape", "Gather", "Concat", "Unsqueeze", "Squeeze"}


def held(data, inputs, twin=None, within=1e-5):
    """The canonical form, once both forms have given what ONNX Runtime gives."""
    source, wanted = read(data), oracle.results(twin or data, [inputs])
    for body in source:
        got = evaluate(body, inputs)[body.outputs[0]]
        assert got.shape == wanted[0].shape
        assert oracle.error([got], wanted) < within
    return source.canonical


def canonical(n, *outputs):
    return held(n.giving(*outputs).to_bytes(), n.examples)


def kinds(body):
    names = (node.kind.removeprefix("tessera.") for node in body.nodes)
    return Counter(name for name in names if name not in MOVES)


def rows(n, width=8):
    return n.given(n.floats(2, 5, width) * 2 + 1, ["batch", "tokens", width])


@pytest.mark.parametrize("name", spellings.NORMS)
def test_a_norm_is_one_node_however_it_is_spelt(name):
    n = Net()
    body = canonical(n, spellings.NORMS[name](n, rows(n), n.floats(8), n.floats(8)))
    assert [node.kind for node in body.nodes] == ["tessera.Norm"]


def test_a_norm_across_channels_is_found():
    n = Net()
    centred = n.Sub(x := n.input(2, 6, 3, 3), n.ReduceMean(x, [1]))
    spread = n.Sqrt(n.Add(n.ReduceMean(n.Pow(centred, 2.0), [1]), 0.1))
    assert kinds(canonical(n, n.Mul(n.Div(centred, spread), n.floats(6, 1, 1)))) == {"Norm": 1}


@pytest.mark.parametrize("case", ["other mean", "other axis", "dropped axis", "epsilon outside"])
def test_what_only_resembles_a_norm_keeps_its_value(case):
    n = Net()
    x = n.input(4, 4, 4)
    mean = n.ReduceMean(x, [1 if case == "other axis" else 2], keepdims=int(case != "dropped axis"))
    centred = n.Sub(x, mean)
    variance = n.ReduceMean(n.Mul(centred, centred), [2])
    spread = n.Add(n.Sqrt(variance), 0.5) if case == "epsilon outside" else n.Sqrt(variance)
    canonical(n, n.Div(n.Sub(x, n.Mul(mean, 2.0)) if case == "other mean" else centred, spread))


@pytest.mark.parametrize("name", spellings.ACTIVATIONS)
def test_an_activation_is_one_node_however_it_is_spelt(name):
    n = Net()
    (node,) = canonical(n, spellings.ACTIVATIONS[name](n, rows(n))).nodes
    wanted = {"relu": "Relu", "hard": "HardSwish"}.get(name.split()[0], name.split()[0])
    assert node.attributes.get("name", node.kind) == wanted


def test_the_gelu_of_keras_is_found():
    n, twin = Net(), Net()
    x = rows(n)
    tail = n.node("Erfc", n.Mul(n.Neg(x), 0.5**0.5))
    data = n.giving(n.Mul(n.Mul(0.5, x), tail)).to_bytes()
    body = held(data, n.examples, twin.giving(twin.Gelu(rows(twin))).to_bytes())
    assert kinds(body) == {"Activate": 1}


def test_what_only_resembles_an_activation_is_left():
    n = Net()
    x = rows(n)
    clipped = n.Mul(n.Clip(x, None, 100.0), n.Sigmoid(x))
    body = canonical(n, n.Add(clipped, n.Mul(x, n.Sigmoid(n.Mul(x, 1.05)))))
    assert "Activate" not in kinds(body)


@pytest.mark.parametrize("name", spellings.DENSES)
def test_a_dense_layer_is_one_node_however_it_is_spelt(name):
    n = Net()
    body = canonical(n, spellings.DENSES[name](n, rows(n), n.floats(8, 6), n.floats(6)))
    assert [node.kind for node in body.nodes] == ["tessera.Linear"]


def test_gemm_keeps_its_factors_and_weights_may_come_first():
    n = Net()
    x = n.Gemm(n.input(4, 3), n.floats(4, 5), n.floats(1, 5), transA=1, alpha=0.5, beta=3.0)
    assert kinds(canonical(n, n.MatMul(n.floats(2, 3), x))) == {"Linear": 2}


def test_a_scale_is_not_folded_into_a_layer_that_another_node_reads():
    n = Net()
    y = n.MatMul(rows(n), n.floats(8, 6))
    assert kinds(canonical(n, n.Add(n.Mul(y, n.floats(6)), y))) == {"Linear": 1, "Mul": 1, "Add": 1}


@pytest.mark.parametrize("kind", ["Conv", "ConvTranspose"])
def test_batch_norms_and_scales_fold_into_a_convolution(kind):
    n = Net()
    x = n.input(1, 4, 5, 5)
    x = n.Pad(x, [0, 0, 1, 0, 0, 0, 2, 1]) if kind == "Conv" else x
    x = n.node(kind, x, n.floats(4, 2, 3, 3), n.floats(4), group=2, pads=[0, 1, 0, 0])
    x = n.BatchNormalization(x, n.floats(4), n.floats(4), n.floats(4), n.floats(4) ** 2 + 1)
    y = n.Add(n.Mul(n.Transpose(x, perm=[0, 2, 3, 1]), n.floats(4)), 2.0)
    assert kinds(canonical(n, y)) == {kind: 1}


def heads(n):
    shapes = ["batch", 3, "tokens", 4], ["batch", 3, 4, "tokens"], ["batch", 3, "tokens", 4]
    sizes = {"batch": 2, "tokens": 5}
    tensors = [n.given(n.floats(*(sizes.get(it, it) for it in one)), one) for one in shapes]
    kept = n.given(np.array([[1] * 5, [1, 1, 1, 0, 0]]), ["batch", "tokens"])
    return *tensors, n.Unsqueeze(kept, [1, 2])


@pytest.mark.parametrize("name", spellings.MASKS)
def test_attention_is_found_under_each_mask(name):
    n = Net()
    q, k, v, kept = heads(n)
    scores = n.Mul(spellings.MASKS[name](n, n.MatMul(n.Div(q, 3.0), k), kept), 0.75)
    weights = n.Softmax(n.Add(n.floats(3, 1, 1), scores))
    found = kinds(canonical(n, n.MatMul(n.Where(n.IsNaN(weights), 0.0, weights), v)))
    assert found["Attention"] == 1 and not found["MatMul"] + found["Softmax"]


@pytest.mark.parametrize("is_masked", [True, False])
def test_attention_with_its_heads_folded_into_the_batch_is_unfolded(is_masked):
    n = Net()
    q, k, v, kept = heads(n)

    def folded(x):
        return n.Reshape(x, n.Concat([-1], n.Shape(x, start=2), axis=0))

    square = n.Concat(n.Shape(q, end=3), n.Shape(k, start=3), axis=0)
    scores = n.MatMul(folded(q), folded(k))
    if is_masked:
        scores = spellings.MASKS["filled"](n, n.Reshape(scores, square), kept)
    flat = n.Concat([-1], n.Shape(q, start=2, end=3), n.Shape(k, start=3), axis=0)
    y = n.Reshape(n.MatMul(n.Softmax(n.Reshape(scores, flat)), folded(v)), n.Shape(v))
    (attention,) = (it for it in canonical(n, y).nodes if it.kind == "tessera.Attention")
    assert attention.inputs[:3] == (q, k, v)


def test_a_masked_query_gets_the_mean_of_the_values_as_it_does_in_float():
    n = Net()
    q, k, v, kept = heads(n)
    both = n.Mul(kept, n.Transpose(kept, perm=[0, 1, 3, 2]))
    scores = n.Where(n.Cast(both, to=9), n.MatMul(q, k), -3e38)
    data = n.giving(n.MatMul(n.Softmax(scores), v)).to_bytes()
    got = tessera.quantize(data, [n.examples]).run(n.examples)
    assert oracle.error(got, oracle.results(data, [n.examples])) < 0.03


def test_attention_of_one_head_takes_an_open_batch():
    n = Net()
    x = rows(n)
    data = n.giving(n.MatMul(n.Softmax(n.MatMul(x, n.Transpose(x, perm=[0, 2, 1]))), x)).to_bytes()
    got = tessera.quantize(data, [n.examples], {x: (range(1, 4), range(1, 9), 8)}).run(n.examples)
    assert oracle.error(got, oracle.results(data, [n.examples])) < 0.03


def test_attention_with_its_keys_first_is_turned():
    n = Net()
    q, k, v, _ = heads(n)
    k, q = (n.Transpose(x, perm=[0, 1, 3, 2]) for x in (k, q))
    weights = n.Softmax(n.Add(n.Mul(n.MatMul(k, q), 0.5), n.floats(5)), axis=2)
    y = n.MatMul(n.Transpose(weights, perm=[0, 1, 3, 2]), v)
    assert [node.kind for node in canonical(n, y).nodes] == ["tessera.Attention"]


@pytest.mark.parametrize("case", ["other axis", "shallow fill", "zeros of its own"])
def test_what_only_resembles_attention_is_left(case):
    n = Net()
    q, k, v, kept = heads(n)
    scores, hidden = n.MatMul(q, k), n.Equal(kept, 0)
    scores = n.Where(hidden, -2.0, scores) if case == "shallow fill" else scores
    weights = n.Softmax(scores, axis=2 if case == "other axis" else 3)
    weights = n.Where(hidden, 0.0, weights) if case == "zeros of its own" else weights
    assert "Attention" not in kinds(canonical(n, n.MatMul(weights, v)))


def _runtime_attention(n):
    x, lengths = rows(n), n.given(np.array([5, 3], np.int32), ["batch"])
    settings = {"num_heads": 2, "unidirectional": 1}
    x = n.node("com.microsoft.Attention", x, n.floats(8, 24) / 3, n.floats(24), lengths, **settings)
    x = n.node("com.microsoft.BiasGelu", x, n.floats(8))
    return n.node("com.microsoft.SkipLayerNormalization", x, "x0", *n.floats(3, 8))


def _multi_head(n):
    x, kept = rows(n), n.given(np.array([[1] * 5, [1, 0, 1, 0, 0]], np.int32))
    return n.node("com.microsoft.MultiHeadAttention", x, x, x, n.floats(24), kept, num_heads=2)


def _standard_attention(n):
    q, k = rows(n, 16), rows(n)
    places = n.given(np.tile(np.arange(5), (2, 1)))
    q = n.RotaryEmbedding(q, n.floats(9, 2), n.floats(9, 2), places, num_heads=4)
    return n.Attention(q, k, k, q_num_heads=4, kv_num_heads=2, is_causal=1)


@pytest.mark.parametrize("build", [_runtime_attention, _multi_head, _standard_attention])
def test_fused_operators_are_spelt_out(build):
    n = Net(opset=23)
    found = kinds(canonical(n, build(n)))
    assert found["Attention"] == 1 and not any("." in kind for kind in found)


@pytest.mark.parametrize(
    ("family", "form"),
    [("encoder", "float16"), ("convolutional", "dynamic"), ("perceptron", "weight-only")],
)
def test_other_forms_come_to_the_same_layers(family, form):
    network = networks.draw(family, Dice(family))
    data, twin = forms.FORMS[form](network.n.to_bytes())
    assert kinds(held(data, network.drawn(3), twin, 1e-3)) == kinds(read(twin).canonical)


@pytest.mark.parametrize("bits", [4, 8])
def test_weights_in_blocks_are_unpacked(bits):
    n = Net()
    packed, zeros = (n.dice.array(it, np.uint8) for it in ((6, 3, 2 * bits), (6, bits // 4 + 1)))
    operands = rows(n, 40), packed, n.floats(18), zeros
    y = n.node("com.microsoft.MatMulNBits", *operands, K=40, N=6, bits=bits, block_size=16)
    assert kinds(canonical(n, y)) == {"Linear": 1}


@pytest.mark.parametrize("scheme", ["qdq-uint8", "qoperator-uint8"])
def test_a_relu_that_a_quantiser_dropped_comes_back(scheme):
    n = Net()
    x = n.Relu(n.Conv(n.input(1, 3, 6, 6), n.weights(8, 3, 3, 3), n.floats(8)))
    n.giving(n.MatMul(n.Flatten(n.MaxPool(x, kernel_shape=[2, 2])), n.weights(72, 16)))
    data = n.quantized(scheme)
    assert "Relu" not in [node.op_type for node in onnx.load_from_string(data).graph.node]
    found = kinds(held(data, n.examples, n.to_bytes(), 0.02))
    assert found == {"Conv": 1, "Clip": 1, "MaxPool": 1, "Flatten": 1, "Linear": 1}


@pytest.mark.parametrize("kind", ["ReduceLogSum", "ReduceLogSumExp"])
def test_the_logarithm_of_a_sum_is_quantised(kind):
    n = Net()
    n.giving(n.node(kind, n.Abs(rows(n)), [-1], keepdims=0))
    got = tessera.quantize(n.proto(), [n.examples]).run(n.examples)
    assert oracle.error(got, oracle.results(n.to_bytes(), [n.examples])) < 0.01


@pytest.mark.parametrize("axis", [0, -1])
def test_one_hot_is_spelt_out(axis):
    n = Net()
    y = n.OneHot(n.given(np.array([[0, 3, -1], [9, -4, 2]])), 4, np.float32([0.5, 2]), axis=axis)
    assert "OneHot" not in kinds(canonical(n, y))


def test_a_branch_on_a_fixed_size_is_taken():
    n, then, otherwise = Net(), Net(), Net()
    x = rows(n)
    branches = {
        "then_branch": then.giving(then.Relu(x)).proto().graph,
        "else_branch": otherwise.giving(otherwise.Neg(x)).proto().graph,
    }
    y = n.If(n.Equal(n.Gather(n.Shape(x), 2), 8), **branches)
    assert kinds(canonical(n, y)) == {"Relu": 1}


def test_outputs_keep_their_names_when_they_are_inputs_or_each_other():
    n = Net()
    x = rows(n)
    names = [n.Identity(x), n.Relu(x), n.Relu(x), n.Cast(n.Relu(x), to=1)]
    got = evaluate(read(n.giving(*names).to_bytes()).canonical, n.examples)
    assert list(got) == names
    assert [(got[name] < 0).any() for name in names] == [True, False, False, False]


@pytest.mark.parametrize(("value", "word"), [(math.nan, "NaN"), (-math.inf, "an infinity")])
def test_weights_that_are_no_numbers_are_refused_with_their_place(value, word):
    n = Net()
    weights = n.floats(8, 6)
    weights[7, 2] = value
    with pytest.raises(tessera.Refusal) as caught:
        tessera.quantize(n.giving(n.MatMul(rows(n), weights)).to_bytes())
    assert f'"c0", which MatMul "matmul0_0" reads, has {word} at [7, 2]' in caught.value.message


@pytest.mark.parametrize("kind", ["Hardmax", "Tanh"])
@pytest.mark.parametrize("shapes", [None, {"x0": (1, 5, 8)}])
def test_every_refusal_of_a_float_model_points_to_the_quantiser(kind, shapes):
    n = Net()
    for data in forms.float16(n.giving(n.node(kind, rows(n))).to_bytes()):
        with pytest.raises(tessera.Refusal, match="tessera quantize"):
            tessera.load(data, shapes=shapes)
