"""Writing a role's actions."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np

from tessera._report import Where
from tessera.schedule import _operands as checked
from tessera.schedule._arguments import choice, flag, label, malformed, whole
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
MAX_COUNT = 2**31  # of a barrier, and of an arrival
Access: TypeAlias = Region | RegionOperand | str
Blocks: TypeAlias = Iterable[Expression] | Expression | None
Given = TypeVar("Given")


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
        variable = self._fresh_name() if name is None else checked.variable_name(where, name)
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
        blocks: Blocks = None,
        pair: bool = False,
    ) -> None:
        """Writes `region`. With `barrier` it is a bulk copy, which counts its bytes off there.

        A bulk copy lands in each of `blocks`, and counts on the barrier of each. With `pair` it
        counts on the even block of that one's pair, and a copy to tensor memory runs in both.
        """
        where = self._here()
        written = checked.operand(where, region, layout)
        if blocks is not None and (barrier is None or written.block is not None):
            raise malformed(where, "only a bulk copy goes to `blocks`; name a barrier, and no `on`")
        if bytes is not None and barrier is None:
            raise malformed(where, "a load counts bytes only on a barrier; name one")
        self._add(
            "load",
            where,
            stage,
            reads=() if source is None else (checked.operand(where, source),),
            writes=(written,),
            asynchronous=flag(where, "asynchronous", asynchronous) or barrier is not None,
            barrier=None if barrier is None else checked.barrier_name(where, barrier),
            bytes=checked.optional(where, "bytes", bytes),
            blocks=checked.blocks(where, blocks),
            pair=flag(where, "pair", pair),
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
            reads=(checked.operand(where, region, layout),),
            writes=() if to is None else (checked.operand(where, to),),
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
        pair: bool = False,
    ) -> None:
        """An `instruction` takes its A and B from `reads`, and its accumulator from `writes`.

        With `pair` the tensor cores of two blocks share it, each on its own copy of the operands.
        """
        where = self._here()
        self._add(
            "compute",
            where,
            stage,
            reads=checked.operands(where, "reads", reads),
            writes=checked.operands(where, "writes", writes),
            instruction=checked.instruction(where, instruction),
            asynchronous=flag(where, "asynchronous", asynchronous),
            pair=flag(where, "pair", pair),
        )

    def arrive(
        self,
        barrier: Barrier | str,
        stage: Expression = 0,
        *,
        bytes: Expression | None = None,
        elected: bool = False,
        asynchronous: bool = False,
        blocks: Blocks = None,
        count: int | None = None,
    ) -> None:
        """Arrives for the whole role, and makes the phase expect `bytes` more.

        `elected`: one thread arrives, and does not wait for the others. `asynchronous`: the arrival
        comes once the role's loads and computes in flight are complete. `blocks`: it goes to the
        barrier in each of those blocks of the cluster. `count`: what it counts for. An asynchronous
        one may count for 0, and then only keeps the phase from ending before it.
        """
        where = self._here()
        flag(where, "elected", elected)
        flag(where, "asynchronous", asynchronous)
        if elected and asynchronous:
            raise malformed(where, "an arrival may be elected or asynchronous, but not both")
        if count is not None:
            count = whole(where, "count", count, 0 if asynchronous else 1, MAX_COUNT)
        self._add(
            "arrive",
            where,
            stage,
            barrier=checked.barrier_name(where, barrier),
            bytes=checked.optional(where, "bytes", bytes),
            elected=elected,
            asynchronous=asynchronous,
            blocks=checked.blocks(where, blocks),
            count=count,
        )

    def tensor_commit(
        self, barrier: Barrier | str, stage: Expression = 0, *, blocks: Blocks = None
    ) -> None:
        """One arrival, once the tensor core has done all that this role has issued to it."""
        where = self._here()
        self._add(
            "tensor_commit",
            where,
            stage,
            barrier=checked.barrier_name(where, barrier),
            elected=True,
            asynchronous=True,
            blocks=checked.blocks(where, blocks),
        )

    def expect(self, barrier: Barrier | str, stage: Expression = 0, *, bytes: Expression) -> None:
        """Makes the current phase expect `bytes` more, without arriving."""
        where = self._here()
        size = as_value(where, "bytes", bytes)
        self._add("expect", where, stage, barrier=checked.barrier_name(where, barrier), bytes=size)

    def wait(
        self, barrier: Barrier | str, stage: Expression = 0, *, parity: Expression | None = None
    ) -> None:
        """The role's n-th wait on a slot is for phase n, unless `parity` says what it tests."""
        where = self._here()
        parity = checked.optional(where, "parity", parity)
        self._add("wait", where, stage, barrier=checked.barrier_name(where, barrier), parity=parity)

    def invalidate(self, barrier: Barrier | str, stage: Expression = 0) -> None:
        """One thread gives up the slot's memory. Each use of the slot must be over by then."""
        where = self._here()
        self._add("invalidate", where, stage, barrier=checked.barrier_name(where, barrier))

    def sync(self, scope: str = "block", name: str | None = None) -> None:
        """Waits for every thread of the "block", of this "role" or of the "cluster".

        `name` says which barrier instruction of the kernel it is. Roles must meet at the same one.
        """
        where = self._here()
        scope = choice(where, "scope", scope, ("block", "role", "cluster"))
        name = None if name is None else label(where, "name", name)
        self._add("sync", where, scope=scope, name=name)

    def fence(self, space: str | None = None) -> None:
        """A proxy fence: orders ordinary accesses before bulk copies and asynchronous computes.

        With `space` it covers only "shared" or only "global" memory.
        """
        where = self._here()
        space = None if space is None else choice(where, "space", space, ("shared", "global"))
        self._add("fence", where, space=space)

    def tensor_fence(self, side: str) -> None:
        """Orders accesses to tensor memory "before" an arrival or a sync, or "after" a wait."""
        where = self._here()
        self._add("tensor_fence", where, side=choice(where, "side", side, ("before", "after")))

    def commit(self, queue: str | None = None) -> None:
        """Closes a group of asynchronous loads, stores or computes; by default one of each."""
        where = self._here()
        self._add("commit", where, queue=self._queue(where, queue))

    def wait_async(self, pending: Expression | None = None, queue: str | None = None) -> None:
        """Each thread waits until at most `pending` of its committed groups are in flight.

        Without `pending` it waits for all that it has issued, committed or not.
        """
        where = self._here()
        pending = checked.optional(where, "pending", pending)
        self._add("wait_async", where, pending=pending, queue=self._queue(where, queue))

    @staticmethod
    def _queue(where: Where, queue: Any) -> str | None:
        return None if queue is None else choice(where, "queue", queue, QUEUES)
