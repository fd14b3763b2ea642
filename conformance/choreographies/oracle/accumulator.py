"""A compute engine's operations."""

from collections.abc import Hashable
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from conformance.choreographies.oracle.bodies import Body, checked
from conformance.choreographies.oracle.memory import block_of
from conformance.choreographies.oracle.numbers import Array, Entry, affine, is_real, narrow, need

if TYPE_CHECKING:
    from conformance.choreographies.oracle.engine import Engine


class Accumulator:
    """One acquire's tiles, and the operands that each has taken in."""

    def __init__(self, engine: "Engine", acquire: Entry) -> None:
        self.engine, self.policy = engine, acquire.get("policy", "fp32")
        self.capacity = 16 if self.policy in ("bf16", "fp16") else 8
        if acquire.get("half_sync", False):
            self.capacity //= 2
        self.tiles: dict[int, Array] = {}
        self.taken: dict[int, set[Hashable]] = {}

    def _numbers(self, op: Entry, count: int) -> range:
        first = affine(op.get("acc", 0), self.engine.variables)
        need(0 <= first <= self.capacity - count, "accumulator_full")
        return range(first, first + count)

    def _held(self, number: int) -> Array:
        need(0 <= number < self.capacity, "accumulator_full")
        need(number in self.tiles, "accumulator_protocol")
        return self.tiles[number]

    def _start(self, number: int, like: Array, adding: bool, operands: Hashable) -> Array:
        """What the tile's new value is added to."""
        if not adding or number not in self.tiles:
            self.tiles[number], self.taken[number] = np.zeros_like(like), set()
        need(self.tiles[number].dtype == like.dtype, "accumulator_protocol")
        need(operands is None or operands not in self.taken[number], "accumulator_protocol")
        self.taken[number].add(operands)
        return self.tiles[number]

    def copy(self, op: Entry) -> None:
        block = [it for line in self.engine.source(op["from"]) for it in line]
        for number, (name, tile) in zip(self._numbers(op, len(block)), block, strict=True):
            before = self._start(number, tile, op["op"] != "copy", name)
            if op["op"] == "copy":
                self.tiles[number] = tile.T if op.get("transpose") else tile
            else:
                self.tiles[number] = before + (tile[0] if op["op"] == "bias" else tile)

    add = bias = copy

    def matmul(self, op: Entry) -> None:
        a, b = self.engine.source(op["a"]), self.engine.source(op["b"])
        if op.get("transpose"):
            columns = [[(name, tile.T) for name, tile in line] for line in b]
        else:
            columns = [list(column) for column in zip(*b, strict=True)]
        numbers = self._numbers(op, len(a) * len(columns))
        for number, (line, column) in zip(numbers, product(a, columns), strict=True):
            for (a_name, left), (b_name, right) in zip(line, column, strict=True):
                total = self._start(number, left, True, (a_name, b_name))
                for k in range(len(left)):
                    total = total + np.outer(left[:, k], right[k])
                self.tiles[number] = total

    def requantize(self, op: Entry) -> None:
        (number,) = self._numbers(op, 1)
        need(not is_real(self._held(number)), "accumulator_protocol")
        self.tiles[number] = self.tiles[number] * np.int64(op["multiplier"]) >> op["shift"]

    def relu(self, op: Entry) -> None:
        (number,) = self._numbers(op, 1)
        self.tiles[number] = np.where(self._held(number) < 0, 0, self.tiles[number])

    def pack(self, op: Entry) -> None:
        into = block_of(op["into"])
        shape = into.get("shape", self.engine.machine.rings[self.engine.site, into["buffer"]].shape)
        tiles = [self._held(number) for number in self._numbers(op, shape[0] * shape[1])]
        ring, written = self.engine.target(into)
        for piece, tile in zip(written, tiles, strict=True):
            if op.get("accumulate"):
                cell = ring.cell(piece.tile)
                cell.claim(piece.mask, None)
                need(cell.held == piece.mask, "accumulator_protocol")
                page = cell.values.reshape(tile.shape)
                tile = tile + narrow(page, "fp32" if is_real(tile) else "int64")
            if is_real(tile):
                tile = np.where(np.isnan(tile), np.float32("nan"), tile)
            elif self.policy == "int32":
                tile = tile.astype(np.int32).astype(np.int64)
            ring.store_all([piece], narrow(tile.ravel(), ring.dtype), None, into)
            self.engine.packed(ring, piece)

    def _operands(self, op: Entry) -> tuple[dict[int, Array], Hashable]:
        """Each load's plane, and what makes two bodies the same fold: None if nothing can."""
        planes, names, own = {}, list[Hashable](), False
        at = self.engine.variables | {"row": 0, "col": 0, "k": 0}
        for number, node in enumerate(op["body"]):
            keys = {"load": ("row", "col"), "position": ("value",)}.get(node["op"], ())
            names += [affine(node.get(key, 0), at) for key in keys]
            if node["op"] != "load":
                continue
            if isinstance(node["from"], str) or "buffer" in node["from"]:
                block = self.engine.source(node["from"])
                planes[number] = np.block([[tile for _, tile in line] for line in block])
                names.append(block[0][0][0])
            else:
                numbers, own = self.engine.numbers(node["from"], 0, (1, 1)), True
                need(numbers[-1][-1] < self.capacity, "accumulator_full")
                tiles = [[self._held(it) for it in line] for line in numbers]
                planes[number] = np.block(tiles)
        shape = repr({key: it for key, it in op.items() if key not in ("acc", "source")})
        return planes, (shape, *names) if op.get("accumulate") and planes and not own else None

    def generic(self, op: Entry) -> None:
        side = self.engine.machine.tile
        numbers = self._numbers(op, 1 if op.get("fold_cols") else -(-op.get("cols", side) // side))
        planes, name = self._operands(op)
        result = Body(op, planes, self.engine.variables).result(side)
        for index, number in enumerate(numbers):
            part = result[:, index * side : (index + 1) * side]
            like, adding = np.zeros((side, side), part.dtype), op.get("accumulate", False)
            tile = self._start(number, like, adding, name).copy()
            for at, value in np.ndenumerate(part):
                whole = None if is_real(part) else checked(int(tile[at]) + int(value))
                tile[at] = whole if whole is not None else tile[at] + value if adding else value
            self.tiles[number] = tile
