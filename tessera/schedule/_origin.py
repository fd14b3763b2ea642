"""What a schedule knows of the compiled kernel that it was read from."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from tessera._report import Finding, Where
from tessera.schedule._arguments import flag, listed, malformed, shown, whole
from tessera.schedule._fields import fields

LAUNCH = "launch"  # the trip that says which of the launches runs
MAX_LAUNCHES = 4096
GAP = "not_covered"


@dataclass(frozen=True)
class Origin:
    """A *launch* is one way through the kernel. It stands for all arguments that go that way."""

    compiler: str
    target: str
    covers: str  # the arguments and the grids
    launches: tuple[str, ...]  # for each value of the trip, the least arguments that lead to it
    findings: tuple[Finding, ...] = ()  # that showed while the kernel was read
    notes: tuple[Finding, ...] = ()
    # The compiler manages the buffers, and may read ahead in one and then drop what it has read.
    reads_ahead: bool = False

    @property
    def gaps(self) -> list[Finding]:
        """With any of these there is no proof."""
        return [it for it in self.notes if it.code == GAP]


def _text(where: Where, what: str, value: Any) -> str:
    if not isinstance(value, str):
        raise malformed(where, f"{what} must be text, not {shown(value)}")
    return value


def write_place(place: Where) -> dict[str, Any]:
    return {key: it for key, it in asdict(place).items() if it is not None}


def read_place(where: Where, given: Any) -> Where:
    parts = fields(where, given, (), ("file", "line", "column", "path"))
    checks: Mapping[str, Any] = {"file": _text, "line": whole, "column": whole, "path": _text}
    return replace(Where(), **{key: checks[key](where, key, it) for key, it in parts.items()})


def write_origin(origin: Origin) -> dict[str, Any]:
    remarks = {
        key: [{"code": it.code, "message": it.message, "at": write_place(it.where)} for it in own]
        for key, own in (("findings", origin.findings), ("notes", origin.notes))
    }
    return asdict(origin) | {"launches": list(origin.launches)} | remarks


def _read_remarks(where: Where, what: str, given: Any) -> Iterator[Finding]:
    for entry in listed(where, what, given):
        parts = fields(where, entry, ("code", "message"), ("at",))
        code, message = (_text(where, key, parts[key]) for key in ("code", "message"))
        yield Finding(code, message, read_place(where, parts.get("at", {})))


def read_origin(where: Where, given: Any) -> Origin:
    optional = "findings", "notes", "reads_ahead"
    parts = fields(where, given, ("compiler", "target", "covers", "launches"), optional)
    launches = listed(where, "launches", parts["launches"], MAX_LAUNCHES)
    return Origin(
        _text(where, "compiler", parts["compiler"]),
        _text(where, "target", parts["target"]),
        _text(where, "covers", parts["covers"]),
        tuple(_text(where, "a launch", it) for it in launches),
        tuple(_read_remarks(where, "findings", parts.get("findings", ()))),
        tuple(_read_remarks(where, "notes", parts.get("notes", ()))),
        flag(where, "reads_ahead", parts.get("reads_ahead", False)),
    )
