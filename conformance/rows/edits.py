"""Row operators that the loader or the certificate refuses, each a small edit of a legal one."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from conformance import Fixture
from conformance.ops.draft import Draft, node_of
from conformance.ops.files import graph

MALFORMED, SHAPE = "graph_malformed", "shape_mismatch"
OVERFLOW, OPERAND = "accumulator_overflow", "operand_range"
WEIGHTS, SCALES = np.ones((1, 1, 16, 4), np.int8), np.ones(3, np.uint16)
HEAVY = {"x": [1024], "weights": np.full((1, 256, 16, 4), -128, np.int8), "shape": [3]}

# Each operator's operands, its attributes and its shape. An operand is a constant, or an input's
# shape, or that and the input's range, which is otherwise [0, 1].
LEGAL: dict[str, tuple[dict[str, Any], dict[str, int], list[int]]] = {
    "linear": (
        {"x": [2, 4], "weights": WEIGHTS, "scales": SCALES, "bias": np.ones(3, np.int32)},
        {"block": 4, "limit": 127, "shift": 0, "low": -9, "high": 9},
        [2, 3],
    ),
    "embed": ({"x": [2], "weights": WEIGHTS, "scales": SCALES}, {"block": 2, "shift": 0}, [2, 4]),
    "norm": ({"x": [4], "gain": [4], "bias": [4]}, {"center": 1, "epsilon": 0, "shift": 0}, [4]),
    "activate": (
        {"x": [4], "entries": np.ones(2, np.int16), "factor": [4]},
        {"step": 0, "shift": 0},
        [4],
    ),
    "rotary": (
        {"x": [1, 1, 4], "table": np.ones((2, 2, 2), np.int8), "positions": [1]},
        {"shift": 0},
        [1, 1, 4],
    ),
    "attention": (
        {"q": [1, 2, 4], "k": [3, 1, 4], "v": [3, 1, 5], "first": [], "end": [1], "bias": [2, 3]},
        {"shift": 0},
        [1, 2, 5],
    ),
    "masked_attention": (
        {"q": [2, 3, 4, 6], "k": [2, 5, 2, 6], "v": [2, 5, 2, 7], "mask": [2, 4, 3, 5]},
        {"shift": 0},
        [2, 3, 4, 7],
    ),
}
EDITS: dict[str, list[tuple[str, str | None, dict[str, Any]]]] = {
    "linear": [
        ("scalar", SHAPE, {"x": []}),
        ("no_channels", SHAPE, {"x": [2, 0]}),
        ("computed_weights", MALFORMED, {"weights": [1, 1, 16, 4]}),
        ("wide_weights", MALFORMED, {"weights": WEIGHTS.astype(np.int16)}),
        ("unpacked_weights", SHAPE, {"weights": np.ones((3, 4), np.int8)}),
        ("scales_rank", SHAPE, {"scales": SCALES[None]}),
        ("computed_bias", MALFORMED, {"bias": [3]}),
        ("bias_shape", SHAPE, {"bias": np.ones(4, np.int32)}),
        ("block_512", MALFORMED, {"block": 512}),
        ("block_3", MALFORMED, {"block": 3}),
        ("block_past_the_row", MALFORMED, {"block": 8}),
        ("limit_0", MALFORMED, {"limit": 0}),
        ("limit_32768", MALFORMED, {"limit": 32768}),
        ("shift_127", MALFORMED, {"shift": 127}),
        ("low", MALFORMED, {"low": -(2**61) - 1}),
        ("clamp_to_nothing", MALFORMED, {"high": -10}),
        ("input_range", OPERAND, {"x": ([2, 4], 0, 2**61 + 1)}),
        ("bias_range", OPERAND, {"bias": np.full(3, 2**61 + 1)}),
        ("sum_at_limit", None, {**HEAVY, "limit": 16383}),
        ("sum_past_limit", OVERFLOW, {**HEAVY, "limit": 16384}),
    ],
    "embed": [
        ("rank_8", SHAPE, {"x": [1] * 8, "shape": [1] * 8}),
        ("shift_63", MALFORMED, {"shift": 63}),
        ("last_index", None, {"x": ([2], 0, 2)}),
        ("index_past_the_last", OPERAND, {"x": ([2], 0, 3)}),
    ],
    "norm": [
        ("scalar", SHAPE, {"x": []}),
        ("too_wide", SHAPE, {"x": [16385]}),
        ("center", MALFORMED, {"center": 2}),
        ("epsilon", MALFORMED, {"epsilon": 2**47 + 1}),
        ("shift_63", MALFORMED, {"shift": 63}),
        ("gain_shape", SHAPE, {"gain": [1]}),
        ("bias_shape", SHAPE, {"bias": []}),
        ("input_range", OPERAND, {"x": ([4], -(2**47) - 1, 0)}),
        ("gain_range", OPERAND, {"gain": ([4], 0, 2**31)}),
        ("bias_range", OPERAND, {"bias": ([4], 0, 2**31)}),
    ],
    "activate": [
        ("entries_rank", SHAPE, {"entries": np.ones((2, 1), np.int16)}),
        ("one_entry", SHAPE, {"entries": np.ones(1, np.int16)}),
        ("negative_entry", OPERAND, {"entries": np.array([0, -1], np.int16)}),
        ("step_32", MALFORMED, {"step": 32}),
        ("shift_63", MALFORMED, {"shift": 63}),
        ("factor_shape", SHAPE, {"factor": [1]}),
        ("input_range", OPERAND, {"x": ([4], 0, 2**31)}),
        ("factor_range", OPERAND, {"factor": ([4], 0, 2**31)}),
    ],
    "rotary": [
        ("rank", SHAPE, {"x": [1, 4]}),
        ("table_rank", SHAPE, {"table": np.ones((2, 4), np.int8)}),
        ("too_many_pairs", SHAPE, {"table": np.ones((2, 2, 3), np.int8)}),
        ("positions_shape", SHAPE, {"positions": [2]}),
        ("shift_63", MALFORMED, {"shift": 63}),
        ("input_range", OPERAND, {"x": ([1, 1, 4], 0, 2**30 + 1)}),
        ("table_range", OPERAND, {"table": np.full((2, 2, 2), 2**30 + 1)}),
        ("position_past_the_table", OPERAND, {"positions": ([1], 0, 2)}),
    ],
    "attention": [
        *((f"{name}_rank", SHAPE, {name: [1, 4]}) for name in "qkv"),
        ("groups", SHAPE, {"k": [3, 3, 4], "v": [3, 3, 5]}),
        ("too_wide", SHAPE, {"v": [3, 1, 513]}),
        ("key_width", SHAPE, {"k": [3, 1, 5]}),
        ("value_count", SHAPE, {"v": [2, 1, 5]}),
        ("span_count", SHAPE, {"end": [2]}),
        ("even_bias", SHAPE, {"bias": [2, 2]}),
        ("shift_63", MALFORMED, {"shift": 63}),
        ("query_range", OPERAND, {"q": ([1, 2, 4], 0, 2**26 + 1)}),
        ("key_range", OPERAND, {"k": ([3, 1, 4], 0, 2**26 + 1)}),
        ("value_range", OPERAND, {"v": ([3, 1, 5], 0, 2**26 + 1)}),
        ("bias_range", OPERAND, {"bias": ([2, 3], 0, 2**20 + 1)}),
    ],
    "masked_attention": [
        *((f"{name}_rank", SHAPE, {name: [1, 2, 6]}) for name in ("q", "k", "v", "mask")),
        ("key_items", SHAPE, {"k": [1, 5, 2, 6]}),
        ("value_items", SHAPE, {"v": [1, 5, 2, 7]}),
        ("one_row_of_mask", None, {"mask": [1, 1, 1, 5]}),
        ("mask_of_one_key", SHAPE, {"mask": [2, 4, 3, 1]}),
        ("mask_by_token_first", SHAPE, {"mask": [2, 3, 4, 5]}),
        ("shift_63", MALFORMED, {"shift": 63}),
        ("widest_mask", None, {"mask": ([2, 4, 3, 5], -(2**31), 2**31 - 1)}),
        ("mask_range", OPERAND, {"mask": ([2, 4, 3, 5], -(2**31) - 1, 0)}),
    ],
}


def _operand(g: Draft, given: Any) -> int:
    if isinstance(given, np.ndarray):
        return g.constant(given)
    shape, *bounds = given if isinstance(given, tuple) else (given, 0, 1)
    return g.input(shape, "int64", bounds)


def fixtures() -> Iterator[Fixture]:
    for op, (operands, attributes, shape) in LEGAL.items():
        for name, code, edits in [("legal", None, {}), *EDITS[op]]:
            g = Draft()
            made = [_operand(g, edits.get(key, given)) for key, given in operands.items()]
            words = [edits.get(key, value) for key, value in attributes.items()]
            g.nodes.append(node_of(op, made, words, None, edits.get("shape", shape)))
            yield graph(f"{op}_{name}", code, g.case([len(made)]))
