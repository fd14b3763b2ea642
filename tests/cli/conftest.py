import sys
from types import SimpleNamespace

import pytest

from tessera.cli import main
from tessera.ops import Graph


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def identity():
    """Saves as m.tsr a model from "x" to the output `name`, by way of the tensor "t"."""

    def save(shape, dtype="int16", name="y"):
        g = Graph()
        g.output(name, g.add(g.input("x", shape, dtype), 0, dtype=dtype, name="t"))
        g.build().save("m.tsr")

    return save


@pytest.fixture
def shell(monkeypatch, capsys):
    """Runs a command line in this process."""

    def run(line):
        monkeypatch.setattr(sys, "argv", ["tessera", *line.split()])
        with pytest.raises(SystemExit) as ending:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(status=ending.value.code, out=out, err=err)

    return run
