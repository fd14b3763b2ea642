"""`tessera run`: a model on files."""

import hashlib
import itertools
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from rich.console import Console
from rich.progress import Progress

from tessera import _files
from tessera._arrays import Array
from tessera._native import Refusal
from tessera.cli import _arrays, _cases, _common, _dumps, _finding, _labels
from tessera.ops import Model, Port

app = _common.new_app()

_VALUES_SHOWN = 16


def _with_progress(paths: list[Path]) -> Iterator[Path]:
    """rich prints through the bar's own stream, which would take lines from a file or a pipe."""
    console, hidden = Console(stderr=True), not sys.stderr.isatty()
    with Progress(console=console, disable=hidden, redirect_stdout=sys.stdout.isatty()) as bar:
        yield from bar.track(paths, description="running")


@dataclass
class _RunCommand:
    model: Model
    reader: _cases.CaseReader
    finder: _finding.Finder
    top: int
    labels: list[str]
    dump: Path | None
    dump_format: str
    as_json: bool
    results: list[dict[str, Any]] = field(default_factory=list)

    def compute(
        self, arguments: list[str]
    ) -> tuple[_cases.Cases, list[Array], _finding.Found | None]:
        """Runs one set of files from a fresh state."""
        self.reader.notes.clear()
        cases = self.reader.read(arguments)
        if self.dump and self.model.stateful and len(cases.runs) > 1:
            message = "--dump starts from a fresh state, so give a stateful model one case"
            raise Refusal("invalid_argument", message)
        self.model.reset()
        runs = list(zip(*(self.model.run(*inputs) for inputs in cases.runs), strict=True))
        for port, arrays in zip(self.model.outputs, runs, strict=True):
            if len({array.shape for array in arrays}) > 1:
                message = f'output "{port.name}" is {list(port.shape)}, which grows with each case'
                raise Refusal("shape_mismatch", f"{message}, so the cases cannot be stacked")
        outputs = [np.stack(one) if cases.stacked else one[0] for one in runs]
        return cases, outputs, self.finder.find(self.reader.pictures, outputs, len(cases.runs))

    def record(
        self,
        arguments: list[str],
        cases: _cases.Cases,
        outputs: list[Array],
        found: _finding.Found | None,
        folder: str = "",
    ) -> list[tuple[str, Array]]:
        """Dumps and reports what was computed, and gives the outputs by name."""
        if self.dump:
            for case, inputs in enumerate(cases.runs):
                target = Path(self.dump, folder, f"case{case}" if cases.stacked else "")
                _dumps.write(target, self.model, self.model.trace(*inputs), self.dump_format)
        named = list(zip(self.model.outputs, outputs, strict=True))
        summaries = [self._summary(port, array, len(cases.runs)) for port, array in named]
        result: dict[str, Any] = {"inputs": arguments, "notes": [*self.reader.notes]}
        result["outputs"] = summaries
        if found:
            self.finder.draw(found, folder)
            result["notes"] += filter(None, [found.note])
            result["detections"] = found.detections
        self._report(result)
        return [(port.name, array) for port, array in named]

    def run_each(self, paths: list[Path]) -> Iterator[tuple[str, list[tuple[str, Array]]]]:
        """A file that is refused is reported, and the rest go on."""
        paths = list(dict.fromkeys(paths))
        stems = _dumps.stems(map(str, paths))
        clash = len({path.name for path in paths}) < len(paths)
        for path in _with_progress(paths):
            label = stems[str(path)] if clash else path.name
            try:
                computed = self.compute([str(path)])
            except Refusal as refusal:
                if refusal.code == "missing_dependency":
                    raise
                named = str(path) in refusal.message
                message = refusal.message if named else f"{path}: {refusal.message}"
                _common.complain(Refusal(refusal.code, message))
                reason = {"code": refusal.code, "message": refusal.message}
                self.results.append({"inputs": [str(path)], "refusal": reason})
            else:
                yield label, self.record([str(path)], *computed, label)

    def _summary(self, port: Port, array: Array, cases: int) -> dict[str, Any]:
        stored = array.astype(array.dtype.newbyteorder("<")).tobytes()
        described: dict[str, Any] = {"name": port.name, "dtype": str(array.dtype)}
        described |= {"shape": list(array.shape), "sha256": hashlib.sha256(stored).hexdigest()}
        if array.size <= _VALUES_SHOWN and np.isfinite(array).all():
            described["values"] = array.ravel().tolist()
        if self.top and array.size:
            described["top"] = [self._classes(port, row) for row in array.reshape(cases, -1)]
        return described

    def _classes(self, port: Port, scores: Array) -> list[dict[str, Any]]:
        real = scores.astype(np.float64)
        if port.scale and not port.edge:
            real = (real - port.zero_point) * port.scale
        best = np.argsort(-real, kind="stable")[: self.top].tolist()
        return [
            {"class": index, "label": _labels.of(self.labels, port, index), "score": real[index]}
            for index in best
        ]

    def _report(self, result: dict[str, Any]) -> None:
        self.results.append(result)
        if self.as_json:
            return
        for line in result["notes"] or [" ".join(result["inputs"])]:
            _common.say(line)
        for output in result["outputs"]:
            values = f" = {output['values']}" if "values" in output else ""
            kind = f"{output['dtype']}{output['shape']}"
            _common.say(f"  {output['name']}: {kind} sha256 {output['sha256'][:16]}{values}")
            for case, classes in enumerate(output.get("top", [])):
                if len(output["top"]) > 1:
                    _common.say(f"    case {case}")
                for best in classes:
                    line = f"    class {best['class']:<5} {best['score']:<10.4g}"
                    _common.say(f"{line} {best['label'] or ''}".rstrip())
        if "detections" in result:
            _common.say("\n".join(_finding.lines_of(result["detections"])))


