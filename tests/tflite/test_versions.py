"""The two generations of TFLite Micro, single rounding, and what `tessera diff` says of a board."""

import importlib
import json
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import tessera
from conformance.tflite_models import FAMILIES, oracles
from conformance.tflite_models.draw import Draw
from conformance.tflite_models.writer import Operator, Tensor, chain, constant, write

pytest.importorskip("tflite_micro")

# For each kernel that changed, a seed at which `wide_case` tells the generations apart.
WITNESSES = {
    "ABS-int16": 1,
    "BATCH_MATMUL-int8": 42,
    "FULLY_CONNECTED-int8": 537,
    "LEAKY_RELU-int16": 0,
    "RELU-int16": 1,
    "RSQRT-int16": 1,
    "SUB-int16": 10,
    "SVDF-int8": 144,
    "UNIDIRECTIONAL_SEQUENCE_LSTM-int16": 1003,
}
# Where drawn scales come too seldom near a tie, those of the operands and the result.
CHOSEN = {"DIV": (0.1, 0.7, 0.3), "HARD_SWISH": (0.01243, 0.05)}
BATCH = 2048


def wide_case(name, seed):
    """The family's model with a long first axis, since few values lie near enough to a tie."""
    family = next(one for one in FAMILIES if str(one) == name)
    d = Draw(family.kind, family.dtype, seed)
    operator = family.build(d)
    subgraph = chain(operator)
    y, times = operator.outputs[0], 16 if operator.outputs[0].shape == (4, 256) else BATCH
    for tensor in (*subgraph.inputs, *(one for one in subgraph.tensors() if one.variable), y):
        if tensor.shape[0] == y.shape[0] and len(tensor.shape) >= 2:
            tensor.shape = (tensor.shape[0] * times, *tensor.shape[1:])
    return write(subgraph), [[d.values(tensor) for tensor in subgraph.inputs]]


def chosen_case(kind, scales):
    *operands, y = (Tensor((256, 8), "int8", scale) for scale in scales)
    values = np.arange(-128, 128, dtype=np.int8)
    if kind == "DIV":  # on a smaller dividend TFLite shifts by over 31 bits
        values[112:144] = 16
    inputs = np.meshgrid(values, np.arange(1, 9, dtype=np.int8), indexing="ij")
    operator = Operator(kind, operands, [y], "Div" if kind == "DIV" else None)
    return write(chain(operator)), [inputs[: len(operands)]]


@pytest.mark.parametrize("name", [*WITNESSES, *CHOSEN])
def test_each_value_of_scales_gives_its_generations_bytes(name):
    if not oracles.has_older_micro():
        pytest.skip(f"litert-1.2.0: {oracles.PINNED_PYTHON} names no Python with the older peers")
    data, steps = (
        chosen_case(name, CHOSEN[name]) if name in CHOSEN else wide_case(name, WITNESSES[name])
    )
    wanted = {scales: ask(data, steps)[0][0] for scales, ask in oracles.MICRO_VERSIONS.items()}
    assert not np.array_equal(wanted["float32"], wanted["float64"])
    wanted[None] = wanted["float32" if name.startswith(("HARD", "LEAKY")) else "float64"]
    for scales, want in wanted.items():
        (output,) = tessera.load(data, threads=1, scales=scales).run(*steps[0])
        np.testing.assert_array_equal(output, want, str(scales), strict=True)


def test_a_sealed_model_takes_no_scales():
    sealed = tessera.load(FAMILIES[0].case(0).model).to_bytes()
    with pytest.raises(tessera.Refusal, match="sealed"):
        tessera.load(sealed, scales="float32")


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize(("rounding", "tie"), [("double", -3), ("single", -2)])
def test_single_rounding_takes_a_bilinear_tie_upward(dtype, rounding, tie):
    x, y = Tensor((1, 1, 3, 1), dtype, 1), Tensor((1, 1, 6, 1), dtype, 1)
    data = write(chain(Operator("RESIZE_BILINEAR", [x, constant([1, 6])], [y], "ResizeBilinear")))
    (output,) = tessera.load(data, rounding=rounding).run(
        np.array([-4, -1, 6], dtype).reshape(x.shape)
    )
    assert output.ravel().tolist() == [-4, tie, -1, 3, 6, 6]


