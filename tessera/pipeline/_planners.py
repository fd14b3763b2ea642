"""The named schedules. Each gives every pass a turn, and a rank runs its passes by their turns.

Turns are defined for any micro-batch, so a count that is small or not divisible is no special case.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tessera._arrays import Array
from tessera._native import Refusal
from tessera.pipeline._costs import Costs
from tessera.pipeline._kinds import (
    FORWARD,
)
from tessera.pipeline._route import LegRoute, Orders, folded, looped
from tessera.pipeline._table import Table, admit, whole_number


def _passes(route: LegRoute, rank: int) -> tuple[Array, Array]:
    """A rank's forwards and backwards, as [chunk, micro-batch]. Backwards start at the last."""
    stages, batches = np.array(route.stages_of[rank])[:, None], np.arange(route.microbatches)
    legs = stages, 2 * route.stages - 1 - stages[::-1]
    return legs[0] * route.microbatches + batches, legs[1] * route.microbatches + batches


def _by_turn(passes: Sequence[Array], turns: Sequence[Array]) -> list[int]:
    order: list[int] = np.ravel(passes)[np.argsort(np.ravel(turns), kind="stable")].tolist()
    return order


def _split(route: LegRoute, orders: Orders, memory: int, whole: Collection[int] = ()) -> Orders:
    filled = route.fill(orders, memory, whole=whole)
    assert filled, "a planner's own order hangs, or exceeds its own memory"
    return filled.orders


def _breadth_first(route: LegRoute) -> Table:
    """GPipe (arXiv 1811.06965), and its looped form: a stage at a time, forwards first."""
    return route.table([np.ravel(_passes(route, rank)).tolist() for rank in range(route.ranks)])


def alternating(route: LegRoute, rounds: int, slope: int) -> tuple[Orders, int]:
    """One forward, one backward (arXiv 2104.04473); and the most activations that a rank holds.

    Micro-batches go through a rank's chunks in `rounds` groups, as even as can be. The forwards
    lead by enough to get a group to the last chunk, and by `slope` more for each later rank.
    """
    chunks, groups = route.stages // route.ranks, np.array_split(range(route.microbatches), rounds)
    sizes = [len(group) for group in groups]
    size, first = np.repeat(sizes, sizes), np.repeat([group[0] for group in groups], sizes)
    turn = first * (chunks - 1) + np.arange(route.microbatches) + np.arange(chunks)[:, None] * size
    leads = [(chunks - 1) * sizes[0] + slope * later for later in reversed(range(route.ranks))]
    orders = [
        _by_turn(_passes(route, rank), (turn, turn + lead)) for rank, lead in enumerate(leads)
    ]
    return orders, leads[0] + 1


