"""What the quantiser takes from the importer: its reader, and its walk with more rules."""

from typing import Any

from tessera.importers._flow import ordered
from tessera.importers._options import ImportOptions
from tessera.importers._support import Offences, parsing
from tessera.importers.onnx import lower_body
from tessera.importers.onnx._contractions import transposed_window
from tessera.importers.onnx._functions import Namer, inlined, renamed
from tessera.importers.onnx._indexing import _checked as checked_indices
from tessera.importers.onnx._ports import bound_symbols, chosen_outputs, input_shape
from tessera.importers.onnx._reader import (
    Body,
    Declared,
    OnnxNode,
    TensorLiteral,
    malformed,
    outline,
    read,
    type_name,
)
from tessera.importers.onnx._rules import MICROSOFT, RULES, OnnxCall, axis_in
from tessera.importers.onnx._walk import OWN_DOMAIN, Extension
from tessera.importers.onnx._windows import WindowGeometry, as_image, from_image, window_of

__all__ = [
    "MICROSOFT",
    "OWN_DOMAIN",
    "RULES",
    "Body",
    "Declared",
    "Extension",
    "ImportOptions",
    "Namer",
    "Offences",
    "OnnxCall",
    "OnnxNode",
    "TensorLiteral",
    "WindowGeometry",
    "as_image",
    "axis_in",
    "bound_symbols",
    "by_importer",
    "checked_indices",
    "chosen_outputs",
    "from_image",
    "inlined",
    "input_shape",
    "lower_body",
    "malformed",
    "ordered",
    "outline",
    "parsing",
    "read",
    "renamed",
    "transposed_window",
    "type_name",
    "window_of",
]


def by_importer(call: OnnxCall) -> Any:
    """What the importer's own rule makes of a call, whose operands may have been changed."""
    return RULES[call.node.kind].lower(call)
