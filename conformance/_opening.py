"""What the importers' lanes for open shapes share: choosing ranges, and inputs of other sizes.

In a case, `shapes` has for each axis of each input a size or a symbol, and `ranges` has each
symbol's start, stop and step. Each of its `runs` gives every symbol a size.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import tessera
from conformance._case import Array, Case, Mismatch, same
from conformance._dice import Dice

Shapes = Mapping[str, Sequence[int | str]]
_FAIR = ("shape_mismatch", "unsupported_operator", "operand_range", "accumulator_overflow")


def opened(dice: Dice, examples: Mapping[str, Array]) -> Case:
    """Opens one or two axes around their sizes, and with them those that they broadcast with."""
    axes = sorted(
        {(at - x.ndim, n) for x in examples.values() for at, n in enumerate(x.shape) if n}
    )
    chosen = dice.sample(axes, min(dice.between(1, 2), len(axes)))
    if axes and dice.chance(0.4):
        chosen = axes[:1]
    symbols = {axis: f"size{number}" for number, axis in enumerate(chosen)}
    shapes = {
        name: [symbols.get((at - x.ndim, n), n) for at, n in enumerate(x.shape)]
        for name, x in examples.items()
    }
    ranges = {}
    for (_, size), symbol in symbols.items():
        step = dice.choice([1, 1, *(step for step in (2, 4) if size % step == 0)])
        first = max(size - step * dice.between(0, 3), step)
        ranges[symbol] = [first, size + step * dice.between(1, 4) + 1, step]
    return with_runs(dice, shapes, ranges)


def with_runs(dice: Dice, shapes: Shapes, ranges: Mapping[str, Sequence[int]]) -> Case:
    """At the least, somewhere, and at the most."""
    values = {symbol: range(*it) for symbol, it in ranges.items()}
    picks: list[Any] = [min, dice.choice, max]
    runs = [{symbol: pick(it) for symbol, it in values.items()} for pick in picks]
    return {"shapes": dict(shapes), "ranges": dict(ranges), "runs": runs}


def ranged(case: Case) -> dict[str, list[int | range]]:
    """The `shapes` of `tessera.load`."""
    return {
        name: [range(*case["ranges"][size]) if isinstance(size, str) else size for size in shape]
        for name, shape in case["shapes"].items()
    }


def inputs_at(case: Case, run: Mapping[str, int]) -> dict[str, Array]:
    """The case's `inputs`, cut or repeated to the sizes of a run."""
    inputs = dict(case["inputs"])
    for name, shape in case["shapes"].items():
        for axis, size in enumerate(shape):
            if isinstance(size, str):
                inputs[name] = inputs[name].take(np.arange(run[size]), axis, mode="wrap")
    return inputs


def load_open(case: Case) -> tessera.Model | None:
    """None if the ranges are refused, as they may be where the model does not take them all."""
    try:
        return tessera.load(case["model"], threads=1, shapes=ranged(case))
    except tessera.Refusal as refusal:
        if refusal.code not in _FAIR or case.get("must_load"):
            raise Mismatch(f"the ranges are refused: {refusal}") from None
    return None


def hold_to_fixed(case: Case) -> bool:
    """Each run has the bytes of an import at its own sizes. False if the ranges are refused."""
    if (model := load_open(case)) is None:
        return False
    for run in case["runs"]:
        inputs = inputs_at(case, run)
        shapes = {name: x.shape for name, x in inputs.items()}
        wanted = tessera.load(case["model"], 1, "reference", shapes=shapes).run(inputs)
        for at, (got, want) in enumerate(zip(model.session().run(inputs), wanted, strict=True)):
            if 1 in run.values() and got.ndim > want.ndim:  # squeezing keeps an open axis
                got = got.reshape(want.shape)
            same(f"out{at} at {run}", got, want)
    return True
