"""What `tessera.load` refuses of any source model and of a .tflite, beside twins that just pass."""

import struct
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import tflite

import tessera
from conformance import Fixture
from conformance.detectors.post_processing import USUAL, post_process
from conformance.tflite_models.writer import Operator, Subgraph, Tensor, chain, constant, write

SOURCES = (
    "tessera/importers/__init__.py",
    "tessera/importers/_support.py",
    "tessera/importers/tflite/*.py",
)
UNREACHED = {
    "before the end of a buffer": "the writer stores no buffer outside the flatbuffer",
    "not enough memory": "tests/tflite/test_limits.py runs a process short of it",
}

_BAD, _ARGUMENT, _LIMIT = "model_malformed", "invalid_argument", "limit_exceeded"
_SPARSE = Tensor((2, 4), "int8", 1.0, data=np.ones((2, 4), np.int8), block=2)


def _int8(*shape: int, scale: float = 1.0, **rest: Any) -> Tensor:
    return Tensor(shape, "int8", scale, **rest)


def _model(kind: str, inputs: list[Tensor], *outputs: Tensor, **options: Any) -> bytes:
    table = options.pop("table", None)
    return write(chain(Operator(kind, inputs, outputs, table, options)))


def _relu(x: Tensor | None = None, y: Tensor | None = None) -> bytes:
    return _model("RELU", [x or _int8(4, name="x")], y or _int8(4))


def _dense(weights: Tensor) -> bytes:
    return _model("FULLY_CONNECTED", [_int8(1, 4), weights], _int8(1, 2))


def _conv(weights: Tensor) -> bytes:
    strides = {"StrideW": 1, "StrideH": 1, "table": "Conv2D"}
    return _model("CONV_2D", [_int8(1, 2, 2, 3), weights], _int8(1, 2, 2, 2), **strides)


def _detector(operands: int = 3, **options: float) -> bytes:
    given = [_int8(1, 3, 4), _int8(1, 3, 2), _ones(3, 4)][:operands]
    return write(chain(post_process(given, USUAL | options)))


def _ones(*shape: int, scale: Any = 1.0) -> Tensor:
    return constant(np.ones(shape), "int8", scale)


def _gather(index: int) -> bytes:
    return _model("GATHER", [_int8(4), constant([index])], _int8(1))


def _pad(before: int) -> bytes:
    return _model("PAD", [_int8(4), constant([[before, 0]])], _int8(4 + before))


def _mirror(before: int) -> bytes:
    return _model("MIRROR_PAD", [_int8(4), constant([[before, 0]])], _int8(4 + before))


def _split(first: int) -> bytes:
    return _model("SPLIT_V", [_int8(4), constant([first, 1]), constant(0)], _int8(first), _int8(1))


def _resize(side: int) -> bytes:
    operands = [_int8(1, 2, 2, 1), constant([side, side])]
    return _model("RESIZE_NEAREST_NEIGHBOR", operands, _int8(1, side, side, 1))


def _joined(count: int) -> bytes:
    return _model("CONCATENATION", [_int8(1)] * count, _int8(count))


def _spread(rows: int) -> bytes:
    shape = (rows, 2**16)
    return _model("BROADCAST_TO", [_int8(1), constant(shape)], _int8(*shape))


def _twice() -> bytes:
    x, y = _int8(4), _int8(4)
    both = [Operator("SPLIT", [constant(0), x], [y, y], "Split", {"NumSplits": 2})]
    y.shape = (2,)
    return write(Subgraph([x], [y], both))


def _from_nowhere() -> bytes:
    y = _int8(4)
    return write(Subgraph([], [y], [Operator("RELU", [_int8(4)], [y])]))


