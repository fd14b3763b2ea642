"""Random graphs, lowered onto a grid: each is proved, and gives the interpreter's bytes."""

from collections.abc import Iterator

import tessera
from conformance import Case, Dice, Mismatch, same
from conformance.ops import answers, drawing, shrinking
from conformance.ops.oracle.terms import EDGES, OPERATORS
from tessera import choreo

PROFILES = ("acc32", "acc64")
shrink = shrinking.shrink


def generate(dice: Dice, profile: str) -> Case:
    grid = [dice.between(1, 3), dice.between(1, 3)]
    return drawing.draw(dice, profile) | {"grid": grid, "scheduler": dice.choice(choreo.SCHEDULERS)}


def required() -> Iterator[str]:
    yield from (f"op:{name}" for name in OPERATORS)
    yield from (f"edge:{name}" for name in EDGES if name)


def check(case: Case) -> Iterator[str]:
    try:
        model = tessera.load(answers.answered(case)["file"], kernels="reference")
        expected = [model.run(*inputs) for inputs in case["steps"]]
    except tessera.Refusal:
        return
    try:
        program = choreo.lower(model, tuple(case["grid"]))
    except tessera.Refusal as refusal:
        if "past 2^" not in refusal.message:  # only an edge may be out of reach
            raise Mismatch(f"not placed: {refusal}") from None
        return
    same("the verdict", program.check().verdict, "proved")
    state: dict[str, object] = {}
    for step, (inputs, outputs) in enumerate(zip(case["steps"], expected, strict=True)):
        given = {port.name: it for port, it in zip(model.inputs, inputs, strict=True)}
        run = program.run(given | state, scheduler=case["scheduler"])
        for port, want in zip(model.outputs, outputs, strict=True):
            same(f"step {step}: {port.name}", run.outputs[port.name], want)
        state = dict(run.state)
    yield from (f"op:{node.op}" for node in model.nodes)
    yield from (f"edge:{port.edge}" for port in (*model.inputs, *model.outputs) if port.edge)
