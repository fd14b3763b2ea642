"""A folder with one file for each tensor: what `run --dump` writes and `diff --against` reads."""

import hashlib
import json
import os
import re
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from tessera import _files
from tessera._arrays import Array, dtype_range
from tessera._native import Refusal
from tessera.cli import _arrays, _numbers
from tessera.ops import Model, Node

FORMATS = {"npy": ".npy", "c": ".h", "raw": ".bin", "csv": ".csv"}
INDEX = "index.json"
# Gives, by a tensor's name, the known ways in which the device leaves it. It takes a conversion.
Departures = Callable[[], Mapping[str, Sequence[str]]]
_LONGEST_STEM = 160


def layers(model: Model) -> list[Node]:
    """The source model's tensors; of a graph built by hand, every one."""
    by_hand = model.lowering == "graph/1"
    return [node for node in model.nodes if node.op != "constant" and (node.named or by_hand)]


def stems(names: Iterable[str]) -> dict[str, str]:
    """A file name for each name, safe on any file system and distinct whatever its case."""
    result, taken = {}, {INDEX.removesuffix(".json")}
    for name in names:
        stem = re.sub(r"^[.-]|[^A-Za-z0-9_.-]", "_", name)
        if not 0 < len(stem) <= _LONGEST_STEM or _identifier(stem).lower() in taken:
            mark = hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:8]
            stem = f"{stem[:_LONGEST_STEM]}_{mark}"
        taken.add(_identifier(stem).lower())
        result[name] = stem
    return result


def _identifier(stem: str) -> str:
    return re.sub(r"\W", "_", stem)


def _c_source(stem: str, name: str, array: Array) -> str:
    """The name stands in a comment only as escaped ASCII with no character that could end it."""
    label = re.sub(r"[*?]", lambda found: f"\\u{ord(found[0]):04x}", json.dumps(name))
    ctype = "uint8_t" if array.dtype == bool else f"{array.dtype}_t"
    words = ", ".join(map(str, array.astype(np.int64).ravel().tolist() or [0]))
    body = textwrap.fill(words.replace(str(-(2**63)), "INT64_MIN"), 96, break_on_hyphens=False)
    return (
        f"/* {label}, shape {list(array.shape)} */\n#include <stdint.h>\n\n"
        f"static const {ctype} tensor_{_identifier(stem)}[{array.size or 1}] = {{\n"
        f"{textwrap.indent(body, '    ')}\n}};\n"
    )


def write(folder: Path, model: Model, trace: Mapping[str, Array], form: str) -> int:
    """Writes each layer's tensor and the index, all or none, and gives the count of tensors."""
    index = []
    with _files.together():
        _files.make_folder(folder)
        for name, stem in stems(node.name for node in layers(model)).items():
            array, path = trace[name], folder / (stem + FORMATS[form])
            if form == "c":
                _files.write_bytes(path, _c_source(stem, name, array).encode())
            else:
                _arrays.write_array(path, array)
            described = {"dtype": str(array.dtype), "shape": array.shape}
            index.append({"name": name, "file": path.name, **described})
        listing = json.dumps({"digest": model.digest, "tensors": index}, indent=2)
        _files.write_bytes(folder / INDEX, listing.encode() + b"\n")
    return len(index)


def _check_values(path: Path, node: Node, array: Array) -> None:
    """What the tensor's type cannot hold is a fault of the dump, and no divergence."""
    way_out = f'dump "{node.name}" as {node.dtype}'
    if array.dtype.kind not in "biuf" or np.isinf(array).any() or _arrays.fractions(array).size:
        raise Refusal("dtype_mismatch", f"{path} holds {array.dtype} that is not whole; {way_out}")
    low, high = dtype_range(node.dtype.name)
    for end in (array.min(), array.max()):
        if not low <= int(end) <= high:
            message = f"{path} holds {end}, which is no {node.dtype}; {way_out}, or in hexadecimal"
            raise Refusal("field_range", message)


def _read_tensor(path: Path, node: Node) -> Array:
    data, name = _files.read_bytes(path), str(path)
    wanted = _numbers.Wanted(node.shape, node.dtype, f'"{node.name}"')
    if not wanted.count:  # neither C nor CSV can spell an empty tensor
        return np.empty(node.shape, node.dtype)
    if _arrays.is_numpy(path, data):
        arrays = _arrays.read_numpy(data, name)
    elif path.suffix.lower() in _arrays.TEXT_SUFFIXES:
        arrays = _arrays.read_text(path, data, wanted)
    else:
        return _arrays.read_raw(data, name, node.shape, node.dtype)
    if len(arrays) != 1:
        message = f'{path} holds {len(arrays)} arrays, but "{node.name}" is one'
        raise Refusal("shape_mismatch", message)
    array = _numbers.shaped(next(iter(arrays.values())), wanted, name)
    _check_values(path, node, array)
    return array


def _read_or_explain(path: Path, node: Node, departures: Departures) -> Array:
    try:
        return _read_tensor(path, node)
    except Refusal as refusal:
        if refusal.code != "shape_mismatch" or not (known := departures().get(node.name)):
            raise
        message = f"{refusal.message}; a known difference: {'; '.join(known)}"
        raise Refusal(refusal.code, message) from None


def read(
    folder: Path, model: Model, departures: Departures = dict
) -> tuple[dict[str, Array], list[str]]:
    """The folder's tensors by name, and the files that match none."""
    if not os.path.isdir(folder):
        raise Refusal("file_unreadable", f"{folder} is not a folder of dumps, nor litert")
    nodes = {node.name: node for node in layers(model)}
    known = {stem: name for name, stem in stems(nodes).items()} | {name: name for name in nodes}
    tensors, strays = {}, []
    for path in sorted(path for path in folder.rglob("*") if path.is_file()):
        relative = path.relative_to(folder)
        name = known.get(str(relative.with_suffix(""))) or known.get(str(relative))
        if name in tensors:
            raise Refusal("invalid_argument", f'{folder} holds "{name}" twice; keep one file')
        if name is not None:
            tensors[name] = _read_or_explain(path, nodes[name], departures)
        elif path.name != INDEX and not path.name.startswith("."):
            strays.append(str(relative))
    return tensors, strays
