"""From what a caller passes to the dense arrays that a session reads."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._float_mode import in_default_float_mode
from tessera._native import Refusal
from tessera.ops._describe import Port


@in_default_float_mode
def _from_python(port: Port, value: Any) -> Array:
    """Python numbers have no type of their own, so they take the input's if they fit it."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise Refusal("shape_mismatch", f'input "{port.name}" is no array: {error}') from None
    if array.size and array.dtype.kind not in ("biuf" if port.edge else "biu"):
        return array
    low, high = port.range
    if array.size and not port.edge and (int(array.min()) < low or int(array.max()) > high):
        message = f'input "{port.name}" leaves its declared range [{low:,}, {high:,}]'
        raise Refusal("field_range", message)
    return array.astype(port.dtype)


def conform(port: Port, value: Any) -> Array:
    """`value` as the dense array that `port` takes, or the refusal that `Model.run` gives it."""
    plain = isinstance(value, list | tuple | int | float) and not isinstance(value, np.generic)
    array = _from_python(port, value) if plain else np.asarray(value)
    if array.dtype.newbyteorder("=") != port.dtype:
        hint = ""
        if array.dtype.kind == "f" and port.scale and not port.edge:
            hint = f"; quantise it as round(x / {port.scale:.9g}) + {port.zero_point}"
        message = f'input "{port.name}" must be {port.dtype}, not {array.dtype}{hint}'
        raise Refusal("dtype_mismatch", message)
    if port.shape not in (array.shape, (1, *array.shape)):
        message = f'input "{port.name}" must have shape {list(port.shape)}, not {list(array.shape)}'
        raise Refusal("shape_mismatch", message)
    return np.asarray(array, port.dtype, order="C").reshape(port.shape)


def arrange(
    ports: Sequence[Port], positional: Sequence[Any], named: Mapping[str, Any]
) -> tuple[Array, ...]:
    """One array for each port, from values by position, by keyword, or in one mapping."""
    if len(positional) == 1 and isinstance(given := positional[0], Mapping):
        positional, named = (), {**given, **named}
    names = [port.name for port in ports]
    rest = names[len(positional) :]
    if len(positional) > len(ports) or set(named) != set(rest):
        got = f"{len(positional)} by position" + (f" and {list(named)} by name" if named else "")
        count = "1 input" if len(names) == 1 else f"{len(names)} inputs"
        raise Refusal("input_count", f"the model takes {count}, {names}, but got {got}")
    values = [*positional, *(named[name] for name in rest)]
    return tuple(conform(port, value) for port, value in zip(ports, values, strict=True))
