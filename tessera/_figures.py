"""Pictures that hold users' text as text, and have the same bytes on every run."""

import io
import warnings
from collections.abc import Callable
from typing import Any

from tessera._extras import require

_SETTINGS = {"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "tessera"}
_UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


def plain(text: str, most: int | None = None) -> str:
    """`text` in at most so many characters, none of which can drive a terminal or break XML."""
    text = "".join(c if c.isprintable() else "?" for c in text)
    return text if most is None or len(text) <= most else f"{text[: most - 1]}…"


def render(draw: Callable[[Any], None], inches: tuple[float, float], kind: str, dpi: int) -> bytes:
    """The png, svg or pdf of a matplotlib figure that `draw` fills."""
    matplotlib, file = require("matplotlib", "plot"), io.BytesIO()
    with matplotlib.rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # names may be in any script
        figure = require("matplotlib.figure", "plot").Figure(inches, layout="constrained")
        draw(figure)
        figure.savefig(file, format=kind, dpi=dpi, metadata=_UNDATED.get(kind))
    return file.getvalue()
