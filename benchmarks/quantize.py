"""Quantises real float models with defaults, beside ONNX Runtime and its own quantiser.

    python -m benchmarks.quantize FOLDER [NAME ...] [--rounds N] [--reuse]

FOLDER keeps the exports and the results. Cosines are against ONNX Runtime on the float file, on
real inputs that no quantiser saw. Times are of one thread. The exit status is 1 if a target is
missed.
"""

import functools
import json
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import onnx
import typer
from onnxruntime import quantization

import tessera
from benchmarks import _exports
from benchmarks._peers import Arrays, Runner, load_peer
from benchmarks._probes import probe
from benchmarks._timing import hardware, interleaved

LEAST_COSINE, LEAST_SPEEDUP = 0.999, 2.0
LEAST_COSINE_FROM_INT8 = 0.995
MOST_SECONDS, MOST_MEMORY = 120, 4  # to quantise ViT; the second is over its file's size
NEEDS_SAMPLES = ("resnet50",)
LONG_TEXT = 128  # tokens

Case = dict[str, Any]

_QUANTIZE = """
arrays = {{name: list(it[:, None]) for name, it in np.load({samples!r}).items()}}
samples = [dict(zip(arrays, each)) for each in zip(*arrays.values())]
texts = dict.fromkeys(arrays, (range(1, 33), range(1, 513)))
shapes = texts if "input_ids" in arrays else {{name: it[0].shape for name, it in arrays.items()}}
tessera.quantize(path, samples if {has_samples} else None, shapes, threads=1).save({result!r})
"""
_HEADER = (
    "| Model | Input | Cosine | Least | MB | Float, ms | Tessera, ms | Times as fast "
    "| Its cosine | Its least | Its MB | Its ms |\n|---|---|" + "--:|" * 10
)


def cases_in(path: Path) -> list[Case]:
    """One item each, and a text without its padding."""
    arrays = dict(np.load(path))
    rows = zip(*(array[:, None] for array in arrays.values()), strict=True)
    cases = [dict(zip(arrays, row, strict=True)) for row in rows]
    if "attention_mask" not in arrays:
        return cases
    return [{name: x[:, : it["attention_mask"].sum()] for name, x in it.items()} for it in cases]


def size_of(path: Path) -> int:
    """With its external data."""
    return sum(it.stat().st_size for it in path.parent.glob(f"{path.name}*"))


def quantized(source: Path, samples: Path, result: Path, reuse: bool) -> tuple[float, float]:
    """Writes the result from a fresh process, and gives its seconds and its peak memory."""
    figures = result.with_suffix(".json")
    if not (reuse and figures.exists()):
        has_samples = source.stem.startswith(NEEDS_SAMPLES)
        code = _QUANTIZE.format(samples=str(samples), has_samples=has_samples, result=str(result))
        figures.write_text(json.dumps(probe("import tessera", code, source, rounds=1)))
    seconds, _, peak = json.loads(figures.read_text())
    return seconds, peak


class _Samples(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, cases: Sequence[Case]) -> None:
        self._cases = iter(cases)

    def get_next(self) -> Case | None:
        return next(self._cases, None)


def quantized_by_peer(source: Path, samples: Path) -> Path:
    """Statically for a convolutional network and dynamically for a transformer, as is usual."""
    result = source.with_name(f"{source.stem}_by_peer.onnx")
    if result.exists():
        return result
    model = onnx.load(source)
    del model.graph.value_info[:]  # its quantiser transposes weights, and leaves these stale
    # Without VNNI its kernels saturate on weights of the full 8 bits.
    options = {"per_channel": True, "reduce_range": True}
    if source.stem.startswith(NEEDS_SAMPLES):
        reader, unsigned = _Samples(cases_in(samples)), quantization.QuantType.QUInt8
        quantization.quantize_static(model, result, reader, activation_type=unsigned, **options)
    else:
        kinds = ["MatMul", "Gemm", "Gather"]
        quantization.quantize_dynamic(model, result, op_types_to_quantize=kinds, **options)
    return result


def cosine(a: Any, b: Any) -> float:
    x, y = (np.asarray(it, np.float64).ravel() for it in (a, b))
    return float(x @ y / np.sqrt((x @ x) * (y @ y)))


