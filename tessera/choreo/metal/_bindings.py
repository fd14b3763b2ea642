"""The C++ that a launch puts around a kernel: what tt-metal's host would generate for it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from tessera.choreo._vocabulary import Target
from tessera.choreo.metal._parts import BANKS, FIRST_NAMED, Build, Ring, round_up


class Format(NamedTuple):
    code: int
    bits: int  # of an element
    has_exponents: bool = False  # a byte for each 16 elements


FORMATS = {
    "Float32": Format(0, 32),
    "Float16": Format(1, 16),
    "Float16_b": Format(5, 16),
    "Bfp8_b": Format(6, 8, has_exponents=True),
    "Bfp4_b": Format(7, 4, has_exponents=True),
    "Int32": Format(8, 32),
    "UInt16": Format(9, 16),
    "Int8": Format(14, 8),
    "UInt32": Format(24, 32),
    "UInt8": Format(30, 8),
}
_BY_TILE_BYTES = {4096: "Float32", 1088: "Bfp8_b", 576: "Bfp4_b"}
_PROCESSOR_MACROS = {
    "reader": ("COMPILE_FOR_NCRISC",),
    "writer": ("COMPILE_FOR_BRISC",),
    "compute": ("COMPILE_FOR_TRISC", "UCK_CHLKC_UNPACK"),
}
_TEMPLATE = r"(?:template\s*<([^<>]*)>\s*)?"
_NAMED_ENTRY = re.compile(rf"{_TEMPLATE}\bTT_KERNEL\s+void\s+(\w+)\s*\(([^()]*)\)")


def without_comments(source: str) -> str:
    """Each line keeps its number."""
    comment = r"/\*.*?\*/|//[^\n]*"
    return re.sub(comment, lambda it: "\n" * it[0].count("\n"), source, flags=re.DOTALL)


class NamedEntry(NamedTuple):
    """A kernel whose parameters are its named arguments."""

    function: str
    compile_names: list[str]
    runtime_names: list[str]


def named_entry(source: str) -> NamedEntry | None:
    found = _NAMED_ENTRY.search(without_comments(source))
    if not found:
        return None
    fixed, given = (re.findall(r"(\w+)\s*(?:,|$)", found[it] or "") for it in (1, 3))
    return NamedEntry(found[2], fixed, given)


def _braced(values: Iterable[object]) -> str:
    return "{" + ", ".join(map(str, values)) + "}"


def _tile_facts(ring: Ring | None) -> dict[str, int]:
    rows, cols = ring.tile if ring else (32, 32)
    size = ring.page_bytes if ring else 2048
    format = FORMATS[(ring and ring.format) or _BY_TILE_BYTES.get(size, "Float16_b")]
    if ring and ring.format:
        exponents = round_up(rows * cols // 16, 16) if format.has_exponents else 0
        size = rows * cols * format.bits // 8 + exponents
    down, across = -(-rows // 16), -(-cols // 16)
    return {
        "src_format": format.code,
        "dst_format": format.code,
        "tile_size": size,
        "tile_r_dim": rows,
        "tile_c_dim": cols,
        "tile_num_faces": down * across,
        "tile_face_r_dim": min(rows, 16),
        "num_faces_r_dim": down,
        "num_faces_c_dim": across,
        "partial_face": int(rows < 32),
        "narrow_tile": int(cols < 32),
    }


def _tile_tables(rings: Mapping[int, Ring], count: int) -> Iterator[str]:
    facts = [_tile_facts(rings.get(index)) for index in range(count)]
    for key in facts[0]:
        kind = "uint32_t" if key == "tile_size" else "uint8_t"
        yield f"constexpr {kind} unpack_{key}[256] = {_braced(it[key] for it in facts)};"
        yield f"constexpr auto &pack_{key} = unpack_{key};"


def _macros(build: Build, target: Target) -> dict[str, object]:
    macros: dict[str, object] = dict.fromkeys(_PROCESSOR_MACROS[build.processor], 1)
    macros |= {
        f"ARCH_{target.name.upper()}": 1,
        "NOC_INDEX": build.noc,
        "NUM_CIRCULAR_BUFFERS": target.buffers,
        "NUM_DRAM_BANKS": BANKS[target.name],
        "DRAM_ALIGNMENT": target.alignment,
        "MEM_L1_SIZE": target.memory,
    }
    if build.processor == "compute":
        macros["DST_ACCUM_MODE"] = "true" if build.fp32_dest_acc else "false"
        macros["DST_SYNC_MODE"] = f"DstSync::Sync{'Full' if build.dst_full_sync else 'Half'}"
    return macros


def _definitions(macros: Mapping[str, object]) -> Iterator[str]:
    """Each is followed by an empty line, which a backslash at its end would take."""
    for name, value in macros.items():
        yield f"#define {name} " + " ".join(str(value).splitlines()) + "\n"


def _tensor_token(words: tuple[int, ...]) -> str:
    return f"tensor_accessor::TensorBindingToken<{_braced(words)[1:-1]}>{{}}"


def _namespace(space: str, values: Mapping[str, str], absent: str = "") -> Iterator[str]:
    """A kernel may ask whether a name is bound. If not, it gets a null pointer to `absent`."""
    yield f"namespace {space} {{"
    yield from (f"constexpr auto {name} = {it};" for name, it in values.items())
    if absent:
        yield "template <tsr::Name tsr_name> constexpr auto get_token_if_present() {"
        yield from (f'if constexpr (tsr_name == "{it}") return &{it}; else' for it in values)
        yield f"return static_cast<const {absent} *>(nullptr); }}"
    yield "}"


def _tokens(build: Build) -> Iterator[str]:
    names, fixed = build.names, build.named_compile_args.items()
    placed = enumerate(build.runtime_names, FIRST_NAMED)
    arguments = {name: f"experimental::CtaVal<uint32_t>{{{it}u}}" for name, it in fixed}
    arguments |= {name: f"experimental::RtaArg<uint32_t>{{{index}}}" for index, name in placed}
    yield from _namespace("args", arguments)
    for space, kind, bound in (
        ("dfb", "DFBBindingToken<>", {name: (it,) for name, it in names.buffers.items()}),
        ("sem", "SemaphoreBindingToken", {name: (it,) for name, it in names.semaphores.items()}),
        ("scratch", "ScratchpadBindingToken", names.scratch),
    ):
        yield from _namespace(space, {name: kind + _braced(it) for name, it in bound.items()}, kind)
    tensors = {name: _tensor_token(it) for name, it in names.tensors.items()}
    for name, items in names.tensor_lists.items():
        tensors[name] = f"std::make_tuple({', '.join(map(_tensor_token, items))})"
    yield from _namespace("tensor", tensors, "tensor_accessor::NullTensorBindingToken")


def prelude(build: Build, rings: Mapping[int, Ring], target: Target) -> str:
    """What comes before the kernel's own file."""
    words = [f"{it}u" for it in build.compile_args]
    pairs = [f'{{"{name}", {it}u}}' for name, it in build.named_compile_args.items()]
    lines = [
        *_definitions(_macros(build, target)),
        "namespace tsr {",
        f"constexpr std::array<uint32_t, {len(words)}> COMPILE_ARGUMENTS{_braced(words)};",
        f"constexpr std::array<std::pair<std::string_view, uint32_t>, {len(pairs)}>",
        f"    NAMED_COMPILE_ARGUMENTS{{{_braced(pairs) if pairs else ''}}};",
        "}",
        *_tile_tables(rings, target.buffers),
        f'#include "tessera/{"compute" if build.processor == "compute" else "dataflow"}.h"',
        *_tokens(build),
        *_definitions(build.defines),
    ]
    return "\n".join(lines) + "\n"


def entry_point(source: str) -> str:
    """What comes after it."""
    call = "kernel_main()"
    if entry := named_entry(source):
        fixed, given = (", ".join(f"get_arg(args::{it})" for it in names) for names in entry[1:])
        call = f"{entry.function}{f'<{fixed}>' if fixed else ''}({given})"
    return f'extern "C" __attribute__((visibility("default"))) void tsr_main() {{ {call}; }}\n'