def _calls(fan: int, levels: int) -> bytes:
    """Each subgraph calls the next `fan` times. The last is empty, and absent if `fan` is 0."""
    subgraphs = []
    for level in range(levels):
        line = [_int8(1) for _ in range(max(fan, 1) + 1)]
        callee = {"DecompositionSubgraphIndex": level + 1, "Name": "call"}
        calls = [
            Operator("STABLEHLO_COMPOSITE", [x], [y], "StableHLOComposite", callee)
            for x, y in pairwise(line)
        ]
        subgraphs.append(Subgraph(line[:1], line[-1:], calls))
    if fan:
        end = [_int8(1)]
        subgraphs.append(Subgraph(end, end, []))
    return write(*subgraphs)


def _batch_matmul(scales: int) -> bytes:
    weights = _ones(4, 2, scale=[1] * scales)
    return _model("BATCH_MATMUL", [_int8(1, 4), weights], _int8(1, 2))


def _pool(*signature: int) -> bytes:
    """Its window of 2 needs a longer row than the file's own."""
    options = {"StrideW": 1, "StrideH": 1, "FilterWidth": 2, "FilterHeight": 1, "Padding": 1}
    x, y = (_int8(1, 1, 1, 1, signature=signature) for _ in range(2))
    return _model("MAX_POOL_2D", [x], y, table="Pool2D", **options)


def _tail(start: int) -> bytes:
    x, limits = _int8(1, signature=(-1,)), [constant([value]) for value in (start, 9, 1)]
    return _model("STRIDED_SLICE", [x, *limits], _int8(1, signature=(-1,)))


def _count(limit: int) -> bytes:
    return _model("RANGE", [constant(0), constant(limit), constant(1)], Tensor((limit,), "int32"))


def _plain(**form: Any) -> bytes:
    return write(chain(Operator("RELU", [_int8(4)], [_int8(4)])), **form)


def _damaged(model: bytes, find: Callable[[Any], int], value: int) -> bytes:
    """Overwrites the 32 bits at the place that `find` gives from the file's root."""
    data = bytearray(model)
    struct.pack_into("<i", data, find(tflite.Model.GetRootAs(model, 0)), value)
    return bytes(data)


def _field(table: Any, index: int) -> int:
    return int(table._tab.Pos + table._tab.Offset(4 + 2 * index))


def _element(table: Any, index: int, at: int) -> int:
    """Element -1 of a vector is its length."""
    return int(table._tab.Vector(table._tab.Offset(4 + 2 * index)) + 4 * at)


def _weights_of(root: Any) -> Any:
    return root.Subgraphs(0).Tensors(1)


def _second_operator_code() -> bytes:
    x, y, z = _int8(4), _int8(4), _int8(4)
    model = write(chain(Operator("RELU", [x], [y]), Operator("RELU6", [y], [z])))
    return _damaged(model, lambda root: _field(root.Subgraphs(0).Operators(1), 0), 2)


def _first_level(root: Any) -> int:
    return _field(_weights_of(root).Sparsity().DimMetadata(0), 1)


def _first_index(root: Any) -> int:
    stored = _weights_of(root).Sparsity().DimMetadata(1).ArrayIndices()
    return int(stored.Vector(stored.Offset(4)))


