"""What `tessera.load` refuses of a TOSA model, beside twins that just pass."""

import struct
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from flatbuffers.table import Table

import tessera
from conformance import Fixture
from conformance.tosa_models.writer import Ref, TosaGraph, ts

SOURCES = ("tessera/importers/_flow.py", "tessera/importers/tosa/*.py")

_BAD = "model_malformed"
# Fields by their position in the schema.
_VERSION, _REGIONS, _BLOCKS, _TENSORS, _DATA, _OUTPUTS = 0, 1, 1, 2, 3, 4
_OPERATORS, _UNION, _COMPATIBILITY, _FEATURES = 1, 1, 3, 1


def _sum(
    addend: Callable[[TosaGraph], Ref] = lambda b: b.constant("int32", [1, 2, 3, 4]),
    shape: Sequence[int] = (4,),
    dtype: str = "int32",
) -> bytes:
    b = TosaGraph()
    x = b.given(dtype, np.zeros(4), shape)
    return b.to_bytes(b.add("ADD", [x, addend(b)], dtype, shape))


def _unwritten_output() -> bytes:
    b = TosaGraph()
    return b.to_bytes(b.tensor("int32", [4]))


def _tiled(rows: int) -> bytes:
    b = TosaGraph()
    operands = [b.input("int8", [1, 1]), b.constant("shape", [rows, 2**16])]
    return b.to_bytes(b.add("TILE", operands, "int8", [rows, 2**16]))


def _pairs_of_an_open_length() -> bytes:
    b = TosaGraph()
    operands = [b.given("int8", np.zeros(2), [-1]), b.constant("shape", [2])]
    return b.to_bytes(b.add("RESHAPE", operands, "int8", [2]))


def _shrunk(times: int) -> bytes:
    b = TosaGraph()
    shapes = [b.constant("shape", each) for each in ([1, times, 1, 1], [0, 0], [0, 0])]
    operands = [b.input("int8", [1, times + 1, 1, 1]), *shapes]
    return b.to_bytes(b.add("RESIZE", operands, "int8", [1, 2, 1, 1], ts.ResizeMode.NEAREST))


def _with_attributes_of(kind: str) -> bytes:
    b = TosaGraph()
    data = b.to_bytes(b.add("REVERSE", [b.input("int8", [4])], "int8", [4], 0))
    at = _field(data, _follow(data, _reach(data, _REGIONS, _BLOCKS, _OPERATORS) + 4), _UNION)
    return data[:at] + bytes([int(getattr(ts.Op, kind))]) + data[at + 1 :]


def _with_features(bits: int) -> bytes:
    """A CAST of unsigned data makes the serialiser list a feature, which `bits` then replace."""
    b = TosaGraph()
    data = b.to_bytes(b.add("CAST", [b.input("int8", [4])], "int32", [4], True))
    return _put(data, _field(data, _reach(data, _COMPATIBILITY), _FEATURES), bits)


def _field(data: bytes, table: int, index: int) -> int:
    return int(table + Table(data, table).Offset(4 + 2 * index))


def _follow(data: bytes, at: int) -> int:
    return int(Table(data, 0).Indirect(at))


def _length(data: bytes, table: int, index: int) -> int:
    offset = Table(data, table).Offset(4 + 2 * index)
    return int(offset and Table(data, table).VectorLen(offset))


def _reach(data: bytes, *fields: int) -> int:
    """Follows fields from the root. Each but the last is a vector, whose first table is taken."""
    table = _follow(data, 0)
    for index in fields[:-1]:
        table = _follow(data, _follow(data, _field(data, table, index)) + 4)
    return _follow(data, _field(data, table, fields[-1]))


def _put(data: bytes, at: int, value: int) -> bytes:
    return data[:at] + struct.pack("<i", value) + data[at + 4 :]


def _of_version(major: int) -> bytes:
    data = _sum()
    return _put(data, _field(data, _reach(data, _VERSION), 0), major)


