"""A run of a proved machine, slice by slice, to see that its barriers repeat with each fold."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from tessera._explore import Op
from tessera.schedule._model import Spec
from tessera.schedule._translate import ScheduleMachine
from tessera.schedule._turns import Fold, Positions, Rings
from tessera.schedule._unroll import StageSlot

# These hold nothing but the last of their kind, so a period that is repeated changes nothing.
_STATELESS = frozenset({Op.MARK, Op.READ, Op.WRITE, Op.SET, Op.EXPECT})
_KNOWN = _STATELESS | {Op.ARRIVE, Op.WAIT_PHASE, Op.WAIT_PARITY}


class Phases:
    def __init__(
        self, spec: Spec, rings: Rings, translation: ScheduleMachine, places: dict[int, int]
    ) -> None:
        self._rings, self._origins, self._ops = rings, translation.origins, translation.machine.ops
        used = {op[3] for op in self._ops if op[0] not in _STATELESS}
        self._slots: dict[int, tuple[int, int, int]] = {}  # of a barrier: ring, block and stage
        for name, number in rings.barriers.items():
            for block in range(spec.blocks):
                stages = range(rings.all[number].stages)
                own = [translation.table.barrier(StageSlot(name, it, block)) for it in stages]
                if not used.isdisjoint(own):
                    self._slots |= {it: (number, block, stage) for stage, it in enumerate(own)}
        self._barriers = sorted(used | self._slots.keys())
        self._counts, self._engines = translation.machine.barriers, translation.machine.engines
        self._pending, self._bytes = list(self._counts), [0] * len(self._counts)
        self._ended = [0] * len(self._counts)
        self._waits = Counter[tuple[int, int]]()  # that each thread has passed, on each barrier
        # The threads whose waits count phases: on each barrier, and on any of a ring in a block.
        self._counting: dict[object, set[int]] = defaultdict(set)
        self._done = bytearray(len(self._ops) + 1)
        self._done[-1] = True  # what has no operation before it
        self._before: list[int] = []  # in its thread
        self._places: list[int] = []
        self._sort(places)

    def _rotates(self, barrier: int, moves: Positions) -> bool:
        if barrier not in self._slots:
            return False
        number = self._slots[barrier][0]
        return moves[number] % self._rings.all[number].stages != 0

    def _sort(self, places: dict[int, int]) -> None:
        """An operation is in its step's slice, unless it follows one that is in a later."""
        last: dict[int, int] = {}
        for index, (kind, thread, after, target, *_) in enumerate(self._ops):
            before, last[thread] = last.get(thread, -1), index
            place = places[id(self._origins[index])]
            if before >= 0 and self._places[before] > place:
                place = self._places[before]
            if after >= 0 and self._places[after] > place:
                place = self._places[after]
            self._before.append(before)
            self._places.append(place)
            if kind == Op.WAIT_PHASE:
                self._counting[target].add(thread)
                if target in self._slots:
                    self._counting[self._slots[target][:2]].add(thread)

    def _happens(self, index: int) -> bool:
        kind, thread, after, target, value, extra, _ = self._ops[index]
        if not (self._done[after] and self._done[self._before[index]]):
            return False
        if kind == Op.ARRIVE:
            self._pending[target] -= value
            self._bytes[target] += extra
            if not (self._pending[target] or self._bytes[target]):
                self._pending[target] = self._counts[target]
                self._ended[target] += 1
        elif kind not in _STATELESS:
            ended = self._ended[target]
            if ended <= value if kind == Op.WAIT_PHASE else ended % 2 == value:
                return False
            self._waits[thread, target] += 1
        self._done[index] = True
        return True

    def _run(self, ops: list[int], opened: Iterable[Fold]) -> list[int]:
        """Runs as many as can go, but none from before an open fold. Gives those that are left."""
        floor = max((it.cuts[0] for it in opened), default=0)
        while True:
            left = [it for it in ops if self._places[it] < floor or not self._happens(it)]
            if len(left) in (0, len(ops)):
                return left
            ops = left

    def _state(self, moves: Positions, periods: int) -> dict[object, object]:
        """Of each barrier, under the name that it had so many periods ago."""
        state: dict[object, object] = {}
        for barrier in self._barriers:
            name: object = barrier
            if barrier in self._slots:
                number, block, stage = self._slots[barrier]
                ring = self._rings.all[number]
                position = stage + ring.stages * self._ended[barrier] - moves[number] * periods
                name = number, block, position % ring.size
            counting = self._counting[
                self._slots[barrier][:2] if self._rotates(barrier, moves) else barrier
            ]
            lags = [self._waits[it, barrier] - self._ended[barrier] for it in sorted(counting)]
            state[name] = self._pending[barrier], self._bytes[barrier], lags
        return state

    def _is_rotated(self, index: int, moves: Positions) -> bool:
        step, rings = self._origins[index], self._rings
        numbers = [rings.regions[it.name] for it in step.reads + step.writes]
        numbers += [rings.barriers[step.barrier.name]] if step.barrier else []
        return any(moves[it] % rings.all[it].size for it in numbers)

    def _has_turned(self, since: Sequence[int], moves: Positions, phases: int) -> bool:
        for barrier in self._barriers:
            ended = self._ended[barrier] - since[barrier]
            if ended < phases and (ended or self._rotates(barrier, moves)):
                return False
        return True

    def _chains_brief_flows(self) -> bool:
        """Whether a path can go from slice to slice without meeting a thread that lasts."""
        places: dict[int, set[int]] = defaultdict(set)
        for op, place in zip(self._ops, self._places, strict=True):
            places[op[1]].add(place)
        brief = {it for it, own in places.items() if it >= self._engines and len(own) == 1}
        pairs = ((thread, self._ops[after][1]) for _, thread, after, *_ in self._ops if after >= 0)
        return any(a in brief and b in brief and places[a] != places[b] for a, b in pairs)

    def repeat(self, folds: Sequence[Fold], phases: int) -> bool:
        """Whether each copy of each period can run to its end before the next begins, and leaves
        the barriers as it found them but for their names. All but the last copy must end `phases`
        phases of each barrier that moves."""
        if not _KNOWN.issuperset(op[0] for op in self._ops) or self._chains_brief_flows():
            return False
        slices: dict[int, list[int]] = defaultdict(list)
        for index, place in enumerate(self._places):
            slices[place].append(index)
        cuts: dict[int, list[tuple[Fold, int]]] = defaultdict(list)
        for fold in dict.fromkeys(folds):  # an inner fold comes before the one that it is in
            for copy, cut in enumerate(fold.cuts):
                cuts[cut].append((fold, copy))
        left: list[int] = []
        opened: dict[Fold, tuple[dict[object, object], list[int]]] = {}
        for place in range(max(cuts, default=-1) + 1):
            for fold, copy in cuts.get(place, ()):
                if not self._holds_at(fold, copy, left, opened, phases):
                    return False
                if fold not in opened:
                    left = self._run(left, opened)
            left = self._run(left + slices[place], opened)
        return True

    def _holds_at(
        self,
        fold: Fold,
        copy: int,
        left: list[int],
        opened: dict[Fold, tuple[dict[object, object], list[int]]],
        phases: int,
    ) -> bool:
        """What is `left` from before a fold waits until after it, and so keeps its own names."""
        if copy == 0:
            opened[fold] = self._state(fold.moves, 0), list(self._ended)
            return not any(self._is_rotated(it, fold.moves) for it in left)
        state, ended = opened[fold]
        if copy == len(fold.cuts) - 1:
            del opened[fold]
        if copy == len(fold.cuts) - 2 and not self._has_turned(ended, fold.moves, phases):
            return False
        on_time = all(self._places[it] < fold.cuts[0] for it in left)
        return on_time and self._state(fold.moves, copy) == state
