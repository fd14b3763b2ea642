"""Writing a role's actions."""

import contextlib
import keyword
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np

from tessera._report import Where
from tessera.schedule._arguments import choice, flag, label, listed, malformed, shown, whole
from tessera.schedule._index import Expression, Index, as_value
from tessera.schedule._model import (
    QUEUES,
    Barrier,
    ControlBlock,
    Layout,
    Region,
    RegionOperand,
    RoleAction,
    RoleSpec,
    Statement,
)

MAX_NESTING = 32
Access: TypeAlias = Region | RegionOperand | str
Given = TypeVar("Given")


def checked_layout(where: Where, layout: Any) -> Layout | None:
    if layout is not None and not isinstance(layout, Layout):
        raise malformed(where, f"layout must be a Layout, not {shown(layout)}")
    return None if layout is None else layout._checked(where)


def variable_name(where: Where, name: Any) -> str:
    text = label(where, "a variable's name", name)
    if not (text.isascii() and text.isidentifier()) or keyword.iskeyword(text):
        raise malformed(where, f"{shown(name)} cannot name a variable; use one such as k or tile")
    return text


def _operand(where: Where, given: Any, layout: Layout | None = None) -> RegionOperand:
    if not isinstance(given, RegionOperand):
        given = RegionOperand(given.name if isinstance(given, Region) else given)
    name = label(where, "a region's name", given.region)
    return RegionOperand(name, given.stage, checked_layout(where, layout or given.layout))


def _operands(where: Where, what: str, given: Any) -> tuple[RegionOperand, ...]:
    items = (
        [given] if isinstance(given, Region | RegionOperand | str) else listed(where, what, given)
    )
    return tuple(_operand(where, item) for item in items)


def _barrier(where: Where, given: Any) -> str:
    return given.name if isinstance(given, Barrier) else label(where, "a barrier's name", given)


def _optional(where: Where, what: str, value: Any) -> Expression | None:
    return None if value is None else as_value(where, what, value)


def _instruction(where: Where, given: Any) -> tuple[int, int, int] | None:
    if given is None:
        return None
    extents: Sequence[Any] = ()
    if not isinstance(given, str):
        extents = listed(where, "instruction", given)
    elif match := re.fullmatch(r"m?([0-9]{1,9})[nx]([0-9]{1,9})[kx]([0-9]{1,9})", given):
        extents = [int(group) for group in match.groups()]
    if len(extents) != 3:
        raise malformed(where, f'instruction must be like "m16n8k16", not {shown(given)}')
    m, n, k = (whole(where, "an instruction's extent", extent, 1) for extent in extents)
    return m, n, k


