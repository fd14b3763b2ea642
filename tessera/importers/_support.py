"""What importers share: one refusal for all that a model cannot do, and one for a broken file."""

import contextlib
from collections.abc import Iterator

from tessera._native import Refusal

_PLACES_SHOWN = 3


class Missing:
    """The value of a tensor behind an offence, where nothing can stand in for it."""


class Offences:
    """Collects the operators that cannot be lowered, so that one refusal lists them all."""

    def __init__(self) -> None:
        self._places: dict[tuple[str, str], list[str]] = {}

    def __bool__(self) -> bool:
        return bool(self._places)

    def add(self, operator: str, place: str, reason: str) -> None:
        """`place` is a tensor's or node's name, and `reason` is like "computes in float32"."""
        self._places.setdefault((operator, reason), []).append(place)

    def refuse(self, way_out: str) -> None:
        """Raises the refusal, if anything was added."""
        lines = []
        for (operator, reason), places in self._places.items():
            shown = ", ".join(f'"{place}"' for place in places[:_PLACES_SHOWN])
            more = f" and {len(places) - _PLACES_SHOWN} more" if len(places) > _PLACES_SHOWN else ""
            lines.append(f"\n  {operator}: {reason} (at {shown}{more})")
        if lines:
            message = f"Tessera cannot run these operators exactly:{''.join(lines)}\n{way_out}"
            raise Refusal("unsupported_operator", message)


@contextlib.contextmanager
def parsing(title: str) -> Iterator[None]:
    """Turns want of memory, and what a schema package raises on a broken file, into refusals."""
    try:
        yield
    except Refusal:
        raise
    except MemoryError as error:
        wanted = f" ({str(error)[:200]})" if str(error) else ""
        message = f"there is not enough memory to convert the {title} model{wanted}"
        raise Refusal("out_of_memory", message) from None
    except Exception as error:
        cause = f"{type(error).__name__}: {str(error)[:200]}"
        message = f"the {title} file is truncated or corrupt ({cause})"
        raise Refusal("model_malformed", message) from error
