"""The C ABI through ctypes, for the refusals that only a C caller can meet."""

import ctypes
import functools
from typing import Any

import tessera

_WORD = ctypes.c_uint64


class Error(ctypes.Structure):
    _fields_ = (("code", ctypes.c_int32), ("message", ctypes.c_char * 508))


@functools.cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(tessera.get_library())
    loaded.tsr_status_name.restype = ctypes.c_char_p
    return loaded


def words(*values: Any) -> Any:
    """A struct or an array of 8-byte fields. A ctypes object stands for its address."""
    block: Any = (_WORD * len(values))(*map(_address, values))
    block.kept = values
    return block


def _address(value: Any) -> int:
    if value is None or isinstance(value, int):
        return (value or 0) % 2**64
    return ctypes.cast(value, ctypes.c_void_p).value or 0


def options(count: int, **fields: Any) -> Any:
    """An options struct of `count` words. A keyword is a word's position, as `w4=1`."""
    return words(8 * count, *(fields.get(f"w{at}") for at in range(1, count)))


def call(name: str, *arguments: Any) -> None:
    """Calls a function that ends with its tsr_error, and raises what it reports."""
    error = Error()
    passed = [_WORD(_address(argument)) for argument in arguments]
    if status := getattr(library(), name)(*passed, ctypes.byref(error)):
        code = library().tsr_status_name(status).decode()
        raise tessera.Refusal(code, error.message.decode("utf-8", "replace"))


def release(name: str, handle: Any) -> None:
    getattr(library(), name)(_WORD(handle[0]))
