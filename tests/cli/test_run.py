import json
import subprocess

import numpy as np
import pytest
from PIL import Image

import tessera
from tessera.cli import _cases, _dumps
from tessera.ops import Graph

X = np.array([[1, -2, 3, 100]], np.int8)
HOSTILE = '../*/ #x\n[red]"\x1b'


def network(rounding="double"):
    g, rng = Graph(), np.random.default_rng(0)
    x = g.input("x", (1, 4), "int8", scale=0.5, zero_point=1)
    for name, shape in (("first", (4, 400)), (HOSTILE, (400, 400)), ("scores", (400, 3))):
        sums = g.matmul(x, rng.integers(-2, 3, shape))
        mode = rounding if name == HOSTILE else "double"
        x = g.rescale(
            sums, 2**30 + 5, 34, rounding=mode, clamp=(-128, 127), dtype="int8", name=name
        )
    g.output("scores", x, scale=0.25)
    return tessera.load(g.seal(lowering="test/1"))


@pytest.fixture
def model(tmp_path):
    model = network()
    model.save(tmp_path / "m.tsr")
    np.save(tmp_path / "x.npy", X)
    return model


def read(tmp_path, name, content, **settings):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return _cases.CaseReader(network().inputs, **settings).read([str(tmp_path / name)])


@pytest.mark.filterwarnings("ignore:.*the empty row on line 5")
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("x.csv", "1,-2,3,100"),
        ("x.csv", "\ufeff1,-2,3,100\r\n"),
        ("x.csv", "Sensor log, day 1\n\na;b;c;d\n1;-2;3;100;\n;;;\n"),
        ("x.csv", 'sep=;\n"1";"-2,0";"3";"1E2"\n'),
        ("x.csv", "value\r1\r\u22122\r3\r100\r"),
        ("x.csv", "1\t-2\n3\t100\n".encode("utf-16")),
        ("x.txt", "# a comment, with a comma\n 1.0  -2 3\n100"),
        ("x.json", "\ufeff[[1, -2, 3, 100]]\r\n"),
        ("x.json", '{"x": [1, -2, 3, 100]}'),
        ("x.h", "const int8_t x[4] = {1, -2, /* 7, */ 0x03, 100,};"),
        ("x.bin", X.tobytes()),
    ],
)
def test_files_as_people_save_them_read_the_same(tmp_path, name, content):
    (inputs,) = read(tmp_path, name, content).runs
    np.testing.assert_array_equal(inputs[0], X, strict=True)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("x.csv", "1,-2,n/a,100", "x.csv:1:3: 'n/a' is not a number"),
        ("x.csv", "1,,3,100", "x.csv:1:2: an empty cell"),
        ("x.csv", "1,2,3", 'holds 3 numbers in rows of 3, but input "x" takes 4'),
        ("x.csv", "1,2,3,128", "field_range"),
        ("x.csv", "1,2,3,0.5", "--quantize"),
        ("x.csv", "1;2;3;1.000", "thousands separator"),
        ("x.csv", "#DIV/0!,2,3,4\n1,2,3,4", "x.csv:1:1"),
        ("x.csv", "0,1,2,3\n1,2,3,4", "column numbers"),
        ("x.csv", "", "holds no numbers"),
        ("x.json", "[1, 2,", "x.json:1:7"),
        ("x.json", "[[1], [2, 3]]", "different lengths"),
        ("x.json", '["1", 2, 3, 4]', "other than numbers"),
        ("x.npy", b"\x93NUMPY\1\0", "array_malformed"),
        ("x.bin", b"12345", "has 5 bytes"),
        ("x.png", b"\x89PNG", "not one picture"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, content, cause):
    with pytest.raises(tessera.Refusal) as raised:
        read(tmp_path, name, content)
    assert cause in str(raised.value)


def test_rows_are_cases_and_real_values_are_quantised(tmp_path):
    cases = read(tmp_path, "x.csv", "0;-1,5;1;49,5\n0,25;-0,25;999;-999\n", quantize=True)
    assert [run[0].tolist() for run in cases.runs] == [X.tolist(), [[2, 0, 127, -128]]]


