"""`tessera embed`: an encoder's vector for each text."""

import hashlib
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from tessera import _json, _text, text
from tessera._arrays import Array
from tessera._native import Refusal
from tessera.cli import _arrays, _checkpoints, _common

app = _common.new_app()


def _from_header(whole: str, name: str, column: str | None) -> list[tuple[int, list[str]]]:
    """The rows from the first that has the column. It tells the delimiter, since prose has many."""
    for delimiter in ",;\t|":
        rows = _text.table(whole, name, delimiter)[0]
        for at, (_, cells) in enumerate(rows):
            if column in cells:
                return rows[at:]
    first = whole.lstrip().partition("\n")[0]
    message = f"{name} is a table, so --column must name one of its columns: {first:.200}"
    raise Refusal("invalid_argument", message)


def _cells(whole: str, name: str, column: str | None) -> Iterator[str]:
    (_, titles), *rows = _from_header(whole, name, column)
    at = titles.index(column or "")
    for line, cells in rows:
        if not any(cells) and not len(cells) == len(titles) == 1:
            continue
        if len(cells) <= at or any(cells[len(titles) :]):
            message = f"{name}:{line} has {len(cells)} cells, and the header {len(titles)}"
            raise Refusal("text_malformed", message)
        yield cells[at]


def _members(values: Any, name: str, column: str | None) -> Iterator[str]:
    if not isinstance(values, list):
        raise Refusal("text_malformed", f"{name} is not a list of texts")
    for place, value in enumerate(values, 1):
        member = value.get(column) if isinstance(value, dict) else value
        if not isinstance(member, str):
            message = f"{name}: item {place} is no text, nor an object with one at its --column"
            raise Refusal("text_malformed", message)
        yield member


def _texts_in(path: Path, column: str | None) -> list[str]:
    whole, name, suffix = _checkpoints.read_text(path), str(path), path.suffix.lower()
    lines = whole.rstrip("\n").split("\n") if whole.strip("\n") else []
    if suffix == ".json":
        return list(_members(_json.parse(whole, name, "text_malformed"), name, column))
    if suffix in (".jsonl", ".ndjson"):
        numbered = ((f"{name}:{at}", line) for at, line in enumerate(lines, 1) if line.strip())
        values = [_json.parse(line, place, "text_malformed") for place, line in numbered]
        return list(_members(values, name, column))
    return list(_cells(whole, name, column)) if column or suffix in (".csv", ".tsv") else lines


def _counted(texts: list[str], progress: Callable[[int, int], None]) -> Iterator[str]:
    for done, one in enumerate(texts):
        progress(done, len(texts))
        yield one


def _report(encoder: text.Encoder, vectors: Array, output: Path | None, as_json: bool) -> None:
    digest = hashlib.sha256(vectors.astype("<f4").tobytes()).hexdigest()
    if as_json:
        facts = {"digest": encoder.digest, "kernels": encoder.kernels, "shape": [*vectors.shape]}
        result = {"output": str(output)} if output else {"embeddings": vectors.tolist()}
        _common.print_json(facts | {"sha256": digest} | result)
    elif output:
        _common.say(f"{output}: float32{[*vectors.shape]} sha256 {digest[:16]}")
    else:
        np.savetxt(sys.stdout, vectors, "%.9g", ",")


@app.command()
def embed(
    source: _checkpoints.Source,
    texts: Annotated[list[str] | None, typer.Argument(metavar="TEXT...")] = None,
    files: Annotated[
        list[Path] | None,
        typer.Option(
            "-f", "--file", help="A text on each line; CSV, JSON or JSONL; - for stdin. Repeatable."
        ),
    ] = None,
    column: Annotated[str | None, typer.Option(help="The column or key with the texts.")] = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="An .npy, .npz, .csv or .bin file.")
    ] = None,
    prompt: Annotated[str | None, typer.Option(help="Put this before each text.")] = None,
    prompt_name: Annotated[str | None, typer.Option(help="Or one of the model's prompts.")] = None,
    batch_size: Annotated[int, typer.Option(help="It changes only the speed.")] = 32,
    threads: _common.Threads = None,
    kernels: _common.Kernels = "auto",
    digest: _common.Digest = None,
    encoding: _common.Encoding = None,
    as_json: _common.Json = False,
) -> None:
    """Give each text its vector, one on each row."""
    if not texts and not files:
        raise Refusal("invalid_argument", "give some TEXT, or a --file")
    if output and output.suffix.lower() not in _arrays.OUTPUT_SUFFIXES:
        raise Refusal("invalid_argument", f"-o must end in {', '.join(_arrays.OUTPUT_SUFFIXES)}")
    _checkpoints.check_output(output, [Path(source), *(files or [])])
    for name in filter(os.path.isfile, texts or []):
        _text.note(f"{name} is taken as a text; --file reads the file of that name")
    given = [*(texts or []), *(it for path in files or [] for it in _texts_in(path, column))]
    if not given:
        raise Refusal("input_count", f"there is no text in {', '.join(map(str, files or []))}")
    if blank := sum(not one.strip() for one in given):
        _text.note(f"{blank:,} of the {len(given):,} texts are blank, and each has its row")
    encoder = _checkpoints.load(source, threads=threads, kernels=kernels, digest=digest)
    if not isinstance(encoder, text.Encoder):
        raise Refusal("wrong_kind", f"{source} is a language model; `tessera generate` runs it")
    with _checkpoints.progress_bar("embedding") as progress:
        counted = _counted(given, progress)
        vectors = encoder.embed(counted, batch_size, prompt=prompt, prompt_name=prompt_name)
    if output and output.suffix.lower() == ".npz":
        _arrays.write_npz(output, [("embeddings", vectors)])
    elif output:
        _arrays.write_array(output, vectors)
    _report(encoder, vectors, output, as_json)
