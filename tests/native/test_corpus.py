"""The main job: real models give the reference bytes by every way in."""

import subprocess

import numpy as np
import pytest

import tessera

CORE = [
    *("ad01_int8", "hello_world_int8", "kws_ref_model", "micro_speech_quantized"),
    *("mobilenet_v2_quantized_1x3x224x224", "person_detect", "pretrainedResnet_quant"),
    *("str_ww_ref_model", "tf2_mobilenet_v2_1.0_224_ptq", "vww_96_int8"),
]


@pytest.mark.parametrize("name", CORE)
def test_a_core_model_gives_its_bytes_from_python_and_from_c(corpus, run_model, tmp_path, name):
    cases, direct = (
        np.load(corpus / f"core/{name}.npz"),
        tessera.load(corpus / f"core/{name}.tflite"),
    )
    inputs, outputs = cases["in0"], cases["out0"]
    direct.save(tmp_path / "m.tsr")
    inputs[-1].tofile(tmp_path / "x.bin")
    np.testing.assert_array_equal([direct.run(x)[0] for x in inputs], outputs, strict=True)
    for kernels in tessera.kernel_sets():
        for threads in (1, 2):
            model = tessera.load(tmp_path / "m.tsr", threads, kernels, direct.digest)
            interpreted = [node.name for node in model.explain() if node.kernel == "reference"]
            assert bool(interpreted) == (kernels == "reference")
            count = 1 if kernels == "reference" else len(inputs)
            np.testing.assert_array_equal(
                [model.run(x)[0] for x in inputs[:count]], outputs[:count]
            )
        command = [
            run_model,
            "-k",
            kernels,
            "-t",
            "2",
            "-d",
            direct.digest,
            "m.tsr",
            "x.bin",
            "y.bin",
        ]
        subprocess.run(command, cwd=tmp_path, check=True)
        assert (tmp_path / "y.bin").read_bytes() == outputs[-1].tobytes()


def test_the_c_program_has_no_python_in_its_process(run_model):
    loaded = subprocess.check_output(["ldd", run_model], text=True)
    libraries = {
        line.split()[0].rpartition("/")[2].partition(".")[0] for line in loaded.splitlines()
    }
    assert "libtessera" in libraries
    assert {name for name in libraries if "linux" not in name} <= {
        "libtessera",
        "libc",
        "libm",
        "libpthread",
    }
    symbols = subprocess.check_output(["nm", tessera.get_library()], text=True).split()
    assert [name for name in symbols if name.startswith(("Py", "_Py"))] == []


@pytest.mark.parametrize(
    ("model", "given", "code"),
    [
        (lambda data: data[:-1], b"\1\1", "truncated"),
        (lambda data: data[:-1] + b"\7", b"\1\1", "hash_mismatch"),
        (lambda data: data, b"\1", "shape_mismatch"),
        (lambda data: data, b"\1\12", "field_range"),
    ],
)
def test_a_refusal_in_c_names_its_cause_and_writes_nothing(run_model, tmp_path, model, given, code):
    g = tessera.ops.Graph()
    g.output("y", g.add(g.input("x", (2,), "uint8", (0, 9)), 1))
    (tmp_path / "m.tsr").write_bytes(model(g.seal()))
    (tmp_path / "x.bin").write_bytes(given)
    command = [run_model, "m.tsr", "x.bin", "y.bin"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr.split(": ")[1]) == (2, code)
    assert not (tmp_path / "y.bin").exists()
