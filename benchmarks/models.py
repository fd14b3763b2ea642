"""Times models beside LiteRT with XNNPACK, or ONNX Runtime, through the public Python API.

    python -m benchmarks.models [PATH...] [--only TEXT] [--kernels SET] [--json F] [--chart F]

A path is a model or a folder of them. Without one, it takes the models of TESSERA_CORPUS.
"""

import json
import os
import statistics
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import tessera
from benchmarks._peak import measure_peaks
from benchmarks._peers import PEERS, Arrays, PeerRefusal, Runner, load_peer
from benchmarks._timing import hardware, interleaved

LARGE = 1_000_000  # multiply-adds from which a model counts in the means
HEADLINE = "8-bit TFLite"  # the group for which the peer has its fast kernels
SETTLE_SECONDS = 0.06  # ONNX Runtime's idle workers spin for about this long


@dataclass
class Row:
    name: str
    multiply_adds: int
    group: str  # the models with which it shares a mean
    output_bytes: int = 0
    differing: int = 0  # of those bytes, from the reference; the most on any thread count
    peer_differing: int = 0
    seconds: dict[int, float] = field(default_factory=dict)  # by thread count
    peer_seconds: dict[int, float] = field(default_factory=dict)

    def ratio(self, threads: int) -> float:
        return self.peer_seconds[threads] / self.seconds[threads]


def find_models(paths: list[Path], only: list[str]) -> list[Path]:
    if not paths:
        if not os.environ.get("TESSERA_CORPUS"):
            raise typer.BadParameter("name models or folders of them, or set TESSERA_CORPUS")
        paths = [Path(os.environ["TESSERA_CORPUS"], part) for part in ("core", "wide", "onnx")]
    files = [
        file for path in paths for file in (sorted(path.iterdir()) if path.is_dir() else [path])
    ]
    files = [file for file in files if file.suffix in PEERS]
    return [file for file in files if not only or any(text in file.name for text in only)]


def read_cases(path: Path, model: tessera.Model) -> list[tuple[Arrays, Arrays]]:
    """Inputs with their reference outputs. A .tflite file may have both in NAME.npz beside it."""
    stored = dict(np.load(path.with_suffix(".npz"))) if path.with_suffix(".npz").exists() else {}
    if stored:
        cases = list(zip(*(stored[f"in{i}"] for i in range(len(model.inputs))), strict=True))
    else:
        random = np.random.default_rng(0)
        cases = [tuple(random.uniform(*p.range, p.shape).astype(p.dtype) for p in model.inputs)]
    if stored and path.suffix == ".tflite":
        outputs = zip(*(stored[f"out{i}"] for i in range(len(model.outputs))), strict=True)
        return list(zip(cases, outputs, strict=True))
    reference = tessera.load(model.to_bytes(), kernels="reference")
    return [(inputs, reference.run(*inputs)) for inputs in cases]


def count_differing(run: Runner, cases: list[tuple[Arrays, Arrays]]) -> int:
    return sum(
        int(
            np.count_nonzero(
                np.frombuffer(got.tobytes(), "u1") != np.frombuffer(want.tobytes(), "u1")
            )
        )
        for inputs, outputs in cases
        for got, want in zip(run(inputs), outputs, strict=True)
    )


def runner_of(model: tessera.Model) -> Runner:
    return lambda arrays: model.run(*arrays)


def group_of(path: Path, model: tessera.Model) -> str:
    """Its format, and the width of most of its activations."""
    activations = [node for node in model.nodes if node.named and node.op != "constant"]
    bits = statistics.mode(8 * node.dtype.itemsize for node in activations)
    return f"{bits}-bit TFLite" if path.suffix == ".tflite" else "ONNX"


def measure(path: Path, kernels: str, thread_counts: list[int], rounds: int) -> Row:
    first = tessera.load(path, kernels=kernels)
    cases = read_cases(path, first)
    row = Row(path.name, sum(node.multiply_adds for node in first.nodes), group_of(path, first))
    row.output_bytes = sum(array.nbytes for _, outputs in cases for array in outputs)
    for threads in thread_counts:
        ours = runner_of(tessera.load(first.to_bytes(), kernels=kernels, threads=threads))
        peer = load_peer(path, threads)
        row.differing = max(row.differing, count_differing(ours, cases))
        row.peer_differing = max(row.peer_differing, count_differing(peer, cases))
        sides: dict[str, Callable[[], object]] = {
            "ours": partial(ours, cases[0][0]),
            "peer": partial(peer, cases[0][0]),
        }
        if threads > 1:  # or the peer's spinning workers would hold a core during our turn
            sides["pause"] = partial(
                time.sleep, SETTLE_SECONDS if path.suffix == ".onnx" else 0.004
            )
            seconds = interleaved(sides, rounds, 0.01)
        else:  # short turns follow a shared machine's changes of pace more closely
            seconds = interleaved(sides, 5 * rounds, 0.002)
        row.seconds[threads], row.peer_seconds[threads] = seconds["ours"], seconds["peer"]
    return row


def large_ratios(rows: list[Row], threads: int) -> dict[str, list[float]]:
    """By group, the headline's first. A peer's slow path must not lift another group's mean."""
    ratios: dict[str, list[float]] = {}
    for row in sorted(rows, key=lambda row: row.group != HEADLINE):
        if row.multiply_adds >= LARGE:
            ratios.setdefault(row.group, []).append(row.ratio(threads))
    return ratios


