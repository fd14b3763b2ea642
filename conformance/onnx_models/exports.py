"""Models that compute with their own shapes, as exporters write them for open sizes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto, numpy_helper

from conformance import Array, Dice
from conformance.onnx_models.writer import Net

_END = 2**63 - 1
_WIDTH, _HEADS = 8, 2


class OpenNet(Net):
    """Its maxima often equal each other or a fixed size, which no importer may confuse."""

    def __init__(self, dice: Dice, **least: int) -> None:
        super().__init__(dice)
        self.shapes: dict[str, list[int | str]] = {}
        self.ranges = {
            symbol: [first, max(dice.choice((2, _WIDTH, _WIDTH, 13)), first + 3) + 1, 1]
            for symbol, first in {"batch": 1, **least}.items()
        }
        self.only_qdq()

    def open(self, *shape: int | str, draw: Callable[..., Array] | None = None) -> str:
        sizes = [range(*self.ranges[n])[-1] if isinstance(n, str) else n for n in shape]
        name = self.given((draw or self.floats)(*sizes), shape)
        self.shapes[name] = list(shape)
        return name

    def whole(self, *shape: int | str, below: int = 50) -> str:
        return self.open(*shape, draw=lambda *sizes: self.rng.integers(0, below, sizes))

    def mask(self) -> str:
        """Each text has its own length."""

        def draw(batch: int, tokens: int) -> Array:
            lengths = self.rng.integers(1, tokens + 1, (batch, 1))
            return np.asarray(np.arange(tokens) < lengths, np.int64)

        return self.open("batch", "tokens", draw=draw)

    def size(self, x: str, axis: int) -> Any:
        return self.Gather(self.Shape(x), axis)

    def listed(self, *sizes: Any) -> Any:
        parts = [self.Unsqueeze(n, [0]) if isinstance(n, str) else [n] for n in sizes]
        return self.Concat(*parts, axis=0)

    def positions(self, x: str, axis: int) -> Any:
        return self.Range(0, self.size(x, axis), 1)

    def real(self, x: str) -> Any:
        return self.Cast(x, to=TensorProto.FLOAT)

    def dense(self, x: str, width: int = _WIDTH) -> Any:
        return self.MatMul(x, self.weights(_WIDTH, width))

    def full(self, shape: str, value: Any) -> Any:
        return self.ConstantOfShape(shape, value=numpy_helper.from_array(np.array([value])))


def _looked_up_mask(net: OpenNet, mask: str) -> Any:
    """`mask[batches, keys]`, in the two ways that PyTorch exports it."""
    rows = net.Unsqueeze(net.positions(mask, 0), [1, 2, 3])
    keys = net.Unsqueeze(net.positions(mask, 1), [0, 1, 2])
    kept = net.Cast(mask, to=TensorProto.BOOL)
    if net.dice.chance(0.5):
        places = net.Add(keys, net.Mul(rows, net.size(mask, 1)))
        return net.Gather(net.Reshape(kept, [-1]), places)
    both = net.Shape(net.Max(rows, keys))
    return net.GatherND(
        kept,
        net.Concat(*(net.Unsqueeze(net.Expand(it, both), [-1]) for it in (rows, keys)), axis=-1),
    )


def _additive_mask(net: OpenNet, mask: str) -> Any:
    tokens, deep = net.size(mask, 1), np.float32(net.dice.choice((-1e4, -3.4e38)))
    if net.dice.chance(0.5):
        shape = net.listed(net.size(mask, 0), -1, tokens, tokens)
        shape = net.Where(net.Equal(shape, -1), net.full(net.Shape(shape), 1), shape)
        return net.Where(net.Expand(_looked_up_mask(net, mask), shape), 0.0, deep)
    padding = net.Where(net.Equal(net.Unsqueeze(mask, [1, 2]), 0), deep, 0.0)
    if net.dice.chance(0.5):
        return padding
    return net.Min(padding, net.Trilu(net.full(net.listed(tokens, tokens), deep), 1))


def _attended(net: OpenNet, x: str, mask: Any = None) -> Any:
    split = net.listed(
        net.size(x, 0), net.dice.choice((-1, net.size(x, 1))), _HEADS, _WIDTH // _HEADS
    )
    orders = [0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]
    q, k, v = (net.Transpose(net.Reshape(net.dense(x), split), perm=order) for order in orders)
    scores = net.MatMul(q, k) if mask is None else net.Add(net.MatMul(q, k), mask)
    mixed = net.Transpose(net.MatMul(net.Softmax(scores), v), perm=orders[0])
    total = net.Add(x, net.dense(net.Reshape(mixed, [0, 0, _WIDTH])))
    return net.LayerNormalization(total, np.ones(_WIDTH, np.float32))


def encoder(dice: Dice) -> OpenNet:
    """Learnt positions, masked attention and a masked mean."""
    net = OpenNet(dice, tokens=1)
    ids, mask, table = net.whole("batch", "tokens"), net.mask(), net.floats(16, _WIDTH)
    end = net.listed(net.size(ids, 1))
    places: list[Callable[[], Any]] = [
        lambda: net.Slice(table, [0], end),
        lambda: net.Gather(table, net.Slice(np.arange(16)[None], [0], end, [1])),
        lambda: net.Gather(table, net.CumSum(net.Sign(mask), 1)),
    ]
    x = net.Add(net.Gather(net.floats(50, _WIDTH), ids), dice.choice(places)())
    x = _attended(net, x, _additive_mask(net, mask))
    kept = net.real(net.Cast(net.Unsqueeze(mask, [2]), to=TensorProto.BOOL))
    count = net.Clip(net.ReduceSum(kept, [1]), 1e-9)
    net.only_quantizing("MatMul", "LayerNormalization")
    net.giving(x, net.Div(net.ReduceSum(net.Mul(x, kept), [1]), count))
    return net


def vision(dice: Dice) -> OpenNet:
    """Patches of an image of any size, behind a class token."""
    net = OpenNet(dice, height=2, width=4)
    x = net.open("batch", 3, "height", "width")
    patches = net.Conv(x, net.weights(_WIDTH, 3, 2, 2), strides=[2, 2])
    rows = net.Transpose(net.Reshape(patches, [0, _WIDTH, -1]), perm=[0, 2, 1])
    repeat = dice.choice((net.Expand, net.Tile))
    token = repeat(net.floats(1, 1, _WIDTH), net.listed(net.size(x, 0), 1, 1))
    y = _attended(net, net.Concat(token, rows, axis=1))
    net.giving(net.Gather(y, 0, axis=1), net.ReduceMean(net.Slice(y, [1], [_END], [1]), [1]))
    return net


def rotary(dice: Dice) -> OpenNet:
    """Sines of positions, which only the importer can compute, and the last token."""
    net = OpenNet(dice, tokens=1)
    x = net.dense(net.open("batch", "tokens", _WIDTH))
    places = net.Expand(net.real(net.positions(x, 1)), net.listed(net.size(x, 0), 1, 1))
    angles = net.Transpose(net.MatMul(net.floats(_WIDTH // 2, 1), places), perm=[0, 2, 1])
    angles = net.Concat(angles, angles, axis=-1)
    y = net.dense(net.Add(net.Mul(x, net.Cos(angles)), net.Sin(angles)))
    net.only_quantizing("MatMul", nodes_to_exclude=[it.name for it in net.nodes[1:-1]])
    net.giving(net.Gather(y, -1, axis=1), net.Slice(y, [-1], [_END], [1]))
    return net


def speech(dice: Dice) -> OpenNet:
    """Unpadded strided convolutions, a norm along time, and padding that copies."""
    net = OpenNet(dice, samples=12)
    x = net.Conv(net.open("batch", 1, "samples"), net.weights(4, 1, 3), strides=[2])
    x = net.InstanceNormalization(x, net.floats(4), net.floats(4))
    x = net.Pad(x, [0, 0, 2, 0, 0, 1], mode=dice.choice(("reflect", "edge", "wrap", "constant")))
    x = net.Conv(x, net.weights(4, 4, 2), strides=[dice.between(1, 3)])
    net.giving(x, net.ReduceMean(x, [2]), net.ReduceMax(x, [2]))
    return net


def pyramid(dice: Dice) -> OpenNet:
    """Down by strides, and up again to sizes that are read off the input."""
    net = OpenNet(dice, height=4, width=4)
    x, mode = net.open("batch", 2, "height", "width"), dice.choice(("linear", "linear", "nearest"))
    if mode == "nearest" or dice.chance(0.3):
        net.ranges |= {"height": [4, 13, 4], "width": [8, 17, 4]}
    y = net.Relu(net.Conv(x, net.weights(2, 2, 3, 3), strides=[2, 2], pads=[1] * 4))
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
    y = net.AveragePool(y, **window) if dice.chance(0.5) else net.MaxPool(y, **window)
    sizes = net.Concat(net.Shape(y, end=2), net.Shape(x, start=2), axis=0)
    grid = dice.choice(("half_pixel", "asymmetric", *["align_corners"] * (mode == "linear")))
    up = net.Resize(y, None, None, sizes, mode=mode, coordinate_transformation_mode=grid)
    net.giving(net.Add(up, x), net.GlobalAveragePool(y))
    return net


def keras(dice: Dice) -> OpenNet:
    """Strided "same" windows, whose padding depends on whether a side is odd."""
    net = OpenNet(dice, height=1, width=3)

    def same(**more: Any) -> dict[str, Any]:
        mode, strides = dice.choice(("SAME_UPPER", "SAME_LOWER")), [dice.between(1, 2), 2]
        return {
            "auto_pad": mode,
            "strides": strides,
            "kernel_shape": [3, dice.between(2, 5)],
            **more,
        }

    x, window = net.Transpose(net.open("batch", "height", "width", 2), perm=[0, 3, 1, 2]), same()
    y = net.Conv(x, net.weights(3, 2, *window["kernel_shape"]), **window)
    mean = net.AveragePool(y, **same(count_include_pad=dice.between(0, 1)))
    flat = net.Reshape(mean, net.listed(net.size(x, 0), -1))
    net.ranges["height"][1], net.ranges["width"][1] = 14, 18
    net.giving(net.MaxPool(y, **same()), flat)
    return net


def _assigned(net: OpenNet, x: str) -> Any:
    """`x[:, start::step] = -x[:, :count]`, as PyTorch's first exporter writes it."""
    start, step = net.dice.between(0, 1), net.dice.between(1, 2)
    rows = net.Unsqueeze(net.positions(x, 0), [1])
    columns = net.Slice(net.positions(x, 1), [start], [_END], [0], [step])
    shape = net.Shape(net.Add(rows, columns))
    grid = [net.Unsqueeze(net.Expand(line, shape), [-1]) for line in (rows, columns)]
    return net.ScatterND(x, net.Concat(*grid, axis=-1), net.Neg(net.Slice(x, [0, 0], shape)))


