"""Deals batches of seeded cases to workers, and shrinks and saves the ones that fail."""

import dataclasses
import sys
import time
from collections import Counter, deque
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from dataclasses import dataclass
from pathlib import Path

from conformance import _store, _subjects, _workers
from conformance._case import Case, Vector
from conformance._outcome import Reports, Suite
from conformance._skips import ANYTHING, INSTRUCTION_SETS, Skip
from conformance._workers import Batch, Cluster, LocalPool, Tally

BATCH_SECONDS = 1.0
MAX_BATCH = 2000
SHRINK_SECONDS = 30.0
SHRUNK_FAILURES = 3  # of a suite; later ones are listed with their replay command alone
MAX_FAILURES = 100  # a suite stops here
CRASH = "crash", "the worker died or hung on this case"


@dataclass(frozen=True)
class RunPlan:
    seed: int
    seconds: float | None = None
    cases: int | None = None  # of each suite
    first: int = 0
    failures: Path = Path("build/failures")
    require_coverage: bool = False
    shrink: bool = True

    @property
    def usual_skips(self) -> str:
        """What may be skipped where the job has no list of its own."""
        return INSTRUCTION_SETS if self.require_coverage else ANYTHING


@dataclass
class Stream:
    """One lane in one profile."""

    lane: str
    profile: str
    suite: Suite
    skip: Skip | None = None
    dealt: int = 0

    @property
    def pace(self) -> float:
        return self.suite.seconds / self.suite.cases if self.suite.cases else BATCH_SECONDS


def _streams_of_lane(lane: str, chosen: Sequence[str]) -> list[Stream]:
    if skip := _subjects.obstacle("lanes", lane):
        return [Stream(lane, "any", Suite(lane), skip)]
    own = getattr(_subjects.module("lanes", lane), "PROFILES", ())
    if not own:
        return [Stream(lane, "any", Suite(lane))]
    if profiles := [profile for profile in own if not chosen or profile in chosen]:
        return [Stream(lane, profile, Suite(f"{lane}/{profile}")) for profile in profiles]
    return [Stream(lane, "any", Suite(lane), Skip("profile", f"it is for {', '.join(own)}"))]


def streams_of(lanes: Sequence[str], profiles: Sequence[str]) -> list[Stream]:
    names = _subjects.names("lanes", lanes)
    return [stream for name in names for stream in _streams_of_lane(name, profiles)]


