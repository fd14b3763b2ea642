"""What a role does in one launch, as the items of `_rolling`."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from tessera._report import Where
from tessera.schedule._triton._ir import Operation
from tessera.schedule._triton._rolling import Forms, Item
from tessera.schedule._triton._views import Piece, View

Options = tuple[tuple[str, Any], ...]
Staged = tuple[Piece, int]


@dataclass(frozen=True, eq=False)
class Signal:
    """A barrier of the schedule: the slots of one buffer, from one init of each to the next."""

    name: str
    count: int
    stages: int
    unit: str
    where: Where


class Deed(NamedTuple):
    """A call of a method of `Role`."""

    method: str
    op: Operation
    options: Options = ()
    reads: tuple[View, ...] = ()
    writes: tuple[View, ...] = ()
    slot: tuple[Signal, int] | None = None
    parity: int | None = None


class Act(NamedTuple):
    """The form of an action. Its numbers are the stage of each piece, and then the barrier's stage,
    plus its number of stages if the parity is 1."""

    method: str
    where: Where
    options: Options
    reads: tuple[Piece, ...]
    writes: tuple[Piece, ...]
    signal: Signal | None
    has_parity: bool


class Acts(Forms):
    def __init__(self) -> None:
        super().__init__()
        self._items: dict[Deed, list[Item]] = {}

    def _item(self, deed: Deed, reads: list[Staged], writes: list[Staged]) -> Item:
        numbers = [stage for _, stage in reads + writes]
        moduli = [piece.buffer.stages for piece, _ in reads + writes]
        signal, stage = deed.slot or (None, 0)
        if signal:
            numbers.append(stage + signal.stages * (deed.parity or 0))
            moduli.append(signal.stages * (1 if deed.parity is None else 2))
        read, written = (tuple(piece for piece, _ in it) for it in (reads, writes))
        has_parity = deed.parity is not None
        act = Act(deed.method, deed.op.where, deed.options, read, written, signal, has_parity)
        return self.number(act, tuple(moduli)), tuple(numbers)

    def _copies(self, deed: Deed, reads: list[Staged], writes: list[Staged]) -> list[Item]:
        """A load or a store has one operand a side, so a view of several pieces takes several. A
        bulk load counts the bytes of its elements, and not those of any padding among them."""
        items, left = [], deed.writes[0].nbytes if deed.slot else 0
        for at in range(max(len(reads), len(writes))):
            own = [[side[min(at, len(side) - 1)]] if side else [] for side in (reads, writes)]
            options = deed.options
            if deed.slot:
                size = min(left, own[1][0][0].run[1])
                options, left = (*options, ("bytes", size)), left - size
            items.append(self._item(deed._replace(options=options), *own))
        return items

    def items(self, deed: Deed) -> list[Item]:
        if (known := self._items.get(deed)) is None:
            reads, writes = (
                [p for it in own for p in it.pieces] for own in (deed.reads, deed.writes)
            )
            if deed.method in ("load", "store"):
                known = self._copies(deed, reads, writes)
            else:
                known = [self._item(deed, reads, writes)]
            self._items[deed] = known
        return known

    def is_sync(self, item: Item) -> bool:
        form = self.all[item[0]]
        return isinstance(form, Act) and form.method == "sync"


@dataclass(frozen=True, eq=False)
class Party:
    """A role of the schedule."""

    name: str
    warps: range
    where: Where


class Trace:
    def __init__(self, party: Party, acts: Acts) -> None:
        self.party, self._acts = party, acts
        self.items: list[Item] = []  # of the turn that is running; in the end, of the whole role
        self._loops: list[list[list[Item]]] = []  # for each: what came before it, and its turns
        self.issued = self.completed = 0  # wgmmas
        self.unsynced: set[object] = set()  # the barriers that it has written since its last sync
        self.has_multiplied = False  # on the tensor core

    def add(self, deed: Deed) -> None:
        if not (deed.method == "sync" and self.items and self._acts.is_sync(self.items[-1])):
            self.items += self._acts.items(deed)

    def enter_loop(self) -> None:
        self._loops.append([self.items])
        self.items = []

    def next_turn(self) -> None:
        self._loops[-1].append(self.items)
        self.items = []

    def leave_loop(self) -> None:
        before, *turns = self._loops.pop()
        self.items = before + self._acts.rolled([*turns, self.items])
