"""A C compiler, and what it builds for."""

import os
import shlex
import subprocess
from dataclasses import dataclass, field
from functools import cached_property


@dataclass
class Toolchain:
    """A compiler and its flags. The defaults come from CC and CFLAGS."""

    cc: str = field(default_factory=lambda: os.environ.get("CC", "cc"))
    cflags: str = field(default_factory=lambda: os.environ.get("CFLAGS", ""))

    def ask(self, *flags: str) -> str:
        command = [*shlex.split(self.cc), *flags]
        return subprocess.check_output(command, input="", text=True).strip()

    def program(self, name: str) -> str:
        """The compiler's own ar, ld or objcopy."""
        if self.is_zig:
            return f"{self.cc.partition(' cc')[0]} {name}"
        return self.ask(f"-print-prog-name={name}")

    @property
    def is_zig(self) -> bool:
        return "zig" in self.cc and " cc" in self.cc

    @cached_property
    def macros(self) -> set[str]:
        """The names that the compiler defines, which say what it builds for."""
        lines = self.ask(*shlex.split(self.cflags), "-w", "-dM", "-E", "-x", "c", "-").splitlines()
        return {line.split()[1] for line in lines if line.startswith("#define ")}
