"""Sealed choreographies that the loader refuses. They are written word by word, as the builder
seals nothing that it cannot load."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from conformance import Fixture
from conformance.choreographies import recording
from conformance.ops.oracle import container
from tessera import choreo

SOURCES = ("tessera/_engine/choreo/decode.pyx", "tessera/_engine/choreo/reader.pyx")

_MALFORMED, _TARGET, _LIMIT = "program_malformed", "target_limit", "limit_exceeded"
_UNSUPPORTED = "unsupported"

# The numbers of the format.
INT8, INT32, UINT64, FP32 = 2, 6, 9, 12
INPUT, STATE, OUTPUT = 0, 2, 3
READER, COMPUTE = 0, 2
NO_FILL, DATA, IOTA = 0, 1, 3
LOOP, END, WAIT, READ, WRITE, SEND, FLUSH = 0, 1, 4, 7, 8, 9, 13
RELEASE, MATMUL, REQUANTIZE, RELU, GENERIC = 22, 27, 28, 29, 30
COPY, FETCH, PEEK = 24, 31, 32
CONSTANT, DIV, BIT_LENGTH = 0, 8, 20
DOUBLE_ROUNDING = 4
FIRST_COUNTER = 6
ZERO = (0, 0)  # an affine value without terms
ROUTE = (0, 0)  # the network and the channel
HOME = ((0, 0),)


class Piece(NamedTuple):
    """What a declaration or an operation adds to two sections."""

    names: Sequence[str]
    words: Sequence[int]


def _joined(*pieces: Piece) -> Piece:
    names = [name for piece in pieces for name in piece.names]
    return Piece(names, [word for piece in pieces for word in piece.words])


def _counted(pieces: Sequence[Piece]) -> Piece:
    return _joined(Piece([], [len(pieces)]), *pieces)


def tensor(
    dtype: int = INT32,
    role: int = INPUT,
    shape: Sequence[int] = (2, 2),
    plane: Sequence[int] = (2, 2),
    fill: int = NO_FILL,
    name: str = "x",
) -> Piece:
    return Piece(["tensor", name], [dtype, role, len(shape), *shape, *plane, fill])


def buffer(
    dtype: int = INT32,
    pages: int = 1,
    tiles: int = 1,
    alias: int = -1,
    sites: Sequence[Sequence[int]] = HOME,
) -> Piece:
    places = [word for site in sites for word in site]
    return Piece(["buffer", "a"], [dtype, pages, tiles, alias, len(sites), *places])


def op(code: int, *words: int) -> Piece:
    return Piece(["op"], [code, *words])


def tiles(buffer: int = 0, cols: int = 1) -> Sequence[int]:
    return [buffer, *ZERO, 1, cols, cols, 0]


def generic(*nodes: Sequence[int], rows: int = 1) -> Piece:
    body = [word for node in nodes for word in node]
    return op(GENERIC, *ZERO, 0, rows, 1, 1, 0, 0, len(nodes), *body)


def engine(*ops: Piece, kind: int = COMPUTE, name: str = "e", x: int = 0) -> Piece:
    site_and_item = [1, x, 0, 0, 0, 0, 0]
    return _joined(Piece(["engine", name], [kind, 0]), _counted(ops), Piece([], site_and_item))


def sections(
    *ops: Piece,
    tile: int = 2,
    tensors: Sequence[Piece] = (tensor(),),
    buffers: Sequence[Piece] = (buffer(),),
    semaphores: int = 0,
    trips: Sequence[Piece] = (),
    engines: Sequence[Piece] | None = None,
    claimed_ops: int | None = None,
) -> dict[str, bytes]:
    """By default, one engine with these operations."""
    engines = [engine(*ops)] if engines is None else engines
    groups: list[Piece] = []
    declared = tensors, buffers, [Piece(["semaphore", "s"], [0])] * semaphores, groups, trips
    whole = _joined(
        Piece([], [tile]),
        *map(_counted, declared),
        _counted([Piece(["main"], [])]),
        Piece([], [len(engines), claimed_ops or len(ops)]),
        *engines,
    )
    names = "".join(f"{name}\0" for name in whole.names).encode()
    return {"program": container.pack(whole.words), "names": names, "constants": b""}


def sealed(parts: dict[str, bytes], target: str = "wormhole", version: int = 1) -> bytes:
    policy = container.policy_text(target, 0, opset=f"tessera-choreo/{version}", lowering="none")
    return container.seal(policy, parts, "choreography")


def _nested(depth: int) -> dict[str, bytes]:
    return sections(*[op(LOOP, -1, 1)] * depth, *[op(END)] * depth)


def _read(index: Sequence[int]) -> Piece:
    return op(READ, 0, *ZERO, 1, 1, 1, *index, *ZERO, 1, 1, 1, *tiles(), *ROUTE)


def _send(into: Sequence[int]) -> Piece:
    return op(SEND, *tiles(), *into, *ZERO, *ZERO, *ROUTE)


def _matmul(a: Sequence[int], b: Sequence[int]) -> Piece:
    return op(MATMUL, *a, *b, *ZERO, 0)


def _strided(stride: int) -> dict[str, bytes]:
    return sections(op(LOOP, -1, 2**30), op(RELU, 0, 1, FIRST_COUNTER, stride), op(END))


_PLAIN = sections(op(FLUSH, 0))
_ONE, _REAL = (CONSTANT, 0, 1), (CONSTANT, 1, 0)
_MIXED = (buffer(), buffer(FP32))
_WRITE = op(WRITE, *tiles(), 0, *ZERO, 1, 1, 0, *ROUTE)
_TRIP = Piece(["trip"], [0, 0, 0, 1, 0, 1])
_FAR = ((1, 0),)

# The code, sections that just pass, and sections that are refused.
_PAIRS = {
    "tile": (_MALFORMED, sections(tile=4), sections(tile=3)),
    "site": (_TARGET, sections(engines=[engine(x=7)]), sections(engines=[engine(x=8)])),
    "elements": (
        _LIMIT,
        sections(tensors=[tensor(shape=[2**31 - 1], plane=[1, 2**31 - 1])]),
        sections(tensors=[tensor(shape=[2**30, 2], plane=[2**30, 2])]),
    ),
    "plane": (
        _MALFORMED,
        sections(tensors=[tensor(plane=[1, 4])]),
        sections(tensors=[tensor(plane=[1, 3])]),
    ),
    "constants": (
        _MALFORMED,
        sections(tensors=[tensor(fill=DATA)]) | {"constants": bytes(16)},
        sections(tensors=[tensor(fill=DATA)]) | {"constants": bytes(8)},
    ),
    "fill": (
        _MALFORMED,
        sections(tensors=[tensor(role=STATE, fill=IOTA)]),
        sections(tensors=[tensor(role=OUTPUT, fill=IOTA)]),
    ),
    "name": (
        _LIMIT,
        sections(tensors=[tensor(name="n" * 4096)]),
        sections(tensors=[tensor(name="n" * 4097)]),
    ),
    "buffer_sites": (
        _MALFORMED,
        sections(buffers=[buffer(sites=HOME + _FAR)]),
        sections(buffers=[buffer(sites=HOME + HOME)]),
    ),
    "alias": (
        "remote_buffer",
        sections(buffers=[buffer(), buffer(alias=0)]),
        sections(buffers=[buffer(), buffer(alias=0, sites=_FAR)]),
    ),
    "buffers": (_TARGET, sections(buffers=[buffer()] * 32), sections(buffers=[buffer()] * 33)),
    "memory": (
        _TARGET,
        sections(tile=32, buffers=[buffer(INT8, 1464)]),
        sections(tile=32, buffers=[buffer(INT8, 1465)]),
    ),
    "semaphores": (_TARGET, sections(semaphores=16), sections(semaphores=17)),
    "trip": (
        _MALFORMED,
        sections(tensors=[tensor(role=STATE)], trips=[_TRIP]),
        sections(tensors=[tensor(role=OUTPUT)], trips=[_TRIP]),
    ),
    "engines": (
        _TARGET,
        sections(engines=[engine(name=f"e{i}") for i in range(8)]),
        sections(engines=[engine(name=f"e{i}") for i in range(9)]),
    ),
    "engine_goes_on": (
        _MALFORMED,
        sections(engines=[engine(), engine()]),
        sections(engines=[engine(), engine(kind=READER)]),
    ),
    "locality": (
        "remote_buffer",
        sections(op(WAIT, 0, 1)),
        sections(op(WAIT, 0, 1), buffers=[buffer(sites=_FAR)]),
    ),
    "operation": (_MALFORMED, sections(op(RELEASE)), sections(op(2**20))),
    "noc": (_MALFORMED, sections(op(FLUSH, 1)), sections(op(FLUSH, 2))),
    "nesting": (_LIMIT, _nested(8), _nested(9)),
    "index": (_LIMIT, _strided(2**30), _strided(2**30 + 1)),
    "index_type": (
        _UNSUPPORTED,
        sections(_read(tiles(0)), buffers=_MIXED),
        sections(_read(tiles(1)), buffers=_MIXED),
    ),
    "written_role": (
        _UNSUPPORTED,
        sections(_WRITE, tensors=[tensor(role=STATE)]),
        sections(_WRITE),
    ),
    "send_type": (
        _UNSUPPORTED,
        sections(_send(tiles(0)), buffers=_MIXED),
        sections(_send(tiles(1)), buffers=_MIXED),
    ),
    "matmul_types": (
        _UNSUPPORTED,
        sections(_matmul(tiles(1), tiles(1)), buffers=_MIXED),
        sections(_matmul(tiles(0), tiles(1)), buffers=_MIXED),
    ),
    "multiplier": (
        _MALFORMED,
        sections(op(REQUANTIZE, *ZERO, 0, 1, 0)),
        sections(op(REQUANTIZE, *ZERO, 1, 1, 0)),
    ),
    "body": (_LIMIT, sections(generic(*[_ONE] * 4096)), sections(generic(*[_ONE] * 4097))),
    "rows": (_UNSUPPORTED, sections(generic(_ONE, rows=2)), sections(generic(_ONE, rows=3))),
    "rounding": (
        _UNSUPPORTED,
        sections(generic(_ONE, (DIV, 0, 0, 0))),
        sections(generic(_ONE, (DIV, 0, 0, DOUBLE_ROUNDING))),
    ),
    "bits_of_a_float": (
        _UNSUPPORTED,
        sections(generic(_ONE, (BIT_LENGTH, 0))),
        sections(generic(_REAL, (BIT_LENGTH, 0))),
    ),
    "argument": (
        _MALFORMED,
        sections(generic(_ONE, (BIT_LENGTH, 0))),
        sections(generic(_ONE, (BIT_LENGTH, 1))),
    ),
}
_REFUSED = {
    "no_engine": ("not_scheduled", sections(engines=[])),
    "too_many_operations": (_LIMIT, sections(claimed_ops=2**20 + 1)),
    "uint64": (_UNSUPPORTED, sections(tensors=[tensor(UINT64)])),
    "vast_buffer": (_TARGET, sections(buffers=[buffer(pages=2**16, tiles=2**15)])),
    "open_loop": (_MALFORMED, sections(op(LOOP, -1, 1))),
    "stray_end": (_MALFORMED, sections(op(END))),
    "counter_outside_its_loop": (_MALFORMED, sections(op(RELU, 0, 1, FIRST_COUNTER, 1))),
    "counter_after_its_loop": (
        _MALFORMED,
        sections(op(LOOP, -1, 1), op(END), op(RELU, 0, 1, FIRST_COUNTER, 1)),
    ),
    "empty_body": (_MALFORMED, sections(generic())),
    "operation_of_a_later_format": (_MALFORMED, sections(op(PEEK, *tiles()))),
    "unknown_node": (_MALFORMED, sections(generic((2**20,)))),
    "reader_computes": (
        _UNSUPPORTED,
        sections(op(RELEASE), engines=[engine(op(RELEASE), kind=READER)]),
    ),
    "send_shapes": (_MALFORMED, sections(_send(tiles(cols=2)))),
    "matmul_shapes": (_MALFORMED, sections(_matmul(tiles(cols=2), tiles()))),
    "words_left_over": (_MALFORMED, _PLAIN | {"program": _PLAIN["program"] + bytes(8)}),
    "words_cut": (_MALFORMED, _PLAIN | {"program": _PLAIN["program"][:-8]}),
    "names_cut": (_MALFORMED, _PLAIN | {"names": _PLAIN["names"][:-1]}),
    "half_a_word": (_MALFORMED, _PLAIN | {"program": _PLAIN["program"] + bytes(4)}),
    "another_section": (_MALFORMED, _PLAIN | {"extra": b""}),
}


def _ring(dtype: int = INT32, share: Sequence[int] = (-1,)) -> Piece:
    """A buffer of the second version. `share` is its tensor, and each site's first tile."""
    return _joined(buffer(dtype), Piece([], share))


