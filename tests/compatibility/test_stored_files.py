"""Each folder here holds files that a release wrote, and what they gave. Neither ever changes."""

import hashlib
import json
import struct
from pathlib import Path

import numpy as np
import pytest

import tessera
from tessera import choreo, pipeline, schedule

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/expected.json"))


def hashed(*arrays):
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()


def ramp(shape):
    return (np.arange(np.prod(shape)) * 37 % 201 - 100).reshape(shape)


def graph(path):
    model, x = tessera.load(path), ramp((1, 6, 6, 4)).astype(np.float32) / 16
    return [model.digest, model.certificate.profile, hashed(*model.run(x), *model.run(-x))]


def matmul(path):
    program = choreo.load(path)
    inputs = {"a": ramp((40, 70)).astype(np.int8), "b": ramp((70, 33)).astype(np.int8)}
    return [program.digest, program.check().verdict, hashed(program.run(inputs).outputs["c"])]


def softmax(path):
    program = choreo.load(path)
    return [program.check().verdict, hashed(*program.run({}).outputs.values())]


def kernel_schedule(path):
    loaded = schedule.Schedule.load(path)
    return [loaded.verify("sm_90").verdict, loaded.lower("sm_90").shared_bytes]


def target(path):
    loaded = schedule.Target.load(path)
    return [loaded.name, loaded.shared_bytes]


def timeline(plan):
    return [plan.digest, plan.check().verdict, plan.simulate().makespan]


def decoder(path):
    return hashed(tessera.ops.Decoder(path).decode(path.with_name("payload.bin").read_bytes()))


READERS = {
    "graph.tsr": graph,
    "matmul.tsr": matmul,
    "softmax.tsr": softmax,
    "softmax.json": softmax,
    "schedule.json": kernel_schedule,
    "target.json": target,
    "pipeline.tsr": lambda path: timeline(pipeline.load(path)),
    "pipeline.csv": lambda path: timeline(pipeline.read_csv(path))[1:],
    "decoder.json": decoder,
}


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
@pytest.mark.parametrize("name", READERS)
def test_a_stored_file_gives_what_it_gave(release, name):
    expected = json.loads((release / "expected.json").read_text())
    assert READERS[name](release / name) == expected[name]


def test_this_release_has_its_files():
    assert tessera.__version__ in [release.name for release in RELEASES]


@pytest.mark.parametrize(
    "name", [name for name in READERS if name not in ("target.json", "pipeline.csv")]
)
def test_a_file_from_a_newer_version_is_refused_as_one(tmp_path, name):
    data = (RELEASES[0] / name).read_bytes()
    newer = (
        data[:8] + struct.pack("<I", 3) + data[12:]
        if name.endswith(".tsr")
        else data.replace(b'/1"', b'/99"', 1)
    )
    (tmp_path / name).write_bytes(newer)
    with pytest.raises(tessera.Refusal, match=r"^newer_version: .*newer"):
        READERS[name](tmp_path / name)
