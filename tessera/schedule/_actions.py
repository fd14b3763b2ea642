"""What a role can do. Each row is a method of `Role`, and a value of a document's "do"."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from tessera._versions import Versions

VERSIONS = Versions("tessera-schedule", (1, 2))

# "access" reads or writes regions, "signal" adds to a barrier's phase, "group" closes or awaits
# groups of asynchronous accesses, "end" gives up a barrier, and "control" holds other actions.
Family: TypeAlias = Literal["access", "signal", "wait", "sync", "fence", "group", "end", "control"]


@dataclass(frozen=True)
class ActionKind:
    family: Family
    required: tuple[str, ...] = ()  # the method's arguments, which are a document's fields
    optional: tuple[str, ...] = ()
    deed: str = ""  # what a finding says that the role does; an access lists its regions instead
    # Where it has one operand to read and one to write, the field that holds each.
    operand_fields: Mapping[str, str] = field(default_factory=dict)
    since: int = 1  # the version that brought it
    added: Mapping[str, int] = field(default_factory=dict)  # fields of later versions, with each

    @property
    def fields(self) -> tuple[str, ...]:
        return (*self.required, *self.optional)


ACTIONS = {
    "load": ActionKind(
        "access",
        required=("region",),
        optional=(
            "stage",
            "source",
            "layout",
            "asynchronous",
            "barrier",
            "bytes",
            "blocks",
            "pair",
        ),
        operand_fields={"reads": "source", "writes": "region"},
        added={"blocks": 2, "pair": 2},
    ),
    "store": ActionKind(
        "access",
        required=("region",),
        optional=("stage", "to", "layout", "asynchronous"),
        operand_fields={"reads": "region", "writes": "to"},
    ),
    "compute": ActionKind(
        "access",
        optional=("reads", "writes", "stage", "instruction", "asynchronous", "pair"),
        added={"pair": 2},
    ),
    "arrive": ActionKind(
        "signal",
        required=("barrier",),
        optional=("stage", "bytes", "elected", "asynchronous", "blocks", "count"),
        deed="arrives on {barrier}",
        added={"blocks": 2, "count": 2},
    ),
    "tensor_commit": ActionKind(
        "signal",
        required=("barrier",),
        optional=("stage", "blocks"),
        deed="commits to {barrier}",
        since=2,
    ),
    "expect": ActionKind(
        "signal",
        required=("barrier", "bytes"),
        optional=("stage",),
        deed="expects {number} bytes on {barrier}",
    ),
    "wait": ActionKind(
        "wait", required=("barrier",), optional=("stage", "parity"), deed="waits on {barrier}"
    ),
    "invalidate": ActionKind(
        "end", required=("barrier",), optional=("stage",), deed="invalidates {barrier}", since=2
    ),
    "sync": ActionKind(
        "sync", optional=("scope", "name"), deed="waits at {barrier}", added={"name": 2}
    ),
    "fence": ActionKind("fence", optional=("space",), deed="fences", added={"space": 2}),
    "tensor_fence": ActionKind("fence", required=("side",), deed="fences tensor memory", since=2),
    "commit": ActionKind("group", optional=("queue",), deed="commits"),
    "wait_async": ActionKind("group", optional=("pending", "queue"), deed="waits for its own work"),
    "loop": ActionKind("control", required=("count", "actions"), optional=("name",)),
    "when": ActionKind("control", required=("condition", "actions")),
}

# The values of a field that came later than the field, with their versions.
LATER_VALUES = {
    "space": {"tensor": 2},
    "scope": {"cluster": 2},
    "queue": {"tensor_load": 2, "tensor_store": 2},
}


def kinds_of(family: Family) -> tuple[str, ...]:
    return tuple(name for name, kind in ACTIONS.items() if kind.family == family)
