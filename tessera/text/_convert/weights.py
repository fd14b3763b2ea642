"""The tensors of a checkpoint, in one safetensors file or in shards, read one at a time."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._extras import require
from tessera._native import Refusal
from tessera.text import _folder
from tessera.text._convert.config import Config
from tessera.text._folder import INDEX, WEIGHTS, malformed

# Each type that is read, with the bits of its exponent. They are all set in NaN and infinity.
_EXPONENTS = {"F32": 0x7F800000, "F16": 0x7C00, "BF16": 0x7F80}
_PICKLES = ("*.bin", "*.bin.index.json", "*.pt", "*.pth", "*.ckpt", "*.pkl")
_OLD_ENDINGS = {"LayerNorm.gamma": "LayerNorm.weight", "LayerNorm.beta": "LayerNorm.bias"}
# Constants of the code, which older versions of transformers saved among the weights.
_BUFFERS = (".attn.bias", ".attn.masked_bias", ".inv_freq", ".position_ids", ".token_type_ids")
_RUN = 1 << 18  # elements that are checked at once


def _no_pickles(path: Path) -> Refusal:
    advice = "save the model with safetensors"
    return Refusal("unsupported_setting", f"{path}: pickled weights are never opened; {advice}")


def _files(folder: Path) -> dict[Path, list[str]]:
    """Each file of weights, and the tensors that an index promises in it."""
    if (folder / WEIGHTS).exists():
        return {folder / WEIGHTS: []}
    if not (folder / INDEX).exists():
        if pickles := sorted(path for pattern in _PICKLES for path in folder.glob(pattern)):
            raise _no_pickles(pickles[0])
        raise malformed(folder, f"it has neither {WEIGHTS} nor {INDEX}")
    index = Config.read(folder / INDEX)
    files: dict[Path, list[str]] = {}
    for name, file in index.get("weight_map", dict[str, str]).items():
        path = folder / _folder.inner(file, index.path)
        if path.suffix != ".safetensors":
            raise _no_pickles(path)
        files.setdefault(path, []).append(name)
    return files


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except require("safetensors", "text").SafetensorError as error:
        raise malformed(path, f"it is damaged or cut short: {error}") from None
    except OSError as error:
        raise Refusal("file_unreadable", f"{path}: {error.strerror or error}") from None


class Weights:
    """A tensor is known by its name without `prefix`, which a model with a head puts before it."""

    def __init__(self, folder: Path, stack: contextlib.ExitStack, prefix: str = "") -> None:
        require("ml_dtypes", "text")  # which teaches numpy bfloat16
        self._folder = folder
        self._places: dict[str, tuple[Path, Any, str]] = {}
        self._taken: set[str] = set()
        for path, promised in _files(folder).items():
            if not path.is_file():
                raise malformed(path, "the file is missing")
            with _reading(path):
                # Mapped pages would count as the process's memory until the end.
                opened = require("safetensors", "text").safe_open(path, "numpy", backend="pread")
            file = stack.enter_context(opened)
            held = file.keys()
            if absent := set(promised).difference(held):
                raise malformed(path, f"it lacks {min(absent)}, which {INDEX} places there")
            for name in held:
                self._add(name.removeprefix(prefix), (path, file, name))

    def _add(self, name: str, place: tuple[Path, Any, str]) -> None:
        for old, new in _OLD_ENDINGS.items():
            if name.endswith(old):
                name = name.removesuffix(old) + new
        if name in self._places:
            raise malformed(place[0], f"the tensor {name} is in the checkpoint twice")
        self._places[name] = place

    def __contains__(self, name: str) -> bool:
        return name in self._places

    def later(self, name: str, *shape: int) -> Callable[[], Array]:
        """Checks a tensor's shape and type, and gives what reads it in its own type of float."""
        if name not in self:
            raise malformed(self._folder, f"the tensor {name} is missing")
        path, file, stored = self._places[name]
        header = file.get_slice(stored)
        found, kind = list(header.get_shape()), header.get_dtype()
        if kind not in _EXPONENTS:
            message = f"{path}: {stored} is {kind}; float32, float16 and bfloat16 are implemented"
            raise Refusal("unsupported_setting", message)
        if found != list(shape):
            problem = f"{stored} has the shape {found}, but config.json implies {list(shape)}"
            raise malformed(path, problem)
        self._taken.add(name)
        return lambda: self._read(name, _EXPONENTS[kind])

    def now(self, name: str, *shape: int) -> Array:
        """A small tensor, in float64."""
        return self.later(name, *shape)().astype(np.float64)

    def _read(self, name: str, exponent: int) -> Array:
        path, file, stored = self._places[name]
        with _reading(path):
            array: Array = file.get_tensor(stored)
        bits = array.reshape(-1).view(f"u{array.itemsize}")
        for start in range(0, bits.size, _RUN):
            if (bits[start : start + _RUN] & exponent).max() == exponent:
                raise malformed(path, f"{stored} holds NaN or infinity")
        return array

    def refuse_strays(self, *modules: str) -> None:
        """A tensor that nothing reads, in a module that is used, stands for an unknown setting."""
        starts = tuple(f"{module}." for module in modules)
        for name in sorted(self._places.keys() - self._taken):
            if name.startswith(starts) and not name.endswith(_BUFFERS):
                path, _, stored = self._places[name]
                message = f"{path}: {stored} has no place in the model that config.json describes"
                raise Refusal("unsupported_setting", message)
