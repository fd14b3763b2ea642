"""Schedules as JSON documents. A field has the name of the builder's argument."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tessera._report import Where
from tessera._text import refuse_newer
from tessera.schedule._arguments import choice, label, listed, malformed, shown
from tessera.schedule._builder import Role
from tessera.schedule._index import Index, as_value
from tessera.schedule._json import fields, line_of
from tessera.schedule._model import Action, Block, Layout, Node, Operand, Spec, shape_name

if TYPE_CHECKING:
    from tessera.schedule._schedule import Schedule

FORMAT = "tessera-schedule/1"
MAX_ENTRIES = 1 << 20

# The required and the optional fields of each part.
_DECLARATIONS = {
    "region": (("name", "dims", "dtype"), ("stages", "space", "layout", "align")),
    "barrier": (("name",), ("count", "stages", "unit", "arrivers", "waiters")),
    "trip": (("name", "low", "high"), ()),
}
_ACTIONS = {
    "load": (("region",), ("stage", "source", "layout", "asynchronous", "barrier", "bytes")),
    "store": (("region",), ("stage", "to", "layout", "asynchronous")),
    "compute": ((), ("reads", "writes", "stage", "instruction", "asynchronous")),
    "arrive": (("barrier",), ("stage", "bytes", "elected", "asynchronous")),
    "expect": (("barrier", "bytes"), ("stage",)),
    "wait": (("barrier",), ("stage", "parity")),
    "sync": ((), ("scope",)),
    "fence": ((), ()),
    "commit": ((), ("queue",)),
    "wait_async": ((), ("pending", "queue")),
    "loop": (("count", "actions"), ("name",)),
    "when": (("condition", "actions"), ()),
}
_LAYOUT = [field.name for field in dataclasses.fields(Layout)]


def _entries(where: Where, holder: Mapping[str, Any], key: str) -> Iterator[tuple[Where, Any]]:
    prefix = f"{where.path}.{key}" if where.path else key
    for at, entry in enumerate(listed(where, key, holder.get(key, ()), MAX_ENTRIES)):
        yield Where(where.file, line_of(entry) or where.line, path=f"{prefix}[{at}]"), entry


def _read_operand(where: Where, given: Any) -> Any:
    if not isinstance(given, Mapping):
        return given
    parts = _read_values(where, fields(where, given, ("region",), ("stage", "layout")))
    stage = as_value(where, "stage", parts["stage"]) if "stage" in parts else None
    return Operand(label(where, "region", given["region"]), stage, parts.get("layout"))


def _read_values(where: Where, given: dict[str, Any]) -> dict[str, Any]:
    if "layout" in given:
        given["layout"] = Layout(**fields(where, given["layout"], (), _LAYOUT))
    for key in given.keys() & {"region", "source", "to"}:
        given[key] = _read_operand(where, given[key])
    for key in given.keys() & {"reads", "writes"}:
        given[key] = [_read_operand(where, it) for it in listed(where, key, given[key])]
    return given


def _read_actions(schedule: "Schedule", role: Role, outer: Where, holder: Any) -> None:
    for where, entry in _entries(outer, holder, "actions"):
        if not isinstance(entry, Mapping):
            raise malformed(where, f'an action is an object with "do", not {shown(entry)}')
        kind = choice(where, '"do"', entry.get("do"), _ACTIONS)
        required, optional = _ACTIONS[kind]
        given = _read_values(where, fields(where, entry, ("do", *required), optional))
        arguments = {key: it for key, it in given.items() if key not in ("do", "actions")}
        schedule._place = where
        block = getattr(role, kind)(**arguments)
        if "actions" in required:
            with block:
                _read_actions(schedule, role, where, given)


def read(make: "type[Schedule]", document: Any, file: str | None) -> "Schedule":
    top = Where(file, line_of(document), path=None if file else "the document")
    optional = ("format", "requires", *(f"{kind}s" for kind in _DECLARATIONS))
    if isinstance(document, Mapping):
        refuse_newer(document.get("format"), FORMAT, file or "the document")
        choice(top, "format", document.get("format", FORMAT), [FORMAT])
    given = fields(top, document, ("name", "roles"), optional)
    schedule = make(label(top, "name", given["name"]))
    top = Where(file, top.line)
    for schedule._place, feature in _entries(top, given, "requires"):
        schedule.require(feature)
    for kind, shape in _DECLARATIONS.items():
        for where, entry in _entries(top, given, f"{kind}s"):
            schedule._place = where
            getattr(schedule, kind)(**_read_values(where, fields(where, entry, *shape)))
    for where, entry in _entries(top, given, "roles"):
        parts = fields(where, entry, ("name", "warps"), ("solo", "actions"))
        schedule._place = where
        role = schedule.role(parts["name"], parts["warps"], solo=parts.get("solo", False))
        _read_actions(schedule, role, where, parts)
    schedule._place = None
    return schedule


def _plain(value: Any) -> Any:
    if isinstance(value, Index):
        return str(value)
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Operand) and value.stage is None and value.layout is None:
        return value.region
    if isinstance(value, Operand | Layout):
        return _changed(value)
    return value


def _changed(part: Any) -> dict[str, Any]:
    """The fields of a dataclass that are not at their defaults."""
    values = {it: _plain(getattr(part, it.name)) for it in dataclasses.fields(part)}
    return {
        field.name: value
        for field, value in values.items()
        if field.name != "where" and value is not None and value != _plain(field.default)
    }


def _write_action(action: Action) -> dict[str, Any]:
    entry = _changed(action)
    if action.instruction:
        entry["instruction"] = shape_name(action.instruction)
    renamed = {"load": ("source", "region"), "store": ("region", "to")}.get(action.kind, ())
    for old, new in zip(("reads", "writes"), renamed, strict=False):
        if old in entry:
            entry[new] = entry.pop(old)[0]
    required, optional = _ACTIONS[action.kind]
    return {"do": action.kind} | {key: entry[key] for key in (*required, *optional) if key in entry}


def _write_body(body: Sequence[Node]) -> list[dict[str, Any]]:
    entries = []
    for node in body:
        if not isinstance(node, Block):
            entries.append(_write_action(node))
            continue
        head = {"do": "loop", "name": node.variable, "count": _plain(node.count)}
        head = head if node.variable else {"do": "when", "condition": _plain(node.count)}
        entries.append({**head, "actions": _write_body(node.body)})
    return entries


def write(spec: Spec) -> dict[str, Any]:
    roles = [
        {"name": role.name, "warps": list(role.warps)}
        | ({"solo": True} if role.solo else {})
        | {"actions": _write_body(role.body)}
        for role in spec.roles
    ]
    return {
        "format": FORMAT,
        "name": spec.name,
        "requires": [feature for feature, _ in spec.requires],
        "regions": [_changed(region) for region in spec.regions],
        "barriers": [_changed(barrier) for barrier in spec.barriers],
        "trips": [_changed(trip) for trip in spec.trips],
        "roles": roles,
    }