def _emptied(*fields: int) -> bytes:
    data = _sum()
    return _put(data, _reach(data, *fields), 0)


def _short_constant() -> bytes:
    data = _sum()
    return _put(data, data.index(struct.pack("<5i", 16, 1, 2, 3, 4)), 15)


def _overlapping(count: int) -> bytes:
    """Every entry of the list of tensors points to one that is most of the file."""
    b = TosaGraph()
    for _ in range(count):
        b.tensor("int8", [1])
    data = b.to_bytes(b.constant("int8", np.ones(10**5)))
    start = _reach(data, _REGIONS, _BLOCKS, _TENSORS) + 4
    entries = range(start, start + 4 * (count + 1), 4)
    tables = [_follow(data, at) for at in entries]
    longest = next(it for it in tables if _length(data, it, _DATA) == 10**5)
    for at in entries:
        data = _put(data, at, longest - at)
    return data


_FILES: dict[str, tuple[str | None, Callable[[], bytes]]] = {
    "sound": (None, _sum),
    "cut_short": (_BAD, lambda: _sum()[:-60]),
    "no_version": (_BAD, partial(_of_version, -1)),
    "version_0": ("unsupported_operator", partial(_of_version, 0)),
    "version_1": (None, partial(_of_version, 1)),
    "version_2": ("unsupported_operator", partial(_of_version, 2)),
    "no_block": (_BAD, partial(_emptied, _REGIONS)),
    "no_tensors": (_BAD, partial(_emptied, _REGIONS, _BLOCKS, _TENSORS)),
    "no_outputs": (_BAD, partial(_emptied, _REGIONS, _BLOCKS, _OUTPUTS)),
    "constant_cut_short": (_BAD, _short_constant),
    "tables_that_overlap": (_BAD, partial(_overlapping, 100)),
    "undefined_operand": (_BAD, partial(_sum, lambda b: b.tensor("int32", [4]))),
    "undefined_output": (_BAD, _unwritten_output),
    "result_of_another_shape": (_BAD, partial(_sum, shape=[1])),
    "floats": (
        "unsupported_operator",
        partial(_sum, lambda b: b.constant("fp32", [1]), [4], "fp32"),
    ),
    "open_shape": ("shape_mismatch", partial(_sum, shape=[1, -1])),
    "open_length_taken_as_1": ("shape_mismatch", _pairs_of_an_open_length),
    "resize_to_a_fifteenth": (None, partial(_shrunk, 15)),
    "resize_to_a_sixteenth": (_BAD, partial(_shrunk, 16)),
    "its_own_attributes": (None, partial(_with_attributes_of, "REVERSE")),
    "attributes_of_another": (_BAD, partial(_with_attributes_of, "CONCAT")),
    "known_feature": (None, partial(_with_features, 4)),
    "unknown_feature": ("unsupported_operator", partial(_with_features, 8)),
    "too_many_elements": ("limit_exceeded", partial(_tiled, 2**15)),
}
_ARGUMENTS: dict[str, tuple[str | None, dict[str, Any]]] = {
    "a_rounding": ("invalid_argument", {"rounding": "single"}),
    "unknown_output": ("invalid_argument", {"outputs": ["z"]}),
    "start_at_a_constant": ("invalid_argument", {"inputs": ["t3"]}),
    "start_at_an_unread_input": ("invalid_argument", {"inputs": ["t1", "t2"]}),
    "start_at_its_input": (None, {"inputs": ["t1"]}),
    "another_shape": ("shape_mismatch", {"shapes": {"t1": [5]}}),
    "its_own_shape": (None, {"shapes": {"t1": [4]}}),
}


def _load(make: Callable[[], bytes], **arguments: Any) -> tessera.Model:
    return tessera.load(make(), threads=1, **arguments)


def build() -> Iterator[Fixture]:
    for name, (code, make) in _FILES.items():
        yield Fixture(name, code, partial(_load, make))
    for name, (code, arguments) in _ARGUMENTS.items():
        yield Fixture(name, code, partial(_load, _sum, **arguments))
