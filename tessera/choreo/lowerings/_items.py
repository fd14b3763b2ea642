"""A model's nodes as the items to place: with its edges, and its contractions as tile products."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from tessera.choreo._arrays import Array
from tessera.choreo.lowerings._terms import Item, constant, narrowest
from tessera.ops import FOLDS, Model, Node, Port

_MOST_JOINED = 8  # operands of one concat, so that a tile of each fits a page
_EXACT_IN_FP32, _EXACT_IN_FP64 = 2**24, 2**53


def _is_pointwise(w: Item, window: SimpleNamespace) -> bool:
    padded = any(pad.before or pad.after for pad in window.pad)
    return not padded and (w.shape[1:3], window.stride, window.dilation) == ((1, 1),) * 3


class ItemGraph:
    """`items` has operands first, and ends with the writes of `states`. `refused` gives reasons."""

    def __init__(self, model: Model) -> None:
        self.items: list[Item] = []
        self.refused: list[str] = []
        self.states: dict[Item, Item] = {}  # each write, with the state that it writes
        self._nodes: list[Item] = []
        inputs = {port.node: port for port in model.inputs}
        for node in model.nodes:
            self._nodes.append(self._node(node, inputs.get(node.index)))
        for port in model.outputs:
            self._output(port)
        states = [it for it in self._nodes if it.op == "state"]
        nexts = [self._nodes[state.attributes.next] for state in states]
        nexts = [self._copy(it, f"{it.name}/last") if it.op == "state" else it for it in nexts]
        for state, value in zip(states, nexts, strict=True):
            self.states[self._copy(value, f"{state.name}/next")] = state

    def _add(self, item: Item) -> Item:
        self.items.append(item)
        return item

    def _copy(self, x: Item, name: str) -> Item:
        return self._add(Item(name, "reshape", x.shape, x.dtype, x.range, [x]))

    def _node(self, node: Node, port: Port | None) -> Item:
        operands = [self._nodes[index] for index in node.operands]
        item = Item(node.name, node.op, node.shape, node.dtype.name, node.range, operands)
        item.attributes, item.kept = SimpleNamespace(**node.attributes.named()), node.named
        if node.op == "constant":
            assert node.value is not None
            item = constant(node.name, node.value)
        elif node.op == "state":
            item.role, item.value, item.operands = "state", operands[0].value, ()
        elif port is not None:
            item = self._input(item, port)
        elif node.op in ("conv", "conv_transpose", "matmul"):
            item = self._as_product(item) or item
        elif node.op == "concat":
            item = self._in_stages(item)
        return self._add(item)

    def _input(self, item: Item, port: Port) -> Item:
        given = replace(item, name=port.name, role="input")
        if not port.edge:
            return given
        if max(map(abs, (*item.range, port.zero_point))) > _EXACT_IN_FP32:
            self.refused.append(f'input "{port.name}" quantises to integers past 2^24')
        real = self._add(replace(given, dtype="fp32"))
        attributes = SimpleNamespace(edge=port.edge, scale=port.scale, zero=port.zero_point)
        return replace(item, op="quantize", operands=[real], attributes=attributes)

    def _output(self, port: Port) -> None:
        item = x = self._nodes[port.node]
        if port.edge == "dequantize":
            if max(map(abs, x.range)) > _EXACT_IN_FP64 // 2:
                self.refused.append(f'output "{port.name}" dequantises integers past 2^52')
            attributes = SimpleNamespace(scale=port.scale, zero=port.zero_point)
            item = self._add(Item("", port.edge, x.shape, "fp32", (0, 0), [x], attributes))
        elif port.edge:
            axis = port.axis
            shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
            attributes = SimpleNamespace(kind=FOLDS.index("sum"), axes=1 << axis)
            total = Item(f"{port.name}/sum", "reduce", shape, "int64", (0, 0), [x], attributes)
            item = self._add(Item("", port.edge, x.shape, "fp32", (0, 0), [x, self._add(total)]))
        elif x.role != "activation" or (x.kept and x.name != port.name):
            item = self._copy(x, "")
            item.dtype = port.dtype.name
        item.name, item.role, item.kept = port.name, "output", True

    def _in_stages(self, item: Item) -> Item:
        axis, parts = item.attributes.axis, list(item.operands)
        while len(parts) > _MOST_JOINED:
            groups = [parts[i : i + _MOST_JOINED] for i in range(0, len(parts), _MOST_JOINED)]
            parts = []
            for group in groups:
                extent = sum(it.shape[axis] for it in group)
                shape = (*item.shape[:axis], extent, *item.shape[axis + 1 :])
                name = f"{item.name}/part"
                parts.append(self._add(replace(item, name=name, shape=shape, operands=group)))
        return replace(item, operands=parts)

    def _as_product(self, item: Item) -> Item | None:
        """The same sums by tile matmul, if the weights are one constant matrix."""
        (x, w, *bias), given = item.operands, item.attributes
        if item.op == "matmul":
            x_zero, w_zero, shared = given.a_zero, given.b_zero, len(w.shape) == 2
        else:
            x_zero, w_zero, shared = given.x_zero, given.w_zero, given.groups == 1
        if w.value is None or not shared or not w.size or not item.size:
            return None
        matrix: Array = w.value if item.op == "matmul" else w.value.reshape(len(w.value), -1).T
        reach = max(map(abs, (*x.range, x_zero, 1))) * max(abs(it - w_zero) for it in w.range)
        if max(reach * len(matrix), abs(w_zero)) >= 2**61:
            return None
        weights = constant(w.name, matrix.astype(np.int64) - w_zero)
        assert weights.value is not None
        offset = constant(f"{item.name}/offset", -x_zero * weights.value.sum(0))
        if item.op != "matmul" and not _is_pointwise(w, given.window):
            bounds = min(x.range[0], x_zero), max(x.range[1], x_zero)
            shape = (*item.shape[:-1], len(matrix))
            attributes = SimpleNamespace(
                transposed=item.op == "conv_transpose",
                taps=w.shape[1:],
                x_zero=x_zero,
                window=given.window,
            )
            name = f"{item.name}/patches"
            x = self._add(Item(name, "patches", shape, narrowest(*bounds), bounds, [x], attributes))
        attributes = SimpleNamespace(offset=offset)
        return replace(item, op="product", operands=[x, weights, *bias], attributes=attributes)