def means(rows: list[Row], thread_counts: list[int]) -> dict[int, float]:
    """The headline, by thread count."""
    by_count = {n: large_ratios(rows, n).get(HEADLINE) for n in thread_counts}
    return {n: statistics.geometric_mean(ratios) for n, ratios in by_count.items() if ratios}


def summary(rows: list[Row], thread_counts: list[int]) -> list[str]:
    return [
        f"{group} from 1 M multiply-adds ({len(ratios)}), threads={n}: geometric mean "
        f"{statistics.geometric_mean(ratios):.2f}, median {statistics.median(ratios):.2f}, "
        f"least {min(ratios):.2f}"
        for n in thread_counts
        for group, ratios in large_ratios(rows, n).items()
    ]


def heading(thread_counts: list[int]) -> str:
    timed = [f"{what} ({n})" for n in thread_counts for what in ("µs", "Peer µs", "Ratio")]
    names = ["Model", "M mult-adds", *timed, "Of peak", "Bytes off", "Peer bytes off"]
    return f"| {' | '.join(names)} |\n|---|{'--:|' * (len(names) - 1)}"


def table_line(row: Row, peaks: dict[int, float]) -> str:
    cells = [row.name, f"{row.multiply_adds / 1e6:.2f}"]
    for n, seconds in row.seconds.items():
        cells += [f"{seconds * 1e6:.1f}", f"{row.peer_seconds[n] * 1e6:.1f}", f"{row.ratio(n):.2f}"]
    fewest = min(row.seconds)
    cells.append(f"{row.multiply_adds / row.seconds[fewest] / peaks[fewest]:.0%}" if peaks else "")
    cells += [str(row.differing), f"{row.peer_differing} of {row.output_bytes}"]
    return f"| {' | '.join(cells)} |"


def draw_chart(rows: list[Row], thread_counts: list[int], title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    rows = sorted(rows, key=lambda row: row.multiply_adds)
    figure = Figure(figsize=(9, 1.4 + 0.3 * len(rows)), layout="constrained")
    axes, height = figure.subplots(), 0.8 / len(thread_counts)
    for index, n in enumerate(thread_counts):
        places = np.arange(len(rows)) + 0.4 - (index + 0.5) * height
        label = "1 thread" if n == 1 else f"{n} threads"
        ratios = np.array([row.ratio(n) for row in rows])
        bars = axes.barh(places, ratios - 1, height, left=1, label=label)
        axes.bar_label(bars, [f"{ratio:.2f}" for ratio in ratios], fontsize=7, padding=2)
    axes.set_yticks(range(len(rows)), [row.name for row in rows], fontsize=8, parse_math=False)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.use_sticky_edges = False
    axes.margins(x=0.08)
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xlabel="Times as fast as the peer; the largest model is at the top", title=title)
    axes.set_ylim(-0.6, len(rows) - 0.4)
    axes.legend()
    figure.savefig(path, dpi=110)


def main(
    paths: Annotated[list[Path] | None, typer.Argument(exists=True)] = None,
    only: Annotated[list[str] | None, typer.Option(help="Files with this in their name.")] = None,
    kernels: Annotated[str, typer.Option(help="Tessera's. The peer keeps its fastest.")] = "auto",
    threads: Annotated[list[int] | None, typer.Option(min=1, help="1 and 2 by default.")] = None,
    rounds: Annotated[int, typer.Option(min=1)] = 7,
    json_file: Annotated[Path | None, typer.Option("--json")] = None,
    chart: Annotated[Path | None, typer.Option(help="A .png or .svg file of the ratios.")] = None,
) -> None:
    """Prints a Markdown table. It exits with 1 if a byte of Tessera's differs."""
    thread_counts, files = sorted(threads or [1, 2]), find_models(paths or [], only or [])
    if not files:
        raise typer.BadParameter("no .tflite or .onnx file matches")
    kernels = tessera.kernel_sets()[-1] if kernels == "auto" else kernels
    peaks, title = measure_peaks(kernels, thread_counts), f"{hardware()}; {kernels}"
    ceilings = [f"peak, threads={n}: {peak / 1e9:.0f} G mult-adds/s" for n, peak in peaks.items()]
    print(title, *ceilings, sep="; ", end="\n\n")
    print(heading(thread_counts))
    rows, notes = [], []
    for file in files:
        try:
            rows.append(measure(file, kernels, thread_counts, rounds))
        except PeerRefusal as refusal:
            notes.append(f"The peer cannot load {file.name}: {refusal}")
        else:
            print(table_line(rows[-1], peaks), flush=True)
    print("", *notes, *summary(rows, thread_counts), sep="\n")
    if json_file:
        report = {"hardware": hardware(), "kernels": kernels, "peaks": peaks}
        figures = {"means": means(rows, thread_counts), "models": [asdict(row) for row in rows]}
        json_file.write_text(json.dumps({**report, **figures}, indent=1) + "\n")
    if chart:
        draw_chart(rows, thread_counts, title, chart)
    raise typer.Exit(1 if any(row.differing for row in rows) else 0)


if __name__ == "__main__":
    typer.run(main)
