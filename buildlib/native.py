"""Compiles and links libtessera, and the Python extensions that call it.

It compiles either tessera.c, which takes no tool but the compiler and its ar, or each source by
itself, which is parallel and incremental.
"""

import sys
import sysconfig
from pathlib import Path

from buildlib import abi, generate, sources
from buildlib.abi import ROOT
from buildlib.commands import quoted, run_ninja
from buildlib.derive import kernel_sets
from buildlib.generate import single_file as source
from buildlib.toolchain import Toolchain

__all__ = ["Toolchain", "build", "extension_name", "source", "unit_objects"]

COMMON_FLAGS = "-ffunction-sections -fdata-sections -Wall -include csrc/platform/compiler.h"
# These come after CFLAGS, which must not undo them.
EXACT_FLAGS = "-ffp-contract=off -DTESSERA_CONTRACTION_IS_OFF"
C_FLAGS = "-std=gnu11 -O3 -Wextra"
ENGINE_FLAGS = "-std=gnu11 -O2"
SINGLE_FLAGS = f"{ENGINE_FLAGS} -g0"  # zig's default is -g
# Unused helpers and the `const` that Cython drops from its temporaries are its own doing.
EXTENSION_FLAGS = (
    "-O2 -DNDEBUG -Wno-unused-function -Wno-unused-variable -Wno-unknown-warning-option"
    " -Wno-discarded-qualifiers -Wno-incompatible-pointer-types-discards-qualifiers"
)


def _units(tools: Toolchain) -> list[tuple[str, str]]:
    """Each C file of the library, with its own flags."""
    units = [(sources.lifted(name), ENGINE_FLAGS) for name in sources.engine()]
    units += [(name, C_FLAGS) for name in sources.common_c()]
    for name in sources.matching("csrc/kernels/*/*.c"):
        row = kernel_sets.named(Path(name).parent.name)
        if row.machine is None or f"__{row.machine}__" in tools.macros:
            flags = C_FLAGS if Path(name).name == "set.c" else f"{C_FLAGS} {row.flags}"
            units.append((name, flags))
    return units


def _object(out: str, name: str) -> str:
    return f"{out}/{name.removeprefix('build/')}.o"


def unit_objects(out: str, tools: Toolchain) -> list[Path]:
    """The library's objects, as a build of each source by itself leaves them."""
    return [ROOT / _object(out, name) for name, _ in _units(tools)]


def _compiled(out: str, name: str, flags: str) -> str:
    return f"build {_object(out, name)}: cc {name}\n  flags = {flags}"


def _rules(tools: Toolchain) -> str:
    included = " ".join(f"-I{folder}" for folder in sources.INCLUDED)
    return f"""rule cc
  command = {tools.cc} {COMMON_FLAGS} {tools.system.compiling} $flags {tools.cflags} $
    {EXACT_FLAGS} {included} -MMD -MF $out.d -c $in -o $out
  depfile = $out.d
  deps = gcc
rule link
  command = {tools.cc} {tools.cflags} $in $flags -o $out
rule run
  command = $line"""


def _write_exports(out: str) -> None:
    """The ABI's names, as objcopy, ELF's linkers and those of Windows take them."""
    names = abi.exports()
    for suffix, text in (
        ("txt", "\n".join(names)),
        ("map", f"{{ global: {'; '.join(names)}; local: *; }};"),
        ("def", "\n".join(["LIBRARY libtessera.dll", "EXPORTS", *names])),
    ):
        sources.write_if_changed(ROOT / out / f"exports.{suffix}", text + "\n")


def _archiving(out: str, tools: Toolchain, objects: list[str]) -> str:
    """The command that makes libtessera.a. Without binutils, several objects keep their names."""
    archive, joined, ar = f"{out}/libtessera.a", f"{out}/libtessera.a.o", tools.program("ar")
    if len(objects) == 1:
        return f"{ar} rcs {archive} {objects[0]}"
    if not tools.has_binutils:
        return f"rm -f {archive} && {ar} qcs {archive} {' '.join(objects)}"
    keep = " ".join(f"-u {name}" for name in abi.exports())
    hide = f"--strip-unneeded --keep-global-symbols={out}/exports.txt"
    return (
        f"{tools.program('ld')} -r --gc-sections {keep} {' '.join(objects)} -o {joined} && "
        f"{tools.program('objcopy')} {hide} {joined} && "
        f"rm -f {archive} && {ar} rcsD {archive} {joined}"
    )


def extension_name(name: str) -> str:
    return name.removesuffix(".pyx") + str(sysconfig.get_config_var("EXT_SUFFIX"))


def _extensions(out: str, tools: Toolchain) -> list[str]:
    compiling = f"{EXTENSION_FLAGS} -isystem {quoted(sysconfig.get_paths()['include'])}"
    linking = tools.system.extension
    if sys.platform == "win32":
        compiling += " -DMS_WIN64="  # which pyconfig.h defines for MSVC alone
        version = sysconfig.get_config_var("py_version_nodot")
        linking += " " + quoted(str(Path(sys.base_prefix, "libs", f"python{version}.lib")))
    lines = []
    for name in sources.extensions():
        c_file = sources.translated(name)
        lines.append(_compiled(out, c_file, compiling))
        lines.append(f"build {out}/{extension_name(name)}: link {_object(out, c_file)}")
        lines.append(f"  flags = {linking}")
    return lines


def build(
    out: str,
    tools: Toolchain,
    targets: tuple[str, ...] = ("shared", "static"),
    *,
    single: bool = False,
) -> None:
    """Builds `targets`, of shared, static and extensions, in `out`, relative to the source tree.
    With `single`, the libraries come from tessera.c."""
    if "shared" in targets and not tools.system.library:
        raise SystemExit(f"{tools.cc!r} builds for a system without shared libraries")
    if single:
        source()
    else:
        generate.translate()
    _write_exports(out)
    units = [(generate.SINGLE_FILE, SINGLE_FLAGS)] if single else _units(tools)
    objects = [_object(out, name) for name, _ in units]
    lines = [_rules(tools), *(_compiled(out, *unit) for unit in units)]
    inputs = f"{' '.join(objects)} | {out}/exports.txt"
    if "shared" in targets:
        lines.append(f"build {out}/{tools.system.library}: link {inputs}")
        lines.append(f"  flags = {tools.system.shared.format(out=out)}")
    if "static" in targets:
        lines.append(f"build {out}/libtessera.a: run {inputs}")
        lines.append(f"  line = {_archiving(out, tools, objects)}")
    if "extensions" in targets:
        lines += _extensions(out, tools)
    run_ninja(out, lines)
