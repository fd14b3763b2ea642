"""The process's rounding mode and flush-to-zero change nothing. The C replayer holds the ABI."""

import pickle
from pathlib import Path

import numpy as np
import pytest

from conformance._workers import Batch


def test_every_entry_gives_the_same_bytes_in_any_mode(python, compiled, tmp_path):
    pytest.importorskip("onnxruntime")
    rng, library = np.random.default_rng(0), compiled("tests/host/float_modes.c")
    doubles = rng.standard_normal((64, 64))
    models = [
        Batch(lane, "any", 0, range(0)).case(index)["model"]
        for lane, indices in (("tflite", range(1, 12, 2)), ("onnx", range(0, 60, 10)))
        for index in indices
    ]
    given = {"models": models, "scale": 0.1, "fine": 1 / 127, "small": 1e-42, "doubles": doubles}
    given |= {"x": doubles.astype("f4"), "tiny": (doubles * 1e-39).astype("f4")}
    given |= {"listed": doubles.tolist(), "latents": rng.standard_normal((2, 4, 4, 4))}
    given["pairs"] = [(rng.normal(0, 0.1, (3, 4, 3, 3)), np.full(3, 0.5))]
    (tmp_path / "given").write_bytes(pickle.dumps(given))
    script = Path(__file__).with_name("float_jobs.py").read_text()
    runs = [python(script, "given", library, mode).splitlines() for mode in range(3)]
    assert len({run.pop() for run in runs}) == 3
    assert runs[1] == runs[0]
    assert runs[2] == runs[0]
