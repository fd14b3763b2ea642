"""Random graphs, lowered onto a grid: each is proved, and gives the interpreter's bytes."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import tessera
from conformance import Case, Dice, Mismatch, Tape, same
from conformance.choreographies import recording
from conformance.ops import answers, drawing, shrinking
from conformance.ops.oracle.terms import EDGES, OPERATORS
from tessera import choreo

PROFILES = ("acc32", "acc64")
_MOST_RECORDED = 50_000  # elements; a larger graph takes an emulator minutes
shrink = shrinking.shrink


def generate(dice: Dice, profile: str) -> Case:
    grid = [dice.between(1, 3), dice.between(1, 3)]
    case = drawing.draw(dice, profile) | {"grid": grid, "scheduler": dice.choice(choreo.SCHEDULERS)}
    return case | {"target": dice.choice(["wormhole", "blackhole"])}


def required() -> Iterator[str]:
    yield from (f"op:{name}" for name in OPERATORS)
    yield from (f"edge:{name}" for name in EDGES if name)


def _lowered(case: Case) -> tuple[tessera.Model, choreo.Program, list[Any]] | None:
    """The model, its program, and each step's outputs; or None if the graph itself is refused."""
    try:
        model = tessera.load(answers.answered(case)["file"], kernels="reference")
        expected = [model.run(*inputs) for inputs in case["steps"]]
    except tessera.Refusal:
        return None
    try:
        return model, choreo.lower(model, tuple(case["grid"]), target=case["target"]), expected
    except tessera.Refusal as refusal:
        if "past 2^" not in refusal.message:  # only an edge may be out of reach
            raise Mismatch(f"not placed: {refusal}") from None
        return None


def _named(ports: Sequence[Any], arrays: Sequence[Any]) -> dict[str, Any]:
    return {port.name: array for port, array in zip(ports, arrays, strict=True)}


def check(case: Case) -> Iterator[str]:
    if not (lowered := _lowered(case)):
        return
    model, program, expected = lowered
    same("the verdict", program.check().verdict, "proved")
    state: dict[str, object] = {}
    for step, (inputs, outputs) in enumerate(zip(case["steps"], expected, strict=True)):
        run = program.run(_named(model.inputs, inputs) | state, scheduler=case["scheduler"])
        for name, want in _named(model.outputs, outputs).items():
            same(f"step {step}: {name}", run.outputs[name], want)
        state = dict(run.state)
    yield from (f"op:{node.op}" for node in model.nodes)
    yield from (f"edge:{port.edge}" for port in (*model.inputs, *model.outputs) if port.edge)


def record(case: Case, tape: Tape) -> None:
    """The interpreter gives the outputs. It does not show its state, so that is this machine's."""
    if sum(math.prod(node["shape"]) for node in case["graph"]["nodes"]) > _MOST_RECORDED:
        return
    if not (lowered := _lowered(case)):
        return
    model, program, expected = lowered
    recording.load(tape, program.to_bytes(), large=True)
    recording.check(tape, "auto", ["proved"])
    state: dict[str, object] = {}
    for inputs, outputs in zip(case["steps"], expected, strict=True):
        given = _named(model.inputs, inputs) | state
        state = dict(program.run(given).state)
        expect = {"tensors": state | _named(model.outputs, outputs)}
        recording.run(tape, program, expect, confluent=True, inputs=given)
