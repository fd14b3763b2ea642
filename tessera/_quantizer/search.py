"""The search for each layer's precision: the cheapest plan whose measured error meets the goal.

Estimates say where more bits buy most. A measurement then says how far off they are as a whole,
and the next plan allows for that.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeVar

Levels = Mapping[str, int]  # the layers that are above their cheapest precision

_MOST_TRIALS = 5
_AIM = 0.85  # of the goal, so that one more trial is likely the last
_CLOSE = 0.5  # of the goal. A plan that loses less may be dearer than it need be
_FAR = 2.0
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


def cheapest(choices: Choices, allowed: float) -> Levels:
    """Raises whichever layer saves most loss for its cost, until no more than `allowed` is left."""
    levels: dict[str, int] = {}
    left = in_all(choices, levels).loss
    while left > allowed:
        steps = []
        for name, each in choices.items():
            present = each[levels.get(name, 0)]
            for level, choice in enumerate(each):
                saved, cost = present.loss - choice.loss, max(choice.cost - present.cost, 1)
                if level > levels.get(name, 0) and saved > allowed * _NEGLIGIBLE:
                    steps.append((min(saved, left - allowed) / cost, saved, name, level))
        if not steps:
            break
        _, saved, name, level = max(steps)
        levels[name] = level
        left -= saved
    return levels


def _is_better(new: Trial, old: Trial) -> bool:
    is_cheaper = in_all(new.choices, new.levels).cost < in_all(old.choices, old.levels).cost
    if min(new.shortfall, old.shortfall) <= 1:
        return new.shortfall <= 1 and (old.shortfall > 1 or is_cheaper)
    return new.shortfall < old.shortfall * (_TIE if is_cheaper else 1 / _TIE)


def search(first: T, attempt: Callable[[Levels], T]) -> T:
    """`first` has every layer at its cheapest precision."""
    best = last = first
    tried = [first.levels]
    while len(tried) < _MOST_TRIALS and not (best is first and first.shortfall <= 1):
        if _CLOSE <= best.shortfall <= 1 or not last.shortfall:
            break
        allowed = in_all(last.choices, last.levels).loss / last.shortfall * _AIM
        if best.shortfall > 1:  # estimates have misled it before, so it aims lower each time
            allowed /= len(tried)
        if (levels := cheapest(last.choices, allowed)) in tried:
            break
        tried.append(levels)
        last = attempt(levels)
        best = last if _is_better(last, best) else best
    finest = {name: len(each) - 1 for name, each in best.choices.items() if len(each) > 1}
    if best.shortfall > _FAR and finest not in tried:  # the estimates miss whatever is the cause
        last = attempt(finest)
    return last if _is_better(last, best) else best
