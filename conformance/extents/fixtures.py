"""Graphs with extents that the loader refuses, and twins that just pass."""

from collections.abc import Iterator, Sequence
from typing import Any

from conformance import Fixture
from conformance.ops.answers import ROOMY
from conformance.ops.draft import node_of, port
from conformance.ops.files import graph, loading
from conformance.ops.oracle import container
from conformance.ops.oracle.terms import Graph, GraphNode

MALFORMED, SHAPE, LIMIT = "graph_malformed", "shape_mismatch", "limit_exceeded"
# In a shape, a letter is an extent. T and U have the same most, Z may be 0, and S totals T.
_LETTERS = "TUZS"
_EXTENTS = [
    {"least": 2, "most": 4, "total_of": -1},
    {"least": 2, "most": 4, "total_of": -1},
    {"least": 0, "most": 3, "total_of": -1},
    {"least": 2, "most": 9, "total_of": 0},
]
_MASKED = "masked_attention"
_SAME, _VALID = [1, 1, 1, 1, 1, 1, 0, 0], [1, 1, 1, 1, 0, 0, 0, 0]
_DILATED, _GRID = [1, 1, 2, 1, 2, 2, 0, 0], [0, 0, *[1, 1, 0] * 2]

# A name, the code, the operator, its attributes, its shape, and each input's. Inputs span [0, 1].
_NODES: list[tuple[Any, ...]] = [
    ("open_with_open", None, "add", [], "T 2", "T 1", "2"),
    ("open_with_fixed", SHAPE, "add", [], "T", "T", "4"),
    ("open_with_another", SHAPE, "add", [], "T", "T", "U"),
    ("open_made_fixed", SHAPE, "abs", [], "4", "T"),
    ("open_entries", SHAPE, "table", [0], "2", "2", "T"),
    ("reshape_of_a_product", None, "reshape", [], "TU 2", "2U T"),
    ("reshape_to_a_square", SHAPE, "reshape", [], "TT", "T U"),
    ("slice_of_the_least", None, "slice", [0, 1], "2", "T"),
    ("slice_past_the_least", SHAPE, "slice", [0, 1], "3", "T"),
    ("slice_reversed", SHAPE, "slice", [3, -1], "T", "T"),
    ("slice_of_another", SHAPE, "slice", [0, 1], "T", "U"),
    ("pad_within_the_least", None, "pad", [0, 2], "2T", "T"),
    ("pad_past_the_least", SHAPE, "pad", [0, 3], "2T", "T"),
    ("concat_with_fixed", SHAPE, "concat", [0], "2T", "T", "4"),
    ("gather_within_the_least", None, "gather", [0], "U", "T", "U"),
    ("gather_past_the_least", "operand_range", "gather", [0], "U", "Z", "U"),
    ("sum_of_nothing", None, "reduce", [0, 1], "1", "Z"),
    ("extreme_of_nothing", SHAPE, "reduce", [1, 1], "1", "Z"),
    ("matmul_depths", SHAPE, "matmul", [0, 0], "1 1", "1 T", "U 1"),
    ("conv_same", None, "conv", [0, 0, 1, *_SAME], "U T 1 1", "U T 1 1", "1 3 1 1"),
    ("conv_valid", SHAPE, "conv", [0, 0, 1, *_VALID], "U 2 1 1", "U T 1 1", "1 3 1 1"),
    ("conv_channels", SHAPE, "conv", [0, 0, 1, *_VALID], "1 1 1 1", "1 1 1 T", "1 1 1 T"),
    ("dilated_sum", None, "pool", [0, 0, 3, 1, *_DILATED], "1 T 1 1", "1 T 1 1"),
    ("dilated_maximum", SHAPE, "pool", [1, 0, 3, 1, *_DILATED], "1 T 1 1", "1 T 1 1"),
    ("resize_of_rows", None, "resize", _GRID, "1 2 1 1", "1 T 1 1"),
    ("resize_of_nothing", SHAPE, "resize", _GRID, "1 2 1 1", "1 Z 1 1"),
    ("norm_of_open_rows", None, "norm", [0, 0, 30], "T 4", "T 4", "4"),
    ("norm_of_open_channels", SHAPE, "norm", [0, 0, 30], "T", "T", "T"),
    ("attention_to_all", None, "attention", [0], "T 1 1", "T 1 1", "S 1 1", "S 1 1", "", "T"),
    ("attention_values", SHAPE, "attention", [0], "T 1 1", "T 1 1", "T 1 1", "U 1 1", "", "T"),
    ("attention_spans", SHAPE, "attention", [0], "T 1 1", "T 1 1", "S 1 1", "S 1 1", "", "U"),
    ("masked_to_all", None, _MASKED, [0], *["U T 1 1"] * 2, *["U S 1 1"] * 2, "U 1 T S"),
    ("masked_items", SHAPE, _MASKED, [0], *["U T 1 1"] * 2, *["T S 1 1"] * 2),
    ("masked_queries", SHAPE, _MASKED, [0], *["U T 1 1"] * 2, *["U S 1 1"] * 2, "1 1 U S"),
    ("masked_keys", SHAPE, _MASKED, [0], *["1 T 1 1"] * 4, "1 1 1 U"),
    ("top_of_open_rows", None, "top", [0], "T U", "T Z"),
    ("top_of_other_rows", SHAPE, "top", [0], "U 2", "T 3"),
    ("suppress_open", None, "suppress", [0, 0], "T 1 2", "T 1 U", "T U 4"),
    ("suppress_other_items", SHAPE, "suppress", [0, 0], "T 1 2", "T 1 3", "U 3 4"),
    ("suppress_other_boxes", SHAPE, "suppress", [0, 0], "1 1 2", "1 1 T", "1 U 4"),
    ("suppress_open_corners", SHAPE, "suppress", [0, 0], "1 1 2", "1 1 3", "1 3 T"),
    ("append_rows", None, "append", [], "S 2", "T 2"),
    ("append_to_no_total", SHAPE, "append", [], "T 2", "T 2"),
    ("append_other_rows", SHAPE, "append", [], "S 2", "U 2"),
    ("append_open_rows", SHAPE, "append", [], "S U", "T U"),
    ("append_a_number", SHAPE, "append", [], "S", ""),
    ("positions_in_a_total", None, "positions", [3], "T"),
    ("positions_in_no_total", MALFORMED, "positions", [0], "T"),
    ("positions_past_the_extents", MALFORMED, "positions", [4], "T"),
    ("positions_of_other_rows", SHAPE, "positions", [3], "U"),
    ("positions_rank", SHAPE, "positions", [-1], "T 1"),
    ("spans", None, "reduce_spans", [2], "U", "Z", "U", "U"),
    ("spans_kind", MALFORMED, "reduce_spans", [3], "U", "Z", "U", "U"),
    ("spans_of_a_number", SHAPE, "reduce_spans", [0], "U", "", "U", "U"),
    ("spans_rank", SHAPE, "reduce_spans", [0], "1", "Z", "", ""),
    ("spans_differ", SHAPE, "reduce_spans", [0], "U", "Z", "U", "T"),
]


