"""A C compiler, and the system that it builds for."""

import os
import subprocess
import sys
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from buildlib.commands import quoted, split


class System(NamedTuple):
    """How a system's libraries are named, compiled and linked. {out} is their folder."""

    library: str
    compiling: str
    shared: str
    extension: str


LINUX = System(
    "libtessera.so",
    "-fPIC -pthread",
    "-shared -pthread -lm -Wl,--gc-sections,--no-undefined,-z,nodelete,-soname,libtessera.so"
    " -Wl,--version-script={out}/exports.map",
    "-shared -pthread",
)
MACOS = System(
    "libtessera.dylib",
    "",
    "-dynamiclib -Wl,-dead_strip -Wl,-install_name,@rpath/libtessera.dylib",
    "-shared -Wl,-undefined,dynamic_lookup",
)
WINDOWS = System(
    "libtessera.dll",
    "",
    "-shared {out}/exports.def -Wl,--out-implib,{out}/libtessera.dll.a",
    "-shared",
)
WASI = System("", "", "", "")  # it has no shared libraries


def _default_cc() -> str:
    """Windows comes with no compiler, and MSVC lacks GNU vectors, so the build requires zig's."""
    if sys.platform != "win32":
        return "cc"
    machine = "aarch64" if "ARM64" in sys.version else "x86_64"
    return quoted(sys.executable, "-m", "ziglang", "cc", "-target", f"{machine}-windows-gnu")


def _default_cflags() -> str:
    return " ".join(os.environ[name] for name in ("ARCHFLAGS", "CFLAGS") if name in os.environ)


@dataclass
class Toolchain:
    """A compiler and its flags. The defaults come from CC and CFLAGS, and macOS's ARCHFLAGS."""

    cc: str = field(default_factory=lambda: os.environ.get("CC") or _default_cc())
    cflags: str = field(default_factory=_default_cflags)

    def ask(self, *flags: str) -> str:
        try:
            return subprocess.check_output([*split(self.cc), *flags], input="", text=True).strip()
        except (OSError, subprocess.CalledProcessError) as error:
            raise SystemExit(
                f"there is no C compiler {self.cc!r} that works: install gcc or clang, or set CC"
            ) from error

    def program(self, name: str) -> str:
        """The command of the compiler's own ar, ld or objcopy."""
        words = split(self.cc)
        if self.is_zig:
            return quoted(*words[: words.index("cc")], name)
        return quoted(self.ask(f"-print-prog-name={name}"))

    @property
    def is_zig(self) -> bool:
        return "cc" in split(self.cc)[1:] and "zig" in self.cc

    @cached_property
    def macros(self) -> set[str]:
        """The names that the compiler defines, which say what it builds for."""
        lines = self.ask(*split(self.cflags), "-w", "-dM", "-E", "-x", "c", "-").splitlines()
        return {line.split()[1] for line in lines if line.startswith("#define ")}

    @property
    def system(self) -> System:
        """Every other Unix links as Linux does."""
        for macro, system in (("_WIN32", WINDOWS), ("__APPLE__", MACOS), ("__wasm__", WASI)):
            if macro in self.macros:
                return system
        return LINUX

    @property
    def has_binutils(self) -> bool:
        """Whether its ld and objcopy can join objects, and leave only the ABI external."""
        return "__linux__" in self.macros and not self.is_zig
