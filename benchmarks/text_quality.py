"""Measures converted checkpoints against transformers in float32, beside llama.cpp's Q8_0.

    python -m benchmarks.text_quality [MODEL ...] [--prose FILE] [--code FILE] [--tokens N] ...

A model is a name on the hub or a folder. The exit status is 1 if a target is missed.
"""

import heapq
import string
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
import transformers
import typer
from huggingface_hub import snapshot_download

from benchmarks import _gguf
from tessera import text

ROOT = Path(__file__).resolve().parent.parent
MODELS = (
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "openai-community/gpt2",
    "sentence-transformers/all-MiniLM-L6-v2",
)
MOST_KL, LEAST_COSINE = 0.02, 0.999  # the first holds where there is no Q8_0 to compare with
# The mean of a few tokens that say nothing is short, so the same noise turns it further.
SCRAPS = [
    "",
    "a",
    "Thank you.",
    "Never mind.",
    "Why?",
    "...",
    "Größe 日本語 😀",
    *string.punctuation,
]

Floats = np.ndarray[Any, np.dtype[np.float32]]
Logits = Callable[[list[int]], Floats]


def divergences(wanted: Floats, got: Floats) -> Floats:
    """KL at each position, in nats."""
    rows = []
    for ours, theirs in zip(got, wanted, strict=True):
        p, q = (torch.tensor(row, dtype=torch.float64).log_softmax(0) for row in (theirs, ours))
        rows.append(float((p.exp() * (p - q)).sum()))
    return np.array(rows, np.float32)


def q8_logits(folder: Path, scratch: Path, context: int) -> Logits:
    import llama_cpp

    _gguf.write(folder, scratch / "q8_0.gguf")
    llama = llama_cpp.Llama(
        str(scratch / "q8_0.gguf"),
        n_ctx=context,
        n_threads=torch.get_num_threads(),
        n_threads_batch=torch.get_num_threads(),
        logits_all=True,
        verbose=False,
    )

    def logits(ids: list[int]) -> Floats:
        llama.reset()
        llama.eval(ids)
        return np.asarray(llama.scores[: len(ids)])

    return logits


def decoder_rows(
    lm: text.LanguageModel, folder: Path, texts: dict[str, str], lengths: list[int], scratch: Path
) -> Iterator[tuple[str, bool]]:
    """A text's first tokens do not see the later ones, so one run serves every length."""
    reference = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    most = min(max(lengths), lm.context)
    peer = q8_logits(folder, scratch, most) if reference.config.model_type == "llama" else None
    for kind, words in texts.items():
        ids = lm.tokenize(words)[:most]
        wanted = reference(torch.tensor([ids])).logits[0].numpy()
        ours = divergences(wanted, lm.logits(ids))
        theirs = divergences(wanted, peer(ids)) if peer else None
        for length in sorted({min(it, len(ids)) for it in lengths}):
            kl = ours[:length].mean()
            target = MOST_KL if theirs is None else theirs[:length].mean()
            beside = "" if theirs is None else f"{target:.5f}"
            yield f"{kind} | {length:,} | {kl:.5f} | {beside} |", bool(kl <= target)


def encoder_rows(
    encoder: text.Encoder, folder: Path, texts: dict[str, str]
) -> Iterator[tuple[str, bool]]:
    from sentence_transformers import SentenceTransformer

    reference = SentenceTransformer(str(folder), model_kwargs={"dtype": torch.float32})
    samples = {"scraps": SCRAPS}
    for kind, words in texts.items():
        lines = [line.strip() for line in words.splitlines() if line.strip()]
        samples[kind] = [*lines[:30], "\n".join(lines[30:40]), words]
    for kind, sample in samples.items():
        pair = encoder.embed(sample), reference.encode(sample, batch_size=1)
        ours, theirs = (torch.tensor(side, dtype=torch.float64) for side in pair)
        least = float(torch.cosine_similarity(ours, theirs).min())
        yield f"{kind} | {len(sample)} texts | | | {least:.5f}", least >= LEAST_COSINE


def main(
    models: Annotated[list[str] | None, typer.Argument()] = None,
    prose: Path = ROOT / "LICENSE",
    code: Path = Path(heapq.__file__),
    tokens: Annotated[list[int] | None, typer.Option(help="200 and 2,000 by default")] = None,
) -> None:
    torch.set_grad_enabled(False)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    texts = {"prose": prose.read_text("utf-8"), "code": code.read_text("utf-8")}
    print("| Model | Text | Tokens | Mean KL | Q8_0's | Least cosine |\n|---|---|---|---|---|---|")
    missed = False
    for name in models or MODELS:
        patterns = ["*.json", "*.txt", "*model*.safetensors"]
        folder = Path(
            name if Path(name).is_dir() else snapshot_download(name, allow_patterns=patterns)
        )
        model = text.load(folder, torch.get_num_threads())
        with tempfile.TemporaryDirectory() as scratch:
            if isinstance(model, text.Encoder):
                rows = encoder_rows(model, folder, texts)
            else:
                rows = decoder_rows(model, folder, texts, tokens or [200, 2000], Path(scratch))
            for row, is_met in rows:
                print(f"| {name} | {row} |{'' if is_met else ' MISSED'}", flush=True)
                missed |= not is_met
    raise typer.Exit(int(missed))


if __name__ == "__main__":
    typer.run(main)
