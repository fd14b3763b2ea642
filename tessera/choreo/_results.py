"""What a run gives back."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tessera._native import Refusal
from tessera._report import Event, Finding, Report, Where
from tessera.choreo import _vocabulary
from tessera.choreo._arrays import Array
from tessera.choreo._operands import Site

SCHEDULERS = tuple(_vocabulary.SCHEDULERS)


class Signal(NamedTuple):
    """What a step did with a semaphore."""

    semaphore: str
    initial: int
    value: int  # of the copy on the site `to`, after the step
    operand: int  # that the operation sets, waits for or adds; otherwise 0


@dataclass(frozen=True, kw_only=True)
class EngineStep(Event):
    """An engine's operation, or an "arrive", "depart" or "land" that belongs to one.

    A long trace begins with a "skip" of `count` steps.
    """

    site: Site
    engine: str
    operation: str
    section: str
    count: int  # which of the engine's operations, from 0
    buffer: str | None  # the one that it names on this site
    pages: int  # pushed and not popped in that buffer, after the step
    waited: bool  # the engine was blocked here first
    to: Site  # where a message lands
    signal: Signal | None = None  # in a run's events, for a step that uses a semaphore


@dataclass(frozen=True)
class PlacedFinding(Finding):
    site: Site | None = None
    engine: str | None = None
    trips: Sequence[int] = ()  # the value behind each trip, in the order of their declaration


@dataclass(frozen=True)
class CheckReport(Report):
    """`depths` gives, for a program that is proved, the least pages that each buffer needs."""

    depths: Mapping[str, int] = field(default_factory=dict)


class NodeRange(NamedTuple):
    where: Where
    node: int
    operation: str
    low: int
    high: int


@dataclass(frozen=True)
class Trace:
    """What a run saw. A range is the least and greatest integer, where there was any."""

    steps: int
    kernel: str
    engines: Mapping[tuple[Site, str], str]  # each one's kind
    depths: Mapping[tuple[Site, str], int]
    high_water: Mapping[tuple[Site, str], int]
    tiles_read: Counter[tuple[str, str]]  # by tensor and section
    buffer_ranges: Mapping[tuple[Site, str], tuple[int, int]]
    accumulator_ranges: Mapping[tuple[Site, str], tuple[int, int]]
    node_ranges: Sequence[NodeRange]
    events: Sequence[EngineStep] = field(repr=False)


@dataclass(frozen=True)
class Run:
    """`state` can be passed to the next run. `tensors` is filled on request."""

    outputs: dict[str, Array]
    state: dict[str, Array]
    tensors: dict[str, Array]
    trace: Trace
    notes: Sequence[Finding]


class Fault(Refusal):
    """A program broke a rule. `trace` holds what ran before that, if anything did."""

    __module__ = "tessera.choreo"

    def __init__(self, finding: PlacedFinding, trace: Trace | None = None) -> None:
        super().__init__(
            finding.code, ": ".join(filter(None, (str(finding.where), finding.message)))
        )
        self.finding, self.trace = finding, trace
        self.where, self.site, self.engine = finding.where, finding.site, finding.engine
        self.related = finding.related

    def __str__(self) -> str:
        return "\n  ".join([super().__str__(), *map(str, self.related)])

    def __reduce__(self) -> tuple[Any, ...]:
        return Fault, (self.finding, self.trace)