def _shaped(node: GraphNode, text: str) -> GraphNode:
    node["shape"], node["open"] = [], []
    for axis in text.split():
        product = [_LETTERS.index(letter) for letter in axis if letter.isalpha()]
        size = int(axis.rstrip(_LETTERS) or 1)
        for index in product:
            size *= _EXTENTS[index]["most"]
        node["shape"].append(size)
        node["open"].append(product)
    return node


def graph_of(op: str, attributes: Sequence[int], shape: str, *operands: str) -> Graph:
    count = len(operands)
    nodes = [_shaped(node_of("input", [], [0, 1], "int8"), text) for text in operands]
    nodes.append(_shaped(node_of(op, range(count), attributes), shape))
    ports = {"inputs": [port(index) for index in range(count)], "outputs": [port(count)]}
    return {"profile": "acc64", "nodes": nodes, "extents": _EXTENTS, **ports}


def _records() -> Iterator[Fixture]:
    """Edits of the words after the ports: two counts, four extents, and two open axes."""
    sound = graph_of("abs", [], "T", "T")
    sections = container.sections_of(sound, ROOMY)
    policy = container.policy_text("acc64", ROOMY, opset="tessera-ops/2")
    start = len(sections["graph"]) - 8 * (2 + 4 * 3 + 2 * 6)
    edits = [
        ("as_they_are", None, 0, 4),
        ("no_extents", MALFORMED, 0, 0),
        ("too_many_extents", LIMIT, 0, 129),
        ("too_many_axes", MALFORMED, 1, 17),
        ("too_few_axes", MALFORMED, 1, 1),
        ("least_past_most", MALFORMED, 5, 5),
        ("most_of_1", MALFORMED, 9, 1),
        ("most_at_the_limit", None, 9, 2**31 - 1),
        ("most_past_the_limit", LIMIT, 9, 2**31),
        ("total_of_a_later_extent", MALFORMED, 4, 1),
        ("total_with_another_least", MALFORMED, 11, 1),
        ("axis_of_no_node", MALFORMED, 14, 2),
        ("axis_past_the_rank", MALFORMED, 15, 1),
        ("axis_without_extents", MALFORMED, 16, 0),
        ("axis_that_is_no_multiple", MALFORMED, 16, 2),
        ("nine_factors", LIMIT, 16, 9),
        ("negative_power", MALFORMED, 16, -1),
        ("axis_twice", MALFORMED, 20, 0),
    ]
    for name, code, place, value in edits:
        words, at = sections["graph"], start + 8 * place
        edited = {**sections, "graph": words[:at] + container.pack([value]) + words[at + 8 :]}
        yield loading(f"extent_records_{name}", code, container.seal(policy, edited, version=2))
    named_twice = {**sections, "names": sections["names"].replace(b"e1", b"e0")}
    yield loading("extent_named_twice", MALFORMED, container.seal(policy, named_twice, version=2))


