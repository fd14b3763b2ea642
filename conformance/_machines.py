"""The machines and sanitizers that play the tape."""

import shlex
import sys
from dataclasses import dataclass

SANITIZED = "-g1 -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all"
# What docs/platforms.md says that a call needs, and the replayer's own frames.
WASM_STACK_BYTES = 256 << 10

_PYTHON = shlex.quote(sys.executable)
_ZIG = f"{_PYTHON} -m ziglang cc -target"
_EAGER = "-O3 -march=native -ffp-contract=fast"
_LITTLE_64, _LITTLE_32 = (f"{bits}-bit little-endian, with threads" for bits in (64, 32))


@dataclass(frozen=True)
class Target:
    """With no `cc`, it is the library that Python uses. With one, it is tessera.c as a user would
    compile it, unless `build` names a folder in which to build the source tree unit by unit."""

    cc: str | None = None
    flags: str = ""
    emulator: str = ""
    shows: str = ".*"  # the replayer's first line, which proves that the machine is this one
    linking: str = "-pthread -lm"  # for the replayer; its modes need libm
    suffix: str = ""  # of a program
    shared: str = ""  # the name of a shared library, if the replayer uses one
    starts: bytes = b""  # the first bytes of that library, for a target that is only linked
    build: str | None = None


def _debian(triple: str, emulator: str, shows: str) -> Target:
    return Target(f"{triple}-gcc", "", f"qemu-{emulator}", shows, "-pthread -lm -static")


def _windows(cc: str, shared: str = "") -> Target:
    return Target(cc, "", "wine", f"{_LITTLE_64}: reference portable.*", "", ".exe", shared)


def _macos(cpu: str, code: int) -> Target:
    mach_o = bytes.fromhex("cffaedfe") + code.to_bytes(4, "little")
    return Target(f"{_ZIG} {cpu}-macos", linking="", shared="libtessera.dylib", starts=mach_o)


TARGETS = {
    "host": Target(),
    "aarch64": _debian("aarch64-linux-gnu", "aarch64 -cpu max", f"{_LITTLE_64}: .* neondot"),
    "no-dotprod": _debian("aarch64-linux-gnu", "aarch64 -cpu cortex-a53", f"{_LITTLE_64}: .* neon"),
    "s390x": _debian(
        "s390x-linux-gnu", "s390x", "64-bit big-endian, with threads: reference portable"
    ),
    "riscv64": _debian("riscv64-linux-gnu", "riscv64", f"{_LITTLE_64}: reference portable"),
    "armv7": _debian("arm-linux-gnueabihf", "arm", f"{_LITTLE_32}: reference portable"),
    "armv7-musl": Target(
        f"{_ZIG} arm-linux-musleabihf", "", "qemu-arm", f"{_LITTLE_32}: reference portable"
    ),
    "i686": _debian("i686-linux-gnu", "i386", f"{_LITTLE_32}: reference portable"),
    "wasm32": Target(
        f"{_ZIG} wasm32-wasi",
        "-msimd128",
        f"{_PYTHON} -m conformance._wasi",
        "32-bit little-endian, without threads: reference portable simd128",
        f"-Wl,-z,stack-size={WASM_STACK_BYTES}",
        ".wasm",
    ),
    "windows": _windows(f"{_ZIG} x86_64-windows-gnu"),
    "windows-gcc": _windows("x86_64-w64-mingw32-gcc", "tessera.dll"),
    "macos-arm64": _macos("aarch64", 0x0100000C),
    "macos-x86_64": _macos("x86_64", 0x01000007),
    "no-avx2": Target(
        emulator="qemu-x86_64 -cpu Nehalem", shows=".* portable", linking="-pthread -lm -static"
    ),
    "eager-gcc": Target("gcc", _EAGER),
    "eager-clang": Target("clang", _EAGER),
    "asan": Target("gcc", f"{SANITIZED} -O1 --param asan-globals=0", build="asan"),
    "tsan": Target("gcc", "-g1 -O1 -fsanitize=thread", build="tsan"),
}
