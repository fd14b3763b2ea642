"""What tessera.schedule refuses, beside twins that just pass."""

import functools
import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from conformance import Fixture, scratch
from tessera.schedule import Schedule, Target

SOURCES = ("tessera/schedule/*.py",)
UNREACHED = {"no rule says": "every family of actions has its rule"}

_BAD = "schedule_malformed"
_REGION = {"name": "a", "dims": [8, 8], "dtype": "f16"}
_LOAD = {"do": "load", "region": "a"}
_ORIGIN = {"compiler": "Triton", "target": "sm_80", "covers": "any arguments", "launches": [""]}


def _schedule(*actions: Any, **parts: Any) -> Schedule:
    role = {"name": "all", "warps": [0], "actions": [_LOAD, *actions]}
    document = {"name": "s", "regions": [_REGION], "barriers": [{"name": "b"}], "roles": [role]}
    return Schedule.from_dict(document | parts)


def _region(**fields: Any) -> Schedule:
    return _schedule(regions=[_REGION | fields])


def _roles(count: int) -> Schedule:
    return _schedule(roles=[{"name": f"r{at}", "warps": [at]} for at in range(count)])


def _nested(depth: int) -> Schedule:
    action: dict[str, Any] = {"do": "sync"}
    for _ in range(depth):
        action = {"do": "loop", "count": 1, "actions": [action]}
    return _schedule(action)


def _expecting(amount: str) -> object:
    expect = {"do": "expect", "barrier": "b", "bytes": amount}
    return _schedule({"do": "loop", "name": "k", "count": 1, "actions": [expect]}).verify("sm_90a")


def _sum_of(terms: int) -> object:
    return functools.reduce(operator.add, [Schedule("s").trip("n", 1, 2)] * terms)


def _loop_without_with() -> None:
    role = Schedule("s").role("all", [0])
    role.loop(4)
    role.sync()


def _file(text: str, load: Callable[[Any], object] = Schedule.load) -> object:
    with scratch("schedule.json") as path:
        path.write_text(text, "utf-8")
        return load(path)


def _draw(name: str) -> None:
    with scratch(name) as path:
        _schedule().draw(path, "portable")


def _untyped(call: Callable[..., object], *arguments: object, **named: object) -> object:
    return call(*arguments, **named)


def _part(start: int, size: int = 4) -> object:
    part = {"region": "a", "parts": [{"start": start, "size": size}]}
    return _schedule({"do": "store", "region": part}).verify("portable")


def _shredded(rows: int) -> object:
    """A part along the dense axis of a region that shares memory is one piece for each row."""
    s = Schedule("s")
    host = s.region("host", (rows, 2), "i8", space="global")
    guest = s.region("guest", (rows, 2), "i8", space="global", within=host)
    s.role("all", [0]).compute(reads=[host, guest.part(0, 1, axis=1)])
    return s.verify("portable")


def _arriving_in(blocks: object) -> object:
    arrive = {"do": "arrive", "barrier": "b", "blocks": blocks}
    return _schedule(arrive, cluster={"blocks": 2}).verify("sm_90")


def _two_clusters() -> None:
    s = Schedule("s")
    s.cluster(2)
    s.cluster(2, "other")


