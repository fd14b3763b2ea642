"""One report from the static checks, the survey and the advice."""

import math
from collections.abc import Iterable, Iterator

from tessera._report import Finding, Report
from tessera._waivers import Waivers, read_waivers, with_waivers
from tessera.schedule._advice import Adviser
from tessera.schedule._codes import CODES, UNSETTLING
from tessera.schedule._counts import trips_in_use
from tessera.schedule._examine import Survey
from tessera.schedule._model import Spec
from tessera.schedule._notes import static_notes
from tessera.schedule._origin import Origin
from tessera.schedule._paths import BULK_STORE
from tessera.schedule._static import CHECKS, check_variables
from tessera.schedule._survey import survey
from tessera.schedule._targets import Target
from tessera.schedule._unroll import RoleStep, values_text
from tessera.schedule._words import Phrasing

_NOT_MODELLED = (
    "Per-thread indexing, register use, occupancy, latency and numerics are not modelled."
)
_NOT_READ = "Global memory, other programs of the grid and numerics are not modelled."


def _compiled_extent(origin: Origin, found: Survey, words: Phrasing) -> str:
    start = f"as compiled by {origin.compiler} for {origin.target}"
    if found.stopped is not None:
        at = f" at {values}" if (values := words.values(found.stopped_at)) else ""
        return f"{start}; {found.limit} ran out{at}: {found.stopped}"
    if not found.exhaustive:
        return f"{start}, synchronisation checked up to these findings, for {origin.covers}"
    ways = "1 way" if len(origin.launches) == 1 else f"{len(origin.launches):,} ways"
    extent = f"{start}, all interleavings of {ways} through it, for {origin.covers}"
    extent += ", from the steady state" if found.folded else ""
    return "; not covered: ".join([extent, *(f"{it.message} ({it.where})" for it in origin.gaps)])


def _extent(spec: Spec, found: Survey) -> str:
    if spec.origin:
        return _compiled_extent(spec.origin, found, Phrasing(spec))
    spans = {it.name: (it.low, it.high) for it in trips_in_use(spec)}
    combinations = math.prod(high - low + 1 for low, high in spans.values())
    if found.stopped is not None:
        at = f" at {values_text(found.stopped_at)}" if found.stopped_at else ""
        done = f"; {len(found.covered):,} lesser trip counts were checked" if spans else ""
        return f"{found.limit} ran out{at}: {found.stopped}{done}"
    if not found.exhaustive:
        spans = {
            name: (low, max(it[name] for it in found.covered)) for name, (low, _) in spans.items()
        }
    trips = ", ".join(f"{name} from {low} to {high}" for name, (low, high) in spans.items())
    extent = "all interleavings" if found.exhaustive else "synchronisation checked"
    extent += f", for {trips}" if trips else ""
    if found.folded and found.exhaustive:
        extent += ", from the steady state"
        extent += f" ({found.examined:,} of {combinations:,} counts explored)" if trips else ""
    return extent


def _unawaited(steps: Iterable[RoleStep], words: Phrasing) -> Iterator[Finding]:
    for step in steps:
        message = f"{step.role.name} {words.deed(step)}, and can exit without waiting for it"
        yield Finding("in_flight_at_exit", message, step.action.where)


def _remarks(spec: Spec, target: Target, found: Survey) -> tuple[list[Finding], list[Finding]]:
    """Further findings, and notes. A compiled kernel has no back end to add a last wait, and its
    shared memory ends with it, so a bulk store that may still be reading there is a fault."""
    words = Phrasing(spec)
    if not spec.origin:
        return [], [*_unawaited(found.unawaited.values(), words), *static_notes(spec, target)]
    lines = {it.action.where: it for it in reversed(found.unawaited.values())}.values()
    stores = _unawaited((it for it in lines if it.path is BULK_STORE), words)
    others = _unawaited((it for it in lines if it.path is not BULK_STORE), words)
    return [*spec.origin.findings, *stores], [*others, *spec.origin.notes]


def verify(
    spec: Spec, target: Target, budget: int, advise: bool = True, waive: Waivers = ()
) -> Report:
    waivers = read_waivers(waive)
    report, exhaustive = _verify(spec, target, budget, advise)
    return with_waivers(report, waivers, CODES, exhaustive)


def _verify(spec: Spec, target: Target, budget: int, advise: bool) -> tuple[Report, bool]:
    """The report, and whether the check went on past all its findings."""
    static = (finding for check in CHECKS for finding in check(spec, target))
    findings = list({(it.code, it.message, it.where): it for it in static}.values())
    origin = spec.origin
    title = f'"{spec.name}" on {target.name}'
    if any(check_variables(spec, target)):
        scope = f"{title}; synchronisation is checked once each variable has one meaning"
        return Report(findings, complete=False, scope=scope), False
    settled = not any(it.code in UNSETTLING for it in findings)
    found, words = survey(spec, target, budget), Phrasing(spec)
    adviser = Adviser(spec, target, found, budget)
    repair = adviser.line_repairs if origin else adviser.repairs
    repairs = repair() if advise else {}
    worded = (words.finding(flaw, repairs.get(key)) for key, (flaw, _) in found.flaws.items())
    # A Python loop makes many actions from one line, and so the same finding many times.
    distinct: dict[object, Finding] = {}
    for finding in worded:
        places = frozenset(it.where for it in finding.related)
        key = finding.code, None if origin else finding.message, places
        distinct.setdefault(key, finding)
    further, notes = _remarks(spec, target, found)
    findings += [*distinct.values(), *further]
    # The syncs of a compiled kernel are mostly not its author's.
    if advise and found.proved and not (findings or origin):
        notes += adviser.idle_barriers()
    notes = list({(it.code, it.message, it.where): it for it in notes}.values())
    scope = f"{title}, {_extent(spec, found)}. {_NOT_READ if origin else _NOT_MODELLED}"
    complete = found.stopped is None and not (origin and origin.gaps)
    return Report(findings, notes, complete, scope), settled and found.exhaustive
