"""The search for each layer's precision: the cheapest plan whose measured error meets the goal.

Estimates say where more bits buy most. A measurement then says how far off they are as a whole,
and the next plan allows for that.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeVar

Levels = Mapping[str, int]  # the layers that are above their cheapest precision

_MOST_TRIALS = 5
_AIM = 0.85  # of the goal, so that one more trial is likely the last
_AMPLE = 0.25  # of the loss that is allowed. Less than this is worth nothing more
_BARGAIN = 8  # the share of the loss that a step saves, over the share of the cost that it adds
_MOST_FOR_BARGAINS, _WORTH_A_TRIAL = 0.1, 0.04  # of the cost
_FAR = 2.0  # times the goal
_TIE = 1.25  # where no plan meets the goal, losses within this ratio count as equal
_NEGLIGIBLE = 2.0**-14  # of the loss that is allowed: no step is taken for less


class Choice(NamedTuple):
    cost: float
    loss: float


Choices = Mapping[str, Sequence[Choice]]  # by layer, and then by level


class Trial(Protocol):
    @property
    def levels(self) -> Levels: ...
    @property
    def choices(self) -> Choices: ...
    @property
    def shortfall(self) -> float: ...  # its measured loss, over the goal


T = TypeVar("T", bound=Trial)


def in_all(choices: Choices, levels: Levels) -> Choice:
    taken = [each[levels.get(name, 0)] for name, each in choices.items()]
    return Choice(math.fsum(it.cost for it in taken), math.fsum(it.loss for it in taken))


class _Raise(NamedTuple):
    saved: float  # of the loss
    cost: float
    name: str
    level: int


def _raises(choices: Choices, levels: Levels) -> Iterator[_Raise]:
    for name, each in choices.items():
        present = each[levels.get(name, 0)]
        for level in range(levels.get(name, 0) + 1, len(each)):
            cost = max(each[level].cost - present.cost, 1)
            yield _Raise(present.loss - each[level].loss, cost, name, level)


def cheapest(choices: Choices, allowed: float) -> Levels:
    """Raises whichever layer saves most loss for its cost, until no more than `allowed` is left.

    It goes on while there are bargains, which leave a margin for next to no time.
    """
    levels: dict[str, int] = {}
    most_cost = math.inf
    least = math.fsum(min(it.loss for it in each) for each in choices.values())
    allowed = max(allowed, least * _TIE)
    while (whole := in_all(choices, levels)).loss > allowed * _AMPLE:
        steps = [it for it in _raises(choices, levels) if it.saved > allowed * _NEGLIGIBLE]
        if whole.loss <= allowed:
            most_cost = min(most_cost, whole.cost * (1 + _MOST_FOR_BARGAINS))
            steps = [it for it in steps if it.saved / whole.loss > _BARGAIN * it.cost / whole.cost]
            steps = [it for it in steps if whole.cost + it.cost <= most_cost]
        if not steps:
            break
        useful = whole.loss - allowed * _AMPLE
        best = max(steps, key=lambda it: min(it.saved, useful) / it.cost)
        levels[best.name] = best.level
    return levels


def _is_better(new: Trial, old: Trial) -> bool:
    dearer = in_all(new.choices, new.levels).cost / max(in_all(old.choices, old.levels).cost, 1)
    if max(new.shortfall, old.shortfall) <= 1:
        gain = (old.shortfall - new.shortfall) / max(old.shortfall, new.shortfall, _AMPLE)
        return gain > _BARGAIN / 2 * (dearer - 1)
    if min(new.shortfall, old.shortfall) <= 1:
        return new.shortfall <= 1
    return new.shortfall < old.shortfall * (_TIE if dearer < 1 else 1 / _TIE)


def search(first: T, attempt: Callable[[Levels], T]) -> T:
    """`first` has every layer at its cheapest precision."""
    best = last = first
    tried = [first.levels]
    while len(tried) < _MOST_TRIALS and last.shortfall:
        allowed = in_all(last.choices, last.levels).loss / last.shortfall * _AIM
        if best.shortfall > 1:  # estimates have misled it before, so it aims lower each time
            allowed /= max(len(tried) - 1, 1)
        levels = cheapest(last.choices, allowed)
        saves = 1 - in_all(best.choices, levels).cost / max(
            in_all(best.choices, best.levels).cost, 1
        )
        if levels in tried or (
            best.shortfall <= 1 and last is not first and saves < _WORTH_A_TRIAL
        ):
            break
        tried.append(levels)
        last = attempt(levels)
        best = last if _is_better(last, best) else best
    finest = {name: len(each) - 1 for name, each in best.choices.items() if len(each) > 1}
    if best.shortfall > _FAR and finest not in tried:  # the estimates miss whatever is the cause
        last = attempt(finest)
    return last if _is_better(last, best) else best
