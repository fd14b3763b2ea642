"""Which float tensors are put on a grid that the samples fix, and what each is for."""

import enum
import math
from collections.abc import Iterator
from dataclasses import dataclass

from tessera._quantizer.lower.wiring import Wiring
from tessera.importers.onnx.extension import RULES, Body, OnnxNode

CONVOLUTIONS = ("Conv", "ConvTranspose")
SPATIAL = ("MaxPool", "AveragePool", "GlobalAveragePool", "GlobalMaxPool", "Resize", "Upsample")
_ON_ROWS = ("tessera.Linear", "tessera.Norm", "tessera.Attention")
_ARITHMETIC = ("Add", "Sub", "Mul", "Div")
# With constants, these are free in the next rescale.
_LINEAR = (*_ARITHMETIC, "Neg", "Relu", "Clip", "Min", "Max", "BatchNormalization")
_CURVES = (
    *("tessera.Activate", "Sigmoid", "Tanh", "Erf", "Gelu", "HardSigmoid", "HardSwish", "Mish"),
    *("Swish", "Elu", "Selu", "Celu", "Softplus", "LeakyRelu", "PRelu", "Abs"),
)
_ONLY_TABLES = (
    *("Exp", "Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh"),
    *("Atanh", "Softsign", "ThresholdedRelu", "Floor", "Ceil", "Round", "Sign"),
)
# Past these, a function is flat to 2e-4, so its table need not go further.
_FLAT = {
    **dict.fromkeys(("gelu", "gelu_tanh"), (-4.0, math.inf)),
    **dict.fromkeys(("silu", "mish"), (-11.0, math.inf)),
    "HardSwish": (-3.0, math.inf),
    "Tanh": (-5.0, 5.0),
}
_MOST_STEMS = 4


class Use(enum.Enum):
    OPERAND = enum.auto()  # a convolution reads it
    INDEX = enum.auto()  # a table is looked up by it
    SUMMAND = enum.auto()  # it is only added to another, as a residual branch is
    CARRIER = enum.auto()  # it lies between those, and is narrow for speed alone


@dataclass(frozen=True)
class Role:
    use: Use
    by_channel: bool  # each entry of its second axis may have a scale of its own
    readers: tuple[OnnxNode, ...] = ()  # the convolutions
    limits: tuple[float, float] = (-math.inf, math.inf)  # its readers take all beyond these alike


def _is_stem(node: OnnxNode, body: Body) -> bool:
    weights = body.constants.get(node.inputs[1])
    if node.kind != "Conv" or weights is None or node.attributes.get("group", 1) != 1:
        return False
    kernel = list(weights.shape[2:])
    return len(kernel) == 1 or kernel == list(node.attributes.get("strides", [1] * len(kernel)))


def has_attention(body: Body) -> bool:
    return any(node.kind == "tessera.Attention" for node in body.nodes)


def convolutions(body: Body) -> list[OnnxNode]:
    """Those that are calibrated. A transformer's stem is not: it is a linear layer."""
    found = [node for node in body.nodes if node.kind in CONVOLUTIONS]
    are_stems = len(found) <= _MOST_STEMS and all(_is_stem(node, body) for node in found)
    is_stem = are_stems and has_attention(body)
    return [] if is_stem else [node for node in found if node.inputs[1] in body.constants]


def source_of(wiring: Wiring, name: str) -> str:
    """The earliest tensor from which this one only picks pixels. It can have the grid."""
    while node := wiring.makers.get(name):
        is_nearest = node.kind == "Resize" and node.attributes.get("mode", "nearest") == "nearest"
        if not (node.kind == "MaxPool" or is_nearest) or not wiring.only_reader(node.inputs[0]):
            break
        name = node.inputs[0]
    return name


