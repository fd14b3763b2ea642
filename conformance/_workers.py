"""What runs in a worker, and the pools of workers: local processes or a Dask cluster."""

import contextlib
import faulthandler
import multiprocessing
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from conformance import _subjects
from conformance._case import Case
from conformance._dice import Dice
from conformance._skips import Skip
from conformance._store import BadInput

HANG_SECONDS = 900  # a worker that spends this long on one case ends itself
CONNECT_SECONDS = 30


@dataclass(frozen=True)
class Batch:
    lane: str
    profile: str
    seed: int
    indices: range

    def case(self, index: int) -> Case:
        dice = Dice(f"{self.lane}/{self.profile}/{self.seed}", index)
        case: Case = _subjects.module("lanes", self.lane).generate(dice, self.profile)
        return case


@dataclass
class Tally:
    seconds: float = 0.0
    covered: Counter[str] = field(default_factory=Counter)
    failed: dict[int, tuple[str, str]] = field(default_factory=dict)  # the kind and the message
    gaps: list[Skip] = field(default_factory=list)


class Watchdog:
    """Ends the process when any thread's case takes too long, even one that holds the GIL.

    A process has only one such timer, so it is always set for the earliest deadline.
    """

    def __init__(self, seconds: float) -> None:
        self._seconds, self._lock = seconds, threading.Lock()
        self._deadlines: dict[int, float] = {}  # by thread
        self._set_for: float | None = None

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        with self._lock:
            self._deadlines[threading.get_ident()] = time.monotonic() + self._seconds
            self._set_timer()
        try:
            yield
        finally:
            with self._lock:
                del self._deadlines[threading.get_ident()]
                self._set_timer()

    def _set_timer(self) -> None:
        earliest = min(self._deadlines.values(), default=None)
        if earliest == self._set_for:  # setting it again and again would keep it from going off
            return
        self._set_for = earliest
        if earliest is None:
            faulthandler.cancel_dump_traceback_later()
        else:
            left = max(earliest - time.monotonic(), 0.001)
            faulthandler.dump_traceback_later(left, exit=True, file=2)


_WATCHDOG = Watchdog(HANG_SECONDS)


def run_batch(batch: Batch) -> Tally:
    """A worker on another machine has peers and a CPU of its own, so it says what it lacks."""
    if skip := _subjects.obstacle("lanes", batch.lane):
        raise BadInput(f"a worker cannot run the lane {batch.lane}: {skip}")
    lane, start = _subjects.module("lanes", batch.lane), time.monotonic()
    tally = Tally(gaps=list(_subjects.optional(lane, "gaps")))
    for index in batch.indices:
        try:
            with _WATCHDOG.watching():
                tally.covered.update(_subjects.checked(lane, batch.case(index)))
        except Exception as error:
            tally.failed[index] = type(error).__name__, _subjects.describe(error)
    tally.seconds = time.monotonic() - start
    return tally


def run_case(lane: str, case: Case) -> tuple[str, str] | None:
    """The kind and the message of the case's failure, if it fails."""
    try:
        with _WATCHDOG.watching():
            _subjects.checked(_subjects.module("lanes", lane), case)
    except Exception as error:
        return type(error).__name__, _subjects.describe(error)
    return None


def _end_with_parent() -> None:
    """A killed run leaves no worker behind."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class LocalPool:
    """Worker processes. When one dies, the futures in flight raise `lost`, and new ones start."""

    lost: type[BaseException] = BrokenExecutor

    def __init__(self, workers: int | None = None) -> None:
        self.width = workers or len(os.sched_getaffinity(0))
        self._executor = self._start()

    def _start(self) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(
            self.width, multiprocessing.get_context("spawn"), _end_with_parent
        )

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        try:
            return self._executor.submit(function, *arguments)
        except BrokenExecutor:
            self._executor = self._start()
            return self._executor.submit(function, *arguments)

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)


class Cluster:
    """A Dask cluster whose workers can import this package. Dask reruns a lost worker's tasks."""

    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise BadInput("--scheduler needs: pip install 'tessera-runtime[cluster]'") from None
        try:
            self._client = distributed.Client(address, timeout=CONNECT_SECONDS)
        except (OSError, ValueError) as error:
            raise BadInput(f"no Dask scheduler answers at {address}: {error}") from None
        self._executor = self._client.get_executor(pure=False)
        self.lost: type[BaseException] = distributed.KilledWorker

    @property
    def width(self) -> int:
        return max(sum(self._client.nthreads().values()), 1)

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        future: Future[Any] = self._executor.submit(function, *arguments)
        return future

    def close(self) -> None:
        self._client.close()
