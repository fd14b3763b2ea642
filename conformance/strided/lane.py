"""Random calls of the strided tiler: the oracle, and every kernel set and thread count."""

from collections.abc import Iterator

from conformance import Skip, missing
from conformance._kernels import absent_sets
from conformance.strided.answers import answered, check, record
from conformance.strided.drawing import ENTRIES, NUMBERS, shrink
from conformance.strided.drawing import draw as generate

__all__ = ["answered", "check", "gaps", "generate", "record", "required", "shrink"]

_ROUTES = ("empty", "fits", "streams", "interleaved", "ordered", "tiled")
_REFUSALS = ("shape_mismatch", "read_only", "not_injective", "out_of_bounds")


def gaps() -> Iterator[Skip]:
    yield from absent_sets()
    if absent := missing("ml_dtypes"):
        yield Skip(absent.name, f"bfloat16: {absent}")


def required() -> Iterator[str]:
    yield from (f"entry:{entry}/tiled" for entry in ENTRIES)
    yield from (f"route:{route}" for route in _ROUTES)
    yield from (f"type:{name}" for name in NUMBERS)
    yield from (f"refusal:{code}" for code in _REFUSALS)
    yield from ("run:threads", "run:buffered", "run:streamed")
