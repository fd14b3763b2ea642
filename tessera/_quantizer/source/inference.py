"""The type and shape of a node's results, for every size that its model's inputs may have.

The patterns depend on what is known here. The onnx package infers more with each release, so its
answers would make a digest depend on the release.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tessera._arrays import Array
from tessera._quantizer.source.sizes import Facts, Shape, Size, Symbols, product, quotient
from tessera.importers.onnx.extension import OnnxNode, axis_in, type_name

TO_THE_END = 10**9  # an end of a Slice from which on exporters mean the whole axis
_TESTS = (
    *("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "And", "Or", "Xor", "Not"),
    *("IsNaN", "IsInf"),
)
_POSITIONS = ("Shape", "Size", "ArgMax", "ArgMin", "NonZero", "NonMaxSuppression")


class Unknown(Exception):
    """What is asked for depends on the run."""


@dataclass(frozen=True)
class Query:
    node: OnnxNode
    facts: Sequence[Facts]  # of its inputs
    constants: Sequence[Array | None]
    symbols: Symbols

    def has(self, index: int) -> bool:
        return any(self.node.inputs[index : index + 1])

    def attr(self, name: str, default: Any = None) -> Any:
        return self.node.attributes.get(name, default)

    def shape(self, index: int = 0) -> Shape:
        if (shape := self.facts[index].shape) is None:
            raise Unknown
        return shape

    def axis(self, default: int) -> int:
        return axis_in(self.attr("axis", default), len(self.shape()))

    def numbers(self, index: int) -> list[Size | None]:
        """The elements of a list of integers, with None for each that is not known."""
        if (numbers := self.facts[index].numbers) is not None:
            return list(numbers)
        count = product(self.shape(index))
        if not isinstance(count, int) or count > 64:
            raise Unknown
        return [None] * count

    def sizes(self, index: int) -> Shape:
        return tuple(self.symbols.fresh() if it is None else it for it in self.numbers(index))

    def listed(self, name: str, index: int) -> list[int]:
        """Fixed numbers that are an attribute in old operator sets and an input in new ones."""
        numbers = self.numbers(index) if self.has(index) else self.attr(name, [])
        fixed = [number for number in numbers if isinstance(number, int)]
        if len(fixed) < len(numbers):
            raise Unknown
        return fixed

    def axes(self, rank: int, index: int = 1) -> list[int]:
        return [axis_in(axis, rank) for axis in self.listed("axes", index)]

    def total(self, sizes: Sequence[Size]) -> Size:
        fixed = sum(size for size in sizes if isinstance(size, int))
        others = [size for size in sizes if not isinstance(size, int)]
        if not others:
            return fixed
        is_alone = len(others) == 1 and not fixed
        return others[0] if is_alone else self.symbols.named(("sum", fixed, *others))


ShapeRule = Callable[[Query], Shape | list[Shape]]  # a list has one shape for each result
SHAPES: dict[str, ShapeRule] = {}


def _shape_of(*kinds: str) -> Callable[[ShapeRule], ShapeRule]:
    def enter(function: ShapeRule) -> ShapeRule:
        SHAPES.update(dict.fromkeys(kinds, function))
        return function

    return enter


@_shape_of(
    *("Abs", "Neg", "Sign", "Floor", "Ceil", "Round", "Sqrt", "Reciprocal", "Exp", "Log", "Erf"),
    *("Sin", "Cos", "Tan", "Atan", "Tanh", "Sigmoid", "HardSigmoid", "HardSwish", "Softplus"),
    *("Softsign", "Relu", "LeakyRelu", "PRelu", "Elu", "Selu", "Celu", "Gelu", "Mish", "Swish"),
    *("Clip", "Not", "IsNaN", "IsInf", "Cast", "CastLike", "Identity", "Dropout", "Softmax"),
    *("LogSoftmax", "CumSum", "Trilu", "ScatterND", "ScatterElements", "LRN", "LpNormalization"),
    *("BatchNormalization", "InstanceNormalization", "GroupNormalization", "LayerNormalization"),
    *("RMSNormalization", "SimplifiedLayerNormalization", "QuantizeLinear", "DequantizeLinear"),
    *("tessera.Norm", "tessera.Activate"),
)
def _same(it: Query) -> Shape:
    return it.shape()


@_shape_of(
    *("Add", "Sub", "Mul", "Div", "Pow", "Mod", "Min", "Max", "Sum", "Mean", "Where", "And", "Or"),
    *("Xor", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"),
)
def _broadcast(it: Query) -> Shape:
    if it.attr("broadcast"):  # before operator set 7, the second operand fits into the first
        return it.shape()
    return it.symbols.broadcast(*map(it.shape, range(len(it.facts))))


@_shape_of("DynamicQuantizeLinear")
def _with_grid(it: Query) -> list[Shape]:
    return [it.shape(), (), ()]


@_shape_of("Shape")
def _shape(it: Query) -> Shape:
    return (len(it.shape()[it.attr("start") : it.attr("end")]),)


@_shape_of("ConstantOfShape")
def _filled(it: Query) -> Shape:
    return it.sizes(0)


@_shape_of("Expand")
def _expand(it: Query) -> Shape:
    return it.symbols.broadcast(it.shape(), it.sizes(1))


@_shape_of("Tile")
def _tile(it: Query) -> Shape:
    return tuple(map(product, zip(it.shape(), it.sizes(1), strict=True)))


@_shape_of("Range")
def _range(it: Query) -> Shape:
    (start,), (limit,), (step,) = map(it.numbers, range(3))
    is_count = (start, step) == (0, 1) and limit is not None and not isinstance(limit, int)
    return (limit if is_count and limit else it.symbols.fresh(),)


@_shape_of("Reshape")
def _reshape(it: Query) -> Shape:
    target = list(it.sizes(1))
    if not it.attr("allowzero"):
        target = [it.shape()[axis] if size == 0 else size for axis, size in enumerate(target)]
    if -1 in target:
        whole = it.symbols.fresh() if it.facts[0].shape is None else product(it.shape())
        rest = product(size for size in target if size != -1)
        target[target.index(-1)] = quotient(whole, rest) or it.symbols.named(("/", whole, rest))
    return tuple(target)


@_shape_of("Flatten")
def _flatten(it: Query) -> Shape:
    axis = it.attr("axis", 1)
    return product(it.shape()[:axis]), product(it.shape()[axis:])


@_shape_of("Squeeze")
def _squeeze(it: Query) -> Shape:
    shape = it.shape()
    if axes := it.axes(len(shape)):
        return tuple(size for axis, size in enumerate(shape) if axis not in axes)
    if not all(isinstance(size, int) for size in shape):
        raise Unknown
    return tuple(size for size in shape if size != 1)


@_shape_of("Unsqueeze")
def _unsqueeze(it: Query) -> Shape:
    shape = list(it.shape())
    for axis in sorted(it.axes(len(shape) + len(it.listed("axes", 1)))):
        shape.insert(axis, 1)
    return tuple(shape)


@_shape_of("Transpose")
def _transpose(it: Query) -> Shape:
    shape = it.shape()
    return tuple(shape[axis] for axis in it.attr("perm")) if it.attr("perm") else shape[::-1]


def _with(shape: Shape, axis: int, *sizes: Size) -> Shape:
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


@_shape_of("Concat")
def _concat(it: Query) -> Shape:
    axis = it.axis(1)
    shapes = [*map(it.shape, range(len(it.facts)))]
    return _with(shapes[0], axis, it.total([shape[axis] for shape in shapes]))


@_shape_of("Split")
def _split(it: Query) -> list[Shape]:
    shape, axis, count = it.shape(), it.axis(0), len(it.node.outputs)
    sizes = it.sizes(1) if it.has(1) else it.attr("split")
    sizes = sizes or [quotient(shape[axis], count) or it.symbols.fresh() for _ in range(count)]
    return [_with(shape, axis, size) for size in sizes]


def _cut(it: Query, size: Size, start: Size | None, end: Size | None, step: int) -> Size:
    if start is None or end is None:
        return it.symbols.fresh()
    if isinstance(size, int) and isinstance(start, int) and isinstance(end, int):
        return len(range(size)[start:end:step])
    if (start, step) == (0, 1) and isinstance(end, int) and end >= TO_THE_END:
        return size
    # A table of positions is cut to the length of an input, which the model needs to fit in it.
    is_table = it.constants[0] is not None and not isinstance(end, int)
    if (start, step) == (0, 1) and (end == size or is_table):
        return end
    return it.symbols.named(("cut", size, start, end, step))


@_shape_of("Slice")
def _slice(it: Query) -> Shape:
    shape = list(it.shape())
    starts, ends = map(it.numbers, (1, 2)) if it.has(1) else map(it.attr, ("starts", "ends"))
    axes = it.axes(len(shape), 3) or range(len(starts))
    steps = it.listed("steps", 4) or [1] * len(starts)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        shape[axis] = _cut(it, shape[axis], start, end, step)
    return tuple(shape)


@_shape_of("Pad")
def _pad(it: Query) -> Shape:
    shape = list(it.shape())
    axes, pads = it.axes(len(shape), 3) or range(len(shape)), it.listed("pads", 1)
    for index, axis in enumerate(axes):
        shape[axis] = it.total([shape[axis], *pads[index :: len(axes)]])
    return tuple(shape)


@_shape_of("Gather")
def _gather(it: Query) -> Shape:
    return _with(it.shape(), it.axis(0), *it.shape(1))


@_shape_of("GatherElements")
def _gather_elements(it: Query) -> Shape:
    return it.shape(1)


@_shape_of("GatherND")
def _gather_nd(it: Query) -> Shape:
    *outer, depth = it.shape(1)
    return (*outer, *it.shape()[it.attr("batch_dims", 0) + depth :])


@_shape_of(
    *("ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin", "ReduceProd", "ReduceL1", "ReduceL2"),
    *("ReduceSumSquare", "ArgMax", "ArgMin"),
)
def _reduce(it: Query) -> Shape:
    shape = it.shape()
    axes: Sequence[int] = [it.axis(0)] if it.node.kind.startswith("Arg") else it.axes(len(shape))
    if not axes and not it.attr("noop_with_empty_axes"):
        axes = range(len(shape))
    if it.attr("keepdims", 1):
        return tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)


@_shape_of("GlobalAveragePool", "GlobalMaxPool")
def _global(it: Query) -> Shape:
    return it.shape()[:2] + (1,) * (len(it.shape()) - 2)


def _places(it: Query, size: Size, reach: int, stride: int) -> Size:
    """How often a window fits along an axis. `reach` is its span less the padding."""
    if not isinstance(size, int):
        is_same = (reach, stride) == (1, 1)
        key = "window", size, reach, stride, it.attr("ceil_mode", 0)
        return size if is_same else it.symbols.named(key)
    if it.attr("ceil_mode") and (size - reach) % stride:
        return it.symbols.fresh()  # operator sets differ on the last window
    return (size - reach) // stride + 1


@_shape_of("Conv", "ConvInteger", "MaxPool", "AveragePool")
def _window(it: Query) -> Shape:
    batch, channels, *sides = it.shape()
    kernel, count = it.attr("kernel_shape"), len(sides)
    if it.node.kind.startswith("Conv"):
        channels, _, *kernel = it.shape(1)
    strides, gaps = (it.attr(name, [1] * count) for name in ("strides", "dilations"))
    is_same = it.attr("auto_pad", "").startswith("SAME")
    for axis, size in enumerate(sides):
        span = (kernel[axis] - 1) * gaps[axis] + 1
        reach = 1 if is_same else span - sum(it.attr("pads", [])[axis::count])
        sides[axis] = _places(it, size, reach, strides[axis])
    return batch, channels, *sides


@_shape_of("ConvTranspose")
def _transposed_window(it: Query) -> Shape:
    channels = product([it.shape(1)[1], it.attr("group", 1)])
    return it.shape()[0], channels, *(it.symbols.fresh() for _ in it.shape()[2:])


@_shape_of("Resize", "Upsample")
def _resize(it: Query) -> Shape:
    shape = it.shape()
    if "axes" not in it.node.attributes:
        if it.has(3) and it.attr("keep_aspect_ratio_policy", "stretch") == "stretch":
            return it.sizes(3)
        if (scales := it.constants[-1]) is not None and scales.size == len(shape):
            return tuple(
                product([size, int(scale)]) if scale == int(scale) else it.symbols.fresh()
                for size, scale in zip(shape, scales.tolist(), strict=True)
            )
    return tuple(it.symbols.fresh() for _ in shape)


@_shape_of("DepthToSpace", "SpaceToDepth", "TopK")
def _same_rank(it: Query) -> Shape:
    return tuple(it.symbols.fresh() for _ in it.shape())


@_shape_of("MatMul", "MatMulInteger")
def _matmul(it: Query) -> Shape:
    a, b = it.shape(), it.shape(1)
    return it.symbols.broadcast(a[:-2], b[:-2]) + a[-2:-1] + (b[-1:] if len(b) > 1 else ())


@_shape_of("Gemm")
def _gemm(it: Query) -> Shape:
    return it.shape()[bool(it.attr("transA"))], it.shape(1)[not it.attr("transB")]


@_shape_of("tessera.Linear")
def _linear(it: Query) -> Shape:
    return *it.shape()[:-1], it.shape(1)[0]


@_shape_of("tessera.Attention")
def _attention(it: Query) -> Shape:
    q, k, v = map(it.shape, range(3))
    return *it.symbols.broadcast(q[:-2], k[:-2], v[:-2]), q[-2], v[-1]


def labels_of(equation: str, ranks: Sequence[int]) -> tuple[list[str], str]:
    """One character for each axis of an Einsum's operands and result. An ellipsis takes digits."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    spans = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    digits = "0123456789"[: max(spans)]
    if not arrow:
        right = "..." + "".join(sorted(it for it in left if it.isalpha() and left.count(it) == 1))
    written = [
        term.replace("...", digits[len(digits) - span :])
        for term, span in zip(terms, spans, strict=True)
    ]
    return written, right.replace("...", digits)


@_shape_of("Einsum")
def _einsum(it: Query) -> Shape:
    shapes = [*map(it.shape, range(len(it.facts)))]
    terms, result = labels_of(it.attr("equation"), [*map(len, shapes)])
    pairs = list(zip("".join(terms), itertools.chain(*shapes), strict=True))
    return tuple(
        it.symbols.broadcast(*((size,) for each, size in pairs if each == label))[0]
        for label in result
    )


def dtype_of(it: Query) -> str | None:
    """Of a node's first result."""
    kind = it.node.kind
    if kind in _TESTS:
        return "bool"
    if kind in _POSITIONS:
        return "int64"
    if kind == "Cast":
        return type_name(it.attr("to"))
    if kind == "ConstantOfShape":
        return getattr(it.attr("value"), "dtype", "float32")
    if kind in ("CastLike", "Where"):
        return it.facts[1].dtype
    if kind == "DequantizeLinear":
        return "float32"
    return None if "Quantize" in kind or "Integer" in kind else it.facts[0].dtype
