"""Walks the schemas: each attribute changes the result, is listed as idle, or is refused."""

import numpy as np
import pytest

import tessera
from tessera.importers.onnx import _unread, operators

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

from conformance.onnx_models.writer import Net  # noqa: E402

F, U = np.float32, np.uint8
RNG = np.random.default_rng(0)
LEVELS = RNG.integers(1, 100, (2, 4, 4, 4)).astype(U)
SIGNS = RNG.standard_normal(LEVELS.shape).astype(F)
ROW, WEIGHTS = F([0.5, 1.5, 1, 2]), RNG.integers(1, 9, (4, 4, 2, 2)).astype(U)
GRID, PLACES = [F(0.04), U(50)], RNG.integers(0, 2, LEVELS.shape)
WINDOW = {"kernel_shape": [2, 2]}


def x(n, levels=LEVELS):
    """Floats, by the one dequantiser that every operator set has."""
    return n.node("com.microsoft.DequantizeLinear", n.given(levels), *GRID)


def q(n):
    return n.given(LEVELS)


def square(n):
    return x(n, LEVELS[0, 0])


def truth(n):
    return n.given(LEVELS > 50)


def branch(value):
    node = onnx.helper.make_node("Constant", [], ["c"], value=tensor(F(value)))
    return onnx.helper.make_graph([node], "b", [], [onnx.helper.make_tensor_value_info("c", 1, [])])


def tensor(array):
    return onnx.numpy_helper.from_array(np.asarray(array))


def each(kinds, value):
    return dict.fromkeys(kinds.split(), value)


