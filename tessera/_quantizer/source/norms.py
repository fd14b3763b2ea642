"""Layer norms and RMS norms, known by their algebra, so that every way to spell one is found.

A tensor is written as a polynomial in an earlier tensor x, its mean m, the mean q of its squares,
and r = 1 / sqrt(variance + epsilon). It is a norm if that comes to gain * (x - m) * r + bias.
"""

import contextlib
import itertools
import math
from typing import NamedTuple

import numpy as np

from tessera._arrays import Array
from tessera._quantizer.source.building import (
    NORM,
    RESHAPES,
    either_way,
    inverse,
    operands,
    padded,
    transposed,
)
from tessera._quantizer.source.draft import Draft, Operand
from tessera._quantizer.source.inference import Unknown
from tessera._quantizer.source.sizes import product
from tessera.importers.onnx.extension import OnnxNode

_MOST_NODES = 40
_TINY = 1e-6  # a floor under a length that is this low only keeps a division from 0 / 0
_REDUCTIONS = ("ReduceMean", "ReduceSum", "ReduceSumSquare", "ReduceL2", "GlobalAveragePool")
_ALGEBRA = (
    *("Add", "Sub", "Mul", "Div", "Neg", "Pow", "Sqrt", "Reciprocal", "Max", "Clip", "Expand"),
    *_REDUCTIONS,
    *RESHAPES,
)
_FUSED = {"LayerNormalization": 1, "RMSNormalization": 0, "SimplifiedLayerNormalization": 0}


class _Powers(NamedTuple):
    x: int = 0
    m: int = 0
    q: int = 0
    r: int = 0


_Polynomial = dict[_Powers, Array]
_ONE, _X, _Q, _MM = _Powers(), _Powers(x=1), _Powers(q=1), _Powers(m=2)
_XR, _MR, _ROOT = _Powers(x=1, r=1), _Powers(m=1, r=1), _Powers(r=-1)


def _number(value: float) -> _Polynomial:
    return {_ONE: np.asarray(value, np.float64)}


def _sum(terms: list[tuple[_Powers, Array]]) -> _Polynomial:
    total: _Polynomial = {}
    for powers, factor in terms:
        total[powers] = np.asarray(total.get(powers, 0) + factor)
    return {powers: factor for powers, factor in total.items() if factor.any()}


def _times(a: _Polynomial, b: _Polynomial) -> _Polynomial:
    if len(a) * len(b) > _MOST_NODES:
        raise Unknown
    pairs = itertools.product(a.items(), b.items())
    return _sum([(_Powers(*map(sum, zip(p, q, strict=True))), f * g) for (p, f), (q, g) in pairs])


def _reciprocal(a: _Polynomial) -> _Polynomial:
    if len(a) != 1:
        raise Unknown
    return {_Powers(*(-power for power in powers)): 1 / factor for powers, factor in a.items()}


def _scalars(a: _Polynomial) -> dict[_Powers, float]:
    if any(factor.size != 1 for factor in a.values()):
        raise Unknown
    return {powers: factor.item() for powers, factor in a.items()}


