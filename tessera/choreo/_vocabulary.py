"""The vocabulary of choreographies. The engine's codes and the manual's tables derive from it.

The build runs this file before the package exists, so it imports nothing of Tessera. A code is the
number in a sealed file, and never changes. `since` is the version of the format that brought a row.
"""

from collections.abc import Mapping
from typing import NamedTuple

FORMAT = "tessera-choreo"
_INT32_MAX = 2**31 - 1


class Target(NamedTuple):
    """All but the grid are for one site.

    `firmware` is the memory below the first buffer. `alignment` is that of a read from DRAM. With
    `separate_queues`, data and flags leave a site in no common order.
    """

    name: str
    grid: tuple[int, int]
    memory: int
    buffers: int
    semaphores: int = 16
    engines: int = 8
    accumulator_tiles: int = 16
    since: int = 1
    firmware: int = 0
    alignment: int = 32
    separate_queues: bool = False


class Choice(NamedTuple):
    code: int
    name: str
    traits: tuple[str, ...] = ()
    since: int = 1


class Form(NamedTuple):
    """How a field is written and read.

    `writer` is a method of the encoder. `reader` is a function of _engine/choreo/reader.pxd, or
    empty for a plain word. The engine's common checks know a form with `members` by those alone.
    """

    writer: str
    c_type: str
    reader: str = ""
    members: tuple[str, ...] = ()


class Field(NamedTuple):
    """`key` is its name in JSON, and the engine's `op.member` where that is not given.

    A plain word is held to `limits` or to `choices`, and a refusal calls it `what`. A file
    whose version is before `since` has no words for the field, and the engine leaves it zero.
    """

    key: str
    form: Form
    default: object = None
    member: str = ""
    what: str = ""
    limits: tuple[int, int] | None = None
    choices: Mapping[str, Choice] | None = None
    since: int = 1


class Operation(NamedTuple):
    """An engine's operation, or a node of a generic body. `fields` are in the file's order.

    `usage` is the builder's spelling, and with `meaning` it is the manual's row.
    """

    code: int
    name: str
    family: str
    fields: tuple[Field, ...] = ()
    traits: tuple[str, ...] = ()
    usage: str = ""
    meaning: str = ""
    since: int = 1


def _choices(*rows: Choice) -> dict[str, Choice]:
    return {row.name: row for row in rows}


def _operations(*rows: Operation) -> dict[str, Operation]:
    return {row.name: row for row in rows}


# Firmware is MEM_MAP_END of tt-metal's dev_mem_map.h and 69 KiB for kernels, aligned upwards.
TARGETS = {
    row.name: row
    for row in (
        Target("wormhole", grid=(8, 8), memory=1464 * 1024, buffers=32, firmware=105_824),
        Target(
            "blackhole",
            grid=(13, 10),
            memory=1536 * 1024,
            buffers=64,
            firmware=111_744,
            alignment=64,
            separate_queues=True,
        ),
    )
}
DEFAULT_TARGET = "wormhole"

# A trait is the name of the predicate that the engine derives for it.
STARTS_FILLED, WRITABLE = "starts_filled", "is_writable"
COMPUTES = "computes"  # the engine has an accumulator
SEEKS_GREATEST, GIVES_INDEX = "seeks_greatest", "gives_index"
BLOCKS = "may_block"
MOVES_PAGES = "moves_pages"  # it moves an end of its ring
AT_BACK = "works_at_back"  # of its ring, as the producer does
INCOMING = "is_incoming"  # a transfer to the issuer's own site, which read_barrier covers
REMOTE = "is_remote"  # its target tiles are on other sites
SETS_SEMAPHORE, AWAITS_SEMAPHORE = "sets_semaphore", "awaits_semaphore"  # the local copy
SIGNALS = "signals"  # it sends a message to the semaphore `signalled` of other sites
ATOMIC = "is_atomic"  # its message adds a value, and atomic_barrier covers it
FANS_OUT = "fans_out"  # a multicast, of data or to a semaphore
PACKS = "is_packers"  # in a compute engine, the thread that packs runs it

