"""A graph under construction: its nodes, names, ports and state, and how it is sealed."""

import contextlib
import numbers
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from tessera import _files
from tessera._arrays import Array, dtype_range
from tessera._container import check_word
from tessera._float_mode import in_default_float_mode
from tessera._native import Refusal, lib, thread_count
from tessera.ops import _opset, _shapes
from tessera.ops._attributes import Attributes
from tessera.ops._constants import SharedConstants, stored_form
from tessera.ops._describe import Certificate
from tessera.ops._model import Model
from tessera.ops._nodes import ATTACHMENT, Binding, Encoding, Tensor
from tessera.ops._operators import BY_NAME
from tessera.ops._sizes import Extent, extents_in, with_bases

Operand: TypeAlias = Tensor | Array | int | Sequence[Any]

_LOWERING = "graph/1"
_MAX_ATTACHMENTS = lib.TSR_MAX_SECTIONS - 3  # beside graph, names and constants


def _integers(value: Any, dtype: str | None) -> Array:
    """`value` in `dtype`, else its own type, else the narrowest signed one."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise Refusal("shape_mismatch", f"a constant is no array: {error}") from None
    if array.size and array.dtype.kind not in "biu":
        raise Refusal("dtype_mismatch", f"a constant holds {array.dtype}, not 64-bit integers")
    own = _opset.numpy_name(array.dtype)
    if dtype is None and hasattr(value, "dtype") and own in _opset.DTYPES:
        dtype = own
    if dtype == own:
        return array
    low, high = (int(array.min()), int(array.max())) if array.size else (0, 0)
    for name in [dtype] if dtype else ["int8", "int16", "int32", "int64"]:
        least, most = dtype_range(name)
        if least <= low and high <= most:
            return array.astype(name, copy=False)
    raise Refusal("dtype_overflow", f"a constant spans [{low:,}, {high:,}], past {name}")


@in_default_float_mode
def _scale(value: Any) -> float:
    number = value[()] if isinstance(value, np.ndarray) else value
    if number is not None and not isinstance(number, numbers.Real):
        raise Refusal("graph_malformed", f"a scale is one number, not {value!r:.60}")
    return float(number or 0)


class Draft:
    """The part of `Graph` that is not an operator."""

    def __init__(self) -> None:
        self._nodes: list[Tensor] = []
        self._inputs: list[Binding] = []
        self._outputs: list[Binding] = []
        self._extents: list[Extent] = []
        self._names: set[str] = set()
        self._output_names: set[str] = set()
        self._shared = SharedConstants()
        self._attachments: dict[str, bytes] = {}
        self._scope = ""

    @contextlib.contextmanager
    def scope(self, name: str) -> Iterator[None]:
        """Starts the generated names of the block's nodes with `name`."""
        outer, self._scope = self._scope, f"{self._scope}{name}/"
        try:
            yield
        finally:
            self._scope = outer

    def name(self, tensor: Tensor, name: str) -> Tensor:
        """Gives `tensor` this name. One that has a name already is copied under the new one."""
        if self._operand(tensor).named:
            return self._node("reshape", [tensor], tensor.shape, {}, name, tensor.dtype)
        self._reserve(name)
        self._names.discard(tensor.name)
        tensor.name, tensor.named = name, True
        return tensor

    def input(
        self,
        name: str,
        shape: Sequence[int],
        dtype: Any,
        range: tuple[int, int] | None = None,
        *,
        scale: float | None = None,
        zero_point: int = 0,
        quantize: str | None = None,
    ) -> Tensor:
        """An input whose values lie in `range`, by default all that `dtype` holds.

        With `quantize`, "half_away" or "half_even", the caller passes float32 (EDGE-1).
        """
        _opset.code_of(quantize, (None, "half_away", "half_even"), "quantize")
        self._check_name(name, self._names)
        low, high = _shapes.bounds(range, "range", dtype_range(_opset.dtype_name(dtype)))
        quantisation = _scale(scale), _shapes.integer(zero_point, "zero_point")
        tensor = self._node("input", [], shape, {"low": low, "high": high}, name, dtype)
        self._inputs.append(Binding(name, tensor, quantize, 0, *quantisation))
        return tensor

    def constant(self, value: Any, dtype: Any = None, *, name: str | None = None) -> Tensor:
        """A constant. Equal ones without a name are stored once."""
        array = _integers(value, _opset.dtype_name(dtype))
        stored, own = stored_form(array), _opset.numpy_name(array.dtype)

        def add() -> Tensor:
            tensor = self._node("constant", [], array.shape, None, name, own)
            tensor.stored = stored
            return tensor

        return self._shared.find((own, array.shape), stored, add) if name is None else add()

    def state(
        self,
        name: str,
        shape: Sequence[int],
        dtype: Any,
        range: tuple[int, int] | None = None,
        initial: Any = 0,
    ) -> Tensor:
        """A tensor that a session keeps between runs. `update` gives its next value."""
        start = _integers(initial, _opset.dtype_name(dtype))
        shape = _shapes.sizes(shape, "the shape")
        start = np.broadcast_to(start, _shapes.broadcast(start.shape, shape))
        first = self.constant(start)
        low, high = _shapes.bounds(range, "range", dtype_range(first.dtype))
        attributes = {"low": low, "high": high, "next": len(self._nodes)}
        return self._node("state", [first], shape, attributes, name, dtype)

    def update(self, state: Tensor, value: Operand) -> None:
        """Makes `value` the state's value at the next run (STATE-1)."""
        if self._operand(state).op != "state":
            raise Refusal("graph_malformed", f'"{state.name}" is no state, so has no next value')
        state.attributes = state.attributes.replace(next=self._operand(value).index)

    def output(
        self,
        name: str,
        tensor: Operand,
        *,
        scale: float | None = None,
        zero_point: int = 0,
        dequantize: bool = False,
        normalize: int | None = None,
    ) -> None:
        """Adds an output. It is float32 with `dequantize` (EDGE-2) or an axis to `normalize`."""
        source = self._operand(tensor)
        quantisation = _scale(scale), _shapes.integer(zero_point, "zero_point")
        self._check_name(name, self._output_names)
        edge, axis = ("dequantize" if dequantize else None), 0
        if normalize is not None:
            edge, axis = "normalize", _shapes.axis_of(normalize, source.shape)
        if edge is None and not source.named and name not in self._names:
            self.name(source, name)
        self._output_names.add(name)
        self._outputs.append(Binding(name, source, edge, axis, *quantisation))

    def attach(self, name: str, data: bytes | bytearray | memoryview) -> None:
        """Seals `data` with the graph, for `Model.attachment` to give back."""
        check_word(name, 63 - len(ATTACHMENT))
        if not isinstance(data, bytes | bytearray | memoryview):
            raise Refusal("invalid_argument", f"an attachment is bytes, not {type(data).__name__}")
        self._check_name(name, set(self._attachments))
        if len(self._attachments) == _MAX_ATTACHMENTS:
            raise Refusal("limit_exceeded", f"a graph has at most {_MAX_ATTACHMENTS} attachments")
        self._attachments[name] = bytes(data)

    def seal(self, profile: str | None = None, *, lowering: str = _LOWERING) -> bytes:
        """The certified graph as a .tsr file. With a `profile`, it is refused if it needs more."""
        return self._model(profile, lowering, None, "reference").to_bytes()

    def save(
        self, path: _files.Path, profile: str | None = None, *, lowering: str = _LOWERING
    ) -> None:
        """Seals the graph straight to a file, whole or not at all, with no copy in memory."""
        self._model(profile, lowering, None, "reference").save(path)

    def build(
        self,
        profile: str | None = None,
        *,
        threads: int | None = None,
        kernels: str = "auto",
        lowering: str = _LOWERING,
    ) -> Model:
        """The model that loading the sealed graph would give. It shares the graph's constants."""
        return self._model(profile, lowering, threads, kernels)

    @in_default_float_mode
    def _model(
        self, profile: str | None, lowering: str, threads: int | None, kernels: str
    ) -> Model:
        """Certifies once, for the claims that the file makes, and then hashes once."""
        _opset.code_of(profile, (None, *_opset.PROFILES), "profile")
        encoding = Encoding(
            self._nodes, self._inputs, self._outputs, self._extents, self._attachments
        )
        handle = encoding.load(profile or "acc64", thread_count(threads), kernels)
        proved = Certificate(handle)
        file = encoding.seal(profile or proved.profile, proved.workspace, lowering)
        model = Model.__new__(Model)
        model._adopt(handle, file, lowering, encoding.attachments, threads, kernels)
        return model

    @staticmethod
    def _check_name(name: str, taken: set[str]) -> None:
        if not isinstance(name, str) or not name or "\0" in name:
            raise Refusal("graph_malformed", f"a name must be text without NUL, not {name!r}")
        if name in taken:
            raise Refusal("graph_malformed", f'the name "{name}" is used twice')

    def _reserve(self, name: str) -> None:
        self._check_name(name, self._names)
        self._names.add(name)

    def _operand(self, value: Operand) -> Tensor:
        if not isinstance(value, Tensor):
            return self.constant(value)
        if value.index >= len(self._nodes) or self._nodes[value.index] is not value:
            raise Refusal("graph_malformed", f'"{value.name}" belongs to another graph')
        return value

    def _node(
        self,
        op: str,
        operands: Sequence[Tensor],
        shape: Sequence[int],
        attributes: Mapping[str, Any] | None,  # None for a constant, which sealing places
        name: str | None,
        dtype: Any,
    ) -> Tensor:
        index, stored = len(self._nodes), _opset.dtype_name(dtype)
        label = f"{self._scope}{op}#{index}" if name is None else name
        shape = _shapes.sizes(shape, f"the shape of {op}")
        for extent in with_bases(it for size in shape for it in extents_in(size)):
            if extent.formula is None and extent not in self._extents:
                raise Refusal("graph_malformed", f'extent "{extent.name}" belongs to another graph')
        words = Attributes()
        if attributes is not None:
            words = Attributes.from_names(BY_NAME[op].attributes, len(shape), attributes, op)
        self._reserve(label)
        named = name is not None
        self._nodes.append(Tensor(index, op, shape, stored, label, named, (*operands,), words))
        return self._nodes[-1]
