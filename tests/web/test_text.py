"""A language model's logits and an encoder's vectors, in WebAssembly and natively."""

import hashlib
from pathlib import Path

import numpy as np
import pytest

from tessera import text

from . import files

pytestmark = pytest.mark.web

PROSE = (Path(__file__).resolve().parents[2] / "LICENSE").read_text()
# A prompt, then single tokens after a rewind. The scale is a power of two.
LOGITS = """
const model = await load(await openAsBlob(path));
const session = model.session();
const feed = (part) => session.run(part, part.map((_, row) => row))[0].data;
const parts = [feed(ids.slice(0, -3))];
feed([1, 2]);
session.rewind({ context: ids.length - 3 });
parts.push(...ids.slice(-3).map((id) => feed([id])));
const [{ scale }] = model.outputs;
const real = parts.map((part) => Float32Array.from(part, (it) => Number(it) * scale));
const slow = model.explain().filter((it) => it.op === "linear" && !it.kernel.endsWith("simd128"));
return [await sha256(Buffer.concat(real.map((it) => Buffer.from(it.buffer)))), slow];
"""


def assert_the_same_logits(node, lm, ids, path):
    lm.save(path)
    natively = hashlib.sha256(lm.logits(ids).tobytes()).hexdigest()
    assert node(LOGITS, path=str(path), ids=ids) == [natively, []]


def test_a_small_language_model_gives_the_same_logits(node, tmp_path):
    assert_the_same_logits(
        node, files.language_model(tmp_path), [*range(3, 20)], tmp_path / "it.tsr"
    )


@pytest.mark.hub
def test_a_real_language_model_gives_the_same_logits(node, tmp_path):
    lm = text.load("HuggingFaceTB/SmolLM2-135M-Instruct")
    assert_the_same_logits(node, lm, lm.tokenize(PROSE)[:140], tmp_path / "it.tsr")


@pytest.mark.hub
def test_a_real_encoder_gives_the_same_vector(node, tmp_path):
    encoder = text.load("sentence-transformers/all-MiniLM-L6-v2")
    encoder.save(tmp_path / "it.tsr")
    count = len(ids := encoder.tokenize(PROSE[:900]))
    inputs = [ids, [*range(count)], [0] * count, [count] * count, [0], [count]]
    call = "return (await load(await openAsBlob(path))).run(...inputs)"
    (vectors,) = node(call, path=str(tmp_path / "it.tsr"), inputs=inputs)
    assert vectors.tobytes() == np.asarray(encoder.embed([PROSE[:900]])).tobytes()
