"""Checks of single values, shared by the builder and the JSON reader."""

import operator
import reprlib
from collections.abc import Collection, Iterable, Mapping
from itertools import islice
from typing import Any

from tessera._native import Refusal
from tessera._report import Where

MAX_NUMBER = 2**63 - 1
MAX_ITEMS = 4096
MAX_NAME = 256


def malformed(where: Where, problem: str) -> Refusal:
    return Refusal("schedule_malformed", f"{where}: {problem}" if str(where) else problem)


def shown(value: object) -> str:
    is_vast = isinstance(value, int) and value.bit_length() > 256
    return "a vast number" if is_vast else reprlib.repr(value)


def whole(where: Where, what: str, value: Any, low: int = 0, high: int = MAX_NUMBER) -> int:
    try:
        number = None if isinstance(value, bool) else operator.index(value)
    except TypeError:
        number = None
    if number is None or not low <= number <= high:
        if low >= 0 and high == MAX_NUMBER:
            bounds = f"of at least {low:,}"
        elif low > -MAX_NUMBER:
            bounds = f"from {low:,} to {high:,}"
        else:
            bounds = "of 64 bits"
        raise malformed(where, f"{what} must be a whole number {bounds}, not {shown(value)}")
    return number


def flag(where: Where, what: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise malformed(where, f"{what} must be true or false, not {shown(value)}")
    return value


def label(where: Where, what: str, value: Any) -> str:
    if not isinstance(value, str) or not 0 < len(value) <= MAX_NAME:
        raise malformed(
            where, f"{what} must be text of 1 to {MAX_NAME} characters, not {shown(value)}"
        )
    return value


def choice(where: Where, what: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise malformed(where, f"{what} must be one of {', '.join(choices)}, not {shown(value)}")
    return value


def listed(where: Where, what: str, value: Any, most: int = MAX_ITEMS) -> tuple[Any, ...]:
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
        raise malformed(where, f"{what} must be a list, not {shown(value)}")
    items = tuple(islice(value, most + 1))
    if len(items) > most:
        raise malformed(where, f"{what} may have at most {most:,} items")
    return items
