"""The handle on libtessera, and its statuses as exceptions."""

import os
import sys
from numbers import Integral
from typing import Any

try:
    from tessera._ffi import ffi as _parsed
except ImportError as missing:
    raise ImportError(
        "libtessera is not built: run `make build` in the source tree, or `pip install .`"
    ) from missing

_PREFIX = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_lib")
_SUFFIX = {"darwin": "dylib", "win32": "dll"}.get(sys.platform, "so")


def get_include() -> str:
    """The folder that holds tessera.h."""
    return os.path.join(_PREFIX, "include")


def get_library() -> str:
    """The path of libtessera.so, .dylib or .dll. libtessera.a is beside it."""
    return os.path.join(_PREFIX, "lib", f"libtessera.{_SUFFIX}")


def get_source() -> str:
    """The path of tessera.c, the whole library in one file. tessera.h is beside it."""
    return os.path.join(_PREFIX, "src", "tessera.c")


ffi: Any = _parsed
lib: Any = ffi.dlopen(get_library())


class Refusal(ValueError):
    """Tessera will not do this. `code` is stable; `message` names the place and the cause."""

    __module__ = "tessera"

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


def text(pointer: Any) -> str:
    """A C string as text."""
    raw: bytes = ffi.string(pointer)
    return raw.decode("utf-8", "replace")


def refusal(status: int, message: str) -> Refusal:
    return Refusal(text(lib.tsr_status_name(status)), message)


def call(function: Any, *arguments: Any) -> None:
    """Calls an ABI function whose last parameter is its tsr_error, and raises what it reports."""
    error = ffi.new("tsr_error *")
    if status := function(*arguments, error):
        raise refusal(status, text(error.message))


def options(struct: str, **fields: Any) -> Any:
    """A new options struct with its size set. The caller keeps what the fields point at alive."""
    return ffi.new(f"{struct} *", {"size": ffi.sizeof(struct), **fields})


def c_string(value: str | None, what: str) -> Any:
    """`value` for a `const char *` field; None is NULL."""
    if value is None:
        return ffi.NULL
    if not isinstance(value, str) or "\0" in value:
        raise Refusal("invalid_argument", f"{what} must be text without NUL, not {value!r}")
    return ffi.new("char[]", value.encode("utf-8", "replace"))


def address(function: Any) -> int:
    """Where an ABI function is, for the extensions that call it without cffi."""
    return int(ffi.cast("uintptr_t", function))


def thread_count(threads: int | None) -> int:
    """`threads` as the ABI takes it: 0 for the CPUs that this process may use."""
    if threads is None:
        return 0
    if not isinstance(threads, Integral) or not 1 <= int(threads) <= lib.TSR_MAX_THREADS:
        raise Refusal(
            "invalid_argument",
            f"threads must be None or from 1 to {lib.TSR_MAX_THREADS}, not {threads!r}",
        )
    return int(threads)
