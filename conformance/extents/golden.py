"""Graphs for the rules of extents, of open shapes, and of the operators that work along them."""

from collections.abc import Sequence
from typing import Any

from conformance import Case, Dice
from conformance.extents import drawing
from conformance.extents.derived import DerivedDraft
from conformance.extents.draft import OpenDraft, with_runs
from conformance.ops.draft import port
from conformance.ops.golden_elementwise import Cases
from conformance.ops.oracle.formulas import Formula
from conformance.ops.oracle.terms import KINDS, SOURCES, held

T, B, S = 5, 7, 11  # the most of two open extents, and of the first one's total


def _draft(least: int = 1) -> OpenDraft:
    g = OpenDraft()
    g.extent_to(T, least)
    g.extent_to(B)
    g.total(T, S)
    return g


def _case(g: OpenDraft, outputs: Sequence[Any], *runs: Sequence[int], fast: bool = True) -> Case:
    """Each run is the two open extents, and perhaps the rows to rewind by first."""
    dice = Dice("extents")
    inputs = [g.nodes[each["node"]] for each in g.inputs]
    steps = [
        [dice.array(it["shape"], it["type"], *it["attributes"]) for it in inputs] for _ in runs
    ]
    plans = [{"extents": [t, b], **({"back": back[0]} if back else {})} for t, b, *back in runs]
    computed = [i for i, node in enumerate(g.nodes) if node["op"] not in SOURCES]
    return with_runs(dice, g.case(outputs, *steps), plans) | {"fast": computed if fast else []}


def _appending() -> Case:
    """The total fills exactly, is refused one more row, is rewound, and takes other rows."""
    g = _draft(0)
    x, count = g.input([T, 2], "int8"), g.input([T], "uint8")
    outputs = [g.appended(x, S, "int8"), g.appended(count, S), g.positions(T, S), g.positions(B)]
    runs = (0, 1), (5, 7), (2, 2), (5, 1), (4, 1), (0, 1), (1, 1), (2, 1, 8), (1, 1, 11)
    return _case(g, outputs, *runs)


def _after_a_refusal() -> Case:
    g = _draft()
    x = g.input([T, 2], "int8", (0, 9))
    state = g.state(g.nodes[g.constant([[0, 0]], "int32")]["value"], (0, 99))
    kept = g.appended(x, S, "int8")
    g.update(state, g.add("reduce", [kept], [0, 1]))
    case = _case(g, [kept, state], (2, 1), (3, 1), (1, 1), (1, 1))
    case["steps"][1][0][2, 1] = 10
    return case


def _chains() -> Case:
    """By a row, by a column, by a constant and by a table; then bytes to bytes, and floats."""
    g = _draft(0)
    x, by_row = g.input([B, T, 3], "int32", (-(2**20), 2**20)), g.input([T, 1], "int16", (1, 999))
    wide, small = g.input([B, 1, 3], "int64", (-(2**40), 2**40)), g.input([T, B], "int8")
    scaled = g.add("rescale", [x, by_row, g.constant([3, 9, 20])], [1, 0, 0, *held("int32")])
    divided = g.add("div", [g.add("add", [scaled, wide]), by_row], [3])
    table = g.add("table", [small, g.constant(range(255, -1, -1), "uint8")], [-128], "uint8")
    floats = port(g.add("abs", [x]), "dequantize", 0.3, -7), port(table, "normalize", axis=0)
    return _case(g, [divided, *floats], (5, 7), (1, 7), (3, 1), (0, 2), (1, 1))


def _products() -> Case:
    g = _draft(0)
    x = g.input([B, T, 2], "int16")
    flat = g.add("reshape", [x], [], "int16", [2 * T * B])
    turned = g.add("transpose", [x], [2, 1, 0], "int16")
    twice = g.add("concat", [turned, turned], [1], "int16")
    square = g.input([T * T], "int8")
    outputs = [flat, twice, g.add("reshape", [square], [], "int8", [T, T])]
    return _case(g, outputs, (2, 3), (0, 1), (5, 7), (1, 1))


def _slices() -> Case:
    g = _draft(2)
    x, table = g.input([2 * T, 2], "int8", (1, 9)), g.constant(range(T + 1), "int8")
    outputs = [
        g.add("slice", [x], [1, 2, 1, -1], "int8", [T, 2]),
        g.add("slice", [x], [3, -1, 0, 0], "int8", [4, B]),
        g.add("slice", [table], [1, 1], "int8", [T]),
        g.add("pad", [x], [-1, 4, 0], "int8", [4 * T, 2]),
        g.add("pad", [x], [-1, 2, 0], "int8", [12, 2]),
    ]
    return _case(g, outputs, (2, 1), (5, 7), (3, 2))


def _gathers() -> Case:
    g = _draft(2)
    rows = g.constant([[1, 2], [3, 4], [-3, 6]], "int8")
    by_open = g.add("gather", [rows, g.input([B, T], "uint8", (0, 2))], [0], "int8")
    from_open = g.add(
        "gather", [g.input([2, T], "int8"), g.input([3], "int8", (0, 1))], [1], "int8"
    )
    return _case(g, [by_open, from_open], (2, 1), (5, 3))


