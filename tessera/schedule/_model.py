"""What a schedule is made of. Parts name each other by name, which the verifier resolves."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias, TypeVar

from tessera._report import Where
from tessera.schedule._actions import ACTIONS, Family, kinds_of
from tessera.schedule._arguments import MAX_NUMBER, listed, whole
from tessera.schedule._index import Expression, as_value, names_in
from tessera.schedule._origin import Origin

_Result = TypeVar("_Result")

MAX_RANK = 8
SPACES = ("shared", "register", "global", "tensor")
UNITS = ("roles", "warps", "threads")
QUEUES = (*kinds_of("access"), "tensor_load", "tensor_store")  # each has its own groups
DTYPE_BYTES = {
    "f64": 8,
    "f32": 4,
    "tf32": 4,
    "f16": 2,
    "bf16": 2,
    "e4m3": 1,
    "e5m2": 1,
    **{f"{sign}{bits}": bits // 8 for sign in "iu" for bits in (8, 16, 32, 64)},
}
DTYPE_ALIASES = {
    **{f"{long}{bits}": f"f{bits}" for long in ("fp", "float") for bits in (16, 32, 64)},
    **{f"{long}{bits}": f"{long[0]}{bits}" for long in ("int", "uint") for bits in (8, 16, 32, 64)},
    "bfloat16": "bf16",
}


@dataclass(frozen=True)
class Layout:
    """Where one stage's elements lie. A row runs along the dimension with the least stride."""

    offset: int = 0  # bytes
    strides: Sequence[int] | None = None  # elements; by default row-major, padding included
    padding: int = 0  # elements after each row
    swizzle: int | None = None  # the period of an XOR swizzle, in elements of a row

    def _checked(self, where: Where) -> "Layout":
        strides = self.strides
        if strides is not None:
            given = listed(where, "strides", strides, MAX_RANK)
            strides = tuple(whole(where, "a stride", it, -MAX_NUMBER) for it in given)
        return Layout(
            whole(where, "offset", self.offset),
            strides,
            whole(where, "padding", self.padding),
            None if self.swizzle is None else whole(where, "swizzle", self.swizzle),
        )


@dataclass(frozen=True, eq=False)
class Part:
    """So many elements along one axis of a stage."""

    start: Expression
    size: int
    axis: int = 0

    @classmethod
    def checked(cls, where: Where, start: object, size: object, axis: object = 0) -> "Part":
        return cls(
            as_value(where, "start", start),
            whole(where, "size", size, 1),
            whole(where, "axis", axis, 0, MAX_RANK - 1),
        )


@dataclass(frozen=True, eq=False)
class RegionOperand:
    region: str
    stage: Expression | None = None  # None: the action's
    layout: Layout | None = None
    parts: tuple[Part, ...] = ()  # each is cut from the one before
    block: Expression | None = None  # of the cluster; None: the role's own

    def part(self, start: Expression, size: int, axis: int = 0) -> "RegionOperand":
        """Only `size` elements along `axis`, from `start` on."""
        return replace(self, parts=(*self.parts, Part.checked(Where.caller(), start, size, axis)))

    def on(self, block: Expression) -> "RegionOperand":
        """The same memory of another block of the cluster."""
        return replace(self, block=as_value(Where.caller(), "block", block))

    def dims_in(self, region: "Region") -> tuple[int, ...]:
        sizes = {part.axis: part.size for part in self.parts}
        return tuple(sizes.get(axis, dim) for axis, dim in enumerate(region.dims))


@dataclass(frozen=True, eq=False)
class Region:
    name: str
    dims: tuple[int, ...]
    dtype: str
    stages: int
    space: str
    layout: Layout | None
    align: int
    where: Where
    within: str | None = None  # the region whose memory it shares
    offset: int = 0  # there: in bytes, or in columns of tensor memory

    @property
    def nbytes(self) -> int:
        """The data of one stage, without padding: what a bulk copy counts."""
        return math.prod(self.dims) * DTYPE_BYTES[self.dtype]

    def at(self, stage: Expression | None = None, layout: Layout | None = None) -> RegionOperand:
        """The region as an operand with a stage or a layout of its own."""
        stage = None if stage is None else as_value(Where.caller(), "stage", stage)
        return RegionOperand(self.name, stage, layout)

    def part(self, start: Expression, size: int, axis: int = 0) -> RegionOperand:
        """Only `size` elements along `axis`, from `start` on."""
        return self.at().part(start, size, axis)

    def on(self, block: Expression) -> RegionOperand:
        """The region in another block of the cluster."""
        return self.at().on(block)


@dataclass(frozen=True, eq=False)
class Barrier:
    name: str
    count: int
    stages: int
    unit: str
    arrivers: tuple[str, ...] | None
    waiters: tuple[str, ...] | None
    where: Where


@dataclass(frozen=True)
class Cluster:
    name: str  # of the variable that tells a block its rank
    blocks: int
    where: Where


@dataclass(frozen=True)
class TripRange:
    name: str
    low: int
    high: int
    where: Where

    def counts_within(self, distance: int) -> range:
        """Those that are at most so far above the least."""
        return range(self.low, min(self.low + distance, self.high) + 1)


