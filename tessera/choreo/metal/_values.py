"""Holds the arguments of a launch's methods to their forms."""

import operator
import re
import struct
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tessera._native import Refusal
from tessera.choreo._arrays import little_endian
from tessera.choreo._operands import Site
from tessera.choreo._vocabulary import Target


def invalid(message: str) -> Refusal:
    return Refusal("invalid_argument", message)


def number(value: Any, what: str, least: int, most: int) -> int:
    if not hasattr(type(value), "__index__") or not least <= operator.index(value) <= most:
        raise invalid(f"{what} is a whole number from {least:,} to {most:,}, not {value!r:.60}")
    return operator.index(value)


def word(value: Any, what: str) -> int:
    """An argument's 32 bits. A float gives its own."""
    if isinstance(value, float) and not abs(value) > float(np.finfo(np.float32).max):
        return int(struct.unpack("I", struct.pack("f", value))[0])
    return number(value, what, -(2**31), 2**32 - 1) % 2**32


def listed(values: Any, what: str) -> list[Any]:
    if not isinstance(values, Iterable) or isinstance(values, str | bytes | Mapping):
        raise invalid(f"{what} is a list, not {values!r:.60}")
    return list(values)


def words(values: Any, what: str, most: int) -> tuple[int, ...]:
    given = listed(values, what)
    if len(given) > most:
        raise Refusal("limit_exceeded", f"{what} has {len(given):,} words, past {most:,}")
    return tuple(word(it, f"{what}[{index}]") for index, it in enumerate(given))


def by_name(values: Any, what: str, form: str = r"[A-Za-z_]\w*") -> dict[str, Any]:
    """The names go into C++, so each must be an identifier."""
    if not isinstance(values, Mapping | None):
        raise invalid(f"{what} is a mapping by name, not {values!r:.60}")
    for name in values or ():
        if not isinstance(name, str) or not re.fullmatch(form, name, re.ASCII):
            raise invalid(f"{what} has the name {name!r:.60}, which is no C++ identifier")
    return dict(values or {})


def one_of(value: Any, what: str, choices: Iterable[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise invalid(f"{what} is one of {', '.join(choices)}, not {value!r:.60}")
    return value


def label(value: Any, what: str) -> str:
    if not isinstance(value, str) or not value or not value.isprintable() or len(value) > 80:
        raise invalid(f"{what} is printable text of 1 to 80 characters, not {value!r:.60}")
    return value


def core(value: Any, target: Target) -> Site:
    pair = listed(value, "a core")
    if len(pair) != 2:
        raise invalid(f"a core is (x, y), not {value!r:.60}")
    width, height = target.grid
    return (
        number(pair[0], f"a core's x on {target.name}", 0, width - 1),
        number(pair[1], f"a core's y on {target.name}", 0, height - 1),
    )


def cores(values: Any, target: Target) -> tuple[Site, ...]:
    """A list of cores, or one alone."""
    given = listed(values, "cores")
    if given and not isinstance(given[0], Iterable):
        given = [given]
    found = tuple(core(it, target) for it in given)
    if not found or len(set(found)) < len(found):
        raise invalid(f"cores lists at least one core, and each once; not {values!r:.60}")
    return found


def content(values: Any, name: str, size: int) -> bytes:
    """The bytes of a tensor's pages, from an array of any type. A list is of 32-bit words."""
    if isinstance(values, bytes | bytearray):
        data = bytes(values)
    elif isinstance(values, np.ndarray) and not values.dtype.hasobject:
        data = little_endian(values)
    else:
        data = np.array(words(values, f'the data of "{name}"', size), "<u4").tobytes()
    if len(data) != size:
        message = f'"{name}" takes {size:,} bytes, and its data has {len(data):,}'
        raise Refusal("shape_mismatch", message)
    return data