def test_single_rounding_rounds_a_quotient_once():
    a, b, y = (Tensor((256,), "int8", scale) for scale in (0.5, 1, 1))
    data = write(chain(Operator("DIV", [a, b], [y], "Div")))
    inputs = np.arange(-128, 128, dtype=np.int8), np.ones(256, np.int8)
    (single,), (double,) = (tessera.load(data, rounding=it).run(*inputs) for it in ("single", None))
    # In Q0 the reciprocal of 1 is 1 - 2^-31, and the dividend is raised to fill its word.
    wanted = []
    for dividend in inputs[0].tolist():
        room = 31 - max(dividend, ~dividend).bit_length()
        quotient = ((dividend << room) * (2**31 - 1) + 2**30) >> 31
        wanted.append(int((Fraction(quotient, 2 << room) + Fraction(1, 2)) // 1))
    assert single.tolist() == wanted
    assert (single != double).any()


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(name, *words):
    return CliRunner().invoke(importlib.import_module(f"tessera.cli.{name}").app, words)


def diff(data, x, dumps, *flags):
    Path("m.tflite").write_bytes(data)
    np.save("x.npy", x)
    Path("board").mkdir(exist_ok=True)
    for name, array in dumps.items():
        np.save(f"board/{name}.npy", array)
    return command("diff", "m.tflite", "x.npy", "--against", "board", *flags)


@pytest.mark.parametrize("name", ["convert", "inspect", "run", "bench"])
def test_a_command_hands_scales_to_the_importer(name):
    Path("m.tflite").write_bytes(FAMILIES[0].case(0).model)
    inputs = ["x.npy"] if name == "run" else []
    done = command(name, "m.tflite", *inputs, "--scales", "float16")
    assert "scales is float32 or float64, not 'float16'" in str(done.exception)


@pytest.mark.parametrize(
    ("name", "scales", "rounding", "words"),
    [
        ("RELU-int16", "float32", None, "up to 0.dev20261012203412"),
        ("LEAKY_RELU-int16", "float64", "single", "from 0.dev20261017155528"),
    ],
)
def test_diff_names_the_build_of_a_board_and_the_flags_that_match_it(name, scales, rounding, words):
    data, ((x,),) = wide_case(name, WITNESSES[name])
    dumps = tessera.load(data, scales=scales, rounding=rounding).trace(x)
    dumps = {tensor: array for tensor, array in dumps.items() if "#" not in tensor}
    flags = ["--scales", scales, *(["--rounding", rounding] if rounding else [])]
    done = diff(data, x, dumps)
    assert done.exit_code == 1 and f"explained exactly by TFLite Micro {words}" in done.stdout
    assert f"with {' '.join(flags)}, every compared tensor is identical" in done.stdout
    assert diff(data, x, dumps, *flags).exit_code == 0


def test_diff_names_a_known_difference_and_blames_no_version_for_it():
    x, y = Tensor((1, 2), "int8", 0.1), Tensor((1, 2), "int8", 0.1, name="y")
    weights = constant(np.full((2, 2), 100), "int8", [0.01, 0.005], axis=1)
    data = write(chain(Operator("BATCH_MATMUL", [x, weights], [y], "BatchMatMul")))
    values = np.int8([[10, 30]])
    ((board,),) = oracles.micro(data, [[values]])
    report = json.loads(diff(data, values, {"y": board}, "--json").stdout)
    assert report["build"] is None
    (known,) = report["known_differences"]
    assert known.startswith('"y", BATCH_MATMUL') and "uses the first" in known


def test_diff_says_why_a_board_has_a_tensor_of_another_shape():
    x = Tensor((1, 4, 1), "int8", 1, signature=(-1, 4, 1))
    y = Tensor((1, 2, 1), "int8", 1, signature=(-1, 2, 1), name="y")
    data = write(chain(Operator("SPACE_TO_BATCH_ND", [x, constant([2]), constant([[0, 0]])], [y])))
    done = diff(data, np.zeros(x.shape, np.int8), {"y": np.zeros(y.shape, np.int8)})
    assert "its result is [2, 2, 1], and the file declares [1, 2, 1]" in str(done.exception)


def test_diff_shows_the_first_few_known_differences_and_counts_the_rest():
    line = [Tensor((1,), "int8", 1, signature=(-1,), name=f"y{at}") for at in range(6)]
    repeat = Operator("TILE", [line[0], constant([2])], line[1:2])
    rest = [Operator("NEG", [line[at]], [line[at + 1]]) for at in range(1, 5)]
    done = diff(write(chain(repeat, *rest)), np.int8([1]), {"y5": np.int8([0, 0])})
    assert 'a known difference, at "y1", TILE' in done.stdout
    assert '"y4", NEG' not in done.stdout and "and 2 more" in done.stdout
