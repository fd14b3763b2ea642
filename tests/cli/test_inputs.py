"""An input gives the clean file's numbers, or a message that names the cause."""

import json
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tessera
from tessera.cli import _cases
from tessera.ops import Graph


def read(content, shape, name="x.csv", dtype="int32", quantize=False):
    """The numbers of all cases, and the notes."""
    g = Graph()
    g.output("y", g.input("x", shape, dtype))
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always")
        cases = _cases.CaseReader(g.build().inputs, quantize).read([name])
    return np.ravel(cases.runs).tolist(), " ".join(str(note.message) for note in notes)


@pytest.mark.parametrize(
    ("content", "shape", "quantize", "numbers"),
    [
        ("1,5\n2,5\n", (1, 2), False, [1, 5, 2, 5]),
        ("a,b\n1,5\n2,5\n", (1, 2), True, [1, 5, 2, 5]),
        ("sep=,\n1,500\n2,500\n", (1, 2), True, [1, 500, 2, 500]),
        ("sep=;\n1,5\n2,5\n", (1, 2), True, [2, 3]),
        ('"1,5","2,5"\n', (1, 2), True, [2, 3]),
        ("a,b,c\n0,1,2\n5,4,3\n", (1, 3), False, [0, 1, 2, 5, 4, 3]),
        ("0,1,2\n3,4,5\n", (2, 3), False, [0, 1, 2, 3, 4, 5]),
        (";7;8\n;9;6\n", (1, 2), False, [7, 8, 9, 6]),
        ("7,8\t\n9,6\t\n", (1, 2), False, [7, 8, 9, 6]),
        ("Log\n,\n7,8\n\n9,6\n\n", (1, 2), False, [7, 8, 9, 6]),
        ("1,2,3\n4,5,6\n7,,\n", (7,), False, [1, 2, 3, 4, 5, 6, 7]),
        ("# volts\n7\n# later\n8\n", (1, 1), False, [7, 8]),
        ("0.250 1.500\n", (1, 2), True, [0, 2]),
        ("P2\n1\n1\n9\n4\n", (1, 4), False, [1, 1, 9, 4]),
    ],
)
def test_a_table_with_one_meaning_is_read_without_a_note(content, shape, quantize, numbers):
    assert read(content, shape, quantize=quantize) == (numbers, "")


@pytest.mark.parametrize(
    ("content", "shape", "quantize", "numbers", "note"),
    [
        ("1,5\n2,5\n", (1, 2), True, [1, 5, 2, 5], "decimal commas"),
        ("1,0\n2,0\n", (1, 2), False, [1, 0, 2, 0], "decimal commas"),
        ("1,234\n2,345\n", (1, 2), False, [1, 234, 2, 345], "thousands"),
        ("1,234.5\n2,345.5\n", (1, 2), True, [1, 235, 2, 346], "thousands"),
        ("1 234\n2 345\n", (1, 2), False, [1, 234, 2, 345], "thousands"),
        ("7,1,050\n", (1, 3), False, [7, 1, 50], "thousands"),
        ("1.000\n2.000\n", (1, 2), False, [1, 2], "thousands"),
        ("0\n10\n11\n", (1, 1), False, [0, 10, 11], "column numbers"),
        ("0,1\n10,11\n", (1, 2), False, [0, 1, 10, 11], "column numbers"),
        (",a,b\n0,7,8\n1,9,6\n", (1, 2), False, [7, 8, 9, 6], "left out as an index"),
        (",0,1\n0,7,8\n1,9,6\n", (2, 2), False, [7, 8, 9, 6], "left out as an index"),
        ('"","V1"\n"1",7\n"2",8\n', (1, 2), False, [7, 8], "left out as an index"),
        (",a\n5,7\n3,8\n", (1, 2), False, [5, 7, 3, 8], "may be an index"),
        ("0,7\n1,8\n", (1, 2), False, [0, 7, 1, 8], "may be an index"),
        ("a,b\n5,7,8\n", (1, 3), False, [5, 7, 8], "names 2 columns"),
        ('a\n10\n""\n12\n', (1, 1), False, [10, 12], "empty row on line 3"),
        ("7\n####\n8\n", (1, 1), False, [7, 8], "empty row on line 2"),
        ("a\n\n10\n12\n", (1, 1), False, [10, 12], "empty row on line 2"),
        ("7,8\n,\n9,6\n,\n", (1, 2), False, [7, 8, 9, 6], "line 2 is skipped, as are 1 more"),
        ("a,b\nlost,lost\n7,8\n9,6\n", (1, 2), False, [7, 8, 9, 6], "line 2 is skipped"),
        ("5%\n7\n8\n", (1, 1), False, [7, 8], "line 1 is skipped"),
        ("7,\n8,9\n", (1, 3), False, [7, 8, 9], "line 1 ends in an empty cell"),
        ("01 10 20\n", (1, 3), False, [1, 10, 20], "hexadecimal"),
        ("1,4\n2,5\n3,6\n", (2, 3), False, [1, 4, 2, 5, 3, 6], "transpose"),
        ("0x40000000\n", (1, 1), True, [2**30], "bits of a float"),
    ],
)
def test_a_table_with_two_meanings_is_noted(content, shape, quantize, numbers, note):
    got, notes = read(content, shape, quantize=quantize)
    assert got == numbers
    assert note in notes