def _derived(*formulas: Any, of: Sequence[int] = (0,), **changes: Any) -> list[dict[str, Any]]:
    """An open extent of 2 to 9, and for each formula one that is derived from it."""
    extents: list[dict[str, Any]] = [{"least": 2, "most": 9, "total_of": -1}]
    for a, b, c in formulas:
        least, most = ((a * end ** len(of) + b) // max(c, 1) for end in (2, 9))
        record = {"least": least, "most": most, "total_of": -2, "formula": [a, b, c], "of": [*of]}
        extents.append(record | changes)
    return extents


def _with_extents(name: str, code: str | None, extents: list[dict[str, Any]]) -> Fixture:
    return graph(
        f"extents_{name}", code, {"graph": graph_of("abs", [], "2", "2") | {"extents": extents}}
    )


def _derived_records() -> Iterator[Fixture]:
    more, (first,) = (1, 1, 1), _derived()
    wide = [{**first, "most": 2**16}, _derived((1, 0, 2**30), of=(0, 0), most=4)[1]]
    yield _with_extents("derived_at_the_limit", None, _derived(*[more] * 120))
    yield _with_extents("derived_past_the_limit", LIMIT, _derived(*[more] * 121))
    yield _with_extents("open_at_the_limit", None, [first] * 8)
    yield _with_extents("open_past_the_limit", LIMIT, [first] * 9)
    yield _with_extents("open_after_derived", MALFORMED, [*_derived(more), first])
    yield _with_extents("derived_from_nothing", MALFORMED, _derived((1, 4, 1), of=()))
    yield _with_extents("derived_from_a_square", None, _derived(more, of=(0, 0)))
    yield _with_extents("derived_from_a_vast_square", MALFORMED, wide)
    yield _with_extents("derived_down_to_0", None, _derived((1, -2, 1)))
    yield _with_extents("derived_below_0", MALFORMED, _derived((1, -3, 1)))
    yield _with_extents("derived_with_another_most", MALFORMED, _derived(more, most=11))
    yield _with_extents("derived_with_another_least", MALFORMED, _derived(more, least=2))
    yield _with_extents("derived_by_a_divisor_of_0", MALFORMED, _derived((1, 1, 0)))
    yield _with_extents("derived_with_a_vast_offset", MALFORMED, _derived((2**30, -(2**31), 2**30)))
    yield _with_extents("derived_that_is_constant", MALFORMED, _derived((0, 5, 1)))


def _along_derived(op: str, attributes: list[int], formula: Any, *rows: int) -> Graph:
    """A node from [1, T, 1, 1], and any fixed `rows`, to the formula's. T is 2 to 9."""
    extents = _derived(formula)
    nodes = [node_of("input", [], [0, 1], "int8", [1, size, 1, 1]) for size in (9, *rows)]
    nodes.append(node_of(op, range(len(nodes)), attributes, None, [1, extents[1]["most"], 1, 1]))
    nodes[0]["open"], nodes[-1]["open"] = ([[], [extent], [], []] for extent in (0, 1))
    ports = {"inputs": [*map(port, range(len(nodes) - 1))], "outputs": [port(len(nodes) - 1)]}
    return {"profile": "acc64", "nodes": nodes, "extents": extents, **ports}


def _pool(kind: int, size: int, stride: int, after: int = 0) -> list[int]:
    return [kind, 0, size, 1, stride, 1, 1, 1, 0, after, 0, 0]


# A name, the code, and the arguments of `_along_derived`. Each formula is right at the most.
_DERIVED_NODES: list[tuple[Any, ...]] = [
    ("strided_pool", None, "pool", _pool(0, 2, 2), (1, 0, 2)),
    ("strided_pool_off_by_a_half", SHAPE, "pool", _pool(0, 1, 2), (1, 2, 2)),
    ("window_past_the_least", SHAPE, "pool", _pool(0, 3, 1), (1, -2, 1)),
    ("sum_of_padding_alone", None, "pool", _pool(0, 1, 3, 1), (1, 3, 3)),
    ("maximum_of_padding_alone", SHAPE, "pool", _pool(1, 2, 4, 2), (1, 4, 4)),
    ("slice_from_1", None, "slice", [0, 1, 1, 1, *[0, 1] * 2], (1, -1, 1)),
    ("slice_of_odd_rows", None, "slice", [0, 1, 1, 2, *[0, 1] * 2], (1, 0, 2)),
    ("slice_of_too_many_even_rows", SHAPE, "slice", [0, 1, 0, 2, *[0, 1] * 2], (1, 2, 2)),
    ("pad_by_1", None, "pad", [0, 0, 1, 0, 0], (1, 1, 1)),
    ("pad_that_shrinks", SHAPE, "pad", [0, 0, 1, 0, 0], (5, -5, 4)),
    ("concat_of_a_row", None, "concat", [1], (1, 1, 1), 1),
    ("concat_that_falls_short", SHAPE, "concat", [1], (5, -5, 4), 1),
]


def build() -> Iterator[Fixture]:
    for name, code, *node in _NODES:
        yield graph(f"extents_{name}", code, {"graph": graph_of(*node)})
    yield from _records()
    yield from _derived_records()
    for name, code, *node in _DERIVED_NODES:
        yield graph(f"extents_derived_{name}", code, {"graph": _along_derived(*node)})
