"""What each stage costs, in the user's own units of time and of memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from tessera._arrays import Array
from tessera._native import Refusal

Cost: TypeAlias = float | Sequence[float] | Array

_LARGEST = 1e100  # sums of these stay finite


def amounts(name: str, given: Any, count: int, each: str = "stage") -> Array:
    """One number for all, or `count` of them."""
    try:
        values = np.asarray(given)
        values = np.asarray(np.nan) if values.dtype.kind in "bcSU" else values.astype(float)
    except (TypeError, ValueError, OverflowError):
        values = np.asarray(np.nan)
    if not ((values >= 0) & (values <= _LARGEST)).all():
        message = f"{name} is {given!r:.60}; give finite numbers that are not negative"
        raise Refusal("invalid_argument", message)
    if values.shape not in ((), (count,)):
        message = f"{name} has {values.size} values; give one, or one for each {each}: {count}"
        raise Refusal("invalid_argument", message)
    return np.broadcast_to(values, count)


@dataclass(frozen=True, eq=False)
class Costs:
    forward: Array
    backward_input: Array
    backward_weight: Array
    communication: Array  # from each stage to the next, and back
    activation: Array

    @classmethod
    def of(
        cls,
        stages: int,
        forward: Cost = 1,
        backward_input: Cost = 1,
        backward_weight: Cost = 1,
        communication: Cost = 0,
        activation: Cost = 1,
    ) -> "Costs":
        return cls(
            amounts("forward", forward, stages),
            amounts("backward_input", backward_input, stages),
            amounts("backward_weight", backward_weight, stages),
            amounts("communication", communication, stages - 1, "boundary between stages"),
            amounts("activation", activation, stages),
        )

    @property
    def work(self) -> Array:
        """All that a stage does for one micro-batch."""
        return np.asarray(self.forward + self.backward_input + self.backward_weight)
