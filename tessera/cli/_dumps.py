"""A folder with one file for each tensor: what `run --dump` writes and `diff --against` reads."""

import hashlib
import json
import os
import re
import textwrap
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from tessera import _files
from tessera._arrays import Array
from tessera._native import Refusal
from tessera.cli import _arrays
from tessera.ops import Model, Node

FORMATS = {"npy": ".npy", "c": ".h", "raw": ".bin", "csv": ".csv"}
INDEX = "index.json"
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


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Refusal("file_unwritable", f"{folder}: {error.strerror}") from None


def files(folder: Path, model: Model, form: str) -> dict[str, Path]:
    """Where `write` puts each tensor."""
    named = stems(node.name for node in layers(model))
    return {name: folder / (stem + FORMATS[form]) for name, stem in named.items()}


def write(folder: Path, model: Model, trace: Mapping[str, Array], form: str) -> int:
    """Writes each layer's tensor and then the index, and gives their count."""
    make_folder(folder)
    index = []
    for name, path in files(folder, model, form).items():
        array = trace[name]
        if form == "c":
            _files.write_bytes(path, _c_source(path.stem, name, array).encode())
        else:
            _arrays.write_array(path, array)
        described = {"dtype": str(array.dtype), "shape": array.shape}
        index.append({"name": name, "file": path.name, **described})
    listing = json.dumps({"digest": model.digest, "tensors": index}, indent=2)
    _files.write_bytes(folder / INDEX, listing.encode() + b"\n")
    return len(index)


def _read_tensor(path: Path, node: Node) -> Array:
    data = _files.read_bytes(path)
    if _arrays.is_numpy(path, data):
        arrays = _arrays.read_numpy(data, str(path))
    elif path.suffix.lower() in _arrays.TEXT_SUFFIXES:
        arrays = _arrays.read_text(path, data)
    else:
        return _arrays.read_raw(data, str(path), node.shape, node.dtype)
    size = int(np.prod(node.shape))
    if len(arrays) != 1 or (size and next(iter(arrays.values())).size != size):
        found = " and ".join(str(list(array.shape)) for array in arrays.values()) or "nothing"
        message = f'{path} holds {found}, but "{node.name}" has shape {list(node.shape)}'
        raise Refusal("shape_mismatch", message)
    (array,) = arrays.values()
    if array.dtype.kind not in "biuf" or np.isinf(array).any() or _arrays.fractions(array).size:
        message = (
            f'{path} holds {array.dtype} that is not whole; dump "{node.name}" as {node.dtype}'
        )
        raise Refusal("dtype_mismatch", message)
    return array.ravel()[:size].reshape(node.shape)


def read(folder: Path, model: Model) -> tuple[dict[str, Array], list[str]]:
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
            tensors[name] = _read_tensor(path, nodes[name])
        elif path.name != INDEX and not path.name.startswith("."):
            strays.append(str(relative))
    return tensors, strays
