"""Times SmolLM2 beside llama.cpp's Q8_0, and MiniLM beside ONNX Runtime and OpenVINO.

    python -m benchmarks.text [prompt] [generate] [embed] [load] [tenfold] [--threads N] ...

The models come from the hub. `tenfold` writes 4 GB in a temporary folder, and runs only if named.
"""

import enum
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from huggingface_hub import hf_hub_download, snapshot_download

from benchmarks import _text_footprint
from benchmarks._peers import load_peer
from benchmarks._timing import hardware, interleaved
from tessera import text

DECODER = "HuggingFaceTB/SmolLM2-135M-Instruct"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
INT8_ENCODER = ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
FLOAT_ENCODER = ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
PROMPT_TOKENS, NEW_TOKENS, TEXT_TOKENS = 256, 64, (16, 64, 256)
# Each side warms up for a quarter of this, which outlasts the spinning of the last side's workers.
SLICE_SECONDS = 0.25
PROSE = (Path(__file__).resolve().parent.parent / "LICENSE").read_text()


class Part(enum.StrEnum):
    prompt = enum.auto()
    generate = enum.auto()
    embed = enum.auto()
    load = enum.auto()
    tenfold = enum.auto()


class LlamaCpp:
    """llama-cpp-python with its defaults, but for the threads."""

    def __init__(self, path: Path, threads: int) -> None:
        import llama_cpp

        self._llama = llama_cpp.Llama(
            str(path), n_ctx=512, n_threads=threads, n_threads_batch=threads, verbose=False
        )
        self._last_logits = partial(llama_cpp.llama_get_logits_ith, self._llama.ctx, -1)

    def generate(self, ids: list[int], count: int) -> list[int]:
        self._llama.reset()
        tokens: list[int] = []
        for _ in range(count):
            self._llama.eval(tokens[-1:] or ids)
            logits = np.ctypeslib.as_array(self._last_logits(), (self._llama.n_vocab(),))
            tokens.append(int(logits.argmax()))
        return tokens


def checkpoint() -> Path:
    return Path(snapshot_download(DECODER, allow_patterns=["config.json", "token*", "model.safe*"]))


def time_decoder(lm: object, part: Part, gguf: Path | None, threads: int, rounds: int) -> None:
    assert isinstance(lm, text.LanguageModel)
    fed, made = (PROMPT_TOKENS, 1) if part is Part.prompt else (1, NEW_TOKENS)
    ids = lm.tokenize(PROSE)[:fed]
    sides = {"Tessera": lambda: list(lm.stream_ids(ids, made, stop_tokens=[]))}
    if gguf:
        sides["llama.cpp Q8_0"] = partial(LlamaCpp(gguf, threads).generate, ids, made)
    seconds, count = interleaved(sides, rounds, SLICE_SECONDS), max(fed, made)
    report(f"{part} {count}", threads, seconds, lambda it: f"{count / it:,.0f} tokens/s")


def openvino(path: str, threads: int) -> Callable[[Any], Any]:
    # Its converter, which is not needed, reports each import to Intel. None makes that import fail.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    import openvino

    settings = {"INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": "LATENCY"}
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda arrays: request.infer(arrays)


def time_encoder(encoder: object, peers: bool, threads: int, rounds: int) -> None:
    """Tessera's time includes tokenising, pooling and normalising. The peers' does not."""
    others = {}
    assert isinstance(encoder, text.Encoder)
    if peers:
        int8 = hf_hub_download(*INT8_ENCODER)
        others["ONNX Runtime int8"] = load_peer(Path(int8), threads)
        others["OpenVINO int8"] = openvino(int8, threads)
        others["OpenVINO float"] = openvino(hf_hub_download(*FLOAT_ENCODER), threads)
    words = [word for word in PROSE.split() if len(encoder.tokenize(word, special=False)) == 1]
    for count in TEXT_TOKENS:
        sentence = " ".join(words[: count - 2])
        ids = np.array([encoder.tokenize(sentence)], np.int64)
        assert ids.size == count
        arrays = [ids, np.ones_like(ids), np.zeros_like(ids)]
        sides: dict[str, Callable[[], object]] = {"Tessera": partial(encoder.embed, [sentence])}
        sides |= {name: partial(run, arrays) for name, run in others.items()}
        seconds = interleaved(sides, rounds, SLICE_SECONDS)
        report(f"embed {count}", threads, seconds, lambda it: f"{it * 1e3:.2f} ms")


def report(
    work: str, threads: int, seconds: dict[str, float], figure: Callable[[float], str]
) -> None:
    ours = seconds.pop("Tessera")
    peers = [f"{name} {figure(it)} ({it / ours:.2f}x)" for name, it in seconds.items()]
    print(f"{work:<12} threads {threads}:", "; ".join([f"Tessera {figure(ours)}", *peers]))


def main(
    parts: Annotated[list[Part] | None, typer.Argument()] = None,
    threads: Annotated[list[int] | None, typer.Option(help="Default: 1 and 2.")] = None,
    kernels: str = "auto",
    rounds: int = 5,
    peers: bool = True,
    gguf: Annotated[Path | None, typer.Option(help="Default: written afresh.")] = None,
    decoder: Annotated[str, typer.Option(help="Or its .tsr file.")] = DECODER,
    encoder: Annotated[str, typer.Option(help="Or its .tsr file.")] = ENCODER,
) -> None:
    """A ratio in brackets is how many times as fast Tessera is."""
    print(hardware())
    chosen = parts or [part for part in Part if part is not Part.tenfold]
    decoding = [part for part in chosen if part in (Part.prompt, Part.generate)]
    with tempfile.TemporaryDirectory() as scratch:
        if peers and decoding and not gguf:
            from benchmarks import _gguf

            _gguf.write(checkpoint(), gguf := Path(scratch, "q8_0.gguf"))
        for count in threads or [1, 2]:
            for part in decoding:
                lm = text.load(decoder, count, kernels)
                time_decoder(lm, part, gguf if peers else None, count, rounds)
            if Part.embed in chosen:
                time_encoder(text.load(encoder, count, kernels), peers, count, rounds)
        if Part.load in chosen or Part.tenfold in chosen:
            _text_footprint.report(checkpoint(), Path(scratch), kernels, Part.tenfold in chosen)


if __name__ == "__main__":
    typer.run(main)
