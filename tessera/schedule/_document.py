"""Schedules as JSON documents. A field has the name of the builder's argument."""

import dataclasses
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from tessera._json import line_of
from tessera._report import Where
from tessera.schedule._actions import ACTIONS, LATER_VALUES, VERSIONS
from tessera.schedule._arguments import choice, label, listed, malformed, shown
from tessera.schedule._builder import Role
from tessera.schedule._declarations import Declarations
from tessera.schedule._fields import fields, version_of
from tessera.schedule._index import Index
from tessera.schedule._model import (
    Barrier,
    ControlBlock,
    Layout,
    Part,
    Region,
    RegionOperand,
    RoleAction,
    Spec,
    Statement,
    shape_name,
    walk,
)
from tessera.schedule._operands import optional
from tessera.schedule._origin import read_origin, read_place, write_origin, write_place

Declared = TypeVar("Declared", bound=Declarations)
MAX_ENTRIES = 1 << 20

# The required and the optional fields of each part.
_DECLARATIONS = {
    "region": (
        ("name", "dims", "dtype"),
        ("stages", "space", "layout", "align", "within", "offset"),
    ),
    "barrier": (("name",), ("count", "stages", "unit", "arrivers", "waiters")),
    "trip": (("name", "low", "high"), ()),
}
_LAYOUT = [field.name for field in dataclasses.fields(Layout)]


def _entries(where: Where, holder: Mapping[str, Any], key: str) -> Iterator[tuple[Where, Any]]:
    prefix = f"{where.path}.{key}" if where.path else key
    for at, entry in enumerate(listed(where, key, holder.get(key, ()), MAX_ENTRIES)):
        yield Where(where.file, line_of(entry) or where.line, path=f"{prefix}[{at}]"), entry


def _read_layout(where: Where, given: Any) -> Layout:
    return Layout(**fields(where, given, (), _LAYOUT))


def _read_operand(where: Where, given: Any) -> Any:
    if not isinstance(given, Mapping):
        return given
    given = fields(where, given, ("region",), ("stage", "layout", "parts", "block"))
    parts = (
        Part.checked(where, **fields(where, it, ("start", "size"), ("axis",)))
        for it in listed(where, "parts", given.get("parts", ()))
    )
    return RegionOperand(
        label(where, "region", given["region"]),
        optional(where, "stage", given.get("stage")),
        _read_layout(where, given["layout"]) if "layout" in given else None,
        tuple(parts),
        optional(where, "block", given.get("block")),
    )


def _read_values(where: Where, given: dict[str, Any]) -> dict[str, Any]:
    if "layout" in given:
        given["layout"] = _read_layout(where, given["layout"])
    for key in given.keys() & {"region", "source", "to"}:
        given[key] = _read_operand(where, given[key])
    for key in given.keys() & {"reads", "writes"}:
        given[key] = [_read_operand(where, it) for it in listed(where, key, given[key])]
    return given


def _is_given(value: object) -> bool:
    return value is not None and value is not False


def _since(part: Region | Statement) -> int:
    """The oldest version that holds a region or an action."""
    versions = [known.get(getattr(part, name, ""), 1) for name, known in LATER_VALUES.items()]
    if isinstance(part, Region):
        return max(*versions, 2 if part.within else 1)
    kind = ACTIONS[part.kind]
    versions += [it for name, it in kind.added.items() if _is_given(getattr(part, name))]
    if isinstance(part, RoleAction):
        versions += [2 for it in part.operands if it.parts or it.block is not None]
    return max(kind.since, *versions)


def _versions(spec: Spec) -> Iterator[tuple[Where, int]]:
    if spec.cluster:
        yield spec.cluster.where, 2
    if spec.origin:
        yield Where(path="origin"), 2
    yield from ((it.where, _since(it)) for it in spec.regions)
    yield from ((it.where, _since(it)) for role in spec.roles for it, _ in walk(role.body))


def _placed(schedule: Declarations, where: Where, entry: Any) -> Any:
    """The entry without its "at", with which a compiled kernel's part names its source."""
    schedule._place = where
    if not (schedule._spec.origin and isinstance(entry, Mapping) and "at" in entry):
        return entry
    schedule._place = read_place(where, entry["at"])
    return {key: it for key, it in entry.items() if key != "at"}


