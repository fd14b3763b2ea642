"""A sealed program in libtessera, and its results as Python objects."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tessera._native import Refusal, c_string, ffi, lib, options, refusal, text
from tessera._report import Event, Finding, Where
from tessera._threads import interruptibly
from tessera.choreo import _arrays
from tessera.choreo._arrays import DTYPES
from tessera.choreo._faults import FAULTS
from tessera.choreo._operands import Tensor
from tessera.choreo._results import (
    CheckReport,
    EngineStep,
    Fault,
    NodeRange,
    PlacedFinding,
    Run,
    Signal,
    Trace,
)
from tessera.choreo._vocabulary import ROLES, SCHEDULERS, STARTS_FILLED

_SEARCHES = {
    "auto": lib.TSR_EXPLORE_AUTO,
    "reduced": lib.TSR_EXPLORE_REDUCED,
    "unreduced": lib.TSR_EXPLORE_UNREDUCED,
}
_DTYPE_NAMES = {code: name for name, code in DTYPES.items()}
_ROLE_NAMES = {row.code: name for name, row in ROLES.items()}
_SCHEDULERS = {name: row.code for name, row in SCHEDULERS.items()} | {"all": lib.TSR_ALL_SCHEDULERS}


def _amount(name: str, value: Any, least: int = 1) -> int:
    if value is None:
        return 0
    if not hasattr(value, "__index__") or value < least:
        raise Refusal(
            "invalid_argument", f"{name} is a whole number from {least} up, not {value!r}"
        )
    return min(int(value), 2**64 - 1)


def _signals(result: Any) -> dict[int, Signal]:
    """By the number of their event."""
    count = ffi.new("size_t *")
    items = lib.tsr_choreo_signals(result, count)
    return {
        it.event: Signal(text(it.semaphore), it.initial, it.value, it.operand)
        for it in (items[i] for i in range(count[0]))
    }


class Loaded:
    """`sources` gives the whole "file:line" for a path, and `file` is the one that was read."""

    def __init__(
        self, data: bytes, sources: Mapping[str, str], file: str | None, digest: str | None = None
    ) -> None:
        self.data, self._sources, self._file = data, sources, file
        self._places: dict[bytes, Where] = {}
        handle, place = ffi.new("tsr_choreo **"), ffi.new("tsr_choreo_place *")
        error, pin = ffi.new("tsr_error *"), c_string(digest, "digest")
        settings = options("tsr_choreo_options", digest=pin, place=place)
        if lib.tsr_choreo_load(data, len(data), settings, handle, error):
            fault = Fault(self._located(error, place))
            raise fault if fault.code in FAULTS else Refusal(fault.code, fault.message)
        self.handle = ffi.gc(handle[0], lib.tsr_choreo_free)
        info = lib.tsr_choreo_describe(self.handle)
        self.digest, self.target, self.tile = text(info.digest), text(info.target), int(info.tile)
        self.tensors = {
            text(it.name): Tensor(
                text(it.name),
                tuple(it.shape[0 : it.rank]),
                _DTYPE_NAMES[it.dtype],
                _ROLE_NAMES[it.role],
                (it.tile_rows, it.tile_cols),
            )
            for it in info.tensors[0 : info.tensor_count]
        }
        if len(self.tensors) != info.tensor_count:
            raise Refusal("program_malformed", "two tensors have one name")

    def _where(self, source: Any) -> Where:
        key = ffi.string(source)
        if key not in self._places:
            line, _, path = text(source).rpartition(" ")
            line = self._sources.get(path, line)
            found = re.fullmatch(r"(.*):(\d{1,9})", line, re.DOTALL)
            file, number = (found[1], int(found[2])) if found else (line or self._file, None)
            self._places[key] = Where(file, number, path=path or None)
        return self._places[key]

    def _located(self, error: Any, place: Any, **more: Any) -> PlacedFinding:
        return PlacedFinding(
            refusal(error.code, "").code,
            text(error.message).removeprefix(f"{text(place.source)}: "),
            self._where(place.source),
            site=(place.x, place.y) if place.x >= 0 else None,
            engine=text(place.engine) or None,
            **more,
        )

    def _steps(
        self, result: Any, events: Any, count: int, signals: Mapping[int, Signal]
    ) -> list[EngineStep]:
        if not count:  # then `events` may be NULL
            return []
        steps = []
        for number, event in enumerate(events[0:count]):
            engine = result.engines[event.engine]
            site, name, operation = (engine.x, engine.y), text(engine.name), text(event.operation)
            buffer = text(result.buffers[event.buffer].name) if event.buffer >= 0 else None
            detail = ""
            if buffer:
                detail = f' "{buffer}"'
            elif operation == "land":
                detail = f" at {event.x, event.y}"
            skipped = f"{event.count:,} earlier steps, in round robin order"
            step = EngineStep(
                skipped if operation == "skip" else f"{name} at {site}: {operation}{detail}",
                self._where(event.source),
                site=site,
                engine=name,
                operation=operation,
                section=text(event.section),
                count=event.count,
                buffer=buffer,
                pages=event.pages,
                waited=bool(event.waited),
                to=(event.x, event.y),
                signal=signals.get(number),
            )
            steps.append(step)
        return steps

    def _findings(self, result: Any, findings: Any, count: int) -> list[PlacedFinding]:
        return [
            self._located(
                it.error,
                it.place,
                related=[
                    Event(text(it.related[i].message), self._where(it.related[i].place.source))
                    for i in range(it.related_count)
                ],
                trace=self._steps(result, it.trace, it.trace_count, {}),
                trips=tuple(it.trips[i] for i in range(it.trip_count)),
                repair=text(it.repair) or None,
            )
            for it in (findings[i] for i in range(count))
        ]

    def _trace(self, result: Any) -> Trace:
        def by_place(items: Any, count: int) -> dict[Any, Any]:
            return {((items[i].x, items[i].y), text(items[i].name)): items[i] for i in range(count)}

        def ranges(items: Mapping[Any, Any]) -> dict[Any, tuple[int, int]]:
            return {key: (it.low, it.high) for key, it in items.items() if it.low <= it.high}

        buffers = by_place(result.buffers, result.buffer_count)
        engines = by_place(result.engines, result.engine_count)
        tiles: Counter[tuple[str, str]] = Counter()
        for it in result.reads[0 : result.read_count]:
            tiles[text(it.tensor), text(it.section)] += it.tiles
        return Trace(
            result.steps,
            text(result.kernel),
            {key: text(it.kind) for key, it in engines.items()},
            {key: it.pages for key, it in buffers.items()},
            {key: it.high_water for key, it in buffers.items()},
            tiles,
            ranges(buffers),
            ranges(engines),
            [
                NodeRange(self._where(it.source), it.index, text(it.operation), it.low, it.high)
                for it in result.nodes[0 : result.node_count]
                if it.low <= it.high
            ],
            self._steps(result, result.events, result.event_count, _signals(result)),
        )

    def _inputs(self, inputs: Mapping[str, Any], alive: list[Any]) -> Any:
        taken = [
            name for name, it in self.tensors.items() if STARTS_FILLED in ROLES[it.role].traits
        ]
        if not isinstance(inputs, Mapping):
            raise Refusal("invalid_argument", f"inputs are a mapping with keys among {taken}")
        if unknown := set(inputs).difference(taken):
            raise Refusal("input_count", f"the program takes {taken}, not {unknown.pop()!r}")
        buffers = ffi.new("tsr_buffer[]", len(self.tensors))
        for slot, (name, tensor) in zip(buffers, self.tensors.items(), strict=True):
            if name in inputs:
                array = _arrays.conform(name, inputs[name], tensor.shape, tensor.dtype)
                alive.append(array)
                slot.data = ffi.cast("void *", array.ctypes.data)
                slot.bytes, slot.dtype = array.nbytes, DTYPES[tensor.dtype]
        return buffers

    def _replayed(self, finding: Finding, alive: list[Any]) -> Any:
        steps = [step for step in getattr(finding, "trace", ()) if isinstance(step, EngineStep)]
        if not isinstance(finding, PlacedFinding):
            raise Refusal("invalid_argument", "replay takes a finding of this program's check")
        info = lib.tsr_choreo_describe(self.handle)
        scripts = info.engines[0 : info.engine_count]
        numbers = {((it.x, it.y), text(it.name)): number for number, it in enumerate(scripts)}
        names = {step.operation: c_string(step.operation, "an operation") for step in steps}
        events = [
            {"operation": names[step.operation], "count": step.count}
            | {
                "engine": numbers.get((step.site, step.engine), -1),
                "x": step.to[0],
                "y": step.to[1],
            }
            for step in steps
        ]
        trace, trips = ffi.new("tsr_choreo_event[]", events), ffi.new("int64_t[]", finding.trips)
        fields = {"trace": trace, "trace_count": len(trace), "trip_count": len(trips)}
        replay = ffi.new("tsr_choreo_finding *", fields | {"trips": trips or ffi.NULL})
        replay.error.code = getattr(lib, f"TSR_{finding.code.upper()}", 0)
        replay.place.source = (finding.where.path or "").encode()[: len(replay.place.source) - 1]
        alive += [names, trace, trips, replay]
        return replay

    @contextlib.contextmanager
    def _call(self, function: Any, settings: Any, *arguments: Any) -> Iterator[Any]:
        result, error = ffi.new("tsr_choreo_result **"), ffi.new("tsr_error *")
        settings.cancel = cancel = ffi.new("int32_t *")
        try:
            interruptibly(
                lambda: function(self.handle, *arguments, settings, result, error), cancel
            )
            if not result[0]:
                raise refusal(error.code, text(error.message))
            yield result[0]
        finally:
            lib.tsr_choreo_result_free(result[0])

    def run(self, inputs: Mapping[str, Any], keep: bool, **given: Any) -> Run:
        names, alive = tuple(_SCHEDULERS), list[Any]()
        if given["scheduler"] not in names:
            message = f"the scheduler is one of {', '.join(names)}, not {given['scheduler']!r}"
            raise Refusal("invalid_argument", message)
        kernels, events = c_string(given["kernels"], "kernels"), given["events"]
        settings = options(
            "tsr_choreo_run_options",
            kernels=kernels,
            budget=_amount("budget", given["budget"]),
            max_memory=_amount("max_memory", given["max_memory"]),
            seed=_amount("seed", given["seed"], 0),
            max_events=_amount("events", 1_000_000 if events is True else events, 0),
            replay=ffi.NULL if given["replay"] is None else self._replayed(given["replay"], alive),
            scheduler=_SCHEDULERS[given["scheduler"]],
            dry=bool(given["dry"]),
        )
        buffers = self._inputs(inputs, alive)
        with self._call(lib.tsr_choreo_run, settings, buffers, len(buffers)) as result:
            trace = self._trace(result) if result.engine_count else None
            if result.finding_count:
                raise Fault(self._findings(result, result.findings, 1)[0], trace)
            arrays = self._arrays(result, tuple(ROLES) if keep else ("state", "output"))
            notes = self._findings(result, result.notes, result.note_count)
        assert trace is not None
        outputs, state = (
            {name: it for name, it in arrays.items() if self.tensors[name].role == role}
            for role in ("output", "state")
        )
        return Run(outputs, state, arrays if keep else {}, trace, notes)

    def _arrays(self, result: Any, roles: tuple[str, ...]) -> dict[str, _arrays.Array]:
        if not result.tensors:  # a dry run
            return {}
        arrays = {}
        for number, tensor in enumerate(self.tensors.values()):
            if tensor.role in roles:
                held = ffi.buffer(result.tensors[number].data, result.tensors[number].bytes)
                array = np.frombuffer(held, _arrays.numpy_dtype(tensor.dtype))
                arrays[tensor.name] = array.reshape(tensor.shape).copy()
        return arrays

    def check(
        self, budget: int | None, max_memory: int | None, search: str
    ) -> tuple[CheckReport, bool]:
        """The report, and whether the check went on past all its findings."""
        if not isinstance(search, str) or search not in _SEARCHES:
            message = f"the search is one of {', '.join(_SEARCHES)}, not {search!r}"
            raise Refusal("invalid_argument", message)
        settings = options(
            "tsr_choreo_check_options",
            budget=_amount("budget", budget),
            max_memory=_amount("max_memory", max_memory),
            method=_SEARCHES[search],
        )
        with self._call(lib.tsr_choreo_check, settings) as result:
            buffers = result.buffers[0 : result.buffer_count]
            report = CheckReport(
                self._findings(result, result.findings, result.finding_count),
                self._findings(result, result.notes, result.note_count),
                bool(result.complete),
                text(result.scope),
                {text(it.name): it.high_water for it in buffers if it.high_water},
            )
            return report, bool(lib.tsr_choreo_exhaustive(result))
