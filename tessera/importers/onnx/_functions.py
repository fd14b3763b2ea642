"""A model's own functions, written out at each call."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tessera._native import Refusal, lib
from tessera.importers.onnx._reader import (
    Body,
    Declared,
    Functions,
    LocalFunction,
    OnnxNode,
    Reference,
    malformed,
)

_MAX_DEPTH = 100  # of calls within calls


class Namer:
    """Hands out names that no tensor has."""

    def __init__(self, body: Body) -> None:
        self._taken = {*body.names, *(name for inner in _subgraphs(body) for name in inner.names)}

    def fresh(self, name: str) -> str:
        tries = itertools.chain([name], (f"{name}_{count}" for count in itertools.count()))
        free = next(each for each in tries if each not in self._taken)
        self._taken.add(free)
        return free


def _subgraphs(body: Body) -> Iterator[Body]:
    for node in body.nodes:
        for value in node.attributes.values():
            if isinstance(value, Body):
                yield value
                yield from _subgraphs(value)


def _with_nodes(body: Body, nodes: list[OnnxNode], names: Mapping[str, str]) -> Body:
    inputs, outputs = ([names.get(it, it) for it in side] for side in (body.inputs, body.outputs))
    constants = {names.get(name, name): array for name, array in body.constants.items()}
    declared = {names.get(name, name): said for name, said in body.declared.items()}
    return Body(nodes, inputs, outputs, constants, declared)


def renamed(body: Body, names: Mapping[str, str], given: Mapping[str, Any] | None = None) -> Body:
    """`body` with other names, and with the attributes of a call in place of references to them."""
    nodes = []
    for node in body.nodes:
        attributes = {}
        for name, value in node.attributes.items():
            if isinstance(value, Body):
                attributes[name] = renamed(value, names, given)
            elif given is None or not isinstance(value, Reference):
                attributes[name] = value
            elif value.name in given:  # otherwise the node goes without
                attributes[name] = given[value.name]
        inputs, outputs = (
            tuple(names.get(it, it) for it in side) for side in (node.inputs, node.outputs)
        )
        nodes.append(replace(node, inputs=inputs, outputs=outputs, attributes=attributes))
    return _with_nodes(body, nodes, names)


class _Inliner:
    def __init__(self, body: Body, functions: Functions) -> None:
        self._functions, self._namer, self._calls = functions, Namer(body), 0
        self._sizes: dict[tuple[str, str], int] = {}
        self._written = 0

    def _check(self, count: int, depth: int) -> None:
        if count > lib.TSR_MAX_NODES or depth > _MAX_DEPTH:
            limits = f"{lib.TSR_MAX_NODES:,} nodes or {_MAX_DEPTH} calls within calls"
            raise Refusal("limit_exceeded", f"the model's functions come to more than {limits}")

    def size(self, body: Body, callers: Sequence[tuple[str, str]] = ()) -> int:
        """How many nodes and calls `body` comes to. Too many are refused before one is written."""
        self._check(0, len(callers))
        count = 0
        for node in (node for each in (body, *_subgraphs(body)) for node in each.nodes):
            key = node.kind, node.overload
            if key in callers:
                raise malformed(f"the function {node.kind} calls itself")
            if key in self._functions and key not in self._sizes:
                self._sizes[key] = self.size(self._functions[key].body, [*callers, key])
            count += 1 + self._sizes.get(key, 0)
        self._check(count, 0)
        return count

    def _instance(self, call: OnnxNode, function: LocalFunction) -> Body:
        """Its tensors take the suffix that onnx.inliner gives them, which digests depend on."""
        body, self._calls = function.body, self._calls + 1
        if len(call.inputs) > len(body.inputs) or len(call.outputs) > len(body.outputs):
            raise malformed(f'the call "{call.place}" has more operands than {call.kind} has')
        names = dict(itertools.zip_longest(body.inputs, call.inputs, fillvalue=""))
        copies = []
        for formal, actual in zip(body.outputs, call.outputs, strict=False):
            if actual and formal in names:  # it is an input, or is given out twice
                copies.append(OnnxNode("Identity", (names[formal],), (actual,), {}))
            elif actual:
                names[formal] = actual
        for name in (name for each in (body, *_subgraphs(body)) for name in each.names):
            if name not in names:
                names[name] = self._namer.fresh(f"{name}__{self._calls}")
        instance = renamed(body, names, function.defaults | call.attributes)
        return replace(instance, nodes=instance.nodes + copies)

    def expanded(self, body: Body, depth: int = 0) -> Body:
        nodes: list[OnnxNode] = []
        declared: dict[str, Declared] = {}
        for node in body.nodes:
            self._written += 1  # a graph that is passed as an attribute escapes `size`
            self._check(self._written, depth)
            if function := self._functions.get((node.kind, node.overload)):
                inner = self.expanded(self._instance(node, function), depth + 1)
                nodes += inner.nodes
                declared |= inner.declared
            else:
                attributes = {
                    name: self.expanded(value, depth + 1) if isinstance(value, Body) else value
                    for name, value in node.attributes.items()
                }
                nodes.append(replace(node, attributes=attributes))
        return replace(body, nodes=nodes, declared=declared | body.declared)


def inlined(body: Body, functions: Functions) -> Body:
    """`body` without calls. Each node keeps the operator set of the function that it is from."""
    if not functions:
        return body
    inliner = _Inliner(body, functions)
    inliner.size(body)
    return inliner.expanded(body)
