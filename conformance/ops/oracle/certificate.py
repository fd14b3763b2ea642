"""CERT-1 to CERT-7: the ranges, the profile and the workspace of a graph, or its refusal."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from conformance.ops.oracle import extents, operators, ranking, row_ranges, shapes
from conformance.ops.oracle.ranges import Proved, admit, hull, wide, within
from conformance.ops.oracle.terms import (
    ELEMENTWISE,
    KINDS,
    MAX_SHIFT,
    MODES,
    SOURCES,
    Array,
    Graph,
    GraphNode,
    exact,
    held,
    need,
)

MAX_CHANNELS = 65536


def _corners(function: Callable[..., Any], *ends: Array) -> Array:
    return hull(*([function(*corner)] for corner in itertools.product(*ends)))


def _sum(terms: Array, bias: Array, sums: list[Array]) -> Array:
    """CERT-2. `terms` is [2, channels, terms]."""
    negative, positive = np.minimum(terms[0], 0).sum(1), np.maximum(terms[1], 0).sum(1)
    sums.append(wide([negative + np.minimum(bias[0], 0), positive + np.maximum(bias[1], 0)]))
    return exact(terms.sum(2) + bias)


_ZERO = exact([[0], [0]])


def _conv(
    node: GraphNode, sums: list[Array], x: Proved, w: Proved, bias: Proved | None = None
) -> Array:
    x_zero, w_zero, groups, *geometry = node["attributes"]
    outputs, rows, columns, depth = w.node["shape"]
    transposed = node["op"] == "conv_transpose"
    left = wide(x.as_terms - x_zero)
    left = hull(left, _ZERO) if transposed or any(geometry[4:]) else left
    left = left.reshape(2, groups, 1, 1, depth).repeat(outputs // groups, 1)
    known = w.node["op"] == "constant"
    right = exact(w.node["value"])[None] if known else w.whole.reshape(2, 1, 1, 1, 1)
    terms = _corners(np.multiply, left, wide(right - w_zero))
    terms = np.broadcast_to(terms, (2, outputs, rows, columns, depth))
    # Transposed taps meet in an output when they are a multiple of the stride apart.
    phases = [
        np.arange(size) * geometry[2 + axis] % (geometry[axis] if transposed else 1)
        for axis, size in enumerate((rows, columns))
    ]
    totals = []
    for u, v in itertools.product(*map(set, phases)):
        met = terms[:, :, phases[0] == u][:, :, :, phases[1] == v].reshape(2, outputs, -1)
        totals.append(_sum(met, bias.ends if bias else _ZERO, sums))
    return hull(*totals)


def _matmul(
    node: GraphNode, sums: list[Array], a: Proved, b: Proved, bias: Proved | None = None
) -> Array:
    a_zero, b_zero = node["attributes"]
    *batch, depth, width = b.node["shape"]
    left = wide(a.as_terms - a_zero)
    if a.least[-1] < depth:  # the terms that are not in every run may be 0
        left = np.where(np.arange(depth) < a.least[-1], left, hull(left, _ZERO))
    rights = np.broadcast_to(b.channels[None, :, :, None], (1, 2, width, depth))
    if b.node["op"] == "constant":
        rights = exact(b.node["value"]).reshape(math.prod(batch), 1, depth, width).swapaxes(2, 3)
    products = (_corners(np.multiply, left, wide(right - b_zero)) for right in rights)
    return hull(*(_sum(terms, bias.ends if bias else _ZERO, sums) for terms in products))


def _bits(op: str, a_low: int, a_high: int, b_low: int, b_high: int) -> tuple[int, int]:
    ones = 2 ** max(a_high, ~a_low, b_high, ~b_low).bit_length() - 1
    natural = [high for low, high in ((a_low, a_high), (b_low, b_high)) if low >= 0]
    if op == "bit_and" and natural:
        return 0, min(natural)
    return 0 if len(natural) == 2 else ~ones, ones


def _elementwise(node: GraphNode, sums: list[Array], *operands: Proved) -> Array:
    op, ends = node["op"], [operand.ends for operand in operands]
    if op in ("rescale", "shift_left"):
        admit(operands[-1], 0, MAX_SHIFT)
    if op == "rescale":
        wide(_corners(np.multiply, wide(ends[0] - node["attributes"][1]), ends[1]))
        wide(_corners(lambda *corner: operators.unclamped(node, *corner), *ends))
    elif op == "div":
        need(((ends[1][0] > 0) | (ends[1][1] < 0)).all(), "operand_range")
    elif op in ("abs", "bit_length"):
        ends = [np.stack([*ends[0], np.minimum(np.maximum(ends[0][0], 0), ends[0][1])])]
    elif op.startswith("bit_"):
        return exact(np.frompyfunc(_bits, 5, 2)(op, *ends[0], *ends[1]))
    elif op == "equal":
        return exact([[0], [1]])
    elif op == "select":
        return hull(*ends[1:])
    return _corners(lambda *corner: operators.elementwise(node, *corner), *ends)


def _table(node: GraphNode, sums: list[Array], x: Proved, entries: Proved) -> Array:
    (first,), (count,) = node["attributes"], entries.node["shape"]
    wide(first + count - 1)
    admit(x, first, first + count - 1)
    if entries.node["op"] != "constant":
        return entries.whole
    reached = [entries.node["value"][low - first : high - first + 1] for low, high in x.ends.T]
    return exact([[int(part.min()), int(part.max())] for part in reached]).T


def _pool(node: GraphNode, sums: list[Array], x: Proved) -> Array:
    kind, x_zero, rows, columns, *geometry = node["attributes"]
    if KINDS[kind] == "max":
        return x.ends
    term = hull(wide(x.ends - x_zero), *([_ZERO] if any(geometry[4:]) else []))
    return exact(term * min(rows, x.node["shape"][1]) * min(columns, x.node["shape"][2]))


def _reduce(node: GraphNode, sums: list[Array], x: Proved) -> Array:
    (kind, mask), shape = node["attributes"], x.node["shape"]
    count = math.prod(extent for axis, extent in enumerate(shape) if mask >> axis & 1)
    fewest = math.prod(extent for axis, extent in enumerate(x.least) if mask >> axis & 1)
    across = bool(shape) and mask >> (len(shape) - 1) & 1 and shape[-1] > 0
    if KINDS[kind].startswith("arg"):
        return exact([[0], [count - 1]])
    if KINDS[kind] != "sum":
        return x.whole if across else x.ends
    if across and not extents.products(x.node)[-1]:
        terms = hull(*(x.as_terms * (each // shape[-1]) for each in (fewest, count)))
        return _sum(terms[:, None], _ZERO, sums)
    return hull(*((x.ends if count else _ZERO) * each for each in (fewest, count)))


def _reduce_spans(node: GraphNode, sums: list[Array], x: Proved, *spans: Proved) -> Array:
    term = hull(x.ends if len(node["shape"]) > 1 else x.whole, _ZERO)
    return exact(term * (x.node["shape"][0] if KINDS[node["attributes"][0]] == "sum" else 1))


def _resize(node: GraphNode, sums: list[Array], x: Proved) -> Array:
    mode, x_zero, *grid = node["attributes"]
    return exact(wide(x.ends - x_zero) * (grid[0] * grid[3] if MODES[mode] == "bilinear" else 1))


def _reshape(node: GraphNode, sums: list[Array], x: Proved) -> Array:
    before, after = x.channels.shape[1], (node["shape"] or [1])[-1]
    if before > MAX_CHANNELS:
        return x.whole
    period = math.gcd(before, after)
    return np.tile(hull(x.channels.reshape(-1, period)), after // period)


def _slice(node: GraphNode, sums: list[Array], x: Proved) -> Array:
    start, step = node["attributes"][-2:] or (0, 0)
    return x.channels[:, start + step * np.arange((node["shape"] or [1])[-1])]


def _pad(node: GraphNode, sums: list[Array], x: Proved) -> Array:
    if not node["shape"]:
        return x.ends
    ends = np.full((2, node["shape"][-1]), node["attributes"][0], object)
    if 0 not in x.node["shape"]:
        inside = ends[:, node["attributes"][-1] :][:, : x.node["shape"][-1]]
        grown = node["shape"][:-1] != x.node["shape"][:-1]
        grown |= extents.products(node) != extents.products(x.node)
        inside[...] = hull(x.channels, inside) if grown else x.channels
    return ends


def _concat(node: GraphNode, sums: list[Array], *parts: Proved) -> Array:
    ends = [part.channels for part in parts if 0 not in part.node["shape"]]
    last = node["attributes"][0] == len(node["shape"]) - 1
    return np.concatenate(ends, 1) if last else hull(*ends)


def _transpose(node: GraphNode, sums: list[Array], x: Proved) -> Array:
    return x.ends if node["attributes"][-1:] == [len(node["shape"]) - 1] else x.whole


def _gather(node: GraphNode, sums: list[Array], x: Proved, indices: Proved) -> Array:
    (axis,) = node["attributes"]
    admit(indices, 0, x.least[axis] - 1)
    return x.ends if axis < len(x.node["shape"]) - 1 else x.whole


_RULES: dict[str, Callable[..., Array]] = {
    **dict.fromkeys(ELEMENTWISE, _elementwise),
    "conv": _conv,
    "conv_transpose": _conv,
    "matmul": _matmul,
    "table": _table,
    "pool": _pool,
    "reduce": _reduce,
    "reduce_spans": _reduce_spans,
    "append": lambda node, sums, x: x.ends,
    "resize": _resize,
    "reshape": _reshape,
    "transpose": _transpose,
    "slice": _slice,
    "pad": _pad,
    "concat": _concat,
    "gather": _gather,
    **row_ranges.RULES,
    **ranking.RANGES,
}


def _ends(
    node: GraphNode, operands: list[Proved], sums: list[Array], declared: extents.Extents
) -> Array:
    """CERT-1."""
    channels = (node["shape"] or [1])[-1]
    if node["op"] in ("input", "state"):
        return exact(node["attributes"][:2]).reshape(2, 1)
    if 0 in node["shape"]:
        return _ZERO
    if node["op"] == "constant":
        rows = node["value"].reshape(-1, channels)
        return exact([rows.min(0), rows.max(0)])
    contraction = node["op"] in ("conv", "conv_transpose", "matmul")
    is_whole = channels > MAX_CHANNELS or any(extents.products(node)[-1:])
    if is_whole and not contraction:
        operands = [replace(operand, ends=operand.whole) for operand in operands]
    if node["op"] == "positions":
        (total,) = node["attributes"]
        ends = exact([[0], [(channels if total < 0 else declared[total]["most"]) - 1]])
    else:
        ends = wide(_RULES[node["op"]](node, sums, *operands))
    if is_whole:
        return Proved(node, ends).whole
    return np.broadcast_to(ends, (2, channels))


def prove(
    node: GraphNode, earlier: Sequence[Proved], profile: str, declared: extents.Extents = ()
) -> Proved:
    """CERT-1 to CERT-5, for one node."""
    sums: list[Array] = []
    ends = _ends(node, [earlier[index] for index in node["operands"]], sums, declared)
    dtype = node["type"] or ("int32" if within(ends, held("int32")) else "int64")
    need(within(ends, held(dtype)), "accumulator_overflow" if "32" in dtype else "dtype_overflow")
    reach = [ends] if node["op"] == "constant" else [ends, *sums, _ZERO]
    partial = min(part.min() for part in reach), max(part.max() for part in reach)
    proved = Proved(node, ends, partial, dtype, extents.least_shape(node, declared))
    need(profile == "acc64" or profile_of([proved]) == "acc32", "accumulator_overflow")
    return proved


def profile_of(proof: Sequence[Proved]) -> str:
    counted = [proved.partial for proved in proof if proved.node["op"] != "constant"]
    return "acc32" if within(counted, held("int32")) else "acc64"


def workspace_of(graph: Graph, proof: Sequence[Proved]) -> int:
    """CERT-7. An output, or a state's next value, lives to the end."""
    nodes = graph["nodes"]
    sizes = [math.prod(p.node["shape"]) * np.dtype(p.type).itemsize for p in proof]
    last = {i: max(i, at) for at, node in enumerate(nodes) for i in (at, *node["operands"])}
    kept = [port["node"] for port in graph["outputs"]]
    kept += [node["attributes"][2] for node in nodes if node["op"] == "state"]
    last |= dict.fromkeys(kept, len(nodes))
    computed = [i for i, node in enumerate(nodes) if node["op"] not in (*SOURCES, "append")]
    peak = max(
        (sum(sizes[i] for i in computed if i <= at <= last[i]) for at in computed), default=0
    )
    resident = ("input", "state", "append")
    return peak + sum(sizes[i] for i, node in enumerate(nodes) if node["op"] in resident)


def certify(graph: Graph) -> list[Proved]:
    declared = graph.get("extents", ())
    extents.check_sizes(graph)
    shapes.validate(graph["nodes"], declared)
    proof: list[Proved] = []
    for node in graph["nodes"]:
        proof.append(prove(node, proof, graph["profile"], declared))
    for state in (proved for proved in proof if proved.node["op"] == "state"):
        for index in state.node["operands"][0], state.node["attributes"][2]:
            need(0 in state.node["shape"] or within(proof[index].span, state.span), "state_range")
    for port in graph["outputs"]:
        source = proof[port["node"]]
        if port["edge"] == "dequantize":
            wide(source.ends - port["zero_point"])
        elif port["edge"] == "normalize" and 0 not in source.node["shape"]:
            admit(source, 0, 2**53 // source.node["shape"][port["axis"]])
    return proof