class _Algebra:
    """The tensors that follow from one x, with means along one axis."""

    def __init__(self, draft: Draft, x: str, axis: int) -> None:
        self._draft, self._axis, self._shape = draft, axis, draft.shape(x)
        if not isinstance(width := self._shape[axis], int):
            raise Unknown
        self.width = width
        self._known = {x: {_X: np.ones(())}}
        self._visits = 0
        self.form: tuple[float, int] | None = None  # of r: epsilon, and whether m is taken off

    def of(self, name: str) -> _Polynomial:
        if name in self._draft.constants:
            array = self._draft.array(name)
            if array.size > self.width and array.min() != array.max():
                raise Unknown
            if array.size > 1 and array.min() == array.max():
                self._check_fits(array.shape)
                array = array.ravel()[:1]
            return {_ONE: array.astype(np.float64)}
        if name not in self._known:
            self._visits += 1
            if self._visits > _MOST_NODES or not (node := self._draft.maker(name, *_ALGEBRA)):
                raise Unknown
            self._known[name] = self._result(node)
        return self._known[name]

    def _check_fits(self, shape: tuple[object, ...]) -> None:
        """Whether it broadcasts to x without making that larger."""
        pairs = zip(shape[::-1], self._shape[::-1], strict=False)
        if len(shape) > len(self._shape) or any(size not in (1, full) for size, full in pairs):
            raise Unknown

    def _operand(self, name: str) -> _Polynomial:
        """One that is broadcast, so its axes must lie where those of x do."""
        value = self.of(name)
        if name not in self._draft.constants:
            shape = self._draft.shape(name)
            aligned = (1,) * (len(self._shape) - len(shape)) + shape
            kept = (*self._shape[: self._axis], 1, *self._shape[self._axis + 1 :])
            if aligned not in (self._shape, kept):
                raise Unknown
        return value

    def _result(self, node: OnnxNode) -> _Polynomial:
        kind = node.kind
        if kind in _REDUCTIONS:
            return self._reduced(node)
        if kind in (*RESHAPES, "Expand"):  # `_operand` sees to it that the axes end up in place
            value = self._operand(node.inputs[0]) if kind == "Expand" else self.of(node.inputs[0])
            return {powers: np.asarray(factor) for powers, factor in _scalars(value).items()}
        if kind in ("Max", "Clip"):
            return self._floored(node)
        is_alone = all(self._draft.scalar(name) is not None for name in node.inputs[1:])
        a, *others = map(self.of if is_alone else self._operand, node.inputs)
        if kind in ("Neg", "Sqrt", "Reciprocal"):
            unary = {"Sqrt": self._root, "Reciprocal": _reciprocal}
            return unary[kind](a) if kind in unary else _times(a, _number(-1))
        (b,) = others
        if kind == "Pow":
            return self._power(a, self._draft.scalar(node.inputs[1]))
        if kind in ("Mul", "Div"):
            return _times(a, b if kind == "Mul" else _reciprocal(b))
        return _sum([*a.items(), *(b if kind == "Add" else _times(b, _number(-1))).items()])

    def _power(self, a: _Polynomial, exponent: float | None) -> _Polynomial:
        if exponent == 2:
            return _times(a, a)
        if exponent not in (0.5, -0.5):
            raise Unknown
        return self._root(a) if exponent == 0.5 else _reciprocal(self._root(a))

    def _reduced(self, node: OnnxNode) -> _Polynomial:
        value = self._operand(node.inputs[0])
        if _axis_of(self._draft, node) != self._axis:
            raise Unknown
        if self._draft.shape(node.inputs[0]) != self._shape:
            raise Unknown
        if node.kind in ("ReduceSumSquare", "ReduceL2"):
            value = _times(value, value)
        count = 1 if node.kind in ("ReduceMean", "GlobalAveragePool") else self.width
        terms = []
        for (x, m, q, r), factor in _scalars(value).items():
            if x not in (0, 1, 2):
                raise Unknown
            terms.append((_Powers(0, m + (x == 1), q + (x == 2), r), np.asarray(factor * count)))
        return self._root(_sum(terms)) if node.kind == "ReduceL2" else _sum(terms)

    @staticmethod
    def _variance(a: _Polynomial) -> tuple[float, float, int]:
        """a as factor * (variance + epsilon): those two, and whether the mean is taken off."""
        terms = _scalars(a)
        factor = terms.pop(_Q, 0.0)
        mean, rest = terms.pop(_MM, 0.0), terms.pop(_ONE, 0.0)
        is_variance = not mean or math.isclose(mean, -factor, rel_tol=1e-6)
        if terms or not factor > 0 or not rest >= 0 or not is_variance:
            raise Unknown
        return factor, rest / factor, int(bool(mean))

    def _root(self, a: _Polynomial) -> _Polynomial:
        factor, epsilon, center = self._variance(a)
        if self.form not in (None, (epsilon, center)):
            raise Unknown
        self.form = epsilon, center
        return {_ROOT: np.asarray(math.sqrt(factor))}

    def _floored(self, node: OnnxNode) -> _Polynomial:
        """A floor of 0 under a variance changes nothing, and a tiny one is an epsilon."""
        name, floor = _floor_of(self._draft, node)
        value = self.of(name)
        if not 0 <= floor <= _TINY:
            raise Unknown
        if value.keys() == {_ROOT} and self.form and (factor := _scalars(value)[_ROOT]) > 0:
            self.form = max(self.form[0], (floor / factor) * (floor / factor)), self.form[1]
            return value
        self._variance(value)
        return _sum([*value.items(), *_number(floor).items()])


def _floor_of(draft: Draft, node: OnnxNode) -> tuple[str, float]:
    if node.kind == "Max":
        for x, other in either_way(node):
            if (floor := draft.scalar(other)) is not None:
                return x, floor
        raise Unknown
    x, low, high = operands(node, 3)
    floor = draft.scalar(low) if low else node.attributes.get("min")
    ceiling = draft.scalar(high) if high else node.attributes.get("max", math.inf)
    if floor is None or ceiling is None or ceiling < 1e38:
        raise Unknown
    return x, floor


def _axis_of(draft: Draft, node: OnnxNode) -> int:
    """The one axis of more than one element that a reduction runs along."""
    shape = draft.shape(node.inputs[0])
    is_pool = node.kind == "GlobalAveragePool"
    axes = range(2, len(shape)) if is_pool else draft.query(node).axes(len(shape))
    if not axes and not node.attributes.get("noop_with_empty_axes"):
        axes = range(len(shape))
    if len(axes := [axis for axis in axes if shape[axis] != 1]) != 1:
        raise Unknown
    return axes[0]