ROLES = _choices(
    Choice(0, "input", (STARTS_FILLED,)),
    Choice(1, "param", (STARTS_FILLED,)),
    Choice(2, "state", (STARTS_FILLED, WRITABLE)),
    Choice(3, "output", (WRITABLE,)),
    Choice(4, "activation", (WRITABLE,)),
)
KINDS = _choices(Choice(0, "reader"), Choice(1, "writer"), Choice(2, "compute", (COMPUTES,)))
FILLS = _choices(
    Choice(0, "none"),
    Choice(1, "data"),
    Choice(2, "constant"),
    Choice(3, "iota"),
    Choice(4, "random"),
)
FOLDS = _choices(
    Choice(0, "none"),
    Choice(1, "sum"),
    Choice(2, "max", (SEEKS_GREATEST,)),
    Choice(3, "min"),
    Choice(4, "argmax", (SEEKS_GREATEST, GIVES_INDEX)),
    Choice(5, "argmin", (GIVES_INDEX,)),
)
ROUNDINGS = _choices(  # those of the operator set that this format has, by the same codes
    Choice(0, "floor"),
    Choice(1, "half_up"),
    Choice(2, "half_away"),
    Choice(3, "half_even"),
    Choice(4, "double"),
    Choice(5, "trunc"),
)
SCHEDULERS = _choices(
    Choice(0, "round_robin"),
    Choice(1, "reverse"),
    Choice(2, "seeded"),
    Choice(3, "movement_first"),
    Choice(4, "compute_first"),
)

ITEM_RANK = 4
VARIABLES = {  # of an affine value: the site, its work item, the loops, and a body's axes
    "x": 0,
    "y": 1,
    **{f"w{axis}": 2 + axis for axis in range(ITEM_RANK)},
    **{f"i{depth}": 6 + depth for depth in range(8)},
    "row": 14,
    "col": 15,
    "k": 16,
}

WHOLE = Form("whole", "int64_t")
SMALL = Form("whole", "int")
EXTENT = Form("extent", "int")  # by default the tile size
NOC = Form("noc", "int")  # by default 1 in a writer, and otherwise 0
FOLD = Form("fold", "int")
ROUNDING = Form("rounding", "int")
FLAG = Form("flag", "bint")
NUMBER = Form("number", "Number", "choreo_read_number")
AFFINE = Form("affine", "Affine", "choreo_read_affine")
MAYBE_AFFINE = Form("maybe_affine", "Affine *", "choreo_read_maybe_affine")
COUNT = Form("count", "LoopCount", "choreo_read_loop_count")
POLICY = Form("policy", "int", "choreo_read_dtype")
BUFFER = Form("buffer", "int", "choreo_read_buffer", ("buffer",))
TENSOR = Form("tensor", "int", "choreo_read_tensor")
SEMAPHORE = Form("semaphore", "int", "choreo_read_semaphore", ("semaphore", "signalled"))
GROUP = Form("group", "int", "choreo_read_group", ("group",))
SOURCE = Form("tiles", "Tiles", "choreo_read_source", ("source", "other"))
TARGET = Form("tiles", "Tiles", "choreo_read_target", ("target",))
STRIDES = Form("strides", "Strides", "choreo_read_strides")
INDEX = Form("index", "Indirect *", "choreo_read_indirect", ("indirect",))
SITE = Form("site", "Destination", "choreo_read_site", ("to",))
CORNERS = Form("corners", "Destination", "choreo_read_corners", ("to",))
BODY = Form("body", "Body *", "choreo_read_body", ("body",))
ARGUMENT = Form("whole", "int", "choreo_read_argument")
GATHER = Form("whole", "int", "choreo_read_gather")
OPERAND = Form("operand", "Tiles", "choreo_read_operand", ("tiles",))
MAP = Form("affine", "Map", "choreo_read_map", ("row", "col"))
DIVISION_ROUNDING = Form("rounding", "int", "choreo_read_division_rounding")


