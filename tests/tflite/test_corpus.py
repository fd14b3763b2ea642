"""Public models against the bytes that TFLite gives."""

import numpy as np
import pytest

import tessera
from tessera.ops import kernel_sets

CORE = [
    *("ad01_int8", "hello_world_int8", "kws_ref_model", "micro_speech_quantized"),
    *("mobilenet_v2_quantized_1x3x224x224", "person_detect", "pretrainedResnet_quant"),
    *("str_ww_ref_model", "tf2_mobilenet_v2_1.0_224_ptq", "vww_96_int8"),
]
WIDE = [
    *("attention_int8", "cnn_16x8", "decoder_16x8", "decoder_int8", "dperson_shufflenetv2"),
    *("deeplabv3_mnv2_dm05_pascal_quant", "dtln_noise_suppression", "floatio_int8", "mbv3_int8"),
    *("mobilenet_v1_0.25_128_quant", "superres_int8", "tcn_int8", "trained_lstm_int8"),
    *("unet_int8", "unet_tile_int8"),
]
SINGLE = ["add", "conv", "leaky_relu", "pad", "quantize", "strided_slice", "sub", "transpose_conv"]
MOVENET = "refused/movenet_single_pose_lightning_ptq.tflite"


def under_every_kernel_set(path):
    sealed = tessera.load(path, kernels="reference").to_bytes()
    return [(kernels, tessera.load(sealed, kernels=kernels)) for kernels in kernel_sets()]


@pytest.mark.parametrize("name", WIDE)
def test_a_wide_model_gives_its_reference_bytes_under_every_kernel_set(corpus, name):
    cases = dict(np.load(corpus / f"wide/{name}.npz"))
    for kernels, model in under_every_kernel_set(corpus / f"wide/{name}.tflite"):
        assert model.certificate.profile == "acc32"
        slow = cases["in0"][0].size > 100_000 and kernels != kernel_sets()[-1]
        for case in range(1 if slow else len(cases["in0"])):
            outputs = model.run(*(cases[f"in{at}"][case] for at in range(len(model.inputs))))
            for at, output in enumerate(outputs):
                np.testing.assert_array_equal(output, cases[f"out{at}"][case], kernels, strict=True)


@pytest.mark.parametrize("folder", SINGLE)
def test_an_int16_operator_gives_its_published_golden_under_every_kernel_set(corpus, folder):
    def values(path):
        return np.array(path.read_text().strip().split(","), np.int64)

    paths = sorted((corpus / "single_op" / folder).glob("*.tflite"))
    assert paths
    for path in paths:
        (golden,) = map(values, path.parent.glob(f"{path.stem}_golden_*.csv"))
        given = [values(csv) for csv in sorted(path.parent.glob(f"{path.stem}_input*.csv"))]
        for kernels, model in under_every_kernel_set(path):
            ports = zip(given, model.inputs, strict=True)
            (output,) = model.run(*(x.astype(port.dtype).reshape(port.shape) for x, port in ports))
            np.testing.assert_array_equal(output.ravel(), golden, f"{path.name} {kernels}")


LAYERED = [f"core/{name}" for name in CORE if "mobilenet" not in name] + [
    f"wide/{name}"
    for name in ("cnn_16x8", "mbv3_int8", "tcn_int8", "trained_lstm_int8", "unet_int8")
]


@pytest.mark.parametrize("name", LAYERED)
def test_every_layer_has_its_source_name_and_tflite_micros_bytes(corpus, name):
    runtime = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")
    import tflite

    data, x = (corpus / f"{name}.tflite").read_bytes(), np.load(corpus / f"{name}.npz")["in0"][0]
    keep = runtime.InterpreterConfig.kPreserveAllTensors
    peer = runtime.Interpreter.from_bytes(data, arena_size=1 << 23, intrepreter_config=keep)
    peer.set_input(x, 0)
    peer.invoke()
    trace, source = tessera.load(data).trace(x), tflite.Model.GetRootAs(data, 0).Subgraphs(0)
    for index in (source.Operators(at).Outputs(0) for at in range(source.OperatorsLength())):
        layer = source.Tensors(index).Name().decode()
        expected = peer.GetTensor(index, 0)["tensor_data"]
        np.testing.assert_array_equal(trace[layer], expected, layer, strict=True)


def test_biases_that_claim_a_quantized_dimension_they_lack_load(corpus):
    cases = np.load(corpus / "core/person_detect.npz")
    (output,) = tessera.load(corpus / "core/person_detect.tflite").run(cases["in0"][0])
    np.testing.assert_array_equal(output, cases["out0"][0])


def test_biases_near_2_to_the_30_are_still_acc32(corpus):
    cases = np.load(corpus / "core/vww_96_int8.npz")
    for kernels, model in under_every_kernel_set(corpus / "core/vww_96_int8.tflite"):
        assert model.certificate.profile == "acc32"
        assert max(node.range[1] for node in model.nodes if node.op == "conv") > 2**29
        np.testing.assert_array_equal(model.run(cases["in0"][0])[0], cases["out0"][0], kernels)


@pytest.mark.parametrize("name", ["float32", "dynamic_range"])
def test_a_float_model_is_refused_with_every_operator_and_the_way_out(corpus, name):
    with pytest.raises(tessera.Refusal, match="representative_dataset") as refusal:
        tessera.load(corpus / f"refused/{name}.tflite")
    assert refusal.value.code == "unsupported_operator"
    for operator in ("CONV_2D", "MAX_POOL_2D", "FULLY_CONNECTED"):
        assert f"{operator}: it computes in float32" in refusal.value.message


def assert_litert_agrees(path, model):
    litert = pytest.importorskip("ai_edge_litert.interpreter")
    peer = litert.Interpreter(
        str(path),
        experimental_op_resolver_type=litert.OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    peer.allocate_tensors()
    indices = {tensor["name"]: tensor["index"] for tensor in peer.get_tensor_details()}
    rng = np.random.default_rng(0)
    inputs = [rng.integers(0, 256, port.shape, np.uint8) for port in model.inputs]
    for port, x in zip(model.inputs, inputs, strict=True):
        peer.set_tensor(indices[port.name], x)
    peer.invoke()
    for port, output in zip(model.outputs, model.run(*inputs), strict=True):
        wanted = peer.get_tensor(indices[port.name])
        np.testing.assert_array_equal(output, wanted, port.name, strict=True)


def test_movenet_gives_literts_keypoints(corpus):
    assert_litert_agrees(corpus / MOVENET, tessera.load(corpus / MOVENET))


def test_a_detector_with_scales_near_1e_35_runs_whole_and_cut(corpus):
    path = corpus / "whole/traffic_model.tflite"
    shapes = [port.shape for port in tessera.load(path).outputs]
    assert shapes[:4] == [(1, 40, 4), (1, 40), (1, 40), (1,)]
    # The rest is uint8, on which only LiteRT 1.2.0 gives the same bytes.
    cell = ["FeatureExtractor/LSTM/LSTM/conv_lstm_cell/mul", "raw_outputs/lstm_c"]
    assert_litert_agrees(path, tessera.load(path, outputs=cell))
