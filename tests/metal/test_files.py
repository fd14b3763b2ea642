"""Launch files, the command line, the cache, and what is refused before anything runs."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tessera import Refusal, choreo
from tessera.choreo.metal import _cache, _compiler, _premises
from tessera.cli import main

KERNELS = (Path(__file__).parent / "kernels").resolve()
HOME = (0, 0)
COPY = f"""[let]
count = 16

[[tensor]]
name = "x"
pages = "count"
page_bytes = 2048

[[tensor]]
name = "y"
pages = "count"
page_bytes = 2048
role = "output"

[[buffer]]
index = 0
name = "pages"
cores = "0,0"
pages = 2
page_bytes = 2048

[[buffer]]
index = 16
cores = [[0, 0]]
pages = 2
page_bytes = 2048

[[kernel]]
file = '{KERNELS}/reader.cpp'
cores = "0,0:0,0"
processor = "reader"
runtime_args = {{ "0,0" = ["x", "count if core.x == 0 else 0", 0] }}

[[kernel]]
file = '{KERNELS}/writer.cpp'
cores = "0,0"
processor = "writer"
named_runtime_args = {{ count = "count", skip = 0, cb = "pages" }}
tensors = {{ y = "y" }}
"""


@pytest.fixture
def shell(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["tessera", "choreo", *line.split()])
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code, "".join(capsys.readouterr())

    return run


def test_a_launch_file_is_checked_and_run(shell):
    Path("copy.toml").write_text(COPY)
    status, said = shell("check copy.toml")
    assert status == 0 and said.startswith("proved: ")
    np.save("x.npy", x := np.arange(8192, dtype=np.float32))
    assert shell("run copy.toml x.npy -o out.npz")[0] == 0
    assert np.load("out.npz")["y"].tobytes() == x.tobytes()


def test_its_findings_are_drawn_and_written_as_sarif(shell, at):
    Path("copy.toml").write_text(COPY.replace("skip = 0", f"skip = {at['flush'][1]}"))
    assert shell("check copy.toml --sarif out.sarif --trace trace.json")[0] == 1
    (race,) = json.loads(Path("out.sarif").read_text())["runs"][0]["results"]
    places = [it["physicalLocation"] for it in race["locations"] + race["relatedLocations"]]
    assert {it["region"]["startLine"] for it in places} >= {at["read"][1], at["write"][1]}
    assert json.loads(Path("trace.json").read_text())


def test_a_file_may_waive_and_a_python_file_may_build_a_launch(shell, at):
    broken = COPY.replace("skip = 0", f"skip = {at['write_barrier'][1]}")
    Path("copy.toml").write_text('waive = ["in_flight_at_exit@writer.cpp"]\n' + broken)
    Path("copy.py").write_text("from tessera import choreo\nl = choreo.Launch.load('copy.toml')")
    for line in ("check copy.toml", "check copy.py", "run copy.toml --dry"):
        assert shell(line)[0] == 0


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("[let]", "[let", "copy.toml: this is not TOML"),
        ("role =", "roll =", "copy.toml:9: there is no key 'roll'"),
        ("index = 0\n", "", "copy.toml:15: the key index is missing"),
        ("index = 16", "index = 0", "core (0, 0) has the buffer 0 already"),
        ('"0,0:0,0"', '"0,0:8,0"', "a core's x on wormhole is a whole number from 0 to 7"),
        ('"count if', '"cont if', "cont is no number that the file has named"),
        ("count = 16", 'count = "1 // 0"', "has no value"),
        ("count = 16", "count = \"__import__('os')\"", "is not arithmetic"),
        ('"writer"', '"reader"', "the reader of core (0, 0) runs"),
        ("reader.cpp", "absent.cpp", "there is no such kernel"),
        ("{ y =", '{ "y; int z" =', "no C++ identifier"),
        ('y = "y" }', "y = 4 }", "4 is not the address that `tensor` gave"),
    ],
)
def test_a_bad_file_is_refused_at_its_place(shell, old, new, words):
    Path("copy.toml").write_text(COPY.replace(old, new, 1))
    status, said = shell("check copy.toml")
    assert status == 2 and words in said


VALUES = [
    "-1",
    "0",
    "1e99",
    "true",
    '""',
    '"x"',
    '"0,0"',
    "[]",
    "[[]]",
    '["x"]',
    "{}",
    "{ a = {} }",
]
VALUES += ["1979-05-27", '"x.accessor"', "[[0, 0], 1]", '{ "0,0" = 1 }', '"-" ', "nan", '"\\u0000"']
KEYS = [
    "tile",
    "alias",
    "tensor",
    "format",
    "data",
    "cores",
    "noc",
    "include",
    "defines",
    "scratch",
]
KEYS += ["compile_args", "common_args", "buffers", "target", "home", "seconds", "waive", "kernel"]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.integers(0, COPY.count("\n")), st.sampled_from(["", *KEYS]), st.sampled_from(VALUES))
def test_any_value_anywhere_is_taken_or_refused(tmp_path_factory, line, key, value):
    lines = COPY.split("\n")
    if key:
        lines.insert(line, f"{key} = {value}")
    else:
        lines[line] = f"{lines[line].partition(' = ')[0]} = {value}"
    file = tmp_path_factory.getbasetemp() / "mutated.toml"
    file.write_text("\n".join(lines))
    try:
        assert len(choreo.Launch.load(file).sources) == 2
    except Refusal as refusal:
        assert str(file) in refusal.message


def alone(file, **more):
    launch = choreo.Launch()
    launch.semaphore(HOME)
    launch.kernel(file, HOME, "reader", **more)
    return launch


def test_a_kernel_is_compiled_again_only_when_one_of_its_files_changes(tmp_path, monkeypatch):
    folder = tmp_path / "a $ b#"
    folder.mkdir()
    (folder / "value.h").write_text("#define VALUE 0\n")
    source = '#include "value.h"\nvoid kernel_main() { Semaphore<>(0).wait(VALUE); }\n'
    (folder / "kernel.cpp").write_text(source)
    assert alone(folder / "kernel.cpp").check().verdict == "proved"
    with monkeypatch.context() as patch:
        patch.setattr(_compiler, "_compile", None)
        assert alone(folder / "kernel.cpp").check().verdict == "proved"
    (folder / "value.h").write_text("#define VALUE 1\n")
    (hang,) = alone(folder / "kernel.cpp").check().findings
    assert (hang.code, str(hang.where)) == ("deadlock", f"{folder}/kernel.cpp:2")


def test_the_cache_keeps_what_was_last_used(tmp_path, monkeypatch):
    monkeypatch.setenv("TESSERA_CACHE", str(tmp_path))
    for age, key in enumerate("abac"):
        os.utime(_cache.entry("kind", key, lambda folder: None, most=2), (age, age))
    assert sorted(os.listdir(tmp_path / "metal/kind")) == ["a", "c"]


@pytest.mark.parametrize(
    ("source", "code", "words"),
    [
        ("void kernel_main() {\n cb_frobnicate(0); }", "compile_failed", ":2: 'cb_frobnicate'"),
        ("void kernel_main() {\n get_compile_time_arg_val(0); }", "compile_failed", ":2: static"),
        ('\n#include "tt_metal/fabric/hw/inc/noc_addr.h"', "unsupported", ":2: the fabric between"),
    ],
)
def test_a_kernel_that_does_not_compile_is_refused_at_its_line(tmp_path, source, code, words):
    (tmp_path / "kernel.cpp").write_text(source)
    with pytest.raises(Refusal) as refusal:
        alone(tmp_path / "kernel.cpp").check()
    assert refusal.value.code == code and f"kernel.cpp{words}" in refusal.value.message


def test_a_missing_compiler_is_named(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(Refusal, match="tool_missing: reading kernels needs no-such-compiler"):
        alone(KERNELS / "reader.cpp").check()


def test_buffers_that_do_not_fit_are_a_finding_at_their_declaration():
    launch = alone(KERNELS / "reader.cpp")
    launch.buffer(0, HOME, pages=700, page_bytes=2048)
    (finding,) = launch.check().findings
    assert finding.code == "target_limit" and finding.where.file == __file__


def test_code_for_one_thread_is_a_doubt_only_if_it_could_matter(tmp_path):
    file = tmp_path / "kernel.cpp"
    maths, waits = "#ifdef TRISC_MATH\nint a;\n#endif\n", "#if A\n#elif defined(TRISC_PACK)\n"
    file.write_text(maths + waits + "#if B\n#endif\ncb_reserve_back(0, 1);\n#endif\n")
    (doubt,) = _premises.single_threaded(_compiler.Compiled(file, (str(file),)))
    assert doubt.where.line == 4
