import pytest

from conformance import Dice
from conformance.text_models import checkpoints
from tessera import text


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TESSERA_CACHE", str(tmp_path / "cache"))


def converted(family, tmp_path_factory):
    folder = tmp_path_factory.mktemp(family)
    return text.load(checkpoints.draw(family, Dice(family)).write(folder / "it"), cache=folder)


@pytest.fixture(scope="session")
def lm(tmp_path_factory):
    return converted("llama", tmp_path_factory)


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return converted("bert", tmp_path_factory)