def _rounds(route: LegRoute) -> int:
    """The most groups that each fill the ring of ranks."""
    return max(1, route.microbatches // route.ranks)


def _one_forward_one_backward(route: LegRoute) -> Table:
    slope = 1 if route.stages == route.ranks else 2
    return route.table(alternating(route, _rounds(route), slope)[0])


def _zero_bubble(route: LegRoute) -> Table:
    """ZB-H1 (arXiv 2401.10241): every rank may hold what the first one does, to put off its W."""
    return route.table(_split(route, *alternating(route, _rounds(route), 1)))


def _v_beats(route: LegRoute, rank: int) -> tuple[Array, Array, Array, Array]:
    """The beat of each micro-batch on a rank's four legs: down and up, forward and then back.

    A steady beat has one pass of each leg. Until gradients return, the downward forwards run
    ahead, into the time that the backwards will take later.
    """
    batch, below = np.arange(route.microbatches), route.ranks - 1 - rank
    down = batch - route.ranks - below
    return np.where(down < 0, down - below, down), batch - route.ranks, batch - below - 1, batch


def v_shaped(route: LegRoute) -> Orders:
    orders = []
    for rank in range(route.ranks):
        down, up, back_up, back_down = _v_beats(route, rank)
        turns = 4 * down, 4 * up + 2, 4 * back_up + 3, 4 * back_down + 1
        orders.append(_by_turn(_passes(route, rank), turns))
    return orders


def _zbv(route: LegRoute) -> Table:
    return route.table(_split(route, v_shaped(route), route.stages))


def _dualpipe_v(route: LegRoute) -> Table:
    """The same beats, but each steady forward overlaps a full backward of the other chunk."""
    orders, paired, whole = [], set[int](), set[int]()
    for rank in range(route.ranks):
        down, up, back_up, back_down = _v_beats(route, rank)
        forwards, backwards = _passes(route, rank)
        turns = 4 * down - np.where(down < 0, 0, 2), 4 * up, 4 * back_up + 3, 4 * back_down + 1
        orders.append(_by_turn((forwards, backwards), turns))
        paired.update(backwards[0][np.isin(back_up + 1, down[down >= 0])].tolist())
        paired.update(backwards[1][np.isin(back_down, up)].tolist())
        # While pairs go on, there is no wait in which a W that was put off could run.
        whole.update(backwards[0][np.isin(back_up + 1, up[up >= 0])].tolist())
    return route.table(_split(route, orders, route.stages + 1, whole | paired), paired)


def _decoupled(route: LegRoute) -> Table:
    """Each stage has its own objective, so its backward follows its forward at once."""
    orders = []
    for rank in range(route.ranks):
        forwards, backwards = _passes(route, rank)
        orders.append(np.stack([forwards.T, backwards[::-1].T], axis=-1).ravel().tolist())
    return route.table(orders, decoupled=True)


@dataclass(frozen=True)
class _NamedSchedule:
    build: Callable[[LegRoute], Table]
    chunks: int  # the default
    otherwise: str | None = None  # where the count of chunks is fixed, the planner for any count
    place: Callable[[int, int], list[int]] = looped


_PLANNERS = {
    "gpipe": _NamedSchedule(_breadth_first, 1, "looped-bfs"),
    "1f1b": _NamedSchedule(_one_forward_one_backward, 1, "interleaved-1f1b"),
    "interleaved-1f1b": _NamedSchedule(_one_forward_one_backward, 2),
    "looped-bfs": _NamedSchedule(_breadth_first, 2),
    "zero-bubble": _NamedSchedule(_zero_bubble, 1, "interleaved-zero-bubble"),
    "interleaved-zero-bubble": _NamedSchedule(_zero_bubble, 2),
    "zbv": _NamedSchedule(_zbv, 2, "interleaved-zero-bubble", folded),
    "dualpipe-v": _NamedSchedule(_dualpipe_v, 2, "interleaved-zero-bubble", folded),
    "decoupled": _NamedSchedule(_decoupled, 1),
}
PLANNERS = tuple(_PLANNERS)


def shape(ranks: int, microbatches: int, chunks: int) -> tuple[int, int, int]:
    ranks, chunks = whole_number("ranks", ranks), whole_number("chunks", chunks)
    microbatches = whole_number("microbatches", microbatches)
    admit(ranks * chunks, microbatches)
    return ranks, microbatches, chunks


def build(name: str, ranks: int, microbatches: int, chunks: int | None) -> Table:
    if name not in PLANNERS:
        message = f"there is no planner {name!r}; choose from {', '.join(PLANNERS)}"
        raise Refusal("unknown_planner", message)
    planner = _PLANNERS[name]
    chunks = planner.chunks if chunks is None else chunks
    ranks, microbatches, chunks = shape(ranks, microbatches, chunks)
    if planner.otherwise and chunks != planner.chunks:
        message = f"{name} needs chunks={planner.chunks}, not {chunks}; use {planner.otherwise}"
        raise Refusal("invalid_argument", message)
    placement = planner.place(ranks, chunks)
    return planner.build(LegRoute(placement, microbatches, Costs.of(len(placement))))


def _spread(table: Table, chunks: int) -> Table:
    """A schedule of one stage a rank, with each stage cut into `chunks` that run back to back."""
    wide = table.take(np.repeat(np.arange(len(table)), chunks))
    part = np.tile(np.arange(chunks), len(table))
    stage = wide.stage * chunks + np.where(wide.kind == FORWARD, part, chunks - 1 - part)
    return replace(wide, stages=table.stages * chunks, stage=stage)


def rivals(ranks: int, microbatches: int, chunks: int) -> Iterator[tuple[str, Table]]:
    """Every named schedule that trains a model of `ranks * chunks` stages end to end."""
    for name, planner in _PLANNERS.items():
        if name == "decoupled" or (planner.otherwise and planner.chunks not in (1, chunks)):
            continue
        if planner.chunks == 1:
            yield name, _spread(build(name, ranks, microbatches, 1), chunks)
        elif chunks > 1:
            yield name, build(name, ranks, microbatches, chunks)
