"""From a program's document to its sealed file. Ranges and limits are libtessera's to check."""

import array
import base64
import math
import ntpath
import struct
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tessera import _container
from tessera._native import Refusal, lib
from tessera._versions import refuse_newer
from tessera.choreo import _arrays
from tessera.choreo._arrays import DTYPES
from tessera.choreo._refusals import malformed
from tessera.choreo._vocabulary import (
    DEFAULT_TARGET,
    FILLS,
    FOLDS,
    FORMATS,
    ITEM_RANK,
    KINDS,
    LATER_OF_BUFFERS,
    LATER_OF_PROGRAMS,
    LATER_OF_TILES,
    NODES,
    OPERATIONS,
    ROLES,
    ROUNDINGS,
    TARGETS,
    VARIABLES,
    Choice,
    Field,
    Operation,
    Target,
)

Entry = Mapping[str, Any]
_DECLARED = ("tensors", "buffers", "semaphores", "groups", "trips", "sections")
_POLICIES = ("bf16", "fp16", "fp32", "int32", "int64")


class _Layout(NamedTuple):
    """A row made ready for many entries: their keys, and each field's key, writer and default.

    `fields` has those that the file's version holds. `later` has all that came after the row.
    """

    row: Operation
    keys: tuple[str, ...]
    fields: list[tuple[str, Callable[["Encoder", Any], None], Any]]
    later: list[Field]


def _layout(row: Operation, version: int) -> _Layout:
    fields = []
    for field in row.fields:
        if not hasattr(Encoder, field.form.writer):
            raise Refusal("unsupported", f'is "{row.name}", whose "{field.key}" cannot be written')
        if field.since <= version:
            fields.append((field.key, getattr(Encoder, field.form.writer), field.default))
    later = [field for field in row.fields if field.since > row.since]
    nested = ("ops",) if row.name == "loop" else ()
    return _Layout(row, ("op", *(field.key for field in row.fields), *nested), fields, later)


def _shown(value: Any) -> str:
    return "missing" if value is None else f"{value!r:.60}"


def _record(value: Any, keys: Collection[str]) -> Entry:
    if not isinstance(value, dict):
        raise malformed(f"is {_shown(value)}; it must be an object")
    if unknown := [key for key in value if key not in keys]:
        raise malformed(f"has no field {_shown(unknown[0])}; its fields are {', '.join(keys)}")
    return value


def _list(value: Any, length: int | None = None) -> Sequence[Any]:
    if not isinstance(value, list | tuple) or length not in (None, len(value)):
        raise malformed(f"is {_shown(value)}; it must be a list{f' of {length}' if length else ''}")
    return value


def _whole(value: Any) -> int:
    if type(value) is float and value.is_integer() and abs(value) < 2**53:
        return int(value)
    if type(value) is not int or not -(2**63) <= value < 2**63:
        raise malformed(f"is {_shown(value)}; it must be a whole number of 64 bits")
    return value


def _one_of(value: Any, names: Collection[str]) -> str:
    if isinstance(value, str) and value in names:
        return value
    raise malformed(f"is {_shown(value)}; it must be one of {', '.join(names)}")


def plane_of(shape: Sequence[int], plane: Sequence[int] | None) -> Sequence[int]:
    return plane or (math.prod(shape[:-1]), shape[-1] if shape else 1)