def _flag(key: str, what: str = "a flag") -> Field:
    return Field(key, FLAG, False, what=what, limits=(0, 1))


_PAGES = (
    Field("buffer", BUFFER),
    Field("pages", WHOLE, 1, what="the count of pages", limits=(1, _INT32_MAX)),
)
_FROM, _INTO = Field("from", SOURCE, member="source"), Field("into", TARGET, member="target")
_ADDRESS = (
    Field("tensor", TENSOR),
    Field("tile", AFFINE),
    Field("strides", STRIDES),
    Field("index", INDEX, member="indirect"),
)
_NOC = Field("noc", NOC, what="noc", limits=(0, 1))
_CHANNEL = Field("channel", SMALL, 0, what="channel", limits=(0, 3))
_AT = Field("at", SITE, member="to")
_OFFSET = Field("offset", AFFINE, 0, since=2)
_POSTED = Field("posted", FLAG, False, what="a flag", limits=(0, 1), since=2)
_TO = Field("to", CORNERS)
_FAN_CHANNEL = Field("channel", SMALL, 1, what="channel", limits=(0, 3))
_FAN = (_NOC, _FAN_CHANNEL, Field("destinations", MAYBE_AFFINE, since=2))
_TO_MANY = (_TO, _flag("include_self"), *_FAN)
_SIGNALLED = Field("semaphore", SEMAPHORE, member="signalled")
_SET_INTO = Field("into", SEMAPHORE, member="signalled")
_BY = Field("by", AFFINE, 1, member="value")
_SEMAPHORE, _VALUE = Field("semaphore", SEMAPHORE), Field("value", AFFINE)
_CONSTANT = Field("value", NUMBER, member="constant")
_ACC = Field("acc", AFFINE, 0)
_ACCUMULATE, _TRANSPOSE = _flag("accumulate"), _flag("transpose")
_AXES = (
    Field("rows", EXTENT, what="rows", limits=(1, _INT32_MAX)),
    Field("cols", EXTENT, what="cols", limits=(1, _INT32_MAX)),
    Field("depth", SMALL, 1, what="depth", limits=(1, _INT32_MAX)),
    Field("fold_rows", FOLD, what="the rows' fold", choices=FOLDS),
    Field("fold_cols", FOLD, what="the columns' fold", choices=FOLDS),
)

# "compute" operations are for engines with an accumulator. "control" ones take no step.
FAMILIES = ("control", "buffer", "transfer", "barrier", "semaphore", "compute")

