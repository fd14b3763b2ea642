"""The generic form, one element at a time."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from conformance.choreographies.oracle.numbers import (
    Array,
    Entry,
    Fault,
    affine,
    exp,
    is_real,
    ln,
    need,
)
from conformance.ops.oracle.terms import rounded

_EITHER: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "min": lambda a, b: b if b < a else a,
    "max": lambda a, b: b if b > a else a,
    "equal": operator.eq,
    "less": operator.lt,
    "select": lambda condition, a, b: a if condition != 0 else b,
    "abs": abs,
    "relu": lambda a: 0 if a < 0 else a,
    "shift_left": lambda a, b: a * 2 ** int(b),
    "bounded": lambda a: a,
}
_WHOLE: dict[str, Callable[..., Any]] = {
    "bit_and": operator.and_,
    "bit_or": operator.or_,
    "bit_xor": operator.xor,
    "bit_length": int.bit_length,
}
_REAL: dict[str, Callable[..., Any]] = {
    "divide": operator.truediv,
    "exp": exp,
    "ln": ln,
    "reciprocal": lambda a: 1 / a,
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "silu": lambda a: a / (1 + exp(-a)),
}


def checked(value: Any) -> Any:
    need(not isinstance(value, int) or -(2**63) <= value < 2**63, "integer_overflow")
    return value


class Body:
    """`planes` has each load's operand, by the number of its node."""

    def __init__(
        self, op: Entry, planes: Mapping[int, Array], variables: Mapping[str, int]
    ) -> None:
        self.op, self.nodes, self.planes, self.variables = op, op["body"], planes, variables
        self.real = any(map(is_real, planes.values())) or any(
            node["op"] in _REAL or (node["op"] == "constant" and type(node["value"]) is not int)
            for node in self.nodes
        )
        self.number: Callable[[Any], Any] = np.float64 if self.real else int
        integral = (
            it["op"] in _WHOLE or it.get("rounding", "floor") != "floor" for it in self.nodes
        )
        need(not (self.real and any(integral)), "accumulator_protocol")

    def _load(self, node: Entry, plane: Array, values: list[Any], at: Mapping[str, int]) -> Any:
        plane, index = plane.reshape(1, -1) if node.get("flat") else plane, []
        for axis, extent in zip(("row", "col"), plane.shape, strict=True):
            place = affine(node.get(axis, 0), at)
            if f"{axis}_by" in node:
                by = values[node[f"{axis}_by"]]
                need(by % 1 == 0 and 0 <= place + int(by) < extent, "gather_out_of_range")
                place += int(by)
            index.append(place if 0 <= place < extent else None)
        return 0 if None in index else plane[index[0], index[1]].item()

    def _apply(self, node: Entry, arguments: Sequence[Any]) -> Any:
        name = node["op"]
        if name.startswith("shift"):
            need(0 <= arguments[1] <= 62 and arguments[1] % 1 == 0, "integer_overflow")
        if name == "bounded":
            need(0 <= arguments[0] < node["bound"], "gather_out_of_range")
        if name not in ("div", "shift_right"):
            return (_EITHER | _WHOLE | _REAL)[name](*arguments)
        a, b = arguments[0], arguments[1] if name == "div" else 2 ** int(arguments[1])
        if self.real:
            return np.floor(a / b)
        need(b, "division_by_zero")
        return rounded(np.array([a], object), np.array([b], object), node.get("rounding", "floor"))[
            0
        ]

    def _element(self, row: int, col: int, k: int) -> Any:
        at, values = {**self.variables, "row": row, "col": col, "k": k}, list[Any]()
        for number, node in enumerate(self.nodes):
            if node["op"] == "load":
                value = self._load(node, self.planes[number], values, at)
            elif node["op"] in ("constant", "position"):
                value = affine(node["value"], at) if node["op"] == "position" else node["value"]
            else:
                value = self._apply(node, [values[node[key]] for key in "abc" if key in node])
            values.append(checked(self.number(value)))
        return values[-1]

    def _fold(self, kind: str, values: Sequence[Any]) -> Any:
        best, total = 0, values[0]
        for index, value in enumerate(values[1:], 1):
            if kind == "sum":
                total = checked(total + value)
            elif value > total if "max" in kind else value < total:
                best, total = index, value
        return self.number(best) if "arg" in kind else total

    def _line(self, row: int, cols: int, faults: set[str]) -> list[Any]:
        line = []
        for col in range(cols):
            try:
                terms = [self._element(row, col, k) for k in range(self.op.get("depth", 1))]
                line.append(self._fold("sum", terms))
            except Fault as fault:
                faults.update(fault.args)
                line.append(self.number(0))
        return line

    def result(self, tile: int) -> Array:
        """The plane, with a folded axis repeated to a tile's length."""
        op, faults = self.op, set[str]()
        lines = [
            self._line(row, op.get("cols", tile), faults) for row in range(op.get("rows", tile))
        ]
        try:
            if op.get("fold_cols"):
                lines = [[self._fold(op["fold_cols"], line)] * tile for line in lines]
            if op.get("fold_rows"):
                lines = [
                    [self._fold(op["fold_rows"], it) for it in zip(*lines, strict=True)]
                ] * tile
        except Fault as fault:
            faults.update(fault.args)
        if faults:
            raise Fault(*sorted(faults))
        indices = "arg" in (op.get("fold_rows") or op.get("fold_cols") or "")
        return np.array(lines).astype(np.float32 if self.real and not indices else np.int64)