def _second(
    *ops: Piece, role: int = INPUT, rings: Sequence[Piece] = (_ring(), _ring(FP32))
) -> dict[str, bytes]:
    return sections(*ops, tensors=[tensor(role=role)], buffers=rings)


def _range(offset: int | None = 0, size: int = 4, buffer: int = 0, cols: int = 1) -> list[int]:
    return [*tiles(buffer, cols), 0, *([0] if offset is None else [1, offset, 0]), size]


def _read_into(into: Sequence[int], offset: int = 0, index: Sequence[int] = ()) -> Piece:
    term = [1, *index, *ZERO, 1, 1, 1] if index else [0]
    return op(READ, 0, *ZERO, 1, 1, *term, *into, *ROUTE, offset, 0)


def _fetch(source: Sequence[int], into: Sequence[int]) -> Piece:
    return op(FETCH, *source, *into, *ZERO, *ZERO, *ROUTE)


_WHOLE, _ABSOLUTE = _range(None, -1), [*tiles(), 1, 0, -1]
_ABSOLUTE_RANGE = [*tiles(), 1, 0, 4]

# The code, an operation of the second version that just passes, and one that is refused.
_ADDRESSED = {
    "range_of_no_bytes": (_MALFORMED, op(PEEK, *_range()), op(PEEK, *_range(size=0))),
    "range_with_a_shape": (_MALFORMED, op(PEEK, *_range(size=32)), op(PEEK, *_range(cols=2))),
    "offset_without_a_size": (_MALFORMED, op(PEEK, *_WHOLE), op(PEEK, *_range(4, -1))),
    "range_cuts_an_element": (_MALFORMED, op(PEEK, *_range(4)), op(PEEK, *_range(2))),
    "range_converts": (_UNSUPPORTED, _read_into(_range()), _read_into(_range(buffer=1))),
    "offset_of_whole_tiles": (_MALFORMED, _read_into(_range(), 4), _read_into(_WHOLE, 4)),
    "index_in_a_range": (
        _UNSUPPORTED,
        _read_into(_WHOLE, index=_ABSOLUTE),
        _read_into(_WHOLE, index=_range()),
    ),
    "range_computed_on": (
        _UNSUPPORTED,
        op(COPY, *_WHOLE, *ZERO, 0),
        op(COPY, *_range(), *ZERO, 0),
    ),
    "fetch_by_pointer": (_MALFORMED, _fetch(_ABSOLUTE, _WHOLE), _fetch(_WHOLE, _WHOLE)),
    "ranges_of_two_sizes": (
        _MALFORMED,
        _fetch(_ABSOLUTE_RANGE, _range()),
        _fetch(_ABSOLUTE_RANGE, _range(size=8)),
    ),
}
_FILLED = _second(rings=[_ring(share=(0, 0))])
_SECOND_PAIRS = {
    **{name: (code, _second(good), _second(bad)) for name, (code, good, bad) in _ADDRESSED.items()},
    "share_past_its_tensor": (_MALFORMED, _FILLED, _second(rings=[_ring(share=(0, 1))])),
    "share_of_an_output": (
        _UNSUPPORTED,
        _FILLED,
        _second(role=OUTPUT, rings=[_ring(share=(0, 0))]),
    ),
}


def files() -> Iterator[tuple[str, str | None, bytes]]:
    """Each one's name, its code, and the file."""
    for version, pairs in ((1, _PAIRS), (2, _SECOND_PAIRS)):
        for name, (code, good, bad) in pairs.items():
            yield f"{name}_just_passes", None, sealed(good, version=version)
            yield name, code, sealed(bad, version=version)
    for name, (code, parts) in _REFUSED.items():
        yield name, code, sealed(parts)
    yield "blackhole", None, sealed(_PLAIN, "blackhole")
    yield "unknown_target", "policy_mismatch", sealed(_PLAIN, "gpu")


def build() -> Iterator[Fixture]:
    for name, code, file in files():
        record = partial(recording.load, sealed=file, refusal=code)
        fixture = Fixture(name, code, partial(choreo.load, file), record)
        yield fixture.on_32_bits(_LIMIT) if name == "elements_just_passes" else fixture