_LONG = {"do": "loop", "count": 5000, "actions": [{"do": "sync"}, _LOAD]}
_ATTEMPTS: dict[str, tuple[str | None, Callable[[], object]]] = {
    "no_stages": (_BAD, partial(_region, stages=0)),
    "one_stage": (None, partial(_region, stages=1)),
    "solo_as_a_number": (_BAD, lambda: _schedule(roles=[{"name": "r", "warps": [], "solo": 1}])),
    "name_too_long": (_BAD, partial(_region, name="a" * 257)),
    "longest_name": (None, partial(_region, name="a" * 256)),
    "unknown_type": (_BAD, partial(_region, dtype="f12")),
    "dims_as_text": (_BAD, partial(_region, dims="8x8")),
    "too_many_warps_listed": (_BAD, lambda: Schedule("s").role("r", range(4097))),
    "most_warps_listed": (None, lambda: Schedule("s").role("r", range(4096))),
    "odd_alignment": (_BAD, partial(_region, align=24)),
    "too_many_roles": (_BAD, partial(_roles, 1025)),
    "most_roles": (None, partial(_roles, 1024)),
    "layout_as_text": (_BAD, lambda: _untyped(Schedule("s").region, **_REGION, layout="row")),
    "keyword_as_a_variable": (_BAD, lambda: Schedule("s").trip("in", 1, 2)),
    "instruction_without_k": (_BAD, partial(_schedule, {"do": "compute", "instruction": "m8n8"})),
    "loop_without_with": (_BAD, _loop_without_with),
    "nested_too_deep": (_BAD, partial(_nested, 33)),
    "deepest_nest": (None, partial(_nested, 32)),
    "bytes_without_a_barrier": (_BAD, partial(_schedule, _LOAD | {"bytes": 128})),
    "elected_and_asynchronous": (
        _BAD,
        partial(_schedule, {"do": "arrive", "barrier": "b", "elected": True, "asynchronous": True}),
    ),
    "offset_in_nothing": (_BAD, partial(_region, offset=16)),
    "part_past_the_end": (_BAD, partial(_part, 5)),
    "last_part": (None, partial(_part, 4)),
    "too_many_pieces": (_BAD, partial(_shredded, 2**20 + 1)),
    "a_few_pieces": (None, partial(_shredded, 64)),
    "multicast_without_a_barrier": (_BAD, partial(_schedule, _LOAD | {"blocks": [0]})),
    "no_blocks": (_BAD, partial(_arriving_in, [])),
    "block_outside_the_cluster": (_BAD, partial(_arriving_in, "rank + 1")),
    "last_block": (None, partial(_arriving_in, 1)),
    "cluster_too_large": (_BAD, partial(_schedule, cluster={"blocks": 17})),
    "largest_cluster": (None, partial(_schedule, cluster={"blocks": 16})),
    "two_clusters": (_BAD, _two_clusters),
    "cluster_in_the_first_format": (
        _BAD,
        partial(_schedule, cluster={"blocks": 2}, format="tessera-schedule/1"),
    ),
    "action_as_text": (_BAD, partial(_schedule, "sync")),
    "trip_in_an_if": (_BAD, lambda: bool(Schedule("s").trip("n", 1, 2))),
    "too_many_terms": (_BAD, partial(_sum_of, 65)),
    "most_terms": (None, partial(_sum_of, 64)),
    "call_in_an_expression": (_BAD, partial(_schedule, _LOAD | {"stage": "max(k, 1)"})),
    "negative_bytes": (_BAD, partial(_expecting, "k - 1")),
    "too_many_bytes": (_BAD, partial(_expecting, f"k + {2**32 + 1}")),
    "most_bytes": (None, partial(_expecting, f"k + {2**32}")),
    "division_by_zero": (_BAD, partial(_expecting, "1 // k")),
    "field_twice": (_BAD, partial(_file, '{"name": "a", "name": "b"}')),
    "cut_file": (_BAD, partial(_file, '{"name": ')),
    "bottomless_file": (_BAD, partial(_file, "[" * 100_000)),
    "list_as_a_schedule": (_BAD, partial(_file, "[]")),
    "misspelt_field": (_BAD, partial(_region, stage=2)),
    "missing_field": (_BAD, partial(_file, '{"name": "s"}')),
    "newer_format": ("newer_version", partial(_schedule, format="tessera-schedule/3")),
    "instructions_as_a_list": (
        _BAD,
        partial(_file, '{"name": "t", "shared_bytes": 1, "instructions": []}', Target.load),
    ),
    "unknown_target": ("unknown_target", lambda: _schedule().verify("sm_9")),
    "lowering_a_race": ("schedule_faulty", lambda: _schedule(_LOAD).lower("portable")),
    "lowering_unproved": ("budget_exhausted", lambda: _schedule(_LONG).lower("portable", budget=9)),
    "origin": (None, partial(_schedule, origin=_ORIGIN)),
    "origin_of_numbers": (_BAD, partial(_schedule, origin=_ORIGIN | {"covers": 1})),
    "origin_in_version_1": (_BAD, partial(_schedule, origin=_ORIGIN, format="tessera-schedule/1")),
    "lowering_a_kernel": ("invalid_argument", lambda: _schedule(origin=_ORIGIN).lower("sm_80")),
    "lowering_proved": (None, lambda: _schedule(_LONG).lower("portable")),
    "picture_as_gif": ("invalid_argument", partial(_draw, "s.gif")),
    "picture_as_svg": (None, partial(_draw, "s.svg")),
}


def build() -> Iterator[Fixture]:
    for name, (code, attempt) in _ATTEMPTS.items():
        yield Fixture(name, code, attempt)
