"""Calls of the C ABI that Python never makes: NULLs, options, budgets, allocators."""

import ctypes
import functools
from collections.abc import Iterator
from typing import Any

from conformance import Fixture, Tape
from conformance._abi import call, options, release, words
from conformance.extents import refusals as extents
from conformance.ops.files import FILE, WORKSPACE

SOURCES = (
    *(f"tessera/_engine/base/{name}.pyx" for name in ("arena", "calls", "container_abi")),
    *(f"tessera/_engine/ops/{name}.pyx" for name in ("model", "session", "session_extents")),
)
UNREACHED = {"can address": "only a 32-bit machine refuses so, and its tape has the cases"}
INVALID, INT8 = "invalid_argument", 2
_NO_MEMORY = ctypes.CFUNCTYPE(ctypes.c_void_p, *[ctypes.c_size_t] * 3)(lambda *_: None)
_SET = words(-1)  # a cancel flag


def _load(settings: Any = None, file: bytes | None = FILE) -> None:
    model = words(0)
    call("tsr_model_load", file, len(FILE), settings, model)
    release("tsr_model_free", model)


def _session(settings: Any = None, entry: str = "tsr_session_run", **changes: Any) -> None:
    """Runs the sample, with one of the call's arguments changed."""
    model, session = words(0), words(0)
    call("tsr_model_load", FILE, len(FILE), None, model)
    try:
        call("tsr_session_create", model[0], settings, session)
        inputs, outputs = (words(words(0), 3, INT8) for _ in range(2))
        arguments = {"session": session[0], "inputs": inputs, "input_count": 1}
        call(entry, *(arguments | {"outputs": outputs, "output_count": 1} | changes).values())
    finally:
        release("tsr_session_free", session)
        release("tsr_model_free", model)


def _record(code: str | None, fields: dict[str, int], tape: Tape) -> None:
    tape.load(FILE, code, **fields)


def _loads() -> Iterator[Fixture]:
    limits = [
        ("max_workspace", "w4", WORKSPACE, None),
        ("max_workspace", "w4", WORKSPACE - 1, "limit_exceeded"),
        ("budget", "w5", 1000, None),
        ("budget", "w5", 1, "budget_exhausted"),
    ]
    for field, word, value, code in limits:
        attempt = functools.partial(_load, options(8, **{word: value}))
        record = functools.partial(_record, code, {field: value})
        yield Fixture(f"{field}_of_{value}", code, attempt, record)
    rows = [
        ("options_of_size_0", INVALID, words(0)),
        ("options_of_an_older_version", None, options(1)),
        ("options_of_a_later_version", None, options(20)),
        ("option_of_a_later_version", INVALID, options(20, w19=1)),
        ("half_an_allocator", INVALID, options(8, w1=words(_NO_MEMORY, None, None))),
        ("no_memory", "out_of_memory", options(8, w1=words(_NO_MEMORY, _NO_MEMORY, None))),
        ("unknown_kernels", "kernels_unavailable", options(8, w2=b"abacus")),
        ("cancelled_load", "cancelled", options(8, w6=_SET)),
    ]
    yield from (Fixture(name, code, functools.partial(_load, it)) for name, code, it in rows)
    yield Fixture("null_file", INVALID, lambda: _load(file=None))
    for entry in ("tsr_model_load", "tsr_container_open"):
        attempt = functools.partial(call, entry, FILE, len(FILE), None, None)
        yield Fixture(f"{entry}_into_null", INVALID, attempt)


def _sessions() -> Iterator[Fixture]:
    rows: list[tuple[str, str | None, dict[str, Any]]] = [
        ("64_threads", None, {"settings": options(7, w2=64)}),
        ("65_threads", INVALID, {"settings": options(7, w2=65)}),
        ("run_within_budget", None, {"settings": options(7, w3=3)}),
        ("run_past_budget", "budget_exhausted", {"settings": options(7, w3=2)}),
        ("cancelled_run", "cancelled", {"settings": options(7, w4=_SET)}),
        ("null_session", INVALID, {"session": None}),
        ("null_buffers", INVALID, {"inputs": None}),
        ("null_output", INVALID, {"outputs": words(None, 3, INT8)}),
        ("no_outputs", "input_count", {"output_count": 0}),
        ("output_type", "dtype_mismatch", {"outputs": words(words(0), 3, INT8 + 1)}),
        ("output_size", "shape_mismatch", {"outputs": words(words(0), 4, INT8)}),
        ("no_counters", INVALID, {"entry": "tsr_session_profile", "times": None, "nodes": 3}),
    ]
    yield from (Fixture(name, code, functools.partial(_session, **it)) for name, code, it in rows)
    yield Fixture("null_model", INVALID, lambda: call("tsr_session_create", None, None, words(0)))


def build() -> Iterator[Fixture]:
    yield from (*_loads(), *_sessions())
    yield from extents.shared_with_the_abi()
