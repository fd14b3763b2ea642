"""Buffers, and the bytes of them that a memory descriptor stands for."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tessera._report import Where
from tessera.schedule._tensor_layout import COLUMN_BYTES, TENSOR_LANES
from tessera.schedule._triton._ir import Operation
from tessera.schedule._triton._passes import Bases, Tiling

MOST_RUNS = 4096  # of one descriptor
NAME_LENGTH = 200
Run = tuple[int, int]  # a start and a size


class Names:
    """Gives each thing its variable's name, and tells namesakes apart."""

    def __init__(self, *taken: str) -> None:
        self._uses = Counter(taken)

    def __call__(self, name: str) -> str:
        name = name[-NAME_LENGTH:]
        self._uses[name] += 1
        return name if self._uses[name] == 1 else self(f"{name}#{self._uses[name]}")


@dataclass(frozen=True, eq=False)
class Buffer:
    """Sizes are in bytes, or in columns of tensor memory."""

    name: str
    space: str
    offset: int
    stages: int
    stage_size: int
    where: Where

    def overlaps(self, other: "Buffer") -> bool:
        ahead = other.offset - self.offset
        near = -other.stages * other.stage_size < ahead < self.stages * self.stage_size
        return near and other.space == self.space and other is not self


class Piece(NamedTuple):
    """Of one stage."""

    buffer: Buffer
    run: Run
    lanes: Run | None = None  # of tensor memory


def _elements(bases: Bases, rank: int) -> np.ndarray:
    """The one at each address."""
    found = np.zeros((1, rank), np.int32)
    for base in bases:
        found = np.concatenate([found, found ^ np.array(base, np.int32)])
    return found


def _runs(held: ArrayLike) -> list[tuple[int, int]]:
    """The start and the end of each stretch of addresses that are held."""
    edges = np.flatnonzero(np.diff(held, prepend=False, append=False))
    return [(int(start), int(end)) for start, end in edges.reshape(-1, 2)]


