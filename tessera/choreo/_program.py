"""A program: its declarations, its files, and the ways to run and check it."""

import base64
import contextlib
import json
import ntpath
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from tessera import _files, _json
from tessera._container import MAGIC
from tessera._native import Refusal
from tessera._report import Finding
from tessera._text import decode
from tessera._waivers import Waivers, read_waivers, with_waivers
from tessera.choreo import _arrays
from tessera.choreo._builder import Engine, plain, source, version_for
from tessera.choreo._encode import Encoder, plane_of
from tessera.choreo._faults import FAULTS
from tessera.choreo._loaded import Loaded
from tessera.choreo._operands import (
    Buffer,
    Named,
    Site,
    Tensor,
    block_shape,
    name_in,
    pair,
    sites_of,
)
from tessera.choreo._refusals import malformed
from tessera.choreo._results import CheckReport, Fault, Run
from tessera.choreo._values import whole
from tessera.choreo._vocabulary import (
    DEFAULT_TARGET,
    FORMATS,
    KINDS,
    LATER_OF_BUFFERS,
    NEWEST,
    ROLES,
    TARGETS,
)

_MAX_JSON_BYTES = 1 << 30


class Program:
    """A choreography for a `target`, such as "wormhole", with square tiles of side `tile`."""

    _version = 1  # of the format: the oldest that holds the document

    def __init__(self, target: str = DEFAULT_TARGET, tile: int = 32) -> None:
        if not isinstance(target, str) or target not in TARGETS:
            raise malformed(f"the target is {' or '.join(TARGETS)}, not {target!r}")
        if whole(tile) < 1:
            raise malformed(f"the tile size is {tile}; it must be a power of two")
        self.target, self.tile, self.grid = target, whole(tile), TARGETS[target].grid
        self._version = TARGETS[target].since
        self._document: dict[str, Any] | None = {"format": FORMATS[self._version]}
        self._document |= {"target": target, "tile": self.tile}
        self._file: str | None = None
        self._loaded: Loaded | None = None
        self._section: str | None = None
        self._taken: dict[tuple[Any, ...], set[tuple[int, ...]]] = {}  # sites, by what uses a name

    def tensor(
        self,
        name: str,
        shape: Sequence[int],
        dtype: Any,
        role: str = "activation",
        *,
        data: Any = None,
        fill: float | str | Mapping[str, int] | None = None,
        plane: tuple[int, int] | None = None,
    ) -> Tensor:
        """Declares a tensor, cut into tiles as one plane: by default other axes by the last."""
        extents = tuple(map(whole, shape if isinstance(shape, Iterable) else [shape]))
        dtype = _arrays.dtype_name(dtype)
        entry = {"name": name, "shape": list(extents), "dtype": dtype, "role": role}
        if plane is not None:
            entry["plane"] = [whole(it) for it in pair(plane, "a plane")]
        if fill is not None:
            entry["fill"] = dict(fill) if isinstance(fill, Mapping) else plain(fill)
        if data is not None:
            raw = _arrays.little_endian(_arrays.conform(name, data, extents, dtype))
            entry["base64"] = base64.b64encode(raw).decode()
        self._add("tensors", entry | source(), version_for(ROLES, role))
        rows, cols = (-(-whole(it) // self.tile) for it in plane_of(extents, plane))
        return Tensor(name, extents, dtype, role, (rows, cols), self)

    def buffer(
        self,
        name: str,
        site: Site | Iterable[Site],
        pages: int,
        dtype: Any,
        *,
        tiles: int | tuple[int, int] = 1,
        alias: Buffer | None = None,
        tensor: Tensor | None = None,
        first: Iterable[int] | None = None,
    ) -> Buffer:
        """Declares a ring on a site, or on each of several. A page is a block of `tiles`.

        The host fills it with the tiles of `tensor`, if that is given. `first` is where each site's
        share begins; by default the shares lie end to end.
        """
        sites, shape, dtype = sites_of(site), block_shape(tiles), _arrays.dtype_name(dtype)
        elsewhere = self._taken.get(("buffer", str(name)))
        if self._claim(("buffer", str(name)), sites) and elsewhere and sites:
            name = "{}@{},{}".format(name, *sites[0])
        entry = {"name": name, "sites": sites, "pages": plain(pages), "dtype": dtype}
        entry["tiles"] = list(shape)
        if alias is not None:
            entry["alias"] = name_in(self, alias)
        if tensor is not None:
            entry["tensor"] = name_in(self, tensor)
        if first is not None:
            entry["first"] = [whole(it) for it in first]
        self._add("buffers", entry | source(), max(LATER_OF_BUFFERS.get(key, 1) for key in entry))
        return Buffer(name, pages, dtype, shape, self)

    def semaphore(self, name: str, initial: int = 0) -> Named:
        """Declares a semaphore, with one copy on each site."""
        self._add("semaphores", {"name": name, "initial": plain(initial)} | source())
        return Named(name, "semaphore", self)

    def group(self, name: str) -> Named:
        """Declares a barrier group. Its members are the engines that have a barrier on it."""
        self._add("groups", name)
        return Named(name, "group", self)

    def trip(
        self, tensor: Tensor, low: int, high: int, *, element: int = 0, bias: int = 0, per: int = 1
    ) -> Named:
        """The loop count max(0, ceil((v + bias) / per)), for an element v from `low` to `high`."""
        name = f"trip{len(self._changed().get('trips', ()))}"
        numbers = {"element": element, "low": low, "high": high, "bias": bias, "per": per}
        entry = {"name": name, "tensor": name_in(self, tensor)}
        self._add("trips", entry | {key: plain(it) for key, it in numbers.items()} | source())
        return Named(name, "trip", self)

    @contextlib.contextmanager
    def section(self, name: str) -> Iterator[None]:
        """Begins the next section. It orders nothing by itself."""
        self._add("sections", name)
        self._section = name
        try:
            yield
        finally:
            self._section = None

    def engine(
        self,
        site: Site | Iterable[Site],
        kind: str,
        *,
        name: str | None = None,
        items: Iterable[int | Sequence[int]] | None = None,
    ) -> Engine:
        """Opens a "reader", "writer" or "compute" engine on a site, or on each of several.

        An engine of the same name on that site goes on. The default name is the kind, and then
        "reader2" and so on within one section. `items` gives each site's work item.
        """
        sites, sections = sites_of(site), self._changed().setdefault("sections", [])
        if self._section is None:
            self._section = f"section{len(sections)}" if sections else "main"
            sections.append(self._section)
        chosen, number = name or kind, 1
        while not self._claim(("engine", self._section, str(chosen)), sites) and name is None:
            number += 1
            chosen = f"{kind}{number}"
        entry: dict[str, Any] = {"name": chosen, "kind": kind, "section": self._section}
        entry["sites"] = sites
        if items is not None:
            entry["items"] = [
                [*map(whole, it if isinstance(it, Iterable) else [it])] for it in items
            ]
        entry |= source() | {"ops": []}
        self._add("engines", entry, version_for(KINDS, kind))
        return Engine(self, entry["ops"])

    def run(
        self,
        inputs: Mapping[str, Any] | None = None,
        *,
        scheduler: str = "round_robin",
        seed: int = 0,
        dry: bool = False,
        tensors: bool = False,
        events: bool | int = False,
        replay: Finding | None = None,
        budget: int | None = None,
        max_memory: int | None = None,
        kernels: str = "auto",
    ) -> Run:
        """Runs the program, and raises `Fault` if it breaks a rule.

        scheduler: one of SCHEDULERS, or "all" for a confluence run.
        dry: move tokens only. A trip whose input is absent takes its greatest count.
        tensors: return every tensor. events: log this many steps; True is a million.
        replay: a finding of `check`, whose trips and trace are taken first.
        """
        order = {"scheduler": scheduler, "seed": seed, "replay": replay}
        limits = {"budget": budget, "max_memory": max_memory, "events": events}
        given = {} if inputs is None else inputs
        return self._load().run(given, tensors, dry=dry, kernels=kernels, **order, **limits)

    def check(
        self,
        *,
        budget: int | None = None,
        max_memory: int | None = None,
        search: str = "auto",
        waive: Waivers = (),
    ) -> CheckReport:
        """A verdict over every interleaving and every admitted trip count.

        `waive` accepts findings, each as "CODE" or "CODE@PLACE".
        """
        waivers, exhaustive = read_waivers(waive), False
        try:
            report, exhaustive = self._load().check(budget, max_memory, search)
        except Fault as fault:
            report = CheckReport([fault.finding], scope="the program does not fit its target")
        return with_waivers(report, waivers, {*FAULTS, "relaunch_differs"}, exhaustive)

    def validate(self) -> None:
        """Holds the program to its target, as running, checking and sealing also do."""
        self._load()

    @property
    def tensors(self) -> Mapping[str, Tensor]:
        return dict(self._load().tensors)

    @property
    def digest(self) -> str:
        return self._load().digest

    def to_bytes(self) -> bytes:
        """The sealed .tsr file."""
        return self._load().data

    def to_dict(self) -> dict[str, Any]:
        """A copy of the program as its JSON holds it. Sources keep their file's name alone."""
        copy: dict[str, Any] = _exported(self._editable())
        return copy

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> "Program":
        """The program of a JSON document. One that is malformed is refused here."""
        return cls._from_document(document, None)

    def save(self, path: _files.Path) -> None:
        """Writes JSON if the name ends in .json, and otherwise the sealed file."""
        as_json = os.fspath(path).lower().endswith(".json")
        data = _laid_out(self.to_dict(), "").encode() if as_json else self.to_bytes()
        _files.write_bytes(path, data)

    def __getstate__(self) -> dict[str, Any]:
        sealed = self.to_bytes() if self._document is None else None
        return vars(self) | {"_loaded": sealed}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _loaded=state["_loaded"] and Loaded(state["_loaded"], {}, None))

    @classmethod
    def _from_document(cls, document: Any, file: str | None) -> "Program":
        program = cls()
        encoder = Encoder(document, file)
        data = encoder.seal()
        with contextlib.suppress(Fault):  # which `check` reports, and `run` raises
            program._loaded = Loaded(data, encoder.sources, file)
        program._document = json.loads(json.dumps(document)) | {"format": FORMATS[encoder.version]}
        program._file, program._version = file, encoder.version
        program.target, program.tile = encoder.target, int(document.get("tile") or 32)
        program.grid = TARGETS[program.target].grid
        return program

    @classmethod
    def _adopt(cls, document: dict[str, Any]) -> "Program":
        """For a document of Tessera's own making. It is not copied, nor read until it is used."""
        program = cls(document["target"], document["tile"])
        program._document, program._version = document, NEWEST
        return program

    def _editable(self) -> dict[str, Any]:
        if self._document is None:
            raise Refusal("unsupported", "a sealed program runs and checks, but has no document")
        return self._document

    def _changed(self, version: int = 1) -> dict[str, Any]:
        """The document, to add something that came with `version` of the format."""
        document = self._editable()
        if version > self._version:
            self._version, document["format"] = version, FORMATS[version]
        self._loaded = None
        return document

    def _add(self, kind: str, entry: Any, version: int = 1) -> None:
        self._changed(version).setdefault(kind, []).append(entry)

    def _claim(self, key: tuple[Any, ...], sites: list[list[int]]) -> bool:
        taken, wanted = self._taken.get(key, set()), set(map(tuple, sites))
        if taken.isdisjoint(wanted):
            self._taken[key] = taken | wanted
        return taken.isdisjoint(wanted)

    def _load(self) -> Loaded:
        if self._loaded is None:
            encoder = Encoder(self._document, self._file)
            self._loaded = Loaded(encoder.seal(), encoder.sources, self._file)
        return self._loaded


def _exported(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            key: ntpath.basename(it) if key == "source" and it else _exported(it)
            for key, it in value.items()
        }
    return [_exported(it) for it in value] if isinstance(value, list | tuple) else value


def _laid_out(value: Any, indent: str) -> str:
    """JSON with a line for each declaration and operation."""
    inner = indent + " "
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return "[\n" + ",\n".join(inner + _laid_out(it, inner) for it in value) + f"\n{indent}]"
    if not isinstance(value, dict):
        return json.dumps(value)
    fields = [f"{json.dumps(key)}: {_laid_out(it, indent or inner)}" for key, it in value.items()]
    return "{" + ", ".join(fields) + "}" if indent else "{\n " + ",\n ".join(fields) + "\n}\n"


def load(path_or_bytes: _files.Path | bytes, digest: str | None = None) -> Program:
    """Opens JSON or a sealed file, known by its content. `digest` refuses any other program."""
    if isinstance(path_or_bytes, bytes | bytearray | memoryview):
        data, file = bytes(path_or_bytes), None
    elif isinstance(path_or_bytes, str | os.PathLike):
        data, file = _files.read_bytes(path_or_bytes), os.fspath(path_or_bytes)
    else:
        kind = type(path_or_bytes).__name__
        raise Refusal("invalid_argument", f"a program is a path or bytes, not {kind}")
    if data.startswith(MAGIC[:4]):
        loaded = Loaded(data, {}, file, digest)
        program = Program(loaded.target, loaded.tile)
        program._document, program._file, program._loaded = None, file, loaded
        return program
    if len(data) > _MAX_JSON_BYTES:
        raise Refusal("limit_exceeded", f"{file or 'the program'} is past 1 GiB of JSON; seal it")
    name = file or "the program"
    document = _json.parse(decode(data, name), name, "program_malformed")
    program = Program._from_document(document, file)
    if digest is not None:
        Loaded(program.to_bytes(), {}, file, digest)
    return program
