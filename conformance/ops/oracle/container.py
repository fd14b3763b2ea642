"""Writes the sealed file of docs/container.md. It checks nothing, so it can write bad ones too."""

import struct
from collections.abc import Iterable, Mapping
from hashlib import sha256

from conformance.ops.oracle.terms import (
    EDGES,
    OPERATORS,
    RANKING_OPERATORS,
    ROW_OPERATORS,
    SEQUENCE_OPERATORS,
    TYPES,
    Graph,
)

MAGIC = bytes.fromhex("89 54 53 52 0D 0A 1A 0A")
CHUNK = 2**20


def policy_text(profile: str, workspace: int | str, **changes: str) -> bytes:
    fields = {"opset": "tessera-ops/1", "profile": profile, "lowering": "conformance/1"}
    fields |= {"entry": "main", "workspace": str(workspace), **changes}
    return "".join(["tessera-policy/1\n", *(f"{k} {v}\n" for k, v in fields.items())]).encode()


def section_hash(data: bytes, version: int) -> str:
    if version == 2:
        data = b"".join(sha256(data[at : at + CHUNK]).digest() for at in range(0, len(data), CHUNK))
    return sha256(data).hexdigest()


def manifest_text(
    policy: bytes, sections: Mapping[str, bytes], kind: str = "graph", version: int = 1
) -> bytes:
    lines = [f"tessera-manifest/{version}", f"kind {kind}", f"policy {sha256(policy).hexdigest()}"]
    lines += [f"section {k} {len(it)} {section_hash(it, version)}" for k, it in sections.items()]
    return "".join(line + "\n" for line in lines).encode()


def assemble(
    policy: bytes, manifest: bytes, sections: Mapping[str, bytes], version: int = 1
) -> bytes:
    body = policy + manifest
    for data in sections.values():
        body += bytes(-len(body) % 64) + data
    sizes = version, len(sections), 64 + len(body), len(policy), len(manifest)
    return MAGIC + struct.pack("<IIQII", *sizes) + sha256(manifest).digest() + body


def seal(
    policy: bytes, sections: Mapping[str, bytes], kind: str = "graph", version: int = 1
) -> bytes:
    return assemble(policy, manifest_text(policy, sections, kind, version), sections, version)


def pack(words: Iterable[int]) -> bytes:
    return b"".join(word.to_bytes(8, "little", signed=True) for word in words)


def version_of(graph: Graph) -> int:
    """The oldest operator set that holds the graph."""
    if "attachments" in graph or "extents" in graph:
        return 2
    newer = *RANKING_OPERATORS, *ROW_OPERATORS, *SEQUENCE_OPERATORS
    return 2 if any(node["op"] in newer for node in graph["nodes"]) else 1


def _extent_words(graph: Graph) -> list[int]:
    extents = graph["extents"]
    axes = [
        [index, axis, *map(product.count, range(len(extents)))]
        for index, node in enumerate(graph["nodes"])
        for axis, product in enumerate(node.get("open", ()))
        if product
    ]
    records = [[it["least"], it["most"], it["total_of"]] for it in extents]
    for index, it in enumerate(extents):
        if "formula" in it:
            records[index] += [*it["formula"], *map(it["of"].count, range(index))]
    return [len(extents), len(axes), *(word for record in records + axes for word in record)]


def sections_of(graph: Graph, workspace: int) -> dict[str, bytes]:
    """GraphNode `i` is named "n{i}", the ports "x{i}" and "y{i}", and the extents "e{i}"."""
    nodes, inputs, outputs = graph["nodes"], graph["inputs"], graph["outputs"]
    words = [
        version_of(graph),
        int(graph["profile"][3:]),
        workspace,
        len(nodes),
        len(inputs),
        len(outputs),
    ]
    constants = b""
    for node in nodes:
        attributes = node["attributes"]
        if "value" in node:
            attributes = [len(constants)]
            constants += node["value"].astype(node["value"].dtype.newbyteorder("<")).tobytes()
            constants += bytes(-len(constants) % (8 if version_of(graph) == 1 else 64))
        lists = node["shape"], node["operands"], attributes
        words += [OPERATORS.index(node["op"]), TYPES.index(node["type"]), 1, *map(len, lists)]
        words += [word for each in lists for word in each]
    for port in (*inputs, *outputs):
        words += [port["node"], EDGES.index(port["edge"]), port["axis"]]
        words += [port["scale_bits"], port["zero_point"]]
    if "extents" in graph:
        words += _extent_words(graph)
    counts = zip("nxye", map(len, (nodes, inputs, outputs, graph.get("extents", ()))), strict=True)
    names = "".join(f"{letter}{i}\0" for letter, count in counts for i in range(count))
    attached = {f"attachment/{name}": it for name, it in graph.get("attachments", {}).items()}
    return {"graph": pack(words), "names": names.encode(), "constants": constants, **attached}


def sealed(graph: Graph, workspace: int) -> bytes:
    policy = policy_text(graph["profile"], workspace, opset=f"tessera-ops/{version_of(graph)}")
    return seal(policy, sections_of(graph, workspace), version=version_of(graph))