class Scheme(dict[str, Role]):
    """By tensor. `region` has all that follows from a convolution with no row operator between."""

    def __init__(self, body: Body) -> None:
        super().__init__()
        self._body, self._wiring = body, Wiring(body)
        self.convolutions = {node.place: node for node in convolutions(body)}
        self.region: set[str] = set()
        self._is_transformer = has_attention(body)
        for node in body.nodes:
            follows = node.kind not in (*_ON_ROWS, "Shape") and self.region.intersection(
                node.inputs
            )
            if follows or node.place in self.convolutions:
                self.region.update(filter(None, node.outputs))
        self._find_operands()
        self.curved = self._find_indices()  # the results of tables
        self._find_carriers()

    def _variables(self, node: OnnxNode) -> list[str]:
        return [name for name in node.inputs if name and name not in self._body.constants]

    def _may_vary(self, name: str) -> bool:
        """Scales by channel would make a reshape or a slice widen the tensor first."""
        kinds = {node.kind for node in self._wiring.readers[name]} - {*SPATIAL, "Transpose", "Pad"}
        return not any(kind in RULES and RULES[kind].moves for kind in kinds)

    def _find_operands(self) -> None:
        for node in self.convolutions.values():
            name = source_of(self._wiring, node.inputs[0])
            readers = self[name].readers if name in self else ()
            self[name] = Role(Use.OPERAND, self._may_vary(name), (*readers, node))

    def _is_pointwise(self, node: OnnxNode) -> bool:
        """Whether it applies one function to every element."""
        constants = [self._body.constants.get(name) for name in node.inputs]
        is_uniform = all(it is None or it.size == 1 for it in constants)
        return is_uniform and node.kind in (*_LINEAR, *_CURVES, *_ONLY_TABLES, "Log")

    def _find_indices(self) -> set[str]:
        roots: dict[str, str] = {}  # of the tensors that are a function of one other
        curved: set[str] = set()
        for node in filter(self._is_pointwise, self._body.nodes):
            variables = self._variables(node)
            sources = {name if name in self else roots.get(name, name) for name in variables}
            if len(sources) != 1:
                continue
            root = roots[node.place] = sources.pop()
            is_product = node.kind in ("Mul", "Div", "Min", "Max") and len(set(variables)) > 1
            is_curve = root in self.region and (node.kind in _CURVES or is_product)
            needs_table = node.kind in _ONLY_TABLES and not self._is_transformer
            if is_curve or needs_table or (curved.intersection(variables) and root not in curved):
                curved.add(node.place)
                self._make_index(root)
        return curved

    def _make_index(self, name: str) -> None:
        reader, limits = self._wiring.only_reader(name), (-math.inf, math.inf)
        if reader:
            limits = _FLAT.get(reader.attributes.get("name", reader.kind), limits)
        readers = self[name].readers if name in self else ()
        self[name] = Role(Use.OPERAND if readers else Use.INDEX, False, readers, limits)

    def _is_made_anew(self, node: OnnxNode) -> bool:
        """Whether its result is a sum or a table that each reader would work out again."""
        combines = (
            node.kind in (*_ARITHMETIC, "Sum", "Concat") and len({*self._variables(node)}) > 1
        )
        is_costly = combines or node.kind == "PRelu" or node.place in self.convolutions
        return node.place in self.region and (is_costly or node.place in self.curved)

    def _followers(self, name: str) -> Iterator[str]:
        """The tensor, and those after it that cost nothing more if it is never stored."""
        yield name
        while node := self._wiring.only_reader(name):
            is_free = node.kind in _LINEAR and len(self._variables(node)) == 1
            if not is_free and node.kind != "Concat":
                return
            yield (name := node.place)

    def _find_carriers(self) -> None:
        for node in filter(self._is_made_anew, self._body.nodes):
            *earlier, last = self._followers(node.place)
            readers = self._wiring.readers[last]
            # With no reader it is an output, which then never saturates.
            is_needed = any(
                last not in self.curved or it.place not in self.curved for it in readers
            )
            # A logarithm or a root brings out the small values that a grid would lose.
            is_needed &= not any(it.kind in ("Log", "Sqrt") for it in readers)
            if is_needed and not any(name in self for name in (*earlier, last)):
                is_added = {it.kind for it in readers} <= {"Add", "Sub", "Sum"}
                self[last] = Role(Use.SUMMAND if is_added else Use.CARRIER, self._may_vary(last))
