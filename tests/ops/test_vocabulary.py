"""The table of operators, and what is derived from it."""

import copy
import pickle
import re
import struct
from pathlib import Path

import numpy as np
import pytest

import tessera
from conformance.ops.oracle import terms
from tessera import _container
from tessera.ops import Graph, _operators

ROOT = Path(__file__).resolve().parents[2]
ENGINE = ROOT / "tessera/_engine"
HEAD_WORDS = 6
CODE = (
    r"(?:(?:\w\.)?(?:OP|FAMILY|FOLD|RESIZE|ROUND|FINISH|FORM|FEED|TSR_EDGE)_[A-Z_]+|TSR_U?INT\d+)"
)
ORDERED = re.compile(rf"\b{CODE} [<>]=? | [<>]=? {CODE}\b|attrs\[\d")


def every_layout():
    """A graph with each operator that has attributes, no two of them alike."""
    g = Graph()
    x = g.input("x", (1, 9, 11, 2), "int8", (-100, 101))
    window = {"stride": (2, 3), "dilation": (1, 2), "padding": ((4, 5), (6, 7))}
    w = np.ones((2, 2, 2, 1), np.int8)
    made = [
        g.conv(x, w, groups=2, x_zero=8, w_zero=9, **window),
        g.conv_transpose(x, w, groups=2, stride=2),
        g.pool(x, "sum", (8, 9), x_zero=10, **window),
        g.matmul(x, np.ones((2, 3), np.int8), a_zero=1, b_zero=2),
        g.rescale(x, 3, 1, rounding="trunc", x_zero=1, y_zero=2, clamp=(3, 4)),
        g.div(x, 3, rounding="half_even"),
        g.clamp(x, 5, 6),
        g.table(x, np.arange(256), -128),
        g.reduce(x, "argmin", 2),
        g.resize(x, (4, 5), "bilinear", unit=(2, 3), step=(4, 5), offset=(6, 7), x_zero=8),
        g.transpose(x, (3, 1, 0, 2)),
        g.slice(x, (0, 1, 10, 1), (1, 2, 3, 1), (4, 2, -3, 5)),
        g.pad(x, [(1, 0), (2, 0), (3, 0), (4, 0)], 5),
        g.concat([x, x], 2),
        g.gather(x, [1, 0], 3),
    ]
    for tensor in made:
        g.output(f"{tensor.op}!", tensor)
    return g


def test_the_oracle_knows_every_row_by_the_same_code():
    assert {row.code: row.name for row in _operators.TABLE} == dict(enumerate(terms.OPERATORS))
    assert list(_operators.ROUNDINGS) == terms.ROUNDINGS
    assert (list(_operators.FOLDS), list(_operators.RESIZE_MODES)) == (terms.KINDS, terms.MODES)


@pytest.mark.parametrize("code", [-1, len(_operators.TABLE), 2**32 + 22, 2**63 - 1])
def test_a_code_without_a_row_is_refused(code):
    g = Graph()
    g.output("y", g.input("x", (2,), "int8"))
    old = _container.Container(g.seal())
    sections = {name: bytearray(old.section(name)) for name in ("graph", "names", "constants")}
    struct.pack_into("<q", sections["graph"], 8 * HEAD_WORDS, code)
    policy = {name: old.policy(name) for name in ("opset", "profile", "lowering", "workspace")}
    with pytest.raises(tessera.Refusal, match=f"node 0 has the operator code {code:,}") as raised:
        tessera.load(_container.seal("graph", sections, **policy))
    assert raised.value.code == "graph_malformed"


def test_a_graph_is_sealed_under_the_oldest_version_that_has_its_operators(monkeypatch):
    later = max(_operators.VERSIONS) + 1
    monkeypatch.setitem(_operators.BY_NAME, "abs", _operators.BY_NAME["abs"]._replace(since=later))
    g = Graph()
    x = g.input("x", (2,), "int8")
    g.output("y", g.add(x, 1))
    assert _container.Container(g.seal()).policy("opset") == "tessera-ops/1"
    g.output("z", g.abs(x))
    with pytest.raises(tessera.Refusal, match=f"newer_version: the file uses tessera-ops/{later}"):
        g.seal()


def test_attributes_go_by_name_and_keep_their_stored_order():
    nodes = {node.op: node.attributes for node in every_layout().build().nodes}
    conv, pool, resize = nodes["conv"], nodes["pool"], nodes["resize"]
    assert conv == (8, 9, 2, 2, 3, 1, 2, 4, 5, 6, 7)
    assert (conv.x_zero, conv.w_zero, conv.groups, conv.window.stride) == (8, 9, 2, (2, 3))
    assert [(pad.before, pad.after) for pad in pool.window.pad] == [(4, 5), (6, 7)]
    assert resize == (1, 8, 2, 4, 6, 3, 5, 7)
    assert vars(resize.grid[1]) == {"unit": 3, "step": 5, "offset": 7}
    assert nodes["slice"] == (0, 4, 1, 2, 10, -3, 1, 5)
    assert nodes["slice"].axis[2].step == -3
    assert nodes["pad"].named() == {"value": 5, "before": (1, 2, 3, 4)}
    with pytest.raises(AttributeError, match="rounding"):
        _ = conv.rounding
    for twin in (copy.deepcopy(conv), pickle.loads(pickle.dumps(conv))):
        assert (twin, twin.groups) == (conv, 2)


def test_no_attribute_is_hidden_by_a_method_of_the_tuple():
    names = {field.name for row in _operators.TABLE for field in row.attributes.fields}
    assert not names & set(dir(type(every_layout().build().nodes[0].attributes)))


def test_any_node_can_be_built_again_from_its_row():
    model, g, made = every_layout().build(), Graph(), []
    for node in model.nodes:
        if node.op == "input":
            made.append(g.input(node.name, node.shape, node.dtype, node.range))
        elif node.op == "constant":
            made.append(g.constant(node.value))
        else:
            operands = [made[index] for index in node.operands]
            made.append(g.node(node.op, operands, node.shape, node.attributes.named()))
    for port in model.outputs:
        g.output(port.name, made[port.node])
    x = np.random.default_rng(0).integers(-100, 102, (1, 9, 11, 2), np.int8)
    for got, want in zip(g.build().run(x), model.run(x), strict=True):
        assert np.array_equal(got, want)


@pytest.mark.parametrize(
    ("line", "ordered"),
    [
        ("OP_RESCALE <= node.op", True),
        ("kind >= g.FOLD_ARGMAX", True),
        ("dtype <= TSR_UINT8 ? 1 : 2", True),
        ("node.attrs[0]", True),
        ("node.op == OP_PAD", False),
    ],
)
def test_the_order_check_sees_a_code_that_is_compared(line, ordered):
    assert bool(ORDERED.search(line)) == ordered


def test_the_engine_takes_no_meaning_from_the_order_of_codes():
    files = [*ENGINE.glob("ops/**/*.p[xy][dx]"), *ENGINE.glob("base/*.p[xy][dx]")]
    kernels = list(ROOT.glob("csrc/kernels/**/*.[ch]"))
    assert files
    assert kernels
    files += kernels
    assert [
        f"{it.name}: {found}" for it in files for found in ORDERED.findall(it.read_text())
    ] == []
