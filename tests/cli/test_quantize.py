import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import tessera
from conformance.onnx_models.writer import Net


@pytest.fixture
def dense():
    n = Net()
    x = n.given(n.floats(1, 6), ["batch", 6])
    Path("m.onnx").write_bytes(n.giving(n.MatMul(n.Relu(x), n.floats(6, 60))).to_bytes())
    return n.floats(8, 6)


@pytest.fixture
def pictures():
    n = Net()
    x = n.given(n.floats(1, 3, 8, 8), ["batch", 3, 8, 8])
    Path("m.onnx").write_bytes(n.giving(n.Conv(x, n.weights(4, 3, 3, 3))).to_bytes())
    Path("photos").mkdir()
    for index in range(4):
        pixels = n.rng.integers(0, 256, (8, 8, 3), np.uint8)
        Image.fromarray(pixels).save(f"photos/{index}.png")


def test_it_writes_the_model_of_the_function_and_says_how_good_it_is(shell, dense):
    done = shell("quantize m.onnx --shape x0=1..4,6")
    model = tessera.quantize("m.onnx", shapes={"x0": (range(1, 5), 6)})
    assert (done.status, done.err) == (0, "")
    assert tessera.load("m.tsr").digest == model.digest
    assert str(model.quality) in done.out and "random inputs" in done.out
    assert str(model.quality) in shell("inspect m.tsr").out


def test_samples_mean_the_same_in_each_kind_of_file(shell, dense):
    np.savez("named.npz", x0=dense, labels=np.arange(8))
    np.save("cases.npy", dense[:, None])
    Path("each").mkdir()
    for index, item in enumerate(dense):
        Path(f"each/{index}.json").write_text(json.dumps(item.tolist()))
    wanted = tessera.quantize("m.onnx", [{"x0": item[None]} for item in dense])
    for samples in ("named.npz", "cases.npy", "each"):
        report = json.loads(shell(f"quantize m.onnx --samples {samples} --json").out)
        assert report["digest"] == wanted.digest
        assert report["quality"]["outputs"][0]["error"] == wanted.quality.outputs[0].error


def test_items_are_put_in_the_batches_that_the_model_takes(shell, dense):
    np.save("x.npy", dense)
    done = shell("quantize m.onnx --samples x.npy --shape x0=3,6")
    assert "float32[3, 6]" in done.out and "1 sample that calibration did not see" in done.out


def test_pictures_calibrate_and_a_run_knows_their_convention(shell, pictures):
    assert "needs samples" in shell("quantize m.onnx").err
    assert "say with --pixels" in shell("quantize m.onnx --samples photos").err
    assert shell("quantize m.onnx --samples photos --pixels imagenet").status == 0
    assert "pixels as imagenet" in shell("run m.tsr photos/0.png").out


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda x: x[:, :5], 'x.npy holds [8, 5] for input "x0", and the model takes [batch, 6]'),
        (lambda x: np.where(x == x[3, 1], np.nan, x), 'x.npy has NaN for input "x0", at [3, 1]'),
    ],
)
def test_bad_samples_are_refused_with_their_file_and_nothing_is_written(shell, dense, edit, words):
    np.save("x.npy", edit(dense))
    done = shell("quantize m.onnx --samples x.npy")
    assert done.status == 2 and words in done.err
    assert not Path("m.tsr").exists()


def test_a_poor_result_is_loud(shell):
    n = Net()
    x = n.MatMul(n.input(4, 16), n.floats(16, 16))
    Path("m.onnx").write_bytes(n.giving(n.Sin(n.Mul(n.Tanh(x), 1e6))).to_bytes())
    done = shell("quantize m.onnx")
    assert done.status == 1 and "WARNING: the quantised model is POOR" in done.err
    assert tessera.load("m.tsr").quality.is_poor


def test_it_reads_external_data_and_writes_over_none_of_its_inputs(shell, dense):
    digest = tessera.quantize("m.onnx").digest
    settings = {"location": "m.data", "size_threshold": 0}
    onnx.save(onnx.load("m.onnx"), "m.onnx", save_as_external_data=True, **settings)
    for name in ("m.onnx", "m.data"):
        assert "is also read by this command" in shell(f"quantize m.onnx -o {name}").err
    assert digest in shell("quantize m.onnx").out


def test_it_cuts_at_outputs(shell, dense):
    assert shell("quantize m.onnx --outputs relu0_0").status == 0
    assert [port.name for port in tessera.load("m.tsr").outputs] == ["relu0_0"]
