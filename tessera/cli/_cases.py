"""From the files on a command line to a model's inputs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from tessera import _files
from tessera._arrays import Array
from tessera._native import Refusal
from tessera._quality import Quality
from tessera.cli import _arrays, _extents, _images, _numbers
from tessera.ops import Port, conform

_PIXELS = ("auto", "raw", *_images.CONVENTIONS)

Quantize = Annotated[
    bool, typer.Option("--quantize", help="The files hold real values: quantise them.")
]
Pixels = Annotated[str, typer.Option(help=f"What the model takes pixels as: {', '.join(_PIXELS)}.")]


@dataclass(frozen=True)
class Cases:
    """The inputs of one or more runs in order. `stacked`: the files gave an axis of cases."""

    runs: list[list[Array]]
    stacked: bool


@np.errstate(over="ignore", invalid="ignore")  # what overflows to an infinity saturates
def _quantized(port: Port, real: Array) -> Array:
    if port.edge:
        return real.astype(np.float32)
    if np.isnan(real).any():
        raise Refusal("field_range", f'input "{port.name}" is given NaN')
    steps = real.astype(np.float64) / (port.scale or 1)
    whole = np.trunc(steps)
    rounds_away = np.abs(steps - whole) >= 0.5
    nearest = np.where(rounds_away, whole + np.sign(steps), whole) + port.zero_point
    low, high = port.range  # chosen, not clipped to, since a float may not hold them
    inside = np.where(nearest <= low, low, nearest.astype(np.int64))
    return np.where(nearest >= high, high, inside).astype(port.dtype)


def _typed(port: Port, numbers: Array, name: str) -> Array:
    """Text has no type, so its numbers take the input's if they fit it."""
    if port.edge:
        return _quantized(port, numbers)
    if (fractions := _arrays.fractions(numbers)).size:
        way_out = "; pass --quantize if these are real values" if port.scale else ""
        message = f'{name} holds {fractions[0]}, but input "{port.name}" is {port.dtype}{way_out}'
        raise Refusal("dtype_mismatch", message)
    low, high = port.range
    if (outside := numbers[(numbers < low) | (numbers > high)]).size:
        message = f'{name} holds {outside[0]}, outside input "{port.name}"\'s range [{low}, {high}]'
        raise Refusal("field_range", message)
    if numbers.dtype.kind == "f" and (np.abs(numbers) >= 2**53).any():
        message = (
            f"{name} holds numbers past 2^53, which are exact only in a file of 64-bit integers"
        )
        raise Refusal("dtype_mismatch", f"{message} with no point or exponent")
    return numbers.astype(port.dtype)


def _from_text(port: Port, position: int, path: Path, data: bytes, real: bool) -> Array:
    dtype = np.dtype(np.float32) if real else port.dtype
    if _extents.is_open(port):
        array = _member(_arrays.read_text(path, data), port, position, str(path))
        if path.suffix.lower() == ".json" and array.ndim >= len(port.shape):
            return array
        port = _extents.sized_for(port, array.size, str(path))
    wanted = _numbers.Wanted(port.shape, dtype, f'input "{port.name}"', cases=True)
    arrays = _arrays.read_text(path, data, wanted)
    array = _member(arrays, port, position, str(path))
    return array if list(arrays) == [""] else _numbers.shaped(array, wanted, str(path))


def _member(arrays: Mapping[str, Array], port: Port, position: int, name: str) -> Array:
    for key in (port.name, f"in{position}", f"arr_{position}"):
        if key in arrays:
            return arrays[key]
    if len(arrays) != 1:
        message = f'{name} holds {list(arrays)}, and none is called "{port.name}" or "in{position}"'
        raise Refusal("input_count", message)
    return next(iter(arrays.values()))


def _split(port: Port, array: Array) -> list[Array] | None:
    """The cases along an array's first axis, or None if it is one input."""
    if _extents.is_open(port):
        return [conform(port, case) for case in array] if array.ndim > len(port.shape) else None
    single = port.shape in (array.shape, (1, *array.shape))
    if single or array.ndim == 0 or port.shape not in (array.shape[1:], (1, *array.shape[1:])):
        return None
    return [conform(port, case) for case in array]


