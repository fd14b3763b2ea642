"""Compiles the recorder, and each kernel against the stand-in headers."""

import functools
import json
import os
import re
import shlex
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tessera import _files
from tessera._native import Refusal
from tessera.choreo._vocabulary import Target
from tessera.choreo.metal import _bindings, _cache
from tessera.choreo.metal._children import Ending, run_child
from tessera.choreo.metal._parts import Build, Ring

STAND_INS = Path(__file__).resolve().parent / "include"
_RECORDER = STAND_INS.parent / "recorder"
_SECONDS, _KIBIBYTES = 60, 4 << 20  # of CPU time and of memory, for one compilation
_MOST_SOURCE_BYTES = 1 << 26

# The sanitizers' hooks show each access and comparison. A device's char is unsigned, and its
# pointers fit 32 bits, which -fpermissive lets a kernel assume.
_FLAGS = (
    *(
        "-std=c++20",
        "-O0",
        "-gdwarf-4",
        "-g1",
        "-w",
        "-fPIC",
        "-fvisibility=hidden",
        "-fno-exceptions",
    ),
    *("-fno-builtin", "-fno-threadsafe-statics", "-fwrapv", "-funsigned-char", "-fpermissive"),
    *("-Wno-narrowing", "-fsanitize=thread", "-fsanitize-coverage=trace-pc,trace-cmp"),
)
_LINK = ("-shared", "-Wl,--wrap=memcpy,--wrap=memmove,--wrap=memset,--wrap=memcmp")
_OPAQUE = """template <auto..., class... T> void {0}(const T &...) {{ {1} }}
template <class, auto..., class... T> void {0}(const T &...) {{ {1} }}
"""
_USES_REGISTERS = 'tsr::tsr_registers("compute");'
# A hint to the optimiser, of which a device's compiler takes more forms than the host's may.
_UNROLL = re.compile(rb"^#pragma (GCC )?unroll\b.*", re.MULTILINE)
_DIAGNOSTIC = re.compile(r"^(.+?):(\d+):(?:\d+:)? +(.*)$", re.MULTILINE)
_ERROR = re.compile(r"^(fatal |internal compiler )?[Ee]rror: ")
_FABRIC = re.compile(r"fabric|tunneling|socket|\beth_|erisc", re.IGNORECASE)


class Compiled(NamedTuple):
    library: Path
    sources: tuple[str, ...]  # the kernel's own files: neither the system's nor the stand-ins


def _compile(arguments: Sequence[str | Path], folder: Path) -> Ending:
    limited = f'ulimit -t {_SECONDS}; ulimit -v {_KIBIBYTES}; exec "$@"'
    return run_child(["sh", "-c", limited, "sh", *_compiler(), *arguments], folder, 10 * _SECONDS)


def _compiler() -> tuple[str, ...]:
    if sys.platform != "linux":  # the recorder needs fork, ELF's loader and GNU ld
        raise Refusal("unsupported", f"tt-metal kernels are read on Linux, not on {sys.platform}")
    return tuple(shlex.split(os.environ.get("CXX") or "g++"))


