"""Compiles and records a launch, and gives the checker's answer with all that it rests on."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise
from typing import Any

from tessera._native import Refusal
from tessera._report import Finding
from tessera._waivers import Waiver, with_waivers
from tessera.choreo._faults import FAULTS
from tessera.choreo._program import Program
from tessera.choreo._results import CheckReport, EngineStep, Fault, PlacedFinding, Run
from tessera.choreo.metal import _compiler, _premises, _setup, _values
from tessera.choreo.metal._allocator import require_room
from tessera.choreo.metal._compiler import Compiled
from tessera.choreo.metal._parts import Kernel, Layout
from tessera.choreo.metal._recording import Limits, Recording, record, refusal_of
from tessera.choreo.metal._translation import Translation, callers, flags_of, translate

_CODES = {*FAULTS, *_premises.CODES, "relaunch_differs"}
_LEFT_AT_THE_END = ("pages_unconsumed", "in_flight_at_exit", "never_stored")
_OF_MADE_UP_INDICES = ("store_conflict", "never_stored")  # as when a scatter's are all zero
_UNMET = {
    "assume_room": ("buffer_overflow", "reserve, and the packer can run ahead of the pop"),
    "assume_pages": ("pop_before_wait", "wait, and the unpacker can run ahead of the push"),
}
_MOST_NAMED = 4  # places in one clause of a scope
_COMPILERS = 3  # at once: a launch seldom has more kernels


def _places(findings: Iterable[Finding]) -> str:
    places = list(dict.fromkeys(str(it.where) for it in findings))
    more = f" and {len(places) - _MOST_NAMED} more" if len(places) > _MOST_NAMED else ""
    return ", ".join(places[:_MOST_NAMED]) + more


def _in_pages(message: str, layout: Layout, tile_bytes: int) -> str:
    """The checker counts a tensor in the choreography's tiles, and a launch in its pages."""

    def page(found: re.Match[str]) -> str:
        tensor = layout.tensors.get(found["name"])
        if tensor is None:
            return found[0]
        return f'page {int(found["tile"]) * tile_bytes // tensor.stride} of "{tensor.name}"'

    unstored = r'\d+ of the \d+ tiles of output (".*") are never stored; the first is (tile \d+)'
    message = re.sub(unstored, r"\2 of \1 is the first that is never stored", message)
    return re.sub(r'tile (?P<tile>\d+) of "(?P<name>[^"]*)"', page, message)


def _plain_loads(document: Mapping[str, Any]) -> set[str]:
    """The sources of the loads of a semaphore that are not the first half of an update."""
    found = set()
    for engine in document["engines"]:
        ops: list[dict[str, str]] = [*engine["ops"], {}]
        for op, after in pairwise(ops):
            updates = after.get("op") == "sem_set" and after["source"] == op["source"]
            if op["op"] == "sem_assume" and not updates:
                found.add(op["source"])
    return found


def _with_unmet_assumption(report: CheckReport, translation: Translation) -> CheckReport:
    """The explorer's two threads of a compute kernel can take orders that no run can replay. The
    check is then bounded at the push or pop that came too early, which is a fault all the same."""
    doubted = re.search(r"orders were run: .* engines\[(\d+)\]\.ops\[(\d+)\]$", report.scope)
    if not doubted:
        return report
    engine = translation.document["engines"][int(doubted[1])]
    op, core = engine["ops"][int(doubted[2])], engine["sites"][0]
    if op["op"] not in _UNMET or engine["kind"] != "compute":
        return report
    code, what = _UNMET[op["op"]]
    where = translation.places[core, "compute"][int(doubted[2])][0]
    message = f'compute at {core}: takes pages of "{op["buffer"]}" with no {what}'
    finding = PlacedFinding(code, message, where, site=core, engine="compute")
    return CheckReport([finding, *report.findings], report.notes)