@dataclass
class CaseReader:
    """Reads files for a model's inputs. `notes` says how pictures were prepared."""

    ports: Sequence[Port]
    quantize: bool = False
    pixels: str = "auto"
    quality: Quality | None = (
        None  # of a model from the quantiser, whose grids are far too wide to tell
    )
    notes: list[str] = field(default_factory=list)
    pictures: list[_images.Picture] = field(default_factory=list)  # of the last `read`

    def __post_init__(self) -> None:
        if self.pixels not in _PIXELS:
            raise Refusal("invalid_argument", f"--pixels is one of {', '.join(_PIXELS)}")

    def read(self, arguments: Sequence[str]) -> Cases:
        """From one file for each input, each FILE or NAME=FILE, or from one archive of them all."""
        paths, self.pictures = self.paths(arguments), []
        contents = {path: _files.read_bytes(path) for path in paths}
        if len(contents) < len(paths) and len(arguments) == 1:
            self._expect_archive(paths[0], contents[paths[0]])
        arrays = [self._array(index, path, contents[path]) for index, path in enumerate(paths)]
        stacks = [_split(*both) for both in zip(self.ports, arrays, strict=True)]
        counts = {len(stack) for stack in stacks if stack is not None}
        if len(counts) > 1 or 0 in counts:
            raise Refusal("shape_mismatch", f"the inputs hold {sorted(counts)} cases")
        count = max(counts, default=1)
        columns = [
            stack or [conform(port, array)] * count
            for port, array, stack in zip(self.ports, arrays, stacks, strict=True)
        ]
        return Cases([[column[case] for column in columns] for case in range(count)], bool(counts))

    def _miscount(self, given: str) -> Refusal:
        names = [port.name for port in self.ports]
        return Refusal("input_count", f"the model's inputs are {names}, but {given}")

    def paths(self, arguments: Sequence[str]) -> list[Path]:
        """The file for each input."""
        named, plain = {}, []
        for argument in arguments:
            name = next((p.name for p in self.ports if argument.startswith(f"{p.name}=")), None)
            if name is None or name in named:
                plain.append(Path(argument))
            else:
                named[name] = Path(argument[len(name) + 1 :])
        if len(arguments) == 1 and not named and self.ports:
            return plain * len(self.ports)
        if len(arguments) != len(self.ports):
            raise self._miscount(f"the command gives {len(arguments)} files")
        return [named.get(port.name) or plain.pop(0) for port in self.ports]

    def _expect_archive(self, path: Path, data: bytes) -> None:
        count = 1
        if _arrays.is_numpy(path, data):
            count = len(_arrays.read_numpy(data, str(path)))
        elif path.suffix.lower() == ".json":
            count = len(_arrays.read_text(path, data))
        if count < len(self.ports):
            raise self._miscount(f"{path} gives {count}")

    def _array(self, position: int, path: Path, data: bytes) -> Array:
        port, name, real, typed = self.ports[position], str(path), self.quantize, True
        raw = np.dtype(np.float32) if real else port.dtype
        if _arrays.is_numpy(path, data):
            array = _member(_arrays.read_numpy(data, name), port, position, name)
        elif _images.is_picture(path, data, math.prod(port.shape) * raw.itemsize):
            port = _extents.for_a_picture(port)
            seen = self.quality.ranges.get(port.name, ()) if self.quality and port.edge else None
            array, real, how = _images.read_image(data, name, port, self.pixels, seen)
            self.pictures.append(_images.Picture.given_to(port, data))
            if real and port.scale and not port.edge:
                how += f"; quantised by scale {port.scale:.6g} and zero point {port.zero_point}"
            self.notes.append(f"{path.name}: {how}")
            typed = False
        elif path.suffix.lower() in _arrays.TEXT_SUFFIXES:
            array, typed = _from_text(port, position, path, data, real), False
        else:
            if _extents.is_open(port):
                port = _extents.sized_for(port, len(data) // raw.itemsize, name)
            array = _arrays.read_raw(data, name, port.shape, raw)
        if real and array.dtype.kind in "biuf":
            return _quantized(port, array)
        if typed and array.dtype.kind == "f" and port.scale and not port.edge:
            message = f'{name} is {array.dtype}, but input "{port.name}" is {port.dtype}'
            raise Refusal("dtype_mismatch", f"{message}; pass --quantize if these are real values")
        return array if typed else _typed(port, array, name)
