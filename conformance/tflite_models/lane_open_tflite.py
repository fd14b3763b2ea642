"""Generated .tflite models with open axes, against imports at each run's own sizes."""

from collections.abc import Iterator

import tessera
from conformance import Case, Dice, _opening
from conformance.tflite_models import FAMILIES


def required() -> set[str]:
    kinds = "CONV_2D", "AVERAGE_POOL_2D", "MEAN", "STRIDED_SLICE", "GATHER", "SOFTMAX"
    return {f"open_tflite:{kind}" for kind in kinds}


def generate(dice: Dice, profile: str) -> Case:
    """The families take turns."""
    family = FAMILIES[dice.index % len(FAMILIES)]
    sample = family.case(dice.getrandbits(32), runs=1)
    ports = tessera.load(sample.model, 1, "reference").inputs
    inputs = {port.name: x for port, x in zip(ports, sample.steps[0], strict=True)}
    case = {"kind": family.kind, "model": sample.model, "inputs": inputs}
    return case | _opening.opened(dice, inputs)


def check(case: Case) -> Iterator[str]:
    yield f"open_tflite:{case['kind'] if _opening.hold_to_fixed(case) else 'refused'}"