# By operator: its operands in order, and by name what is an attribute or an input by version.
SAMPLES = {
    **each("Add Sub Mul Div Less Greater", ([x, ROW - 0.51], {"broadcast": 1})),
    **each("And Or Xor Equal", ([truth, ROW > 1], {"broadcast": 1})),
    **each("ArgMax ArgMin", ([lambda n: x(n, LEVELS // 50)], {})),
    **each("AveragePool MaxPool", ([x], WINDOW)),
    **each("Conv ConvTranspose", ([x, WEIGHTS.astype(F)], {})),
    **each("DepthToSpace SpaceToDepth", ([x], {"blocksize": 2})),
    **each("LayerNormalization RMSNormalization SimplifiedLayerNormalization", ([x, ROW], {})),
    **each("QLinearLeakyRelu QLinearGlobalAveragePool", ([q, *GRID, *GRID], {})),
    "BatchNormalization": ([x, *[ROW] * 4], {"is_test": 1, "consumed_inputs": [0]}),
    "BitShift": ([q, U(1)], {"direction": "LEFT"}),
    "Compress": ([x, np.array([False, True])], {"axis": 1}),
    "NonMaxSuppression": ([F([[[1, 1, 2, 2], [2, 2, 3, 3]]]), F([[[2, 1]]]), [2]], {}),
    "Cast": ([q], {"to": 6}),
    "CastLike": ([q, np.int32(0)], {}),
    "Concat": ([x, x], {"axis": 1}),
    "Constant": ([], {"value": tensor(F(1))}),
    "ConstantOfShape": ([[2]], {}),
    "ConvInteger": ([q, WEIGHTS], {}),
    "CumSum": ([x, 1], {}),
    "DequantizeLinear": ([q, ROW, U([1, 2, 3, 4])], {}),
    "Dropout": ([x], {"is_test": 1}),
    "Einsum": ([square, square], {"equation": "ij,jk"}),
    "Gather": ([x, [1]], {}),
    "GatherElements": ([x, PLACES], {}),
    "GatherND": ([x, [[1], [0]]], {}),
    "Gemm": ([square, SIGNS[0, 0], ROW], {}),
    "GroupNormalization": ([x, ROW, ROW], {"num_groups": 4}),
    "If": ([np.array(True)], {"then_branch": branch(1), "else_branch": branch(2)}),
    "InstanceNormalization": ([x, ROW, ROW], {}),
    "IsInf": ([F([-np.inf, 0, np.inf])], {}),
    "LRN": ([x], {"size": 3, "alpha": 0.5}),
    "Mod": ([lambda n: n.given(np.int32([-7, 7])), np.int32(3)], {}),
    "PRelu": ([x, F([0.5])], {}),
    "Pad": ([x], each("pads paddings", [0, 0, 1, 1] * 2)),
    "Pow": ([LEVELS.astype(F), ROW], {"broadcast": 1}),
    "QGemm": ([lambda n: n.given(LEVELS[0, 0]), *GRID, LEVELS[0, 1], *GRID], {}),
    "QLinearAveragePool": ([q, *GRID, *GRID], WINDOW),
    "QLinearConcat": ([*GRID, q, *GRID, q, *GRID], {"axis": 1}),
    "QLinearConv": ([q, *GRID, WEIGHTS, F(0.01), U(4), *GRID], {}),
    "QLinearReduceMean": ([q, *GRID, *GRID], {"axes": [2], "keepdims": 1}),
    "QLinearSoftmax": ([q, *GRID, F(1 / 256), U(0)], {"opset": 13, "axis": 1}),
    "QuantizeLinear": ([x, ROW / 8, U([10, 20, 30, 40])], {}),
    "Range": ([0, 5, 2], {}),
    "ReduceProd": ([lambda n: n.given(np.int32([[1, 2], [3, 4]]))], {}),
    "Reshape": ([x], {"shape": [0, -1]}),
    "Resize": ([x], {"roi": F([]), "scales": F([1, 1, 1.5, 1.5])}),
    "ScatterND": ([x, [[0]], SIGNS[:1]], {}),
    "Slice": ([x], {"starts": [1], "ends": [2]}),
    "Split": ([x], {"num_outputs": 2}),
    "Squeeze": ([lambda n: x(n, LEVELS[:1, :1])], {}),
    "TopK": ([x], {"k": 2, "K": [2]}),
    "Unsqueeze": ([x], {"axes": [0]}),
    "Upsample": ([x], {"scales": F([1, 1, 2, 2])} | each("height_scale width_scale", 2.0)),
    **each("Max Min Sum Mean", ([x, SIGNS], {})),
}
LITERALS = {
    "value_int": 2,
    "value_float": 2.0,
    "value_string": "a",
    "value_ints": [2],
    "value_floats": [2.0],
    "value_strings": ["a"],
    "sparse_value": onnx.helper.make_sparse_tensor(tensor(F([1])), tensor([0]), [2]),
}
BY_SIZES = {"scales": F([]), "sizes": [6, 7], "axes": [2, 3]}
BLOCKS = {"block_size": 2, 1: np.abs(SIGNS[:, :2]) + 1, 2: LEVELS[:, :2]}
# By attribute, or by operator and attribute: another value, and what both nodes need to show it.
# An operand is named by its position, and a dict changes operands too. Flags and floats need none.
CHANGES = {
    **each("dilations strides", ([2, 2], {})),
    **each("height_scale width_scale", (3.0, {})),
    "axes": ([1], {}),
    "axis": (2, {}),
    "starts": ([0], {}),
    "antialias": (1, {"mode": "linear", "scales": F([1, 1, 0.5, 0.5])}),
    "approximate": ("tanh", {}),
    "auto_pad": ("SAME_LOWER", {}),
    "block_size": (3, BLOCKS),
    "blocksize": (1, {}),
    "broadcast": ({"broadcast": 0, "axis": None}, {"axis": 1}),
    "ceil_mode": (1, {"strides": [3, 3]}),
    "consumed_inputs": ([1], {}),
    "coordinate_transformation_mode": ("align_corners", {"mode": "linear"}),
    "count_include_pad": (1, {"pads": [1] * 4}),
    "cubic_coeff_a": (-0.5, {"mode": "cubic"}),
    "direction": ("RIGHT", {}),
    "else_branch": (branch(3), {0: np.array(False)}),
    "ends": ([3], {"axes": [1]}),
    "equation": ("ij,kj", {}),
    "exclude_outside": (1, {"mode": "cubic"}),
    "group": ({"group": 2, 1: WEIGHTS[:, :2].astype(F)}, {}),
    "k": (3, {}),
    "keep_aspect_ratio_policy": ("not_larger", BY_SIZES),
    "kernel_shape": ([3, 3], {}),
    "mode": ("linear", {}),
    "nearest_mode": ("ceil", {}),
    "num_groups": (2, {}),
    "opset": (11, {}),
    "output_dtype": (10, {}),
    "output_padding": ([1, 1], {"strides": [2, 2]}),
    "output_shape": ([4, 4], {}),
    "pads": ([1, 0, 0, 1], {}),
    "perm": ([0, 1, 3, 2], {}),
    "precision": (10, {}),
    "reduction": ("add", {}),
    "round_mode": ("down", {}),
    "scales": ([1.0, 1.0, 3.0, 3.0], {}),
    "shape": ([-1], {}),
    "size": (5, {}),
    "spatial": ({"spatial": 0} | dict.fromkeys(range(1, 5), np.abs(SIGNS[0]) + 1), {}),
    "split": ([1, 3], {"axis": 1}),
    "stash_type": (10, {}),
    "then_branch": (branch(3), {}),
    "to": (7, {}),
    "value": (tensor(F([2])), {}),
    "DepthToSpace.mode": ("CRD", {0: lambda n: x(n, LEVELS.reshape(1, 8, 4, 4))}),
    **each("Pad.pads Pad.paddings", ([0, 0, 2, 1] * 2, {})),
    "SpaceToDepth.mode": ("CRD", {}),
    "Pad.mode": ("edge", {}),
    "Pad.value": (2.0, {"mode": "edge"}),
    "Resize.axes": ([3, 2], BY_SIZES),
    "QuantizeLinear.output_dtype": (3, {1: F(0.1), 2: None}),
    "Reshape.allowzero": (1, {0: LEVELS[:, :0], "shape": [0, 0]}),
    "LpNormalization.p": (1, {}),
    "ConvInteger.group": ({"group": 2, 1: WEIGHTS[:, :2]}, {}),
    "ConvTranspose.group": (2, {}),
    "Gemm.broadcast": (1, {}),
    "QLinearConv.group": ({"group": 2, 3: WEIGHTS[:, :2]}, {}),
    **{name: ({"value": None, name: value}, {}) for name, value in LITERALS.items()},
}
# These say again what the operands say, so another value is a contradiction.
CONTRADICTED = {"Split.num_outputs"} | {
    f"{kind}.kernel_shape" for kind in ("Conv", "ConvInteger", "ConvTranspose", "QLinearConv")
}
UNSUPPORTED = {
    *("BatchNormalization.is_test", "BatchNormalization.training_mode", "Dropout.is_test"),
    *("Constant.sparse_value", "Constant.value_string", "Constant.value_strings"),
    *("DequantizeLinear.output_dtype", "QuantizeLinear.precision", "LpNormalization.p"),
    "ScatterND.reduction",
}


def schemas():
    """Each version of each supported operator that has attributes, ONNX Runtime's own included."""
    theirs = onnxruntime.capi.onnxruntime_pybind11_state.get_all_operator_schema()
    own = [it for it in theirs if it.domain or not onnx.defs.has(it.name)]
    found, supported = {}, operators()
    for schema in (*onnx.defs.get_all_schemas_with_history(), *own):
        kind = f"{schema.domain}.{schema.name}".lstrip(".")
        if kind in supported and schema.attributes:
            found.setdefault(kind, []).append(schema)
    return found


SCHEMAS = schemas()


def written(kind, schema, named):
    n = Net(opset=21 if schema.domain else schema.since_version)
    operands, _ = SAMPLES.get(schema.name, ([x], {}))
    operands = [named.get(at, value) for at, value in enumerate(operands)]
    later = [it.name for it in schema.inputs[len(operands) :] if it.name not in schema.attributes]
    operands += map(named.get, later)
    while operands and operands[-1] is None:
        operands.pop()
    attributes = {name: named.get(name) for name in schema.attributes}
    if "to" in attributes and n.opset < 6:
        attributes["to"] = onnx.TensorProto.DataType.Name(attributes["to"])
    operands = [value(n) if callable(value) else value for value in operands]
    results = 2 if schema.name in ("Split", "TopK") else 1
    names = n.node(kind, *operands, results=results, **attributes)
    return n.giving(names if results == 1 else names[0])


def result(net):
    return tessera.load(net.to_bytes(), threads=1, kernels="reference").run(net.examples)[0]


def other_value(attribute, named):
    """Of a flag or a float."""
    if attribute.type.name == "FLOAT":
        return 0.375
    stored = getattr(attribute, "default_value", None)
    return int(not named.get(attribute.name, stored.i if stored else 0))


def twins(schema, name):
    """What two nodes are given, which differ in one attribute."""
    named = SAMPLES.get(schema.name, ([], {}))[1]
    value, context = CHANGES.get(f"{schema.name}.{name}") or CHANGES.get(name) or (None, {})
    if value is None:
        value = other_value(schema.attributes[name], named)
    named = named | context
    return named, named | (value if isinstance(value, dict) else {name: value})


def is_listed(kind, name):
    return name in (*_unread.NO_EFFECT.get(kind, ()), *_unread.NO_EFFECT_ANYWHERE)


def same(a, b):
    return a.dtype == b.dtype and np.array_equal(a, b)


@pytest.mark.parametrize("kind", SCHEMAS)
def test_each_attribute_changes_the_result_or_is_listed_or_is_refused(kind):
    for schema in SCHEMAS[kind]:
        usual = SAMPLES.get(schema.name, ([], {}))[1]
        baseline = result(written(kind, schema, usual))
        for name in schema.attributes:
            plain, changed = twins(schema, name)
            key, net = f"{schema.name}.{name}", written(kind, schema, changed)
            if key in CONTRADICTED | UNSUPPORTED:
                code = "model_malformed" if key in CONTRADICTED else "unsupported_operator"
                with pytest.raises(tessera.Refusal, match=code):
                    result(net)
                continue
            has_context = any(value is not usual.get(at) for at, value in plain.items())
            before = result(written(kind, schema, plain)) if has_context else baseline
            assert same(before, result(net)) == is_listed(kind, name), (key, schema.since_version)


def test_all_that_is_listed_is_in_a_schema():
    for kind, listed in _unread.NO_EFFECT.items():
        names = {name for schema in SCHEMAS[kind] for name in schema.attributes}
        most = max(len(schema.inputs) for schema in SCHEMAS[kind])
        assert set(listed) <= {*names, *range(most)}, kind


@pytest.mark.parametrize("kind", ["Relu", "Conv", "QLinearConv", "If"])
def test_an_attribute_of_a_later_schema_is_refused_by_name(kind):
    schema = onnx.defs.get_schema(kind)
    net = written(kind, schema, SAMPLES.get(kind, ([], {}))[1])
    net.nodes[-1].attribute.append(onnx.helper.make_attribute("sparkle", 1))
    with pytest.raises(tessera.Refusal, match='attribute "sparkle" is not supported'):
        result(net)


def test_an_input_of_a_later_schema_is_refused():
    n = Net()
    n.giving(n.Transpose(x(n), [1]))
    with pytest.raises(tessera.Refusal, match="its input 1 is not supported"):
        result(n)
