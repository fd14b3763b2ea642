"""A slice of steps in a relative form, in which the turns of a steady loop are equal.

Each region and barrier is a *ring* with a position: the stage that was last used, and for a barrier
also the parity that was last awaited. A step holds only how far it moves that position. So leaving
out some turns renames the stages of all that follows, and changes nothing else.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Generic, NamedTuple, TypeAlias, TypeVar

from tessera.schedule._model import Spec
from tessera.schedule._unroll import RoleStep, StageSlot

Positions: TypeAlias = tuple[int, ...]  # of each ring
Placed: TypeAlias = tuple[int, RoleStep]  # a step, after the number of its list
T = TypeVar("T", bound=Hashable)


class Numbering(Generic[T]):
    """Gives equal values one number, so that they compare and hash at once."""

    def __init__(self) -> None:
        self.values: list[T] = []
        self._numbers: dict[T, int] = {}

    def __call__(self, value: T) -> int:
        number = self._numbers.setdefault(value, len(self.values))
        if number == len(self.values):
            self.values.append(value)
        return number


class Fold(NamedTuple):
    """Copies of a period, which stand for any greater number."""

    cuts: tuple[int, ...]  # the first slice of each copy, and the one after the last
    moves: Positions  # of each ring, in one period


class Ring(NamedTuple):
    name: str
    is_barrier: bool
    stages: int
    laps: int  # 2 where parities tell one lap from the next; otherwise 1

    @property
    def size(self) -> int:
        return self.stages * self.laps


class Rings:
    def __init__(self, spec: Spec) -> None:
        by_parity = {it.barrier for _, it in spec.actions() if it.parity is not None}
        self.all = [Ring(it.name, False, it.stages, 1) for it in spec.region_table().values()] + [
            Ring(it.name, True, it.stages, 2 if it.name in by_parity else 1)
            for it in spec.barrier_table().values()
        ]
        self.regions = {it.name: at for at, it in enumerate(self.all) if not it.is_barrier}
        self.barriers = {it.name: at for at, it in enumerate(self.all) if it.is_barrier}
        self.start: Positions = (0,) * len(self.all)

    def encode(
        self, steps: Sequence[Placed], at: Positions
    ) -> tuple[tuple[Placed, ...], Positions]:
        """The relative steps, and the positions after them."""
        positions = list(at)

        def move(number: int, stage: int, parity: int | None) -> tuple[int, int]:
            ring, before = self.all[number], positions[number]
            ahead = (stage - before) % ring.stages
            if parity is not None:
                ahead = (stage + ring.stages * parity - before) % ring.size
            positions[number] = (before + ahead) % ring.size
            return ahead, 0

        return tuple((own, self._moved(step, move)) for own, step in steps), tuple(positions)

    def decode(
        self, steps: Sequence[Placed], at: Positions
    ) -> tuple[tuple[Placed, ...], Positions]:
        positions = list(at)

        def move(number: int, ahead: int, _: int | None) -> tuple[int, int]:
            ring = self.all[number]
            positions[number] = (positions[number] + ahead) % ring.size
            return positions[number] % ring.stages, positions[number] // ring.stages

        return tuple((own, self._moved(step, move)) for own, step in steps), tuple(positions)

    def _moved(
        self, step: RoleStep, move: Callable[[int, int, int | None], tuple[int, int]]
    ) -> RoleStep:
        """`move` takes a ring, a stage and any parity, and gives the new stage and parity."""

        def slots(own: tuple[StageSlot, ...]) -> tuple[StageSlot, ...]:
            return tuple(
                it._replace(stage=move(self.regions[it.name], it.stage, None)[0]) for it in own
            )

        step = step._replace(reads=slots(step.reads), writes=slots(step.writes))
        if step.barrier is None:
            return step
        parity = None if step.action.parity is None else step.number
        stage, lap = move(self.barriers[step.barrier.name], step.barrier.stage, parity)
        return step._replace(
            barrier=step.barrier._replace(stage=stage),
            signalled=tuple(it._replace(stage=stage) for it in step.signalled),
            number=step.number if parity is None else lap,
        )
