"""`tessera convert`: any model to a sealed .tsr file."""

import os
from pathlib import Path
from typing import Annotated

import typer

import tessera
from tessera import _files
from tessera.cli import _checkpoints, _common
from tessera.codecs import sets

app = _common.new_app()

_SOURCE_OPTIONS = "--inputs, --outputs, --shape, --rounding and --scales"


def _is_checkpoint(source: Path) -> bool:
    """A name on the hub needs its owner here, so that a mistyped file is not asked for there."""
    is_name = len(source.parts) > 1 and tessera.text.is_hub_name(str(source))
    return os.path.isdir(source) or is_name


@app.command()
def convert(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="MODEL",
            help="A .tflite, .onnx or .tosa file; a decoder set; "
            "or a text model's checkpoint, as its folder or its owner/name on the hub.",
        ),
    ],
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="Default: MODEL's name with .tsr, here.")
    ] = None,
    side: Annotated[
        int | None, typer.Option(help="For a decoder set: the side of the latent.")
    ] = None,
    context: _checkpoints.Context = None,
    digest: _common.Digest = None,
    starts: _common.Starts = None,
    outputs: _common.Outputs = None,
    shape: _common.Shapes = None,
    rounding: _common.Rounding = None,
    scales: _common.Scales = None,
    encoding: _common.Encoding = None,
    as_json: _common.Json = False,
) -> None:
    """Certify a model and seal it as a .tsr file, which C programs load."""
    is_checkpoint = side is None and _is_checkpoint(source)
    output = output or Path(f"{source.resolve().name if is_checkpoint else source.stem}.tsr")
    if _files.same(output, source):
        raise tessera.Refusal("invalid_argument", f"{output} is the model itself; choose -o")
    has_source_options = starts or outputs or shape or rounding or scales
    if side is not None and has_source_options:
        message = f"{_SOURCE_OPTIONS} apply to a model, and --side to a decoder set"
        raise tessera.Refusal("invalid_argument", message)
    if is_checkpoint:
        if has_source_options:
            message = f"{_SOURCE_OPTIONS} do not apply to a checkpoint"
            raise tessera.Refusal("invalid_argument", message)
        _checkpoints.check_output(output, [source])
        settings = {"kernels": "reference", "digest": digest, "context": context}
        model = _checkpoints.load(str(source), **settings).model
    elif context is not None:
        raise tessera.Refusal("invalid_argument", "--context applies to a text model's checkpoint")
    elif side is not None:
        model = tessera.load(tessera.codecs.Decoder(source).model(side).to_bytes(), digest=digest)
    elif source.suffix.lower() == ".json" or (str(source) in sets.names() and not source.exists()):
        raise tessera.Refusal("invalid_argument", "a decoder set needs --side, its latent's side")
    else:
        model = _common.load_model(
            source, outputs, shape, rounding, scales, starts, kernels="reference", digest=digest
        )
    model.save(output)
    size, profile = model.file_size, model.certificate.profile
    if as_json:
        _common.print_json(
            {"file": str(output), "bytes": size, "profile": profile, "digest": model.digest}
        )
    else:
        _common.say(f"{output}: {size:,} bytes, {profile}, digest {model.digest}")