class Role:
    """Records what a group of warps does, in order. `Schedule.role` makes one."""

    def __init__(
        self, spec: RoleSpec, here: Callable[[], Where], fresh_name: Callable[[], str]
    ) -> None:
        self._spec, self._here, self._fresh_name = spec, here, fresh_name
        self._bodies: list[list[Statement]] = [spec.body]
        self._unopened: list[ControlBlock] = []  # made by `loop` or `when`, and not yet entered

    @property
    def name(self) -> str:
        return self._spec.name

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        return None

    def _add(self, kind: str, where: Where, stage: Any = 0, **fields: Any) -> None:
        if self._unopened:
            problem = (
                "this governs no action; write `with role.loop(...):` or `with role.when(...):`"
            )
            raise malformed(self._unopened.pop().where, problem)
        self._bodies[-1].append(RoleAction(kind, where, as_value(where, "stage", stage), **fields))

    @contextlib.contextmanager
    def _inside(self, block: ControlBlock, given: Given) -> Iterator[Given]:
        self._unopened = [it for it in self._unopened if it is not block]
        if len(self._bodies) > MAX_NESTING:
            raise malformed(block.where, f"loops and conditions nest at most {MAX_NESTING} deep")
        self._bodies[-1].append(block)
        self._bodies.append(block.body)
        try:
            yield given
        finally:
            self._bodies.pop()

    def _offer(self, block: ControlBlock, given: Given) -> contextlib.AbstractContextManager[Given]:
        self._unopened.append(block)
        return self._inside(block, given)

    def loop(
        self, count: Expression, name: str | None = None
    ) -> contextlib.AbstractContextManager[Index]:
        """Repeats its block, with a variable that counts from 0. A count below 0 is 0."""
        where = self._here()
        variable = self._fresh_name() if name is None else variable_name(where, name)
        return self._offer(
            ControlBlock(as_value(where, "count", count), variable, where), Index(variable)
        )

    def when(self, condition: Expression) -> contextlib.AbstractContextManager[None]:
        """Runs its block where `condition` is not 0."""
        where = self._here()
        if isinstance(condition, bool | np.bool_):
            condition = int(condition)
        return self._offer(ControlBlock(as_value(where, "condition", condition), None, where), None)

    def load(
        self,
        region: Access,
        stage: Expression = 0,
        *,
        source: Access | None = None,
        layout: Layout | None = None,
        asynchronous: bool = False,
        barrier: Barrier | str | None = None,
        bytes: Expression | None = None,
    ) -> None:
        """Writes `region`. With `barrier` it is a bulk copy, which counts its bytes off there."""
        where = self._here()
        if bytes is not None and barrier is None:
            raise malformed(where, "a load counts bytes only on a barrier; name one")
        self._add(
            "load",
            where,
            stage,
            reads=() if source is None else (_operand(where, source),),
            writes=(_operand(where, region, layout),),
            asynchronous=flag(where, "asynchronous", asynchronous) or barrier is not None,
            barrier=None if barrier is None else _barrier(where, barrier),
            bytes=_optional(where, "bytes", bytes),
        )

    def store(
        self,
        region: Access,
        stage: Expression = 0,
        *,
        to: Access | None = None,
        layout: Layout | None = None,
        asynchronous: bool = False,
    ) -> None:
        """Reads `region` and sends it out. An asynchronous store is a bulk copy."""
        where = self._here()
        self._add(
            "store",
            where,
            stage,
            reads=(_operand(where, region, layout),),
            writes=() if to is None else (_operand(where, to),),
            asynchronous=flag(where, "asynchronous", asynchronous),
        )

    def compute(
        self,
        reads: Iterable[Access] = (),
        writes: Iterable[Access] = (),
        stage: Expression = 0,
        *,
        instruction: str | Sequence[int] | None = None,
        asynchronous: bool = False,
    ) -> None:
        """An `instruction` takes its A and B from `reads`, and its accumulator from `writes`."""
        where = self._here()
        self._add(
            "compute",
            where,
            stage,
            reads=_operands(where, "reads", reads),
            writes=_operands(where, "writes", writes),
            instruction=_instruction(where, instruction),
            asynchronous=flag(where, "asynchronous", asynchronous),
        )

    def arrive(
        self,
        barrier: Barrier | str,
        stage: Expression = 0,
        *,
        bytes: Expression | None = None,
        elected: bool = False,
        asynchronous: bool = False,
    ) -> None:
        """Arrives for the whole role, and makes the phase expect `bytes` more.

        `elected`: one thread arrives, and does not wait for the others. `asynchronous`: the arrival
        comes once the role's loads and computes in flight are complete.
        """
        where = self._here()
        flag(where, "elected", elected)
        flag(where, "asynchronous", asynchronous)
        if elected and asynchronous:
            raise malformed(where, "an arrival may be elected or asynchronous, but not both")
        self._add(
            "arrive",
            where,
            stage,
            barrier=_barrier(where, barrier),
            bytes=_optional(where, "bytes", bytes),
            elected=elected,
            asynchronous=asynchronous,
        )

    def expect(self, barrier: Barrier | str, stage: Expression = 0, *, bytes: Expression) -> None:
        """Makes the current phase expect `bytes` more, without arriving."""
        where = self._here()
        size = as_value(where, "bytes", bytes)
        self._add("expect", where, stage, barrier=_barrier(where, barrier), bytes=size)

    def wait(
        self, barrier: Barrier | str, stage: Expression = 0, *, parity: Expression | None = None
    ) -> None:
        """The role's n-th wait on a slot is for phase n, unless `parity` says what it tests."""
        where = self._here()
        parity = _optional(where, "parity", parity)
        self._add("wait", where, stage, barrier=_barrier(where, barrier), parity=parity)

    def sync(self, scope: str = "block") -> None:
        """Waits for every thread of the block, or with scope "role" of this role."""
        where = self._here()
        self._add("sync", where, scope=choice(where, "scope", scope, ("block", "role")))

    def fence(self) -> None:
        """A proxy fence: shows ordinary writes to bulk copies and asynchronous computes."""
        self._add("fence", self._here())

    def commit(self, queue: str | None = None) -> None:
        """Closes a group of asynchronous loads, stores or computes; by default one of each."""
        where = self._here()
        self._add("commit", where, queue=self._queue(where, queue))

    def wait_async(self, pending: Expression | None = None, queue: str | None = None) -> None:
        """Each thread waits until at most `pending` of its committed groups are in flight.

        Without `pending` it waits for all that it has issued, committed or not.
        """
        where = self._here()
        pending = _optional(where, "pending", pending)
        self._add("wait_async", where, pending=pending, queue=self._queue(where, queue))

    @staticmethod
    def _queue(where: Where, queue: Any) -> str | None:
        return None if queue is None else choice(where, "queue", queue, QUEUES)
