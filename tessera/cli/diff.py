"""`tessera diff`: the first layer at which a device or another runtime leaves Tessera's bytes."""

import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from tessera._arrays import Array
from tessera._native import Refusal
from tessera.cli import _cases, _common, _dumps, _litert
from tessera.cli._divergence import KNOWN_ROUNDINGS, DivergingLayer, difference
from tessera.ops import Model

app = _common.new_app()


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
    }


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
    for rounding in report["explained_by"]:
        lines.append(f"  explained exactly by rounding {rounding}: {KNOWN_ROUNDINGS[rounding]}")
    if not report["operators"]:
        lines.append("  the two sides start from different values, so compare their preprocessing")
    elif not report["explained_by"]:
        lines.append("  no known rounding explains it")
        best = min(report["misses"], key=report["misses"].get, default=None)
        if best and report["misses"][best] < first["differing"] / 2:
            lines[-1] += f"; the closest is {best}, with {report['misses'][best]:,} differing"
    return [*lines, f"{scope}; {report['diverging']} differ"]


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
    outputs: _common.Outputs = None,
    shape: _common.Shapes = None,
    rounding: _common.Rounding = None,
    encoding: _common.Encoding = None,
    as_json: _common.Json = False,
) -> None:
    """Find the first layer where a device's dumps, or LiteRT, differ from Tessera."""
    model = _common.load_model(model_file, outputs, shape, rounding, kernels="reference")
    reader = _cases.CaseReader(model.inputs, quantize, pixels)
    cases = reader.read(inputs)
    if case >= len(cases.runs):
        raise Refusal("invalid_argument", f"--case {case}, but the files hold {len(cases.runs)}")
    ours, strays = model.trace(*cases.runs[case]), list[str]()
    if against in _litert.RESOLVERS:
        theirs = _litert.tensors(model_file, model, cases.runs[case], against)
    else:
        own = Path(against, f"case{case}")
        theirs, strays = _dumps.read(
            own if cases.stacked and os.path.isdir(own) else Path(against), model
        )
    if not any(node.kernel and node.name in theirs for node in model.nodes):
        message = (
            f"{against} has none of the model's layers; `tessera run --dump` shows their names"
        )
        raise Refusal("invalid_argument", message)
    report = _compare(model, ours, theirs) | {"unmatched_files": strays, "notes": reader.notes}
    if as_json:
        _common.print_json(report)
    else:
        ignored = (
            [f"ignored {len(strays)} files that name no tensor, such as {strays[0]}"]
            if strays
            else []
        )
        _common.say("\n".join([*reader.notes, *ignored, *_describe(report)]))
    if report["first"]:
        raise typer.Exit(_common.EXIT_FINDING)
