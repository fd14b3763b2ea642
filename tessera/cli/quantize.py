"""`tessera quantize`: a float ONNX model to a sealed .tsr file, and how good that is."""

import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.panel import Panel
from rich.text import Text

import tessera
from tessera._quality import PoorQuality
from tessera._quantizer import source as reading
from tessera.cli import _checkpoints, _common, _images, _samples

app = _common.new_app()


def _samples_for(
    inputs: Mapping[str, Any], paths: Sequence[Path], shapes: Mapping[str, Any], pixels: str | None
) -> Iterator[_samples.Sample]:
    reader = _samples.SampleReader(
        {name: said.dtype for name, said in inputs.items()},
        {name: shapes.get(name, said.shape) for name, said in inputs.items()},
        pixels,
    )
    return reader.samples(paths)


def _warn(warning: str) -> None:
    panel = Panel(Text(_common.printable(warning)), title="WARNING", style="bold red")
    if sys.stderr.isatty():
        Console(stderr=True).print(panel)
    else:
        print(f"tessera: WARNING: {_common.printable(warning)}", file=sys.stderr)


def _report(model: tessera.Model, output: Path, as_json: bool) -> None:
    quality = model.quality
    assert quality is not None
    size, profile = model.file_size, model.certificate.profile
    if as_json:
        facts = {"file": str(output), "bytes": size, "profile": profile, "digest": model.digest}
        _common.print_json(facts | {"quality": quality.to_json()})
    else:
        _common.say(f"{output}: {size:,} bytes, {profile}, digest {model.digest}")
        for port in model.inputs:
            _common.say(f"  takes {port.name}: {port.dtype}{list(port.shape)}")
        _common.say(quality)
    if quality.warning:
        sys.stdout.flush()
        _warn(quality.warning)
        raise typer.Exit(_common.EXIT_FINDING)


@app.command()
def quantize(
    source: Annotated[
        Path, typer.Argument(metavar="MODEL", help="An .onnx file that computes in floats.")
    ],
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="Default: MODEL's name with .tsr, here.")
    ] = None,
    samples: Annotated[
        list[Path] | None,
        typer.Option(help="Real inputs: an .npz, .npy, .json, picture or folder. Repeatable."),
    ] = None,
    pixels: Annotated[
        str | None,
        typer.Option(help=f"What the model takes pixels as: {', '.join(_images.CONVENTIONS)}."),
    ] = None,
    shape: _common.Shapes = None,
    outputs: _common.Outputs = None,
    threads: _common.Threads = None,
    kernels: _common.Kernels = "auto",
    as_json: _common.Json = False,
) -> None:
    """Turn a float ONNX model into a certified .tsr file, and say how good that is.

    A poor result is written too, with a warning and exit status 1.
    """
    output = output or Path(f"{source.stem}.tsr")
    paths = _samples.files_in(samples or [])
    outline = reading.outline(source)
    _checkpoints.check_output(output, [source, *outline.data_files, *paths])
    shapes = _common.source_arguments(None, shape, None, None)["shapes"]
    given = _samples_for(outline.inputs, paths, shapes, pixels) if paths else None
    with _checkpoints.stages_bar() as progress, warnings.catch_warnings():
        warnings.simplefilter("ignore", PoorQuality)  # it comes last, below the report
        model = tessera.quantize(
            source, given, shapes, threads, kernels, outputs=outputs or None, progress=progress
        )
    model.save(output)
    _report(model, output, as_json)
