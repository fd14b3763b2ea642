"""The one array that a C file initialises."""

import functools
import json
import math
import re
from typing import Any

import numpy as np

from tessera import _json, _text
from tessera._arrays import Array
from tessera.cli import _numbers

_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
_INITIALISER = re.compile(r"=\s*(\{[^;=]*\})\s*;")
_WORD = re.compile(r"[^\s,{}]+")
_OCTAL = re.compile(r"[+-]?0[0-7]{1,22}")
_TYPES = {
    r"\bu(int)?8(_t)?\b|\bunsigned\s+char\b": "uint8",
    r"\b(int8_t|signed\s+char)\b": "int8",
    r"\bint16_t\b": "int16",
    r"\bint32_t\b": "int32",
}


def _as_json(word: str, dtype: np.dtype[Any] | None, name: str) -> str:
    bare = word.rstrip("uUlL").replace("INT64_MIN", str(-(2**63)))
    if re.search("[.eE]", bare) and "x" not in bare.lower():
        bare = bare.rstrip("fF")
    value = int(bare, 8) if _OCTAL.fullmatch(bare) else _numbers.number(bare, dtype)
    if value is None:
        raise _numbers.malformed(name, f"{word[:40]!r} is not a number")
    return str(value) if isinstance(value, int) else json.dumps(value)


def _values(body: str, dtype: np.dtype[Any] | None, name: str) -> Array:
    """In the shape of the braces, which as brackets are JSON's."""
    spelt = functools.cache(lambda word: _as_json(word, dtype, name))
    text = _WORD.sub(lambda word: spelt(word[0]), " ".join(body.split()))
    text = re.sub(r", ?\}", "}", text).replace("{", "[").replace("}", "]")
    try:
        nested = _json.parse(text, name, "text_malformed")
    except ValueError:
        raise _numbers.malformed(name, "its initialiser lacks a comma or a brace") from None
    return _numbers.array(nested, name)


def _from_bytes(values: Array, wanted: _numbers.Wanted) -> Array:
    """A wider tensor's memory, as `xxd -i` lists it."""
    bits = values.astype(np.uint8).view(f"<u{wanted.dtype.itemsize}")
    elements: Array = bits.astype(bits.dtype.newbyteorder("=")).view(wanted.dtype)
    return elements


def read(text: str, name: str, wanted: _numbers.Wanted | None) -> Array:
    text = _COMMENT.sub(" ", text)
    found = list(_INITIALISER.finditer(text))
    if len(found) != 1:
        raise _numbers.malformed(name, f"it must initialise one array, not {len(found)}")
    head = re.sub(r"(?m)^[ \t]*#.*", "", text[: found[0].start()]).rpartition(";")[2]
    declared = next((np.dtype(it) for form, it in _TYPES.items() if re.search(form, head)), None)
    signed = declared is not None and declared.kind == "i"
    values = _values(found[0][1], declared if signed or not wanted else wanted.dtype, name)
    extents = [int(extent) for extent in re.findall(r"\[\s*(\d{1,9})\s*\]", head)]
    if 1 < len(extents) <= 32 and math.prod(extents) == values.size:
        values = values.reshape(extents)
    if wanted is None:
        return values
    size = wanted.count * wanted.dtype.itemsize
    octets = declared == np.uint8 and values.shape == (size,) and size > wanted.count
    if octets and np.isin(values, range(256)).all():
        _text.note(f"{name} lists bytes, which are read as little-endian {wanted.dtype}")
        values = _from_bytes(values, wanted)
    return _numbers.shaped(values, wanted, name)
