"""Calls that the tiler refuses, through the C ABI and through `tessera.strided`."""

import ctypes
import functools
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from conformance import Case, Fixture
from conformance._abi import call, options, release, words
from conformance.strided import answers
from tessera import strided

SOURCES = ("tessera/_engine/strided/*.pyx", "tessera/strided/*.py")
UNREACHED = {
    "are not whole bytes": "no installed library lends such a tensor",
    "uses DLPack": "no library speaks a later DLPack",
}
INVALID, SHAPE, BOUNDS = "invalid_argument", "shape_mismatch", "out_of_bounds"
UNSUPPORTED, BOOL, INT8, INT16 = "unsupported_dtype", 1, 2, 4
_MAP = ctypes.CFUNCTYPE(None)(lambda: None)


def _view(
    shape: Sequence[int] = (2, 4), strides: Sequence[int] | None = None, **changes: Any
) -> Any:
    """A tsr_view of 8 bytes."""
    fields = {"base": words(0), "bytes": 8, "offset": 0, "size": 1, "shape": words(*shape)}
    fields |= {"strides": strides and words(*strides), "rank": len(shape)}
    return words(*(fields | changes).values())


def _c(entry: str, *rest: Any, dst: Any = (), src: Any = (), settings: Any = None) -> None:
    views = (_view() if view == () else view for view in (dst, src))
    call(f"tsr_strided_{entry}", *views, *rest, settings, None)


def _planned(dst: Any, ran: Any) -> None:
    plan = words(0)
    call("tsr_strided_prepare", dst, _view(), None, None, plan)
    try:
        call("tsr_strided_run", plan[0], ran, _view(), None)
    finally:
        release("tsr_strided_plan_free", plan)


def _ones(rank: int) -> None:
    _c("copy", dst=_view([1] * rank), src=_view([1] * rank))


def _tuned(**fields: Any) -> None:
    _c("copy", settings=options(7, **fields))


Rows = list[tuple[str, str | None, Callable[[], Any]]]
FROM_C: Rows = [
    ("whole_buffer", None, lambda: _c("copy")),
    ("one_byte_past", BOUNDS, lambda: _c("copy", src=_view(offset=1))),
    ("one_byte_before", BOUNDS, lambda: _c("copy", src=_view(strides=[-4, 1], offset=3))),
    ("span_past_64_bits", "span_overflow", lambda: _c("copy", src=_view(strides=[1, 2**62]))),
    ("negative_extent", INVALID, lambda: _c("copy", src=_view([2, -4]))),
    ("null_view", INVALID, lambda: _c("copy", src=None)),
    ("null_base", INVALID, lambda: _c("copy", src=_view(base=None))),
    ("rank_64", None, lambda: _ones(64)),
    ("rank_65", "limit_exceeded", lambda: _ones(65)),
    ("ranks_differ", SHAPE, lambda: _c("copy", src=_view([8]))),
    ("sizes_differ", "dtype_mismatch", lambda: _c("copy", src=_view(strides=[0, 0], size=2))),
    ("64_threads", None, lambda: _tuned(w6=64)),
    ("65_threads", INVALID, lambda: _tuned(w6=65)),
    ("least_cache", None, lambda: _tuned(w5=1024)),
    ("too_little_cache", INVALID, lambda: _tuned(w5=1023)),
    ("most_cache", None, lambda: _tuned(w5=2**30)),
    ("too_much_cache", INVALID, lambda: _tuned(w5=2**30 + 1)),
    ("unknown_kernels", "kernels_unavailable", lambda: _tuned(w2=b"abacus")),
    ("within_budget", None, lambda: _tuned(w4=8)),
    ("past_budget", "budget_exhausted", lambda: _tuned(w4=7)),
    ("cancelled", "cancelled", lambda: _tuned(w3=words(-1))),
    ("null_update", INVALID, lambda: _c("update", None)),
    ("update_of_int8", None, lambda: _c("update", words(None, None, INT8))),
    ("update_of_bool", UNSUPPORTED, lambda: _c("update", words(None, None, BOOL))),
    ("update_of_a_wider_type", "dtype_mismatch", lambda: _c("update", words(None, None, INT16))),
    ("null_map", INVALID, lambda: _c("map", None, None)),
    ("map_of_no_bytes", INVALID, lambda: _c("map", _MAP, None, src=_view(size=0))),
    ("one_axis_twice", INVALID, lambda: _c("transpose", words(0))),
    ("null_starts", INVALID, lambda: _c("slice", None, None)),
    ("slice_past_the_end", BOUNDS, lambda: _c("slice", words(0, 1), None)),
    ("null_sources", INVALID, lambda: _c("concatenate", 1, 0, src=None)),
    ("short_sources", SHAPE, lambda: _c("concatenate", 1, 0, src=_view([1, 4]))),
    ("no_such_axis", INVALID, lambda: _c("concatenate", 1, 2)),
    ("null_indices", INVALID, lambda: _c("scatter_add", 0, None, INT8)),
    ("last_index", None, lambda: _c("scatter_add", 0, words(0, 1), INT8)),
    ("index_past_the_end", BOUNDS, lambda: _c("scatter_add", 0, words(0, 2), INT8)),
    ("plan_into_null", INVALID, lambda: _c("prepare", None)),
    ("null_plan", INVALID, lambda: call("tsr_strided_run", None, _view(), _view(), None)),
    ("plan_on_its_layout", None, lambda: _planned(_view(), _view())),
    ("plan_on_another_layout", "layout_mismatch", lambda: _planned(_view(), _view(strides=[1, 2]))),
]


