"""Translates the Cython engine, compiles it with csrc/, and links libtessera without Python."""

import os
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

import ninja

from buildlib import abi, derive
from buildlib.abi import ROOT
from buildlib.derive import kernel_sets
from buildlib.toolchain import Toolchain as Toolchain

COMMON_FLAGS = "-ffunction-sections -fdata-sections -ffp-contract=off -Wall"
C_FLAGS = "-std=gnu11 -O3 -Wextra"
ENGINE_FLAGS = "-std=gnu11 -O2"
# Unused helpers and the `const` that Cython drops from its temporaries are its own doing.
CYTHON_C_FLAGS = (
    "-O2 -DNDEBUG -Wno-unused-function -Wno-unused-variable -Wno-unknown-warning-option"
    " -Wno-discarded-qualifiers -Wno-incompatible-pointer-types-discards-qualifiers"
)
DIRECTIVES = "cdivision=True,boundscheck=False,wraparound=False,emit_code_comments=False"


def write_if_changed(path: Path, text: str) -> None:
    if not path.exists() or path.read_text() != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def _sources(pattern: str) -> list[str]:
    return sorted(str(path.relative_to(ROOT)) for path in ROOT.glob(pattern))


def _run_ninja(file: Path) -> None:
    command = [str(Path(ninja.BIN_DIR, "ninja")), "--quiet", "-k", "0", "-f", str(file)]
    if subprocess.call([*command, "-j", str(len(os.sched_getaffinity(0)))], cwd=ROOT):
        raise SystemExit("building libtessera failed; the compiler's message is above")


def _translated(source: str) -> str:
    return f"build/cython/{source.removeprefix('build/').removesuffix('.pyx')}.c"


def _lifted(source: str) -> str:
    return _translated(source).removesuffix(".c") + ".plain.c"


def _engine() -> list[str]:
    return _sources("tessera/_engine/**/*.pyx") + _derived(".pyx")


def _derived(suffix: str) -> list[str]:
    return [name for name in derive.files() if name.endswith(suffix)]


def translate() -> None:
    """Cython to C, once for every toolchain."""
    for name, text in derive.files().items():
        write_if_changed(ROOT / name, text)
    sources = _sources("tessera/**/*.pyx") + _derived(".pyx")
    file = ROOT / "build/cython/build.ninja"
    cython = f"{shlex.quote(sys.executable)} -m cython -3 -M -Werror -I . -I build -X {DIRECTIVES}"
    lines = [
        "builddir = build/cython",
        "rule cython",
        f"  command = {os.environ.get('CYTHON_LAUNCHER', '')} {cython} $in -o $out",
        "  depfile = $out.dep",
        "  deps = gcc",
        *(f"build {_translated(name)}: cython {name}" for name in sources),
        "rule lift",
        f"  command = {shlex.quote(sys.executable)} -SI buildlib/lift.py $in $out",
        "  restat = 1",
        *(f"build {_lifted(it)}: lift {_translated(it)} | buildlib/lift.py" for it in _engine()),
    ]
    write_if_changed(file, "\n".join(lines) + "\n")
    _run_ninja(file)


def _units(tools: Toolchain) -> list[tuple[str, str]]:
    """Each C file of the library, with its own flags."""
    units = [(_lifted(name), ENGINE_FLAGS) for name in _engine()]
    for pattern in ("csrc/*.c", "csrc/platform/*.c", "csrc/kernels/*.c"):
        units += [(name, C_FLAGS) for name in _sources(pattern)]
    units += [(name, C_FLAGS) for name in _derived(".c")]
    for name in _sources("csrc/kernels/*/*.c"):
        row = kernel_sets.named(Path(name).parent.name)
        if row.machine is None or f"__{row.machine}__" in tools.macros:
            units.append(
                (name, C_FLAGS if Path(name).name == "set.c" else f"{C_FLAGS} {row.flags}")
            )
    return units


def _rules(out: str, tools: Toolchain) -> str:
    python = shlex.quote(sysconfig.get_paths()["include"])
    keep = " ".join(f"-u {name}" for name in abi.exports())
    system = "" if tools.macros & {"_WIN32", "__wasm__"} else "-fPIC -pthread"
    return f"""builddir = {out}
cython_flags = {CYTHON_C_FLAGS} -isystem {python}
rule cc
  command = {tools.cc} {COMMON_FLAGS} {system} $flags {tools.cflags} $
    -Iinclude -Icsrc -Ibuild -I{out} -MMD -MF $out.d -c $in -o $out
  depfile = $out.d
  deps = gcc
rule shared
  command = {tools.cc} {tools.cflags} -shared -pthread -Wl,--gc-sections,--no-undefined $
    -Wl,-z,nodelete,-soname,libtessera.so,--version-script={out}/exports.map $in -lm -o $out
rule static
  command = {tools.program("ld")} -r --gc-sections {keep} $in -o $out.o && $
    {tools.program("objcopy")} --strip-unneeded --keep-global-symbols={out}/exports.txt $out.o && $
    rm -f $out && {tools.program("ar")} rcsD $out $out.o
rule archive
  command = rm -f $out && {tools.program("ar")} qcsD $out $in
rule extension
  command = {tools.cc} {tools.cflags} -shared -pthread $in -o $out
"""


def extension_name(source: str) -> str:
    return source.removesuffix(".pyx") + str(sysconfig.get_config_var("EXT_SUFFIX"))


def extensions() -> list[str]:
    """The ordinary Cython extensions: thin callers of the ABI, outside the engine."""
    return [name for name in _sources("tessera/**/*.pyx") if "/_engine/" not in name]


def build(out: str, tools: Toolchain, targets: tuple[str, ...] = ("shared", "static")) -> None:
    """Builds `targets`, of shared, static and extensions, in `out`, relative to the source tree."""
    translate()
    folder, names = ROOT / out, abi.exports()
    write_if_changed(folder / "exports.txt", "\n".join(names) + "\n")
    write_if_changed(folder / "exports.map", f"{{ global: {'; '.join(names)}; local: *; }};\n")
    write_if_changed(folder / "status_names.inc", abi.status_names())
    write_if_changed(folder / "version.inc", f'"{abi.version()}"\n')
    lines, objects = [_rules(out, tools)], []
    for source, flags in _units(tools):
        objects.append(f"{out}/{source.removeprefix('build/')}.o")
        lines += [f"build {objects[-1]}: cc {source}", f"  flags = {flags}"]
    linked = f"{' '.join(objects)} | {out}/exports.txt"
    if "shared" in targets:
        lines.append(f"build {out}/libtessera.so: shared {linked}")
    if "static" in targets:
        rule = "archive" if tools.is_zig or "__linux__" not in tools.macros else "static"
        lines.append(f"build {out}/libtessera.a: {rule} {linked}")
    if "extensions" in targets:
        for source in extensions():
            lines.append(f"build {out}/{source}.o: cc {_translated(source)}")
            lines.append("  flags = $cython_flags")
            lines.append(f"build {out}/{extension_name(source)}: extension {out}/{source}.o")
    write_if_changed(folder / "build.ninja", "\n".join(lines) + "\n")
    _run_ninja(folder / "build.ninja")
