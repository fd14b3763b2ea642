"""`tessera bench`: how long a model takes here, and where the time goes."""

import statistics
import time
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import numpy as np
import typer

from tessera._arrays import Array
from tessera.cli import _cases, _common
from tessera.cli._steps import steps_of
from tessera.ops import Model, Port

app = _common.new_app()

_T = TypeVar("_T")
_LEAST_RUNS = 3


def _sample(port: Port, random: np.random.Generator) -> Array:
    values = random.integers(*port.range, port.shape, endpoint=True)
    real = (values - port.zero_point) * (port.scale or 1) if port.edge else values
    return np.asarray(real).astype(port.dtype)


def _repeat(call: Callable[[], _T], seconds: float) -> list[_T]:
    call()
    results: list[_T] = []
    end = time.perf_counter() + seconds
    while len(results) < _LEAST_RUNS or time.perf_counter() < end:
        results.append(call())
    return results


def _layers(model: Model, inputs: list[Array], seconds: float) -> list[dict[str, Any]]:
    session = model.session()
    medians = np.median(_repeat(lambda: session.profile(*inputs), seconds), axis=0) / 1e9
    return [
        {
            "name": step.result.name,
            "label": step.label,
            "operators": step.operators,
            "shape": list(step.result.shape),
            "kernel": step.result.kernel,
            "multiply_adds": step.multiply_adds,
            "seconds": float(medians[step.result.index]),
        }
        for step in steps_of(model)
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
    threads: _common.Threads = None,
    kernels: _common.Kernels = "auto",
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
        model_file, outputs, shape, rounding, scales, threads=threads, kernels=kernels
    )
    loading, random = time.perf_counter() - start, np.random.default_rng(0)
    arrays = [_sample(port, random) for port in model.inputs]
    if inputs:
        arrays = _cases.CaseReader(model.inputs).read(inputs).runs[0]

    def timed() -> float:
        began = time.perf_counter()
        model.run(*arrays)
        return time.perf_counter() - began

    times, work = _repeat(timed, seconds), sum(node.multiply_adds for node in model.nodes)
    median = statistics.median(times)
    report: dict[str, Any] = {"kernels": model.kernels, "threads": threads, "runs": len(times)}
    report |= {"median_seconds": median, "least_seconds": min(times), "load_seconds": loading}
    report |= {"multiply_adds": work, "layers": _layers(model, arrays, seconds) if layers else []}
    if as_json:
        _common.print_json(report)
        return
    if layers:
        _print_layers(report["layers"])
    _common.say(
        f"{median * 1e3:.4g} ms a run (least {min(times) * 1e3:.4g}, {len(times):,} runs), "
        f"{work / median / 1e9:.1f} GMAC/s, with {model.kernels} kernels; "
        f"loaded in {loading * 1e3:,.0f} ms"
    )
