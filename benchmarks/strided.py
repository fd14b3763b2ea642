"""Times the strided tiler beside memcpy, numpy and torch, and holds it to its targets.

python -m benchmarks.strided [GROUP ...]. The group `ttc` needs TESSERA_CORPUS.
"""

import argparse
import json
import math
import os
import statistics
import timeit
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks._timing import hardware, interleaved
from tessera import strided

Times = dict[str, float]
COLUMNS = ("one", "two", "numpy", "torch")


@dataclass(frozen=True)
class Case:
    shape: Sequence[int]
    dtype: str
    axes: Sequence[int] | None = None  # None reverses them
    most: float = math.inf  # times memcpy
    least_speedup: float = 1  # over numpy

    def __str__(self) -> str:
        same = len(set(self.shape)) == 1 and len(self.shape) > 3
        shape = f"[{self.shape[0]}]*{len(self.shape)}" if same else str(list(self.shape))
        order = "reversed" if self.axes is None else str(list(self.axes))
        return f"{shape} {self.dtype} {order if len(order) < 24 else 'shuffled'}".replace(", ", ",")


RANK_8, RANK_9, RANK_12 = (
    Case(shape, "float64", most=2)
    for shape in ((4, 16, 16, 8, 8, 8, 8, 4), (4, 4, 8, 8, 8, 8, 8, 8, 4), (4,) * 12)
)
GROUPS = {
    "ranks": [
        RANK_8,
        RANK_9,
        Case((4, 16, 16, 8, 8, 8, 8, 1, 4), "float64", most=2),
        RANK_12,
        Case((2,) * 24, "complex64", most=2),
        Case((2,) * 24, "complex64", np.random.default_rng(0).permutation(24).tolist(), most=2),
    ],
    "odd": [
        Case((5,) * 9, "float64", most=3),
        Case((5,) * 10, "float64", most=3),
        Case((3,) * 15, "float32", most=3),
        Case((7, 5, 3, 9, 5, 7, 3, 11, 13), "float32", most=3),
        Case((7, 5, 3, 9, 5, 7, 3, 11, 13), "float64", (4, 8, 0, 6, 2, 7, 1, 5, 3), most=3),
    ],
    "matrices": [
        Case((4096, 4096), "uint8", most=3),
        Case((4096, 4096), "int16"),
        Case((4096, 4096), "float32"),
        *(Case((n, n), "float32") for n in (7999, 8000, 8001)),
    ],
    "images": [
        Case(shape, dtype, axes, least_speedup=3)
        for dtype in ("uint8", "float32")
        for shape, axes in (((1366, 800, 3), (2, 0, 1)), ((3, 1366, 800), (1, 2, 0)))
    ],
    "cached": [
        Case((260, 260), "uint8"),
        Case((130, 130), "float32"),
        Case((100, 100), "float64"),
        Case((512, 512), "float32"),
        Case((1000, 1000), "float32"),
        Case((8, 56, 56, 24), "int8", (0, 3, 1, 2)),
        Case((12, 128, 64), "float32", (1, 0, 2)),
        Case((3,) * 9, "complex128"),
    ],
}


def ttc_cases() -> list[Case]:
    if not os.environ.get("TESSERA_CORPUS"):
        print("ttc is left out: TESSERA_CORPUS is not set")
        return []
    listed = json.loads(Path(os.environ["TESSERA_CORPUS"], "ttc57.json").read_text())
    return [Case(case["shape"], "float32", case["axes"]) for case in listed]