def _folds(least: int) -> Case:
    g = _draft(least)
    x = g.add("add", [g.input([T, B, 2], "int8", (2, 9)), g.constant([0, -20], "int8")])
    kinds = range(len(KINDS)) if least else [0]
    outputs = [g.add("reduce", [x], [kind, 1]) for kind in kinds]
    outputs += [
        g.add("reduce", [x], [0, 7]),
        g.add("reduce", [g.input([T], "int8", (1, 3))], [0, 1]),
    ]
    return _case(g, outputs, (least, 1), (5, 7), (2, 3))


def _spans() -> Case:
    g = _draft(0)
    x = g.input([T, 3], "int16", (2, 999))
    first, end = g.input([B], "int8", (-2, 6)), g.input([B], "int64", (-1, 7))
    outputs = [g.add("reduce_spans", [x, first, end], [kind]) for kind in range(3)]
    ends = g.constant([-(2**63), 3, 2**63 - 1]), g.constant([2**63 - 1, 3, 0])
    outputs.append(g.add("reduce_spans", [g.input([T], "int8"), *ends], [0]))
    return _case(g, outputs, (5, 7), (0, 2), (1, 7), (3, 4))


def _matmuls() -> Case:
    g = _draft(0)
    x, bias = g.input([B, T, 2], "int8", (1, 9)), g.constant([4, -4], "int8")
    keys = g.appended(g.input([T, 2], "int8", (2, 4)), S, "int8")
    scores = g.add("matmul", [x, g.add("transpose", [keys], [1, 0], "int8")], [0, 0])
    mixed = g.add("matmul", [scores, keys, bias], [0, 1])
    return _case(g, [scores, mixed], (0, 1), (3, 2), (5, 1), (1, 7), fast=False)


def _windows() -> Case:
    g = _draft(0)
    x = g.input([B, 2 * T, 2, 1], "int8", (1, 9))
    weights, halving = g.constant([[[[1]], [[2]], [[4]]]], "int8"), [2, 1, 1, 1, 1, 0, 0, 0]
    outputs = [g.add(op, [x, weights], [0, 0, 1, *halving]) for op in ("conv", "conv_transpose")]
    outputs += [g.add("pool", [x], [kind, 0, 3, 1, *halving]) for kind in range(2)]
    outputs.append(g.add("resize", [x], [1, 0, 2, 1, 0, 1, 1, 0], None, [B, 4 * T, 2, 1]))
    fixed = g.input([1, 1, 2, 1], "int8")
    outputs.append(g.add("resize", [fixed], [0, 0, *[2, 1, 0] * 2], "int8", [1, 2, 4, 1]))
    return _case(g, outputs, (1, 2), (0, 1), (5, 1))


def _derived() -> Case:
    """An unpadded pool and a strided one, whose side has two formulas; then a crop and a join."""
    g, one = DerivedDraft(), (1, list[int]())
    batch, length = g.extent_from(1, 2), g.extent_from(5, 12)
    x = g.open_input([batch, one, length, (2, [])])

    def along(op: str, operands: list[int], attributes: list[int], *formula: Any) -> int:
        return g.sized(op, operands, attributes, [batch, one, g.derive(Formula(*formula)), (2, [])])

    y = along("pool", [x], [1, 0, 1, 3, 1, 1, 1, 1, 0, 0, 0, 0], 1, -2, 1, [1])
    halving = [0, 0, 1, 2, 1, 2, 1, 1, 0, 0, 1, 0]
    nested, flat = (along("pool", [y], halving, *it) for it in ((1, 1, 2, [2]), (3, -2, 6, [1])))
    rest = along("slice", [x], [0, 1, 0, 1, 1, 2, 0, 1], 1, 0, 2, [1])
    padded = along("pad", [rest], [7, 0, 0, 1, 0], 1, 4, 2, [1])
    joined = along("concat", [x, y], [2], 2, -2, 1, [1])
    outputs = [nested, flat, padded, joined]
    dice, runs = Dice("derived"), [{"extents": [1 + n % 2, n]} for n in (5, 6, 7, 12)]
    case = g.case(outputs, *([dice.array(g.shape(x), "int8")] for _ in runs))
    return with_runs(dice, case, runs) | {"fast": outputs}


def _rows(op: str) -> Case:
    dice = Dice(op)
    case = drawing.rows(dice, op, 8)
    return with_runs(dice, case, [{"extents": [count]} for count in (3, 1, 2, 1)])


def cases() -> Cases:
    extents = "EXTENT-1 EXTENT-2 EXTENT-4 EXTENT-5"
    yield "appending", f"{extents} APPEND-1 POSITIONS-1 CERT-7", _appending()
    yield "appending_after_a_refusal", "EXTENT-4 APPEND-1 STATE-1", _after_a_refusal()
    yield "open_chains", "OPEN-1 CERT-8", _chains()
    yield "open_products", "EXTENT-3 OPEN-1", _products()
    yield "open_slices", "OPEN-4 CERT-8", _slices()
    yield "open_gathers", "OPEN-5", _gathers()
    yield from ((f"open_folds_from_{n}", "OPEN-5 CERT-8", _folds(n)) for n in (0, 2))
    yield "spans", "SPANS-1 SPANS-2", _spans()
    yield "open_matmuls", "OPEN-1 CERT-8", _matmuls()
    yield "derived_extents", "EXTENT-6 OPEN-3 OPEN-4 OPEN-6", _derived()
    yield "open_windows", "OPEN-3", _windows()
    for op in ("linear", "embed", "norm", "activate", "attention", "masked_attention"):
        yield f"open_{op}", "OPEN-2", _rows(op)
