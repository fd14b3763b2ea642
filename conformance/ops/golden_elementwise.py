"""Graphs for the rules of values, roundings, elementwise operators, state and edges."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from conformance import Case, Dice
from conformance.ops.draft import Draft, node_of, port
from conformance.ops.oracle.terms import ROUNDINGS, TYPES, held

Cases = Iterator[tuple[str, str, Case]]  # a name, the rules, the case
LOW, HIGH = held("int64")
BINARY = {
    **dict.fromkeys(("add", "sub", "mul"), "ARITH-1"),
    **dict.fromkeys(("min", "max"), "ARITH-3"),
    **dict.fromkeys(("bit_and", "bit_or", "bit_xor"), "BITS-1"),
    **dict.fromkeys(("equal", "less"), "COMPARE-1"),
}


def _around(values: list[int], low: int, high: int) -> list[int]:
    """The values, their negatives and their neighbours, and both ends."""
    near = {sign * value + by for value in values for sign in (1, -1) for by in (-1, 0, 1)}
    return sorted(value for value in {low, high, *near} if low <= value <= high)


def _roundings() -> Cases:
    for code, rounding in enumerate(ROUNDINGS):
        rule = f"ROUND-{code + 1}"
        for dtype, shifts in ("int32", [0, 1, 2, 8, 30]), ("int64", [1, 31, 32, 33, 40, 61, 62]):
            ties = [odd << shift >> 1 for shift in shifts for odd in (1, 3, 5)]
            if dtype == "int64":
                ties += [2**32 - 2**30, 2**39 - 2**30]  # round twice
            values = _around(ties, *held(dtype))
            g = Draft(f"acc{dtype[3:]}")
            y = g.rescale(g.input([len(values), 1], dtype), 1, shifts, rounding)
            case = g.case([y], [np.reshape(values, (-1, 1))])
            yield f"rescale_{rounding}_{dtype}", f"{rule} RESCALE-1 VALUE-4", case

        g = Draft("acc32")
        x, multipliers = g.input([41, 1], "int16"), [2**30, 2**31 - 1, -(2**30), 1518500250, 0]
        y = g.rescale(x, multipliers, [31, 33, 32, 36, 9], rounding, "int8", (-3, 5), (-7, 9))
        case = g.case([y], [np.reshape([-32768, *range(-20, 19), 32767], (-1, 1))])
        yield f"rescale_{rounding}_to_int8", f"{rule} RESCALE-1 RESCALE-2", {**case, "fast": [y]}

        if rounding == "double":  # which no division takes
            continue
        for dtype in ("int32", "int64"):
            g, (low, high) = Draft(f"acc{dtype[3:]}"), held(dtype)
            values = _around([0, 3, 6, 9, 10, high // 2], low + 1, high)
            x = g.input([len(values), 1], dtype, (low + 1, high))
            y = g.add("div", [x, g.constant([1, -1, 2, -2, 4, -6, 7, high, low], dtype)], [code])
            case = g.case([y], [np.reshape(values, (-1, 1))])
            yield f"div_{rounding}_{dtype}", f"{rule} ARITH-2", case


def _arithmetic() -> Cases:
    pairs = ("int8", "uint8"), ("bool", "int16"), ("int32", "uint32")
    for (op, rule), types in itertools.product(BINARY.items(), pairs):
        g = Draft("acc64" if "int32" in types else "acc32")
        a, b = (_around([0, 100], *held(dtype)) for dtype in types)
        y = g.add(op, [g.input([len(a), 1], types[0]), g.input([len(b)], types[1])])
        case = g.case([y], [np.reshape(a, (-1, 1)), b])
        yield f"{op}_{'_'.join(types)}", f"{rule} VALUE-1 VALUE-2 VALUE-3 VALUE-4 CERT-1", case

    for dtype in (name for name in TYPES if name):
        g, (low, high) = Draft(), held(dtype)
        values = _around([0, 2, 128, 2**31, 2**62], max(low, -HIGH), high)
        x = g.input([len(values)], dtype, (max(low, -HIGH), high))
        ys = [g.add("abs", [x]), g.add("bit_length", [x], [], "uint8")]
        ys += [g.add("clamp", [x], (-2, 127), "int8"), g.add("clamp", [x], (1, 1), "bool")]
        ys += [g.add("select", [x, g.constant(7, "uint8"), x])]
        yield f"unary_{dtype}", "ARITH-4 BITS-3 CLAMP-1 SELECT-1 CONST-1", g.case(ys, [values])

    g = Draft()
    y = g.add("bit_length", [g.input([2], "int64")])
    yield "bit_length_of_the_least_int64", "BITS-3", g.case([y], [[LOW, HIGH]])
    g = Draft()
    y = g.add("shift_left", [g.input([4, 1], "int8", (-2, 1)), g.input([4], "uint8", (0, 62))])
    yield "shift_left", "BITS-2", g.case([y], [[[-2], [-1], [0], [1]], [0, 1, 31, 62]])
    g = Draft("acc32")
    y = g.add("add", [g.input([], "int8"), g.constant(-5, "int8")])
    yield "rank_0", "VALUE-2", g.case([y], [-128], [127])
    g = Draft("acc32")
    y = g.add("mul", [g.input([2, 0, 1], "int32"), g.input([3], "int32")], [], "bool")
    yield "empty", "VALUE-2 VALUE-4 CERT-1", g.case([y], [np.zeros((2, 0, 1)), [1, 2, 3]])
    g, dice = Draft("acc32"), Dice("rank 8")
    shapes = [2, 1, 2, 1, 1, 2, 1, 3], [2, 1, 2, 1, 1, 2, 1]
    y = g.add("sub", [g.input(shape, "int8") for shape in shapes])
    yield "rank_8", "VALUE-2 VALUE-4", g.case([y], [dice.array(s, "int8") for s in shapes])


def _tables() -> Cases:
    dice = Dice("tables")
    for dtype in ("uint8", "int16", "int64"):
        g = Draft()
        y = g.add(
            "table", [g.input([67], "int8"), g.constant(dice.array([256], dtype))], [-128], dtype
        )
        case = g.case([y], [[-128, 127, *dice.array([65], "int8")]])
        yield f"table_of_{dtype}", "TABLE-1", case
    g = Draft("acc32")
    y = g.add("table", [g.input([3], "int32", (1001, 1003)), g.input([5], "int8")], [1000])
    yield "computed_table", "TABLE-1", g.case([y], [[1003, 1001, 1002], [5, 6, 7, 8, 9]])


def _state() -> Cases:
    g = Draft("acc32")
    x, total = g.input([2], "int8", (-50, 50)), g.state(np.array([1, -1], np.int8), (-100, 100))
    g.update(total, g.add("clamp", [g.add("add", [total, x])], (-100, 100)))
    steps = [[50, -50]], [[51, 0]], [[50, -50]], [[0, -51]], [[-7, 7]], [[0, 0]]
    yield "a_refused_step_keeps_state", "INPUT-1 STATE-1 CERT-6", g.case([total], *steps)
    g = Draft("acc32")
    a, b = (g.state(np.array([first], dtype), (0, 9)) for first, dtype in ((1, "u1"), (2, "i4")))
    g.update(a, b)
    g.update(b, a)
    yield "states_change_at_once", "STATE-1", g.case([a, b], [], [], [])
    for high in (9, 10):
        g = Draft("acc32")
        kept = g.state(np.zeros(1, np.int8), (0, 9))
        g.update(kept, g.input([1], "int8", (0, high)))
        yield f"state_of_9_takes_{high}", "CERT-6", g.case([kept], [[high]], [[0]])


def _edges() -> Cases:
    ties = [half / 8 for half in range(-7, 8)] + [0.12499999, -0.12499999, 0.37499997, -0.0]
    far = [1e-45, 31.125, 31.375, -32.875, 2.0**61, -(2.0**61), 3e38, math.inf, -math.inf]
    for edge, dtype in itertools.product(("half_away", "half_even"), ("int8", "int64")):
        g = Draft()
        x = g.input([len(ties + far)], dtype, edge=edge, scale=0.25, zero_point=-3)
        case = g.case([x], [ties + far], [[*ties, *far[1:], math.nan]])
        yield f"quantize_{edge}_{dtype}", "EDGE-1", case
    g = Draft("acc32")
    x = g.input([40], "uint8", edge="half_even", scale=0.1, zero_point=9)
    yield "quantize_divides", "EDGE-1", g.case([x], [[n / 10 + 0.05 for n in range(40)]])

    g = Draft()
    values = _around([0, 2**24 + 1, 2**24 + 3, 2**53 + 2**29 + 1], -(2**62), 2**62)
    x = g.input([len(values)], "int64", (-(2**62), 2**62))
    ports = [port(x, "dequantize", *both) for both in ((1, 0), (0.1, -128), (1e-44, 1), (3e38, 0))]
    yield "dequantize", "EDGE-2", g.case(ports, [values])
    g = Draft()
    x = g.input([3, 4], "int64", (0, 2**51))
    rows = [[0, 0, 0, 0], [0, 1, 2, 4], [0, 2**51, 2**51 - 1, 1]]
    yield "normalize", "EDGE-3", g.case([port(x, "normalize", axis=a) for a in (0, 1)], [rows])


def _certificate() -> Cases:
    limits = [  # the operator, its attributes and type, an input's range, and a constant
        ("add", [], "int8", (0, 100), 27, "CERT-4"),
        ("add", [], "uint32", (0, 1), 2**32 - 2, "CERT-4"),
        ("add", [], None, (0, 1), HIGH - 1, "CERT-3"),
        ("mul", [], None, (0, 2), 2**62 - 1, "CERT-3"),
        ("shift_left", [], None, (-1, 0), 62, "CERT-3"),
        ("div", [0], None, (0, 9), -1, "CERT-3"),
    ]
    for (op, attributes, dtype, span, value, rule), past in itertools.product(limits, (0, 1)):
        g = Draft()
        operands = [g.input([1], "int8", span), g.constant(value + past, "int64")]
        g.nodes.append(node_of(op, operands, attributes, dtype, [1]))
        name = f"{op}_to_{dtype or 'open'}_{'past' if past else 'at'}_its_limit"
        yield name, rule, g.case([2], [[span[1]]])
    for spare in (0, -1):
        g = Draft("acc32")
        wide = g.add("mul", [x := g.input([5], "int8"), x])
        y = g.add("add", [g.add("clamp", [wide], (0, 9), "uint8"), x], [], "int16")
        yield f"workspace_{spare + 1}", "CERT-7", {**g.case([y], [range(5)]), "spare": spare}
    g = Draft("acc32")
    apart = g.add("add", [g.input([2], "int8", (0, 9)), g.constant([0, 1000])])
    y = g.add("sub", [apart, g.constant([0, 1000])], [], "int8")
    yield "channels_are_bounded_apart", "CERT-1", g.case([y], [[9, 0]])


def cases() -> Cases:
    for family in (_roundings, _arithmetic, _tables, _state, _edges, _certificate):
        yield from family()