def _a(dtype: Any = "int8") -> Any:
    return np.zeros((2, 4), dtype)


def _planned_for_fields(count: int) -> None:
    """A plan for three records, of which it copies two fields, run on `count` records."""
    dst, src = np.zeros((2, 3), "i1,i1,i1")[["f0", "f2"]]
    strided.CopyPlan(dst, src).run(dst[:count], src[:count])


_ELSEWHERE = SimpleNamespace(__dlpack__=None, __dlpack_device__=lambda: (2, 0))
FROM_PYTHON: Rows = [
    ("masked", INVALID, lambda: strided.copy(_a(), _a().view(np.ma.MaskedArray))),
    ("list", INVALID, lambda: strided.copy(_a(), [0])),
    ("not_on_the_cpu", INVALID, lambda: strided.copy(_a(), _ELSEWHERE)),
    ("objects", UNSUPPORTED, lambda: strided.copy(_a(object), _a(object))),
    ("two_types", "dtype_mismatch", lambda: strided.copy(_a(), _a("uint8"))),
    ("fields_on_their_layout", None, lambda: _planned_for_fields(3)),
    ("fields_on_another_layout", "layout_mismatch", lambda: _planned_for_fields(2)),
    ("fractional_axes", INVALID, lambda: strided.transpose(_a(), _a("float32")[0])),
    ("too_few_axes", INVALID, lambda: strided.transpose(_a(), [0])),
    ("axis_minus_2", None, lambda: strided.reverse(_a(), -2)),
    ("axis_minus_3", INVALID, lambda: strided.reverse(_a(), -3)),
    ("axis_twice", INVALID, lambda: strided.reverse(_a(), [1, -1])),
    ("update_of_text", UNSUPPORTED, lambda: strided.update(_a("S2"), _a("S2"))),
    ("array_factor", INVALID, lambda: strided.update(_a(), _a(), _a())),
    ("complex_factor", INVALID, lambda: strided.update(_a(), _a(), 1j)),
    ("fractional_factor", INVALID, lambda: strided.update(_a(), _a(), 0.5)),
    ("largest_factor", None, lambda: strided.update(_a("f2"), _a("f2"), 65504)),
    ("factor_too_large", INVALID, lambda: strided.update(_a("f2"), _a("f2"), 65520)),
    ("step_0", INVALID, lambda: strided.slice(_a(), [0, 0], [1, 1], [1, 0])),
    ("nothing_to_join", INVALID, lambda: strided.concatenate([])),
    ("window_rank", SHAPE, lambda: strided.dynamic_update(_a(), _a()[0], [0, 0])),
    ("no_list_to_join", INVALID, lambda: strided.concatenate(3)),  # type: ignore[arg-type]
    ("ragged_indices", SHAPE, lambda: strided.scatter_add(_a(), [[0], [0, 1]], _a())),
    ("fractional_indices", INVALID, lambda: strided.scatter_add(_a(), [0.5, 1], _a())),
    ("too_few_indices", SHAPE, lambda: strided.scatter_add(_a(), [0], _a())),
    ("index_minus_2", None, lambda: strided.scatter_add(_a(), [0, -2], _a())),
    ("index_minus_3", BOUNDS, lambda: strided.scatter_add(_a(), [0, -3], _a())),
    ("slices_rank", SHAPE, lambda: strided.scatter_add(_a(), [0], _a()[0])),
]


def _alike() -> Iterator[Fixture]:
    """The calls that Python and the replayer can both make."""
    dst = {"offset": 0, "shape": [2, 4], "strides": [4, 1]}
    rows: list[tuple[str, Case]] = [
        ("read_only", {"read_only": True}),
        (SHAPE, {"dst": dst | {"shape": [2, 3]}}),
        ("not_injective", {"entry": "copy_plan", "dst": dst | {"strides": [3, 1]}}),
        (BOUNDS, {"entry": "dynamic_update", "numbers": [0, 1]}),
    ]
    for code, changes in rows:
        case: Case = {"entry": "copy", "dtype": "int8", "dst": dst, "memory": bytes(range(16))}
        case |= {"sources": [dst | {"offset": 8}], **changes}
        attempt = functools.partial(answers.call, case, np.arange(16, dtype=np.uint8))
        yield Fixture(code, code, attempt, functools.partial(answers.record, case))


def build() -> Iterator[Fixture]:
    yield from (Fixture(*row) for row in (*FROM_C, *FROM_PYTHON))
    yield from _alike()
