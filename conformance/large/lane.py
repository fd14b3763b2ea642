"""Wide constants and attachments: the oracle's certificate, file and outputs, and Tessera's."""

from collections.abc import Iterator

from conformance import Case, Dice
from conformance.large.answers import answered, check, record
from conformance.large.drawing import KINDS, drawn
from conformance.ops.oracle.container import CHUNK

__all__ = ["PROFILES", "answered", "check", "generate", "record", "required"]

PROFILES = ("acc64",)


def generate(dice: Dice, profile: str) -> Case:
    case = drawn(dice, dice.choice((*KINDS, "matmul", "matmul")))
    case["threads"] = [dice.choice((1, 2, 3))]
    if dice.chance(0.5):
        sizes = {f"a{i}": dice.edgy(0, 200) for i in range(dice.between(0, 3))}
        case["graph"]["attachments"] = {name: dice.randbytes(size) for name, size in sizes.items()}
    if dice.chance(0.04):
        case["filler"] = dice.between(1, 3) * CHUNK + dice.edgy(-100, 100)
    return case


def required() -> Iterator[str]:
    yield from (f"op:{name}" for name in ("matmul", "conv", "conv_transpose", "gather"))
    yield from ("attachment:chunk", "attachment:chunks")
