"""`tessera generate`: a language model's text."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from tessera import _files, _json, text
from tessera._native import Refusal
from tessera.cli import _checkpoints, _common

app = _common.new_app()


def _prompt(words: str | None, file: Path | None, chat: bool, system: str | None) -> Any:
    if (words is None) == (file is None):
        raise Refusal("invalid_argument", "give either a PROMPT or a --file")
    opening = [] if system is None else [{"role": "system", "content": system}]
    if file:
        words = _checkpoints.read_text(file).removesuffix("\n")
        if file.suffix.lower() == ".json":
            messages = _json.parse(words, str(file), "text_malformed")
            if not isinstance(messages, list) or not all(isinstance(it, dict) for it in messages):
                raise Refusal("text_malformed", f"{file} is not a list of a chat's messages")
            return [*opening, *messages]
    return [*opening, {"role": "user", "content": words}] if chat or opening else words


def _show(pieces: Iterator[str]) -> None:
    """A terminal gets no control character that could drive it. A pipe gets the very text."""
    is_terminal = sys.stdout.isatty()
    for piece in pieces:
        shown = "\t".join(map(_common.printable, piece.split("\t"))) if is_terminal else piece
        print(shown, end="", flush=True)
    print()


@app.command()
def generate(
    source: _checkpoints.Source,
    prompt: Annotated[
        str | None, typer.Argument(metavar="PROMPT", help="The text to go on from.")
    ] = None,
    file: Annotated[
        Path | None,
        typer.Option("-f", "--file", help="The prompt; a chat's messages as .json; - for stdin."),
    ] = None,
    chat: Annotated[bool, typer.Option("--chat", help="Reply to the prompt as a chat.")] = False,
    system: Annotated[str | None, typer.Option(help="A chat's system message.")] = None,
    max_tokens: Annotated[int, typer.Option(help="The most tokens to add.")] = 64,
    temperature: Annotated[float, typer.Option(help="0 takes the likeliest token.")] = 0,
    top_k: Annotated[int | None, typer.Option(help="Draw from so many tokens at most.")] = None,
    top_p: Annotated[float, typer.Option(help="Draw from this much of the probability.")] = 1,
    seed: Annotated[int, typer.Option(help="The same seed gives the same text.")] = 0,
    stop: Annotated[list[str] | None, typer.Option(help="End before this. Repeatable.")] = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="Write the text here, as UTF-8.")
    ] = None,
    context: _checkpoints.Context = None,
    threads: _common.Threads = None,
    kernels: _common.Kernels = "auto",
    digest: _common.Digest = None,
    encoding: _common.Encoding = None,
    as_json: _common.Json = False,
) -> None:
    """Write text with a language model."""
    given = _prompt(prompt, file, chat, system)
    _checkpoints.check_output(output, [Path(source), *filter(None, [file])])
    lm = _checkpoints.load(source, threads=threads, kernels=kernels, digest=digest, context=context)
    if not isinstance(lm, text.LanguageModel):
        raise Refusal("wrong_kind", f"{source} is an encoder; `tessera embed` runs it")
    ids = lm.prompt_ids(given)
    pieces = lm.stream(ids, max_tokens, temperature, seed, top_k=top_k, top_p=top_p, stop=stop)
    if not output and not as_json:
        _show(pieces)
        return
    written = ""
    with _checkpoints.progress_bar("generating") as progress:
        for done, piece in enumerate(pieces, 1):
            written += piece
            progress(done, max_tokens)
    if output:
        _files.write_bytes(output, written.encode())
    if as_json:
        facts = {"digest": lm.digest, "kernels": lm.kernels, "prompt_tokens": len(ids)}
        _common.print_json(facts | {"text": written})
    else:
        _common.say(f"{output}: {len(written):,} characters")
