"""Random graphs: the oracle, the interpreter, and every kernel set and thread count."""

from collections.abc import Iterable, Iterator

from conformance import _kernels
from conformance._kernels import absent_sets as gaps
from conformance.ops.answers import LAYOUTS, answered, check, record
from conformance.ops.drawing import draw as generate
from conformance.ops.oracle.terms import (
    EDGES,
    KINDS,
    MODES,
    OPERATORS,
    RANKING_OPERATORS,
    ROUNDINGS,
    ROW_OPERATORS,
    SEQUENCE_OPERATORS,
    TYPES,
)
from conformance.ops.shrinking import shrink

__all__ = ["PROFILES", "answered", "check", "gaps", "generate", "record", "required", "shrink"]

PROFILES = ("acc32", "acc64")
_IN_OTHER_LANES = (*RANKING_OPERATORS, *ROW_OPERATORS, *SEQUENCE_OPERATORS)
_REFUSALS = (
    *("graph_malformed", "shape_mismatch", "policy_mismatch", "field_range", "state_range"),
    *("accumulator_overflow", "dtype_overflow", "operand_range"),
)


def required() -> Iterator[str]:
    families: dict[str, Iterable[str | None]] = {
        "op:": [name for name in OPERATORS if name not in _IN_OTHER_LANES],
        "op:rescale/": ROUNDINGS,
        "op:div/": [name for name in ROUNDINGS if name != "double"],
        "op:pool/": ("sum", "max"),
        "op:reduce/": KINDS,
        "op:resize/": MODES,
        "type:": filter(None, TYPES),
        "edge:": filter(None, EDGES),
        "kernels:": ["joined"],
        "shape:": ["empty"],
        "layout:": LAYOUTS,
        "refusal:": _REFUSALS,
        "kernel:": {"reference", *_kernels.names() - _kernels.names_for(ROW_OPERATORS)},
    }
    for prefix, names in families.items():
        yield from (f"{prefix}{name}" for name in names)