def operands(case: Case) -> tuple[Any, Any, Any]:
    """The source, its permuted view, and a destination whose pages exist."""
    size = math.prod(case.shape) * np.dtype(case.dtype).itemsize
    words = np.arange(size // 4 + 1, dtype=np.uint32)
    words *= np.uint32(2654435761)
    source = words.view(np.uint8)[:size].view(case.dtype).reshape(case.shape)
    view = source.transpose(case.axes)
    return source, view, np.ones(view.shape, case.dtype)


def measure(case: Case, arguments: argparse.Namespace) -> Times:
    source, view, out = operands(case)
    plans = [strided.CopyPlan(out, view, n, kernels=arguments.kernels) for n in (1, 2)]
    plans[0].run(out, view)
    ours = out.copy()
    sides: dict[str, Callable[[], object]] = {
        "memcpy": partial(np.copyto, out.reshape(-1), source.reshape(-1)),
        "one": partial(plans[0].run, out, view),
        "two": partial(plans[1].run, out, view),
        "plan": partial(strided.CopyPlan, out, view, 1),
    }
    peers: dict[str, Callable[[], object]] = {
        "torch": partial(torch.from_numpy(out).copy_, torch.from_numpy(view)),
        "numpy": partial(np.copyto, out, view),
    }
    # On large arrays the peers take so long that one round of them is enough.
    large = out.nbytes > 32 << 20
    times = interleaved(sides if large else sides | peers, arguments.rounds, 0.005)
    if large:
        times |= {name: timeit.timeit(peer, number=1) for name, peer in peers.items()}
    if not np.array_equal(ours.reshape(-1).view(np.uint8), out.reshape(-1).view(np.uint8)):
        raise SystemExit(f"{case}: the result is not numpy's")
    ratios = " ".join(f"{times[side] / times['memcpy']:7.2f}" for side in COLUMNS)
    print(
        f"{case!s:52} {times['memcpy'] * 1e3:9.3f} {ratios} {times['plan'] * 1e6:8.1f}", flush=True
    )
    return times


def rank_ratios(rounds: int) -> Iterator[tuple[str, float, float]]:
    """The three ranks take turns on the same memory, so that only the layout differs."""
    source, _, out = operands(RANK_8)
    sides = {}
    for case in (RANK_8, RANK_9, RANK_12):
        view = source.reshape(case.shape).T
        to = out.reshape(view.shape)
        sides[f"rank {view.ndim}"] = partial(strided.CopyPlan(to, view, 1).run, to, view)
    times = interleaved(sides, 2 * rounds + 1)
    for name in ("rank 9", "rank 12"):
        yield f"{name} / rank 8", times[name] / times["rank 8"], 1.10


def tiny_microseconds() -> float:
    view, out = np.ones((4, 3, 2), np.float32).T, np.empty((2, 3, 4), np.float32)
    return interleaved({"run": partial(strided.CopyPlan(out, view).run, out, view)})["run"] * 1e6


def targets(group: str, arguments: argparse.Namespace) -> Iterator[tuple[str, float, float]]:
    """Each is a name, a measured figure and the most that it may be."""
    results = [(case, measure(case, arguments)) for case in GROUPS.get(group) or ttc_cases()]
    for case, times in results:
        yield f"{case} / memcpy", times["one"] / times["memcpy"], case.most
        yield f"{case} / numpy", times["one"] / times["numpy"], 1 / case.least_speedup
    if group == "ranks":
        yield from rank_ratios(arguments.rounds)
    if group == "cached":
        yield "tiny prepared copy, microseconds", tiny_microseconds(), 3
    if group == "ttc" and results:
        for side in COLUMNS:
            mean = statistics.geometric_mean(times[side] / times["memcpy"] for _, times in results)
            yield f"ttc geometric mean, {side} / memcpy", mean, 2.5 if side == "one" else math.inf


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"of {', '.join(GROUPS)} and ttc; default: all")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--kernels", default="auto")
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - {*GROUPS, "ttc"}:
        parser.error(f"there is no group {unknown.pop()}")
    torch.set_num_threads(1)
    print(f"{hardware()}. Times over memcpy's; `one` and `two` are Tessera's threads.")
    print(f"{'':52} memcpy ms {' '.join(f'{side:>7}' for side in COLUMNS)}  plan us")
    figures = [
        row for group in arguments.groups or [*GROUPS, "ttc"] for row in targets(group, arguments)
    ]
    for name, figure, most in figures:
        if figure > most or not name.startswith("["):
            print(f"{name}: {figure:.2f}" + (f", MISSED {most:.2f}" if figure > most else ""))
    return any(figure > most for _, figure, most in figures)


if __name__ == "__main__":
    raise SystemExit(main())
