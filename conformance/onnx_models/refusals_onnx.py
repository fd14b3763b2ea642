"""What `tessera.load` refuses of an ONNX model, beside twins that just pass."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

import tessera
from conformance import Fixture, scratch

SOURCES = (
    "tessera/importers/_compound.py",
    "tessera/importers/_flow.py",
    "tessera/importers/onnx/*.py",
    "tessera/_layers/*.py",
)

_BAD, _EXTERNAL = "model_malformed", "external_data"
_WEIGHTS = np.arange(4, dtype=np.int32)


def _model(
    kind: str = "Add",
    reads: Sequence[str] = ("x", "w"),
    shape: Sequence[int | str] = (4,),
    w: Any = _WEIGHTS,
    gives: str = "y",
) -> ModelProto:
    graph = helper.make_graph(
        [helper.make_node(kind, reads, [gives])],
        "one",
        [helper.make_tensor_value_info("x", TensorProto.INT32, shape)],
        [helper.make_tensor_value_info("y", TensorProto.INT32, None)],
        [numpy_helper.from_array(np.asarray(w), "w")],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def _load(model: ModelProto, **arguments: Any) -> tessera.Model:
    return tessera.load(model.SerializeToString(), threads=1, **arguments)


def _start_after_an_unknown_operator() -> tessera.Model:
    model = _model("Mine", gives="t")
    model.graph.node.append(helper.make_node("Abs", ["t"], ["y"]))
    return _load(model, inputs=["t"])


def _edited(edit: Callable[[ModelProto], object]) -> tessera.Model:
    edit(model := _model())
    return _load(model)


def _external(location: str, length: int = 16, by_path: bool = True) -> tessera.Model:
    model = _model()
    weights = model.graph.initializer[0]
    weights.ClearField("raw_data")
    weights.data_location = TensorProto.EXTERNAL
    weights.external_data.add(key="location", value=location)
    weights.external_data.add(key="length", value=str(length))
    with scratch("model.onnx") as path:
        path.write_bytes(model.SerializeToString())
        path.with_name("w.bin").write_bytes(_WEIGHTS.astype("<i4").tobytes())
        return tessera.load(path, threads=1) if by_path else _load(model)


def _calling(depth: int, calls: int = 1, reads: Sequence[str] = ("x",), last: str = "Neg") -> Any:
    """Each of `depth` functions calls the next so many times, and the last has one operator."""
    model = _model("F0", reads)
    for level in range(depth):
        kind = f"F{level + 1}" if level + 1 < depth else last
        nodes = [helper.make_node(kind, [f"t{at}"], [f"t{at + 1}"]) for at in range(calls)]
        ports = ["t0"], [f"t{calls}"]
        model.functions.append(helper.make_function("", f"F{level}", *ports, nodes, []))
    return _load(model)


def _with_attribute(count: int) -> tessera.Model:
    flags = [helper.make_attribute("sparkle", 1)] * count
    return _edited(lambda it: it.graph.node[0].attribute.extend(flags))


def _of_opset(version: int) -> tessera.Model:
    return _edited(lambda it: setattr(it.opset_import[0], "version", version))


def _padded(count: int) -> tessera.Model:
    model = _model("Pad", w=[count, 0])
    model.graph.node[0].attribute.append(helper.make_attribute("mode", "edge"))
    return _load(model)


def _deep_convolution(planes: int) -> tessera.Model:
    shape = [1, 1, planes, 1, 1]
    model = _model("ConvInteger", shape=shape, w=np.ones(shape, np.uint8))
    model.graph.input[0].type.tensor_type.elem_type = TensorProto.UINT8
    return _load(model)


_VAST = np.array([2**15, 2**16], np.int64)
_ATTEMPTS: dict[str, tuple[str | None, Callable[[], object]]] = {
    "sound": (None, lambda: _load(_model())),
    "cut_short": (_BAD, lambda: tessera.load(_model().SerializeToString()[:30])),
    "no_outputs": (_BAD, partial(_edited, lambda it: it.graph.ClearField("output"))),
    "no_operator_set": (_BAD, partial(_edited, lambda it: it.ClearField("opset_import"))),
    "nul_in_a_name": (_BAD, lambda: _load(_model(gives="y\0"))),
    "negative_extent": (_BAD, partial(_edited, lambda it: it.graph.initializer[0].dims.append(-1))),
    "sparse_weights": (
        "unsupported_operator",
        partial(_edited, lambda it: it.graph.sparse_initializer.add()),
    ),
    "undefined_operand": (_BAD, lambda: _load(_model(reads=["x", "z"]))),
    "undefined_output": (_BAD, lambda: _load(_model(gives="z"))),
    "one_addend": (_BAD, lambda: _load(_model(reads=["x"]))),
    "unknown_operator": ("unsupported_operator", lambda: _load(_model("Mine"))),
    "vast_constant": ("limit_exceeded", lambda: _load(_model("ConstantOfShape", ["w"], w=_VAST))),
    "vast_result": ("limit_exceeded", lambda: _load(_model("Expand", shape=[1], w=_VAST))),
    "vast_weights": (
        "limit_exceeded",
        partial(_edited, lambda it: it.graph.initializer[0].dims.append(2**29)),
    ),
    "long_edge_pad": ("limit_exceeded", partial(_padded, 2**24)),
    "short_edge_pad": (None, partial(_padded, 2**10)),
    "kernel_of_too_many_planes": ("limit_exceeded", partial(_deep_convolution, 2**12 + 1)),
    "kernel_of_many_planes": (None, partial(_deep_convolution, 16)),
    "unknown_type": (
        "unsupported_operator",
        partial(_edited, lambda it: setattr(it.graph.initializer[0], "data_type", 999)),
    ),
    "unknown_attribute": ("unsupported_operator", partial(_with_attribute, 1)),
    "repeated_attribute": (_BAD, partial(_with_attribute, 2)),
    "opset_29": (None, partial(_of_opset, 29)),
    "opset_999": ("unsupported_operator", partial(_of_opset, 999)),
    "calls_100_deep": (None, partial(_calling, 100)),
    "calls_101_deep": ("limit_exceeded", partial(_calling, 101)),
    "calls_that_double": ("limit_exceeded", partial(_calling, 40, 2)),
    "calls_in_a_circle": (_BAD, partial(_calling, 2, last="F0")),
    "call_with_an_operand_too_many": (_BAD, partial(_calling, 1, reads=["x", "w"])),
    "open_length_taken_as_1": (
        "shape_mismatch",
        lambda: _load(_model("Reshape", shape=["length"], w=[2, -1])),
    ),
    "another_rounding": ("invalid_argument", lambda: _load(_model(), rounding="double")),
    "its_own_rounding": (None, lambda: _load(_model(), rounding="half_even")),
    "unknown_output": ("invalid_argument", lambda: _load(_model(), outputs=["z"])),
    "start_at_a_constant": ("invalid_argument", lambda: _load(_model(), inputs=["w"])),
    "start_that_nothing_needs": ("invalid_argument", lambda: _load(_model(), inputs=["x", "y"])),
    "start_of_no_type": ("invalid_argument", _start_after_an_unknown_operator),
    "start_at_an_output": (None, lambda: _load(_model(), inputs=["y"])),
    "another_shape": ("shape_mismatch", lambda: _load(_model(), shapes={"x": [5]})),
    "open_shape": ("shape_mismatch", lambda: _load(_model(shape=["batch", "n"]))),
    "open_shape_of_floats": (
        "shape_mismatch",
        lambda: _load(_model(shape=["batch", "n"], w=np.ones(4, np.float32))),
    ),
    "open_batch": (None, lambda: _load(_model(shape=["batch", 4]))),
    "fixed_shape": (None, lambda: _load(_model(shape=["batch", "n"]), shapes={"x": [2, 4]})),
    "range_of_sizes": (None, lambda: _load(_model(shape=["n", 4]), shapes={"x": [range(1, 9), 4]})),
    "range_of_a_fixed_size": (
        "shape_mismatch",
        lambda: _load(_model(), shapes={"x": [range(1, 5)]}),
    ),
    "external_data": (None, partial(_external, "w.bin")),
    "external_data_from_bytes": (_EXTERNAL, partial(_external, "w.bin", by_path=False)),
    "external_data_elsewhere": (_EXTERNAL, partial(_external, "../w.bin")),
    "external_data_missing": (_EXTERNAL, partial(_external, "v.bin")),
    "external_data_cut_short": (_EXTERNAL, partial(_external, "w.bin", 17)),
}


def build() -> Iterator[Fixture]:
    for name, (code, attempt) in _ATTEMPTS.items():
        yield Fixture(name, code, attempt)
