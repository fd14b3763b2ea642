"""Integer operators with random options. Their results are exact."""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import helper

from conformance._dice import Dice
from conformance.onnx_models.writer import Net

_BYTES = ("int8", "uint8")
_SHAPE = (2, 3, 4)


def conv_integer(d: Dice) -> Net:
    n, count, group = Net(d), d.between(1, 2), d.choice([1, 2])
    x = n.given(d.array([2, 4, *[7] * count], "uint8"))
    weights = d.array([6, 4 // group, *(d.between(1, 3) for _ in range(count))], "uint8")
    operands: list[Any] = [weights, d.array([], "uint8"), d.array([], "uint8")][: d.between(1, 3)]
    operands = [n.given(array) if d.chance(0.3) else array for array in operands]
    window = {"pads": [d.between(0, 2) for _ in range(2 * count)], "strides": [2] * count}
    return n.giving(n.ConvInteger(x, *operands, group=group, **window))


def matmul_integer(d: Dice) -> Net:
    n, depth = Net(d), d.between(1, 70)
    left, right = d.choice([("uint8", "uint8"), ("uint8", "int8"), ("int8", "int8")])
    a = n.given(d.array([*[2] * d.between(0, 2), 3, depth], left))
    zeros = d.array([], left), d.array(d.choice([[], [5]]), right)
    operands: list[Any] = [d.array([depth, 5], right), *zeros]
    operands = [n.given(array) if d.chance(0.3) else array for array in operands[: d.between(1, 3)]]
    sums = n.MatMulInteger(a, *operands)
    return n.giving(n.Add(sums, d.array([5], "int32", -1000, 1000)))


def arithmetic(d: Dice) -> Net:
    n, dtype = Net(d), d.choice(["int8", "uint8", "int16", "uint16", "int32", "int64"])
    kinds = ["Add", "Sub", "Mul", "Div", "Mod", "BitwiseAnd", "BitwiseOr", "BitwiseXor"]
    kinds += ["Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"]
    if "16" not in dtype:
        kinds += ["Min", "Max"]
    kind = d.choice(kinds)
    ends = (-(2**31), 2**31 - 1) if dtype == "int64" else (None, None)
    a, b = d.array(_SHAPE, dtype, *ends), d.array(_SHAPE[d.between(0, 3) :], dtype, *ends)
    if kind in ("Div", "Mod"):
        b = np.where((b == 0) | (b.astype(np.int64) == -1), np.array(3, dtype), b)
    options = {"fmod": d.between(0, 1)} if kind == "Mod" else {}
    return n.giving(n.node(kind, n.given(a), n.given(b) if d.chance(0.7) else b, **options))


def integer_layer(d: Dice) -> Net:
    n = Net(d)
    x, axis = n.given(d.array(_SHAPE, "int32", -(2**20), 2**20)), d.between(-3, 2)
    cast = helper.np_dtype_to_tensor_dtype(np.dtype(d.choice([*_BYTES, "int16", "uint32", "bool"])))
    layers: list[Callable[[], Any]] = [
        lambda: n.node(d.choice(["Abs", "Neg", "Sign", "Relu", "BitwiseNot"]), x),
        lambda: n.Cast(x, to=cast),
        lambda: n.Clip(x, np.int32(-50), np.int32(70000)),
        lambda: n.node(d.choice(["ReduceSum", "ReduceMax", "ReduceMin", "ReduceMean"]), x, [axis]),
        lambda: n.node(d.choice(["ArgMax", "ArgMin"]), x, axis=axis, select_last_index=1),
        lambda: n.Where(n.Not(n.Less(x, np.int32(9))), x, n.Neg(x)),
        lambda: n.CumSum(x, axis),
        lambda: n.TopK(x, [2], axis=axis, results=2)[1],
        lambda: n.MatMul(x, d.array([4, 2], "int32", -100, 100)),
        lambda: n.GatherND(x, n.given(d.array([2, 5, 1], "int64", -3, 2)), batch_dims=1),
        lambda: n.ScatterND(x, [[1, 2], [0, -3]], n.given(d.array([2, 4], "int32"))),
        lambda: n.BitShift(
            n.Cast(x, to=12), d.array([4], "uint32", 0, 31), direction=d.choice(["LEFT", "RIGHT"])
        ),
    ]
    return n.giving(d.choice(layers)())


FAMILIES: dict[str, Callable[[Dice], Net]] = {
    family.__name__: family for family in (conv_integer, matmul_integer, arithmetic, integer_layer)
}