class Encoder:
    """Writes the three sections. Each method that a `Form` names takes one field's value."""

    def __init__(self, document: Any, file: str | None) -> None:
        self.document, self.file = document, file
        self._begin()

    def _begin(self) -> None:
        self.words: list[int] = []
        self.names: list[str] = []
        self.constants: list[bytes] = []
        self.sources: dict[str, str] = {}  # by path, with the whole name of each file
        self.path = self.key = ""
        self.first_paths: dict[str, str] | None = None  # by source, where a line is one place
        self.numbers: dict[str, dict[str, int]] = {kind: {} for kind in _DECLARED}
        self.tile_cols: list[int] = []
        self.page_shapes: list[Sequence[int]] = []
        self.tile = self.operation_count = 0
        self.target = self.kind = ""
        self.entry: Entry = {}
        self.declared_version = self.version = 1  # the document's own, and the oldest that serves
        self._operations: dict[str, _Layout] = {}
        self._nodes: dict[str, _Layout] = {}

    def seal(self) -> bytes:
        try:
            self._program(self._version())
            if (oldest := self.version) < self.declared_version:  # which has fewer words
                self._begin()
                self._program(oldest)
        except Refusal as error:
            source = self.sources.get(self.path, self.file)
            place = " ".join(filter(None, (source, self.path))) or "the program"
            field = f'"{self.key}" ' if self.key else ""
            raise Refusal(error.code, f"{place}: {field}{error.message}") from None
        words = array.array("q", self.words)
        if sys.byteorder == "big":
            words.byteswap()
        sections = {
            "program": words.tobytes(),
            "names": "".join(f"{name}\0" for name in self.names).encode("utf-8", "replace"),
            "constants": b"".join(self.constants),
        }
        return _container.seal(
            "choreography",
            sections,
            opset=FORMATS[self.version],
            profile=self.target,
            lowering="none",
        )

    def _get(self, entry: Entry, key: str, default: Any = None) -> Any:
        self.key = key
        value = entry.get(key)
        return default if value is None else value

    def _put(self, entry: Entry, **defaults: int | None) -> None:
        self.words += [_whole(self._get(entry, key, it)) for key, it in defaults.items()]

    def _text(self, value: Any) -> str:
        if not isinstance(value, str) or not value or "\0" in value:
            raise malformed(f"is {_shown(value)}; it must be text, without NUL")
        return value

    def _enter(self, path: str, entry: Any, keys: Collection[str]) -> Entry:
        self.path, self.key = path, ""
        source = entry.get("source") if isinstance(entry, dict) else None
        if source is not None:
            self.sources[path] = self._text(source)
        if source is not None and self.first_paths is not None and ".ops[" in path:
            path = self.first_paths.setdefault(source, path)
        self.names.append(f"{ntpath.basename(source)} {path}" if source else path)
        return _record(entry, (*keys, "source"))

    def _declare(self, kind: str, name: Any) -> str:
        if self._text(name) in self.numbers[kind]:
            raise malformed(f"is {_shown(name)}, as for another of the {kind}")
        self.numbers[kind][name] = len(self.numbers[kind])
        return self._text(name)

    def _find(self, kind: str, name: Any) -> int:
        if not isinstance(name, str) or name not in self.numbers[kind]:
            raise malformed(f"is {_shown(name)}, which is none of the {kind} declared before it")
        return self.numbers[kind][name]

    def _entries(self, kind: str, default: Sequence[Any] = ()) -> Iterator[tuple[str, Any]]:
        self.path = ""
        entries = _list(self._get(self.document, kind) or default)
        self.words.append(len(entries))
        for number, entry in enumerate(entries):
            self.path, self.key = f"{kind}[{number}]", ""
            yield self.path, entry

    def _use(self, row: Operation | Choice | Target) -> None:
        self._need(row.since, f'is "{row.name}", which came')

    def _need(self, version: int, subject: str) -> None:
        if version > self.declared_version:
            needed, declared = FORMATS[version], FORMATS[self.declared_version]
            raise malformed(f"{subject} with {needed}; the format is {declared}")
        self.version = max(self.version, version)

    def _use_keys(self, entry: Entry, later: Mapping[str, int]) -> None:
        for key, version in later.items():
            if self._get(entry, key, False) is not False:
                self._need(version, "came")

    def _choose(self, value: Any, table: Mapping[str, Choice]) -> str:
        row = table[_one_of(value, table)]
        self._use(row)
        self.words.append(row.code)
        return row.name

    def _version(self) -> int:
        found = self.document.get("format") if isinstance(self.document, dict) else None
        for version, name in FORMATS.items():
            if found == name:
                return version
        refuse_newer(found, FORMATS[max(FORMATS)], "the program")
        known = " and ".join(f'"{name}"' for name in FORMATS.values())
        raise malformed(f'"format" is {_shown(found)}; this Tessera reads {known}')

    def _program(self, version: int) -> None:
        self.declared_version = version
        keys = ("format", "target", "tile", *LATER_OF_PROGRAMS, *_DECLARED, "engines")
        document = _record(self.document, keys)
        self._use_keys(document, LATER_OF_PROGRAMS)
        self.first_paths = {} if document.get("unrolled") else None
        self.target = _one_of(self._get(document, "target", DEFAULT_TARGET), TARGETS)
        self._use(TARGETS[self.target])
        self._put(document, tile=32)
        self.tile = max(self.words[0], 1)
        for path, entry in self._entries("tensors"):
            self._tensor(path, entry)
        for path, entry in self._entries("buffers"):
            self._buffer(path, entry)
        for path, entry in self._entries("semaphores"):
            self._enter(path, entry, ("name", "initial"))
            self.names.append(self._declare("semaphores", self._get(entry, "name")))
            self._put(entry, initial=0)
        self.names += [self._declare("groups", name) for _, name in self._entries("groups")]
        for path, entry in self._entries("trips"):
            self._enter(path, entry, ("name", "tensor", "element", "low", "high", "bias", "per"))
            self._declare("trips", self._get(entry, "name"))
            self.tensor(self._get(entry, "tensor"))
            self._put(entry, element=0, low=0, high=None, bias=0, per=1)
        self.names += [
            self._declare("sections", it) for _, it in self._entries("sections", ["main"])
        ]
        engines = list(self._entries("engines"))
        total = len(self.words)
        self.words.append(0)
        for path, entry in engines:
            self._engine(path, entry)
        self.words[total] = self.operation_count

    def _dtype(self, entry: Entry) -> str:
        name = _one_of(self._get(entry, "dtype"), DTYPES)
        self.words.append(DTYPES[name])
        return name

    def _tensor(self, path: str, entry: Any) -> None:
        keys = ("name", "shape", "dtype", "role", "plane", "fill", "values", "base64")
        self._enter(path, entry, keys)
        self.names.append(self._declare("tensors", self._get(entry, "name")))
        dtype = self._dtype(entry)
        self._choose(self._get(entry, "role"), ROLES)
        shape = tuple(map(_whole, _list(self._get(entry, "shape"))))
        plane = self._get(entry, "plane")
        plane = plane_of(shape[:9], None) if plane is None else map(_whole, _list(plane, 2))
        plane = [max(min(it, 2**62), -1) for it in plane]
        self.words += [len(shape), *shape, *plane]
        self.tile_cols.append(-(-plane[1] // self.tile))
        self.key = ""
        given = [key for key in ("fill", "values", "base64") if entry.get(key) is not None]
        if len(given) > 1:
            raise malformed(f"has both {given[0]} and {given[1]}; keep one")
        if given in ([], ["fill"]):
            self._fill(self._get(entry, "fill"))
        else:
            self._data(entry, shape, dtype)

    def _fill(self, fill: Any) -> None:
        if isinstance(fill, dict):
            self._choose("random", FILLS)
            self._put(_record(fill, ("seed", "low", "high")), seed=0, low=None, high=None)
        elif fill in (None, "iota"):
            self._choose(fill or "none", FILLS)
        else:
            self._choose("constant", FILLS)
            self.number(fill)

    def _data(self, entry: Entry, shape: tuple[int, ...], dtype: str) -> None:
        if self._get(entry, "values") is not None:
            data = _arrays.little_endian(
                _arrays.conform(entry["name"], entry["values"], shape, dtype)
            )
        else:
            try:
                data = base64.b64decode(self._get(entry, "base64"), validate=True)
            except (TypeError, ValueError):
                raise malformed("is not base64") from None
        size = math.prod(shape[:9]) * lib.tsr_dtype_size(DTYPES[dtype])
        if len(data) != size:
            raise malformed(f"holds {len(data):,} bytes, and the tensor has {size:,}")
        self._choose("data", FILLS)
        self.constants += [data, bytes(-size % 8)]

    def _sites(self, entry: Entry) -> list[list[int]]:
        return [[*map(_whole, _list(site, 2))] for site in _list(self._get(entry, "sites"))]

    def _buffer(self, path: str, entry: Any) -> None:
        self._enter(
            path, entry, ("name", "sites", "pages", "dtype", "tiles", "alias", *LATER_OF_BUFFERS)
        )
        alias = self._get(entry, "alias")
        root = -1 if alias is None else self._find("buffers", alias)
        self.names.append(self._declare("buffers", self._get(entry, "name")))
        self._dtype(entry)
        self._put(entry, pages=None)
        shape = [*map(_whole, _list(self._get(entry, "tiles", (1, 1)), 2))]
        self.page_shapes.append(shape)
        sites = self._sites(entry)
        tiles = min(shape[0] * shape[1], 2**62) if min(shape) > 0 else 0
        self.words += [tiles, root, len(sites), *(it for site in sites for it in site)]
        self._use_keys(entry, LATER_OF_BUFFERS)
        if self.declared_version >= LATER_OF_BUFFERS["tensor"]:
            self._host_fill(entry, len(sites), _whole(entry["pages"]) * tiles)

    def _host_fill(self, entry: Entry, sites: int, tiles: int) -> None:
        if self._get(entry, "tensor") is None:
            if self._get(entry, "first") is not None:
                raise malformed('needs a "tensor" to fill the buffer from')
            self.words.append(-1)
            return
        self.tensor(entry["tensor"])
        end_to_end = [site * tiles for site in range(sites)]
        self.words += map(_whole, _list(self._get(entry, "first", end_to_end), sites))

    def _engine(self, path: str, entry: Any) -> None:
        self._enter(path, entry, ("name", "kind", "section", "sites", "items", "ops"))
        self.kind = self._choose(self._get(entry, "kind"), KINDS)
        self.names.append(self._text(self._get(entry, "name", self.kind)))
        section = self._get(entry, "section")
        self.words += [0 if section is None else self._find("sections", section), 0]
        sites = self._sites(entry)
        items = _list(self._get(entry, "items", [[it] for it in range(len(sites))]), len(sites))
        items = [[*map(_whole, _list(item))] for item in items]
        if any(len(item) > ITEM_RANK for item in items):
            raise malformed(f"has a work item of more than {ITEM_RANK} coordinates")
        count, before = len(self.words) - 1, self.operation_count
        self._block(path, entry, 0)
        self.words[count] = self.operation_count - before
        self.words.append(len(sites))
        for site, item in zip(sites, items, strict=True):
            self.words += [*site, *item, *[0] * (ITEM_RANK - len(item))]

    def _block(self, path: str, holder: Entry, depth: int) -> None:
        if depth > lib.TSR_CHOREO_MAX_NESTING:
            message = f"loops nest deeper than TSR_CHOREO_MAX_NESTING ({depth - 1})"
            raise Refusal("limit_exceeded", message)
        for number, entry in enumerate(_list(self._get(holder, "ops", ()))):
            place = self.path = f"{path}.ops[{number}]"
            layout = self._layout_of(entry, OPERATIONS, self._operations)
            self.entry = self._enter(place, entry, layout.keys)
            self.operation_count += 1
            self._fields(layout, entry)
            if entry["op"] == "loop":
                self.key, name = "", self.names[-1]
                self._block(place, entry, depth + 1)
                self.words.append(OPERATIONS["end"].code)
                self.names.append(name)
                self.operation_count += 1

    def _layout_of(
        self, entry: Any, table: Mapping[str, Operation], known: dict[str, _Layout]
    ) -> _Layout:
        self.key = ""
        if not isinstance(entry, dict):
            _record(entry, ())
        name = self._get(entry, "op")
        if not isinstance(name, str) or name not in known:
            name = _one_of(name, [it for it in table if it != "end"])  # a loop holds its `ops`
            self._use(table[name])
            known[name] = _layout(table[name], self.declared_version)
        return known[name]

    def _fields(self, layout: _Layout, entry: Entry) -> None:
        self.words.append(layout.row.code)
        for field in layout.later:
            if field.key in entry and self._get(entry, field.key, field.default) != field.default:
                self._need(field.since, "came")
        for key, write, default in layout.fields:
            self.key, value = key, entry.get(key)
            write(self, default if value is None else value)

    def whole(self, value: Any) -> None:
        self.words.append(_whole(value))

    def extent(self, value: Any) -> None:
        self.whole(self.tile if value is None else value)

    def noc(self, value: Any) -> None:
        default = 1 if self.kind == "writer" else 0
        self.whole(default if value is None else value)

    def flag(self, value: Any) -> None:
        if not isinstance(value, bool | None):
            raise malformed(f"is {_shown(value)}; it must be true or false")
        self.words.append(1 if value else 0)

    def number(self, value: Any) -> None:
        if type(value) is float or value in ("nan", "inf", "-inf"):
            self.words += [1, *struct.unpack("q", struct.pack("d", float(value)))]
        else:
            self.words += [0, _whole(value)]

    def count(self, value: Any) -> None:
        self.words += [self._find("trips", value), 0] if type(value) is str else [-1, _whole(value)]

    def fold(self, value: Any) -> None:
        if value is not None:
            _one_of(value, [name for name in FOLDS if name != "none"])
        self._choose(value or "none", FOLDS)

    def rounding(self, value: Any) -> None:
        self._choose(value, ROUNDINGS)

    def policy(self, value: Any) -> None:
        self.words.append(DTYPES[_one_of(value, _POLICIES)])

    def tensor(self, name: Any) -> None:
        self.words.append(self._find("tensors", name))

    def buffer(self, name: Any) -> None:
        self.words.append(self._find("buffers", name))

    def group(self, name: Any) -> None:
        self.words.append(self._find("groups", name))

    def semaphore(self, name: Any) -> None:
        name = self.entry.get("semaphore") if name is None else name
        self.words.append(self._find("semaphores", name))

    def affine(self, value: Any) -> None:
        if not isinstance(value, dict):
            self.words += [_whole(value), 0]
            return
        _record(value, ("const", *VARIABLES))
        terms = sorted((VARIABLES[key], _whole(it)) for key, it in value.items() if key != "const")
        self.words += [
            _whole(value.get("const", 0)),
            len(terms),
            *(it for two in terms for it in two),
        ]

    def maybe_affine(self, value: Any) -> None:
        self.words.append(0 if value is None else 1)
        if value is not None:
            self.affine(value)

    def site(self, value: Any) -> None:
        for coordinate in _list(value, 2):
            self.affine(coordinate)

    def corners(self, value: Any) -> None:
        for corner in _list(value, 2):
            self.site(corner)

    def strides(self, value: Any) -> None:
        across = self.tile_cols[self._find("tensors", self.entry["tensor"])]
        self.words += map(_whole, _list((across, 1) if value is None else value, 2))

    def operand(self, value: Any) -> None:
        self.tiles(value, accumulator=isinstance(value, dict) and "buffer" not in value)

    def tiles(self, value: Any, accumulator: bool = False) -> None:
        keys = ("buffer", "first", "shape", "pitch", "reserved", *LATER_OF_TILES)
        block = _record({"buffer": value} if isinstance(value, str) else value, keys)
        buffer = -1 if accumulator else self._find("buffers", block.get("buffer"))
        self.words.append(buffer)
        self.affine(self._get(block, "first", 0))
        one_tile = accumulator or block.get("bytes") is not None
        shape = self._get(block, "shape", (1, 1) if one_tile else self.page_shapes[buffer])
        self.words += map(_whole, _list(shape, 2))
        self._put(block, pitch=self.words[-1])
        self.flag(self._get(block, "reserved"))
        self._use_keys(block, LATER_OF_TILES)
        if self.declared_version >= LATER_OF_TILES["bytes"]:
            self.flag(self._get(block, "absolute"))
            self.maybe_affine(self._get(block, "offset"))
            self._put(block, bytes=-1)

    def index(self, value: Any) -> None:
        self.words.append(0 if value is None else 1)
        if value is not None:
            term = _record(value, ("from", "element", "bound", "per_tile", "stride"))
            self.tiles(self._get(term, "from"))
            self.affine(self._get(term, "element", 0))
            self._put(term, bound=None, per_tile=1, stride=1)

    def body(self, value: Any) -> None:
        path = self.path
        self.words.append(len(_list(value)))
        for number, entry in enumerate(value):
            self.path = f"{path}.body[{number}]"
            if path in self.sources:
                self.sources[self.path] = self.sources[path]
            layout = self._layout_of(entry, NODES, self._nodes)
            self.key = ""
            self._fields(layout, _record(entry, layout.keys))
