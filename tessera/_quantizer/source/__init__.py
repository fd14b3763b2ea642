"""Reads an ONNX model as the floats that it computes, and puts that in canonical form.

The canonical form is standard ONNX, with batch norms and constant scales folded, and four more:

    tessera.Linear(x, weights[N, K], bias[N])               along the last axis
    tessera.Norm(x, gain[C], bias[C]; epsilon, center)      along the last axis
    tessera.Activate(x; name)                               x * gate(x), for a gate of `GATES`
    tessera.Attention(q[..., T, D], k[..., D, S], v[..., S, E], [mask]; scale, causal)

The mask is added to the scaled scores, and may hold minus infinity.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tessera import _files, importers
from tessera._float_mode import in_default_float_mode
from tessera._native import Refusal
from tessera._quantizer.source import (
    activations,
    affine,
    attention,
    fused,
    fused_attention,  # noqa: F401 - it enters its spellings in the table
    levels,
    linear,
    norms,
    views,
)
from tessera._quantizer.source.draft import rewritten
from tessera._quantizer.source.floats import check_numbers, in_float32
from tessera._quantizer.source.plain import drop, settled
from tessera.importers.onnx import extension
from tessera.importers.onnx.extension import (
    Body,
    Declared,
    chosen_outputs,
    inlined,
    ordered,
    parsing,
)

ModelSource = _files.Path | bytes | bytearray | memoryview


class Source(NamedTuple):
    """One model twice, in float32. A tensor that has the same name in both has the same value."""

    as_written: Body  # but with no other tool's quantisation, and no runtime's own operators
    canonical: Body


def _contents(source: ModelSource) -> bytes:
    if isinstance(source, bytes | bytearray | memoryview):
        name, data = "the data", bytes(source)
    elif isinstance(source, str | os.PathLike):
        name, data = os.fspath(source), _files.read_bytes(source)
    elif hasattr(source, "SerializeToString"):
        name, data = "the message", source.SerializeToString()
    else:
        message = f"a model is a path or bytes, not {type(source).__name__}"
        raise Refusal("invalid_argument", message)
    if next((it.name for it in importers.FORMATS if it.recognises(data)), None) != "onnx":
        message = f"{name} does not begin as an .onnx model does, and only those are quantised"
        raise Refusal("not_a_container", message)
    return data


def _parsed(source: ModelSource, outputs: Sequence[str] | None) -> Body:
    folder = Path(source).parent if isinstance(source, str | os.PathLike) else None
    body = inlined(*extension.read(_contents(source), folder))
    chosen = chosen_outputs(body, outputs)
    nodes = ordered(body.nodes, chosen)
    if undefined := sorted({*chosen} - {*body.names}):
        raise extension.malformed(f'nothing defines the output "{undefined[0]}"')
    read = {*chosen, *(name for node in nodes for name in node.reads)}
    inputs = [name for name in body.inputs if name in read or not outputs]
    declared = dict.fromkeys(chosen, Declared("", None)) | body.declared
    return Body(nodes, inputs, chosen, body.constants, declared)


def _in_floats(body: Body) -> Body:
    body = in_float32(levels.with_packed_types(body))
    check_numbers(body)
    body = settled(body, fused.spell, levels.unpack)
    body = settled(body, levels.undo)
    check_numbers(body)
    return body


def _canonical(body: Body) -> Body:
    body = rewritten(body, linear.recognise, affine.spell_batch_norm, affine.fold_padding)
    body = rewritten(body, views.shorten)
    if any(node.kind == "Softmax" and node.attributes.get("axis", -1) != -1 for node in body.nodes):
        body = rewritten(rewritten(body, attention.turn), views.shorten)
    body = rewritten(body, norms.recognise, activations.recognise)
    body = rewritten(body, affine.fold, linear.split)
    body = rewritten(body, attention.recognise)
    body = rewritten(body, attention.unfold_heads)
    body = rewritten(body, drop, views.read_sizes_early, views.shorten)
    check_numbers(body)
    return body


@in_default_float_mode
def read(source: ModelSource, outputs: Sequence[str] | None = None) -> Source:
    """Of a path, or of the bytes of a model that keeps no data in other files.

    outputs: the tensors to cut it at.
    """
    with parsing("ONNX"), np.errstate(all="ignore"):
        as_written = _in_floats(_parsed(source, outputs))
        return Source(as_written, _canonical(as_written))


class Outline(NamedTuple):
    inputs: dict[str, Declared]  # as the quantised model takes them
    data_files: list[Path]  # beside the model


def outline(path: Path) -> Outline:
    """What a command must know before it reads samples or writes a file."""
    with parsing("ONNX"):
        inputs, locations = extension.outline(_contents(path))
    floats = in_float32(Body([], list(inputs), [], {}, inputs)).declared
    return Outline(floats, [path.parent / location for location in locations])
