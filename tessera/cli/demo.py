import hashlib
import time
from pathlib import Path
from typing import Annotated, Any

import typer

import tessera
from tessera import _files
from tessera._arrays import Array
from tessera.cli._common import EXIT_FINDING, Json, Threads, new_app, print_json, print_table, say
from tessera.codecs import LAYER_TYPES, Decoder, pictures, sets

app = new_app()

_SECONDS_EACH = 0.1


def _timed(decoder: Decoder, payload: bytes) -> tuple[Array, float]:
    """The picture, and the best time of the decodes that fit in a moment."""
    times: list[float] = []
    while sum(times) < _SECONDS_EACH:
        start = time.perf_counter()
        picture = decoder.decode(payload)
        times.append(time.perf_counter() - start)
    return picture, min(times)


def _measure(threads: int | None) -> tuple[Array, dict[str, Any]]:
    payload, runs = _files.read_bytes(sets.FOLDER / "astronaut.bin"), []
    for kernels in tessera.kernel_sets():
        decoder = Decoder(sets.FOLDER / "photo.json", threads=threads, kernels=kernels)
        model = decoder.model(decoder.latent(payload).shape[-1])
        picture, seconds = _timed(decoder, payload)
        pixels = hashlib.sha256(picture.data).hexdigest()
        runs.append({"kernels": kernels, "seconds": seconds, "pixels_sha256": pixels})
    original = pictures.read(_files.read_bytes(sets.FOLDER / "astronaut.png"))
    layers = [
        {"op": node.op, "shape": node.shape[1:], "range": node.partial_range, "bits": node.bits}
        for node in model.nodes
        if node.op in LAYER_TYPES
    ]
    return picture, {
        "payload_bytes": len(payload),
        "psnr": pictures.psnr(picture, original),
        "digest": model.digest,
        "profile": model.certificate.profile,
        "layers": layers,
        "runs": runs,
        "identical": len({run["pixels_sha256"] for run in runs}) == 1,
    }


def _show(picture: Array, report: dict[str, Any]) -> None:
    _, height, width = picture.shape
    say(f"Decoded {report['payload_bytes']:,} bytes to a picture of {width} x {height}.")
    say(f"PSNR {report['psnr']:.2f} dB against the original, which training never saw.")
    say(f"\nCertificate: {report['profile']}. No payload takes a sum out of these ranges.\n")
    rows = [
        (
            it["op"],
            " x ".join(map(str, it["shape"])),
            *(f"{end:,}" for end in it["range"]),
            it["bits"],
        )
        for it in report["layers"]
    ]
    print_table(("layer", "output", ">least sum", ">greatest sum", ">bits"), rows)
    say()
    runs = [
        (run["kernels"], f"{run['seconds'] * 1e3:,.1f}", run["pixels_sha256"])
        for run in report["runs"]
    ]
    print_table(("kernels", ">ms", "SHA-256 of the pixels"), runs)
    same = "Every kernel set gives the same pixels."
    say(f"\n{same if report['identical'] else 'The kernel sets DISAGREE, which is a bug.'}")
    say(f"Wrote {report['output']}")


@app.command()
def main(
    output: Annotated[Path, typer.Option("-o", "--output", help="The PNG to write.")] = Path(
        "tessera-demo.png"
    ),
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Decode a photograph with a learned decoder, under every kernel set."""
    picture, report = _measure(threads)
    _files.write_bytes(output, pictures.to_png(picture))
    report["output"] = str(output)
    if as_json:
        print_json(report)
    else:
        _show(picture, report)
    if not report["identical"]:
        raise typer.Exit(EXIT_FINDING)