_FILES: dict[str, tuple[str | None, Callable[[], bytes]]] = {
    "sound": (None, _relu),
    "no_model_at_all": ("not_a_container", lambda: b"\x89PNG\r\n\x1a\n"),
    "cut_short": (_BAD, lambda: _relu()[:40]),
    "schema_version_4": (_BAD, lambda: _damaged(_relu(), lambda it: _field(it, 0), 4)),
    "countless_buffers": (_BAD, lambda: _damaged(_relu(), lambda it: _element(it, 4, -1), 2**20)),
    "no_subgraph": (_BAD, write),
    "absent_operator_code": (_BAD, _second_operator_code),
    "absent_tensor": (
        _BAD,
        lambda: _damaged(_relu(), lambda it: _element(it.Subgraphs(0), 2, 0), 2),
    ),
    "absent_buffer": (
        _BAD,
        lambda: _damaged(_dense(_ones(2, 4)), lambda it: _field(_weights_of(it), 2), 2),
    ),
    "rank_33": (_LIMIT, lambda: _relu(_int8(*[1] * 33))),
    "negative_extent": (_BAD, lambda: _relu(_int8(-2))),
    "weights_cut_short": (_BAD, lambda: _dense(_int8(2, 4, data=np.ones(7, np.int8)))),
    "whole_weights": (None, lambda: _dense(_int8(2, 4, data=np.ones(8, np.int8)))),
    "sparse_weights": (None, lambda: _dense(_SPARSE)),
    "sparse_and_vast": (
        _LIMIT,
        lambda: _damaged(_dense(_SPARSE), lambda it: _element(_weights_of(it), 0, 0), 2**30),
    ),
    "sparse_and_overfull": (_BAD, lambda: _damaged(_dense(_SPARSE), _first_level, 9)),
    "sparse_and_astray": (_BAD, lambda: _damaged(_dense(_SPARSE), _first_index, -1)),
    "a_newer_field_of_the_model": (None, partial(_plain, forced={"Model": {10: 1}})),
    "a_newer_field_of_a_tensor": (
        "unsupported_operator",
        partial(_plain, forced={"Tensor": {11: 1}}),
    ),
    "compressed_weights": ("unsupported", partial(_plain, metadata="COMPRESSION_METADATA")),
    "other_metadata": (None, partial(_plain, metadata="min_runtime_version")),
    "a_scale_that_is_no_number": (_BAD, lambda: _dense(_ones(2, 4, scale=[1, np.nan]))),
    "scales_along_no_axis": (_BAD, partial(_batch_matmul, 3)),
    "scales_along_the_sum": (None, partial(_batch_matmul, 4)),
    "a_window_past_an_open_row": ("shape_mismatch", partial(_pool, 1, 1, -1, 1)),
    "nothing_of_an_open_row": ("shape_mismatch", partial(_tail, 1)),
    "all_of_an_open_row": (None, partial(_tail, 0)),
    "a_long_count": (_LIMIT, partial(_count, 2**24 + 1)),
    "vast_state": (_LIMIT, lambda: _relu(_int8(2**27 + 1, variable=True))),
    "calls_17_deep": (_LIMIT, partial(_calls, 1, 17)),
    "calls_16_deep": (None, partial(_calls, 1, 16)),
    "too_many_operands": (_LIMIT, partial(_joined, 4097)),
    "most_operands": (None, partial(_joined, 4096)),
    "negative_scale": (_BAD, lambda: _relu(_int8(4, scale=-1))),
    "scale_of_a_dead_tensor": (_BAD, lambda: _relu(_int8(4, scale=0))),
    "scale_of_an_infinite_mask": (_BAD, lambda: _relu(_int8(4, scale=np.inf))),
    "zero_point_of_33_bits": (_BAD, lambda: _relu(_int8(4, zero=2**31))),
    "scales_far_apart": (None, lambda: _relu(_int8(4, scale=2.0**61))),
    "weights_of_rank_3": (_BAD, lambda: _conv(_ones(2, 1, 3))),
    "channels_that_do_not_divide": (_BAD, lambda: _conv(_ones(2, 1, 1, 2))),
    "scales_for_three_channels": (_BAD, lambda: _conv(_ones(2, 1, 1, 3, scale=[1, 1, 1]))),
    "scales_for_each_channel": (None, lambda: _conv(_ones(2, 1, 1, 3, scale=[1, 1]))),
    "index_past_the_end": (_BAD, partial(_gather, 4)),
    "last_index": (None, partial(_gather, 3)),
    "negative_padding": (_BAD, partial(_pad, -1)),
    "no_padding": (None, partial(_pad, 0)),
    "mirrored_past_the_end": ("shape_mismatch", partial(_mirror, 4)),
    "mirrored_to_the_end": (None, partial(_mirror, 3)),
    "parts_short_of_the_whole": ("shape_mismatch", partial(_split, 2)),
    "parts_that_make_the_whole": (None, partial(_split, 3)),
    "resized_to_nothing": (_BAD, partial(_resize, 0)),
    "resized_to_a_pixel": (None, partial(_resize, 1)),
    "one_addend": (_BAD, lambda: _model("ADD", [_int8(4)], _int8(4))),
    "one_factor": (_BAD, lambda: _model("MUL", [_int8(4)], _int8(4))),
    "padding_without_pairs": (_BAD, lambda: _model("PAD", [_int8(4), constant([1])], _int8(5))),
    "two_results_of_a_relu": (_BAD, lambda: _model("RELU", [_int8(4)], _int8(4), _int8(4))),
    "result_of_another_shape": ("shape_mismatch", lambda: _relu(y=_int8(5))),
    "computed_twice": (_BAD, _twice),
    "computed_by_nothing": (_BAD, _from_nowhere),
    "absent_subgraph": (_BAD, partial(_calls, 0, 1)),
    "a_few_calls": (None, partial(_calls, 2, 2)),
    "too_many_elements": ("limit_exceeded", partial(_spread, 2**15)),
    "detector": (None, _detector),
    "detector_without_anchors": (_BAD, partial(_detector, 2)),
    "detector_that_finds_none": (_BAD, partial(_detector, max_detections=0)),
    "detector_overlap_past_1": (_BAD, partial(_detector, nms_iou_threshold=1.5)),
    "detector_scale_of_0": (_BAD, partial(_detector, h_scale=0)),
    "custom_operator": ("unsupported_operator", lambda: _model("Mine", [_int8(4)], _int8(4))),
    "text_as_an_output": (
        "unsupported_operator",
        lambda: write(Subgraph([], [Tensor((1,), "string")], [])),
    ),
}
_ARGUMENTS: dict[str, tuple[str | None, dict[str, Any]]] = {
    "shapes_as_a_list": (_ARGUMENT, {"shapes": [4]}),
    "rounding_as_a_number": (_ARGUMENT, {"rounding": 1}),
    "unknown_rounding": (_ARGUMENT, {"rounding": "triple"}),
    "single_rounding": (None, {"rounding": "single"}),
    "unknown_scales": (_ARGUMENT, {"scales": "float16"}),
    "scales_in_float32": (None, {"scales": "float32"}),
    "no_outputs": (_ARGUMENT, {"outputs": []}),
    "no_inputs": (_ARGUMENT, {"inputs": []}),
    "its_own_input": (None, {"inputs": ["x"]}),
    "unknown_output": (_ARGUMENT, {"outputs": ["z"]}),
    "unknown_input": (_ARGUMENT, {"shapes": {"z": [4]}}),
    "shape_of_another_rank": ("shape_mismatch", {"shapes": {"x": [2, 2]}}),
    "longer_input": (None, {"shapes": {"x": [8]}}),
    "range_in_steps": (None, {"shapes": {"x": [range(4, 9, 4)]}}),
    "range_of_one_size": (None, {"shapes": {"x": [range(3, 4)]}}),
    "empty_range": (_ARGUMENT, {"shapes": {"x": [range(3, 3)]}}),
    "falling_range": (_ARGUMENT, {"shapes": {"x": [range(9, 1, -1)]}}),
    "range_off_its_steps": (_ARGUMENT, {"shapes": {"x": [range(3, 12, 4)]}}),
    "vast_range": ("limit_exceeded", {"shapes": {"x": [range(1, 2**31 + 1)]}}),
}


def _load(make: Callable[[], bytes], **arguments: Any) -> tessera.Model:
    return tessera.load(make(), threads=1, **arguments)


def build() -> Iterator[Fixture]:
    for name, (code, make) in _FILES.items():
        yield Fixture(name, code, partial(_load, make))
    for name, (code, arguments) in _ARGUMENTS.items():
        yield Fixture(name, code, partial(_load, _relu, **arguments))
    yield Fixture(
        "scales_of_onnx", _ARGUMENT, partial(_load, lambda: b"\x08\x07", scales="float32")
    )
    yield Fixture("too_many_calls", "limit_exceeded", partial(_load, partial(_calls, 64, 3)))
