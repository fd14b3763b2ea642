"""A model's inputs and outputs: their shapes, and the edges that floats cross."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tessera._layers import Unsupported, edges, reals
from tessera._layers.values import (
    RANGES,
    Ints,
    Real,
    Value,
    as_ints,
    folded,
    is_integer,
    largest,
    plain,
    storage,
)
from tessera._native import Refusal
from tessera.importers._flow import unknown
from tessera.importers._ranges import described
from tessera.importers.onnx._casts import cast_type
from tessera.importers.onnx._quantization import DEQUANTIZE, QUANTIZE, is_fused, target
from tessera.importers.onnx._reader import Body, OnnxNode
from tessera.importers.onnx._rules import RULES, OnnxCall
from tessera.ops import Graph, same_size

AFFINE = ("Add", "Sub", "Mul", "Div")
_MONOTONE = ("Relu", "Clip")
_NO_SYMBOLS = ("?", "None")  # what exporters call any open extent, equal or not


def chosen_outputs(body: Body, cut: Sequence[str] | None) -> list[str]:
    known = [*body.inputs, *(name for node in body.nodes for name in node.outputs if name)]
    for name in cut or ():
        if name not in known and name not in body.constants:
            raise unknown("tensor", name, known)
    return list(dict.fromkeys(cut or body.outputs))


def symbols_of(body: Body) -> dict[tuple[str, int], str]:
    """The names that the file gives to axes of its inputs."""
    return {
        (name, axis): said
        for name in body.inputs
        for axis, said in enumerate(body.declared[name].shape or ())
        if isinstance(said, str) and said not in _NO_SYMBOLS
    }


def bound_symbols(body: Body, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, int]:
    """What `shapes` makes of each symbolic extent. One that leads a shape defaults to 1."""
    symbols: dict[str, int] = {}
    for name, shape in shapes.items():
        if name not in body.inputs:
            raise unknown("input", name, body.inputs)
        declared = body.declared[name].shape
        fits = min(shape, default=0) >= 0 and (declared is None or len(declared) == len(shape))
        for said, extent in zip(declared or (), shape, strict=False):
            if said == "":
                continue
            wanted = said if isinstance(said, int) else symbols.setdefault(said, extent)
            if not same_size(extent, wanted) and said not in _NO_SYMBOLS:
                fits = False
        if not fits:
            bound = "".join(
                f", {symbol} = {described([extent])[1:-1]}" for symbol, extent in symbols.items()
            )
            message = f'input "{name}" is {list(declared or ())}{bound}, and not {described(shape)}'
            raise Refusal("shape_mismatch", message)
    for name in body.inputs:
        declared = body.declared[name].shape
        if declared and isinstance(declared[0], str) and declared[0]:
            symbols.setdefault(declared[0], 1)
    return symbols


def input_shape(body: Body, name: str, symbols: Mapping[str, int]) -> tuple[int, ...]:
    declared = body.declared[name].shape
    shape = [symbols.get(said, said) if isinstance(said, str) else said for said in declared or ()]
    if shape and shape[0] == "":
        shape[0] = 1
    if declared is None or any(isinstance(extent, str) for extent in shape):
        shown = ", ".join(str(extent) if extent != "" else "?" for extent in shape)
        shown = "..." if declared is None else shown
        raise Refusal(
            "shape_mismatch",
            f'input "{name}" has symbolic dimensions; fix them with shapes={{"{name}": [{shown}]}} '
            "(--shape NAME=SIZE,SIZE). A size may be a range, such as range(1, 129) or 1..128",
        )
    return tuple(size for size in shape if isinstance(size, int))


def keeps_unquantized(call: OnnxCall, index: int) -> bool:
    """Whether a node may stand between a float input, at its input `index`, and a quantiser."""
    kind = call.node.kind
    if kind in AFFINE:
        constant = call.has(1 - index) and isinstance(folded(call.value(1 - index)), np.ndarray)
        return constant and (kind != "Div" or index == 0)
    if kind == "Cast":
        return cast_type(call) == "float32"
    return index == 0 and (kind in _MONOTONE or (kind in RULES and RULES[kind].moves))


def _demands(
    name: str, nodes: Sequence[OnnxNode], call_of: Callable[[OnnxNode], OnnxCall], served: set[str]
) -> tuple[set[Any], float]:
    """The grids that a float input reaches, and the magnitude past which all of them saturate.

    None stands for a grid that the edge cannot be: one per axis, or one behind arithmetic.
    The results of the quantisers and the arithmetic that are reckoned with go into `served`.
    """
    grids: set[Any] = set()
    reached, reach = {name: (1.0, 0.0, True)}, 0.0  # the least gain, the most offset, untouched
    for node in nodes:
        for index, source in enumerate(node.inputs):
            if source not in reached:
                continue
            (gain, offset, untouched), call = reached[source], call_of(node)
            if node.kind in QUANTIZE and index == 0 and call.has(1):
                served.add(node.place)
                scale = call.static(1, "scale")
                whole = untouched and scale.size == 1 and scale.item() != 0
                grid = target(call, ()) if whole else None
                grids.add((float(grid.scale), int(grid.zero), grid.dtype) if grid else None)
                steps = 1 << 8 * (call.static(2, "zero point").itemsize if call.has(2) else 2)
                reach = max(reach, steps * largest(scale) / gain + offset)
            elif keeps_unquantized(call, index):
                if node.kind in AFFINE:
                    untouched = False
                    served.add(node.place)
                    sizes = np.abs(call.static(1 - index, "operand").astype(np.float64))
                    sizes = 1 / sizes if node.kind == "Div" else sizes
                    if node.kind in ("Add", "Sub"):
                        offset += largest(sizes) / gain
                    elif sizes.any():
                        gain *= float(sizes[sizes > 0].min())
                reached |= dict.fromkeys(filter(None, node.outputs), (gain, offset, untouched))
    return grids, reach


def float_input(
    g: Graph,
    name: str,
    shape: tuple[int, ...],
    nodes: Sequence[OnnxNode],
    call_of: Callable[[OnnxNode], OnnxCall],
    served: set[str],
) -> Real:
    """An edge onto the grid of the input's quantiser, or onto a fine one if that cannot be."""
    try:
        grids, reach = _demands(name, nodes, call_of, served)
        fine = reals.unit_for(reach or 1.0, reals.BITS)
    except (Unsupported, ValueError):  # the walk meets the fault again, and names its place
        served.clear()
        grids, fine = set(), 1.0
    if len(grids) == 1 and None not in grids:
        scale, zero, dtype = grids.pop()
        if scale < 0:  # the same values, counted from the other end
            scale, zero = -scale, sum(RANGES[dtype]) - zero
        return edges.quantized_input(g, name, shape, scale, zero, dtype)
    return edges.fine_input(g, name, shape, fine)