# fmt: off
OPERATIONS = _operations(
    Operation(0, "loop", "control", (Field("count", COUNT),)),
    Operation(1, "end", "control"),
    Operation(2, "reserve", "buffer", _PAGES, (AT_BACK, BLOCKS, PACKS), "reserve(cb, n)",
              "Blocks until `n` pages are free. Reservations do not add up: "
              "`reserve 1; reserve 2` holds 2"),
    Operation(3, "push", "buffer", _PAGES, (AT_BACK, MOVES_PAGES, PACKS), "push(cb, n)",
              "Hands over `n` reserved pages, each with a tile written. It may not straddle the "
              "ring's end"),
    Operation(4, "wait", "buffer", _PAGES, (BLOCKS,), "wait(cb, n)",
              "Blocks until `n` pages are present, counted from the front. Any of them may be "
              "read"),
    Operation(5, "pop", "buffer", _PAGES, (MOVES_PAGES,), "pop(cb, n)",
              "Frees `n` waited pages. It may not straddle the ring's end"),
    Operation(6, "fill", "transfer", (_INTO, _CONSTANT), (),
              "fill(into, value=0)", "Sets reserved tiles, at once"),
    Operation(7, "read", "transfer", (*_ADDRESS, _INTO, _NOC, _CHANNEL, _OFFSET), (INCOMING,),
              "read(tensor, tile, into, strides=)", "Starts a transfer into the reservation"),
    Operation(8, "write", "transfer", (_FROM, *_ADDRESS, _NOC, _CHANNEL, _OFFSET, _POSTED), (),
              "write(source, tensor, tile, strides=)", "Starts a transfer to a tensor"),
    Operation(9, "send", "transfer", (_FROM, _INTO, _AT, _NOC, _CHANNEL, _POSTED), (REMOTE,),
              "send(source, into, at)", "Starts a transfer into one site's reservation"),
    Operation(10, "multicast", "transfer", (_FROM, _INTO, *_TO_MANY), (REMOTE, FANS_OUT),
              "multicast(source, into, to=(corner, corner), include_self=False)",
              "The same to a rectangle, at [the sender's address](#addresses). Each receiver must "
              "have reserved that page by the time that it is issued"),
    Operation(11, "read_barrier", "barrier", (_NOC,), (), "read_barrier()",
              "Waits for this engine's reads"),
    Operation(12, "write_barrier", "barrier", (_NOC,), (), "write_barrier()",
              "Waits until its writes, sends and multicasts have landed"),
    Operation(13, "flush", "barrier", (_NOC, _POSTED), (), "flush()",
              "Waits until they have departed, so that their source may change. With "
              "`posted=True` it waits for [the posted ones](#ordering) instead"),
    Operation(14, "atomic_barrier", "barrier", (_NOC,), (), "atomic_barrier()",
              "Waits until its increments have landed"),
    Operation(15, "sem_set", "semaphore", (_SEMAPHORE, _VALUE), (SETS_SEMAPHORE,),
              "sem_set(s, v)", "Sets the local copy, at once"),
    Operation(16, "sem_inc", "semaphore", (_SIGNALLED, _AT, _BY, _NOC, _CHANNEL, _POSTED),
              (SIGNALS, ATOMIC), "sem_inc(s, at, by=1)",
              "Starts an increment of the copy at a site"),
    Operation(17, "sem_wait", "semaphore", (_SEMAPHORE, _VALUE), (AWAITS_SEMAPHORE, BLOCKS),
              "sem_wait(s, v)", "Blocks until the local copy equals `v`"),
    Operation(18, "sem_wait_min", "semaphore", (_SEMAPHORE, _VALUE), (AWAITS_SEMAPHORE, BLOCKS),
              "sem_wait_min(s, v)", "Blocks until the local copy is at least `v`"),
    Operation(19, "sem_multicast", "semaphore", (_SEMAPHORE, _SET_INTO, *_TO_MANY),
              (SIGNALS, FANS_OUT), "sem_multicast(s, to, into=s, include_self=False)",
              "Starts a write of the local value, which is read as it departs"),
    Operation(20, "barrier", "barrier", (Field("group", GROUP),), (BLOCKS,), "barrier(group)",
              "Blocks until every member is there. It waits for no transfer"),
    Operation(21, "acquire", "compute", (Field("policy", POLICY, "fp32"), _flag("half_sync")),
              (), 'acquire(policy="fp32", half_sync=False)',
              "Takes the accumulator, whose tiles start fresh. Policies: `bf16`, `fp16`, `fp32`, "
              "`int32`, `int64`"),
    Operation(22, "release", "compute", (), (), "release()", "Gives it back"),
    Operation(23, "pack", "compute", (_INTO, _ACC, _ACCUMULATE), (PACKS,),
              "pack(into, acc, accumulate=False)",
              "Rounds tiles into the reservation, or adds to what is already in that slot of the "
              "ring"),
    Operation(24, "copy", "compute", (_FROM, _ACC, _TRANSPOSE), (),
              "copy(source, acc, transpose=False)",
              "Loads tiles, each transposed if asked. This reloads a spilled sum"),
    Operation(25, "add", "compute", (_FROM, _ACC), (), "add(source, acc)", "Adds tiles"),
    Operation(26, "bias", "compute", (_FROM, _ACC), (), "bias(source, acc)",
              "Adds each tile's first row to all rows"),
    Operation(27, "matmul", "compute",
              (Field("a", SOURCE, member="source"), Field("b", SOURCE, member="other"), _ACC,
               _TRANSPOSE), (), "matmul(a, b, acc, transpose=False)",
              "Adds the product of two blocks, or of `a` and `b` transposed"),
    Operation(28, "requantize", "compute",
              (_ACC, Field("multiplier", NUMBER, member="constant"),
               Field("shift", SMALL, what="the shift", limits=(0, 63))), (),
              "requantize(multiplier, shift, acc)",
              "`(v * multiplier) >> shift` on one tile of integers"),
    Operation(29, "relu", "compute", (_ACC,), (), "relu(acc)",
              "Negative values of one tile become 0"),
    Operation(30, "generic", "compute", (_ACC, _ACCUMULATE, *_AXES, Field("body", BODY)), (),
              "generic(body, acc, ...)", "[The generic form](#the-generic-form)"),
    Operation(31, "fetch", "transfer", (_FROM, _INTO, _AT, _NOC, _CHANNEL), (INCOMING,),
              "fetch(source.absolute, into, at)",
              "Starts a read of another site's buffer, which `read_barrier` covers", since=2),
    Operation(32, "peek", "transfer", (_FROM,), (), "peek(source)",
              "Reads tiles at once and keeps nothing, as a load through a pointer does", since=2),
    Operation(33, "sem_send", "semaphore", (_SEMAPHORE, _SET_INTO, _AT, _NOC, _CHANNEL),
              (SIGNALS,), "sem_send(s, at, into=s)", "`sem_multicast` to one site, as a unicast",
              since=2),
    Operation(34, "sem_inc_multicast", "semaphore", (_SIGNALLED, _TO, _BY, *_FAN),
              (SIGNALS, ATOMIC, FANS_OUT), "sem_inc_multicast(s, to, by=1)",
              "Starts an increment at each other site of a rectangle", since=2),
    Operation(35, "store", "transfer", (_INTO,), (), "store(into)",
              "Writes [opaque](#opaque-work) values at once, as a store through a pointer does",
              since=2),
    Operation(36, "unpack", "compute", (_FROM,), (), "unpack(source)",
              "Reads tiles or bytes for [opaque](#opaque-work) arithmetic", since=2),
    Operation(37, "pack_opaque", "compute", (_INTO,), (PACKS,), "pack_opaque(into)",
              "Writes its result, after the reads before it", since=2),
    Operation(38, "assume_room", "buffer", _PAGES, (AT_BACK, PACKS), "assume_room(cb, n)",
              "`reserve` for a kernel that has none: where that would block, this is "
              "`buffer_overflow`", since=2),
    Operation(39, "assume_pages", "buffer", _PAGES, (), "assume_pages(cb, n)",
              "The same for `wait`, with `pop_before_wait`", since=2),
    Operation(40, "sem_assume", "semaphore", (_SEMAPHORE, _VALUE), (AWAITS_SEMAPHORE,),
              "sem_assume(s, v)", "The same for `sem_wait`, with `semaphore_protocol`: a plain "
              "load, which must give `v` in every order", since=2),
    Operation(41, "sem_write", "semaphore", (_SIGNALLED, _VALUE, _AT, _NOC, _CHANNEL), (SIGNALS,),
              "sem_write(s, v, at)", "Starts a write of `v`, which travels as `sem_send` does",
              since=2),
)
# fmt: on

