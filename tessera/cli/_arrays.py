"""Arrays in files: reading each kind that the commands take, and writing those they give."""

import io
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tessera import _files
from tessera._arrays import Array
from tessera._native import Refusal
from tessera.cli import _numbers

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".h", ".c")
OUTPUT_SUFFIXES = (".npz", ".npy", ".csv", ".bin", ".raw")


def is_numpy(path: Path, data: bytes) -> bool:
    return path.suffix.lower() in (".npy", ".npz") or data.startswith(b"\x93NUMPY")


def read_numpy(data: bytes, name: str) -> dict[str, Array]:
    """An .npz's arrays by name, or an .npy's under the key ""."""
    if not data.startswith((b"\x93NUMPY", b"PK")):
        raise Refusal("array_malformed", f"{name} does not begin as an .npy or .npz file does")
    try:
        loaded = np.load(io.BytesIO(data), allow_pickle=False)
        arrays = {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except Exception as error:
        raise Refusal("array_malformed", f"{name} cannot be read as arrays: {error}") from None
    return {key: array for key, array in arrays.items() if isinstance(array, np.ndarray)}


class Wanted(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


def read_text(path: Path, data: bytes, wanted: Wanted | None = None) -> dict[str, Array]:
    arrays = _read_text(path, data)
    if wanted and "" in arrays and arrays[""].size == np.prod(wanted.shape):
        arrays[""] = arrays[""].reshape(wanted.shape)
    return arrays


def _read_text(path: Path, data: bytes) -> dict[str, Array]:
    """The numbers of a file with one of TEXT_SUFFIXES."""
    suffix = path.suffix.lower()
    if suffix == ".json":
        return _numbers.read_json(data, str(path))
    reader = _numbers.read_c_array if suffix in (".h", ".c") else _numbers.read_csv
    return {"": reader(data, str(path))}


def fractions(numbers: Array) -> Array:
    """Those that are not whole, NaN among them."""
    if numbers.dtype.kind != "f":
        return np.empty(0)
    found: Array = numbers[numbers != np.floor(numbers)]
    return found


def read_raw(data: bytes, name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Little-endian elements and nothing else."""
    size = int(np.prod(shape)) * dtype.itemsize
    if len(data) != size:
        message = f"{name} has {len(data):,} bytes, but raw {dtype}{list(shape)} has {size:,}"
        raise Refusal("shape_mismatch", message)
    return np.frombuffer(data, dtype.newbyteorder("<")).reshape(shape).astype(dtype)


def write_npz(path: Path, arrays: Iterable[tuple[str, Array]]) -> None:
    """Unlike numpy.savez, it takes any name, and the same arrays give the same bytes."""
    with _files.replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays:
            key = name.encode(errors="backslashreplace").decode()  # a file's name may be no UTF-8
            with archive.open(zipfile.ZipInfo(f"{key}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def write_array(path: Path, array: Array) -> None:
    """As .npy, .csv, or else raw."""
    with _files.replacing(path) as file:
        if path.suffix.lower() == ".npy":
            np.save(file, array, allow_pickle=False)
        elif path.suffix.lower() == ".csv":
            rows = array.reshape(-1, array.shape[-1] if array.ndim and array.size else 1)
            np.savetxt(file, rows, "%.9g" if array.dtype.kind == "f" else "%d", ",")
        else:
            file.write(array.astype(array.dtype.newbyteorder("<")).tobytes())
