"""Tables of a .tflite flatbuffer, through the `tflite` package and held to `_fields`."""

import contextlib
from functools import cache
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._extras import require
from tessera._native import Refusal, lib
from tessera.importers.tflite._fields import (
    DETECTION,
    DETECTION_OPTIONS,
    OPTIONS,
    STRUCTURE,
    Fields,
    Read,
    Refused,
)

_FIRST_FIELD = 4  # a vtable has two sizes of 16 bits, and then an offset for each field
# Members that the schema has gained since the package's copy of it.
_LATER = {
    "TensorType": {19: "INT2", 20: "UINT4", 21: "FLOAT8_E4M3FN", 22: "FLOAT8_E5M2"},
    "BuiltinOperator": {209: "STABLEHLO_CASE"},
}


def malformed(cause: str) -> Refusal:
    return Refusal("model_malformed", f"the TFLite file is damaged: {cause}; export it again")


@cache
def names(enum: str) -> dict[int, str]:
    members = vars(getattr(require("tflite", "tflite"), enum))
    found = {code: name for name, code in members.items() if not name.startswith("_")}
    return _LATER.get(enum, {}) | found


def vector(table: Any, field: str, dtype: str = "int64") -> Array:
    """A vector field. The package gives 0 for one that is absent."""
    found = getattr(table, f"{field}AsNumpy")() if table else 0
    return np.zeros(0, dtype) if isinstance(found, int) else found.astype(dtype, copy=False)


def tables(parent: Any, field: str) -> list[Any]:
    count, size = getattr(parent, f"{field}Length")(), len(_raw(parent).Bytes)
    if count > size // 4:
        raise malformed(f"it claims {count:,} {field.lower()} in {size:,} bytes")
    if count > lib.TSR_MAX_NODES:
        raise Refusal("limit_exceeded", f"the model has {count:,} {field.lower()}")
    return [getattr(parent, field)(index) for index in range(count)]


def member(parent: Any, field: str, name: str) -> Any:
    """The table in a union, whose class has this name, or None if it is absent."""
    if not (stored := getattr(parent, field)()):
        return None
    table = getattr(require("tflite", "tflite"), name)()
    table.Init(stored.Bytes, stored.Pos)
    return table


def _raw(table: Any) -> Any:
    return table._tab


def _number(table: Any, position: int, size: int) -> int:
    """The unsigned number in a field, whether or not the package knows the field."""
    raw = _raw(table)
    if not (offset := raw.Offset(_FIRST_FIELD + 2 * position)):
        return 0
    return int(np.frombuffer(raw.Bytes, f"<u{size}", 1, raw.Pos + offset)[0])


def builtin_number(code: Any) -> int:
    """The greater of an operator code's two fields, as TFLite takes it.

    The package's `BuiltinCode` gives the older field in place of any value below 127.
    """
    position = STRUCTURE["OperatorCode"].index(Read("BuiltinCode"))
    return max(_number(code, position, 4), int(code.DeprecatedBuiltinCode()))


def _has_fields_from(table: Any, position: int) -> bool:
    raw = _raw(table)
    start = raw.Pos - int.from_bytes(raw.Bytes[raw.Pos : raw.Pos + 4], "little", signed=True)
    size = int.from_bytes(raw.Bytes[start : start + 2], "little")
    return any(raw.Bytes[start + _FIRST_FIELD + 2 * position : start + size])


def _objection(table: Any, fields: Fields) -> str:
    name = type(table).__name__
    for position, field in enumerate(fields):
        if isinstance(field, Refused) and _number(table, position, field.size):
            return field.why
        if isinstance(field, Read) and field.known is not None:
            value = getattr(table, field.name)()
            if value not in field.known:
                return f"the unknown value {value} in {name}.{field.name}"
    if _has_fields_from(table, len(fields)):
        return f"a field of {name} that is newer than Tessera"
    return ""


def objection(*parts: Any) -> str:
    """What these tables of the file's structure have that Tessera cannot follow, or ""."""
    found = (_objection(part, STRUCTURE[type(part).__name__]) for part in parts if part)
    return next(filter(None, found), "")


def _value(table: Any, name: str) -> Any:
    if hasattr(table, f"{name}AsNumpy"):
        return vector(table, name, "float64" if name == "Boundaries" else "int64")
    return getattr(table, name)()


def _detection_options(operator: Any) -> dict[str, Any]:
    if not (stored := vector(operator, "CustomOptions", "uint8").tobytes()):
        return {}
    table, values = (
        require("flatbuffers.flexbuffers", "tflite").GetRoot(stored).AsMap,
        dict[str, Any](),
    )
    for name in DETECTION_OPTIONS:
        with contextlib.suppress(KeyError):
            values |= {} if table[name].IsNull else {name: table[name].AsFloat}
    return values


def options(operator: Any, kind: str) -> tuple[dict[str, Any], str]:
    """The options that an operator's rule reads, and any objection to the others."""
    values = _detection_options(operator) if kind == DETECTION else {}
    for union in ("BuiltinOptions", "BuiltinOptions2"):
        if not (code := getattr(operator, f"{union}Type")()):
            continue
        if code not in names(union):
            return {}, f"options of type {code}, which is newer than Tessera"
        name = names(union)[code]
        kinds, fields = OPTIONS.get(name, (kind, ()))
        # TFLite passes over the table of another builtin, and takes zeros.
        if kind in kinds.split() and (table := member(operator, union, name)):
            if found := _objection(table, fields):
                return {}, found
            values |= {one.name: _value(table, one.name) for one in fields if isinstance(one, Read)}
    return values, ""