def _candidates(draft: Draft, node: OnnxNode) -> list[tuple[str, int]]:
    """The tensors whose squares are reduced on the way to a node, each with the axis.

    One that is a difference comes after the tensor that it is taken from.
    """
    found, seen, waiting = [], set[str](), [node]
    while waiting and len(seen) < _MOST_NODES:
        step = waiting.pop(0)
        if step.kind in _REDUCTIONS:
            with contextlib.suppress(Unknown):
                axis, x = _axis_of(draft, step), step.inputs[0]
                if square := draft.maker(x, "Mul", "Pow"):
                    x = square.inputs[0]
                if difference := draft.maker(x, "Sub"):
                    found.append((difference.inputs[0], axis))
                found.append((x, axis))
            continue
        for name in step.inputs:
            if name not in seen and (maker := draft.maker(name, *_ALGEBRA)):
                seen.add(name)
                waiting.append(maker)
    return list(dict.fromkeys(found))


def _norm(draft: Draft, x: str, axis: int, *parameters: Operand, **form: float) -> str:
    shape, rank = draft.shape(x), len(draft.shape(x))
    if (fold := draft.maker(x, *RESHAPES)) and product(shape[axis + 1 :]) == 1:
        before = draft.facts(fold.inputs[0]).shape or ()
        if before[-1:] == (shape[axis],):  # the same rows, before the batch was folded into them
            rows = draft.add(NORM, fold.inputs[0], *parameters, **form)
            return draft.add_like(fold, rows, *fold.inputs[1:])[0]
    order = [*(other for other in range(rank) if other != axis), axis]
    result = draft.add(NORM, transposed(draft, x, order), *parameters, **form)
    return transposed(draft, result, inverse(order))


def _spelt_out(draft: Draft, name: str, x: str, axis: int) -> str:
    algebra = _Algebra(draft, x, axis)
    terms = dict(algebra.of(name))
    if algebra.form is None or _XR not in terms or draft.shape(name) != draft.shape(x):
        raise Unknown
    epsilon, center = algebra.form
    gain, bias = terms.pop(_XR), terms.pop(_ONE, np.zeros(()))
    is_centred = np.allclose(terms.pop(_MR, 0) if center else -gain, -gain, rtol=1e-6, atol=0)
    if terms or not is_centred:
        raise Unknown
    vectors = [padded(array, len(draft.shape(x))) for array in (gain, bias)]
    if any(array.size != array.shape[axis] for array in vectors):
        raise Unknown
    gain, bias = (np.broadcast_to(array.ravel(), algebra.width) for array in vectors)
    return _norm(draft, x, axis, gain, bias, epsilon=epsilon, center=center)


def _fused(draft: Draft, node: OnnxNode) -> str | None:
    """A gain and a bias that are not constant vectors stay nodes of their own."""
    x, gain, bias = operands(node, 3)
    axis, shape = node.attributes.get("axis", -1), draft.facts(x).shape
    if axis != -1 and axis != len(draft.shape(x)) - 1:
        return None
    width = shape[-1] if shape and isinstance(shape[-1], int) else draft.array(gain).size
    form = {"epsilon": node.attributes.get("epsilon", 1e-5), "center": _FUSED[node.kind]}
    vectors = [draft.constants.get(name) for name in (gain, bias) if name]
    zeros = np.zeros(width, np.float32)
    if all(array is not None and array.shape == (width,) for array in vectors):
        return draft.add(NORM, x, gain, bias or zeros, **form)
    result = draft.add("Mul", draft.add(NORM, x, zeros + 1, zeros, **form), gain)
    return draft.add("Add", result, bias) if bias else result


def _unit_length(draft: Draft, node: OnnxNode) -> str | None:
    (x,), axis = node.inputs, draft.query(node).axis(-1)
    if node.attributes.get("p", 2) != 2 or not isinstance(width := draft.shape(x)[axis], int):
        return None
    gain = np.full(width, 1 / math.sqrt(width))
    return _norm(draft, x, axis, gain, np.zeros(width), epsilon=1e-24, center=0)


def recognise(draft: Draft, node: OnnxNode) -> str | None:
    if node.kind in _FUSED:
        return _fused(draft, node)
    if node.kind == "LpNormalization":
        return _unit_length(draft, node)
    if node.kind in ("Mul", "Div", "Add", "Sub"):
        for x, axis in _candidates(draft, node):
            with contextlib.suppress(Unknown):
                return _spelt_out(draft, node.outputs[0], x, axis)
    return None