@functools.cache
def _identity(compiler: tuple[str, ...]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        version = run_child([*compiler, "--version"], Path(folder), _SECONDS).output
    return _cache.digest([*compiler, version, os.uname().machine, *_FLAGS, *_LINK, _OPAQUE])


def _key(*files: Path) -> str:
    return _cache.digest([_identity(_compiler()), *(it.read_bytes() for it in files)])


def _compile_own(arguments: Sequence[str | Path], folder: Path) -> None:
    ending = _compile(arguments, folder)
    if ending.status != 0:
        message = (
            f"reading kernels needs GCC 11 or later; {_compiler()[0]} says: {ending.output:.600}"
        )
        raise Refusal("tool_missing", message)


def _listed(name: str) -> list[str]:
    return re.sub(r"#.*", "", (STAND_INS / name).read_text()).split()


def _header_names() -> Iterator[str]:
    """Those of the list, and the other paths that tt-metal has given the same headers."""
    folder = ""
    for name in _listed("headers.txt"):
        if name.endswith("/"):
            folder = name
            continue
        yield from (folder + name, f"tt_metal/hw/inc/{folder}{name}", f"tt_metal/{folder}{name}")
        if folder.startswith("api/compute/"):
            yield folder.replace("api/compute", "compute_kernel_api") + name
        elif folder == "api/debug/":
            yield f"debug/{name}"
        elif folder == "tt-metalium/":
            yield f"tt_metal/api/{folder}{name}"


def _make_headers(folder: Path) -> None:
    for name in _header_names():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    (folder / "tessera").mkdir()
    functions = "".join(
        _OPAQUE.format(it, _USES_REGISTERS if it.endswith("_tile") and "init" not in it else "")
        for it in _listed("opaque.txt")
    )
    (folder / "tessera/arithmetic.h").write_text(f"namespace ckernel {{\n{functions}}}\n")
    (folder / "standard.h").write_bytes((STAND_INS / "tessera/standard.h").read_bytes())
    standard = STAND_INS / "tessera/standard.h"
    _compile_own([*_FLAGS, "-x", "c++-header", standard, "-o", "standard.h.gch"], folder)


def headers() -> Path:
    """The folder of the stand-ins that are made from lists, and of the precompiled header."""
    lists = (STAND_INS / it for it in ("headers.txt", "opaque.txt", "tessera/standard.h"))
    return _cache.entry("headers", _key(*lists), _make_headers, most=3)


def recorder() -> Path:
    def make(folder: Path) -> None:
        flags = ("-std=c++20", "-O1", "-fno-omit-frame-pointer", "-fPIE", "-pie", "-rdynamic")
        _compile_own([*flags, "-I", STAND_INS, _RECORDER / "main.cpp", "-ldl", "-o", "run"], folder)

    sources = [*sorted(_RECORDER.iterdir()), STAND_INS / "tessera/recorder.h"]
    return _cache.entry("recorders", _key(*sources), make, most=3) / "run"


def _is_ours(file: str) -> bool:
    path = Path(file)
    return not path.is_absolute() or any(map(path.is_relative_to, (STAND_INS, _cache.root())))


def _refusal(build: Build, ending: Ending) -> Refusal:
    """Names the first error, at the nearest line that is the kernel's own."""
    said = [it for it in _DIAGNOSTIC.findall(ending.output) if "included from" not in it[0]]
    first = next((n for n, it in enumerate(said) if _ERROR.match(it[2])), None)
    if first is None:
        limits = f"{_SECONDS} s and {_KIBIBYTES >> 20} GiB"
        message = f"{build.file}: the compiler, which has {limits}, stops: {ending.output[-400:]}"
        return Refusal("compile_failed", message.strip())
    nearest = [said[first], *reversed(said[:first]), *said[first + 1 :]]
    own = [it for it in nearest if not _is_ours(it[0]) and not it[0].startswith("/usr/include")]
    place = f"{own[0][0]}:{own[0][1]}" if own else str(build.file)
    cause = _ERROR.sub("", said[first][2])
    if _FABRIC.search(cause) or "tt_metal/fabric/" in said[first][0]:
        return Refusal("unsupported", f"{place}: the fabric between chips is not modelled: {cause}")
    if said[first][2].startswith("internal"):
        cause = f'the compiler itself crashes; try CXX="clang++ -fms-extensions" ({cause})'
    return Refusal("compile_failed", f"{place}: {cause}")


def _run_on(build: Build, arguments: Sequence[str | Path], folder: Path) -> None:
    if (ending := _compile(arguments, folder)).status != 0:
        raise _refusal(build, ending)


def _translate(build: Build, prelude: str, folder: Path, *mode: str) -> None:
    """Leaves the make rule of the kernel's files in "rule"."""
    made = headers()
    source = _files.read_bytes(build.file, _MOST_SOURCE_BYTES).decode(errors="replace")
    (folder / "launch.h").write_bytes(os.fsencode(prelude))
    (folder / "entry.cpp").write_text(_bindings.entry_point(source))
    search = [it for path in (STAND_INS, made, *build.include) for it in ("-I", path)]
    first = (made / "standard.h", "launch.h", build.file)
    files = [it for path in first for it in ("-include", path)]
    expand = ("-E", "-fpch-preprocess", "-MMD", "-MF", "rule", "-o", "kernel.ii")
    _run_on(build, [*_FLAGS, *search, *files, "entry.cpp", *expand], folder)
    expanded = folder / "kernel.ii"
    expanded.write_bytes(_UNROLL.sub(b"", _files.read_bytes(expanded, _MOST_SOURCE_BYTES)))
    _run_on(build, [*_FLAGS, "kernel.ii", *mode], folder)
    expanded.unlink()


def check_syntax(build: Build, rings: Mapping[int, Ring], target: Target) -> None:
    with tempfile.TemporaryDirectory() as folder:
        _translate(build, _bindings.prelude(build, rings, target), Path(folder), "-fsyntax-only")


def _dependencies(rule: str) -> list[str]:
    names = re.findall(r"(?:\\[ #]|\S)+", rule.partition(": ")[2].replace("\\\n", " "))
    plain = (re.sub(r"\\([ #])", r"\1", it).replace("$$", "$") for it in names)
    return [os.path.normpath(it) for it in plain if os.path.isabs(it)]


def _digests(files: Sequence[str]) -> dict[str, str]:
    return {it: _cache.digest([Path(it).read_bytes()]) for it in files}


def _is_fresh(folder: Path) -> bool:
    try:
        known = json.loads((folder / "sources.json").read_text())
        return (folder / "kernel.so").is_file() and bool(known == _digests(known))
    except (OSError, ValueError):
        return False


def compile_kernel(build: Build, rings: Mapping[int, Ring], target: Target) -> Compiled:
    """It is compiled again only if its arguments, or a file that it includes, have changed."""
    prelude = _bindings.prelude(build, rings, target)

    def make(folder: Path) -> None:
        _translate(build, prelude, folder, "-c", "-o", "kernel.o")
        _run_on(build, [*_LINK, "kernel.o", "-o", "kernel.so"], folder)
        (folder / "kernel.o").unlink()
        files = _dependencies(os.fsdecode((folder / "rule").read_bytes()))
        read = [it for it in files if not Path(it).is_relative_to(_cache.root())]
        (folder / "sources.json").write_text(json.dumps(_digests(read)))

    paths = map(str, (STAND_INS, headers().name, build.file, *build.include))
    folder = _cache.entry("kernels", _cache.digest([prelude, *paths]), make, 1000, _is_fresh)
    files = json.loads((folder / "sources.json").read_text())
    return Compiled(folder / "kernel.so", tuple(it for it in files if not _is_ours(it)))