def _result_scale_at(node: OnnxNode) -> int:
    """Which input of a quantiser or a fused operator is its result's scale."""
    if node.kind in QUANTIZE:
        return 1
    if node.kind.rpartition(".")[2] == "QGemm":
        return 7
    has_two_operands = len(node.inputs) > 6
    return 6 if has_two_operands else 3


def port_grid(
    name: str, nodes: Sequence[OnnxNode], call_of: Callable[[OnnxNode], OnnxCall]
) -> dict[str, Any]:
    """The scale and zero point that a model gives one of its integer inputs or outputs."""
    for node in nodes:
        kind = node.kind.rpartition(".")[2]
        fused = is_fused(node) and kind not in ("QLinearConcat", "QLinearWhere")
        if node.inputs[:1] == (name,) and (node.kind in DEQUANTIZE or fused):
            at = 1
        elif name in node.outputs and (node.kind in QUANTIZE or fused):
            at = _result_scale_at(node)
        else:
            continue
        given: list[Any] = [*call_of(node).given[at : at + 2], None, None]
        scale, zero = given[:2]
        zero = np.zeros(1, np.int8) if zero is None else zero
        if all(isinstance(it, np.ndarray) and it.size == 1 for it in (scale, zero)):
            usable = scale.dtype == np.float32 and 0 < scale.item() < np.inf
            return {"scale": scale.item(), "zero_point": int(zero.item())} if usable else {}
    return {}


def integer_input(g: Graph, name: str, shape: tuple[int, ...], dtype: str, grid: Any) -> Ints:
    """An int64 input declares the range of int32, which leaves its arithmetic room."""
    span = RANGES["int32" if dtype == "int64" else dtype]
    return plain(g.input(name, shape, storage(dtype), span, **grid), span)


def declare_output(g: Graph, name: str, value: Value, grid: Mapping[str, Any]) -> None:
    if is_integer(value):
        assert isinstance(value, Ints | np.ndarray)
        g.output(name, as_ints(g, value).laid(g), **grid)
    else:
        edges.float_output(g, name, value)
