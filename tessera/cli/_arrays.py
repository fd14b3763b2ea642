"""Arrays in files: reading each kind that the commands take, and writing those they give."""

import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from tessera import _files, _json, _text
from tessera._arrays import Array
from tessera._native import Refusal
from tessera.cli import _c_arrays, _csv, _numbers
from tessera.cli._numbers import Wanted as Wanted

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".h", ".c")
RAW_SUFFIXES = (".bin", ".raw")
OUTPUT_SUFFIXES = (".npz", ".npy", ".csv", *RAW_SUFFIXES)

# In an archive, the ".." of "../" would lead out of the folder that it is unpacked in.
_ESCAPED_PARENT = "%2E%2E"
_BEFORE_SEPARATOR = r"(?=[/\\])"
_NUMBERS_AS_TEXT = re.compile(rb"[-+]?\d[\d.]*+([\s,;]++[-+]?\d[\d.]*+)++[\s,;]*+")


def is_numpy(path: Path, data: bytes) -> bool:
    archive = re.match(rb"(?s)PK\x03\x04.{26,1000}?\.npy", data) is not None
    return path.suffix.lower() in (".npy", ".npz") or data.startswith(b"\x93NUMPY") or archive


def read_numpy(data: bytes, name: str) -> dict[str, Array]:
    """An .npz's arrays by name, or an .npy's under the key ""."""
    if not data.startswith((b"\x93NUMPY", b"PK")):
        raise Refusal("array_malformed", f"{name} does not begin as an .npy or .npz file does")
    try:
        file = io.BytesIO(data)
        loaded = np.load(file, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            if file.read(6) == b"\x93NUMPY":
                raise ValueError("several were saved one after another; stack them")
            return {"": loaded}
        arrays = dict(loaded)
        if len(arrays) < len(loaded.files):
            raise ValueError(f"it holds {Counter(loaded.files).most_common(1)[0][0]!r} twice")
    except Exception as error:
        raise Refusal("array_malformed", f"{name} cannot be read as arrays: {error}") from None
    return {
        re.sub(rf"{_ESCAPED_PARENT}{_BEFORE_SEPARATOR}", "..", key): array
        for key, array in arrays.items()
        if isinstance(array, np.ndarray)
    }


def read_text(path: Path, data: bytes, wanted: Wanted | None = None) -> dict[str, Array]:
    """The numbers of a file with one of TEXT_SUFFIXES.

    A JSON object's come by name, as they are nested. Any other's come under the key "", as wanted.
    """
    name, suffix = str(path), path.suffix.lower()
    text = _text.decode(data, name)
    if wanted and wanted.real and (bits := re.search(r"\b0[xX][\da-fA-F]{8}\b", text)):
        _text.note(f"{name}: {bits[0]} is read as an integer, not as the bits of a float")
    if suffix != ".json":
        reader = _c_arrays if suffix in (".h", ".c") else _csv
        return {"": reader.read(text, name, wanted)}
    value = _json.parse(text, name, "text_malformed")
    if isinstance(value, dict):
        return {key: _numbers.array(member, f"{name} {key}") for key, member in value.items()}
    array = _numbers.array(value, name)
    return {"": _numbers.shaped(array, wanted, name) if wanted else array}


def fractions(numbers: Array) -> Array:
    """Those that are not whole, NaN among them."""
    if numbers.dtype.kind != "f":
        return np.empty(0)
    found: Array = numbers[numbers != np.floor(numbers)]
    return found


def read_raw(data: bytes, name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Little-endian elements and nothing else."""
    size = int(np.prod(shape)) * dtype.itemsize
    doubt = ""
    if _NUMBERS_AS_TEXT.fullmatch(data):
        doubt = "; it looks like text, which is read as such from a .csv or a .txt"
    if len(data) != size:
        message = f"{name} has {len(data):,} bytes, but raw {dtype}{list(shape)} has {size:,}"
        raise Refusal("shape_mismatch", message + doubt)
    if doubt and not name.lower().endswith(RAW_SUFFIXES):
        _text.note(f"{name} is read as raw bytes{doubt}")
    return np.frombuffer(data, dtype.newbyteorder("<")).reshape(shape).astype(dtype)


def write_npz(path: Path, arrays: Iterable[tuple[str, Array]]) -> None:
    """Unlike numpy.savez, it takes any name, and the same arrays give the same bytes."""
    with _files.replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        taken = set()
        for name, array in arrays:
            key = name.encode(errors="backslashreplace").decode()  # a file's name may be no UTF-8
            key = re.sub(rf"\.\.{_BEFORE_SEPARATOR}", _ESCAPED_PARENT, key)
            if key in taken:
                raise Refusal("invalid_argument", f'{path} would hold "{key}" twice')
            taken.add(key)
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
