"""The commands on a model with extents."""

import json
from pathlib import Path

import numpy as np
import pytest

from tessera.ops import Graph


@pytest.fixture
def command(shell):
    """Runs a line beside m.tsr, which gives the sum of its rows so far and the new ones' places."""
    g = Graph()
    tokens = g.extent("tokens", range(1, 9))
    context = g.total("context", tokens, most=20)
    g.output("sums", g.reduce(g.append(g.input("x", (tokens, 3), "int8"), context), "sum", 0))
    g.output("places", g.positions(tokens, context))
    g.save("m.tsr")

    def run(line):
        done = shell(line)
        return json.loads(done.out) if "--json" in line else done.out + done.err

    return run


def test_inspect_lists_the_extents(command):
    shown = command("inspect m.tsr")
    assert "tokens: 1 to 8" in shown
    assert "context: the total of tokens, up to 20" in shown
    assert "int8[context, 3]" in shown
    (port,) = command("inspect m.tsr --json")["inputs"]
    assert (port["shape"], port["open_shape"]) == ([8, 3], ["tokens", 3])


@pytest.mark.parametrize("name", ["x.npy", "x.bin", "x.csv", "x.json"])
def test_run_takes_the_extents_from_a_file(command, name):
    x = np.arange(6, dtype=np.int8).reshape(2, 3)
    np.save("x.npy", x)
    x.tofile("x.bin")
    Path("x.csv").write_text("5,1,2\n-2,4,5\n")
    Path("x.json").write_text(json.dumps(x.tolist()))
    (run,) = command(f"run m.tsr {name} --json")["runs"]
    assert [output["values"] for output in run["outputs"]] == [[3, 5, 7], [0, 1]]


def test_run_takes_cases_in_order_and_refuses_a_file_that_fills_no_shape(command):
    np.save("cases.npy", np.ones((3, 2, 3), np.int8))
    (run,) = command("run m.tsr cases.npy --json")["runs"]
    assert run["outputs"][1]["values"] == [0, 1, 2, 3, 4, 5]
    Path("x.bin").write_bytes(bytes(7))
    assert "holds 7 elements, which do not fill" in command("run m.tsr x.bin")
    assert "diff needs fixed shapes" in command("diff m.tsr cases.npy --against .")


def test_bench_repeats_one_run_at_the_chosen_extents(command):
    assert command("bench m.tsr --seconds 0 --json")["extents"] == {"tokens": 8, "context": 8}
    report = command(
        "bench m.tsr --seconds 0 --layers --extent tokens=1 --extent context=20 --json"
    )
    assert [layer["shape"] for layer in report["layers"]] == [[20, 3], [1, 3], [1]]
    assert "outside [1, 8]" in command("bench m.tsr --extent tokens=9")


def test_a_range_in_a_shape_converts_to_one_model_for_its_sizes(shell):
    helper = pytest.importorskip("onnx").helper
    ports = ([helper.make_tensor_value_info(name, 6, ["batch", "width"])] for name in "xy")
    graph = helper.make_graph([helper.make_node("Neg", ["x"], ["y"])], "negate", *ports)
    Path("m.onnx").write_bytes(helper.make_model(graph).SerializeToString())
    shell("convert m.onnx --shape x=1..3,2..6:2 -o m.tsr")
    assert "batch: 1 to 3" in shell("inspect m.tsr").out
    np.save("x.npy", np.ones((3, 6), np.int32))
    shell("run m.tsr x.npy -o y.npy")
    assert np.load("y.npy").tolist() == [[-1] * 6] * 3
    np.save("x.npy", np.ones((4, 6), np.int32))
    assert 'outside [1, 3], at axis 0 of input "x"' in shell("run m.tsr x.npy").err
    for shape in ("1..,2", "1..3:0,2", "1..3:x,2"):
        assert "is not like" in shell(f"inspect m.onnx --shape x={shape}").err
    assert "no rising range" in shell("inspect m.onnx --shape x=3..1,2").err
