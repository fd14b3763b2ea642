"""Builds the C replayer, for other machines and under sanitizers."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import tessera
from conformance._skips import Skip
from conformance._store import BadInput
from conformance._subjects import PACKAGE, ROOT

REPLAYER = (
    "replay tape ledger threads models drafts modes views programs evaluations checks machines"
)
SANITIZED = "-g1 -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all"


@dataclass(frozen=True)
class Target:
    """`cc` of None is the host's compiler, and `build` of None the library that Python uses."""

    build: str | None = None
    cc: str | None = None
    flags: str = ""
    emulator: str = ""
    shows: str = ""  # how the replayer's first line ends, which proves that the machine is this one


TARGETS = {
    "host": Target(),
    "aarch64": Target("aarch64", "aarch64-linux-gnu-gcc", "", "qemu-aarch64 -cpu max", "neondot"),
    "no-dotprod": Target(
        "aarch64", "aarch64-linux-gnu-gcc", "", "qemu-aarch64 -cpu cortex-a53", "neon"
    ),
    "s390x": Target(
        "s390x", "s390x-linux-gnu-gcc", "", "qemu-s390x", "big-endian: reference portable"
    ),
    "no-avx2": Target(emulator="qemu-x86_64 -cpu Nehalem", shows="portable"),
    "asan": Target("asan", "gcc", f"{SANITIZED} -O1 --param asan-globals=0"),
    "tsan": Target("tsan", "gcc", "-g1 -O1 -fsanitize=thread"),
}


def _compiler(target: Target) -> str:
    """Behind ccache, if the host's compiler is."""
    host = os.environ.get("CC", "cc")
    for tool in (target.cc or host, target.emulator):
        if tool and not shutil.which(tool.split()[0]):
            raise BadInput(f"{tool.split()[0]} is not installed; see docs/conformance.md")
    if not target.cc:
        return host
    return f"ccache {target.cc}" if host.startswith("ccache ") else target.cc


def _must(command: list[str]) -> None:
    if subprocess.call(command, cwd=ROOT):
        raise SystemExit(f"this failed: {shlex.join(command)}")


def link(target: Target, program: Path, sources: list[Path], flags: str = "") -> None:
    """Builds the target's libtessera.a, and `program` from `sources` and that alone."""
    cc, library = _compiler(target), Path(tessera.get_library()).with_suffix(".a")
    if target.build:
        library = ROOT / "build" / target.build / "libtessera.a"
        out = ["--out", f"build/{target.build}", "--cc", cc, f"--cflags={target.flags}"]
        _must([sys.executable, "-m", "buildlib", *out])
    words = f"{cc} -std=c11 -O2 -Wall -Wextra -Werror {target.flags} {flags}"
    program.parent.mkdir(parents=True, exist_ok=True)
    files = map(str, ("-I", tessera.get_include(), *sources, library, "-o", program))
    linking = ["-static"] if target.emulator else []
    _must([*shlex.split(words), *files, "-pthread", "-lm", *linking])


def replayer(name: str, folder: Path) -> list[str]:
    """The command that plays a tape on this target."""
    if name not in TARGETS:
        raise BadInput(f'no target is "{name}"; there are {", ".join(TARGETS)}')
    program = folder.resolve() / "replay"
    link(TARGETS[name], program, [PACKAGE / f"c/{stem}.c" for stem in REPLAYER.split()])
    return [*TARGETS[name].emulator.split(), str(program)]


def play(name: str, command: list[str], tape: Path) -> bool:
    done = subprocess.run([*command, tape], stdout=subprocess.PIPE, text=True, errors="replace")
    print(f"{name}: {done.stdout}", end="")
    if done.returncode < 0:
        print(f"\nFAILED by signal {-done.returncode}; REPLAY_VERBOSE=1 names each case")
    elif done.returncode and "FAILED" not in done.stdout:  # a sanitizer, or a bad tape
        print(f"FAILED with status {done.returncode}; REPLAY_VERBOSE=1 names each case")
    elif not done.stdout.partition("\n")[0].endswith(TARGETS[name].shows):
        print(f'FAILED: the machine does not report "{TARGETS[name].shows}"')
        return False
    if skipped := re.search(r"\b([1-9]\d*) skipped,", done.stdout):
        Skip("big-endian", f"{skipped[1]} cases cannot be turned round").admit(name)
    return done.returncode == 0
