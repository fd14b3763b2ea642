"""A launch from a TOML file. Each table is a call of the method that has its name."""

import contextlib
import inspect
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from tessera import _files
from tessera._native import Refusal
from tessera._report import Where
from tessera._text import decode
from tessera.choreo._operands import Site, rectangle
from tessera.choreo._vocabulary import TARGETS
from tessera.choreo.metal import _home, _values
from tessera.choreo.metal._expressions import evaluate
from tessera.choreo.metal._values import by_name, invalid, listed

Table = dict[str, Any]
_TABLES = (
    "tensor",
    "global_buffer",
    "buffer",
    "semaphore",
    "kernel",
)  # in the order of their calls
_SETTINGS = ("target", "home", "seconds", "max_memory")
_TEXT = ("name", "role", "format", "processor", "defines")
_LISTS = ("compile_args", "common_args", "data", "tile")
_MAPPINGS = ("named_compile_args", "buffers", "semaphores", "tensors", "scratch")
_CORE = r"\s*(\d{1,2})\s*,\s*(\d{1,2})\s*"
_MOST_BYTES, _MOST_WORDS = 1 << 26, 1 << 20


def _cores(given: Any) -> list[Any]:
    """Each item is [x, y], "x,y", or a rectangle "x,y:x,y"."""
    cores = []
    for item in [given] if isinstance(given, str) else listed(given, "cores"):
        if not isinstance(item, str):
            cores.append(item)
        elif found := re.fullmatch(f"{_CORE}(?::{_CORE})?", item):
            first = int(found[1]), int(found[2])
            cores += rectangle(first, (int(found[3]), int(found[4])) if found[3] else first)
        else:
            raise invalid(f'{item!r:.60} is neither a core like "1,0" nor a range like "0,0:7,7"')
    return cores


def _require_keys(table: Any, known: list[str], needed: list[str]) -> None:
    if not isinstance(table, dict):
        raise invalid(f"this is a table, not {table!r:.60}")
    if unknown := [key for key in table if key not in known]:
        raise invalid(f"there is no key {unknown[0]!r:.60}; the keys are {', '.join(known)}")
    if missing := [key for key in needed if key not in table]:
        raise invalid(f"the key {missing[0]} is missing")


class _Reader:
    def __init__(self, path: Path, launch: Any) -> None:
        self.folder, self.launch = path.parent, launch
        self.target = TARGETS[launch.target]
        self.names: dict[str, Any] = {}

    def name(self, name: str, value: Any) -> None:
        if self.names.setdefault(name, value) != value:
            raise invalid(f"{name} has named something else already")

    def let(self, name: str, value: Any) -> None:
        if isinstance(value, list):
            self.name(name, self.words(value, name, self.names))
        else:
            self.name(name, evaluate(value, self.names))

    def words(self, given: Any, what: str, names: Mapping[str, Any]) -> list[Any]:
        values = [evaluate(it, names) for it in listed(given, what)]
        lists = [it if isinstance(it, list) else [it] for it in values]
        if sum(map(len, lists)) > _MOST_WORDS:
            raise Refusal("limit_exceeded", f"{what} has more than {_MOST_WORDS:,} words")
        return [word for it in lists for word in it]

    def named(self, given: Any, what: str, names: Mapping[str, Any]) -> Table:
        return {
            key: self.words(it, key, names) if isinstance(it, list) else evaluate(it, names)
            for key, it in by_name(given, what).items()
        }

    def for_each_core(self, table: Table, key: str, read: Callable[..., Any]) -> dict[Site, Any]:
        """The value is for all cores, or is a table whose keys are cores."""
        given, cores = table[key], _values.cores(_cores(table["cores"]), self.target)
        chosen = dict.fromkeys(cores, given)
        if isinstance(given, dict) and any("," in it for it in given):
            chosen = {core: it for text, it in given.items() for core in _cores(text)}
        found = {}
        for core, value in chosen.items():
            place = dict(zip(("core.x", "core.y"), core, strict=False))
            place["core.index"] = cores.index(core) if core in cores else 0
            found[core] = read(value, key, self.names | place)
        return found

    def value(self, table: Table, key: str) -> Any:
        given = table[key]
        if key in ("cores", "receivers", "sender"):
            return _cores([given])[0] if key == "sender" else _cores(given)
        if key == "runtime_args":
            return self.for_each_core(table, key, self.words)
        if key == "named_runtime_args":
            return self.for_each_core(table, key, self.named)
        if key == "file":
            return _home.find_kernel(Path(_files.name_of(given)), self.launch._home, self.folder)
        if key == "include":
            return [self.folder / _files.name_of(it) for it in listed(given, key)]
        if key in _LISTS:
            return self.words(given, key, self.names)
        if key in _MAPPINGS:
            return self.named(given, key, self.names)
        return given if key in _TEXT else evaluate(given, self.names)

    def declare(self, kind: str, table: Any) -> None:
        method = getattr(self.launch, kind)
        parameters = inspect.signature(method).parameters
        needed = [key for key, it in parameters.items() if it.default is it.empty]
        _require_keys(table, list(parameters), needed)
        result = method(**{key: self.value(table, key) for key in table})
        if "name" in table:
            self.name(table["name"], result)
        if kind == "tensor":
            self.name(f"{table['name']}.accessor", self.launch.accessor_args(result))
        elif kind == "semaphore" and "name" in table:
            self.name(f"{table['name']}.address", self.launch.semaphore_address(result))


@contextlib.contextmanager
def _at(where: Where) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise Refusal(refusal.code, f"{where}: {refusal.message}") from None


def _places(text: str, path: Path, kind: str, count: int) -> list[Where]:
    """TOML's reader keeps no lines, so those of the tables' headings are looked up."""
    heading = re.compile(rf"\s*\[\[\s*{kind}\s*\]\]")
    lines = [n for n, line in enumerate(text.split("\n"), 1) if heading.match(line)]
    if len(lines) != count:
        return [Where(str(path), path=f"{kind}[{number}]") for number in range(count)]
    return [Where(str(path), line) for line in lines]


def read_launch(make: Callable[..., Any], path: Path) -> Any:
    text = decode(_files.read_bytes(path, _MOST_BYTES), str(path))
    with _at(Where(str(path))):
        try:
            document = tomllib.loads(text)
        except (ValueError, RecursionError) as error:
            raise invalid(f"this is not TOML: {error}") from None
        _require_keys(document, [*_SETTINGS, "waive", "let", *_TABLES], ["kernel"])
        settings = {key: document[key] for key in _SETTINGS if key in document}
        if "home" in settings:
            settings["home"] = path.parent / _files.name_of(settings["home"])
        reader = _Reader(path, make(**settings))
        reader.launch.waive(document.get("waive", ()))
        for name, value in by_name(document.get("let"), "let").items():
            reader.let(name, value)
        tables = {kind: listed(document.get(kind, []), f"[[{kind}]]") for kind in _TABLES}
    for kind, entries in tables.items():
        for where, table in zip(_places(text, path, kind, len(entries)), entries, strict=True):
            reader.launch._declared_at = where
            with _at(where):
                reader.declare(kind, table)
    reader.launch._declared_at = None
    return reader.launch
