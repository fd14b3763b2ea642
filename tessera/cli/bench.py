"""`tessera bench`: how long a model takes here, and where the time goes."""

import statistics
import time
from collections.abc import Callable, Iterable
from typing import Annotated, Any, TypeVar

import numpy as np
import typer

from tessera._arrays import Array
from tessera._native import Refusal
from tessera.cli import _cases, _common, _extents
from tessera.cli._steps import steps_of
from tessera.ops import Model, Node, Port

app = _common.new_app()

_T = TypeVar("_T")
_LEAST_RUNS = 3


def _sample(port: Port, extents: dict[str, int], random: np.random.Generator) -> Array:
    values = random.integers(*port.range, _extents.shape_at(port.shape, extents), endpoint=True)
    real = (values - port.zero_point) * (port.scale or 1) if port.edge else values
    return np.asarray(real).astype(port.dtype)


def _repeat(call: Callable[[], _T], seconds: float) -> list[_T]:
    call()
    results: list[_T] = []
    end = time.perf_counter() + seconds
    while len(results) < _LEAST_RUNS or time.perf_counter() < end:
        results.append(call())
    return results


class _Trial:
    """One run, again and again: each starts from the same totals."""

    def __init__(self, model: Model, files: list[str], given: list[str]) -> None:
        self.model, self.session, shown = model, model.session(), {}
        self._random = np.random.default_rng(0)
        if files:
            self._inputs = _cases.CaseReader(model.inputs).read(files).runs[0]
            self.session.run(*self._inputs)
            shown = self.session.extents
        self.extents = _extents.chosen(model, given, shown)
        if not files:
            self._inputs = [_sample(port, self.extents, self._random) for port in model.inputs]
        self._totals = {
            name: self.extents[name] - self.extents[it.total_of]
            for name, it in model.extents.items()
            if it.total_of
        }
        self._fill()
        self._set(self.extents)
        self.time()
        if self.session.extents != self.extents:
            message = f"the input files give the extents {self.session.extents}, not {self.extents}"
            raise Refusal("invalid_argument", message)

    def _set(self, values: dict[str, int]) -> None:
        self.session.set_extents(**{k: v for k, v in values.items() if k not in self._totals})

    def _fill(self) -> None:
        """Appends random rows, until each total has what comes before the timed run."""
        extents = self.model.extents
        while short := [k for k, v in self._totals.items() if self.session.extents[k] < v]:
            standing, values = self.session.extents, {k: it.least for k, it in extents.items()}
            summed = extents[str(extents[short[0]].total_of)]
            lacking = self._totals[short[0]] - standing[short[0]]
            values[summed.name] = min(max(lacking, summed.least), summed.most)
            values |= {k: standing[k] + values[str(extents[k].total_of)] for k in self._totals}
            self._set(values)
            self.session.run(*(_sample(port, values, self._random) for port in self.model.inputs))

    def time(self) -> float:
        self.session.rewind(**self._totals)
        began = time.perf_counter()
        self.session.run(*self._inputs)
        return time.perf_counter() - began

    def profile(self) -> list[int]:
        self.session.rewind(**self._totals)
        return self.session.profile(*self._inputs)

    def multiply_adds(self, nodes: Iterable[Node]) -> int:
        return sum(_extents.multiply_adds(self.model, node, self.extents) for node in nodes)


def _layers(trial: _Trial, seconds: float) -> list[dict[str, Any]]:
    medians = np.median(_repeat(trial.profile, seconds), axis=0) / 1e9
    return [
        {
            "name": step.result.name,
            "label": step.label,
            "operators": step.operators,
            "shape": _extents.shape_at(step.result.shape, trial.extents),
            "kernel": step.result.kernel,
            "multiply_adds": trial.multiply_adds(step.nodes),
            "seconds": float(medians[step.result.index]),
        }
        for step in steps_of(trial.model)
        if step.result.kernel not in ("view", "unused")
    ]


def _print_layers(layers: list[dict[str, Any]]) -> None:
    total = sum(layer["seconds"] for layer in layers) or 1
    rows = []
    for layer in layers:
        seconds, work = layer["seconds"], layer["multiply_adds"]
        rate = f"{work / seconds / 1e9:.1f}" if work and seconds else ""
        described = [layer[key] for key in ("label", "operators", "shape", "kernel")]
        rows.append([*described, f"{seconds * 1e6:,.2f}", f"{seconds / total:.1%}", rate])
    columns = "layer", "operators", "shape", "kernel", ">microseconds", ">share", ">GMAC/s"
    _common.print_table(columns, rows)


@app.command()
def bench(
    model_file: _common.ModelFile,
    inputs: Annotated[
        list[str] | None, typer.Argument(metavar="[INPUT...]", help="Default: random inputs.")
    ] = None,
    layers: Annotated[bool, typer.Option("--layers", help="Time each step too.")] = False,
    seconds: Annotated[float, typer.Option(min=0, max=3600, help="How long to measure.")] = 1.0,
    extent: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="An extent in the timed run. Default: its most."),
    ] = None,
    threads: _common.Threads = None,
    kernels: _common.Kernels = "auto",
    starts: _common.Starts = None,
    outputs: _common.Outputs = None,
    shape: _common.Shapes = None,
    rounding: _common.Rounding = None,
    scales: _common.Scales = None,
    encoding: _common.Encoding = None,
    as_json: _common.Json = False,
) -> None:
    """Time a model through the Python API."""
    start = time.perf_counter()
    model = _common.load_model(
        model_file, outputs, shape, rounding, scales, starts, threads=threads, kernels=kernels
    )
    loading, trial = time.perf_counter() - start, _Trial(model, inputs or [], extent or [])
    times, work = _repeat(trial.time, seconds), trial.multiply_adds(model.nodes)
    median = statistics.median(times)
    report: dict[str, Any] = {"kernels": model.kernels, "threads": threads, "runs": len(times)}
    report |= {"median_seconds": median, "least_seconds": min(times), "load_seconds": loading}
    report |= {"multiply_adds": work, "layers": _layers(trial, seconds) if layers else []}
    report |= {"extents": trial.extents}
    if as_json:
        _common.print_json(report)
        return
    if layers:
        _print_layers(report["layers"])
    if trial.extents:
        _common.say(", ".join(f"{name} = {value:,}" for name, value in trial.extents.items()))
    _common.say(
        f"{median * 1e3:.4g} ms a run (least {min(times) * 1e3:.4g}, {len(times):,} runs), "
        f"{work / median / 1e9:.1f} GMAC/s, with {model.kernels} kernels; "
        f"loaded in {loading * 1e3:,.0f} ms"
    )
