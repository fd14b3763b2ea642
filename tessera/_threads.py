"""Calls of the engine that Ctrl-C stops, and locks that survive a fork."""

import _thread
import contextlib
import os
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

_Result = TypeVar("_Result")
_POLL_SECONDS = 0.05  # a signal that goes to another thread wakes nobody


def interruptibly(work: Callable[[], _Result], cancel: Any) -> _Result:
    """Calls `work`, which reads the flag `cancel`, and sets that if a signal's handler raises.

    Python handles a signal only on the main thread and between calls, so that thread waits while
    another works. The flag is clear again afterwards.
    """
    if threading.current_thread() is not threading.main_thread():
        return work()
    results: list[_Result] = []
    failures: list[BaseException] = []
    # Whichever thread takes `claim` decides whether the work begins.
    claim, running = _thread.allocate_lock(), _thread.allocate_lock()

    def perform() -> None:
        if claim.acquire(blocking=False):
            try:
                results.append(work())
            except BaseException as failure:
                failures.append(failure)
            running.release()

    running.acquire()
    try:
        try:
            _thread.start_new_thread(perform, ())
        except RuntimeError:  # there is no thread to be had, or the interpreter is ending
            return work()
        while not running.acquire(timeout=_POLL_SECONDS):
            pass
    finally:
        if not claim.acquire(blocking=False):
            cancel[0] = 1
            while not results and not failures:  # it uses memory that our callers own
                with contextlib.suppress(BaseException):
                    running.acquire(timeout=_POLL_SECONDS)
            cancel[0] = 0
    if failures:
        raise failures.pop()
    return results.pop()


class _Locked(Protocol):
    _lock: Any


# By kind of lock and identity, since an owner need not be hashable.
_OWNERS = weakref.WeakValueDictionary[tuple[Callable[[], Any], int], _Locked]()


def new_lock(owner: _Locked, kind: Callable[[], Any] = threading.Lock) -> Any:
    """A lock for `owner._lock`. The child of a fork gets a fresh one, as its holder may be gone."""
    _OWNERS[kind, id(owner)] = owner
    return kind()


def _renew_locks() -> None:
    for (kind, _), owner in _OWNERS.items():
        owner._lock = kind()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_renew_locks)
