"""`tessera diff`: the first layer at which a device or another runtime leaves Tessera's bytes."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

import tessera
from tessera._arrays import Array
from tessera._native import Refusal
from tessera.cli import _builds, _cases, _common, _dumps, _litert
from tessera.cli._divergence import KNOWN_ROUNDINGS, DivergingLayer, difference
from tessera.ops import Model

app = _common.new_app()

_DIFFERENCES_SHOWN = 3


def _compare(
    model: Model, ours: Mapping[str, Array], theirs: Mapping[str, Array]
) -> dict[str, Any]:
    names = [node.name for node in _dumps.layers(model)]
    compared = [name for name in names if name in theirs]
    found = [it for name in compared if (it := difference(name, ours[name], theirs[name]))]
    report = {"tensors": len(names), "compared": len(compared), "diverging": len(found)}
    if not found:
        return report | {"first": None}
    first = found[0]
    layer = DivergingLayer(model, ours, first.name, set(compared[: compared.index(first.name)]))
    misses = layer.misses(theirs[first.name])
    return report | {
        "first": asdict(first),
        "operators": list(dict.fromkeys(node.op for node in layer.nodes)),
        "not_dumped": [node.name for node in layer.nodes[:-1] if node.name in names],
        "explained_by": [rounding for rounding, count in misses.items() if count == 0],
        "misses": misses,
        "build": None,
        "known_differences": [],
    }


def _on_tflite_micro(
    source: _builds.TfliteSource,
    report: Mapping[str, Any],
    inputs: Sequence[Array],
    theirs: Mapping[str, Array],
) -> dict[str, Any]:
    """What a build of TFLite Micro, or a known difference from it, says of the first divergence."""
    first = report["first"]["name"]
    if build := source.matching_build(inputs, theirs, first):
        return {"build": build}
    known = source.departures()
    places = [*report["not_dumped"], first]
    return {"known_differences": [f'"{at}", {one}' for at in places for one in known.get(at, ())]}


def _causes(report: Mapping[str, Any]) -> list[str]:
    if not report["operators"]:
        return ["the two sides start from different values, so compare their preprocessing"]
    lines = [_builds.describe(report["build"])] if report["build"] else []
    for rounding in report["explained_by"]:
        lines.append(f"explained exactly by rounding {rounding}: {KNOWN_ROUNDINGS[rounding]}")
    if lines:
        return lines
    lines = ["no known rounding explains it"]
    best = min(report["misses"], key=report["misses"].get, default=None)
    if best and report["misses"][best] < report["first"]["differing"] / 2:
        lines[-1] += f"; the closest is {best}, with {report['misses'][best]:,} differing"
    known = report["known_differences"]
    lines += [f"a known difference, at {one}" for one in known[:_DIFFERENCES_SHOWN]]
    if len(known) > _DIFFERENCES_SHOWN:
        lines.append(f"and {len(known) - _DIFFERENCES_SHOWN} more, which --json lists")
    return lines


def _describe(report: dict[str, Any]) -> list[str]:
    first = report["first"]
    scope = f"{report['compared']} of the model's {report['tensors']} tensors compared"
    if first is None:
        return [f"identical: {scope}"]
    lines = [
        f'first divergence: "{first["name"]}" ({", ".join(report["operators"]) or "an input"})',
        f"  {first['differing']:,} of {first['elements']:,} elements differ, by at most "
        f"{first['largest']:,}",
        f"  the first is at {list(first['first'])}: Tessera has {first['ours']}, "
        f"the other side {first['theirs']}",
    ]
    if report["not_dumped"]:
        lines.append(f'  it may begin as early as "{report["not_dumped"][0]}", which has no dump')
    lines += [f"  {cause}" for cause in _causes(report)]
    return [*lines, f"{scope}; {report['diverging']} differ"]


def _show(report: dict[str, Any], as_json: bool) -> None:
    if as_json:
        _common.print_json(report)
        return
    lines, strays = list(report["notes"]), report["unmatched_files"]
    if strays:
        lines.append(f"ignored {len(strays)} files that name no tensor, such as {strays[0]}")
    _common.say("\n".join([*lines, *_describe(report)]))


@app.command()
def diff(
    model_file: _common.ModelFile,
    inputs: Annotated[list[str], typer.Argument(metavar="INPUT...", help="As for `tessera run`.")],
    against: Annotated[
        str,
        typer.Option(
            help="A folder of dumps, named as `run --dump` names them; or "
            f"{', '.join(_litert.RESOLVERS)}."
        ),
    ],
    case: Annotated[int, typer.Option(min=0, help="Which case, if the files hold several.")] = 0,
    quantize: _cases.Quantize = False,
    pixels: _cases.Pixels = "auto",
    starts: _common.Starts = None,
    outputs: _common.Outputs = None,
    shape: _common.Shapes = None,
    rounding: _common.Rounding = None,
    scales: _common.Scales = None,
    encoding: _common.Encoding = None,
    as_json: _common.Json = False,
) -> None:
    """Find the first layer where a device's dumps, or LiteRT, differ from Tessera."""
    if starts and against in _litert.RESOLVERS:
        message = "LiteRT runs a model from its own inputs, so --inputs needs a folder of dumps"
        raise Refusal("invalid_argument", message)
    arguments = _common.source_arguments(outputs, shape, rounding, scales, starts)
    model, source = tessera.load(model_file, kernels="reference", **arguments), None
    if model.extents:
        raise Refusal("unsupported", f"diff needs fixed shapes, not the extents {[*model.extents]}")
    reader = _cases.CaseReader(model.inputs, quantize, pixels, model.quality)
    cases = reader.read(inputs)
    if case >= len(cases.runs):
        raise Refusal("invalid_argument", f"--case {case}, but the files hold {len(cases.runs)}")
    ours, strays = model.trace(*cases.runs[case]), list[str]()
    is_board = against not in _litert.RESOLVERS
    if not is_board:
        theirs = _litert.tensors(model_file, model, cases.runs[case], against)
    else:
        own, source = Path(against, f"case{case}"), _builds.TfliteSource.at(model_file, arguments)
        folder = own if cases.stacked and os.path.isdir(own) else Path(against)
        theirs, strays = _dumps.read(folder, model, source.departures if source else dict)
    if not any(node.kernel and node.name in theirs for node in model.nodes):
        message = (
            f"{against} has none of the model's layers; `tessera run --dump` shows their names"
        )
        raise Refusal("invalid_argument", message)
    report = _compare(model, ours, theirs) | {"unmatched_files": strays, "notes": reader.notes}
    if source and report["first"] and report["operators"]:
        ordered = {node.name: theirs[node.name] for node in model.nodes if node.name in theirs}
        report |= _on_tflite_micro(source, report, cases.runs[case], ordered)
    elif report["first"] and not source and is_board and model.lowering.startswith("tflite/"):
        report["notes"].append("with the .tflite file, diff also tries each TFLite Micro version")
    _show(report, as_json)
    if report["first"]:
        raise typer.Exit(_common.EXIT_FINDING)