def cosines(run: Runner, cases: Sequence[Arrays], wanted: Arrays) -> tuple[float, float]:
    """Over all the inputs together, and the least of one."""
    got = [run(case)[0] for case in cases]
    together = (np.concatenate([it.ravel() for it in side]) for side in (got, wanted))
    return cosine(*together), min(map(cosine, got, wanted))


def timed_inputs(first: Arrays) -> Iterator[tuple[str, Arrays]]:
    if first[0].dtype.kind == "f":
        yield " x ".join(map(str, first[0].shape[1:])), first
    else:
        yield f"{first[0].size} tokens", first
        yield f"{LONG_TEXT} tokens", [np.resize(it, (1, LONG_TEXT)) for it in first]


def rows_of(name: str, folder: Path, rounds: int) -> Iterator[tuple[str, bool]]:
    """The hub's int8 file is both a source and the peer's result, beside its float original."""
    stem, source = name.removesuffix("_dynamo"), folder / f"{name}.onnx"
    original = _exports.export(name.replace("_int8", ""), folder)
    is_int8, ours = source != original, folder / f"{name}.tsr"
    theirs = source if is_int8 else quantized_by_peer(source, folder / f"{stem}_samples.npz")
    model = tessera.load(ours, threads=1)
    cases = [
        [it[port.name] for port in model.inputs] for it in cases_in(folder / f"{stem}_test.npz")
    ]
    sides: dict[str, Runner] = {
        "float": load_peer(original, 1),
        "ours": lambda arrays: model.run(*arrays),
        "theirs": load_peer(theirs, 1),
    }
    wanted = [sides["float"](case)[0] for case in cases]
    own, other = (cosines(sides[side], cases, wanted) for side in ("ours", "theirs"))
    quality = f"{own[0]:.5f} | {own[1]:.5f} | {size_of(ours) / 1e6:.0f}"
    beside = f"{other[0]:.5f} | {other[1]:.5f} | {size_of(theirs) / 1e6:.0f}"
    for label, arrays in timed_inputs(cases[0]):
        calls = {side: functools.partial(run, arrays) for side, run in sides.items()}
        ms = {side: 1e3 * seconds for side, seconds in interleaved(calls, rounds).items()}
        speedup = ms["float"] / ms["ours"]
        speed = f"{ms['float']:.1f} | {ms['ours']:.1f} | {speedup:.2f}"
        is_good = own[0] >= (LEAST_COSINE_FROM_INT8 if is_int8 else LEAST_COSINE)
        row = f"{label} | {quality} | {speed} | {beside} | {ms['theirs']:.1f}"
        yield row, is_good and speedup >= LEAST_SPEEDUP


def main(
    folder: Path,
    names: Annotated[list[str] | None, typer.Argument()] = None,
    rounds: int = 7,
    reuse: Annotated[bool, typer.Option(help="Keep the last run's quantised models.")] = False,
) -> None:
    logging.disable(logging.WARNING)  # the peer's quantiser advises on every model
    names, missed = names or list(_exports.MODELS), False

    def report(row: str, is_met: bool) -> None:
        nonlocal missed
        print(f"| {row} |{'' if is_met else ' MISSED'}", flush=True)
        missed |= not is_met

    print(f"{hardware()}; kernels {tessera.kernel_sets()[-1]}\n")
    print(
        "| Model | Its file, MB | Seconds to quantise | Memory, over the file |\n|---|--:|--:|--:|"
    )
    for name in names:
        source = _exports.export(name, folder)
        samples = folder / f"{name.removesuffix('_dynamo')}_samples.npz"
        seconds, peak = quantized(source, samples, folder / f"{name}.tsr", reuse)
        size = size_of(source)
        is_met = not name.startswith("vit") or (
            seconds < MOST_SECONDS and peak < MOST_MEMORY * size
        )
        report(f"{name} | {size / 1e6:.0f} | {seconds:.0f} | {peak / size:.1f}", is_met)
    print(f"\n{_HEADER}")
    for name in names:
        for row, is_met in rows_of(name, folder, rounds):
            report(f"{name} | {row}", is_met)
    raise typer.Exit(int(missed))


if __name__ == "__main__":
    typer.run(main)
