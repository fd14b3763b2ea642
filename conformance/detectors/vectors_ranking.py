"""Every rule of `top` and `suppress`: at its edges by hand, and on a few drawn graphs."""

from collections.abc import Iterator

from conformance import Case, Dice, Vector
from conformance.detectors.drawing import drawn
from conformance.ops.answers import answered, check, record
from conformance.ops.draft import Draft

__all__ = ["PAGES", "build", "check", "record"]

PAGES = ("docs/detectors.md",)
_RULES = {"top": ["TOP-1", "TOP-2"], "suppress": [f"SUPPRESS-{n}" for n in (1, 2, 3, 4)]}


def _ties() -> Case:
    g = Draft()
    scores = g.input([2, 7], "int8")
    outputs = [g.add("top", [scores], [least], None, [2, 8]) for least in (-128, 5, 6, 128)]
    return g.case(outputs, [[[5, 9, 5, -128, 9, 5, 127], [5] * 7]]) | {"fast": outputs}


def _suppressed(boxes: list[list[int]], *overlaps: int) -> Case:
    """The first class has the boxes in falling order, and the second in rising order."""
    g, count = Draft(), len(boxes)
    operands = g.input([1, 2, count], "uint8"), g.input([1, count, 4], "int64", (-(2**61), 2**61))
    outputs = [g.add("suppress", operands, [0, it], None, [1, 2, count]) for it in overlaps]
    return g.case(outputs, [[[[7] * count, [*range(count)]]], [boxes]]) | {"fast": outputs}


def _cases() -> Iterator[tuple[str, str, Case]]:
    far, side = 2**61, 2**31 - 1
    chain = [[0, 0, 2, 2], [0, 1, 2, 3], [0, 2, 2, 4]]
    flat = [[0, 0, 4, 4], [4, 4, 0, 0], [0, 4, 4, 0], [1, 1, 1, 3], [1, 1, 1, 3], [4, 0, 8, 4]]
    widest = [[0, 0, side, side], [0, 1, side, side]]
    coarse = [[-far, 0, far, 3], [-far, 0, 2**31, 3], [0, 0, 2**32 - 1, 3]]
    yield "top", "ties", _ties()
    yield "suppress", "at_the_overlap", _suppressed([[0, 0, 2, 2], [0, 0, 2, 1]], 2**30, 2**30 - 1)
    yield "suppress", "only_by_kept_boxes", _suppressed(chain, 2**29)
    yield "suppress", "turned_flat_and_touching", _suppressed(flat, 0, 2**31 - 1, 2**31)
    yield "suppress", "widest_exact_sides", _suppressed(widest, 2**31 - 1, 2**31 - 2)
    yield "suppress", "coarse_sides", _suppressed(coarse, 0, 2**30, 2**30 - 1)
    for op in _RULES:
        yield from ((op, f"drawn_{index}", drawn(Dice(op, index), op, 31)) for index in range(5))


def build() -> Iterator[Vector]:
    for op, name, case in _cases():
        yield Vector(f"{op}_{name}", _RULES[op], answered(case))