def _read_actions(
    schedule: Declarations, role: Role, outer: Where, holder: Any, known: Collection[str]
) -> None:
    for where, entry in _entries(outer, holder, "actions"):
        if not isinstance(entry, Mapping):
            raise malformed(where, f'an action is an object with "do", not {shown(entry)}')
        name = choice(where, '"do"', entry.get("do"), known)
        kind, entry = ACTIONS[name], _placed(schedule, where, entry)
        given = _read_values(where, fields(where, entry, ("do", *kind.required), kind.optional))
        arguments = {key: it for key, it in given.items() if key not in ("do", "actions")}
        block = getattr(role, name)(**arguments)
        if kind.family == "control":
            with block:
                _read_actions(schedule, role, where, given, known)


def read(make: Callable[[str], Declared], document: Any, file: str | None) -> Declared:
    top = Where(file, line_of(document), path=None if file else "the document")
    others = ("format", "requires", "cluster", "origin", *(f"{kind}s" for kind in _DECLARATIONS))
    version = version_of(top, document)
    known = [name for name, kind in ACTIONS.items() if kind.since <= version]
    given = fields(top, document, ("name", "roles"), others)
    schedule = make(label(top, "name", given["name"]))
    top = Where(file, top.line)
    if "origin" in given:
        where = Where(file, line_of(given["origin"]) or top.line, path="origin")
        schedule._spec.origin = read_origin(where, given["origin"])
    for where, feature in _entries(top, given, "requires"):
        schedule._place = where
        schedule.require(feature)
    if "cluster" in given:
        where = Where(file, line_of(given["cluster"]) or top.line, path="cluster")
        schedule._place = where
        schedule.cluster(**fields(where, given["cluster"], ("blocks",), ("name",)))
    for kind, shape in _DECLARATIONS.items():
        for where, entry in _entries(top, given, f"{kind}s"):
            parts = fields(where, _placed(schedule, where, entry), *shape)
            getattr(schedule, kind)(**_read_values(where, parts))
    for where, entry in _entries(top, given, "roles"):
        parts = fields(where, entry, ("name", "warps"), ("solo", "actions"))
        schedule._place = where
        role = schedule.role(parts["name"], parts["warps"], solo=parts.get("solo", False))
        _read_actions(schedule, role, where, parts, known)
    schedule._place = None
    for where, since in _versions(schedule._spec):
        if since > version:
            needed = VERSIONS.oldest_holding([since])
            raise malformed(where, f'this needs "format": "{needed}"')
    return schedule


def _plain(value: Any) -> Any:
    if isinstance(value, Index):
        return str(value)
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    if isinstance(value, RegionOperand):
        entry = _changed(value)
        return entry if len(entry) > 1 else value.region
    if isinstance(value, Layout | Part):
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


def _write_action(action: RoleAction) -> dict[str, Any]:
    entry = _changed(action)
    if action.instruction:
        entry["instruction"] = shape_name(action.instruction)
    kind = ACTIONS[action.kind]
    for operands, name in kind.operand_fields.items():
        if operands in entry:
            entry[name] = entry.pop(operands)[0]
    return {"do": action.kind} | {name: entry[name] for name in kind.fields if name in entry}


def _source(spec: Spec, part: Region | Barrier | RoleAction) -> dict[str, Any]:
    return {"at": write_place(part.where)} if spec.origin else {}


def _write_body(spec: Spec, body: Sequence[Statement]) -> list[dict[str, Any]]:
    entries = []
    for node in body:
        if not isinstance(node, ControlBlock):
            entries.append(_write_action(node) | _source(spec, node))
            continue
        if node.variable:
            head = {"name": node.variable, "count": _plain(node.count)}
        else:
            head = {"condition": _plain(node.count)}
        entries.append({"do": node.kind, **head, "actions": _write_body(spec, node.body)})
    return entries


def write(spec: Spec) -> dict[str, Any]:
    roles = [
        {"name": role.name, "warps": list(role.warps)}
        | ({"solo": True} if role.solo else {})
        | {"actions": _write_body(spec, role.body)}
        for role in spec.roles
    ]
    return {
        "format": VERSIONS.oldest_holding(since for _, since in _versions(spec)),
        "name": spec.name,
        "requires": [feature for feature, _ in spec.requires],
        **({"cluster": _changed(spec.cluster)} if spec.cluster else {}),
        **({"origin": write_origin(spec.origin)} if spec.origin else {}),
        "regions": [_changed(region) | _source(spec, region) for region in spec.regions],
        "barriers": [_changed(barrier) | _source(spec, barrier) for barrier in spec.barriers],
        "trips": [_changed(trip) for trip in spec.trips],
        "roles": roles,
    }
