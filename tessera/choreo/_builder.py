"""The builder of one engine's operations."""

import contextlib
import inspect
import math
import numbers
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from tessera.choreo._operands import Buffer, Named, Tensor, Tiles, block_shape, name_in, pair
from tessera.choreo._refusals import malformed
from tessera.choreo._values import (
    Affine,
    Arithmetic,
    Indirect,
    Operand,
    Scope,
    Value,
    Whole,
    affine,
    value_of,
)
from tessera.choreo._vocabulary import ITEM_RANK, LATER_OF_TILES, NODES, OPERATIONS, Operation

Place: TypeAlias = tuple[Whole, Whole]
Corners: TypeAlias = tuple[Place, Place]
Route: TypeAlias = int | None

_HERE = os.path.dirname(os.path.abspath(__file__))
_PACKAGE = os.path.dirname(_HERE) + os.sep
_BUILDER = {os.path.join(_HERE, "_builder.py"), os.path.join(_HERE, "_program.py")}


def source() -> dict[str, str]:
    """The author's line. What Tessera's lowerings build has none, so it seals alike anywhere."""
    frame = sys._getframe(1)
    while frame.f_back and (
        frame.f_code.co_filename in _BUILDER or frame.f_globals.get("__name__") == "contextlib"
    ):
        frame = frame.f_back
    file = frame.f_code.co_filename
    return {} if file.startswith(_PACKAGE) else {"source": f"{file}:{frame.f_lineno}"}


def plain(value: Any) -> Any:
    """A number as JSON holds it."""
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        return int(value)
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        return float(value) if math.isfinite(value) else str(float(value))
    return value


class Document(Protocol):
    """What an engine needs of the program that it adds to."""

    def _changed(self, version: int = 1) -> dict[str, Any]: ...


def version_for(table: Mapping[str, Any], name: Any) -> int:
    """The version that brought `name`. One that `table` lacks is the encoder's to refuse."""
    return int(table[name].since) if isinstance(name, str) and name in table else 1


def _version_of(row: Operation, entry: Mapping[str, Any]) -> int:
    version = row.since
    for field in row.fields:
        if field.since > version and entry.get(field.key, field.default) != field.default:
            version = field.since
        if field.choices:
            version = max(version, version_for(field.choices, entry.get(field.key)))
    return version


