"""The search for the fastest schedule at given costs, within a limit on memory."""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from tessera._float_mode import in_default_float_mode
from tessera._native import Refusal
from tessera.pipeline import _greedy, _planners
from tessera.pipeline._bound import lower_bound
from tessera.pipeline._costs import Cost, Costs, amounts
from tessera.pipeline._graph import DependencyGraph
from tessera.pipeline._plan import Plan
from tessera.pipeline._route import Filled, LegRoute, Orders, folded, looped
from tessera.pipeline._table import whole_number
from tessera.pipeline._timeline import Timeline

_ROUNDING = 1 + 1e-10  # sums of the same sizes in another order may differ by this
_MOST_TRIALS = 1000
_MOST_PASSES = 1_000_000  # over all the default trials
_OVERRUNS = (0.0, 0.5, 1.0)


@dataclass(frozen=True)
class Best:
    """The fastest schedule found. `named` has the timeline of each planner that it was held to."""

    __module__ = "tessera.pipeline"

    plan: Plan
    timeline: Timeline
    lower_bound: float
    named: dict[str, Timeline]

    @property
    def makespan(self) -> float:
        return self.timeline.makespan

    @property
    def gap(self) -> float:
        """How far the makespan is above the bound, as a share of the bound. At 0 it is optimal."""
        return self.makespan / self.lower_bound - 1 if self.lower_bound else 0.0


@dataclass(frozen=True)
class _Recipe:
    """Orders as they stand, or else the list scheduler's settings."""

    route: LegRoute
    orders: Orders | None = None
    windows: tuple[int, ...] = ()
    habits: tuple[int, ...] = ()
    overrun: float = 0.5


@dataclass(frozen=True)
class _Candidate:
    recipe: _Recipe
    orders: Orders
    filled: Filled

    @property
    def score(self) -> tuple[float, float]:
        """Ranks that finish sooner break a tie, which gives the climb a slope to follow."""
        return max(self.filled.ends), sum(self.filled.ends)


def _try(recipe: _Recipe, memory: float) -> _Candidate | None:
    route = recipe.route
    orders = recipe.orders or _greedy.dispatch(route, memory, recipe.windows, recipe.habits)
    filled = route.fill(orders, memory, recipe.overrun)
    return _Candidate(recipe, orders, filled) if filled else None


def _balanced(ranks: int, chunks: int, weights: Sequence[float]) -> list[int]:
    """A placement that gives each round's heaviest stage to the rank with least so far."""
    rounds = np.reshape(weights, (chunks, ranks))
    placement, load = np.empty((chunks, ranks), int), np.zeros(ranks)
    for chunk in np.argsort(-np.ptp(rounds, axis=1), kind="stable"):
        stages, takers = np.argsort(-rounds[chunk], kind="stable"), np.argsort(load, kind="stable")
        placement[chunk, stages] = takers
        load[takers] += rounds[chunk, stages]
    return [int(rank) for rank in np.argsort(placement[0])[placement.ravel()]]


def _placements(
    ranks: int, chunks: int, costs: Costs, given: Sequence[int] | None
) -> list[list[int]]:
    if given is None:
        even = (_balanced(ranks, chunks, it.tolist()) for it in (costs.work, costs.activation))
        found = looped(ranks, chunks), folded(ranks, chunks), *even, sorted(looped(ranks, chunks))
        return [list(it) for it in dict.fromkeys(map(tuple, found))]
    chosen = [whole_number("a stage's rank", it, 0) for it in given] if np.iterable(given) else []
    if sorted(chosen) != sorted(looped(ranks, chunks)):
        message = f"placement must name each of ranks 0 to {ranks - 1} for {chunks} of the stages"
        raise Refusal("invalid_argument", message)
    return [chosen]


def _held(route: LegRoute, flying: Sequence[float]) -> float:
    """The fullest rank's memory, with so many micro-batches in flight at each stage."""
    return float(np.bincount(route.placement, route.costs.activation * flying).max())


