"""From the files on a command line to the samples that calibrate a float model."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tessera import _files
from tessera._arrays import Array
from tessera._native import Refusal
from tessera.cli import _arrays, _images
from tessera.ops import Port

Sample = dict[str, Array]
Axes = Sequence[int | str | range]  # a name for an axis that nothing has sized


def files_in(given: Sequence[Path]) -> list[Path]:
    """A folder stands for its files, in the order of their names."""
    paths = []
    for path in given:
        found = sorted(path.glob("[!.]*"), key=str) if os.path.isdir(path) else [path]
        if not (files := [it for it in found if not os.path.isdir(it)]):
            raise Refusal("input_count", f"the folder {path} holds no files")
        paths += files
    return paths


@dataclass(frozen=True)
class SampleReader:
    dtypes: Mapping[str, str]  # by input
    shapes: Mapping[str, Axes | None]
    pixels: str | None

    def __post_init__(self) -> None:
        if self.pixels not in (None, *_images.CONVENTIONS):
            message = f"--pixels is one of {', '.join(_images.CONVENTIONS)}"
            raise Refusal("invalid_argument", message)

    @property
    def _batch(self) -> int | None:
        """The fewest items that the model takes at once, or None if it has no axis of items."""
        leading = [shape[0] if shape and len(shape) > 1 else None for shape in self.shapes.values()]
        if None in leading:
            return None
        sized = {
            it if isinstance(it, int) else it[0] for it in leading if isinstance(it, int | range)
        }
        return max(*sized, 1) if len(sized) == 1 else None if sized else 1

    def _picture(self, path: Path, data: bytes) -> Sample:
        if len(self.shapes) != 1:
            message = f"{path} is one picture, and the model's inputs are {list(self.shapes)}"
            raise Refusal("input_count", message)
        ((name, shape),) = self.shapes.items()
        sizes = [it[-1] if isinstance(it, range) else it for it in shape or [""]]
        if self._batch and len(sizes) > 2:
            sizes[0] = 1
        if not all(isinstance(size, int) for size in sizes):
            message = (
                f'input "{name}" is {list(shape or ())}; give its size for {path} with --shape'
            )
            raise Refusal("shape_mismatch", message)
        is_float = self.dtypes[name] == "float32"
        if is_float and self.pixels is None:
            choices = ", ".join(_images.CONVENTIONS)
            message = f"{path} is a picture; say with --pixels what the model takes: {choices}"
            raise Refusal("invalid_argument", message)
        dtype, scale = np.dtype(self.dtypes[name]), 1.0 if is_float else None
        port = Port(name, tuple(map(int, sizes)), dtype, (0, 0), scale, 0, None, 0)
        return {name: _images.read_image(data, str(path), port, self.pixels or "raw")[0]}

    def _named(self, path: Path, arrays: Mapping[str, Array]) -> Sample:
        if len(arrays) == len(self.shapes) == 1:
            return dict(zip(self.shapes, arrays.values(), strict=True))
        for name in self.shapes:
            if name not in arrays:
                message = f'{path} holds {list(arrays)}, and none is called "{name}"'
                raise Refusal("input_count", message)
        return {name: arrays[name] for name in self.shapes}

    def _read(self, path: Path) -> Sample:
        data = _files.read_bytes(path)
        if _arrays.is_numpy(path, data):
            return self._named(path, _arrays.read_numpy(data, str(path)))
        if _images.is_picture(path, data, -1):
            return self._picture(path, data)
        if path.suffix.lower() == ".json":
            return self._named(path, _arrays.read_text(path, data))
        raise Refusal("array_malformed", f"{path} is no .npz, .npy, .json or picture")

    def _fitted(self, path: Path, name: str, array: Array) -> Array:
        """With one axis more than the input, along which its samples or its items lie."""
        if (shape := self.shapes[name]) is None:
            return array[None]
        extra = array.ndim - len(shape)
        if extra == 0 and self._batch:
            stack = array[:, None]
        elif extra in (0, 1) or (extra == -1 and self._batch):
            stack = array[(None,) * (1 - extra)]
        else:
            stack = array[None]
        first = 2 if self._batch else 1
        pairs = zip(stack.shape[first:], shape[first - 1 :], strict=False)
        fits = all(
            isinstance(it, str) or (size in it if isinstance(it, range) else size == it)
            for size, it in pairs
        )
        if stack.ndim != len(shape) + 1 or not fits or not stack.size:
            shown = (
                f"{it[0]}..{it[-1]}" if isinstance(it, range) else str(it) or "?" for it in shape
            )
            message = f'{path} holds {list(array.shape)} for input "{name}"'
            raise Refusal("shape_mismatch", f"{message}, and the model takes [{', '.join(shown)}]")
        return stack

    def _parts(self, path: Path) -> Iterator[Sample]:
        """A file's items, or its samples if the model has no axis of items."""
        stacks = {}
        for name, array in self._read(path).items():
            if array.dtype.kind == "f" and np.isnan(array).any():
                at = np.argwhere(np.isnan(array))[0].tolist()
                raise Refusal("field_range", f'{path} has NaN for input "{name}", at {at}')
            stack = self._fitted(path, name, array)
            stacks[name] = stack.reshape(-1, 1, *stack.shape[2:]) if self._batch else stack
        if len(counts := {len(stack) for stack in stacks.values()}) > 1:
            raise Refusal("shape_mismatch", f"the arrays of {path} hold {sorted(counts)} samples")
        for parts in zip(*stacks.values(), strict=True):
            yield dict(zip(stacks, parts, strict=True))

    def samples(self, paths: Iterable[Path]) -> Iterator[Sample]:
        """Items are put in batches, of which the last is filled up with its own."""
        parts = (part for path in paths for part in self._parts(path))
        if (count := self._batch or 1) == 1:
            yield from parts
        while items := list(itertools.islice(parts, count)):
            if len({tuple(it.shape for it in item.values()) for item in items}) > 1:
                message = f"the samples differ in shape, so they make no batches of {count}"
                raise Refusal("shape_mismatch", message)
            items = list(itertools.islice(itertools.cycle(items), count))
            yield {name: np.concatenate([item[name] for item in items]) for name in self.shapes}
