"""From what a caller passes to the dense arrays that a session reads."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._float_mode import in_default_float_mode
from tessera._native import Refusal
from tessera.ops._describe import Port
from tessera.ops._sizes import Extent, Size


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


def _may_be(size: int, given: int) -> bool:
    return given % size.factor == 0 if isinstance(size, Size) else given == size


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
    shape = array.shape if array.ndim == len(port.shape) else (1, *array.shape)
    if len(shape) != len(port.shape) or not all(map(_may_be, port.shape, shape)):
        message = f'input "{port.name}" must have shape {list(port.shape)}, not {list(array.shape)}'
        raise Refusal("shape_mismatch", message)
    return np.asarray(array, port.dtype, order="C").reshape(shape)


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


def _root(value: int, power: int) -> int:
    """Exact for a perfect power, as sizes are far below 2^53."""
    return round(float(value ** (1 / power)))


def infer_extents(
    ports: Sequence[Port],
    arrays: Sequence[Array],
    extents: Mapping[str, Extent],
    standing: Mapping[str, int],
) -> dict[str, int]:
    """The value of each extent in a run on `arrays`, which are refused unless they agree on it.

    `standing` has each total so far, and the value of an open extent that no input shows.
    """
    for port, array in zip(ports, arrays, strict=True):
        _check_ranges(port, array)
    axes = [
        (size, given)
        for port, array in zip(ports, arrays, strict=True)
        for size, given in zip(port.shape, array.shape, strict=True)
        if isinstance(size, Size) and not any(it.formula for it in size.extents)
    ]
    values: dict[str, int] = {}
    for _ in extents:  # a product shows an extent once its others are known
        for size, given in axes:
            unknown = [it for it in size.extents if it.name not in values]
            rest = size.at(dict.fromkeys(extents, 1) | values)
            if len(set(unknown)) == 1 and rest:
                found, summed = _root(given // rest, len(unknown)), unknown[0].total_of
                if summed:
                    found -= standing[unknown[0].name]
                _settle(values, summed or unknown[0].name, found, extents, standing)
    for name, extent in extents.items():
        if name not in values and extent.total_of is None:
            _settle(values, name, standing[name], extents, standing)
    for port, array in zip(ports, arrays, strict=True):
        _check_open_shape(port, array, values)
    return values


def _settle(
    values: dict[str, int],
    name: str,
    value: int,
    extents: Mapping[str, Extent],
    standing: Mapping[str, int],
) -> None:
    """Gives an open extent its value, and its totals theirs."""
    values[name] = value
    values.update({it: standing[it] + value for it in extents if extents[it].total_of == name})


def _check_ranges(port: Port, array: Array) -> None:
    """A total that is too large is left to the run, which refuses it as `limit_exceeded`."""
    for axis, (size, given) in enumerate(zip(port.shape, array.shape, strict=True)):
        if isinstance(size, Size) and not any(it.total_of for it in size.extents):
            low, high = size.ends
            if not low <= given <= high:
                place = f'axis {axis} of input "{port.name}"'
                message = f'"{size}" is {given:,}, outside [{low:,}, {high:,}], at {place}'
                raise Refusal("shape_mismatch", f"extent {message}")


def _check_open_shape(port: Port, array: Array, values: Mapping[str, int]) -> None:
    shape = [size.at(values) if isinstance(size, Size) else size for size in port.shape]
    if shape != list(array.shape):
        where = ", ".join(f"{name} = {value}" for name, value in values.items())
        message = f'input "{port.name}" must have shape {list(port.shape)}, which is {shape} with'
        raise Refusal("shape_mismatch", f"{message} {where}, not {list(array.shape)}")