def _seeds(route: LegRoute, memory: float) -> Iterator[_Recipe]:
    """Starting points, the likeliest first. The first always fits."""
    ranks, chunks, count = route.ranks, route.stages // route.ranks, route.microbatches
    # To keep pace with the slowest rank, a stage holds its round trip's worth of micro-batches.
    end = np.cumsum(np.add(route.time, route.delay))
    trips = (end[::-1] - end + route.time)[: route.stages]
    pace = trips / (np.bincount(route.placement, route.costs.work).max() or 1)
    fitting = memory / (_held(route, pace) or 1)

    def greedy(scale: float, habit: int) -> _Recipe:
        windows = np.clip(np.ceil(pace * min(scale, 1e9)), 1, count).astype(int)
        return _Recipe(route, None, tuple(windows.tolist()), (habit,) * ranks)

    yield greedy(min(fitting, 3), _greedy.ALTERNATE)
    if route.placement == folded(ranks, 2):
        yield _Recipe(route, _planners.v_shaped(route))
    if route.placement == looped(ranks, chunks):
        for slope, size in product((1, 2), dict.fromkeys((ranks, 2 * ranks, -(-ranks // 2)))):
            yield _Recipe(route, _planners.alternating(route, max(1, count // size), slope)[0])
    for scale, habit in product((1, 0.75, 1.5, 0.5), _greedy.HABITS):
        yield greedy(scale * min(fitting, 2.5), habit)


def _retune(recipe: _Recipe, dice: random.Random) -> _Recipe:
    """The list scheduler with one setting changed."""
    windows, habits = list(recipe.windows), list(recipe.habits)
    if dice.random() < 0.3:
        habits[dice.randrange(len(habits))] = dice.choice(_greedy.HABITS)
    else:
        first, step = dice.randrange(len(windows)), dice.choice((-1, 1))
        for stage in range(first, min(len(windows), first + dice.choice((1, 1, len(habits))))):
            windows[stage] = max(1, windows[stage] + step)
    return replace(recipe, windows=tuple(windows), habits=tuple(habits))


def _reordered(trial: _Candidate, dice: random.Random) -> Orders:
    """Around one wait, runs a later pass in it, or runs what it waits for sooner."""
    route, orders = trial.recipe.route, list(trial.orders)
    count = route.microbatches
    for _ in range(20):
        this = dice.choice(trial.filled.stalls)
        hurry = dice.random() < 0.5
        while hurry and this >= count:
            this -= count
            if dice.random() < 0.6:
                break
        rank = route.rank[this // count]
        order = list(orders[rank])
        place, reach = order.index(this), dice.choice((1, 1, 2, 3))
        low, high = (place - reach, place) if hurry else (place, place + reach)
        if low < 0 or high >= len(order):
            continue
        # A leg keeps its micro-batches in order, which PyTorch needs of the last stage.
        if all(other // count != order[high] // count for other in order[low:high]):
            order.insert(low, order.pop(high))
            orders[rank] = order
            break
    return orders


def _reorder(trial: _Candidate, dice: random.Random) -> _Recipe:
    orders = _reordered(trial, dice) if trial.filled.stalls else trial.orders
    overrun = dice.choice(_OVERRUNS) if dice.random() < 0.1 else trial.recipe.overrun
    return _Recipe(trial.recipe.route, orders, overrun=overrun)


def _search(routes: list[LegRoute], memory: float, trials: int, bound: float) -> _Candidate:
    """Tries the seeds, then climbs: first by the list scheduler's settings, then pass by pass."""
    found, streams = list[_Candidate](), [_seeds(route, memory) for route in routes]
    seeding = max(1, trials // 2) if trials > 20 else max(1, trials)
    while streams and seeding:
        if recipe := next(stream := streams.pop(0), None):
            streams.append(stream)
            seeding, trials = seeding - 1, trials - 1
            if seed := _try(recipe, memory):
                found.append(seed)
            if found[-1].score[0] <= bound * _ROUNDING:
                return found[-1]
    dice = random.Random(0)
    current = min((it for it in found if it.recipe.windows), key=lambda it: it.score)
    for step in range(trials):
        if step == trials // 3:
            current = min([current, *found], key=lambda it: it.score)
        recipe = _retune(current.recipe, dice) if step < trials // 3 else _reorder(current, dice)
        if (trial := _try(recipe, memory)) and trial.score <= current.score:
            current = trial
        if current.score[0] <= bound * _ROUNDING:
            break
    return min([current, *found], key=lambda it: it.score)


@in_default_float_mode
def best(
    ranks: int,
    microbatches: int,
    chunks: int = 1,
    *,
    forward: Cost = 1,
    backward_input: Cost = 1,
    backward_weight: Cost = 1,
    communication: Cost = 0,
    activation: Cost = 1,
    memory_limit: float | None = None,
    placement: Sequence[int] | None = None,
    trials: int | None = None,
) -> Best:
    """Searches for the fastest schedule of `ranks * chunks` stages, with the costs of `simulate`.

    No rank holds more than `memory_limit`. `placement` fixes each stage's rank; otherwise a few
    placements are tried. `trials` is how many schedules to try beside the named planners. The
    same arguments give the same plan.
    """
    ranks, microbatches, chunks = _planners.shape(ranks, microbatches, chunks)
    stages = ranks * chunks
    costs = Costs.of(stages, forward, backward_input, backward_weight, communication, activation)
    limit = math.inf
    if memory_limit is not None and memory_limit != math.inf:
        limit = float(amounts("memory_limit", memory_limit, 1, "schedule")[0])
    if trials is None:
        trials = min(_MOST_TRIALS, _MOST_PASSES // (2 * stages * microbatches))
    trials, memory = whole_number("trials", trials, 0), limit * _ROUNDING
    routes = [
        LegRoute(it, microbatches, costs) for it in _placements(ranks, chunks, costs, placement)
    ]
    least = min(_held(route, [1] * stages) for route in routes)
    if least > memory:
        message = f"memory_limit is {limit:g}, but a single micro-batch needs {least:g} on one rank"
        raise Refusal("memory_limit_too_low", message)
    bounds = {it: lower_bound(it, limit) for it in routes if _held(it, [1] * stages) <= memory}

    allowed, rivals = [it.placement for it in routes], _planners.rivals(ranks, microbatches, chunks)
    tables = {name: it for name, it in rivals if it.placement.tolist() in allowed}
    named = {name: Timeline(name, DependencyGraph(table), costs) for name, table in tables.items()}
    bound = min(bounds.values())
    trial = _search(sorted(bounds, key=bounds.__getitem__), memory, trials, bound)
    tables["searched"] = trial.recipe.route.table(trial.filled.orders)
    timelines = {name: it for name, it in named.items() if it.peak_memory <= memory}
    timelines["searched"] = Timeline("searched", DependencyGraph(tables["searched"]), costs)
    name = min(timelines, key=lambda it: (timelines[it].makespan, timelines[it].peak_memory))
    if math.isclose(bound, timelines[name].makespan):
        bound = timelines[name].makespan
    return Best(Plan(name, tables[name]), timelines[name], bound, named)