@pytest.mark.parametrize(
    ("shape", "dtype", "scale", "zero", "red"),
    [
        ((1, 2, 2, 3), "uint8", None, 0, [255, 0, 0]),
        ((1, 2, 2, 3), "int8", 1 / 255, -128, [127, -128, -128]),
        ((1, 3, 2, 2), "int8", 0.01865, -14, [107, -123, -111]),
        ((1, 2, 2, 1), "int16", 1 / 16384, 0, None),
    ],
)
def test_a_picture_is_resized_and_quantised_for_the_input(tmp_path, shape, dtype, scale, zero, red):
    g = Graph()
    g.output("y", g.input("x", shape, dtype, scale=scale, zero_point=zero))
    Image.new("RGB", (9, 7), "red").save(tmp_path / "red.png")
    reader = _cases.CaseReader(g.build().inputs, pixels="auto" if red else "0..1")
    (array,) = reader.read([str(tmp_path / "red.png")]).runs[0]
    pixel = array[0, :, 0, 0] if shape[1] == 3 else array[0, 0, 0]
    assert pixel.tolist() == (red or [round(76 / 255 * 16384)])
    assert "9 x 7" in reader.notes[0]


def test_run_writes_the_outputs_and_prints_the_classes(cli, model, tmp_path):
    (tmp_path / "labels.txt").write_text("cat\r\ndog\r\nowl\r\n")
    done = cli("run", "m.tsr", "x=x.npy", "-o", "y.npz", "--top", "1", "--labels", "labels.txt")
    (want,) = model.run(X)
    assert done.returncode == 0
    assert done.stdout.split()[-1] == ["cat", "dog", "owl"][want.argmax()]
    np.testing.assert_array_equal(np.load(tmp_path / "y.npz")["scores"], want, strict=True)


def test_a_refused_run_exits_with_2_and_leaves_the_old_output(cli, model, tmp_path):
    np.save(tmp_path / "wide.npy", X.astype(np.int32))
    (tmp_path / "y.npz").write_text("old")
    done = cli("run", "m.tsr", "wide.npy", "-o", "y.npz", "--json")
    assert done.returncode == 2
    assert json.loads(done.stdout)["refusal"]["code"] == "dtype_mismatch"
    assert (tmp_path / "y.npz").read_text() == "old"


def test_one_bad_file_in_a_folder_does_not_stop_the_rest(cli, model, tmp_path):
    (tmp_path / "data").mkdir()
    for name, text in {"a.csv": "1,2,3,4", "b.csv": "1,2", "c.json": "[4,3,2,1]"}.items():
        (tmp_path / "data" / name).write_text(text)
    done = cli("run", "m.tsr", "data", "-o", "y.npz")
    assert done.returncode == 2
    assert "b.csv holds 2 numbers" in done.stderr
    assert list(np.load(tmp_path / "y.npz")) == ["a.csv/scores", "c.json/scores"]


@pytest.mark.parametrize("form", _dumps.FORMATS)
def test_a_dump_reads_back_in_every_format_whatever_the_names(model, tmp_path, form):
    trace = model.trace(X)
    _dumps.write(tmp_path / "dump", model, trace, form)
    tensors, strays = _dumps.read(tmp_path / "dump", model)
    assert (set(tensors), strays) == ({"x", "first", HOSTILE, "scores"}, [])
    for name, array in tensors.items():
        np.testing.assert_array_equal(array, trace[name])
    if form == "c":
        source = "".join(f'#include "{path}"\n' for path in (tmp_path / "dump").glob("*.h"))
        command = ["cc", "-std=c99", "-Werror", "-Wcomment", "-fsyntax-only", "-xc", "-"]
        subprocess.run(command, input=source.encode(), check=True)


def test_diff_finds_nothing_in_tesseras_own_dump(cli, model):
    assert cli("run", "m.tsr", "x.npy", "--dump", "ours").returncode == 0
    done = cli("diff", "m.tsr", "x.npy", "--against", "ours")
    assert (done.returncode, done.stdout.split(":")[0]) == (0, "identical")


def test_diff_names_the_first_layer_and_the_rounding_that_explains_it(cli, model, tmp_path):
    device = network("half_up")
    _dumps.write(tmp_path / "board", device, device.trace(X), "raw")
    done = cli("diff", "m.tsr", "x.npy", "--against", "board", "--json")
    report = json.loads(done.stdout)
    assert done.returncode == 1
    assert (report["first"]["name"], report["first"]["largest"]) == (HOSTILE, 1)
    assert "half_up" in report["explained_by"]
    assert "double" not in report["explained_by"]