def _batch(model: Model, inputs: list[str], output: Path | None) -> list[Path] | None:
    """The files to run one by one: a folder's, or several for a model with one input."""
    if not any(map(os.path.isdir, inputs)):
        several = len(model.inputs) == 1 and len(inputs) > 1
        return [*map(Path, inputs)] if several else None
    paths = []
    for path in map(Path, inputs):
        found = sorted(path.glob("[!.]*")) if os.path.isdir(path) else [path]
        if not (files := [it for it in found if not os.path.isdir(it)]):
            raise Refusal("input_count", f"the folder {path} holds no files")
        paths += files
    return [path for path in paths if not output or not _files.same(path, output)]


def _write_batch(job: _RunCommand, paths: list[Path], output: Path | None) -> None:
    results = job.run_each(paths)
    if (first := next(results, None)) is None:  # an earlier output is better than an empty one
        return
    results = itertools.chain([first], results)
    if output and output.suffix.lower() == ".npz":
        flat = ((f"{file}/{name}", array) for file, arrays in results for name, array in arrays)
        _arrays.write_npz(output, flat)
        return
    if output:
        _files.make_folder(output)
    for file, arrays in results:
        if output:
            _arrays.write_npz(output / f"{file}.npz", arrays)


def _write_one(job: _RunCommand, inputs: list[str], output: Path | None) -> None:
    arrays = job.record(inputs, *job.compute(inputs))
    if output and output.suffix.lower() == ".npz":
        _arrays.write_npz(output, arrays)
    elif output:
        _arrays.write_array(output, arrays[0][1])


def _check_output(output: Path, job: _RunCommand, batch: bool, sources: list[Path]) -> None:
    suffix, model = output.suffix.lower(), job.model
    made = job.dump and Path(os.path.realpath(job.dump)).is_relative_to(
        os.path.realpath(output.parent)
    )
    if suffix in _arrays.OUTPUT_SUFFIXES and not made and not os.path.isdir(output.parent):
        raise Refusal("file_unwritable", f"{output}: there is no folder {output.parent}")
    if any(_files.same(output, source) for source in sources):
        raise Refusal("invalid_argument", f"-o {output} is also read by this command")
    if batch and suffix in _arrays.OUTPUT_SUFFIXES and suffix != ".npz":
        raise Refusal("invalid_argument", "the outputs of several files go to an .npz or a folder")
    if not batch and suffix not in _arrays.OUTPUT_SUFFIXES:
        raise Refusal("invalid_argument", f"-o must end in {', '.join(_arrays.OUTPUT_SUFFIXES)}")
    if not batch and suffix != ".npz" and len(model.outputs) > 1:
        raise Refusal("invalid_argument", f"the model's {len(model.outputs)} outputs need an .npz")


@app.command()
def run(
    model_file: _common.ModelFile,
    inputs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="INPUT...",
            help="A file for each input, as FILE or NAME=FILE; one .npz of them all; or a folder. "
            "Files are .npy, .npz, CSV, JSON, pictures, or raw bytes.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", help="An .npz; for one output also .npy, .csv or .bin."),
    ] = None,
    top: Annotated[int, typer.Option(min=0, help="Print this many best classes.")] = 0,
    labels: Annotated[Path | None, typer.Option(help="Class names, one on each line.")] = None,
    draw: _finding.Draw = None,
    min_score: _finding.MinScore = 0.3,
    corners: _finding.Corners = None,
    dump: Annotated[Path | None, typer.Option(help="Write every tensor into this folder.")] = None,
    dump_format: Annotated[str, typer.Option(help=f"{', '.join(_dumps.FORMATS)}.")] = "npy",
    quantize: _cases.Quantize = False,
    pixels: _cases.Pixels = "auto",
    threads: _common.Threads = None,
    kernels: _common.Kernels = "auto",
    digest: _common.Digest = None,
    starts: _common.Starts = None,
    outputs: _common.Outputs = None,
    shape: _common.Shapes = None,
    rounding: _common.Rounding = None,
    scales: _common.Scales = None,
    encoding: _common.Encoding = None,
    as_json: _common.Json = False,
) -> None:
    """Run a model on input files."""
    if dump_format not in _dumps.FORMATS:
        raise Refusal("invalid_argument", f"--dump-format is one of {', '.join(_dumps.FORMATS)}")
    model = _common.load_model(
        model_file,
        outputs,
        shape,
        rounding,
        scales,
        starts,
        threads=threads,
        kernels=kernels,
        digest=digest,
    )
    names = _labels.read(labels, model.outputs) if labels and top else []
    reader = _cases.CaseReader(model.inputs, quantize, pixels, model.quality)
    finder = _finding.Finder(model, draw, min_score, corners, labels)
    job = _RunCommand(model, reader, finder, top, names, dump, dump_format, as_json)
    batch = _batch(model, inputs or [], output)
    finder.check_target(batch is not None)
    given = reader.paths(inputs or []) if batch is None else map(Path, inputs or [])
    sources = [model_file, *given, *filter(None, [labels])]
    if output:
        _check_output(output, job, batch is not None, sources)
    with _files.together(read=[*sources, *(batch or [])]):
        if batch is None:
            _write_one(job, inputs or [], output)
        else:
            _write_batch(job, batch, output)
    refused = sum("refusal" in result for result in job.results)
    if as_json:
        _common.print_json({"digest": model.digest, "kernels": model.kernels, "runs": job.results})
    elif batch is not None:
        _common.say(f"{len(job.results) - refused} files run, {refused} refused")
    if refused:
        raise typer.Exit(_common.EXIT_REFUSED)