def _address(tiling: Tiling, element: int) -> int:
    """In bytes, or in columns of tensor memory."""
    padded = element + sum(element // interval * size for interval, size in tiling.padding)
    return padded * tiling.element_bits // 8 // (1 if tiling.lanes is None else COLUMN_BYTES)


def _end(tiling: Tiling, element: int) -> int:
    """The address after an element."""
    return _address(tiling, element) + (tiling.element_bits // 8 if tiling.lanes is None else 1)


def tile_size(tiling: Tiling) -> int:
    count = 1 << len(tiling.bases)
    return max(_address(tiling, count), _end(tiling, count - 1))


def _footprint(
    tiling: Tiling, origin: tuple[int, ...], shape: tuple[int, ...]
) -> list[tuple[Run, Run | None]]:
    """The addresses, and the lanes, of a box in a tile. In tensor memory it is their product."""
    elements = _elements(tiling.bases + (tiling.lanes or ()), tiling.rank)
    held = ((elements >= origin) & (elements < np.add(origin, shape))).all(axis=1)
    held = held.reshape(-1, 1 << len(tiling.bases))
    if not tiling.replicated:
        unused = sum(1 << bit for bit, it in enumerate(tiling.lanes or ()) if not any(it))
        held[np.arange(len(held)) & unused != 0] = False
    runs = [(_address(tiling, a), _end(tiling, b - 1)) for a, b in _runs(held.any(axis=0))]
    merged: list[Run] = []
    for start, end in runs:
        if merged and sum(merged[-1]) >= start:
            start = merged.pop()[0]
        merged.append((start, end - start))
    if tiling.lanes is None:
        return [(it, None) for it in merged]
    return [(it, (a, b - a)) for it in merged for a, b in _runs(held.any(axis=1))]


@dataclass(frozen=True, eq=False)
class View:
    """A box in tiles that follow each other from `base`. It has one axis more than they have if it
    spans several."""

    buffer: Buffer
    tiling: Tiling
    shape: tuple[int, ...]
    origin: tuple[int, ...]
    base: int = 0
    lane: int = 0
    stray: str | None = None  # how it came to lie outside its buffer
    _derived: dict[object, "View"] = field(default_factory=dict, init=False)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.tiling.element_bits // 8

    @cached_property
    def pieces(self) -> list[tuple[Piece, int]]:
        """Each with its stage."""
        rank, size, found = self.tiling.rank, self.buffer.stage_size, []
        tiles = range(1)
        if len(self.shape) > rank:
            tiles = range(self.origin[0], self.origin[0] + self.shape[0])
        footprint = _footprint(self.tiling, self.origin[-rank:], self.shape[-rank:])
        for tile in tiles:
            for (start, length), lanes in footprint:
                first = self.base + tile * tile_size(self.tiling) + start
                own = lanes and (lanes[0] + self.lane, lanes[1])
                for stage in range(first // size, (first + length - 1) // size + 1):
                    low, high = (
                        max(first - stage * size, 0),
                        min(first + length - stage * size, size),
                    )
                    found.append((Piece(self.buffer, (low, high - low), own), stage))
        return found

    @cached_property
    def start(self) -> int:
        return min(stage * self.buffer.stage_size + it.run[0] for it, stage in self.pieces)

    def _indexed(self, op: Operation, index: int) -> "View":
        if len(self.shape) <= self.tiling.rank:
            raise op.refusal("picks from an axis within a tile, which is not understood")
        stray = self.stray
        if not 0 <= index < self.shape[0]:
            stray = f"stage {index} of {self.buffer.name}, which has {self.shape[0]}"
        base = self.base + (self.origin[0] + index) * tile_size(self.tiling)
        return replace(self, shape=self.shape[1:], origin=self.origin[1:], base=base, stray=stray)

    def _sliced(self, op: Operation) -> "View":
        offsets = op.attributes.get("offsets")
        if offsets is None:
            axis = op.attributes.get("dim", 1)
            offsets = [op.attributes["offset"] * (it == axis) for it in range(len(self.shape))]
        origin = tuple(a + b for a, b in zip(self.origin, offsets, strict=True))
        return replace(self, shape=op.facts.shape, origin=origin)

    def _transposed(self, op: Operation) -> "View":
        order = op.attributes["order"]
        if len(order) != self.tiling.rank or self.tiling.lanes is not None:
            raise op.refusal("of more than one tile of shared memory is not understood")
        bases = tuple(tuple(base[axis] for axis in order) for base in self.tiling.bases)
        origin = tuple(self.origin[axis] for axis in order)
        tiling = self.tiling._replace(bases=bases)
        return replace(self, tiling=tiling, shape=op.facts.shape, origin=origin)

    def _retiled(self, op: Operation) -> "View":
        """The result is no part of a larger tile, and begins where this does."""
        tiling, shape = _tiling_of(op), op.facts.shape
        lane = min(it.lanes[0] if it.lanes else 0 for it, _ in self.pieces)
        view = View(self.buffer, tiling, shape, (0,) * len(shape), self.start, lane, self.stray)
        if op.name == "ttg.memdesc_reshape" and not self.stray and _cells(view) != _cells(self):
            raise op.refusal("of a part that has gaps is not understood")
        return view

    def derive(self, op: Operation, index: int | None = None) -> "View":
        """The same operation and index give the same object, which keeps its pieces."""
        if (view := self._derived.get((op, index))) is None:
            if index is not None:
                view = self._indexed(op, index)
            elif op.name == "ttg.memdesc_trans":
                view = self._transposed(op)
            else:
                view = self._retiled(op) if op.facts.tiling else self._sliced(op)
            view = self._derived[op, index] = view if view.stray else _checked(op, view)
        return view


def _cells(view: View) -> tuple[int, int]:
    ends = (stage * view.buffer.stage_size + sum(it.run) for it, stage in view.pieces)
    return max(ends), sum(it.run[1] for it, _ in view.pieces)


def _checked(op: Operation, view: View) -> View:
    if not 0 < len(view.pieces) <= MOST_RUNS:
        raise op.refusal(
            f"gives {len(view.pieces):,} runs of memory; at most {MOST_RUNS:,} are read"
        )
    for piece, stage in view.pieces:
        if not 0 <= stage < view.buffer.stages or sum(piece.lanes or ()) > TENSOR_LANES:
            return replace(view, stray=f"memory past the end of {view.buffer.name}")
    return view


def _tiling_of(op: Operation) -> Tiling:
    tiling = op.facts.tiling
    if tiling is None or len(op.facts.shape) - tiling.rank not in (0, 1):
        raise op.refusal("has a layout that is not understood")
    return tiling


def allocated(op: Operation, name: str) -> View:
    tiling, shape, given = _tiling_of(op), op.facts.shape, op.attributes
    stages = shape[0] if len(shape) > tiling.rank else 1
    space, key = "shared", "allocation.offset"
    if tiling.lanes is not None:
        space, key = "tensor", "tensor_memory_col_offset"
    buffer = Buffer(name, space, given[key], stages, tile_size(tiling), op.where)
    lane = given.get("tensor_memory_row_offset", 0)
    return _checked(op, View(buffer, tiling, shape, (0,) * len(shape), lane=lane))


def scratch_of(op: Operation, name: str) -> View:
    offset, size = op.attributes["allocation.offset"], op.attributes["allocation.size"]
    tiling = Tiling((), 1, 8 * size)  # as one element
    return View(Buffer(name, "shared", offset, 1, size, op.where), tiling, (1,), (0,))
