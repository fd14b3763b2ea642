"""Which files make libtessera. Each name is relative to the source tree, with forward slashes."""

from pathlib import Path

from buildlib import derive
from buildlib.abi import ROOT

INCLUDED = ("include", "csrc", "build")


def write_if_changed(path: Path, text: str) -> None:
    if not path.exists() or path.read_text("utf-8") != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8", newline="\n")


def matching(pattern: str) -> list[str]:
    return sorted(path.relative_to(ROOT).as_posix() for path in ROOT.glob(pattern))


def _derived(suffix: str) -> list[str]:
    return [name for name in derive.files() if name.endswith(suffix)]


def engine() -> list[str]:
    return matching("tessera/_engine/**/*.pyx") + _derived(".pyx")


def extensions() -> list[str]:
    """The ordinary Cython extensions: thin callers of the ABI, outside the engine."""
    return [name for name in matching("tessera/**/*.pyx") if "/_engine/" not in name]


def common_c() -> list[str]:
    """The C files that belong to no kernel set."""
    patterns = "csrc/*.c", "csrc/kernels/*.c", "csrc/platform/*.c"
    return [name for pattern in patterns for name in matching(pattern)] + _derived(".c")


def translated(source: str) -> str:
    return f"build/cython/{source.removeprefix('build/').removesuffix('.pyx')}.c"


def lifted(source: str) -> str:
    return translated(source).removesuffix(".c") + ".plain.c"
