"""Draws a whole case: a graph, its inputs, and sometimes a planned break."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from conformance import Array, Case, Dice
from conformance.ops import layers, moves
from conformance.ops.answers import LAYOUTS
from conformance.ops.draft import port
from conformance.ops.moves import Move, Player
from conformance.ops.oracle.machine import scale_of
from conformance.ops.oracle.terms import GEOMETRY, SOURCES, TYPES, GraphNode, Refused, held, need

TRIES = 6
HUGE = 280_000  # elements


def play(p: Player, choices: Sequence[Move], x: int) -> int:
    """A move on `x` that the docs accept; failing that, `x` narrowed."""
    for _ in range(TRIES):
        count = len(p.nodes)
        try:
            y = p.store(p.dice.choice(choices)(p, x))
            for node in p.nodes[count:]:
                filled = math.prod(extent or 1 for extent in node["shape"])
                need(filled <= p.most and len(node["shape"]) <= 8, "limit_exceeded")
        except Refused:
            p.rewind(count)
        else:
            return y
    return p.add("clamp", [x], held("int8"), "int8")


def remember(p: Player, x: int) -> tuple[int, int]:
    """A new state of the shape of `x`, and `x` mixed with it."""
    dtype = p.dice.choice(("int8", "int8", "uint8", "int16", "int32"))
    bounds = p.bounds(dtype)
    state = p.state(p.dice.array(p.shape(x), dtype, *bounds), bounds)
    mix: Move = lambda p, x: p.add(p.dice.choice(("add", "sub", "max", "bit_xor")), [x, state])  # noqa: E731
    return state, play(p, [mix], x)


def update(p: Player, state: int) -> None:
    """Its next value is a late tensor of its shape, or another state."""
    alike = [i for i, node in enumerate(p.nodes) if node["shape"] == p.shape(state)]
    following = p.dice.choice(alike[-3:] + [i for i in alike if p.nodes[i]["op"] == "state"])
    (low, high), (least, most) = p.span(following), p.span(state)
    if not least <= low <= high <= most and not p.dice.chance(0.03):
        following = p.store(p.add("clamp", [following], (least, most)))
    p.update(state, following)


def output(p: Player, x: int) -> dict[str, Any]:
    if p.dice.chance(0.1):
        zero = p.dice.edgy(*p.dice.choice((held("int8"), held("int32"))))
        return port(x, "dequantize", layers.any_scale(p), zero)
    if p.shape(x) and p.dice.chance(0.15 if p.span(x)[0] >= 0 else 0.005):
        return port(x, "normalize", axis=p.dice.between(0, len(p.shape(x)) - 1))
    return port(x)


def _grow(p: Player) -> list[dict[str, Any]]:
    """Adds the nodes, and gives the outputs."""
    dice, states = p.dice, []
    if dice.chance(0.008):
        p.most = 4 * HUGE
        tensors, choices, length = [layers.activations(p, HUGE)], layers.STREAMING, 1
    elif dice.chance(0.45):
        elements = dice.choice((30, 100, 300, 300, 1000, 1000, 3000, 3000, 10_000, 40_000))
        tensors, choices = [layers.activations(p, elements)], layers.LAYERS
        length = dice.between(1, 2 if elements > 3000 else 4)
    else:
        tensors, choices = [p.source(p.any_shape(), fixed=0.03)], moves.ANY
        length = dice.between(1, 8)
        if p.inputs and dice.chance(0.15):
            edge, zero = dice.choice(("half_away", "half_even")), dice.edgy(*held("int32"))
            p.inputs[0] = port(0, edge, layers.any_scale(p), dice.choice((zero, zero % 7 - 3)))
    stateful = dice.chance(0.2)
    for _ in range(length):
        x = tensors[-1] if dice.chance(0.8) else dice.choice(tensors)
        if stateful and dice.chance(0.5):
            state, x = remember(p, x)
            states.append(state)
        tensors.append(play(p, choices, x))
    for state in states:
        update(p, state)
    read = {index for node in p.nodes for index in node["operands"]}
    ends = [x for x in tensors[1:-1] if x not in read and dice.chance(0.9)]
    extra = [dice.between(0, len(p.nodes) - 1) for _ in range(dice.choice((0, 0, 0, 0, 1, 3)))]
    return [output(p, x) for x in (tensors[-1], *ends, *extra)]


def _reals(dice: Dice, edge: dict[str, Any], whole: Array) -> Array:
    """Floats that quantise near `whole`: on it, on a tie, next to a tie, or far outside."""
    halves = dice.array(whole.shape, "int8", -2, 2) / dice.choice((2, 4))
    with np.errstate(all="ignore"):
        reals = np.array((whole + halves - edge["zero_point"]) * float(scale_of(edge)), np.float32)
        reals = np.array(
            np.nextafter(reals, reals * dice.array(whole.shape, "int8", 0, 2)), np.float32
        )
    reals[np.isnan(reals)] = 0
    if not reals.size:
        return reals
    for _ in range(dice.between(0, 3)):
        odd = dice.choice((np.inf, 0.0, 1e-45, 3e38, 2.0**31, 2.0**63, 2.0**23 + 1))
        reals.flat[dice.between(0, reals.size - 1)] = odd * dice.choice((1, -1))
    return reals


def feed(dice: Dice, node: GraphNode, edge: dict[str, Any]) -> Array:
    low, high = node["attributes"]
    values = dice.array(node["shape"], node["type"], low, high)
    if dice.chance(0.15):
        values[...] = dice.choice((low, high))
    values = _reals(dice, edge, values) if edge["edge"] else values
    outside = [
        v for v in (low - 1, high + 1) if held(node["type"])[0] <= v <= held(node["type"])[1]
    ]
    outside = [math.nan] if edge["edge"] else outside
    if values.size and outside and dice.chance(0.02):
        values.flat[dice.edgy(0, values.size - 1)] = dice.choice(outside)
    return values


def break_once(dice: Dice, case: Case) -> None:
    """One edit. The oracle decides whether the graph is still legal, and its code if not."""
    graph = case["graph"]
    computed = [i for i, node in enumerate(graph["nodes"]) if node["op"] not in SOURCES]
    index = dice.choice(computed)
    node, kind = graph["nodes"][index], dice.between(0, 7)
    if kind < 3 and node["attributes"]:
        at = dice.between(0, len(node["attributes"]) - 1)
        old = node["attributes"][at]
        value = dice.choice((old - 1, old + 1, 0, -1, GEOMETRY + 1, -GEOMETRY - 1, 2**63 - 1))
        node["attributes"][at] = min(max(value, held(None)[0] + 1), held(None)[1])
    elif kind == 3 and node["shape"]:
        at = dice.between(0, len(node["shape"]) - 1)
        node["shape"] = list(node["shape"])  # it may be an input's list too
        node["shape"][at] = abs(node["shape"][at] + dice.choice((-1, 1)))
    elif kind == 4:
        node["operands"][dice.between(0, len(node["operands"]) - 1)] = dice.between(0, index - 1)
    elif kind == 5:
        case["spare"] = -1
    elif kind == 6 and graph["profile"] == "acc64":
        graph["profile"] = "acc32"
    else:
        node["type"] = dice.choice(TYPES)


def draw(dice: Dice, profile: str) -> Case:
    p = Player(dice, profile)
    graph = p.case(_grow(p))["graph"]
    stateful = any(node["op"] == "state" for node in p.nodes)
    count = dice.between(2, 4) if stateful else dice.choice((1, 1, 2))
    steps = [[feed(dice, p.nodes[each["node"]], each) for each in p.inputs] for _ in range(count)]
    case = {"graph": graph, "steps": steps, "threads": [1, dice.choice((2, 2, 3, 4, 7))]}
    case |= {"layout": dice.choice(("dense", "dense", *LAYOUTS)), "spare": dice.choice((0, 0, 99))}
    if p.refused and dice.chance(0.1):
        return refused(p.refused, profile)
    if dice.chance(0.1):
        case = copy.deepcopy(case)
        break_once(dice, case)
    return case


def refused(nodes: list[GraphNode], profile: str) -> Case:
    """A graph whose last node the certificate refuses. Its states keep their values."""
    nodes = copy.deepcopy(nodes)
    for index, node in enumerate(nodes):
        if node["op"] == "state":
            node["attributes"][2] = index
    inputs = [port(index) for index, node in enumerate(nodes) if node["op"] == "input"]
    graph = {
        "profile": profile,
        "nodes": nodes,
        "inputs": inputs,
        "outputs": [port(len(nodes) - 1)],
    }
    return {"graph": graph, "steps": []}
