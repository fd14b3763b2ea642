"""Weighs the WebAssembly module, and times it under Node beside the native avx2 kernels.

    python -m benchmarks.web FOLDER MOBILENET_V2.tflite [--encoder SOURCE] [--decoder SOURCE]

FOLDER is one that `tessera web` wrote. MiniLM comes from the hub. Both sides have one thread, take
turns, and must give the same bytes. The exit status is 1 if a target is missed.
"""

import gzip
import tempfile
import timeit
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import typer

import tessera
from benchmarks._node import NodeProcess
from benchmarks._timing import hardware, interleaved
from benchmarks.text import ENCODER, PROSE, TEXT_TOKENS
from tessera import text
from tessera._arrays import Array
from tessera.ops import Model

MOST_GZIPPED_BYTES, MOST_RATIO = 500_000, 2.5
WARMING_RUNS = 10  # V8 optimises a function only once it has run for a while
CALL_SECONDS, SLICE_SECONDS = 0.01, 0.15


class Work(NamedTuple):
    title: str
    model: Model
    inputs: list[Array]
    has_target: bool = True


def on_random_inputs(path: Path, kernels: str) -> Work:
    model, generator = tessera.load(path, 1, kernels), np.random.default_rng(0)
    inputs = [
        generator.integers(*port.range, port.shape, endpoint=True).astype(port.dtype)
        for port in model.inputs
    ]
    return Work(path.name, model, inputs)


def embeddings(source: str, kernels: str) -> Iterator[Work]:
    encoder = text.load(source, 1, kernels)
    for count in TEXT_TOKENS:
        ids = encoder.tokenize(PROSE)[:count]
        rows = ids, range(count), [0] * count, [count] * count, [0], [count]
        inputs = [np.array(row, np.int32) for row in rows]
        yield Work(f"The encoder, {count} tokens", encoder.model, inputs)


def prompts(source: str, kernels: str) -> Iterator[Work]:
    lm = text.load(source, 1, kernels)
    for count in (1, 64):
        inputs = [np.array(row, np.int32) for row in (lm.tokenize(PROSE)[:count], [count - 1])]
        yield Work(f"The language model, a run of {count}", lm.model, inputs, has_target=False)


def seconds_of(work: Work, node: NodeProcess, rounds: int) -> list[float]:
    def natively() -> list[Array]:
        work.model.reset()
        return work.model.run(*work.inputs)

    with tempfile.TemporaryDirectory() as folder:
        work.model.save(path := Path(folder, "model.tsr"))
        node(
            """const model = await load(await openAsBlob(path), { kernels: "simd128" });
               kept.run = () => (model.reset(), model.run(...inputs));""",
            path=str(path),
            inputs=work.inputs,
        )
    for there, here in zip(node("return kept.run()"), natively(), strict=True):
        if there.tobytes() != here.tobytes():
            raise SystemExit(f"{work.title}: WebAssembly gives other bytes")
    for _ in range(WARMING_RUNS):
        node("kept.run()")
    # Short runs go several to a call, which spreads the cost of the pipe.
    runs = max(1, round(CALL_SECONDS / timeit.timeit(natively, number=1)))
    sides = {
        "native": partial(timeit.timeit, natively, number=runs),
        "node": partial(node, "for (let i = 0; i < runs; i++) kept.run();", runs=runs),
    }
    return [seconds / runs for seconds in interleaved(sides, rounds, SLICE_SECONDS).values()]


def verdict(is_met: bool, target: str) -> str:
    return f"{'met' if is_met else 'MISSED'}: {target}"


def main(
    folder: Path,
    models: Annotated[list[Path], typer.Argument(help="MobileNetV2, and any others.")],
    encoder: Annotated[str, typer.Option(help="Or its .tsr file.")] = ENCODER,
    decoder: Annotated[str | None, typer.Option(help="A language model to time too.")] = None,
    kernels: Annotated[str, typer.Option(help="The native set.")] = "avx2",
    rounds: int = 7,
) -> None:
    size = len(gzip.compress((folder / "tessera.wasm").read_bytes()))
    met = [size < MOST_GZIPPED_BYTES]
    works = [on_random_inputs(path, kernels) for path in models]
    works += [*embeddings(encoder, kernels), *(prompts(decoder, kernels) if decoder else ())]
    with NodeProcess(folder) as node:
        print(f"{hardware()}; Node {node('return process.version')}")
        print(f"tessera.wasm: {size:,} bytes gzipped;", end=" ")
        print(verdict(met[0], f"under {MOST_GZIPPED_BYTES:,}"))
        print(f"| Work | `{kernels}`, ms | Node, ms | Ratio | Target |\n|---|--:|--:|--:|---|")
        for work in works:
            native, there = seconds_of(work, node, rounds)
            met.append(there / native <= MOST_RATIO or not work.has_target)
            target = verdict(met[-1], f"at most {MOST_RATIO}") if work.has_target else ""
            times = f"{native * 1e3:.1f} | {there * 1e3:.1f} | {there / native:.2f}"
            print(f"| {work.title} | {times} | {target} |", flush=True)
    raise typer.Exit(0 if all(met) else 1)


if __name__ == "__main__":
    typer.run(main)
