"""Ordinary mistakes get the right answer or a Refusal, and leave the user's files as they were."""

import json
import os
import sys

import numpy as np
import pytest

import tessera
from tessera import pipeline, strided
from tessera.cli import main
from tessera.codecs import quantize
from tessera.ops import Graph, tables
from tessera.schedule import Schedule, Target

WEIGHTS = np.ones((2, 1, 1, 2), np.int8)


def refused(call, *arguments, **settings):
    with pytest.raises(tessera.Refusal) as caught:
        call(*arguments, **settings)
    return caught.value


def one_operator(name, **arguments):
    g = Graph()
    g.output("y", getattr(g, name)(g.input("x", (1, 4, 4, 2), "int8"), **arguments))
    return g.build()


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs a command line beside m.tsr and x.npy, and gives its exit status."""
    monkeypatch.chdir(tmp_path)
    one_operator("abs").save("m.tsr")
    np.save("x.npy", np.full((1, 4, 4, 2), -3, np.int8))

    def run(line):
        monkeypatch.setattr(sys, "argv", ["tessera", *line.split()])
        with pytest.raises(SystemExit) as caught:
            main()
        return caught.value.code

    return run


@pytest.mark.parametrize(
    "line",
    [
        "run m.tsr x=x.npy -o x.npy",
        "run m.tsr x.npy --dump .",
        "run m.tsr x.npy --dump dumped -o absent/y.npz",
        pytest.param(f"run m.tsr {'x' * 300}", id="run a long name"),
        pytest.param(f"diff m.tsr x.npy --against {'x' * 300}", id="diff a long name"),
        "convert photo --side 2 --outputs image",
        "pipeline plan zbv -p 2 -m 2 -o plan.csv --timeline plan.txt",
        "pipeline plan zbv -p 2 -m 2 -o plan.csv --timeline absent/plan.json",
        "pipeline plan zbv -p 2 -m 2 -o absent/plan.csv --timeline plan.json",
        "pipeline plan zbv -p 2 -m 2 -o plan.svg",
    ],
)
def test_a_refused_command_changes_no_file(command, tmp_path, line):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert command(line) == 2
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_output_may_go_into_the_folder_that_the_dump_makes(command):
    assert command("run m.tsr x.npy --dump new -o new/all.npz") == 0
    assert (np.load("new/all.npz")["y"] == 3).all()


def test_a_loop_of_links_is_refused(command):
    os.symlink("loop", "loop")
    assert command("convert loop") == command("run m.tsr x.npy -o loop/y.npz") == 2


@pytest.mark.skipif(sys.platform != "linux", reason="linux: other systems have no such names")
def test_a_file_whose_name_is_no_utf8_runs_with_the_rest(command):
    os.mkdir("in")
    os.rename("x.npy", b"in/caf\xe9.npy")
    assert command("run m.tsr in -o y.npz") == 0
    assert list(np.load("y.npz")) == ["caf\\udce9.npy/y"]


@pytest.mark.parametrize("call", [pipeline.read_csv, pipeline.load, Schedule.load, Target.load])
def test_a_number_is_not_read_as_a_file_descriptor(call):
    with open(__file__) as file:
        assert refused(call, file.fileno()).code == "invalid_argument"
        assert file.read()


@pytest.mark.parametrize("path", [None, 1.5, "a\0.json"])
def test_what_is_no_path_is_refused(path):
    plan = pipeline.plan("1f1b", 2, 2)
    for save in (plan.write_csv, plan.simulate().save, one_operator("abs").save):
        assert refused(save, path).code == "invalid_argument"


@pytest.mark.parametrize(
    ("name", "fixed", "numbers"),
    [
        ("conv", {"weights": WEIGHTS}, {"padding": 100, "stride": 1}),
        ("conv_transpose", {"weights": WEIGHTS}, {"stride": 100, "output_padding": 1}),
        ("rescale", {"multiplier": 1, "shift": 1}, {"clamp": (0, 5)}),
        ("pad", {}, {"pads": [(0, 0), (100, 100), (0, 0), (0, 0)]}),
        ("reduce", {"kind": "sum"}, {"axes": 1}),
    ],
)
def test_numpy_integers_build_the_same_graph(name, fixed, numbers):
    narrow = {key: np.array(value, np.int8)[()] for key, value in numbers.items()}
    wanted = one_operator(name, **fixed, **numbers)
    assert one_operator(name, **fixed, **narrow).digest == wanted.digest


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("reshape", {"shape": 32}),
        ("reduce", {"kind": "sum", "axes": 1.5}),
        ("pool", {"kind": "max", "window": None}),
        ("rescale", {"multiplier": 1, "shift": 1, "clamp": 127}),
        ("matmul", {"b": None, "bias": [[1], [2]]}),
        ("transpose", {"axes": None}),
    ],
)
def test_an_operator_refuses_an_argument_of_the_wrong_type(name, arguments):
    assert refused(one_operator, name, **arguments).code in ("graph_malformed", "dtype_mismatch")


@pytest.mark.parametrize("wrong", [{"shape": 4}, {"range": 5}, {"scale": [1, 2]}, {"name": None}])
def test_a_refused_input_leaves_its_name_free(wrong):
    g, right = Graph(), {"name": "x", "shape": [4], "dtype": "int8", "range": np.array([0, 5])}
    assert refused(g.input, **right | wrong).code == "graph_malformed"
    g.output("y", g.abs(g.input(**right)))
    assert g.build().inputs[0].range == (0, 5)


def test_a_model_made_from_a_path_points_to_load():
    assert "tessera.load" in refused(tessera.Model, "m.tsr").message


def test_tables_and_quantize_take_numpy_integers():
    pytest.importorskip("mpmath")
    assert tables.tabulate("exp", 0, 2, clamp=np.array([2, 5])).tolist() == [2, 3, 5]
    assert refused(tables.tabulate, "exp", 0, 2, clamp=5).code == "invalid_argument"
    trained = [(np.full((3, 1, 1, 1), 0.25), np.zeros(3))], np.ones((1, 1, 2, 2))
    wanted = quantize(*trained, [{"type": "conv", "stride": 1}], bits=8)
    got = quantize(*trained, [{"type": "conv", "stride": np.int8(1)}], bits=np.int8(8))
    assert got.parameter_set == wanted.parameter_set
    assert refused(got.decoder.payload, [[1], [1, 2]]).code == "shape_mismatch"


def test_the_tiler_refuses_what_is_no_list():
    a = np.ones(2)
    assert refused(strided.concatenate, None).code == "invalid_argument"
    assert refused(strided.scatter_add, a, [[0], [0, 1]], a).code == "shape_mismatch"


def product(a="f16", b="f16", align=16):
    s = Schedule("product $x$ <b>")
    s.region("flag", [1], "u8")
    operands = [s.region(name, (32, 32), it, align=align) for name, it in (("a", a), ("b", b))]
    with s.role("all", [0]) as r:
        r.compute(writes=operands)
        r.sync()
        r.compute(operands, instruction="m16n8k16")
    return s


def test_an_instruction_takes_only_types_that_mix():
    assert product("i8", "u8").verify("sm_80").verdict == "proved"
    (finding,) = product("f16", "i8").verify("sm_80").findings
    assert finding.message == "m16n8k16 on f16 by i8 is not supported on sm_80"


def test_an_operand_starts_on_the_targets_alignment():
    assert product(align=16).verify("sm_80").verdict == "proved"
    findings = product(align=2).verify("sm_80").findings
    assert [it.code for it in findings] == ["operand_alignment"] * 2


@pytest.mark.parametrize("block", ["when", "loop"])
def test_a_block_without_its_with_is_refused(block):
    role = Schedule("s").role("all", [0])
    getattr(role, block)(0)
    assert "governs no action" in refused(role.sync).message


def test_a_target_of_numpy_integers_lowers_to_json():
    target = Target("own", np.int64(9999), np.int8(64), instructions={"m16n8k16": ["f16"]})
    assert json.loads(json.dumps(product().lower(target).to_dict()))["threads"] == 64


@pytest.mark.parametrize("kind", ["svg", "pdf"])
def test_a_schedules_picture_has_the_same_bytes_each_time(tmp_path, monkeypatch, kind):
    pytest.importorskip("matplotlib")
    for epoch in ("0", "86400"):
        monkeypatch.setenv("SOURCE_DATE_EPOCH", epoch)
        product().draw(tmp_path / f"{epoch}.{kind}", "sm_80")
    assert (tmp_path / f"0.{kind}").read_bytes() == (tmp_path / f"86400.{kind}").read_bytes()


def test_a_table_of_a_numpy_function_points_to_mpmath():
    pytest.importorskip("mpmath")
    assert "compute with mpmath" in refused(tables.tabulate, np.tanh, 0, 1).message


def test_a_schedule_in_a_later_format_is_refused_as_newer():
    later = refused(Schedule.from_dict, {"format": "tessera-schedule/99", "clusters": []})
    assert later.code == "newer_version"
    assert "a newer Tessera wrote" in later.message
    assert refused(Schedule.from_dict, {"format": "other/2"}).code == "schedule_malformed"


def test_a_decoder_set_in_a_later_lowering_is_refused_as_newer():
    later = refused(tessera.codecs.Decoder, {"lowering": "int_synth/2"})
    assert later.code == "newer_version"
    assert "a newer Tessera wrote" in later.message
