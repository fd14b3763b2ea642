"""Graphs on both sides of TOSA's rules. Those load that Arm's reference model calls valid."""

from collections.abc import Callable, Iterator

import tessera
from conformance import Case, Dice, Mismatch
from conformance._models import check_everywhere
from conformance.tosa_models import writer
from conformance.tosa_models.writer import Ref, TosaGraph, code, ts

_NAN = ts.NanPropagationMode.PROPAGATE


def _resize(b: TosaGraph) -> Ref:
    """Along the rows. One of the three numbers is at its limit, or a step to either side."""
    d, unit = b.dice, b.dice.between(1, 3)
    numbers = {"step": d.between(1, 4), "offset": 0, "border": 0}
    name, limit = d.choice(
        [("step", 16), ("offset", -1), ("offset", 16), ("border", -16), ("border", 1)]
    )
    numbers[name] = limit * unit + d.between(-1, 1)
    step, offset, border = numbers.values()
    side = next((n for n in range(20, 80) if ((n - 1) * unit - offset + border) % step == 0), 20)
    rows = ((side - 1) * unit - offset + border) // step + 1
    shapes = [b.constant("shape", each) for each in ([unit, step, 1, 1], [offset, 0], [border, 0])]
    operands = [b.input("int8", [1, side, 1, 1]), *shapes]
    return b.add("RESIZE", operands, "int32", [1, rows, 1, 1], ts.ResizeMode.BILINEAR)


def _window(b: TosaGraph) -> Ref:
    """A pad may reach the kernel's size, and the last window may miss the edge."""
    d, side = b.dice, b.dice.between(4, 7)
    kernel, stride, pads = d.between(1, 3), d.between(1, 2), [d.between(0, 2), d.between(0, 1)]
    shape = [1, (side + sum(pads) - kernel) // stride + 1, 1, 1]
    x, pads, strides = b.input("int8", [1, side, 1, 1]), [*pads, 0, 0], [stride, 1]
    if d.chance(0.5):
        return b.add("MAX_POOL2D", [x], "int8", shape, [kernel, 1], strides, pads, _NAN)
    weights, bias = b.either("int8", [1, kernel, 1, 1]), b.constant("int32", [5])
    operands = [x, weights, bias, b.zero("int8"), b.zero("int8")]
    return b.add("CONV2D", operands, "int32", shape, pads, strides, [1, 1], False, code("int32"))


def _zero_point(b: TosaGraph) -> Ref:
    dtype = b.dice.choice(["int8", "int16", "int32"])
    zeros = [b.constant(dtype, [b.dice.choice([0, 0, 3])]) for _ in range(2)]
    return b.add("NEGATE", [b.input(dtype, [4], -100, 100), *zeros], dtype, [4])


def _operands(b: TosaGraph) -> Ref:
    """Their type may not be the operator's, and their ranks may differ."""
    d = b.dice
    kind = d.choice(["ADD", "SUB", "BITWISE_AND", "LOGICAL_OR"])
    dtype = d.choice(["bool", "int8", "int32", "int32"])
    shapes = [2, 3], d.choice([[1, 3], [1, 3], [3]])
    return b.add(kind, [b.input(dtype, shape, 0, 1) for shape in shapes], dtype, [2, 3])


_FORMS: dict[str, Callable[[TosaGraph], Ref]] = {
    "resize": _resize,
    "window": _window,
    "zero_point": _zero_point,
    "operands": _operands,
}


def required() -> set[str]:
    return {f"tosa_errors:{form}:{verdict}" for form in _FORMS for verdict in ("valid", "error")}


def generate(dice: Dice, profile: str) -> Case:
    """The forms take turns."""
    form, graph = list(_FORMS)[dice.index % len(_FORMS)], TosaGraph(dice)
    return {"form": form, "model": graph.to_bytes(_FORMS[form](graph)), "inputs": graph.examples}


def check(case: Case) -> Iterator[str]:
    form, model, inputs = case["form"], case["model"], case["inputs"]
    try:
        like = tessera.load(model, threads=1, kernels="reference").run(*inputs)
    except tessera.Refusal as refusal:
        if writer.is_valid(model, inputs):
            raise Mismatch(f"the reference model runs what is refused as {refusal}") from None
        yield f"tosa_errors:{form}:error"
    else:
        check_everywhere(form, model, [inputs], [writer.reference(model, inputs, like)])
        yield f"tosa_errors:{form}:valid"