class Engine:
    """Appends operations to an engine, or to the same engine on several sites.

    `x` and `y` are the site's coordinates, and `item` the four of its work item.
    """

    def __init__(self, program: Document, ops: list[dict[str, Any]]) -> None:
        self._program, self._blocks = program, [ops]
        self._scope = Scope(self)
        self.x, self.y = Affine({"x": 1}), Affine({"y": 1})
        self.item = tuple(Affine({f"w{i}": 1}, frozenset([self._scope])) for i in range(ITEM_RANK))

    def __enter__(self) -> "Engine":
        return self

    def __exit__(self, *_: object) -> None:
        self._scope.open = False

    @contextlib.contextmanager
    def loop(self, count: int | Named) -> Iterator[Affine]:
        """Repeats the block a constant number of times or a trip's, and gives the counter."""
        ops: list[dict[str, Any]] = []
        self._emit("loop", count=count)["ops"] = ops
        scope = Scope(self)
        self._blocks.append(ops)
        try:
            yield Affine({f"i{len(self._blocks) - 2}": 1}, frozenset([scope]))
        finally:
            scope.open = False
            self._blocks.pop()

    def reserve(self, buffer: Buffer, pages: int = 1) -> None:
        self._emit("reserve", buffer=self._name(buffer), pages=pages)

    def push(self, buffer: Buffer, pages: int = 1) -> None:
        self._emit("push", buffer=self._name(buffer), pages=pages)

    def wait(self, buffer: Buffer, pages: int = 1) -> None:
        self._emit("wait", buffer=self._name(buffer), pages=pages)

    def pop(self, buffer: Buffer, pages: int = 1) -> None:
        self._emit("pop", buffer=self._name(buffer), pages=pages)

    def fill(self, into: Tiles, value: float = 0) -> None:
        """Sets every element of reserved tiles, at once."""
        self._emit("fill", into=into, value=value)

    def index(self, tiles: Tiles, element: Whole = 0, *, bound: int, per_tile: int = 1) -> Indirect:
        """v div per_tile for a tile address, where v is a waited element and 0 <= v < bound."""
        return Indirect({"from": tiles, "element": element, "bound": bound, "per_tile": per_tile})

    def read(
        self,
        tensor: Tensor,
        tile: "Whole | Indirect",
        into: Tiles,
        *,
        strides: tuple[int, int] | None = None,
        noc: Route = None,
        channel: Route = None,
        offset: Whole = 0,
    ) -> None:
        """Starts to fill reserved tiles with the block of `tensor` that begins at `tile`.

        A range of bytes begins `offset` bytes into that tile.
        """
        address = self._address(tensor, tile, strides, offset)
        self._emit("read", **address, into=into, noc=noc, channel=channel)

    def write(
        self,
        source: Tiles,
        tensor: Tensor,
        tile: "Whole | Indirect",
        *,
        strides: tuple[int, int] | None = None,
        noc: Route = None,
        channel: Route = None,
        offset: Whole = 0,
        posted: bool = False,
    ) -> None:
        """Starts to store tiles as the block of `tensor` that begins at `tile`.

        A range of bytes begins `offset` bytes into that tile.
        """
        address = self._address(tensor, tile, strides, offset)
        self._emit("write", source, **address, noc=noc, channel=channel, posted=posted)

    def send(
        self,
        source: Tiles,
        into: Tiles,
        at: Place,
        *,
        noc: Route = None,
        channel: Route = None,
        posted: bool = False,
    ) -> None:
        """Starts to copy tiles into the reservation of one site."""
        route = {"noc": noc, "channel": channel, "posted": posted}
        self._emit("send", source, into=into, at=pair(at, "at"), **route)

    def fetch(
        self, source: Tiles, into: Tiles, at: Place, *, noc: Route = None, channel: Route = None
    ) -> None:
        """Starts to copy absolute tiles of the site `at` into tiles of this one."""
        self._emit("fetch", source, into=into, at=pair(at, "at"), noc=noc, channel=channel)

    def peek(self, source: Tiles) -> None:
        """Reads tiles at once and keeps nothing, so that a race with the read is found."""
        self._emit("peek", source)

    def multicast(
        self,
        source: Tiles,
        into: Tiles,
        to: Corners,
        *,
        include_self: bool = False,
        noc: Route = None,
        channel: Route = None,
        destinations: "Whole | None" = None,
    ) -> None:
        """Starts to copy tiles to this engine's address in `into`, on each site between corners."""
        route = {"include_self": include_self, "noc": noc, "channel": channel}
        self._emit("multicast", source, into=into, to=to, **route, destinations=destinations)

    def read_barrier(self, noc: Route = None) -> None:
        self._emit("read_barrier", noc=noc)

    def write_barrier(self, noc: Route = None) -> None:
        self._emit("write_barrier", noc=noc)

    def flush(self, noc: Route = None, *, posted: bool = False) -> None:
        """Waits until the posted writes have departed, or else all the others."""
        self._emit("flush", noc=noc, posted=posted)

    def atomic_barrier(self, noc: Route = None) -> None:
        self._emit("atomic_barrier", noc=noc)

    def sem_set(self, semaphore: Named, value: Whole) -> None:
        self._emit("sem_set", semaphore=semaphore, value=value)

    def sem_inc(
        self,
        semaphore: Named,
        at: Place | None = None,
        by: Whole = 1,
        *,
        noc: Route = None,
        channel: Route = None,
        posted: bool = False,
    ) -> None:
        """Starts to add to the copy on the site `at`, by default this one."""
        site = (self.x, self.y) if at is None else pair(at, "at")
        route = {"noc": noc, "channel": channel, "posted": posted}
        self._emit("sem_inc", semaphore=semaphore, at=site, by=by, **route)

    def sem_inc_multicast(
        self,
        semaphore: Named,
        to: Corners,
        by: Whole = 1,
        *,
        noc: Route = None,
        channel: Route = None,
        destinations: "Whole | None" = None,
    ) -> None:
        """Starts to add to the copy on each other site between two corners."""
        route = {"noc": noc, "channel": channel, "destinations": destinations}
        self._emit("sem_inc_multicast", semaphore=semaphore, to=to, by=by, **route)

    def sem_send(
        self,
        semaphore: Named,
        at: Place,
        *,
        into: Named | None = None,
        noc: Route = None,
        channel: Route = None,
    ) -> None:
        """Starts to write the local value to one site's copy of `into`, by default the same."""
        route = {"noc": noc, "channel": channel}
        self._emit("sem_send", semaphore=semaphore, into=into, at=pair(at, "at"), **route)

    def sem_wait(self, semaphore: Named, value: Whole) -> None:
        self._emit("sem_wait", semaphore=semaphore, value=value)

    def sem_wait_min(self, semaphore: Named, value: Whole) -> None:
        self._emit("sem_wait_min", semaphore=semaphore, value=value)

    def sem_multicast(
        self,
        semaphore: Named,
        to: Corners,
        *,
        into: Named | None = None,
        include_self: bool = False,
        noc: Route = None,
        channel: Route = None,
        destinations: "Whole | None" = None,
    ) -> None:
        """Starts to write the local value to each site's copy of `into`, by default the same."""
        route = {"include_self": include_self, "noc": noc, "channel": channel}
        self._emit(
            "sem_multicast",
            semaphore=semaphore,
            into=into,
            to=to,
            **route,
            destinations=destinations,
        )

    def barrier(self, group: Named) -> None:
        """Waits for every engine that has a barrier on this group. Transfers are not waited for."""
        self._emit("barrier", group=group)

    def acquire(self, policy: str = "fp32", *, half_sync: bool = False) -> None:
        self._emit("acquire", policy=policy, half_sync=half_sync)

    def release(self) -> None:
        self._emit("release")

    def pack(self, into: Tiles, acc: Whole = 0, *, accumulate: bool = False) -> None:
        """Rounds accumulator tiles from `acc` on into reserved tiles, or adds to their values."""
        self._emit("pack", into=into, acc=acc, accumulate=accumulate)

    def copy(self, source: Tiles, acc: Whole = 0, *, transpose: bool = False) -> None:
        """Loads tiles into the accumulator from `acc` on; this also reloads a spilled sum."""
        self._emit("copy", source, acc=acc, transpose=transpose)

    def add(self, source: Tiles, acc: Whole = 0) -> None:
        self._emit("add", source, acc=acc)

    def bias(self, source: Tiles, acc: Whole = 0) -> None:
        """Adds each tile's first row to every row of its accumulator tile."""
        self._emit("bias", source, acc=acc)

    def matmul(self, a: Tiles, b: Tiles, acc: Whole = 0, *, transpose: bool = False) -> None:
        """Adds the product of two blocks, or of `a` and `b` transposed, to tiles from `acc` on."""
        self._emit("matmul", a=a, b=b, acc=acc, transpose=transpose)

    def requantize(self, multiplier: int, shift: int, acc: Whole = 0) -> None:
        self._emit("requantize", acc=acc, multiplier=multiplier, shift=shift)

    def relu(self, acc: Whole = 0) -> None:
        self._emit("relu", acc=acc)

    def acc(self, first: Whole = 0, shape: int | tuple[int, int] = 1) -> Tiles:
        """Accumulator tiles, for a generic body to read."""
        rows, cols = block_shape(shape)
        return Tiles(None, first, (rows, cols), cols, False)

    def generic(
        self,
        body: Operand,
        acc: Whole = 0,
        *,
        rows: int | None = None,
        cols: int | None = None,
        depth: int = 1,
        fold_rows: str | None = None,
        fold_cols: str | None = None,
        accumulate: bool = False,
    ) -> None:
        """Computes `body` at each ROW and COL, summed over K, into tiles from `acc` on."""
        axes = {"rows": rows, "cols": cols, "depth": depth}
        folds = {"fold_rows": fold_rows, "fold_cols": fold_cols}
        nodes = self._nodes(value_of(body))
        self._emit("generic", acc=acc, accumulate=accumulate, **axes, **folds)["body"] = nodes

    def _nodes(self, root: Value) -> list[dict[str, Any]]:
        """The body in an order that has arguments first, with equal nodes made one."""
        nodes: list[dict[str, Any]] = []
        numbers: dict[int, int] = {}
        known: dict[str, int] = {}
        stack = [root]
        while stack:
            fields = stack[-1].fields
            missing = [it for it in fields.values() if type(it) is Value and id(it) not in numbers]
            if missing:
                stack += reversed(missing)
                continue
            entry: dict[str, Any] = {"op": stack[-1].op}
            for key, it in fields.items():
                entry[key] = numbers[id(it)] if type(it) is Value else self._data(it)
            number = numbers[id(stack.pop())] = known.setdefault(repr(entry), len(nodes))
            if number == len(nodes):
                nodes.append(entry)
                if entry["op"] in NODES:
                    self._program._changed(_version_of(NODES[entry["op"]], entry))
        return nodes

    def _address(
        self, tensor: Tensor, tile: Any, strides: Sequence[int] | None, offset: Whole
    ) -> dict[str, Any]:
        address = {"tensor": tensor, "tile": tile, "strides": strides}
        if isinstance(tile, Indirect):
            address |= {"tile": tile.offset, "index": {**tile.index, "stride": tile.stride}}
        return address if self._data(offset) == 0 else address | {"offset": offset}

    def _tiles(self, tiles: Tiles) -> dict[str, Any]:
        block: dict[str, Any] = (
            {} if tiles._buffer is None else {"buffer": self._name(tiles._buffer)}
        )
        block |= {"first": self._data(tiles._first), "shape": list(tiles.shape)}
        if tiles._pitch != tiles.shape[1]:
            block["pitch"] = tiles._pitch
        if tiles._back:
            block["reserved"] = True
        if tiles._absolute:
            block["absolute"] = True
        if tiles._range is not None:
            block |= {"offset": self._data(tiles._range.offset), "bytes": tiles._range.size}
        for key in block.keys() & LATER_OF_TILES:
            self._program._changed(LATER_OF_TILES[key])
        return block

    def _name(self, declared: Any) -> str:
        return name_in(self._program, declared)

    def _data(self, value: Any) -> Any:
        """An argument as the document holds it."""
        if isinstance(value, Buffer | Tensor | Named):
            return self._name(value)
        if isinstance(value, Tiles):
            return self._tiles(value)
        if isinstance(value, Arithmetic | Indirect):
            index = affine(value)
            if not all(scope.open and scope.owner is self for scope in index.scopes):
                raise malformed("a loop variable is used outside its loop")
            return index.terms.get("const", 0) if set(index.terms) <= {"const"} else {**index.terms}
        if isinstance(value, tuple | list):
            return [self._data(it) for it in value]
        if isinstance(value, dict):
            return {key: self._data(it) for key, it in value.items()}
        return plain(value)

    def _emit(self, op: str, tiles: Tiles | None = None, /, **fields: Any) -> dict[str, Any]:
        if not self._scope.open:
            raise malformed("this engine's `with` block has ended; open it again")
        entry = {"op": op}
        for key, value in (("from", tiles), *fields.items()):
            if value is not None and value is not False:
                entry[key] = self._data(value)
        entry |= source()
        self._program._changed(_version_of(OPERATIONS[op], entry))
        self._blocks[-1].append(entry)
        return entry


def method_for(row: Operation) -> Callable[..., None]:
    """The builder's method as the row alone gives it: an argument for each field, in order."""
    keys = {"source" if field.key == "from" else field.key: field.key for field in row.fields}
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature([inspect.Parameter(name, kind, default=None) for name in keys])

    def method(self: Engine, *arguments: Any, **named: Any) -> None:
        given = signature.bind(*arguments, **named).arguments
        self._emit(row.name, **{keys[name]: value for name, value in given.items()})

    method.__name__, method.__doc__ = row.name, row.meaning
    return method


# A method written above only adds types, or an order of arguments that reads better.
for _row in OPERATIONS.values():
    if _row.family != "control" and not hasattr(Engine, _row.name):
        setattr(Engine, _row.name, method_for(_row))
