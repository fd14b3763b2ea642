"""Networks on grids that samples fix: each rule, the search, and the report."""

import os
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import tessera
from tessera._quantizer import search
from tessera._quantizer.calibrated import Calibration, weights
from tessera._quantizer.driver import quantized
from tessera._quantizer.lower import lower
from tessera._quantizer.search import Choice
from tessera.importers import options_of
from tessera.ops import Graph, PoorQuality
from tests.quantizer.canonical import Net, normal, relative

WIDTH = 8
UNEVEN = np.geomspace(0.01, 10, WIDTH)


def picture(seed, items=1):
    return normal(items, 3, 12, 12, seed=seed) + normal(items, 3, 1, 1, seed=seed + 999)


def pictures(count=12, start=0):
    return [{"x": picture(seed)} for seed in range(start, start + count)]


def conv(net, x, size=3, channels=WIDTH, filters=WIDTH, gains=1.0, undone=1.0, **attributes):
    """Each filter is multiplied by its gain, and each channel that is read divided by `undone`."""
    kernel = net.weights(filters, channels // attributes.get("group", 1), size, size) * 1.4
    kernel = kernel * np.reshape(gains, (-1, 1, 1, 1)) / np.reshape(undone, (-1, 1, 1))
    bias = net.rng.normal(size=filters) * 0.2 * gains
    return net("Conv", x, kernel, bias, pads=[size // 2] * 4, **attributes)


def stem(net, **options):
    return conv(net, "x", channels=3, **options)


def residual(net):
    x = net("MaxPool", net("Relu", stem(net)), kernel_shape=[2, 2], strides=[2, 2])
    for _ in range(2):
        x = net("Relu", net("Add", x, conv(net, net("Relu", conv(net, x)), 1)))
    return net.linear(net("Flatten", net("GlobalAveragePool", x)), WIDTH, 40)


def inverted(net):
    x = stem(net)
    inner = net("Clip", conv(net, x, 1, gains=UNEVEN), 0.0, 6.0)
    inner = net("Clip", conv(net, inner, group=WIDTH), -1.0, 2.0)
    return conv(net, net("Add", x, conv(net, inner, 1)), 1)


def excited(net):
    x = net("tessera.Activate", stem(net), name="silu")
    gate = conv(net, net("Relu", conv(net, net("ReduceMean", x, [2, 3]), 1)), 1)
    x = conv(net, net("Mul", x, net("HardSigmoid", gate)), 1)
    spelt = net("Div", net("Mul", x, net("Clip", net("Add", x, 3.0), 0.0, 6.0)), 6.0)
    return conv(net, spelt, strides=[2, 2])


def u_net(net):
    top = net("Relu", stem(net, gains=UNEVEN))
    low = net("AveragePool", top, kernel_shape=[2, 2], strides=[2, 2])
    low = net("LeakyRelu", conv(net, low, undone=UNEVEN))
    up = net("ConvTranspose", low, net.weights(WIDTH, 4, 2, 2), strides=[2, 2], group=2)
    wide = net("Resize", low, "", [1.0, 1, 2, 2], mode="linear")
    joined = net("Concat", up, top, wide, axis=1)
    undone = np.concatenate([np.ones(WIDTH), UNEVEN, np.ones(WIDTH)])
    return net("Sigmoid", conv(net, joined, channels=3 * WIDTH, undone=undone))


def shuffled(net):
    x = net("PRelu", stem(net), net.rng.random((WIDTH, 1, 1)))
    x = net("Transpose", net("Reshape", x, [0, 2, 4, 12, 12]), perm=[0, 2, 1, 3, 4])
    x = net("Pad", net("Reshape", x, [0, WIDTH, 12, 12]), [0, 0, 1, 1, 0, 0, 1, 1], mode="reflect")
    return conv(net, net("Slice", x, [2], [6], [1]), channels=4)


def normed(net):
    x = stem(net)
    rows = net.norm(net("Transpose", conv(net, x, group=WIDTH), perm=[0, 2, 3, 1]), WIDTH)
    rows = net.linear(net("tessera.Activate", net.linear(rows, WIDTH, 32), name="gelu"), 32, WIDTH)
    x = net("Add", x, net("Transpose", rows, perm=[0, 3, 1, 2]))
    x = net("InstanceNormalization", x, np.ones(WIDTH), np.zeros(WIDTH))
    return conv(net, net("Relu", x))


def preactivated(net):
    x = stem(net)
    statistics = *net.rng.normal(size=(3, WIDTH)), np.full(WIDTH, 2.0)
    inner = net("Relu", net("BatchNormalization", x, *statistics))
    return net("Log", net("Add", net("Abs", net("Sub", x, conv(net, inner))), 1.0))


def deep(net):
    x = net.linear(net("Flatten", "x"), 432, 32)
    for _ in range(12):
        x = net.linear(net("Relu", x), 32, 32, 1.4)
    return net("Softsign", x)


NETWORKS = [residual, inverted, excited, u_net, shuffled, normed, preactivated, deep]


def made(build, samples, **shapes):
    net = Net(x=picture(0))
    output = build(net)
    body = net.body(output)
    return net, output, quantized(body, body, samples, options_of(shapes=shapes), threads=1)


def unseen_error(net, output, model, cases):
    pairs = [(model.run(case)[0], net.floats(output, **case)) for case in cases]
    return relative(*map(np.concatenate, zip(*pairs, strict=True)))


@pytest.mark.parametrize("build", NETWORKS)
def test_the_finest_plan_leaves_next_to_no_error(build):
    net = Net(x=picture(0, 4))
    output = build(net)
    body, plan = net.body(output), net.plan(output, has_samples=True)
    options, rules = options_of(shapes={"x": net.inputs["x"].shape}), [Calibration(body)]
    finest = replace(plan, levels=dict.fromkeys(lower(body, options, plan, rules).layers, 9))
    (got,) = lower(body, options, finest, rules).graph.build().run(net.inputs)
    assert relative(got, net.floats(output)) < 2e-3


@pytest.mark.parametrize("build", NETWORKS)
def test_new_inputs_have_about_the_reported_error_on_fast_kernels(build):
    net, output, model = made(build, pictures())
    (reported,) = model.quality.outputs
    assert reported.error < 0.035
    assert unseen_error(net, output, model, pictures(4, 100)) < 2 * reported.worst_error
    kernels = {node.kernel for node in model.explain() if node.op.startswith("conv")}
    assert all(it.startswith(("gemm_", "depthwise_")) and "_i32_" not in it for it in kernels)


def test_the_logarithm_of_a_power_keeps_its_quiet_values():
    def build(net):
        parts = [net("Conv", "x", net.weights(WIDTH, 3, 3, 3)) for _ in "ri"]
        power = net("Add", *(net("Mul", it, it) for it in parts))
        return conv(net, net("Log", net("Max", power, 1e-10)))

    net, output, model = made(build, pictures())
    assert unseen_error(net, output, model, [{"x": picture(50) / 10}]) < 0.035


def operand_types(model):
    convs = [node for node in model.nodes if node.op == "conv"]
    return [tuple(model.nodes[index].dtype for index in node.operands[:2]) for node in convs]


def test_channels_of_any_sizes_stay_in_8_bits():
    def build(net):
        return conv(net, net("Relu", stem(net, gains=UNEVEN)), 1, filters=64, undone=UNEVEN)

    *_, model = made(build, pictures())
    assert operand_types(model)[1] == ("uint8", "int8")
    assert model.quality.outputs[0].error < 0.02


def cancelling(net, nudge):
    """The second of four convolutions takes small differences of large values."""
    first = np.repeat(net.weights(4, 3, 3, 3), 2, 0) + net.weights(WIDTH, 3, 3, 3) * nudge
    second = np.kron(net.weights(WIDTH, 4), [1, -1]).reshape(WIDTH, WIDTH, 1, 1) / nudge
    x = net("Conv", net("Conv", "x", first), second)
    return conv(net, conv(net, x, filters=32), channels=32, filters=32)


def test_precision_is_raised_where_it_is_lost_and_not_elsewhere():
    *_, model = made(lambda net: cancelling(net, 0.15), pictures())
    first, second, _, last = operand_types(model)
    assert (first[1], second[0], last[1]) == ("int16", "int16", "int8")
    assert model.quality.outputs[0].error < 0.02


def test_sums_take_64_bits_where_16_bit_values_do_not_hold():
    *_, model = made(lambda net: cancelling(net, 1e-2), pictures())
    kernels = [node.kernel for node in model.explain() if node.op == "conv"]
    assert "gemm_i32_" in kernels[1] and operand_types(model)[3][0] != "int32"
    assert model.quality.outputs[0].error < 0.03


def test_a_poor_result_warns_and_names_the_layer():
    with pytest.warns(PoorQuality, match=r'POOR.*"Conv3" has a cosine of'):
        *_, model = made(lambda net: cancelling(net, 1e-5), pictures())
    assert model.quality.is_poor
    assert model.quality.layers[0].name in ("Conv0", "x")


def test_the_report_is_of_samples_that_calibration_did_not_see():
    samples = pictures(6) + [{"x": picture(seed) * 300} for seed in (7, 8)]
    with pytest.warns(PoorQuality, match="saturates"):
        net, output, model = made(inverted, samples)
    assert model.quality.inputs == "2 samples that calibration did not see; it saw 6"
    assert model.quality.outputs[0].error == pytest.approx(
        unseen_error(net, output, model, samples[6:])
    )


def test_the_report_says_when_calibration_saw_its_one_sample():
    assert not made(inverted, pictures(1))[2].quality.is_held_out
    assert made(inverted, [{"x": picture(0, 8)}])[2].quality.is_held_out


def test_a_model_that_is_sure_of_every_sample_is_judged_by_its_logits():
    def build(net):
        logits = net("Flatten", net("Slice", cancelling(net, 0.05), [0, 0], [1, 1], [2, 3]))
        return net("ArgMax", net("Add", logits, np.eye(32)[0] * 30), axis=1)

    *_, model = made(build, pictures())
    assert model.quality.outputs[0].agreement == 1
    assert operand_types(model)[1][0] == "int16"


def test_the_report_is_sealed_with_the_model():
    *_, model = made(inverted, pictures(4))
    assert tessera.load(model.to_bytes()).quality == model.quality
    assert model.quality.layers[0].name in str(model.quality)


@pytest.mark.parametrize("data", [None, b"\xff", b"[]", b'{"inputs": 1}'])
def test_another_model_has_no_report_and_a_broken_one_is_refused(data):
    g = Graph()
    g.output("y", g.input("x", (1,), "int8"))
    if data is None:
        assert g.build().quality is None
        return
    g.attach("quantizer.quality", data)
    with pytest.raises(tessera.Refusal, match=r'model_malformed.*"quantizer\.quality"'):
        _ = g.build().quality


def test_an_item_has_the_same_bytes_in_any_batch():
    *_, model = made(residual, pictures(), x=(range(1, 5), 3, 12, 12))
    batch = picture(50, 3)
    assert model.run(batch)[0][2:].tobytes() == model.run(batch[2:])[0].tobytes()


def test_the_digest_is_the_same_without_vector_instructions_and_under_another_blas():
    features = np._core._multiarray_umath.__cpu_dispatch__
    settings = {"NPY_DISABLE_CPU_FEATURES": " ".join(features), "OPENBLAS_CORETYPE": "Nehalem"}
    code = (
        "import pickle, sys; from tessera._quantizer.driver import quantized; "
        "print(quantized(*pickle.load(sys.stdin.buffer), kernels='portable').digest)"
    )
    net, output, model = made(excited, pictures(4))
    given = pickle.dumps((net.body(output), net.body(output), pictures(4), options_of()))
    command = [sys.executable, "-c", code]
    printed = subprocess.check_output(command, input=given, env=os.environ | settings)
    assert printed.decode().strip() == model.digest


def test_the_errors_of_a_window_s_taps_cancel():
    exact = normal(500, 9).astype(float) * 20
    errors = weights.rounded(exact, 127) - exact
    assert np.abs(errors.sum(1)).max() <= 0.5
    assert np.abs(errors).max() < 1


def test_the_bias_takes_up_the_mean_error_of_the_weights():
    net = Net(x=normal(1, 64, 12, 12) / 100 + 5)
    output = net("Conv", "x", net.weights(WIDTH, 64, 1, 1))
    body, plan = net.body(output), net.plan(output, has_samples=True)
    graph = lower(body, options_of(shapes={"x": (1, 64, 12, 12)}), plan, [Calibration(body)]).graph
    assert operand_types(model := graph.build()) == [("int16", "int8")]
    assert relative(model.run(net.inputs)[0], net.floats(output)) < 2e-4


def test_the_search_takes_the_steps_that_save_most_for_their_cost():
    choices = {
        "dear": [Choice(100, 4), Choice(200, 0)],
        "cheap": [Choice(100, 3), Choice(120, 0)],
        "in two steps": [Choice(100, 3), Choice(190, 2.9), Choice(130, 0)],
    }
    assert search.cheapest(choices, 10) == {}
    assert search.cheapest(choices, 5) == {"cheap": 1, "in two steps": 2}
    assert search.cheapest(choices | {"stuck": [Choice(100, 20)]}, 1).keys() == {
        "cheap",
        "in two steps",
    }