_A, _B, _C = (Field(key, ARGUMENT, member=f"arguments[{i}]") for i, key in enumerate("abc"))
_LOAD = (
    Field("from", OPERAND, member="tiles"),
    _flag("flat", "flat"),
    Field("row", MAP, 0),
    Field("col", MAP, 0),
    Field("row_by", GATHER, -1, "arguments[0]", "the gathered row's node"),
    Field("col_by", GATHER, -1, "arguments[1]", "the gathered column's node"),
)
_ROUNDING = Field("rounding", ROUNDING, "floor", what="the rounding", choices=ROUNDINGS)
_DIV_ROUNDING = Field("rounding", DIVISION_ROUNDING, "floor", choices=ROUNDINGS)
_BOUND = Field("bound", WHOLE, what="the bound", limits=(1, _INT32_MAX))

# A "leaf" brings values in. "any" computes in either kind of body, "integer" needs an integer
# body, and "float" makes its body a float one.
NODE_FAMILIES = ("leaf", "any", "integer", "float")

NODES = _operations(
    Operation(0, "constant", "leaf", (_CONSTANT,), usage="2.5"),
    Operation(1, "position", "leaf", (Field("value", MAP, member="col"),), usage="expr.ROW"),
    Operation(2, "load", "leaf", _LOAD, usage="tiles.at(row, col)"),
    Operation(3, "add", "any", (_A, _B), usage="a + b"),
    Operation(4, "sub", "any", (_A, _B), usage="a - b"),
    Operation(5, "mul", "any", (_A, _B), usage="a * b"),
    Operation(6, "min", "any", (_A, _B), usage="expr.minimum(a, b)"),
    Operation(7, "max", "any", (_A, _B), usage="expr.maximum(a, b)"),
    Operation(8, "div", "any", (_A, _B, _DIV_ROUNDING), usage="expr.div(a, b)"),
    Operation(9, "shift_left", "any", (_A, _B), usage="a << b"),
    Operation(10, "shift_right", "any", (_A, _B, _ROUNDING), usage="expr.shift_right(a, b)"),
    Operation(11, "equal", "any", (_A, _B), usage="a == b"),
    Operation(12, "less", "any", (_A, _B), usage="a < b"),
    Operation(13, "select", "any", (_A, _B, _C), usage="expr.select(a, b, c)"),
    Operation(14, "abs", "any", (_A,), usage="abs(a)"),
    Operation(15, "relu", "any", (_A,), usage="expr.relu(a)"),
    Operation(16, "bounded", "any", (_A, _BOUND), usage="expr.bounded(a, bound)"),
    Operation(17, "bit_and", "integer", (_A, _B), usage="a & b"),
    Operation(18, "bit_or", "integer", (_A, _B), usage="a | b"),
    Operation(19, "bit_xor", "integer", (_A, _B), usage="a ^ b"),
    Operation(20, "bit_length", "integer", (_A,), usage="expr.bit_length(a)"),
    Operation(21, "divide", "float", (_A, _B), usage="a / b"),
    Operation(22, "exp", "float", (_A,), usage="expr.exp(a)"),
    Operation(23, "ln", "float", (_A,), usage="expr.ln(a)"),
    Operation(24, "reciprocal", "float", (_A,), usage="expr.reciprocal(a)"),
    Operation(25, "rsqrt", "float", (_A,), usage="expr.rsqrt(a)"),
    Operation(26, "silu", "float", (_A,), usage="expr.silu(a)"),
)

CHOICES = {
    "role": ROLES,
    "kind": KINDS,
    "fill": FILLS,
    "fold": FOLDS,
    "rounding": ROUNDINGS,
    "scheduler": SCHEDULERS,
}
_TABLES: list[Mapping[str, Target | Operation | Choice]] = [TARGETS, OPERATIONS, NODES]
# The keys of a block of tiles, of a program and of a buffer, that came after the first version.
LATER_OF_TILES = {"absolute": 2, "offset": 2, "bytes": 2}
LATER_OF_PROGRAMS = {"unrolled": 2}
LATER_OF_BUFFERS = {"tensor": 2, "first": 2}
NEWEST = max(row.since for table in (*_TABLES, *CHOICES.values()) for row in table.values())
FORMATS = {version: f"{FORMAT}/{version}" for version in range(1, NEWEST + 1)}