def counting(dice: Dice) -> OpenNet:
    """Sizes as data, and integer operators along an open axis."""
    net = OpenNet(dice, tokens=4)
    x = net.whole("batch", "tokens", below=4)
    batch, tokens = net.size(x, 0), net.size(x, 1)
    half = net.Cast(net.Floor(net.Mul(net.real(tokens), 0.5)), to=TensorProto.INT64)
    choices: list[Callable[[], Any]] = [
        lambda: net.Add(x, net.Mul(net.Add(batch, tokens), net.Mod(tokens, 3))),
        lambda: net.Slice(x, [1], net.listed(half), [1]),
        lambda: net.Slice(x, [-1], [-_END], [1], [-dice.between(1, 2)]),
        lambda: _assigned(net, x),
        lambda: net.Slice(x, net.listed(half), [_END], [1]),
        lambda: net.Slice(x, [-3], [-1], [1]),
        lambda: net.Pad(x, net.listed(0, 1, 0, net.Sub(16, tokens)), 7),
        lambda: net.Reshape(x, net.ReduceProd(net.Shape(x))),
        lambda: net.Range(net.Sub(tokens, 1), -1, -1),
        lambda: net.Trilu(x, net.Sub(tokens, 5), upper=dice.between(0, 1)),
        lambda: net.GatherElements(x, net.Sub(x, 2), axis=1),
        lambda: net.CumSum(x, 1, reverse=dice.between(0, 1), exclusive=dice.between(0, 1)),
        lambda: net.ArgMax(x, axis=1, select_last_index=1),
        lambda: net.ReduceMean(x, [dice.between(0, 1)]),
        lambda: net.Where(net.Less(tokens, 6), x, net.Size(x)),
        lambda: net.Split(x, net.listed(1, net.Sub(tokens, 1)), axis=1, results=2)[1],
        lambda: net.Transpose(net.Reshape(x, net.listed(tokens, batch))),
    ]
    net.giving(net.Shape(x), *(choice() for choice in dice.sample(choices, 12)))
    net.is_quantized = True
    return net


FAMILIES = {it.__name__: it for it in (encoder, vision, rotary, speech, pyramid, keras, counting)}
