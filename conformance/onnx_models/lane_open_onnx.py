"""Generated ONNX models with open axes, against ONNX Runtime at several sizes each."""

from collections.abc import Iterator

import onnx
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

import tessera
from conformance import Case, Dice, _opening, same
from conformance.onnx_models import FAMILIES, answers, exports
from conformance.onnx_models.writer import Net


def required() -> set[str]:
    return {f"open_onnx:{name}" for name in exports.FAMILIES}


def _written(dice: Dice, net: Net, shapes: _opening.Shapes) -> bytes:
    """With these symbols in its inputs, and no other shape stated."""
    data = net.quantized(dice.choice(net.schemes)) if net.is_float else net.to_bytes()
    model = onnx.ModelProto.FromString(data)
    for info in (*model.graph.value_info, *model.graph.output):
        info.type.tensor_type.ClearField("shape")
    for info in model.graph.input:
        for dim, size in zip(info.type.tensor_type.shape.dim, shapes[info.name], strict=True):
            if isinstance(size, str):
                dim.dim_param = size
    return bytes(model.SerializeToString())


def export_case(dice: Dice, family: str) -> Case:
    """A model that computes with its shapes, and must load."""
    net = exports.FAMILIES[family](dice)
    case = {"family": family, "model": _written(dice, net, net.shapes), "inputs": net.examples}
    return case | _opening.with_runs(dice, net.shapes, net.ranges) | {"must_load": True}


def generate(dice: Dice, profile: str) -> Case:
    """Every other case is one of `exports`. The rest open axes of models that were fixed."""
    if dice.index % 2:
        return export_case(dice, list(exports.FAMILIES)[dice.index // 2 % len(exports.FAMILIES)])
    family = list(FAMILIES)[dice.index // 2 % len(FAMILIES)]
    net = FAMILIES[family](dice)
    case = _opening.opened(dice, net.examples)
    model = _written(dice, net, case["shapes"])
    return case | {"family": family, "model": model, "inputs": net.examples}


def check(case: Case) -> Iterator[str]:
    if (model := _opening.load_open(case)) is None:
        yield "open_onnx:refused"
        return
    for run in case["runs"]:
        inputs = _opening.inputs_at(case, run)
        try:
            answers.hold_loaded(model, case["model"], inputs)
        except InvalidArgument:  # it reflects no padding twice. A fixed import must take that too
            shapes = {name: x.shape for name, x in inputs.items()}
            same(
                "a fixed import",
                *(it.run(inputs)[0] for it in (model, tessera.load(case["model"], shapes=shapes))),
            )
    yield f"open_onnx:{case['family']}"
