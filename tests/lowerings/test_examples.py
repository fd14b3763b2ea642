import runpy
from pathlib import Path

import numpy as np
import pytest

from tessera import choreo

EXAMPLES = Path(__file__).parents[2] / "examples" / "choreographies"


def example(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))["program"]


def tensors(name):
    run = example(name).run(scheduler="all", tensors=True)
    return {key: it.astype(np.float64) for key, it in run.tensors.items()}


@pytest.mark.parametrize("name", ["softmax", "rms_norm", "embedding", "cache"])
def test_the_example_is_proved_on_every_target(name):
    document = example(name).to_dict()
    for target in ("wormhole", "blackhole"):
        assert choreo.Program.from_dict(document | {"target": target}).check().verdict == "proved"


def test_softmax_is_within_two_roundings_of_numpys():
    t = tensors("softmax")
    powers = np.exp(t["x"])
    np.testing.assert_allclose(t["y"], powers / powers.sum(1, keepdims=True), rtol=2**-23)


def test_rms_norm_is_within_two_roundings_of_numpys():
    t = tensors("rms_norm")
    scale = np.sqrt((t["x"] ** 2).mean(1, keepdims=True) + 1e-6)
    np.testing.assert_allclose(t["y"], t["x"] / scale * t["gain"], rtol=2**-23)


def test_the_embedding_gathers_rows():
    tokens = [0, 999, 31, 32, 500, 500, 992, 7]
    run = example("embedding").run({"tokens": tokens}, scheduler="all", tensors=True)
    assert np.array_equal(run.outputs["y"], run.tensors["table"][tokens])


@pytest.mark.parametrize("token", [-1, 1000])
def test_a_token_outside_the_vocabulary_is_a_fault(token):
    with pytest.raises(choreo.Fault, match="gather_out_of_range"):
        example("embedding").run({"tokens": [token] * 8})


def test_the_cache_is_carried_and_only_its_used_tiles_are_read():
    program, state = example("cache"), {}
    vectors = np.random.default_rng(0).integers(-128, 128, (70, 32))
    for position, x in enumerate(vectors):
        run = program.run({"x": x, "position": [position], **state}, scheduler="seeded")
        state, rows = run.state, vectors[: position + 1]
        assert np.array_equal(run.outputs["y"], rows @ x @ rows)
        assert run.trace.tiles_read["cache", "attend"] == position // 32 + 1


def test_the_hang_hangs_until_its_buffer_is_deeper():
    with pytest.raises(choreo.Fault, match="deadlock"):
        example("hang").run()
    document = example("hang").to_dict()
    document["buffers"][0]["pages"] = 4
    c = choreo.Program.from_dict(document).run().outputs["c"]
    assert np.array_equal(c.ravel(), np.arange(c.size) + 1)
