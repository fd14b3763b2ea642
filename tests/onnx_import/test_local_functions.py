"""A model's own functions: their attributes, their operator sets and their names."""

import numpy as np
import pytest

import tessera

onnx = pytest.importorskip("onnx")

from onnx import AttributeProto, helper  # noqa: E402

from conformance.onnx_models.writer import Net  # noqa: E402


def define(n, name, nodes, opset=21, ports=(["a"], ["b"]), overload=None, **defaults):
    imports = [helper.make_opsetid("", opset), helper.make_opsetid("own", 1)]
    function = helper.make_function("own", name, *ports, nodes, imports, overload=overload)
    for key, value in defaults.items():
        if value is None:
            function.attribute.append(key)
        else:
            function.attribute_proto.append(helper.make_attribute(key, value))
    n.functions.append(function)


def referring(kind, name, to, domain=""):
    node = helper.make_node(kind, ["a"], ["b"], domain=domain)
    node.attribute.append(AttributeProto(name=name, type=AttributeProto.FLOAT, ref_attr_name=to))
    return node


def floats(n, levels):
    return n.DequantizeLinear(n.given(np.int8(levels)), 1.0)


def results(n, *outputs):
    model = tessera.load(n.giving(*outputs).to_bytes(), threads=1)
    return [result.tolist() for result in model.run(n.examples)]


@pytest.mark.parametrize(
    ("given", "outer", "inner", "want"),
    [
        (0.75, 0.5, 0.25, -75),
        (None, 0.5, 0.25, -50),
        (None, None, 0.25, -25),
        (None, None, None, -1),
    ],
)
def test_an_attribute_comes_from_the_call_or_else_the_nearest_default(given, outer, inner, want):
    n = Net()
    define(n, "Inner", [referring("LeakyRelu", "alpha", "slope")], slope=inner)
    define(n, "Outer", [referring("Inner", "slope", "leak", "own")], leak=outer)
    y = n.node("own.Outer", floats(n, [-100]), leak=given)
    assert results(n, n.QuantizeLinear(y, 1.0, np.int8(0))) == [[want]]


@pytest.mark.parametrize(("opset", "want"), [(11, 0.25), (13, 0.5)])
def test_a_function_keeps_its_own_operator_set(opset, want):
    n = Net()  # before 13, Softmax takes all the axes from its own on
    define(n, "Shares", [helper.make_node("Softmax", ["a"], ["b"], axis=1)], opset)
    (shares,) = results(n, n.node("own.Shares", floats(n, np.zeros((1, 2, 2)))))
    assert np.ravel(shares).tolist() == [want] * 4


def test_a_call_picks_its_overload():
    n = Net()
    for kind in ("Neg", "Abs"):
        define(n, "F", [helper.make_node(kind, ["a"], ["b"])], overload=kind)
    x = n.given(np.int8([-3, 4]))
    calls = n.node("own.F", x), n.node("own.F", x)
    n.nodes[0].overload, n.nodes[1].overload = "Abs", "Neg"
    assert results(n, *calls) == [[3, 4], [3, -4]]


def test_an_operand_that_a_call_leaves_out_is_absent_within():
    n = Net()
    ports = ["a", "low", "high"], ["b"]
    define(n, "Limit", [helper.make_node("Clip", *ports)], ports=ports)
    x = n.given(np.int8([-9, 9]))
    calls = n.node("own.Limit", x, np.int8(0)), n.node("own.Limit", x, None, np.int8(1))
    assert results(n, *calls) == [[0, 9], [-9, 1]]


def test_a_functions_names_are_its_own():
    n = Net()
    nodes = [helper.make_node("Neg", ["a"], ["x0"]), helper.make_node("Add", ["x0", "x0"], ["b"])]
    define(n, "F", nodes)
    x = n.given(np.int8([5]))
    assert results(n, n.Add(n.node("own.F", n.node("own.F", x)), x)) == [[25]]
