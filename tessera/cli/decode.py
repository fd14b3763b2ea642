import hashlib
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from tessera import Refusal, _files
from tessera.cli._common import Encoding, Json, Kernels, Threads, new_app, print_json, say
from tessera.codecs import Decoder, pictures, sets

app = new_app()

_SET_HELP = f"A JSON parameter set, or a shipped one: {', '.join(sets.names())}."


@app.command()
def main(
    parameter_set: Annotated[Path, typer.Argument(metavar="SET", help=_SET_HELP)],
    payload: Annotated[Path, typer.Argument(metavar="PAYLOAD", help="A side and a latent.")],
    output: Annotated[
        Path, typer.Option("-o", "--output", help="A .png file, or .npy for uint8 of 3 x H x W.")
    ],
    profile: Annotated[
        str | None, typer.Option(help="acc32 or acc64. Default: the narrowest that is proved.")
    ] = None,
    threads: Threads = None,
    kernels: Kernels = "auto",
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Decode a payload to a picture with a learned decoder."""
    suffix = output.suffix.lower()
    if suffix not in (".png", ".npy"):
        raise Refusal("invalid_argument", f"-o {output} must end in .png or .npy")
    decoder = Decoder(parameter_set, profile=profile, threads=threads, kernels=kernels)
    data = _files.read_bytes(payload)
    picture = decoder.decode(data)
    model = decoder.model(decoder.latent(data).shape[-1])
    with _files.together(read=[parameter_set, payload]), _files.replacing(output) as file:
        if suffix == ".png":
            file.write(pictures.to_png(picture))
        else:
            np.save(file, picture)
    _, height, width = picture.shape
    proved, pixels = model.certificate.profile, hashlib.sha256(picture.data).hexdigest()
    if as_json:
        facts = {"output": str(output), "width": width, "height": height, "profile": proved}
        print_json(facts | {"digest": model.digest, "pixels_sha256": pixels})
    else:
        say(f"{output}: {width} x {height}, {proved}, pixels {pixels}")
