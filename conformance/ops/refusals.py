"""Graphs that the loader or the certificate refuses, and inputs that a run refuses."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import tessera
from conformance import Array, Fixture, Tape
from conformance.extents import fixtures as extent_fixtures
from conformance.ops import bounds
from conformance.ops.answers import ROOMY
from conformance.ops.draft import Draft, node_of, port
from conformance.ops.files import FILE, POLICY, SECTIONS, graph, loading, sample
from conformance.ops.oracle import container
from conformance.ops.oracle.terms import GEOMETRY, held
from conformance.rows import edits as row_edits

SOURCES = (
    "tessera/_engine/ops/operators/*.pyx",
    *(f"tessera/_engine/ops/{name}.pyx" for name in ("decode", "certify", "edges")),
)
MALFORMED, SHAPE, LIMIT = "graph_malformed", "shape_mismatch", "limit_exceeded"
OVERFLOW, OPERAND = "accumulator_overflow", "operand_range"
LOW, HIGH = held("int64")
IMAGE, FILTER, PLAIN, GRID = [1, 3, 3, 2], [2, 3, 3, 2], list(bounds.PLAIN), [1, 1, 0] * 2
POINT, SUMS = [1, 1, 1, 2], [0, 0, 1, *PLAIN]


def _at(values: Sequence[int], index: int, value: int) -> list[int]:
    return [*values[:index], value, *values[index + 1 :]]


# A name, the code, the operator, its attributes, its shape, and each input's shape. An input
# spans [0, 1], unless it is a tuple of its shape and its range.
NODES: list[tuple[Any, ...]] = [
    ("conv", None, "conv", SUMS, POINT, IMAGE, FILTER, [2]),
    ("conv_rank", SHAPE, "conv", SUMS, POINT, IMAGE[1:], FILTER),
    ("conv_weights_rank", SHAPE, "conv", SUMS, POINT, IMAGE, FILTER[1:]),
    ("conv_bias", SHAPE, "conv", SUMS, POINT, IMAGE, FILTER, [3]),
    ("conv_result", SHAPE, "conv", SUMS, [1, 1, 2, 2], IMAGE, FILTER),
    ("conv_no_groups", MALFORMED, "conv", _at(SUMS, 2, 0), POINT, IMAGE, FILTER),
    ("conv_groups", SHAPE, "conv", _at(SUMS, 2, 2), POINT, IMAGE, FILTER),
    ("conv_no_taps", MALFORMED, "conv", SUMS, POINT, IMAGE, [2, 0, 3, 2]),
    ("conv_stride_0", MALFORMED, "conv", _at(SUMS, 3, 0), POINT, IMAGE, FILTER),
    ("conv_stride_at_limit", None, "conv", _at(SUMS, 3, GEOMETRY), POINT, IMAGE, FILTER),
    ("conv_stride_past_limit", MALFORMED, "conv", _at(SUMS, 3, 2**31), POINT, IMAGE, FILTER),
    ("conv_dilation_0", MALFORMED, "conv", _at(SUMS, 6, 0), POINT, IMAGE, FILTER),
    ("conv_window_too_wide", SHAPE, "conv", _at(SUMS, 6, 2), POINT, IMAGE, FILTER),
    ("conv_negative_top", MALFORMED, "conv", _at(SUMS, 7, -1), POINT, IMAGE, FILTER),
    ("conv_negative_right", MALFORMED, "conv", _at(SUMS, 10, -1), POINT, IMAGE, FILTER),
    ("conv_zero_point", OVERFLOW, "conv", _at(SUMS, 0, LOW), POINT, IMAGE, FILTER),
    ("cropped_to_0", None, "conv_transpose", _at(SUMS, 7, 5), [1, 0, 5, 2], IMAGE, FILTER),
    ("cropped_past_0", SHAPE, "conv_transpose", _at(SUMS, 7, 6), [1, 0, 5, 2], IMAGE, FILTER),
    ("top_of_a_scalar", SHAPE, "top", [0], [1], []),
    ("top_rows", SHAPE, "top", [0], [3, 1], [2, 5]),
    ("suppress", None, "suppress", [0, 2**31], [1, 2, 9], [1, 2, 3], ([1, 3, 4], 0, 2**61)),
    ("suppress_rank", SHAPE, "suppress", [0, 0], [2, 9], [2, 3], [1, 3, 4]),
    ("suppress_boxes", SHAPE, "suppress", [0, 0], [1, 2, 9], [1, 2, 3], [1, 2, 4]),
    ("suppress_overlap", MALFORMED, "suppress", [0, 2**31 + 1], [1, 2, 9], [1, 2, 3], [1, 3, 4]),
    ("suppress_far", OPERAND, "suppress", [0, 0], [1, 1, 1], [1, 1, 1], ([1, 1, 4], 0, 2**61 + 1)),
    ("matmul_depth", SHAPE, "matmul", [0, 0], [2, 2], [2, 3], [2, 2]),
    ("matmul_rank", SHAPE, "matmul", [0, 0], [2], [3], [3, 2]),
    ("matmul_batches", SHAPE, "matmul", [0, 0], [2, 1, 1], [2, 1, 1], [3, 1, 1]),
    ("broadcast", SHAPE, "add", [], [3], [2], [3]),
    ("one_operand", MALFORMED, "add", [], [], []),
    ("extra_attribute", MALFORMED, "abs", [0], [], []),
    ("clamp_to_a_point", None, "clamp", [1, 1], [], []),
    ("clamp_to_nothing", MALFORMED, "clamp", [1, 0], [], []),
    ("rescale_rounding", MALFORMED, "rescale", [6, 0, 0, 0, 1], [], [], [], []),
    ("rescale_to_nothing", MALFORMED, "rescale", [0, 0, 0, 1, 0], [], [], [], []),
    ("rescale_by_62", None, "rescale", [0, 0, 0, 0, 1], [], [], [], ([], 0, 62)),
    ("rescale_by_63", OPERAND, "rescale", [0, 0, 0, 0, 1], [], [], [], ([], 0, 63)),
    ("rescale_by_less_than_0", OPERAND, "rescale", [0, 0, 0, 0, 1], [], [], [], ([], -1, 0)),
    ("rescale_product", OVERFLOW, "rescale", [0, -1, 0, 0, 1], [], [], ([], 0, 2**62), []),
    ("rescale_to_the_limit", None, "rescale", [0, 0, HIGH - 1, 0, 1], [], [], [], []),
    ("rescale_past_the_limit", OVERFLOW, "rescale", [0, 0, HIGH, 0, 1], [], [], [], []),
    ("shift_by_62", None, "shift_left", [], [], [], ([], 0, 62)),
    ("shift_by_63", OPERAND, "shift_left", [], [], [], ([], 0, 63)),
    ("div_by_0", OPERAND, "div", [0], [], [], []),
    ("div_double", MALFORMED, "div", [4], [], [], ([], 1, 1)),
    ("div_rounding", MALFORMED, "div", [6], [], [], ([], 1, 1)),
    ("least_by_minus_2", None, "div", [0], [], ([], LOW, 0), ([], -2, -2)),
    ("least_by_minus_1", OVERFLOW, "div", [0], [], ([], LOW, 0), ([], -2, -1)),
    ("abs_of_the_least", OVERFLOW, "abs", [], [], ([], LOW, 0)),
    ("table", None, "table", [0], [], [], [2]),
    ("table_too_short", OPERAND, "table", [0], [], [], [1]),
    ("table_starts_late", OPERAND, "table", [1], [], [], [2]),
    ("table_rank", SHAPE, "table", [0], [], [], [1, 2]),
    ("pool_rank", SHAPE, "pool", [0, 0, 3, 3, *PLAIN], POINT, IMAGE[1:]),
    ("pool_kind", MALFORMED, "pool", [2, 0, 3, 3, *PLAIN], POINT, IMAGE),
    ("max_pool_zero", MALFORMED, "pool", [1, 1, 3, 3, *PLAIN], POINT, IMAGE),
    ("max_of_one_row", None, "pool", [1, 0, 3, 3, *_at(PLAIN, 4, 2)], [1, 3, 1, 2], IMAGE),
    ("max_of_padding", MALFORMED, "pool", [1, 0, 3, 3, *_at(PLAIN, 4, 3)], [1, 4, 1, 2], IMAGE),
    ("reduce_kind", MALFORMED, "reduce", [5, 1], [1], [2]),
    ("reduce_axes", MALFORMED, "reduce", [0, 2], [2], [2]),
    ("argmax_of_two_axes", MALFORMED, "reduce", [3, 3], [1, 1], [2, 2]),
    ("max_of_nothing", SHAPE, "reduce", [1, 1], [1], [0]),
    ("resize_rank", SHAPE, "resize", [0, 0, *GRID], POINT, IMAGE[1:]),
    ("resize_mode", MALFORMED, "resize", [2, 0, *GRID], POINT, IMAGE),
    ("resize_nothing", MALFORMED, "resize", [0, 0, *GRID], POINT, [1, 0, 1, 2]),
    ("resize_unit", MALFORMED, "resize", [0, 0, *_at(GRID, 0, 0)], POINT, IMAGE),
    ("resize_step", MALFORMED, "resize", [0, 0, *_at(GRID, 1, -1)], POINT, IMAGE),
    ("resize_offset_at_limit", None, "resize", [0, 0, *_at(GRID, 2, -GEOMETRY)], POINT, IMAGE),
    (
        "resize_offset_past_limit",
        MALFORMED,
        "resize",
        [0, 0, *_at(GRID, 2, -(2**31))],
        POINT,
        IMAGE,
    ),
    ("reshape", SHAPE, "reshape", [], [5], [2, 3]),
    ("transpose_twice", MALFORMED, "transpose", [0, 0], [2, 2], [2, 2]),
    ("transpose_rank", SHAPE, "transpose", [0], [2], [2, 1]),
    ("slice_to_the_end", None, "slice", [1, 2], [2], [4]),
    ("slice_past_the_end", SHAPE, "slice", [2, 2], [2], [4]),
    ("slice_before_the_start", SHAPE, "slice", [1, -2], [2], [4]),
    ("slice_start", MALFORMED, "slice", [2**31, 0], [0], [4]),
    ("slice_step", MALFORMED, "slice", [0, 2**31], [1], [4]),
    ("slice_rank", SHAPE, "slice", [0, 1], [1], [1, 1]),
    ("pad_to_the_end", None, "pad", [0, 1], [3], [2]),
    ("pad_past_the_end", MALFORMED, "pad", [0, 2], [3], [2]),
    ("pad_rank", SHAPE, "pad", [0, 0], [3], []),
    ("concat_axis", MALFORMED, "concat", [1], [4], [2], [2]),
    ("concat_extents", SHAPE, "concat", [0], [2, 2], [1, 2], [1, 3]),
    ("4096_operands", None, "concat", [0], [4096], *[[1]] * 4096),
    ("4097_operands", LIMIT, "concat", [0], [4097], *[[1]] * 4097),
    ("gather", None, "gather", [0], [], [2], []),
    ("gather_axis", MALFORMED, "gather", [1], [], [2], []),
    ("gather_past_the_end", OPERAND, "gather", [0], [], [1], []),
    ("rank_8", None, "reshape", [], [1] * 8, []),
    ("rank_9", LIMIT, "reshape", [], [1] * 9, []),
    ("longest_axis", None, "reshape", [], [0, GEOMETRY], [0]),
    ("axis_too_long", LIMIT, "reshape", [], [0, 2**31], [0]),
    ("too_many_elements", LIMIT, "reshape", [], [0, 2**16, 2**15], [0]),
    ("negative_extent", MALFORMED, "reshape", [], [-1], [0]),
]
# A name, the code, and the new value of a word of the sample's graph section.
WORDS = [
    ("operator_set", "policy_mismatch", 0, 2),
    ("profile", "policy_mismatch", 1, 48),
    ("nodes_at_limit", MALFORMED, 3, 2**20),
    ("nodes_past_limit", LIMIT, 3, 2**20 + 1),
    ("more_inputs_than_nodes", MALFORMED, 4, 4),
    ("no_outputs", MALFORMED, 5, 0),
    ("operator_code", MALFORMED, 6, 999),
    ("operator_of_a_later_version", MALFORMED, 6, 33),
    ("open_input", MALFORMED, 7, 0),
    ("type_code", MALFORMED, 7, 9),
    ("named_flag", MALFORMED, 8, 2),
    ("low_past_its_type", MALFORMED, 13, -129),
    ("high_past_its_type", MALFORMED, 14, 128),
    ("high_below_low", MALFORMED, 14, -1),
    ("bool_constant_of_2", "dtype_overflow", 16, 1),
    ("constant_offset", MALFORMED, 22, 8),
    ("bool_result", "dtype_overflow", 24, 1),
    ("reads_itself", MALFORMED, 31, 2),
    ("input_is_no_input", MALFORMED, 32, 1),
    ("input_dequantizes", MALFORMED, 33, 3),
    ("edge_without_scale", MALFORMED, 33, 1),
    ("axis_without_edge", MALFORMED, 34, 1),
    ("largest_scale", None, 35, 0x7F7FFFFF),
    ("infinite_scale", MALFORMED, 35, 0x7F800000),
    ("zero_point_at_limit", None, 36, 2**31 - 1),
    ("zero_point_past_limit", MALFORMED, 36, 2**31),
    ("output_is_no_node", MALFORMED, 37, 3),
    ("output_quantizes", MALFORMED, 38, 1),
]


def _nodes() -> Iterator[Fixture]:
    for name, code, op, attributes, shape, *inputs in NODES:
        g = Draft()
        for given in inputs:
            extents, *span = given if isinstance(given, tuple) else (given, 0, 1)
            g.input(extents, "int64", span)
        g.nodes.append(node_of(op, range(len(inputs)), attributes, None, shape))
        yield graph(name, code, g.case([len(inputs)]))


def _sections() -> Iterator[Fixture]:
    records, names = SECTIONS["graph"], SECTIONS["names"]
    edits = [
        (name, code, {"graph": records[: 8 * at] + container.pack([word]) + records[8 * at + 8 :]})
        for name, code, at, word in WORDS
    ]
    long_concat = records[: 8 * 23] + container.pack([31, 2, 1, 1, 99, 1]) + records[8 * 29 :]
    edits += [
        ("half_a_word", MALFORMED, {"graph": records + bytes(4)}),
        ("half_a_head", MALFORMED, {"graph": records[:40]}),
        ("word_after_the_ports", MALFORMED, {"graph": records + bytes(8)}),
        ("node_past_the_section", MALFORMED, {"graph": long_concat}),
        ("missing_name", MALFORMED, {"names": names[:-1]}),
        ("name_of_4096", None, {"names": b"n" * 4094 + names}),
        ("name_of_4097", LIMIT, {"names": b"n" * 4095 + names}),
        ("missing_constant", MALFORMED, {"constants": b""}),
    ]
    for name, code, changed in edits:
        yield loading(name, code, container.seal(POLICY, SECTIONS | changed))
    yield loading("workspace_too_small", "policy_mismatch", container.sealed(sample()["graph"], 5))


def _states() -> Iterator[Fixture]:
    rows = [  # the state's type, range and next node, after an input and a constant of 5
        ("state", None, "int8", [0, 9, 0]),
        ("state_of_another_type", MALFORMED, "uint8", [0, 9, 0]),
        ("state_next_is_no_node", MALFORMED, "int8", [0, 9, 3]),
        ("state_starts_outside", "state_range", "int8", [0, 4, 2]),
        ("state_leaves_its_range", "state_range", "int8", [0, 8, 0]),
    ]
    for name, code, dtype, attributes in rows:
        g = Draft()
        g.input([1], "int8", (0, 9))
        g.nodes.append(node_of("state", [g.constant([5], "int8")], attributes, dtype, [1]))
        yield graph(name, code, g.case([2]))


def _certified(past: int) -> Iterator[Fixture]:
    """The certificate's limits: at each when `past` is 0, and one past it when it is 1."""
    side = "past_limit" if past else "at_limit"
    g = Draft()
    x = g.input([4], "int64", (0, 2**51 + past))
    yield graph(f"normalize_{side}", OPERAND if past else None, g.case([port(x, "normalize")]))
    g = Draft()
    output = port(g.input([1], "int64", (0, HIGH - 1 + past)), "dequantize", 1, -1)
    yield graph(f"dequantize_{side}", OVERFLOW if past else None, g.case([output]))
    g = Draft()
    inputs = [g.input([count], "int8") for count in (GEOMETRY, GEOMETRY, 2 + past)]
    largest = graph(f"workspace_{side}", LIMIT if past else None, g.case(inputs[:1]))
    yield largest.on_32_bits(LIMIT)

    g, width = Draft(), 2**16 + past  # only a range for each channel shows that the offsets cancel
    offsets = g.constant(np.arange(width) % 2 * 255, "uint8")
    shifted = g.add("add", [g.input([1], "int8"), offsets])
    g.nodes.append(node_of("sub", [shifted, offsets], [], "int8", [width]))
    yield graph(f"channels_{side}", "dtype_overflow" if past else None, g.case([3]))

    g = Draft()
    x = g.input([1], "int8")
    widths = [2**16] * 511 + [2**16 - 1 + past]
    g.nodes += [node_of("slice", [x], [0, 0], "int8", [width]) for width in widths]
    fixture = graph(f"ranges_{side}", LIMIT if past else None, g.case([x]))
    yield dataclasses.replace(fixture, heavy=not past)


