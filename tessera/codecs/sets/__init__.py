"""The shipped parameter sets, and the demo's payload and picture. See docs/decoders.md."""

from pathlib import Path

__all__: list[str] = []

FOLDER = Path(__file__).parent


def names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.json"))
