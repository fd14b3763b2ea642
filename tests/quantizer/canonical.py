"""Small models in the quantiser's canonical form, and their lowering under a chosen plan."""

import numpy as np

from tessera._quantizer.evaluate import evaluate
from tessera._quantizer.evaluate.statistics import Recorder
from tessera._quantizer.lower import lower
from tessera._quantizer.lower.plan import Plan
from tessera.importers import options_of
from tessera.importers.onnx.extension import Body, Declared, OnnxNode

FLOAT, BOOL = 1, 9  # in TensorProto.DataType


class Net:
    """Its inputs are declared by example. An operand is a tensor's name or a constant."""

    def __init__(self, **inputs):
        self.inputs, self.nodes, self.constants = inputs, [], {}
        self.rng = np.random.default_rng(0)

    def __call__(self, kind, *operands, **attributes):
        names = tuple(it if isinstance(it, str) else self.constant(it) for it in operands)
        name = f"{kind.removeprefix('tessera.')}{len(self.nodes)}"
        self.nodes.append(OnnxNode(kind, names, (name,), attributes, 20))
        return name

    def constant(self, value):
        array, name = np.asarray(value), f"constant{len(self.constants)}"
        self.constants[name] = array.astype(np.float32) if array.dtype.kind == "f" else array
        return name

    def weights(self, *shape):
        return self.rng.normal(size=shape) / np.sqrt(np.prod(shape[1:]))

    def linear(self, x, width, outputs, gain=1.0):
        bias = self.rng.normal(size=outputs) * 0.1
        return self("tessera.Linear", x, self.weights(outputs, width) * gain, bias)

    def norm(self, x, width, gain=1.0, bias=0.0, center=1):
        gain, bias = (np.broadcast_to(it, width) for it in (gain, bias))
        return self("tessera.Norm", x, gain, bias, epsilon=1e-6, center=center)

    def attend(self, x, width, *mask, heads=2, causal=0):
        """Self-attention on [B, T, width], with its four linear layers."""
        split = [self("Reshape", self.linear(x, width, width), [0, 0, heads, -1]) for _ in "qkv"]
        orders = [0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]
        q, k, v = (self("Transpose", it, perm=perm) for it, perm in zip(split, orders, strict=True))
        scale = (width / heads) ** -0.5
        mixed = self("tessera.Attention", q, k, v, *mask, scale=scale, causal=causal)
        joined = self("Reshape", self("Transpose", mixed, perm=orders[0]), [0, 0, width])
        return self.linear(joined, width, width)

    def block(self, x, width, *mask, causal=0):
        x = self("Add", x, self.attend(self.norm(x, width), width, *mask, causal=causal))
        inner = self.linear(self.norm(x, width), width, 2 * width)
        inner = self("tessera.Activate", inner, name="gelu")
        return self("Add", x, self.linear(inner, 2 * width, width))

    def body(self, output):
        declared = {
            name: Declared(array.dtype.name, ("",) * array.ndim)
            for name, array in (self.inputs | self.constants).items()
        }
        return Body(self.nodes, list(self.inputs), [output], self.constants, declared)

    def floats(self, output, **inputs):
        return evaluate(self.body(output), self.inputs | inputs)[output]

    def plan(self, output, has_samples=False, **levels):
        body = self.body(output)
        recorder = Recorder((name, axis) for name in body.names for axis in (-1, 1))
        with np.errstate(over="ignore"):  # a mask may hold the least float
            recorder.record(self.inputs)
        evaluate(body, self.inputs, recorder)
        return Plan(recorder.statistics, has_samples, levels)

    def lowered(self, output, plan=None, **shapes):
        shapes = {name: array.shape for name, array in self.inputs.items()} | shapes
        return lower(self.body(output), options_of(shapes=shapes), plan or self.plan(output))

    def error(self, output, plan=None, **inputs):
        """Of the lowered model, over the float result's length."""
        (got,) = self.lowered(output, plan).graph.build().run(**(self.inputs | inputs))
        return relative(got, self.floats(output, **inputs))

    def finest(self, output, has_samples=False):
        """The plan that leaves next to no error but a wrong rule's."""
        return self.plan(output, has_samples, **{node.place: 9 for node in self.nodes})


def relative(got, wanted):
    assert got.shape == wanted.shape
    return np.linalg.norm(got.astype(float) - wanted) / np.linalg.norm(wanted.astype(float))


def normal(*shape, seed=1):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)
