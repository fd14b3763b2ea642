"""Which files of a checkpoint matter, and its small ones read as typed values."""

from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

import msgspec

from tessera import _files, _json
from tessera._native import Refusal

_Value = TypeVar("_Value")
_MOST_BYTES = 1 << 28  # of a JSON or text file

MODULES, WEIGHTS, INDEX = "modules.json", "model.safetensors", "model.safetensors.index.json"
# sentence-transformers takes the first of these that is there.
SENTENCE_CONFIGS = tuple(
    f"sentence_{name}_config.json"
    for name in ("bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet")
)
_DESCRIPTIONS = (
    *("config.json", "generation_config.json", "config_sentence_transformers.json"),
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *("vocab.txt", "vocab.json", "merges.txt", "chat_template.jinja"),
    *(MODULES, INDEX, *SENTENCE_CONFIGS),
)


class _Module(msgspec.Struct):
    type: str
    path: str = ""


class _Index(msgspec.Struct):
    weight_map: dict[str, str] = {}


def malformed(path: Path, problem: object) -> Refusal:
    return Refusal("checkpoint_malformed", f"{path}: {problem}")


def read_text(path: Path) -> str:
    try:
        return _files.read_bytes(path, _MOST_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise malformed(path, f"byte {error.start:,} is not UTF-8") from None


def typed(value: object, kind: type[_Value], path: Path) -> _Value:
    """Part of the file at `path`."""
    try:
        return msgspec.convert(value, kind)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise malformed(path, error) from None


def read_json(path: Path, kind: type[_Value], absent: Any) -> _Value:
    """`absent` stands in for the contents of a file that is not there."""
    if not path.is_symlink() and not path.exists():
        return typed(absent, kind, path)
    return typed(_json.parse(read_text(path), str(path), "checkpoint_malformed"), kind, path)


def inner(name: str, named_in: Path) -> PurePosixPath:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not name.isprintable():
        raise malformed(named_in, f"{name!r} is not a path within the checkpoint")
    return path


def modules(folder: Path) -> list[tuple[str, PurePosixPath]]:
    """The class and the relative folder of each module of sentence-transformers."""
    listed = read_json(folder / MODULES, list[_Module], [])
    return [(it.type.rpartition(".")[2], inner(it.path, folder / MODULES)) for it in listed]


def module_folder(folder: Path, kind: str) -> Path | None:
    return next((folder / path for name, path in modules(folder) if name == kind), None)


def _places(folder: Path) -> list[PurePosixPath]:
    return sorted({PurePosixPath(), *(path for _, path in modules(folder))})


def descriptions(folder: Path | None) -> list[str]:
    """The relative names of the small files that converting may read. None gives the root's."""
    places = _places(folder) if folder else [PurePosixPath()]
    return [str(place / name) for place in places for name in _DESCRIPTIONS]


def weights(folder: Path) -> list[str]:
    """Likewise of the weights. An index may name pickles, which are left out."""
    names = set()
    for place in _places(folder):
        index = folder / place / INDEX
        shards = {WEIGHTS, *read_json(index, _Index, {}).weight_map.values()}
        names |= {str(place / inner(it, index)) for it in shards if it.endswith(".safetensors")}
    return sorted(names)