def test_diff_does_not_blame_a_rounding_for_a_broken_element(cli, model, tmp_path):
    trace = model.trace(X)
    trace[HOSTILE][0, 7] ^= 64
    _dumps.write(tmp_path / "board", model, trace, "npy")
    done = cli("diff", "m.tsr", "x.npy", "--against", "board")
    assert "1 of 400 elements differ, by at most 64" in done.stdout
    assert "no known rounding" in done.stdout
    assert "\x1b" not in done.stdout


def test_diff_explains_what_litert_does_to_resnet(cli, corpus):
    model = corpus / "core/pretrainedResnet_quant.tflite"
    done = cli("diff", model, model.with_suffix(".npz"), "--against", "litert-xnnpack", "--json")
    assert "float32" in json.loads(done.stdout)["explained_by"]


def test_inspect_shows_ranges_headroom_and_kernels(cli, model):
    report = json.loads(cli("inspect", "m.tsr", "--json", "--kernels", "portable").stdout)
    first = report["nodes"][0]
    assert (report["digest"], report["profile"]) == (model.digest, "acc32")
    assert first["headroom"] == 32 - model.explain()[0].bits
    assert first["kernel"].endswith("portable")
    assert "[red]" in cli("inspect", "m.tsr").stdout


def test_bench_times_each_step(cli, model):
    report = json.loads(cli("bench", "m.tsr", "--layers", "--seconds", "0", "--json").stdout)
    assert [layer["name"] for layer in report["layers"]] == ["first", HOSTILE, "scores"]
    assert sum(layer["multiply_adds"] for layer in report["layers"]) == 1600 + 160000 + 1200


def test_convert_seals_what_load_certifies(cli, corpus, tmp_path):
    source = corpus / "core/hello_world_int8.tflite"
    assert cli("convert", source, "-o", "m.tsr").returncode == 0
    assert (tmp_path / "m.tsr").read_bytes() == tessera.load(source).to_bytes()


def test_convert_lowers_a_decoder_set_for_a_side(cli, tmp_path):
    assert cli("convert", "photo", "--side", "4", "-o", "d.tsr").returncode == 0
    assert (
        tessera.load(tmp_path / "d.tsr").digest == tessera.codecs.Decoder("photo").model(4).digest
    )


def read_wide(tmp_path, content, **settings):
    g = Graph()
    g.output("y", g.input("x", [3], "int64"))
    (tmp_path / "x.csv").write_text(content)
    return (
        _cases.CaseReader(g.build().inputs, **settings).read([str(tmp_path / "x.csv")]).runs[0][0]
    )


def test_quantising_rounds_exactly_and_saturates_at_64_bits(tmp_path):
    got = read_wide(tmp_path, "0.49999999999999994,1e30,-inf", quantize=True)
    assert got.tolist() == [0, 2**63 - 1, -(2**63)]


@pytest.mark.parametrize("content", ["9007199254740993,1.0,1", "9223372036854775808,1,1"])
def test_a_number_that_reading_would_change_is_refused(tmp_path, content):
    with pytest.raises(tessera.Refusal, match="past 2"):
        read_wide(tmp_path, content)


def test_a_c_array_is_read_as_c_reads_it(tmp_path):
    cases = read(tmp_path, "x.h", "int8_t x[] = {010, -07, 0, 0x10};")
    assert cases.runs[0][0].tolist() == [[8, -7, 0, 16]]


def test_a_dump_with_an_infinity_is_refused(tmp_path, model):
    np.save(tmp_path / "scores.npy", [np.inf, 0, 0])
    with pytest.raises(tessera.Refusal, match="not whole"):
        _dumps.read(tmp_path, model)


@pytest.mark.parametrize(
    ("samples", "pixels", "cause"),
    [("float32", "auto", "white"), ("int32", "auto", "white"), ("uint8", "0..1", "no scale")],
)
def test_a_picture_that_would_come_out_black_is_refused(tmp_path, samples, pixels, cause):
    g = Graph()
    g.output("y", g.input("x", (1, 2, 2, 1), "uint8"))
    Image.fromarray(np.full((2, 2), 100, samples)).save(tmp_path / "x.tif")
    with pytest.raises(tessera.Refusal, match=cause):
        _cases.CaseReader(g.build().inputs, pixels=pixels).read([str(tmp_path / "x.tif")])
