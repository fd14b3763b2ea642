"""Operators that the evaluator leaves to the importer, whose rules also take constants.

Movement, indexing and integer arithmetic come back as arrays. Pools, resizing and the like come
back as a graph in 30-bit fixed point, which the engine then runs.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._layers import reals
from tessera._layers.values import Ints, folded
from tessera.importers.onnx.extension import OnnxCall, by_importer
from tessera.ops import Graph


def _results(call: OnnxCall) -> list[Any]:
    results = by_importer(call)
    listed = results if isinstance(results, list) else [results]
    return [np.asarray(it) if isinstance(it, np.generic) else folded(it) for it in listed]


def by_rule(call: OnnxCall) -> list[Array]:
    g = Graph()
    results = _results(replace(call, g=g))
    units: dict[int, float | None] = {}
    for index, value in enumerate(results):
        if isinstance(value, Ints):
            g.output(f"#{index}", value.laid(g))
            units[index] = None
        elif not isinstance(value, np.ndarray):
            term, _ = reals.fixed(g, value)
            g.output(f"#{index}", term.centred(g).laid(g))
            units[index] = float(term.scale)
    if units:
        for (index, unit), levels in zip(units.items(), g.build(threads=1).run(), strict=True):
            results[index] = levels if unit is None else (levels * unit).astype(np.float32)
    return results