class Examiner:
    def __init__(self, layout: Layout, limits: Limits) -> None:
        self.layout, self.limits = layout, limits
        given = layout.tensors.values()
        self.trial = _setup.Trial({it.name: it.data for it in given if it.data is not None})
        self.compiled: list[Compiled] = []

    def _compile(self, kernel: Kernel) -> Compiled:
        cores = reversed(list(kernel.runtime_args))
        rings = {n: it for core in cores for n, it in self.layout.rings.get(core, {}).items()}
        return _compiler.compile_kernel(kernel.build, rings, self.layout.target)

    def _record(self) -> Recording:
        """A store to a word counts as a semaphore's only once the word is known to be one."""
        if not self.layout.kernels:
            raise Fault(PlacedFinding("not_scheduled", "the launch has no kernel"))
        require_room(self.layout)
        _compiler.headers()
        with ThreadPoolExecutor(_COMPILERS) as pool:
            recorder = pool.submit(_compiler.recorder)
            self.compiled = list(pool.map(self._compile, self.layout.kernels))
            recorder.result()
        while True:
            recording = record(self.layout, self.compiled, self.trial, self.limits)
            flags = flags_of(recording, self.layout) | set(self.trial.flags)
            if len(flags) + len(self.layout.semaphores) > self.layout.target.semaphores:
                most = self.layout.target.semaphores
                message = f"the kernels use {len(flags)} words of buffers as semaphores, and a "
                raise Refusal("unsupported", message + f"choreography has {most} semaphores in all")
            if len(flags) == len(self.trial.flags):
                break
            self.trial = replace(self.trial, flags=flags)
        if not recording.is_done:
            raise refusal_of(recording, self.layout, self.limits)
        return recording

    def _translate(self, recording: Recording) -> Translation:
        return translate(recording, self.layout, self.trial.flags)

    def _program(self, translation: Translation) -> Program:
        if translation.missteps:
            raise Fault(translation.missteps[0])
        return Program._adopt(translation.document)

    def program(self) -> Program:
        return self._program(self._translate(self._record()))

    def _doubts(self, recording: Recording) -> Iterator[Finding]:
        def again(filling: int) -> Recording:
            trial = replace(self.trial, filling=filling)
            return record(self.layout, self.compiled, trial, self.limits)

        yield from _premises.remarked(recording)
        yield from _premises.data_dependence(recording, again)
        for kernel, compiled in zip(self.layout.kernels, self.compiled, strict=True):
            if kernel.build.processor == "compute":
                yield from _premises.single_threaded(compiled)

    def _premise_clauses(self, recording: Recording, doubts: Sequence[Finding]) -> Iterator[str]:
        def loads(origin: str) -> str:
            found = _premises.data_loads(recording, origin)
            return _places(Finding("", "", recording.places[it.place][0]) for it in found)

        if loads("given"):
            yield f"for the given data of {', '.join(self.trial.data)}, loaded at {loads('given')}"
        if loads("unknown") and not any(it.code == "depends_on_data" for it in doubts):
            count = 1 + len(_premises.OTHER_FILLINGS)
            yield (
                f"the data loaded at {loads('unknown')} is taken to steer nothing, as it changed "
                f"no operation, address or comparison of numbers in recordings with {count} "
                "different values of it; a comparison of pointers could still hide a path"
            )
        if self.trial.flags:
            yield "words of buffers that serve as semaphores start at 0"
        for message in dict.fromkeys(it.message for it in doubts):
            yield f"but {_places(it for it in doubts if it.message == message)} {message}"

    def _explore(self, translation: Translation, *limits: Any) -> tuple[CheckReport, bool]:
        """A load of a semaphore whose value depends on the order is a doubt, and is left out."""
        dropped = False
        while True:
            report, exhaustive = self._program(translation)._load().check(*limits)
            unsure = [it for it in report.findings if it.code == "semaphore_protocol"]
            loads = _plain_loads(translation.document) if unsure else set()
            unsure = [it for it in unsure if f"{it.where.file}:{it.where.line}" in loads]
            unsure = [it for it in unsure if "with no wait" in it.message]
            if not unsure and dropped and report.findings and not exhaustive:
                scope = "a fault may come of a load that is left out, so each is only a note"
                return CheckReport([], [*report.findings, *report.notes], False, scope), False
            if not unsure:
                return _with_unmet_assumption(report, translation), exhaustive
            dropped = True
            message = "loads a semaphore, and is recorded for one of the values that it may have"
            for where in (replace(it.where, path=None) for it in unsure):
                translation.doubts.append(Finding("depends_on_order", message, where))
                translation.drop("sem_assume", str(where))

    def _in_source(self, finding: Finding, translation: Translation) -> Finding:
        """A place is its line alone, and is followed by the calls that led there."""

        def bare(it: Any) -> Any:
            return replace(it, where=replace(it.where, path=None))

        own = [
            translation.places[it.site, it.engine][it.count]
            for it in finding.trace
            if isinstance(it, EngineStep) and it.where == finding.where and it.operation != "skip"
        ]
        related = [*map(bare, finding.related), *(callers(own[-1]) if own else ())]
        where, trace = replace(finding.where, path=None), [*map(bare, finding.trace)]
        message = _in_pages(finding.message, self.layout, translation.document["tile"] ** 2)
        return replace(finding, message=message, where=where, related=related, trace=trace)

    def check(
        self, budget: int | None, max_memory: int | None, search: str, waivers: Sequence[Waiver]
    ) -> CheckReport:
        try:
            recording = self._record()
        except Fault as fault:
            return with_waivers(CheckReport([fault.finding]), waivers, _CODES, False)
        translation, exhaustive = self._translate(recording), False
        try:
            report, exhaustive = self._explore(translation, budget, max_memory, search)
        except Fault as fault:
            report = CheckReport(translation.missteps or [fault.finding])
        found = (*translation.doubts, *self._doubts(recording))
        doubts = list({(it.message, it.where): it for it in found}.values())
        if recording.before_hang and exhaustive:
            message = "hangs in the one order that was recorded, and in none that was checked"
            doubts.append(Finding("unmodelled", message, self.layout.kernels[0].where))
        covered = f"{report.scope}, as recorded" if report.scope else "as recorded"
        clauses = [f"{covered} with these arguments", *self._premise_clauses(recording, doubts)]
        clauses += _premises.reversed_corners(recording)
        # The host sets a launch's semaphores anew each time.
        notes = [it for it in report.notes if it.code != "relaunch_differs"]
        findings = list(report.findings)
        if any(it.code == "depends_on_data" for it in doubts):
            notes += [it for it in findings if it.code in _OF_MADE_UP_INDICES]
            findings = [it for it in findings if it.code not in _OF_MADE_UP_INDICES]
        report = CheckReport(
            [self._in_source(it, translation) for it in findings],
            [*doubts, *(self._in_source(it, translation) for it in notes)],
            report.complete and not doubts,
            "; ".join(clauses),
        )
        return with_waivers(report, waivers, _CODES, exhaustive)

    def _take_inputs(self, inputs: Any) -> None:
        tensors = self.layout.tensors
        taken = [name for name, it in tensors.items() if it.role in ("input", "param", "state")]
        if not isinstance(inputs, Mapping):
            raise _values.invalid(f"inputs are a mapping with keys among {taken}")
        if unknown := set(inputs).difference(taken):
            raise Refusal("input_count", f"the launch takes {taken}, not {unknown.pop()!r}")
        data = dict(self.trial.data)
        for it in (tensors[name] for name in taken):
            size = it.pages * it.page_bytes
            if it.name in inputs:
                data[it.name] = _values.content(inputs[it.name], it.name, size)
            elif it.role == "state":
                data.setdefault(it.name, bytes(size))
            elif it.name not in data:
                message = f'no values were given for "{it.name}"'
                raise Fault(PlacedFinding("missing_input", message, it.where))
        wanted = [name for name, it in tensors.items() if it.role in ("output", "state")]
        self.trial = replace(self.trial, data=data, wanted=wanted)

    def run(self, inputs: Any, waivers: Sequence[Waiver], order: Mapping[str, Any]) -> Run:
        """The values are those that the kernels' own code has moved. `inputs` is None if dry."""
        if inputs is not None:
            self._take_inputs(inputs)
        recording = self._record()
        translation = self._translate(recording)
        notes = [*translation.doubts, *_premises.remarked(recording)]
        try:
            trace = self._program(translation).run(dry=True, **order).trace
        except Fault as fault:
            finding = self._in_source(fault.finding, translation)
            assert isinstance(finding, PlacedFinding)
            is_waived = finding.code in _LEFT_AT_THE_END and any(
                it.covers(finding) for it in waivers
            )
            if not is_waived or fault.trace is None:
                raise Fault(finding, fault.trace) from None
            trace, notes = fault.trace, [*notes, finding]
        results: dict[str, dict[str, Any]] = {"output": {}, "state": {}}
        for name, (values, origins) in recording.tensors.items():
            tensor = self.layout.tensors[name]
            results[tensor.role][name] = values
            if (origins == _setup.OPAQUE).any():
                message = f'a compute kernel\'s arithmetic is opaque, so "{name}" has zeros for it'
                notes.append(Finding("opaque_arithmetic", message, tensor.where))
        return Run(results["output"], results["state"], {}, trace, notes)
