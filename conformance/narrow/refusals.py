"""Each file has a size that is small or right once it is cut to 32 bits."""

from collections.abc import Iterator
from functools import partial

from conformance import Fixture
from conformance.choreographies import recording
from conformance.choreographies import refusals_programs as programs
from conformance.ops.draft import Draft, port
from conformance.ops.files import POLICY, SECTIONS, WORKSPACE, loading, sample
from conformance.ops.oracle import container
from tessera import choreo

WRAP, ADDRESSABLE = 2**32, 2**31 - 1
MALFORMED, LIMIT = "graph_malformed", "limit_exceeded"


def _with_word(index: int, value: int) -> bytes:
    words = bytearray(SECTIONS["graph"])
    words[8 * index : 8 * index + 8] = container.pack([value])
    return container.seal(POLICY, SECTIONS | {"graph": bytes(words)})


def _wrapping() -> Iterator[Fixture]:
    manifest = container.manifest_text(POLICY, SECTIONS)
    longer = manifest.replace(b"section constants 8 ", b"section constants %d " % (WRAP + 8))
    yield loading("section", "container_malformed", container.assemble(POLICY, longer, SECTIONS))
    yield loading("workspace", "policy_mismatch", _with_word(2, WRAP + WORKSPACE))
    offset = 22  # the word that holds the constant's
    yield loading("constant_offset_just_passes", None, _with_word(offset, 0))
    yield loading("constant_offset", MALFORMED, _with_word(offset, WRAP))
    graph = sample()["graph"]
    graph["nodes"].append({**graph["nodes"][1], "type": "int32", "shape": [WRAP // 4 + 1]})
    yield loading("constant_bytes", MALFORMED, container.sealed(graph, WORKSPACE))


def _graph(name: str, dtype: str, count: int, edge: str | None = None) -> Fixture:
    g = Draft()
    output = port(g.input([count], dtype), edge, 1 if edge else 0)
    file = container.sealed(g.case([output])["graph"], WRAP)
    return loading(name, None, file)


def _program(name: str, count: int) -> Fixture:
    tensor = programs.tensor(programs.INT32, shape=[count], plane=[1, count])
    file = programs.sealed(programs.sections(tensors=[tensor]))
    return Fixture(name, None, partial(choreo.load, file), partial(recording.load, sealed=file))


def build() -> Iterator[Fixture]:
    yield from _wrapping()
    yield _graph("workspace_just_passes", "int8", ADDRESSABLE)
    yield _graph("workspace_past_the_addresses", "int16", 2**30).on_32_bits(LIMIT)
    yield _graph("workspace_wraps", "int32", WRAP // 4).on_32_bits(LIMIT)
    yield _graph("edge_just_passes", "int8", ADDRESSABLE // 4, "dequantize")
    yield _graph("edge_wraps", "int8", WRAP // 4, "dequantize").on_32_bits(LIMIT)
    yield _program("tensor_just_passes", ADDRESSABLE // 4)
    yield _program("tensor_wraps", WRAP // 4).on_32_bits(LIMIT)
