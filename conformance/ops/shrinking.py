"""Smaller versions of a case, boldest first."""

import contextlib
import copy
from collections.abc import Iterator

import numpy as np

from conformance import Case
from conformance.ops.draft import node_of, port
from conformance.ops.oracle import machine, shapes
from conformance.ops.oracle.terms import SOURCES, Refused


def _pruned(case: Case) -> Case:
    """Without the nodes that no output needs."""
    graph, kept = case["graph"], set[int]()
    pending = [each["node"] for each in graph["outputs"]]
    while pending:
        if (index := pending.pop()) not in kept:
            kept.add(index)
            node = graph["nodes"][index]
            pending += node["operands"] + (node["attributes"][2:] if node["op"] == "state" else [])
    number = {old: new for new, old in enumerate(sorted(kept))}
    nodes = [copy.deepcopy(graph["nodes"][index]) for index in number]
    for node in nodes:
        node["operands"] = [number[index] for index in node["operands"]]
        if node["op"] == "state":
            node["attributes"][2] = number[node["attributes"][2]]
    fed = [at for at, each in enumerate(graph["inputs"]) if each["node"] in kept]
    fed.sort(key=lambda at: graph["inputs"][at]["node"])
    sides = {"inputs": [graph["inputs"][at] for at in fed], "outputs": graph["outputs"]}
    ports = {k: [{**each, "node": number[each["node"]]} for each in v] for k, v in sides.items()}
    steps = [[step[at] for at in fed] for step in case["steps"]]
    return {**case, "graph": {**graph, "nodes": nodes, **ports}, "steps": steps}


def cut_after(case: Case) -> Iterator[Case]:
    """One node as the only output."""
    graph = case["graph"]
    computed = [port(i) for i, node in enumerate(graph["nodes"]) if node["op"] not in SOURCES]
    for output in computed + graph["outputs"]:
        smaller = _pruned({**case, "graph": {**graph, "outputs": [output]}})
        if len(smaller["graph"]["nodes"]) < len(graph["nodes"]) or len(graph["outputs"]) > 1:
            yield smaller


def _cut_before(case: Case) -> Iterator[Case]:
    """One node as an input that is given the values it had."""
    graph = case["graph"]
    with contextlib.suppress(Refused):
        oracle = machine.GraphMachine(graph)
        traces = [oracle.step(inputs)[1] for inputs in case["steps"]]
        for index, proved in reversed(list(enumerate(oracle.proof))):
            if proved.node["op"] not in ("input", "constant"):
                nodes = list(graph["nodes"])
                nodes[index] = node_of("input", [], proved.span, proved.type, proved.node["shape"])
                changed = {**graph, "nodes": nodes, "inputs": [*graph["inputs"], port(index)]}
                steps = [[*s, t[index]] for s, t in zip(case["steps"], traces, strict=True)]
                yield _pruned({**case, "graph": changed, "steps": steps})


def _resized(case: Case, old: int, new: int) -> Case:
    """With each source's extents of `old` cut to `new`, and the other shapes derived again."""

    def crop(shape: list[int]) -> tuple[slice, ...]:
        return tuple(slice(new if extent == old else extent) for extent in shape)

    case = copy.deepcopy(case)
    nodes = case["graph"]["nodes"]
    for node in nodes:
        if "value" in node:
            node["value"] = np.array(node["value"][crop(node["shape"])])
        if node["op"].startswith("conv") and node["attributes"][2] == old:
            node["attributes"][2] = new
        node["shape"] = [new if extent == old else extent for extent in node["shape"]]
        node["shape"] = shapes.shape_of(node, nodes)
    case["steps"] = [[np.array(a[crop(list(a.shape))]) for a in step] for step in case["steps"]]
    return case


def shrink(case: Case) -> Iterator[Case]:
    case = {key: value for key, value in case.items() if key not in ("file", "expect")}
    steps, nodes = case["steps"], case["graph"]["nodes"]
    if len(steps) > 1:
        yield from ({**case, "steps": fewer} for fewer in (steps[:1], steps[1:], steps[:-1]))
    if case.get("layout", "dense") != "dense":
        yield {**case, "layout": "dense"}
    if case.get("threads") != [1]:
        yield {**case, "threads": [1]}
    yield from cut_after(case)
    yield from _cut_before(case)
    extents = {extent for node in nodes if node["op"] in SOURCES for extent in node["shape"]}
    for old in sorted(extents - {0, 1}, reverse=True):
        for new in sorted({1, old // 2, old - 1}):
            try:
                smaller = _resized(case, old, new)
            except Refused:
                continue
            yield smaller
