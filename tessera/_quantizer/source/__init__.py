"""Reads an ONNX model as the floats that it computes, and puts that in canonical form.

The canonical form is standard ONNX, with batch norms and constant scales folded, and four more:

    tessera.Linear(x, weights[N, K], bias[N])               along the last axis
    tessera.Norm(x, gain[C], bias[C]; epsilon, center)      along the last axis
    tessera.Activate(x; name)                               x * gate(x), for a gate of `GATES`
    tessera.Attention(q[..., T, D], k[..., D, S], v[..., S, E], [mask]; scale, causal)

The mask is added to the scaled scores, and may hold minus infinity.
"""

import os
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tessera import _files
from tessera._float_mode import in_default_float_mode
from tessera._native import Refusal
from tessera._quantizer.source import activations, affine, attention, levels, linear, norms, views
from tessera._quantizer.source.draft import rewritten
from tessera._quantizer.source.floats import check_numbers, in_float32
from tessera._quantizer.source.plain import drop, settled
from tessera.importers.onnx import extension
from tessera.importers.onnx.extension import Body, inlined, ordered, parsing

ModelSource = _files.Path | bytes | bytearray | memoryview


class Source(NamedTuple):
    """One model twice, in float32. A tensor that has the same name in both has the same value."""

    as_written: Body  # but with no other tool's quantisation, and no runtime's own operators
    canonical: Body


def _parsed(source: ModelSource) -> Body:
    if isinstance(source, bytes | bytearray | memoryview):
        return inlined(*extension.read(bytes(source), None))
    if not isinstance(source, str | os.PathLike):
        raise Refusal(
            "invalid_argument", f"a model is a path or bytes, not {type(source).__name__}"
        )
    return inlined(*extension.read(_files.read_bytes(source), Path(source).parent))


def _in_floats(body: Body) -> Body:
    body = in_float32(replace(body, nodes=ordered(body.nodes, body.outputs)))
    check_numbers(body)
    body = settled(body, levels.unpack)
    body = settled(body, levels.undo)
    check_numbers(body)
    return body


def _canonical(body: Body) -> Body:
    body = rewritten(body, linear.recognise, affine.spell_batch_norm, affine.fold_padding)
    body = rewritten(body, views.shorten)
    body = rewritten(body, norms.recognise, activations.recognise)
    body = rewritten(body, affine.fold, linear.split)
    body = rewritten(body, attention.recognise)
    body = rewritten(body, drop, views.read_sizes_early, views.shorten)
    check_numbers(body)
    return body


@in_default_float_mode
def read(source: ModelSource) -> Source:
    """Of a path, or of the bytes of a model that keeps no data in other files."""
    with parsing("ONNX"), np.errstate(all="ignore"):
        as_written = _in_floats(_parsed(source))
        return Source(as_written, _canonical(as_written))
