"""What the builder's operator methods share."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from tessera._native import Refusal
from tessera.ops._draft import Draft, Operand
from tessera.ops._nodes import Tensor


class Result(TypedDict, total=False):
    """What every operator takes: its tensor's name and storage type."""

    name: str | None
    dtype: Any


class Emitter(Draft):
    """Turns a method's arguments into a node."""

    def _operands(self, *values: Operand) -> list[Tensor]:
        return [self._operand(value) for value in values]

    def _emit(
        self,
        op: str,
        operands: Sequence[Tensor],
        shape: Sequence[int],
        attributes: Mapping[str, Any],
        result: Result,
    ) -> Tensor:
        if unknown := result.keys() - {"name", "dtype"}:
            raise TypeError(f"{op}() got an unexpected keyword argument {min(unknown)!r}")
        if min(shape, default=0) < 0:
            raise Refusal("shape_mismatch", f"{op} would have the shape {list(shape)}")
        return self._node(op, operands, shape, attributes, result.get("name"), result.get("dtype"))
