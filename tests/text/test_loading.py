"""Sources, the hub and the cache."""

import errno
import os
import resource
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import pytest
from huggingface_hub.utils import filter_repo_objects

import tessera
from conformance import Dice
from conformance.text_models import checkpoints
from tessera import text
from tessera.text import _cache, _convert

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def folder(tmp_path):
    return checkpoints.draw("gpt2", Dice()).write(tmp_path / "gpt2")


@pytest.fixture
def conversions(monkeypatch):
    targets, convert = [], _convert.convert

    def counted(folder, target, **settings):
        targets.append(target)
        convert(folder, target, **settings)

    monkeypatch.setattr(_convert, "convert", counted)
    return targets


def python(code, *arguments, **settings):
    command = [sys.executable, "-c", f"import sys, tessera.text\n{code}", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, **settings)


def test_a_checkpoint_is_converted_once_however_many_ask(folder, conversions):
    with ThreadPoolExecutor(3) as pool:
        digests = {model.digest for model in pool.map(text.load, [folder] * 3)}
    assert digests == {text.load(str(folder), kernels="reference").digest}
    with pytest.raises(tessera.Refusal, match="digest_mismatch"):
        text.load(folder, digest="0" * 64)
    assert len(conversions) == 1


def test_a_change_of_one_byte_of_the_context_or_of_the_converter_is_seen(
    folder, conversions, monkeypatch, tmp_path
):
    weights, first = folder / "model.safetensors", text.load(folder)
    before, data = weights.stat(), bytearray(weights.read_bytes())
    data[-2] ^= 0x40
    weights.write_bytes(data)
    os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert text.load(folder).digest != first.digest
    monkeypatch.setattr(_cache, "_converter", lambda: "another")
    text.load(folder)
    assert len(conversions) == 3 and len([*tmp_path.rglob("*.tsr")]) == 1
    assert text.load(folder, context=16).context == 16


@pytest.mark.parametrize("kept", [0, 5, 100, -1])
def test_a_damaged_entry_is_converted_again(folder, conversions, kept):
    digest = text.load(folder).digest
    whole = conversions[0].read_bytes()
    conversions[0].write_bytes(whole[:kept] + (b"\xff" if kept < 0 else b""))
    assert text.load(folder, digest=digest).model.to_bytes() == whole


def test_a_checkpoint_that_changes_while_it_is_converted_is_not_kept(folder, tmp_path):
    with pytest.raises(tessera.Refusal, match="changed while it was being converted"):
        text.load(folder, progress=lambda *_: (folder / "generation_config.json").write_text("{}"))
    assert not [*tmp_path.rglob("*.tsr")]


def test_a_full_disk_is_named_and_leaves_no_entry(folder, tmp_path):
    limit = resource.RLIMIT_FSIZE, (4096, 4096)
    done = python(
        "tessera.text.load(sys.argv[1])", folder, preexec_fn=lambda: resource.setrlimit(*limit)
    )
    assert "file_unwritable" in done.stderr and "File too large; TESSERA_CACHE" in done.stderr
    assert {path.name for path in (tmp_path / "cache").rglob("*") if path.is_file()} <= {"lock"}
    with pytest.raises(tessera.Refusal, match=r"file_unwritable: .*Not a directory"):
        text.load(folder, cache=folder / "config.json")


def test_a_sealed_file_gives_logits_with_no_extra_imported(lm, tmp_path):
    lm.save(tmp_path / "lm.tsr")
    code = "tessera.text.load(sys.argv[1]).logits([1]); print(*sys.modules)"
    imported = python(code, tmp_path / "lm.tsr", check=True).stdout.split()
    assert not {"tokenizers", "safetensors", "huggingface_hub", "jinja2", "torch"} & {*imported}


def test_what_is_no_text_model_is_refused(lm, folder, tmp_path):
    g = tessera.ops.Graph()
    g.output("y", g.add(g.input("x", (1,), "int8"), 1))
    for source, settings, message in [
        (g.build().to_bytes(), {}, "wrong_kind: this model has no tokeniser"),
        (lm.model.to_bytes(), {"context": 8}, "context applies to a checkpoint"),
        (folder / "model.safetensors", {}, "a checkpoint is given by its folder"),
        (folder, {"kernels": "fast"}, "kernels_unavailable"),
        (folder, {"context": 0}, "context must be"),
        (tmp_path, {}, "config.json"),
        (7, {}, "is not a file's path"),
        *((it, {}, "model_not_found: there is no") for it in ("", "lm.tsr", "./a/b", Path("a/b"))),
    ]:
        with pytest.raises(tessera.Refusal, match=message):
            text.load(source, **settings)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A hub whose every model is the folder `remote`. It raises `failure`, if that is set."""
    hub = SimpleNamespace(remote=tmp_path / "remote", local=tmp_path / "abc123", asked=[])
    hub.failure = hub.download_failure = None

    def names():
        return [str(path.relative_to(hub.remote)) for path in hub.remote.rglob("*.*")]

    def model_info(name, revision, timeout):
        if hub.failure:
            raise hub.failure
        return SimpleNamespace(siblings=[SimpleNamespace(rfilename=it) for it in names()])

    def download(name, revision, allow_patterns, local_files_only, tqdm_class):
        hub.asked.append((name, revision, local_files_only))
        if hub.download_failure or (local_files_only and not hub.local.exists()):
            raise hub.download_failure or FileNotFoundError("not cached")
        for file in filter_repo_objects(names(), allow_patterns=allow_patterns):
            (hub.local / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(hub.remote / file, hub.local / file)
        return str(hub.local)

    monkeypatch.setattr(huggingface_hub, "model_info", model_info)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    return hub


def test_the_hub_is_asked_for_no_pickle_no_code_and_no_other_format(hub):
    drawn = checkpoints.draw("bert", Dice())
    drawn.add_module("Pooling", pooling_mode_cls_token=True)
    drawn.add_module("Dense", in_features=drawn.sizes[0], out_features=8)
    drawn.write(hub.remote, shards=2)
    needed = {path.relative_to(hub.remote) for path in hub.remote.rglob("*")}
    (hub.remote / "onnx").mkdir()
    for name in ("pytorch_model.bin", "model.py", "2_Dense/pytorch_model.bin", "onnx/config.json"):
        (hub.remote / name).touch()
    assert text.load("owner/name-0.5B@v1").width == 8
    assert {path.relative_to(hub.local) for path in hub.local.rglob("*")} == needed
    assert [*dict.fromkeys(hub.asked)] == [
        ("owner/name-0.5B", it, False) for it in ("v1", "abc123")
    ]
    hub.failure, hub.asked = TimeoutError("timed out"), []
    assert text.load("owner/name-0.5B@v1").width == 8
    assert all(is_local for _, _, is_local in hub.asked)


def test_a_failure_of_the_hub_names_its_cause(hub):
    hub.failure = OSError("401 Error.\n\nRepository Not Found")
    with pytest.raises(tessera.Refusal, match=r"model_not_found: a/b is no .*Repository Not Found"):
        text.load("a/b")
    hub.failure, hub.download_failure = None, OSError(errno.ENOSPC, "No space left")
    with pytest.raises(tessera.Refusal, match=r"file_unwritable: .*No space left; HF_HOME"):
        text.load("a/b")
    hub.remote.mkdir()
    (hub.remote / "pytorch_model.bin").touch()
    with pytest.raises(tessera.Refusal, match="pickled are never opened"):
        text.load("a/b")