@pytest.mark.parametrize(
    ("name", "content", "shape", "cause"),
    [
        ("x.csv", "1,5\n2,5\n", (1, 1), "decimal commas"),
        ("x.csv", "1,200\n35\n2,500\n", (1, 3), "thousands"),
        ("x.csv", '"1,200"\n5\n6\n', (1, 1), "x.csv:1: 1,200 may be a fraction"),
        ("x.csv", "1\xa0200\n5\n6\n", (1, 1), "x.csv:1:1: .* thousands"),
        ("x.csv", "1.200;2,5\n", (1, 2), "thousands"),
        ("x.csv", "0\n7\n8\n", (1, 2), "column numbers"),
        ("x.csv", ",a,b,c\n0,10,11,12\n1,20,21,22\n", (1, 4), "6 numbers .* index"),
        ("x.csv", ",a\nfirst,7\n", (1, 1), "index=False"),
        ("x.csv", "a,b\nNA,NA\n11,12\n", (1, 2), "x.csv:2:1: 'NA'"),
        ("x.csv", "####,5\n7,8\n", (1, 2), "x.csv:1:1: '####'"),
        ("x.csv", "7,8,\n1,2,3\n", (1, 3), "line 1 ends in an empty cell"),
        ("x.txt", "01 fe", (1, 2), "needs its 0x"),
        ("x.json", "[[1, 4], [2, 5], [3, 6]]", (2, 3), r"\[3, 2\], but .* \[2, 3\]"),
        ("x.json", '{"x": [[1, 2], [3, 4], [5, 6], [7, 8]]}', (2, 4), "another order"),
        ("x.json", '{"x": [1], "x": [2]}', (1,), "'x' twice"),
        ("x.h", "int x[3][2] = {1, 4, 2, 5, 3, 6};", (2, 3), "another order"),
        ("x.h", "int x[R][C] = {{1, 4}, {2, 5}, {3, 6},};", (2, 3), "another order"),
        ("x.dat", "1, 2, 3\n", (1, 3), "looks like text"),
    ],
)
def test_what_does_not_fit_is_refused_with_its_cause(name, content, shape, cause):
    with pytest.raises(tessera.Refusal, match=cause):
        read(content, shape, name)


@pytest.mark.parametrize(
    ("name", "content", "dtype", "numbers"),
    [
        ("x.csv", "0x7f,0x80", "int8", [127, -128]),
        ("x.csv", "0xfffffffe,0xfffe", "int8", [-2, -2]),
        ("x.csv", "0xfe,0xfffe", "int16", [254, -2]),
        ("x.csv", "0xfe,0x80", "uint8", [254, 128]),
        ("x.csv", "0xfffffffffffffffe,1", "int64", [-2, 1]),
        ("x.h", "const int8_t x[] = {0xfe, 1};", "int16", [-2, 1]),
        ("x.h", "unsigned char x[] = {0xfe, 0x01};\nunsigned int x_len = 2;", "int8", [-2, 1]),
        ("x.h", "unsigned char x[] = {0xfe, 0xff, 0x00, 0x01};", "int16", [-2, 256]),
        ("x.h", "float x[1][2] = {{2.0f, -1e1F}};", "int8", [2, -10]),
    ],
)
def test_hexadecimal_gives_the_bits_of_the_tensors_type(name, content, dtype, numbers):
    assert read(content, (1, 2), name, dtype)[0] == numbers


@pytest.mark.parametrize("shape", [(12,), (4, 3), (2, 6), (2, 2, 3), (1, 1, 2, 2, 3)])
def test_lists_may_merge_neighbouring_axes(shape):
    text = json.dumps(np.arange(12).reshape(shape).tolist())
    assert read(text, (1, 2, 2, 3), "x.json") == ([*range(12)], "")


