"""Declaring a schedule's regions, barriers, trips and roles."""

from collections.abc import Iterable, Sequence
from typing import Any

from tessera._report import Where
from tessera.schedule._arguments import choice, flag, label, listed, malformed, whole
from tessera.schedule._builder import MAX_COUNT, Role
from tessera.schedule._index import Index
from tessera.schedule._model import (
    DTYPE_ALIASES,
    DTYPE_BYTES,
    MAX_RANK,
    SPACES,
    UNITS,
    Barrier,
    Cluster,
    Layout,
    Region,
    RoleSpec,
    Spec,
    TripRange,
)
from tessera.schedule._operands import MAX_BLOCKS, checked_layout, region_name, variable_name

MAX_ROLES = 1024


def _role_names(where: Where, what: str, roles: Any) -> tuple[str, ...] | None:
    if roles is None:
        return None
    given = listed(where, what, roles)
    return tuple(it.name if isinstance(it, Role) else label(where, "a role", it) for it in given)


class Declarations:
    """The half of `Schedule` that builds it, which is all that a document's reader needs."""

    def __init__(self, name: str) -> None:
        self._spec = Spec(label(Where.caller(), "the schedule's name", name))
        self._place: Where | None = None  # the part of a document that is being read
        self._loops = 0

    @property
    def name(self) -> str:
        return self._spec.name

    def _here(self) -> Where:
        return self._place or Where.caller()

    def _fresh_name(self) -> str:
        self._loops += 1
        variables = (*self._spec.trips, self._spec.cluster)
        taken = any(it and it.name == f"i{self._loops}" for it in variables)
        return self._fresh_name() if taken else f"i{self._loops}"

    def region(
        self,
        name: str,
        dims: Sequence[int],
        dtype: str,
        stages: int = 1,
        *,
        space: str = "shared",
        layout: Layout | None = None,
        align: int = 16,
        within: Region | str | None = None,
        offset: int = 0,
    ) -> Region:
        """With `within` it takes no memory of its own, and lies at `offset` in that region's."""
        where = self._here()
        if whole(where, "offset", offset) and within is None:
            raise malformed(where, "an offset places a region `within` another; name that one")
        dtype = DTYPE_ALIASES.get(dtype, dtype) if isinstance(dtype, str) else dtype
        extents = tuple(
            whole(where, "a dim", it, 1) for it in listed(where, "dims", dims, MAX_RANK)
        )
        if whole(where, "align", align, 1).bit_count() != 1:
            raise malformed(where, f"align must be a power of two, not {align}")
        region = Region(
            label(where, "name", name),
            extents or (1,),
            choice(where, "dtype", dtype, DTYPE_BYTES),
            whole(where, "stages", stages, 1),
            choice(where, "space", space, SPACES),
            checked_layout(where, layout),
            int(align),
            where,
            None if within is None else region_name(where, within),
            int(offset),
        )
        self._spec.regions.append(region)
        return region

    def barrier(
        self,
        name: str,
        count: int = 1,
        stages: int = 1,
        *,
        unit: str = "roles",
        arrivers: Iterable[Role | str] | None = None,
        waiters: Iterable[Role | str] | None = None,
    ) -> Barrier:
        """A phase ends after `count` arrivals of `unit`: roles, warps or threads."""
        where = self._here()
        barrier = Barrier(
            label(where, "name", name),
            whole(where, "count", count, 0, MAX_COUNT),
            whole(where, "stages", stages, 1),
            choice(where, "unit", unit, UNITS),
            _role_names(where, "arrivers", arrivers),
            _role_names(where, "waiters", waiters),
            where,
        )
        self._spec.barriers.append(barrier)
        return barrier

    def trip(self, name: str, low: int, high: int) -> Index:
        """A number that the kernel learns at launch. Each from `low` to `high` is verified."""
        where = self._here()
        low = whole(where, "low", low)
        trip = TripRange(variable_name(where, name), low, whole(where, "high", high, low), where)
        self._spec.trips.append(trip)
        return Index(trip.name)

    def cluster(self, blocks: int, name: str = "rank") -> Index:
        """So many blocks each run all the roles. The variable gives a block's rank, from 0."""
        where = self._here()
        if self._spec.cluster:
            raise malformed(where, f"the cluster is declared already: {self._spec.cluster.where}")
        count = whole(where, "blocks", blocks, 1, MAX_BLOCKS)
        self._spec.cluster = Cluster(variable_name(where, name), count, where)
        return Index(name)

    def require(self, *features: str) -> None:
        """Features that the kernel needs beyond those that its actions imply."""
        where = self._here()
        self._spec.requires += [(label(where, "a feature", it), where) for it in features]

    def role(self, name: str, warps: Iterable[int], *, solo: bool = False) -> Role:
        """A group of warps that run the same actions. Only one thread runs a `solo` role."""
        where = self._here()
        if len(self._spec.roles) == MAX_ROLES:
            raise malformed(where, f"a schedule may have at most {MAX_ROLES:,} roles")
        numbers = tuple(whole(where, "a warp", it) for it in listed(where, "warps", warps))
        spec = RoleSpec(label(where, "name", name), numbers, flag(where, "solo", solo), where)
        self._spec.roles.append(spec)
        return Role(spec, self._here, self._fresh_name)
