"""What a program declares, as its builder names it."""

import numbers
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from tessera.choreo._refusals import malformed
from tessera.choreo._values import COL, ROW, Affine, Arithmetic, Operand, Value, Whole, whole

Site: TypeAlias = tuple[int, int]


def rectangle(first: Site, last: Site) -> list[Site]:
    """The sites from one corner to the other, both included, with x varying fastest."""
    (left, right), (top, bottom) = (sorted(ends) for ends in zip(first, last, strict=True))
    return [(x, y) for y in range(top, bottom + 1) for x in range(left, right + 1)]


def pair(value: Any, what: str) -> list[Any]:
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise malformed(f"{what} is a pair, not {value!r}")
    return list(value)


def sites_of(site: Any) -> list[list[int]]:
    many = list(site) if isinstance(site, Iterable) else [site]
    if many and isinstance(many[0], numbers.Integral):
        many = [many]
    return [[whole(it) for it in pair(one, "a site")] for one in many]


def block_shape(shape: Any) -> tuple[int, int]:
    rows, cols = pair(shape, "a block's shape") if isinstance(shape, tuple | list) else (1, shape)
    return whole(rows), whole(cols)


@dataclass(frozen=True)
class Tensor:
    """A tensor. Its tiles are numbered row by row through a grid of `tiles` rows and columns."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    role: str
    tiles: tuple[int, int]
    _owner: object = field(default=None, repr=False, compare=False)


@dataclass(frozen=True)
class Named:
    """A semaphore, a barrier group or a trip."""

    name: str
    kind: str
    _owner: object = field(repr=False, compare=False)


class ByteRange(NamedTuple):
    offset: Whole
    size: int


class Tiles(Arithmetic):
    """A block of tiles in a buffer or the accumulator. As a value it is `at(ROW, COL)`."""

    _absolute = False
    _range: ByteRange | None = None

    def __init__(
        self, buffer: "Buffer | None", first: Whole, shape: tuple[int, int], pitch: int, back: bool
    ) -> None:
        self.shape = shape
        self._buffer, self._first, self._pitch, self._back = buffer, first, pitch, back

    def block(
        self, first: Whole, shape: int | tuple[int, int], pitch: int | None = None
    ) -> "Tiles":
        """Rows and columns of tiles from tile `first` on, the rows `pitch` tiles apart."""
        rows, cols = block_shape(shape)
        step = cols if pitch is None else whole(pitch)
        if self._range is not None:
            raise malformed("a range of bytes has no tiles; choose the tile first")
        return self._with(_first=self._first + first, shape=(rows, cols), _pitch=step)

    def bytes(self, offset: Whole, size: int) -> "Tiles":
        """`size` bytes, from `offset` bytes into these tiles, whose elements lie row by row."""
        start = offset if self._range is None else self._range.offset + offset
        return self._with(shape=(1, 1), _pitch=1, _range=ByteRange(start, whole(size)))

    def _with(self, **changes: Any) -> "Tiles":
        tiles = Tiles(self._buffer, self._first, self.shape, self._pitch, self._back)
        vars(tiles).update({"_absolute": self._absolute, "_range": self._range} | changes)
        return tiles

    def __getitem__(self, tile: Whole) -> "Tiles":
        return self.block(tile, 1)

    __iter__ = None  # or Python would iterate through __getitem__ for ever

    @property
    def reserved(self) -> "Tiles":
        """The same tiles of the reservation, to read what is not pushed yet."""
        return self._with(_back=True)

    @property
    def absolute(self) -> "Tiles":
        """The same tiles counted from the buffer's start, which need no reservation or wait."""
        return self._with(_absolute=True)

    def at(self, row: Operand = ROW, col: Operand = COL) -> Value:
        """An element of the block seen as one plane. An index that is not affine is a gather."""
        return Value("load", {"from": self, **_axis("row", row), **_axis("col", col)})

    def flat(self, index: Operand) -> Value:
        """An element of that plane, counted row by row."""
        return Value("load", {"from": self, "flat": True, **_axis("col", index)})

    def _value(self) -> Value:
        return self.at()


def _axis(name: str, index: Operand) -> dict[str, Any]:
    if isinstance(index, Affine | numbers.Integral):
        return {name: index}
    if not isinstance(index, Arithmetic):
        raise malformed(f"{index!r} is not an index")
    return {f"{name}_by": index._value()}


class Buffer(Tiles):
    """A ring of pages on each of its sites. As a block of tiles it is one whole page."""

    def __init__(
        self, name: str, pages: int, dtype: str, shape: tuple[int, int], owner: object
    ) -> None:
        super().__init__(self, 0, shape, shape[1], False)
        self.name, self.pages, self.dtype, self._owner = name, pages, dtype, owner

    def page(self, number: Whole) -> Tiles:
        """A later page, from the front or in the reservation."""
        return self.block(number * (self.shape[0] * self.shape[1]), self.shape)

    def __repr__(self) -> str:
        return (
            f"Buffer({self.name!r}, pages={self.pages}, dtype={self.dtype!r}, tiles={self.shape})"
        )


def name_in(program: object, declared: Any) -> str:
    """The name of something that `program` has declared."""
    if not isinstance(declared, Buffer | Tensor | Named):
        raise malformed(f"{declared!r} is not something that a program declares")
    if declared._owner is not program:
        raise malformed(f'"{declared.name}" was declared in another program')
    return declared.name
