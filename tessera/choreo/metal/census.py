"""How many of the kernels in a ttnn wheel or a tt-metal tree compile against the stand-ins.

No host program comes with a kernel, so its arguments are made up: see `_guess`.
"""

import contextlib
import re
import tempfile
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tessera._native import Refusal
from tessera.choreo._vocabulary import DEFAULT_TARGET, TARGETS
from tessera.choreo.metal import _compiler, _home, _parts
from tessera.choreo.metal._bindings import named_entry, without_comments

KINDS = ("data movement", "compute", "between chips")
_SOURCES = (".cpp", ".hpp", ".h", ".inl")
_MOST_UNPACKED = 1 << 30
_ENTRY = re.compile(r"\bvoid\s+(kernel_main\b|MAIN\b)|\bTT_KERNEL\b")
_INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)', re.MULTILINE)
_BETWEEN_CHIPS = re.compile(r"fabric/|socket_api|ethernet|/udm/")
_COMPUTES = re.compile(r"api/compute/|compute_kernel_api")
_UNDECLARED = re.compile(r"'([A-Z][A-Z0-9_]+)' (?:was not declared|does not name a type)")
_WHATEVER_THE_ARGUMENTS = re.compile("declared|No such file|no member|not a member|fabric|crash")
_MOST_DEFINES = 12
_VALUES = (2, 1, 0, 32)  # that every compile-time argument has in turn; 2 is a tensor in DRAM

# Defines that hosts give, and for which a number will not do.
_KNOWN_DEFINES = {
    "REDUCE_OP": "ckernel::PoolType::SUM",
    "REDUCE_DIM": "ckernel::ReduceDim::REDUCE_ROW",
    "BCAST_OP": "add_tiles_bcast",
    "BCAST_LLKOP": "EltwiseBinaryType::ELWADD",
    "BCAST_DIM": "BroadcastType::ROW",
    "BINARY_OP": "add_tiles",
    "BINARY_OP_TYPE": "EltwiseBinaryType::ELWADD",
    "CHAIN_BCAST_DIM": "compute_kernel_lib::BroadcastDim::Row",
    "CHAIN_BCAST_OP": "compute_kernel_lib::BinaryFpuOp::Add",
    "ELTWISE_OP": "add_tiles",
    "BF16_ROUNDING_MODE": "DstRoundingMode::Default",
    "ELTWISE_OP_TYPE": "EltwiseBinaryType::ELWADD",
}
# Only the preprocessor reads these, so the compiler never misses one.
_UNMISSED_DEFINES = {
    **{f"PROCESS_{it}_ACTIVATIONS(i)": "" for it in ("LHS", "RHS", "POST")},
    "BCAST_INPUT": "0",
    "SRC_BCAST": "1",
    "ENABLE_FP32_DEST_ACC": "0",
    "DST_SYNC_FULL": "0",
}


class Counted(NamedTuple):
    file: Path  # under the root
    kind: str
    cause: str | None  # None if it compiles


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Path]:
    """The root of a tree, or of a wheel whose sources are unpacked for the while."""
    with tempfile.TemporaryDirectory(prefix="tessera-") as folder:
        if not path.is_dir():
            try:
                with zipfile.ZipFile(path) as wheel:
                    members = [it for it in wheel.infolist() if it.filename.endswith(_SOURCES)]
                    if sum(it.file_size for it in members) > _MOST_UNPACKED:
                        raise Refusal("limit_exceeded", f"{path} has over 1 GiB of sources")
                    wheel.extractall(folder, members)
            except (OSError, zipfile.BadZipFile) as error:
                raise Refusal("file_unreadable", f"{path} is no folder or wheel: {error}") from None
        top = (path if path.is_dir() else Path(folder)).resolve()
        if not (root := next(filter(_home.is_home, (top, top / "ttnn")), None)):
            raise Refusal("invalid_argument", f"{path} does not hold tt-metal's tt_metal/hw/inc")
        yield root


@cache
def _text(file: Path) -> str:
    return without_comments(file.read_text(errors="replace"))


def kernels(root: Path) -> list[Path]:
    """Those of ttnn's operations, but for Quasar's, which is another architecture."""
    files = sorted((root / "ttnn").rglob("*.cpp"))
    own = (it for it in files if "quasar" not in str(it.relative_to(root)).lower())
    return [it for it in own if _ENTRY.search(_text(it))]