def test_text_that_has_the_size_of_raw_bytes_is_noted():
    assert "looks like text" in read("1,2\n", (4,), "x.dat", "int8")[1]
    assert read("1,2\n", (4,), "x.bin", "int8") == ([*b"1,2\n"], "")


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_numpy_files_that_hold_an_array_twice_are_refused():
    np.save("one.npy", np.int32([1]))
    with zipfile.ZipFile("x.npz", "w") as archive:
        archive.write("one.npy", "x.npy"), archive.write("one.npy", "x.npy")
    with pytest.raises(tessera.Refusal, match="'x' twice"):
        read(Path("x.npz").read_bytes(), (1,), "no_suffix")
    with pytest.raises(tessera.Refusal, match="one after another"):
        read(Path("one.npy").read_bytes() * 2, (1,), "x.npy")


@pytest.mark.parametrize(
    ("name", "content", "status", "said"),
    [
        ("t.h", "int8_t t[] = {0x01, 0xfe, 0x03, 0xfa, 0x05, 0x06};", 0, "identical"),
        ("t.txt", "0x1 0xfffffffe 0x3 0xfffffffa 0x5 0x6", 0, "identical"),
        ("t.txt", "0x1 0xfd 0x3 0xfa 0x5 0x6", 1, "Tessera has -2, the other side -3"),
        ("t.csv", "1,254,3,250,5,6", 2, "254, which is no int8"),
        ("t.npy", np.uint8([1, 254, 3, 250, 5, 6]), 2, "254, which is no int8"),
        ("t.npy", np.int32([1, -2, 3, -6, 5, 6]), 0, "identical"),
        ("t.npy", np.int8([[1, -6], [-2, 5], [3, 6]]), 2, '[3, 2], but "t" has [1, 2, 3]'),
    ],
)
def test_the_form_of_a_dump_is_no_divergence(shell, identity, name, content, status, said):
    identity((1, 2, 3), "int8")
    np.save("x.npy", np.int8([[1, -2, 3], [-6, 5, 6]]))
    (path := Path("board", name)).parent.mkdir()
    path.write_text(content) if isinstance(content, str) else np.save(path, content)
    done = shell("diff m.tsr x.npy --against board")
    assert done.status == status
    assert said in done.out + done.err


@pytest.mark.parametrize(
    ("labels", "status", "said"),
    [
        ("ant\nbee\ncat\n\n\n", 0, "cat"),
        ("ant\n\nbee\n\ncat\n", 0, "cat"),
        ("\nbee\ncat", 0, "cat"),
        ("background\nant\nbee\ncat\n", 2, "4 labels, but the model scores 3 classes"),
        ("bee\ncat\n\n", 2, "2 labels, but the model scores 3 classes"),
        ("", 2, "0 labels"),
    ],
)
def test_there_is_a_label_for_each_class(shell, identity, labels, status, said):
    identity((1, 3))
    Path("x.csv").write_text("1,2,9")
    Path("labels.txt").write_text(labels)
    done = shell("run m.tsr x.csv --top 1 --labels labels.txt")
    assert done.status == status
    assert said in done.out + done.err


@pytest.mark.parametrize(
    ("name", "kind"),
    [("p", "PNG"), ("p.jfif", "JPEG"), ("p.csv", "GIF"), ("p.bin", "BMP"), ("p.pnm", "PPM")],
)
def test_a_picture_is_known_by_its_content(name, kind):
    Image.new("L", (2, 2), 200).save("made", kind)
    assert read(Path("made").read_bytes(), (1, 2, 2, 1), name, "uint8")[0] == [200] * 4


def test_raw_bytes_that_begin_as_a_picture_does_stay_raw():
    data = b"P5 1 1 255 7"
    assert read(data, (1, 2, 2, 3), "x.bin", "uint8")[0] == [*data]
    assert read(b"BM" + bytes(10), (1, 2, 2, 3), "x", "uint8")[0] == [*b"BM", *[0] * 10]


def test_run_says_what_became_of_transparency(shell, identity):
    identity((1, 2, 2, 1), "uint8")
    Image.fromarray(np.uint8([[[0, 255], [0, 0]]] * 2)).save("digit.png")
    done = shell("run m.tsr digit.png")
    assert "transparency laid over white" in done.out
    assert "[0, 255, 0, 255]" in done.out
