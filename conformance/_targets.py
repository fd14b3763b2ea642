"""Builds the C replayer and the fuzz target, for other machines and under sanitizers."""

import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import tessera
from conformance import _goldens, _store
from conformance._store import BadInput
from conformance._subjects import PACKAGE, ROOT
from conformance.ops.answers import ROOMY
from conformance.ops.oracle import container

REPLAYER = ("replay.c", "tape.c", "models.c", "views.c")
_CHECKED = "-g1 -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all"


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
    "asan": Target("asan", "gcc", f"{_CHECKED} -O1 --param asan-globals=0"),
    "tsan": Target("tsan", "gcc", "-g1 -O1 -fsanitize=thread"),
}
_GUIDED = (
    "-O1 -fsanitize=fuzzer-no-link -mllvm -asan-globals=0"
    " -fsanitize-ignorelist=conformance/c/unfuzzed.txt"
    " -fsanitize-coverage-ignorelist=conformance/c/unfuzzed.txt"
)
FUZZ = Target("fuzz", "clang", f"{_CHECKED} {_GUIDED}")


def _compiler(target: Target) -> str:
    """Behind ccache, if the host's compiler is."""
    host = os.environ.get("CC", "cc")
    for tool in (target.cc or host, *filter(None, [target.emulator])):
        if not shutil.which(tool.split()[0]):
            raise BadInput(f"{tool.split()[0]} is not installed; see docs/conformance.md")
    return "ccache " * host.startswith("ccache ") + target.cc if target.cc else host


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
    words = f"{cc} -std=c11 -O2 -Wall -Wextra -Werror -Iinclude {target.flags} {flags}"
    program.parent.mkdir(parents=True, exist_ok=True)
    files = map(str, (*sources, library, "-o", program))
    _must([*shlex.split(words), *files, "-pthread", "-lm", *["-static"] * bool(target.emulator)])


def replayer(name: str, folder: Path) -> list[str]:
    """The command that plays a tape on this target."""
    if name not in TARGETS:
        raise BadInput(f'no target is "{name}"; there are {", ".join(TARGETS)}')
    program = folder.resolve() / "replay"
    link(TARGETS[name], program, [PACKAGE / "c" / source for source in REPLAYER])
    return [*TARGETS[name].emulator.split(), str(program)]


def play(name: str, command: list[str], tape: Path) -> bool:
    done = subprocess.run([*command, tape], stdout=subprocess.PIPE, text=True, errors="replace")
    print(f"{name}: {done.stdout}", end="")
    if done.returncode < 0:
        print(f"\nFAILED by signal {-done.returncode}; REPLAY_VERBOSE=1 names each case")
    elif not done.stdout.partition("\n")[0].endswith(TARGETS[name].shows):
        print(f'FAILED: the machine does not report "{TARGETS[name].shows}"')
        return False
    return done.returncode == 0


def _seed_corpus(folder: Path) -> None:
    """The golden graphs, in the form that c/fuzz.c reads."""
    for _, vector in _store.read(_goldens.path_of("ops")):
        graph = vector.case["graph"]
        parts = [container.policy_text(graph["profile"], ROOMY)]
        parts += container.sections_of(graph, ROOMY).values()
        _store.replace(folder / vector.name, b"<part>".join([*parts, b""]))


def fuzz(seconds: float, seed: int, failures: Path, inputs: list[Path]) -> bool:
    """Fuzzes the loader, or reruns saved inputs. The corpus grows from one run to the next."""
    folder = ROOT / "build/fuzz"
    sources = [PACKAGE / "c/fuzz.c", ROOT / "csrc/sha256.c"]
    link(FUZZ, folder / "fuzz", sources, "-Icsrc -fsanitize=fuzzer")
    if inputs:
        return subprocess.call([folder / "fuzz", *inputs]) == 0
    _seed_corpus(folder / "corpus")
    limits = {
        sign * 2**bits + by
        for bits in (7, 15, 16, 31, 32, 62)
        for sign in (1, -1)
        for by in (-1, 0)
    }
    words = [container.pack([n]) for n in sorted({*limits, *range(-1, 34), 2**63 - 1, -(2**63)})]
    escaped = ("".join(f"\\x{byte:02x}" for byte in word) for word in (*words, container.MAGIC))
    _store.replace(folder / "words", "".join(f'"{word}"\n' for word in escaped).encode())
    failures.mkdir(parents=True, exist_ok=True)
    settings = {"max_total_time": max(int(seconds), 1), "seed": seed, "dict": folder / "words"}
    settings |= {"timeout": 120, "max_len": 8192, "artifact_prefix": f"{failures}/fuzz-"}
    settings |= {"verbosity": 0, "print_final_stats": 1}
    flags = [f"-{name}={value}" for name, value in settings.items()]
    return subprocess.call([folder / "fuzz", *flags, folder / "corpus"]) == 0
