"""The table of operators. The engine, the builder and the manual are derived from it.

The build reads this file before Tessera exists, so it imports nothing of Tessera. A released row
never changes: a new operator takes an unused code and the next version.
"""

from typing import NamedTuple

FORMAT = "tessera-ops"
RANK = -1  # as a length: one for each axis of the result

# The values of attributes. A name's position is its code. They are part of the rows that take them,
# so a further value comes with a new operator.
ROUNDINGS = ("floor", "half_up", "half_away", "half_even", "double", "trunc")
FOLDS = ("sum", "max", "min", "argmax", "argmin")
RESIZE_MODES = ("nearest", "bilinear")


class Field(NamedTuple):
    """A 64-bit word or a record, or with a `length` a list of them. A pair is (y, x)."""

    name: str
    length: int | None = None
    record: "Record | None" = None


class Record(NamedTuple):
    """Attributes in their stored order. The engine reads them as `node.attrs.NAME.FIELD`."""

    name: str
    fields: tuple[Field, ...]


def record(name: str, *fields: str | Field) -> Record:
    return Record(name, tuple(Field(it) if isinstance(it, str) else it for it in fields))


class Operator(NamedTuple):
    """A row. The engine's `define_NAME` gives its check, its bound and its interpreter."""

    code: int
    name: str
    since: int  # the version of the operator set that brought it
    family: str
    operands: str  # "[x]" is optional, and "x..." is one or more
    attributes: Record = record("none")


_PADDING = record("padding", "before", "after")
_WINDOW = record("window", Field("stride", 2), Field("dilation", 2), Field("pad", 2, _PADDING))
_CONV = record("conv", "x_zero", "w_zero", "groups", Field("window", record=_WINDOW))
_RESCALE = record("rescale", "rounding", "x_zero", "y_zero", "low", "high")
_POOL = record("pool", "kind", "x_zero", Field("size", 2), Field("window", record=_WINDOW))
_GRID = record("grid", "unit", "step", "offset")
_RESIZE = record("resize", "mode", "x_zero", Field("grid", 2, _GRID))
_SLICE = record("slice", Field("axis", RANK, record("slice_axis", "start", "step")))
_ATTENTION = record("attention", "shift")
_LINEAR = record("linear", "block", "limit", "shift", "low", "high")

TABLE = (
    Operator(0, "input", 1, "source", "", record("input", "low", "high")),
    Operator(1, "constant", 1, "source", "", record("constant", "offset")),
    Operator(2, "state", 1, "source", "initial", record("state", "low", "high", "next")),
    Operator(3, "conv", 1, "contraction", "x w [bias]", _CONV),
    Operator(4, "conv_transpose", 1, "contraction", "x w [bias]", _CONV),
    Operator(5, "matmul", 1, "contraction", "a b [bias]", record("matmul", "a_zero", "b_zero")),
    Operator(6, "rescale", 1, "elementwise", "x multiplier shift", _RESCALE),
    Operator(7, "add", 1, "elementwise", "a b"),
    Operator(8, "sub", 1, "elementwise", "a b"),
    Operator(9, "mul", 1, "elementwise", "a b"),
    Operator(10, "div", 1, "elementwise", "a b", record("div", "rounding")),
    Operator(11, "min", 1, "elementwise", "a b"),
    Operator(12, "max", 1, "elementwise", "a b"),
    Operator(13, "bit_and", 1, "elementwise", "a b"),
    Operator(14, "bit_or", 1, "elementwise", "a b"),
    Operator(15, "bit_xor", 1, "elementwise", "a b"),
    Operator(16, "shift_left", 1, "elementwise", "a b"),
    Operator(17, "equal", 1, "elementwise", "a b"),
    Operator(18, "less", 1, "elementwise", "a b"),
    Operator(19, "select", 1, "elementwise", "condition a b"),
    Operator(20, "abs", 1, "elementwise", "x"),
    Operator(21, "bit_length", 1, "elementwise", "x"),
    Operator(22, "clamp", 1, "elementwise", "x", record("clamp", "low", "high")),
    Operator(23, "table", 1, "lookup", "x entries", record("table", "first")),
    Operator(24, "pool", 1, "fold", "x", _POOL),
    Operator(25, "reduce", 1, "fold", "x", record("reduce", "kind", "axes")),
    Operator(26, "resize", 1, "resampling", "x", _RESIZE),
    Operator(27, "reshape", 1, "movement", "x"),
    Operator(28, "transpose", 1, "movement", "x", record("transpose", Field("axes", RANK))),
    Operator(29, "slice", 1, "movement", "x", _SLICE),
    Operator(30, "pad", 1, "movement", "x", record("pad", "value", Field("before", RANK))),
    Operator(31, "concat", 1, "movement", "x...", record("concat", "axis")),
    Operator(32, "gather", 1, "movement", "x indices", record("gather", "axis")),
    Operator(33, "linear", 2, "row", "x weights scales [bias]", _LINEAR),
    Operator(34, "embed", 2, "row", "indices weights scales", record("embed", "block", "shift")),
    Operator(35, "norm", 2, "row", "x gain [bias]", record("norm", "center", "epsilon", "shift")),
    Operator(36, "activate", 2, "row", "x entries [factor]", record("activate", "step", "shift")),
    Operator(37, "rotary", 2, "row", "x table positions", record("rotary", "shift")),
    Operator(38, "attention", 2, "row", "q k v first end [bias]", _ATTENTION),
    Operator(39, "append", 2, "sequence", "x"),
    Operator(40, "positions", 2, "sequence", "", record("positions", "total")),
    Operator(41, "reduce_spans", 2, "fold", "x first end", record("reduce_spans", "kind")),
    Operator(42, "masked_attention", 2, "row", "q k v [mask]", _ATTENTION),
    Operator(43, "top", 2, "ranking", "scores", record("top", "least")),
    Operator(44, "suppress", 2, "ranking", "scores boxes", record("suppress", "least", "overlap")),
)
BY_NAME = {row.name: row for row in TABLE}
VERSIONS = frozenset(row.since for row in TABLE)


def word_count(attributes: Record, rank: int) -> int:
    """How many words `attributes` takes in a node of this rank."""
    total = 0
    for field in attributes.fields:
        size = word_count(field.record, rank) if field.record else 1
        total += size * (rank if field.length == RANK else field.length or 1)
    return total
