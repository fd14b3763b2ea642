"""The state of one launch while it is interpreted."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tessera._report import Finding
from tessera.schedule._lower import MBARRIER_BYTES
from tessera.schedule._triton._declared import Declared
from tessera.schedule._triton._ir import Operation, Value
from tessera.schedule._triton._numbers import Number, Numbers
from tessera.schedule._triton._trace import Deed, Options, Party, Signal, Trace
from tessera.schedule._triton._unknowns import Abandoned
from tessera.schedule._triton._views import Buffer, View

_ROLE = (("scope", "role"),)
_Address = tuple[Buffer, int]


class Product(NamedTuple):
    """The registers that a role's n-th wgmma leaves its result in."""

    number: int
    op: Operation


@dataclass
class _Life:
    """Of a barrier, from its init."""

    slot: tuple[Signal, int]
    over_for: set[Party] = field(default_factory=set)  # the roles that come after its inval
    is_ended: bool = False  # in the schedule too


def _named(address: _Address) -> str:
    buffer, start = address
    has_more = buffer.stages * buffer.stage_size > MBARRIER_BYTES
    return f"{buffer.name}[{start // MBARRIER_BYTES}]" if has_more else buffer.name


class Run:
    def __init__(
        self, declared: Declared, numbers: Numbers, gap: Callable[[Operation, str], None]
    ) -> None:
        self.declared, self.numbers, self.gap = declared, numbers, gap
        self.values: dict[Value, Any] = {}
        self.grid: dict[tuple[str, int], Number] = {}  # by the operation that asks, and the axis
        self.traces = {it: Trace(it, declared.acts) for it in declared.parties}
        self.trace = self.traces[declared.main]  # of the role that is running
        self.findings: dict[object, Finding] = {}
        self.is_meaningless = False  # after a finding that no schedule can hold
        self.reads = Counter[tuple[Party, object]]()  # of shared memory, whose values matter
        self._lives: dict[_Address, _Life] = {}
        self._inits = Counter[_Address]()
        # Within a warp_specialize: the roles that use each barrier, and any init of it.
        self._users: dict[_Address, set[Party]] = defaultdict(set)
        self._starts: dict[_Address, Operation] = {}
        self._is_forked = False

    def find(self, code: str, op: Operation, deed: str, meaningless: bool = True) -> None:
        message = f"{self.trace.party.name} {deed}"
        self.findings.setdefault((code, op.where), Finding(code, message, op.where))
        self.is_meaningless |= meaningless

    def view(self, op: Operation, value: Value) -> View | None:
        """None after a finding."""
        view = self.values.get(value)
        if not isinstance(view, View):
            raise op.refusal("is given a buffer that is undefined")
        if view.stray:
            self.find("stage_out_of_range", op, f"uses {view.stray}")
            return None
        return view

    def stage(self, op: Operation, value: Number, ring: View) -> int:
        if type(value) is int:
            return value
        if (index := self.numbers.index(op, value, ring.shape[0])) is None:
            self.gap(op, f"a stage of {ring.buffer.name} from unknown data that is out of range")
            raise Abandoned
        return index

    def holds(self, op: Operation, predicates: list[Value]) -> bool:
        for value in map(self.values.__getitem__, predicates):
            if not (value if type(value) is int else self.numbers.truth(op, value)):
                return False
        return True

    def do(self, method: str, op: Operation, options: Options = ()) -> None:
        self.trace.add(Deed(method, op, options))

    def sync(self, op: Operation) -> None:
        self.trace.add(Deed("sync", op, _ROLE))
        self.trace.unsynced.clear()

    def access(
        self,
        method: str,
        op: Operation,
        options: Options,
        reads: list[Value],
        writes: list[Value],
        barrier: Value | None = None,
    ) -> None:
        sides: list[Any] = [tuple([self.view(op, it) for it in own]) for own in (reads, writes)]
        slot = self.slot(op, barrier) if barrier else None
        if not self.is_meaningless:
            self.trace.add(Deed(method, op, options, sides[0], sides[1], slot))

    def signal(
        self,
        method: str,
        op: Operation,
        barrier: Value,
        options: Options,
        parity: int | None = None,
    ) -> None:
        if slot := self.slot(op, barrier):
            self.trace.add(Deed(method, op, options, slot=slot, parity=parity))

    def _address(self, op: Operation, barrier: Value) -> _Address | None:
        if not (view := self.view(op, barrier)):
            return None
        self._users[view.buffer, view.start].add(self.trace.party)
        return view.buffer, view.start

    def _life(self, op: Operation, address: _Address) -> _Life | None:
        """None after a finding."""
        if (life := self._lives.get(address)) and self.trace.party not in life.over_for:
            return life
        when = "after it was invalidated" if life else "before any init"
        self.find("uninitialised_barrier", op, f"uses the barrier {_named(address)} {when}")
        return None

    def slot(self, op: Operation, barrier: Value) -> tuple[Signal, int] | None:
        """None after a finding."""
        life = (address := self._address(op, barrier)) and self._life(op, address)
        return life.slot if life else None

    def _end(self, op: Operation, life: _Life) -> None:
        if not life.is_ended:
            self.trace.add(Deed("invalidate", op, slot=life.slot))
        life.is_ended = True

    def initialise(self, op: Operation) -> None:
        """Each life of a slot is another barrier, and the one before must be over."""
        if not (address := self._address(op, op.operands[0])):
            return
        if last := self._lives.get(address):
            self._end(op, last)
            if not last.over_for:
                deed = f"initialises {_named(address)} again, with no inval since the last time"
                self.find("barrier_in_use", op, deed, meaningless=False)
        self._inits[address] += 1
        self._starts[address] = op
        (buffer, start), count = address, op.attributes["count"]
        signal = self.declared.barrier(buffer, self._inits[address], count, op.where)
        self._lives[address] = _Life((signal, start // MBARRIER_BYTES))
        # One thread writes it, and so needs no sync between two such writes.
        if buffer in self.declared.reused and address not in self.trace.unsynced:
            self.access("compute", op, (), [], op.operands)
            self.trace.unsynced.add(address)

    def invalidate(self, op: Operation) -> None:
        """A late arrival harms only memory that has another use, or a role that still waits."""
        if (address := self._address(op, op.operands[0])) and (life := self._life(op, address)):
            life.over_for.add(self.trace.party)
            if self._is_forked or address[0] in self.declared.reused:
                self._end(op, life)

    def meet(self, fork: Operation) -> None:
        """All roles of a warp_specialize wait for each other. Between two meetings they are
        interpreted one after another, which is no order to start a barrier's life in."""
        for address, op in self._starts.items():
            if len(self._users[address]) > 1:
                raise op.refusal("is not ordered with other partitions' uses of that barrier")
        self._users.clear()
        self._starts.clear()
        self._is_forked = not self._is_forked
        for life in (it for it in self._lives.values() if it.over_for):
            life.over_for.update(self.traces)
        slot = self.declared.meeting(fork), 0
        for party in (self.declared.main, *(it for _, it in self.declared.partitions[fork])):
            for method in ("arrive", "wait"):
                self.traces[party].add(Deed(method, fork, slot=slot))
            self.traces[party].unsynced.clear()
