"""What lanes, vectors and fixtures are made of."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from conformance._tape import Tape

Case: TypeAlias = dict[str, Any]
Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]


class Mismatch(Exception):
    """Two sides that must agree do not."""


@dataclass(frozen=True)
class Vector:
    """A case with its expected values, and the rules of the docs that it holds."""

    name: str
    rules: Sequence[str]
    case: Case


@dataclass(frozen=True)
class Fixture:
    """`attempt()` raises a Refusal with `code`. With a code of None it is a twin, and returns.

    `record` writes the same attempt for the C replayer. A `heavy` fixture takes seconds or
    gigabytes, and runs only under --heavy.
    """

    name: str
    code: str | None
    attempt: Callable[[], object]
    record: Callable[[Tape], object] | None = None
    heavy: bool = False

    def on_32_bits(self, code: str) -> "Fixture":
        """The same load, which a machine of 32 bits must refuse with `code`."""

        def record(tape: Tape) -> None:
            tape.command("narrow", code)
            if self.record:
                self.record(tape)

        return replace(self, record=record)


@contextmanager
def scratch(name: str) -> Iterator[Path]:
    """A path in a folder of its own, which goes when the block ends."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder, name)


def same(what: str, got: Any, want: Any) -> None:
    """Raises a Mismatch that names the first difference. Arrays agree in type, shape and bits."""
    if not isinstance(want, np.ndarray) or not isinstance(got, np.ndarray):
        if isinstance(want, np.ndarray) or isinstance(got, np.ndarray) or got != want:
            raise Mismatch(f"{what}: got {got!r}, want {want!r}")
        return
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        kinds = [f"{array.dtype}{list(array.shape)}" for array in (got, want)]
        raise Mismatch(f"{what}: got {kinds[0]}, want {kinds[1]}")
    left, right = (np.frombuffer(array.tobytes(), np.uint8) for array in (got, want))
    if (wrong := np.flatnonzero(left != right)).size:
        index = np.unravel_index(wrong[0] // want.itemsize, want.shape)
        place = ",".join(str(int(i)) for i in index)
        raise Mismatch(f"{what}[{place}]: got {got[index]}, want {want[index]}")
