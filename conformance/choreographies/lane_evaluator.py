"""Random choreographies, sound and broken: the evaluator against the oracle."""

import copy
from collections.abc import Iterator

from conformance import Case, Dice, Skip, missing
from conformance.choreographies import bodies, drawing, traffic
from conformance.choreographies.answers import answered, check, record

__all__ = ["answered", "check", "generate", "record", "required", "shrink", "skip"]

_OPERATIONS = """loop reserve push wait pop fill read write send multicast read_barrier
write_barrier flush atomic_barrier sem_set sem_inc sem_wait sem_wait_min sem_multicast barrier
acquire release pack copy add bias matmul requantize relu generic
fetch peek sem_send sem_inc_multicast store unpack pack_opaque assume_room assume_pages sem_assume
sem_write"""
# The rarer faults have vectors.
_FAULTS = """deadlock buffer_overflow push_without_data read_before_wait pop_before_wait
accumulator_protocol data_race trip_out_of_range"""


def skip() -> Skip | None:
    return missing("ml_dtypes")


def perhaps_damaged(dice: Dice, program: Case) -> Case:
    if not (sound := dice.chance(0.4)):
        drawing.damage(dice, program)
    return {"program": program, "sound": sound}


def generate(dice: Dice, profile: str) -> Case:
    if dice.chance(0.25):
        return perhaps_damaged(dice, traffic.Traffic(dice).program())
    program = drawing.draw(dice)
    return perhaps_damaged(dice, drawing.of_format_2(program) if dice.chance(0.4) else program)


def required() -> Iterator[str]:
    nodes = ("constant", "position", "load", *bodies.EITHER, *bodies.DIVISIONS)
    families = {
        "op": _OPERATIONS.split(),
        "fault": _FAULTS.split(),
        "node": [*nodes, *bodies.WHOLE, *bodies.REAL],
        "fold": [*bodies.FOLDS],
        "type": [*drawing.FLOATS, *drawing.INTEGERS],
    }
    yield from {f"{family}:{name}" for family, names in families.items() for name in names}


def shrink(case: Case) -> Iterator[Case]:
    """Without an engine, then without an operation. What is left need not be sound."""
    engines = case["program"]["engines"]
    for index in range(len(engines)):
        if fewer := [*engines[:index], *engines[index + 1 :]]:
            yield {"program": case["program"] | {"engines": fewer}, "sound": False}
    for number in range(len(list(drawing.places(engines)))):
        program = copy.deepcopy(case["program"])
        ops, index = list(drawing.places(program["engines"]))[number]
        del ops[index]
        yield {"program": program, "sound": False}