class Differential:
    def __init__(self, plan: RunPlan, streams: list[Stream], pool: LocalPool | Cluster) -> None:
        self._plan, self._streams, self._pool = plan, streams, pool
        self._flying: dict[Future[Tally], tuple[Stream, Batch]] = {}
        self._again: deque[tuple[Stream, Batch]] = deque()
        self._alone = LocalPool(1)  # reruns suspects, so that a crash has only one explanation
        self._start = time.monotonic()

    def run(self, reports: Reports) -> list[Suite]:
        suites, shown = [stream.suite for stream in self._streams], 0.0
        for stream in self._streams:
            if stream.skip:
                stream.suite.skip(stream.skip, self._plan.usual_skips)
        self._report(reports, finished=False)
        try:
            while self._deal():
                for future in wait(self._flying, 1.0, FIRST_COMPLETED).done:
                    self._collect(future)
                if self._elapsed() - shown > (1 if sys.stderr.isatty() else 30):
                    shown = self._elapsed()
                    self._progress(suites)
                    self._report(reports, finished=False)
        finally:
            self._pool.close()
            self._alone.close()
        self._account()
        self._report(reports, finished=True)
        return suites

    def _elapsed(self) -> float:
        return time.monotonic() - self._start

    def _report(self, reports: Reports, finished: bool) -> None:
        suites = [stream.suite for stream in self._streams]
        reports.write(suites, seed=self._plan.seed, seconds=self._elapsed(), finished=finished)

    def _progress(self, suites: list[Suite]) -> None:
        cases, failed = sum(s.cases for s in suites), sum(len(s.failures) for s in suites)
        goal = f" of {self._plan.seconds:,.0f}" if self._plan.seconds else ""
        line = f"{self._elapsed():,.0f}{goal} s: {cases:,} cases, {failed:,} failed"
        print(line, end="\r" if sys.stderr.isatty() else "\n", file=sys.stderr, flush=True)

    def _wants_more(self, stream: Stream) -> bool:
        plan = self._plan
        if stream.skip or stream.dealt == plan.cases or len(stream.suite.failures) >= MAX_FAILURES:
            return False
        late = plan.seconds is not None and self._elapsed() >= plan.seconds
        return not late or stream.dealt == 0

    def _next(self) -> tuple[Stream, Batch] | None:
        """A batch of the stream that has had the least time. Each gets at least one case."""
        plan, live = self._plan, list(filter(self._wants_more, self._streams))
        if not live:
            return None
        stream = min(live, key=lambda s: s.dealt * s.pace)
        count = max(min(int(BATCH_SECONDS / max(stream.pace, 1e-9)), MAX_BATCH), 1)
        count = min(count, 4 * stream.dealt + 1, (plan.cases or 2**63) - stream.dealt)
        start = plan.first + stream.dealt
        stream.dealt += count
        return stream, Batch(stream.lane, stream.profile, plan.seed, range(start, start + count))

    def _deal(self) -> bool:
        while len(self._flying) <= self._pool.width:
            work = self._again.popleft() if self._again else self._next()
            if work is None:
                break
            self._flying[self._pool.submit(_workers.run_batch, work[1])] = work
        return bool(self._flying)

    def _collect(self, future: Future[Tally]) -> None:
        stream, batch = self._flying.pop(future)
        try:
            tally = future.result()
        except CancelledError:
            raise _store.BadInput("the Dask scheduler went away; the run is not finished") from None
        except self._pool.lost:
            if len(batch.indices) > 1:
                middle = len(batch.indices) // 2
                for half in batch.indices[:middle], batch.indices[middle:]:
                    self._again.append((stream, dataclasses.replace(batch, indices=half)))
                return
            try:
                tally = self._alone.submit(_workers.run_batch, batch).result()
            except self._alone.lost:
                tally = Tally(failed={batch.indices[0]: CRASH})
        suite = stream.suite
        suite.cases += len(batch.indices)
        suite.seconds += tally.seconds
        suite.covered = dict(sorted((Counter(suite.covered) + tally.covered).items()))
        for gap in tally.gaps:
            suite.gap(gap, self._plan.usual_skips)
        for index, (kind, message) in tally.failed.items():
            if len(suite.failures) < MAX_FAILURES:
                self._fail(suite, batch, index, kind, message)

    def _fail(self, suite: Suite, batch: Batch, index: int, kind: str, message: str) -> None:
        profile = "" if batch.profile == "any" else f" --profile {batch.profile}"
        replay = f"--lane {batch.lane}{profile} --seed {batch.seed} --case {index}"
        saved = ""
        if self._plan.shrink and len(suite.failures) < SHRUNK_FAILURES:
            name = f"{batch.lane}-{batch.profile}-{batch.seed}-{index}"
            path = self._plan.failures / f"{name}.jsonl"
            try:
                case = self._alone.submit(batch.case, index).result()
                case = self._shrunk(batch.lane, case, kind)
                lane = _subjects.module("lanes", batch.lane)
                case = _subjects.optional(lane, "answered", case, default=case)
                _store.write(path, _store.render(f"lanes/{batch.lane}", [Vector(name, [], case)]))
                saved = str(path)
            except Exception as error:  # a lane that cannot generate or shrink ends no run
                message += f"; not saved: {_subjects.describe(error)}"
        suite.fail(f"case {index}", message, f"python -m conformance replay {replay}", saved)

    def _shrunk(self, lane: str, case: Case, kind: str) -> Case:
        """The smallest case found that fails in the same way."""
        deadline = time.monotonic() + SHRINK_SECONDS
        while True:
            for smaller in _subjects.optional(_subjects.module("lanes", lane), "shrink", case):
                if time.monotonic() > deadline:
                    return case
                try:
                    failure = self._alone.submit(_workers.run_case, lane, smaller).result()
                except self._alone.lost:
                    failure = CRASH
                if failure and failure[0] == kind:
                    case = smaller
                    break
            else:
                return case

    def _account(self) -> None:
        """Lists what each lane never reached, in any of its profiles."""
        last = {stream.lane: stream.suite for stream in self._streams if not stream.skip}
        for lane, suite in last.items():
            reached = {key for s in self._streams if s.lane == lane for key in s.suite.covered}
            required = _subjects.optional(_subjects.module("lanes", lane), "required")
            suite.unreached = sorted(set(required) - reached)
            if suite.unreached and self._plan.require_coverage:
                suite.fail("coverage", f"never reached: {', '.join(suite.unreached)}")
