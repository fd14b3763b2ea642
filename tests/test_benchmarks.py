"""The published headline is what the benchmark's own arithmetic gives for the published table."""

from pathlib import Path

from benchmarks import models

ROOT = Path(__file__).resolve().parent.parent


def published_rows(page):
    for line in page.splitlines():
        name, *cells = line.strip("| ").split(" | ")
        if cells and name.endswith((".tflite", ".onnx")):
            work, ours, peer, _, ours_on_two, peer_on_two = map(float, cells[:6])
            group = "16-bit TFLite" if "16x8" in name else models.HEADLINE
            yield models.Row(
                name,
                round(work * 1e6),
                "ONNX" if name.endswith(".onnx") else group,
                seconds={1: ours, 2: ours_on_two},
                peer_seconds={1: peer, 2: peer_on_two},
            )


def test_the_headline_is_the_mean_of_the_tables_large_8_bit_tflite_models():
    page = (ROOT / "docs/performance.md").read_text()
    means = models.means(list(published_rows(page)), [1, 2])
    assert f"as XNNPACK | {means[1]:.2f} | {means[2]:.2f} |" in page
    assert f"{means[1]:.2f} times as fast (geometric mean)" in (ROOT / "README.md").read_text()
