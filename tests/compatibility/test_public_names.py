"""Every public name, parameter and flag of each release is still there."""

import importlib.resources
from pathlib import Path

import pytest

import tessera
from tests.compatibility import public_names

FOLDER = Path(__file__).parent
RELEASES = sorted(path.parent.name for path in FOLDER.glob("*/expected.json"))


@pytest.mark.parametrize("release", RELEASES)
def test_no_public_name_of_a_release_is_lost(release):
    stored = (FOLDER / release / "public_names.txt").read_text().splitlines()
    assert "tessera.load" in {line.partition(" ")[0] for line in stored}
    assert list(public_names.losses(stored)) == []


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("tessera.absent", "tessera has no absent"),
        ("tessera.ops.tables.absent", "tessera.ops.tables has no absent"),
        ("tessera.Model.absent", "Model has no absent"),
        ("tessera.Model.session().absent", "Session has no absent"),
        ("tessera.Model.reset().absent", "does not say that it returns a class"),
        ("tessera.Model.digest (self)", "it cannot be called"),
        ("tessera.Model.save (self, path, overwrite=False)", "overwrite is gone"),
        ("$ tessera run --absent", "it is gone"),
    ],
)
def test_the_check_sees_a_lost_name(line, words):
    (loss,) = public_names.losses([line])
    assert words in loss


@pytest.mark.parametrize(
    ("old", "new", "problems"),
    [
        ("(a, /, b=1, *c, d=2)", "(z, /, b=1, *rest, d=2, e=3)", []),
        ("(a, *, b)", "(a, b=0)", []),
        ("(a, b)", "(b, a)", ["a has moved", "b has moved"]),
        ("(a, b)", "(a, *, b)", ["b has moved"]),
        ("(a)", "(a, /)", ["a is no keyword"]),
        ("(a=1)", "(a=2)", ["a has another default"]),
        ("(a=1)", "(a)", ["a has another default"]),
        ("(a)", "(a, b)", ["b is new, and required"]),
        ("(**named)", "()", ["named is gone"]),
    ],
)
def test_parameters_may_grow_and_not_change(old, new, problems):
    assert list(public_names.broken_calls(old, new)) == problems


def test_ops_forwards_the_very_things_that_codecs_holds():
    from tessera.ops.sets import FOLDER as shipped

    for name in ("Decoder", "Quantized", "quantize", "sets"):
        assert getattr(tessera.ops, name) is getattr(tessera.codecs, name)
    assert (shipped / "photo.json").is_file()
    assert (importlib.resources.files("tessera.ops.sets") / "photo.json").is_file()