def _whole_text(file: Path, root: Path) -> str:
    """With the headers of ttnn that it includes, whatever the conditions round them."""
    seen, left = {file}, [file]
    while left:
        here = left.pop()
        for name in _INCLUDE.findall(_text(here)):
            folders = (here.parent, file.parent, root, root / "ttnn", root / "ttnn/cpp")
            found = next((it.resolve() for at in folders if (it := at / name).is_file()), None)
            if found and found not in seen and found.is_relative_to(root / "ttnn"):
                seen.add(found)
                left.append(found)
    return "\n".join(map(_text, sorted(seen)))


@cache
def _device_names(root: Path) -> frozenset[str]:
    """The capitals of tt-metal's own headers. A stand-in that lacks one may not have it made up."""
    files = [it for top in ("hw", "tt-llk") for it in (root / "tt_metal" / top).rglob("*.h")]
    declared = r"(?:#\s*define\s+|constexpr [\w:\s]+ )([A-Z][A-Z0-9_]+)\b"
    return frozenset(name for it in files for name in re.findall(declared, _text(it)))


def _kind(text: str) -> str:
    included = " ".join(_INCLUDE.findall(text))
    if _COMPUTES.search(included) and "dataflow_api.h" not in included:
        return "compute"
    return "between chips" if _BETWEEN_CHIPS.search(included) else "data movement"


def _guess(file: Path, root: Path, text: str, computes: bool, value: int) -> _parts.Build:
    """Every name that the kernel uses is bound. Its own static assertions judge real arguments,
    so they are off."""

    def used(space: str) -> list[str]:
        found = re.findall(rf'(?<![\w:])(?:::)?{space}::(?:get_token_if_present<")?(\w+)', text)
        return sorted(set(found) - {"get_token_if_present", "AccessPattern"})

    entry = named_entry(_text(file))
    names = [*used("args"), *re.findall(r'_arg(?:_val)?\(\s*"(\w+)"', text)]
    names += [*entry.compile_names, *entry.runtime_names] if entry else []
    tensor = (_parts.FIRST_IN_BANKS, 2, 2048)
    lists = re.findall(
        r"(?:_v<decltype|_accessors(?:<\w+>)?|std::get<[^;]*?>)\(tensor::(\w+)", text
    )
    bound = _parts.Names(
        {name: index % 32 for index, name in enumerate(used("dfb"))},
        dict.fromkeys(used("sem"), 0),
        {name: tensor for name in used("tensor") if name not in lists},
        dict.fromkeys(lists, (tensor, tensor)),
        dict.fromkeys(used("scratch"), (_parts.MEMORY_END // 2, 2048)),
    )
    return _parts.Build(
        file,
        "compute" if computes else "reader",
        0,
        (value,) * 256,
        dict.fromkeys(names, value),
        (),
        bound,
        {"static_assert(...)": "static_assert(true)"} | _UNMISSED_DEFINES,
        _home.include_folders((), file, root),
    )


def _define(name: str, text: str) -> dict[str, str]:
    if name in _KNOWN_DEFINES:
        return {name: _KNOWN_DEFINES[name]}
    if re.search(rf"\b{name}\s*<[^;()]*>\s*\(", text):
        return {name: "exp_tile"}  # a template that takes anything
    if re.search(rf"\b{name}\s*\(", text):
        return {f"{name}(...)": ""}
    if re.search(rf"^\s*{name};?\s*$", text, re.MULTILINE):  # statements
        return {name: ""}
    return {name: "DataFormat::Float16_b" if name.endswith("FORMAT") else "1"}


def _why_not(build: _parts.Build) -> str | None:
    try:
        _compiler.check_syntax(build, {}, TARGETS[DEFAULT_TARGET])
    except Refusal as refusal:
        if refusal.code not in ("compile_failed", "unsupported"):
            raise
        return re.sub(r"^.*?(:\d+)?: ", "", refusal.message, count=1)
    return None


def _cause(file: Path, root: Path, text: str, computes: bool) -> str | None:
    """Each define that the compiler misses is added, and other arguments are tried."""
    defines: dict[str, str] = {}
    first = None
    for value in _VALUES:
        build = _guess(file, root, text, computes, value)
        while cause := _why_not(replace(build, defines={**build.defines, **defines})):
            found = _UNDECLARED.search(cause)
            if not found or found[1] in _device_names(root):
                break
            more = defines | _define(found[1], text)
            if more == defines or len(more) > _MOST_DEFINES:
                break
            defines = more
        first = first or cause
        if not cause or _WHATEVER_THE_ARGUMENTS.search(cause):
            return cause and first
    return first


def count(file: Path, root: Path) -> Counted:
    """A kernel is "between chips" if it, or a header of its own, includes one of the fabric's."""
    text = _whole_text(file, root)
    kind = _kind(text)
    return Counted(file.relative_to(root), kind, _cause(file, root, text, kind == "compute"))
