"""The layers of quantised networks on open shapes, at sizes that reach the fast kernels."""

from conformance.ops import layers
from conformance.ops.moves import Move, Player


def same_padding(p: Player, size: list[int]) -> list[int]:
    """A geometry whose stride alone scales the sides."""
    stride, dilation = ([p.dice.choice((1, 1, 1, 2)) for _ in "yx"] for _ in "sd")
    geometry = [*stride, *dilation]
    for axis in range(2):
        total = max((size[axis] - 1) * dilation[axis] + 1 - stride[axis], 0)
        geometry += [before := p.dice.between(0, total), total - before]
    return geometry


def window(p: Player, x: int) -> int:
    x, dice = p.image(x), p.dice
    op, channels = dice.choice(("conv", "conv", "conv", "conv_transpose")), p.shape(x)[3]
    groups = dice.choice((1, channels))
    outputs = dice.choice(layers.CHANNELS[:16]) if groups == 1 else channels
    size = dice.choice(([1, 1], [3, 3], [1, 3], [dice.between(1, 5), dice.between(1, 5)]))
    shape = [outputs, *size, channels // groups]
    return layers.contract(p, op, x, shape, [groups, *same_padding(p, size)])


def _product(p: Player, a: int, b: int) -> int:
    sums = p.add("matmul", [a, b], [p.zero(a), p.zero(b)])
    return layers.requantize(p, sums, "int8", p.shape(a)[-1])


def attention(p: Player, x: int) -> int:
    """Scores, whose columns are open, and their product with the values, which sums those."""
    x = p.image(x)
    batch, rows, *last = p.shape(x)
    keys = p.input([*p.dice.choice(([batch, rows], [1, rows], [batch, 1], [])), *last], p.type(x))
    rank = len(p.shape(keys))
    turned = p.add("transpose", [keys], [*range(rank - 2), rank - 1, rank - 2], p.type(x))
    return _product(p, _product(p, x, turned), keys)


LAYERS: list[Move] = [
    *[window] * 4,
    *[layers.conv, layers.bottleneck, layers.dense, attention] * 2,
    *(layers.conv_transpose, layers.upsample, layers.residual, layers.average, layers.deep_conv),
]
