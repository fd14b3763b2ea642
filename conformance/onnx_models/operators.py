"""One float operator with random options, between two that the quantiser always takes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from conformance._dice import Dice
from conformance.onnx_models.writer import Net

Layer = Callable[[Net, str, list[int]], Any]
FAMILIES: dict[str, Callable[[Dice], Net]] = {}
FUNCTIONS = (
    *("Abs", "Neg", "Sign", "Floor", "Ceil", "Round", "Exp", "Erf", "Tanh", "Sigmoid", "Relu"),
    *("LeakyRelu", "HardSigmoid", "HardSwish", "Gelu", "Mish", "Elu", "Selu", "Celu", "Softplus"),
    *("Softsign", "ThresholdedRelu", "com.microsoft.QuickGelu", "com.microsoft.FastGelu"),
)


def _family(*ranks: int) -> Callable[[Layer], Layer]:
    def enter(layer: Layer) -> Layer:
        def draw(dice: Dice) -> Net:
            n, rank = Net(dice), dice.choice(ranks)
            shape = [dice.between(1, 2), 4, *(dice.between(5, 8) for _ in range(rank - 2))]
            x = n.input(*shape)
            if rank > 2 and dice.chance(0.5):  # which leaves the channels last
                x = n.Conv(x, n.weights(4, 4, *[1] * (rank - 2)))
            else:
                x = n.Mul(x, 1.5)
            return n.giving(n.Mul(layer(n, x, shape), 0.75))

        FAMILIES[layer.__name__] = draw
        return layer

    return enter


def _window(d: Dice, count: int, dilated: bool = True) -> dict[str, Any]:
    kernel = [d.between(1, 3) for _ in range(count)]
    options: dict[str, Any] = {"kernel_shape": kernel}
    if d.chance(0.25):
        strides = [d.between(1, side) for side in kernel]
        mode = d.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])
        return options | {"strides": strides, "auto_pad": mode}
    options["strides"] = [d.between(1, 3) for _ in kernel]
    options["pads"] = [d.between(0, side - 1) for side in kernel * 2]
    return options | {"dilations": [d.between(1, 2 if dilated else 1) for _ in kernel]}


def _ceil_mode(d: Dice, window: dict[str, Any]) -> int:
    return d.between(0, 1 if "pads" in window else 0)


@_family(3, 4, 5)
def conv(n: Net, x: str, shape: list[int]) -> Any:
    window, group = _window(n.dice, len(shape) - 2), n.dice.choice([1, 2, 4])
    weights = n.weights(8, 4 // group, *window["kernel_shape"])
    bias = n.floats(8)
    operands = [weights, bias] if n.dice.between(0, 1) else [weights]
    return n.Conv(x, *operands, group=group, **window)


@_family(3, 4)
def conv_transpose(n: Net, x: str, shape: list[int]) -> Any:
    window = _window(n.dice, len(shape) - 2)
    if "pads" in window:
        window["output_padding"] = [n.dice.between(0, step - 1) for step in window["strides"]]
    group = n.dice.choice([1, 1, 2])
    bias = [n.floats(3)] if group == 1 else []  # the quantiser cannot scale a grouped one's
    return n.ConvTranspose(
        x, n.weights(4, 3, *window["kernel_shape"]), *bias, group=group, **window
    )


@_family(2)
def gemm(n: Net, x: str, shape: list[int]) -> Any:
    d = n.dice
    flip_a, flip_b = d.between(0, 1), d.between(0, 1)
    depth = shape[0] if flip_a else shape[1]
    weights = n.weights(7, depth) if flip_b else n.weights(depth, 7)
    factors = {"alpha": d.choice([1.0, 2.0, 0.3]), "beta": d.choice([1.0, 1.0, 0.5])}
    return n.Gemm(x, weights, n.floats(7), transA=flip_a, transB=flip_b, **factors)


@_family(2, 3, 4)
def matmul(n: Net, x: str, shape: list[int]) -> Any:
    if n.dice.chance(0.5):
        return n.MatMul(x, n.input(*shape[n.dice.between(0, 1) : -2], shape[-1], 3))
    return n.MatMul(x, n.weights(shape[-1], 5))


@_family(3, 4, 5)
def max_pool(n: Net, x: str, shape: list[int]) -> Any:
    window = _window(n.dice, len(shape) - 2)
    return n.MaxPool(x, ceil_mode=_ceil_mode(n.dice, window), **window)


@_family(3, 4, 5)
def average_pool(n: Net, x: str, shape: list[int]) -> Any:
    window = _window(n.dice, len(shape) - 2, dilated=False)
    window.pop("dilations", None)  # which QLinearAveragePool lacks
    padded = n.dice.between(0, 1)
    ceiled = _ceil_mode(n.dice, window)
    return n.AveragePool(x, count_include_pad=padded, ceil_mode=ceiled, **window)


@_family(3, 4, 5)
def global_pool(n: Net, x: str, shape: list[int]) -> Any:
    return n.node(n.dice.choice(["GlobalAveragePool", "GlobalMaxPool"]), x)


@_family(4)
def resize(n: Net, x: str, shape: list[int]) -> Any:
    d = n.dice
    modes = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    options = {
        "mode": d.choice(["nearest", "nearest", "linear", "linear", "cubic"]),
        "coordinate_transformation_mode": d.choice(modes),
        "nearest_mode": d.choice(["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]),
    }
    if options["mode"] == "cubic":
        n.only_qdq()
    if d.chance(0.5):
        return n.Resize(x, None, None, [*shape[:2], d.between(1, 17), d.between(1, 17)], **options)
    scales = [1, 1, *(d.choice([0.5, 0.6, 1.5, 2, 3]) for _ in range(2))]
    return n.Resize(x, None, np.array(scales, np.float32), **options)


@_family(2, 4)
def function(n: Net, x: str, shape: list[int]) -> Any:
    return n.node(n.dice.choice(FUNCTIONS), x)


@_family(4)
def function_of_a_difference(n: Net, x: str, shape: list[int]) -> Any:
    """The quantiser leaves Sub alone, so the function's operand is too wide to list.

    A handful of elements could calibrate a 16-bit step finer than fixed point holds: a refusal.
    """
    wide = n.Sub(x, n.Mul(n.input(*shape), 0.5))
    kind = n.dice.choice(
        [
            "Abs",
            "Erf",
            "Tanh",
            "HardSigmoid",
            "HardSwish",
            "Gelu",
            "Mish",
            "Sqrt",
            "Elu",
            "Selu",
            "Celu",
            "Softplus",
        ]
    )
    return n.node(kind, n.Max(n.Abs(wide), 0.05) if kind == "Sqrt" else wide)


@_family(2, 3, 4)
def binary(n: Net, x: str, shape: list[int]) -> Any:
    d = n.dice
    other = [extent if d.chance(0.7) else 1 for extent in shape[d.between(0, len(shape)) :]]
    kind = d.choice(["Add", "Sub", "Mul", "Div", "Min", "Max", "PRelu"])
    y = n.Mul(n.input(*other or [1]), 0.5) if d.chance(0.6) else n.floats(*other)
    return n.node(kind, x, n.Add(n.Abs(y), 0.5) if kind == "Div" and isinstance(y, str) else y)


@_family(2, 4)
def where(n: Net, x: str, shape: list[int]) -> Any:
    n.only_qdq()
    return n.Where(n.given(n.floats(*shape[1:]) > 0), x, n.Mul(n.input(*shape), 3.0))


@_family(2, 3, 4)
def reduction(n: Net, x: str, shape: list[int]) -> Any:
    d = n.dice
    kind = d.choice(["Sum", "Mean", "Max", "Min", "L1", "L2", "SumSquare"])
    axes = d.sample(range(-len(shape), 0), d.between(1, len(shape) - 1))
    return n.node(f"Reduce{kind}", x, axes, keepdims=d.between(0, 1))


@_family(2, 3, 4)
def softmax(n: Net, x: str, shape: list[int]) -> Any:
    return n.node(
        n.dice.choice(["Softmax", "LogSoftmax"]), x, axis=n.dice.between(1, len(shape) - 1)
    )


@_family(3, 4)
def normalization(n: Net, x: str, shape: list[int]) -> Any:
    kind = n.dice.choice(["Layer", "Instance", "Batch", "Lp"])
    width = shape[-1] if kind == "Layer" else 4
    count = {"Batch": 4, "Lp": 0}.get(kind, 2)
    return n.node(f"{kind}Normalization", x, *(np.abs(n.floats(width)) + 0.1 for _ in range(count)))


@_family(4)
def local_response(n: Net, x: str, shape: list[int]) -> Any:
    d = n.dice
    options = {
        "alpha": d.choice([1e-4, 0.5]),
        "beta": d.choice([0.5, 0.75]),
        "bias": d.choice([1.0, 2.0]),
    }
    return n.LRN(x, size=d.choice([3, 5]), **options)


@_family(3)
def einsum(n: Net, x: str, shape: list[int]) -> Any:
    equation = n.dice.choice(
        ["bid,bjd->bij", "bid,bjd->jbi", "...d,...d->...", "bid,bje", "bid,cid"]
    )
    other = n.Mul(n.input(*shape), 0.5) if n.dice.chance(0.6) else n.floats(*shape)
    return n.Einsum(x, other, equation=equation)


@_family(3, 4)
def pad(n: Net, x: str, shape: list[int]) -> Any:
    mode = n.dice.choice(["constant", "constant", "edge", "reflect"])
    least = -1 if mode == "constant" else 0
    pads = [n.dice.between(least, 3) if axis else 0 for axis in [*range(len(shape))] * 2]
    if n.dice.between(0, 1 if mode == "constant" else 0):
        return n.Pad(x, pads, 0.37, mode=mode)
    return n.Pad(x, pads, mode=mode)


@_family(4)
def movement(n: Net, x: str, shape: list[int]) -> Any:
    d, axis = n.dice, n.dice.between(-3, -1)
    moves: list[Callable[[], Any]] = [
        lambda: n.Transpose(x, perm=d.sample(range(4), 4)),
        lambda: n.Reshape(x, d.choice([[0, -1], [0, 0, -1], [0, 0, 1, 0, -1], [-1, 2]])),
        lambda: n.Squeeze(n.Unsqueeze(x, [axis, 0]), [0]),
        lambda: n.Slice(x, [-1], [-99], [axis], [-2]),
        lambda: n.Split(x, axis=axis, num_outputs=2, results=2)[1],
        lambda: n.Concat(x, n.Mul(x, 3.0), axis=axis),
        lambda: n.Gather(x, d.choice([1, [-1, 0, 2], [[1], [3]]]), axis=axis),
        lambda: n.GatherElements(x, n.given(n.rng.integers(-4, 4, shape)), axis=axis),
        lambda: n.Tile(x, [2, 1, 1, 3]),
        lambda: n.Expand(n.Unsqueeze(x, [2]), [1, 3, 1, 1]),
        lambda: n.DepthToSpace(x, blocksize=2, mode=d.choice(["DCR", "CRD"])),
        lambda: n.SpaceToDepth(n.Slice(x, [0, 0], [4, 4], [2, 3]), blocksize=2),
        lambda: n.CumSum(x, axis, exclusive=d.between(0, 1), reverse=d.between(0, 1)),
        lambda: n.TopK(x, [3], axis=axis, largest=d.between(0, 1), results=2)[0],
        lambda: n.Trilu(x, upper=d.between(0, 1)),
    ]
    return d.choice(moves)()
