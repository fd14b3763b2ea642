"""Writes Chrome's trace events, which Perfetto opens. Times are in microseconds."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

TraceEvent: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Track:
    """A process, or one of its threads. Its methods make the events that lie on it."""

    process: int
    thread: int | None = None

    def process_name(self, name: str) -> TraceEvent:
        return self._event("M", "process_name", {"name": name})

    def thread_name(self, name: str) -> TraceEvent:
        return self._event("M", "thread_name", {"name": name})

    def span(
        self, name: str, category: str, start: float, duration: float, **details: object
    ) -> TraceEvent:
        return self._event("X", name, details, cat=category, ts=start, dur=duration)

    def instant(self, name: str, category: str, time: float) -> TraceEvent:
        return self._event("i", name, {}, cat=category, ts=time, s="t")

    def counter(self, name: str, time: float, **levels: float) -> TraceEvent:
        return self._event("C", name, levels, ts=time)

    def _event(
        self, phase: str, name: str, arguments: Mapping[str, object], **fields: object
    ) -> TraceEvent:
        event = {"ph": phase, "name": name, **fields, "pid": self.process}
        if self.thread is not None:
            event["tid"] = self.thread
        if arguments:
            event["args"] = arguments
        return event


def trace(
    events: Iterable[TraceEvent], about: Mapping[str, object], display_unit: str | None = None
) -> bytes:
    """The file. `about` describes the whole trace, and `display_unit` is "ms" or "ns"."""
    document: dict[str, object] = {"traceEvents": list(events)}
    if display_unit:
        document["displayTimeUnit"] = display_unit
    document["otherData"] = about
    return json.dumps(document, separators=(",", ":")).encode()
