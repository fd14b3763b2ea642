"""The ways through a kernel, as one schedule with a trip that picks among them."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from tessera._report import Where
from tessera.schedule._builder import Role
from tessera.schedule._index import Expression, Index
from tessera.schedule._model import Region, RegionOperand
from tessera.schedule._origin import LAUNCH
from tessera.schedule._schedule import Schedule
from tessera.schedule._tensor_layout import TENSOR_LANES
from tessera.schedule._triton._declared import ROOTS, Declared
from tessera.schedule._triton._ir import Kernel
from tessera.schedule._triton._rolling import Repeat, Stretch
from tessera.schedule._triton._search import Way
from tessera.schedule._triton._trace import Act
from tessera.schedule._triton._views import NAME_LENGTH, Buffer, Piece

_SIZES = {"shared": "ttg.shared", "tensor": "ttg.tensor_memory_size"}


def _is(value: Expression, number: int) -> bool:
    return isinstance(value, int) and value == number


def _advanced(first: Expression, step: Expression, turn: Expression) -> Expression:
    if _is(step, 0):
        return first
    distance = turn if _is(step, 1) else step * turn
    return distance if _is(first, 0) else distance + first


class Writer:
    def __init__(self, kernel: Kernel, declared: Declared) -> None:
        self._declared, self._acts, self._kernel = declared, declared.acts, kernel
        self.schedule = Schedule(kernel.name[:NAME_LENGTH])
        self._regions: dict[Buffer, Region] = {}
        self._loops = itertools.count(1)
        for space in ROOTS:
            self._declare_memory(space, [it for it in declared.buffers if it.space == space])
        for it in declared.signals.values():
            self._at(it.where).barrier(it.name, it.count, it.stages, unit=it.unit)

    def _at(self, where: Where) -> Schedule:
        self.schedule._place = where
        return self.schedule

    def _declare_memory(self, space: str, buffers: list[Buffer]) -> None:
        """Each lies where the compiler has put it. Its rows are the lanes of tensor memory."""
        if not buffers:
            return
        rows, dtype = ((TENSOR_LANES,), "u32") if space == "tensor" else ((), "u8")
        ends = (it.offset + it.stages * it.stage_size for it in buffers)
        size = max(self._kernel.attributes[_SIZES[space]], *ends)
        whole = self._at(self._kernel.function.where)
        root = whole.region(ROOTS[space], (*rows, size), dtype, space=space)
        for it in buffers:
            place: dict[str, Any] = {"space": space, "within": root, "offset": it.offset}
            self._regions[it] = self._at(it.where).region(
                it.name, (*rows, it.stage_size), dtype, it.stages, align=1, **place
            )

    def _operand(self, piece: Piece, stage: Expression) -> RegionOperand:
        region = self._regions[piece.buffer]
        operand = region.at(None if region.stages == 1 else stage)
        runs = (piece.lanes, piece.run) if piece.lanes else (piece.run,)
        for axis, run in enumerate(runs):
            if run != (0, region.dims[axis]):
                operand = operand.part(*run, axis)
        return operand

    def _act(self, role: Role, act: Act, numbers: Iterator[Expression]) -> None:
        self._at(act.where)
        reads, writes = (
            [self._operand(it, next(numbers)) for it in own] for own in (act.reads, act.writes)
        )
        given: dict[str, Any] = dict(act.options)
        if act.signal:
            position, stages = next(numbers), act.signal.stages
            stage = position % stages if isinstance(position, int) else position
            given |= {"barrier": act.signal.name, "stage": 0 if stages == 1 else stage}
            if act.has_parity:
                given["parity"] = position if stages == 1 else position // stages
        if act.method == "compute":
            given |= {"reads": reads, "writes": writes}
        elif act.method == "load":
            given |= {"region": writes[0], "source": reads[0] if reads else None}
        elif act.method == "store":
            given["region"] = reads[0]
        getattr(role, act.method)(**given)

    def _forms(self, role: Role, forms: Sequence[int], numbers: Iterator[Expression]) -> None:
        for form in (self._acts.all[it] for it in forms):
            if isinstance(form, Act):
                self._act(role, form, numbers)
            elif isinstance(form, Repeat):
                count, width = next(numbers), len(self._acts.moduli_of(form.body))
                firsts, steps = (list(itertools.islice(numbers, width)) for _ in range(2))
                with role.loop(count, f"turn{next(self._loops)}") as turn:
                    own = (_advanced(*it, turn) for it in zip(firsts, steps, strict=True))
                    self._forms(role, form.body, own)

    def ordered(self, ways: Sequence[Way]) -> list[Way]:
        """Those of one form together, by their counts. The forms stay in the order of their first
        ways, which the least arguments lead to."""
        ranks: dict[object, int] = {}

        def key(way: Way) -> tuple[int, list[int]]:
            whole = _joined(way)
            moduli = self._acts.moduli_of(whole.forms)
            counts = [it for it, modulus in zip(whole.numbers, moduli, strict=True) if not modulus]
            return ranks.setdefault(tuple(it.forms for it in way), len(ranks)), counts

        return sorted(ways, key=key)

    def _alike(self, ways: list[Way], first: int) -> tuple[int, Iterator[int]]:
        """How many from `first` on differ by equal steps, and those."""
        forms = [it.forms for it in ways[first]]
        same = itertools.takewhile(lambda way: [it.forms for it in way] == forms, ways[first:])
        count, steps = self._acts.run_from(map(_joined, same))
        return count, iter(steps)

    def write(self, ways: list[Way]) -> None:
        roles = [self._at(it.where).role(it.name, it.warps) for it in self._declared.parties]
        launch = Index(LAUNCH)
        if len(ways) > 1:
            self._at(self._kernel.function.where).trip(LAUNCH, 0, len(ways) - 1)
        first = 0
        while first < len(ways):
            count, steps = self._alike(ways, first)
            picked = (launch >= first) & (launch < first + count) if count > 1 else launch == first
            later = launch - first if first else launch
            for role, stretch in zip(roles, ways[first], strict=True):
                numbers = iter([_advanced(it, next(steps), later) for it in stretch.numbers])
                if count == len(ways):
                    self._forms(role, stretch.forms, numbers)
                elif stretch.forms:
                    with role.when(picked):
                        self._forms(role, stretch.forms, numbers)
            first += count
        self.schedule._place = None


def _joined(way: Way) -> Stretch:
    return Stretch(*(tuple(it for own in side for it in own) for side in zip(*way, strict=True)))