@dataclass(frozen=True, eq=False)
class RoleAction:
    kind: str  # its row of ACTIONS
    where: Where
    stage: Expression = 0
    reads: tuple[RegionOperand, ...] = ()
    writes: tuple[RegionOperand, ...] = ()
    barrier: str | None = None
    bytes: Expression | None = None
    parity: Expression | None = None
    instruction: tuple[int, int, int] | None = None  # m, n, k
    asynchronous: bool = False
    elected: bool = False
    pending: Expression | None = None
    queue: str | None = None
    scope: str = "block"
    blocks: tuple[Expression, ...] | None = None  # those of the cluster that it goes to
    pair: bool = False  # it works for both blocks of a pair
    name: str | None = None  # of a sync
    space: str | None = None  # that a proxy fence is limited to
    side: str | None = None  # of a hand-off, where a tensor fence stands
    count: int | None = None  # of an arrival that does not count as the usual one

    @functools.cached_property
    def family(self) -> Family:
        return ACTIONS[self.kind].family

    @functools.cached_property
    def operands(self) -> tuple[RegionOperand, ...]:
        return self.reads + self.writes

    @functools.cached_property
    def variables(self) -> tuple[str, ...]:
        return tuple({name: None for value in values_in(self) for name in names_in(value)})

    @functools.cached_property
    def reaches_out(self) -> bool:
        """It may touch another block of the cluster."""
        named = self.blocks is not None or any(it.block is not None for it in self.operands)
        return named or self.pair

    def arrivals(self, role: "RoleSpec", unit: str, lanes: int) -> int:
        """What a signal takes off its barrier's count."""
        if self.kind == "expect":
            return 0
        if self.count is not None:
            return self.count
        return 1 if self.elected else role.weight(unit, lanes)

    def stage_of(self, operand: RegionOperand) -> Expression:
        return self.stage if operand.stage is None else operand.stage


@dataclass(frozen=True, eq=False)
class ControlBlock:
    """A loop, or without a variable a condition: its body runs once if `count` is not 0."""

    count: Expression
    variable: str | None
    where: Where
    body: list["Statement"] = field(default_factory=list)

    @property
    def kind(self) -> str:
        return "loop" if self.variable else "when"


Statement: TypeAlias = RoleAction | ControlBlock


@dataclass(frozen=True, eq=False)
class RoleSpec:
    name: str
    warps: tuple[int, ...]
    solo: bool  # one thread runs it
    where: Where
    body: list[Statement] = field(default_factory=list)
    block: int = 0  # each block of a cluster has its own copy of a role, once it is unrolled

    def weight(self, unit: str, lanes: int) -> int:
        """What an arrival of the whole role counts for."""
        if unit == "roles" or self.solo:
            return 1
        return max(1, len(self.warps)) * (lanes if unit == "threads" else 1)


@dataclass(frozen=True)
class Traits:
    """What a target says about the meaning of a matrix instruction."""

    has_wgmma: bool = True  # without it, a shape of 64 rows is a warp's like any other
    row_alignment: int = 1


def once(work_out: Callable[["Spec"], _Result]) -> Callable[["Spec"], _Result]:
    """A finished spec keeps the result, and all callers share it."""

    @functools.wraps(work_out)
    def recall(spec: "Spec") -> _Result:
        if not spec.finished or work_out not in spec.worked_out:
            spec.worked_out[work_out] = work_out(spec)
        result: _Result = spec.worked_out[work_out]
        return result

    return recall


@dataclass
class Spec:
    name: str
    regions: list[Region] = field(default_factory=list)
    barriers: list[Barrier] = field(default_factory=list)
    trips: list[TripRange] = field(default_factory=list)
    roles: list[RoleSpec] = field(default_factory=list)
    requires: list[tuple[str, Where]] = field(default_factory=list)
    cluster: Cluster | None = None
    origin: Origin | None = None  # if it was read from a compiled kernel
    traits: Traits = Traits()  # of the target that it is held to
    finished: bool = False  # the builder adds no more to this copy
    worked_out: dict[object, Any] = field(default_factory=dict, init=False, compare=False)

    @property
    def blocks(self) -> int:
        return self.cluster.blocks if self.cluster else 1

    @property
    def empty_spaces(self) -> tuple[str, ...]:
        """In these, it is a fault to read what was not written."""
        return () if self.origin and self.origin.reads_ahead else ("shared", "tensor")

    def region_table(self) -> dict[str, Region]:
        """By name. The first of two namesakes stands."""
        return {region.name: region for region in reversed(self.regions)}

    def barrier_table(self) -> dict[str, Barrier]:
        return {barrier.name: barrier for barrier in reversed(self.barriers)}

    def actions(self) -> Iterator[tuple[RoleSpec, RoleAction]]:
        return iter(_actions(self))


@once
def _actions(spec: Spec) -> list[tuple[RoleSpec, RoleAction]]:
    nodes = ((role, node) for role in spec.roles for node, _ in walk(role.body))
    return [(role, node) for role, node in nodes if isinstance(node, RoleAction)]


def walk(
    body: Sequence[Statement], around: tuple[ControlBlock, ...] = ()
) -> Iterator[tuple[Statement, tuple[ControlBlock, ...]]]:
    """Each node, with the blocks that it is in."""
    for node in body:
        yield node, around
        if isinstance(node, ControlBlock):
            yield from walk(node.body, (*around, node))


def values_in(node: Statement) -> list[Expression | None]:
    if isinstance(node, ControlBlock):
        return [node.count]
    stages = (operand.stage for operand in node.operands)
    starts = (part.start for operand in node.operands for part in operand.parts)
    blocks = (*(node.blocks or ()), *(operand.block for operand in node.operands))
    return [node.stage, node.bytes, node.parity, node.pending, *stages, *starts, *blocks]


def shape_name(instruction: tuple[int, int, int]) -> str:
    return "m{}n{}k{}".format(*instruction)