def _most_nodes() -> bytes:
    count = 2**20
    g = Draft()
    x = g.input([], "int8")
    g.nodes += [node_of("abs", [x], [], None, [])] * (count - 1)
    return container.sealed(g.case([count - 1])["graph"], ROOMY)


def _run(file: bytes, inputs: list[Array]) -> None:
    tessera.Model(file).run(*inputs)


def _record(file: bytes, inputs: list[Array], code: str | None, tape: Tape) -> None:
    tape.load(file)
    tape.run(inputs, [np.array([1, 6, 12], np.int8)], code)


def _runs() -> Iterator[Fixture]:
    case = sample()
    case["graph"]["inputs"] = [port(0, "half_even", 1)]
    floats, x = container.sealed(case["graph"], ROOMY), case["steps"][0][0]
    rows = [
        ("both_ends_of_the_range", None, FILE, [x]),
        ("above_the_range", "field_range", FILE, [x + 1]),
        ("below_the_range", "field_range", FILE, [x - 1]),
        ("no_input", "input_count", FILE, []),
        ("two_inputs", "input_count", FILE, [x, x]),
        ("other_type", "dtype_mismatch", FILE, [x.astype(np.uint8)]),
        ("other_shape", SHAPE, FILE, [x[:2]]),
        ("infinities", None, floats, [np.array([-np.inf, 4, np.inf], np.float32)]),
        ("nan", "field_range", floats, [np.array([0, 4, np.nan], np.float32)]),
    ]
    for name, code, file, inputs in rows:
        attempt = functools.partial(_run, file, inputs)
        yield Fixture(name, code, attempt, functools.partial(_record, file, inputs, code))


def build() -> Iterator[Fixture]:
    yield from (*_nodes(), *_sections(), *_states(), *_certified(0), *_certified(1), *_runs())
    yield from (graph(*row) for row in bounds.cases())
    yield from row_edits.fixtures()
    yield from extent_fixtures.build()
    yield Fixture("most_nodes", None, lambda: tessera.Model(_most_nodes()), heavy=True)
