"""Shapes and cuts that the caller chooses, and arithmetic on shapes."""

import itertools

import numpy as np
import pytest

import tessera
from conformance.tflite_models import oracles
from conformance.tflite_models.writer import Operator, Subgraph, Tensor, chain, constant, write


def ints(*shape):
    return Tensor(shape, "int32")


def bytes_(*shape, **rest):
    return Tensor(shape, "int8", 0.1, 3, **rest)


def random(*shape):
    return np.random.default_rng(1).integers(-128, 128, shape, np.int8)


def flattening():
    """What Keras writes for a Flatten and a Dense layer under an open batch."""
    x, flat = bytes_(1, 2, 3, name="x", signature=(-1, 2, 3)), bytes_(1, 6, name="flat")
    shape = Operator("SHAPE", [x], [ints(3)], "Shape", {"OutType": 2})
    limits = [constant([0]), constant([1]), constant([1])]
    batch = Operator(
        "STRIDED_SLICE", [*shape.outputs, *limits], [ints()], "StridedSlice", {"ShrinkAxisMask": 1}
    )
    tail = Operator("SLICE", [*shape.outputs, constant([1]), constant([2])], [ints(2)])
    width = Operator("REDUCE_PROD", [*tail.outputs, constant([0])], [ints()], "Reducer")
    packed = Operator(
        "PACK", [*batch.outputs, *width.outputs], [ints(2)], "Pack", {"ValuesCount": 2}
    )
    reshape = Operator("RESHAPE", [x, *packed.outputs], [flat])
    weights = constant(random(4, 6), "int8", 0.004)
    dense = Operator("FULLY_CONNECTED", [flat, weights], [bytes_(1, 4, name="y")], "FullyConnected")
    return write(chain(shape, batch, tail, width, packed, reshape, dense))


def test_shape_arithmetic_leaves_no_node():
    assert [node.op for node in tessera.load(flattening()).explain()] == [
        "reshape",
        "matmul",
        "rescale",
    ]


def test_an_open_batch_is_1_unless_shapes_says_otherwise():
    single, batched = (
        tessera.load(flattening()),
        tessera.load(flattening(), shapes={"x": (5, 2, 3)}),
    )
    x = random(5, 2, 3)
    assert single.inputs[0].shape == (1, 2, 3)
    np.testing.assert_array_equal(batched.run(x)[0], [single.run(row)[0][0] for row in x])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shapes": {"z": (1, 2, 3)}}, 'invalid_argument.*no input "z".*"x"'),
        ({"shapes": {"x": (2, 3)}}, r'shape_mismatch.*"x" is \[-1, 2, 3\]'),
        ({"shapes": {"x": (-1, 2, 3)}}, r'shape_mismatch.*"x" is \[-1, 2, 3\]'),
        ({"shapes": {"x": (1, 2, 4)}}, 'shape_mismatch.*FULLY_CONNECTED "y"'),
        ({"outputs": ["flatt"]}, 'invalid_argument.*no tensor "flatt".*"flat"'),
    ],
)
def test_a_choice_that_does_not_fit_is_refused_by_name(options, message):
    with pytest.raises(tessera.Refusal, match=message):
        tessera.load(flattening(), **options)


def test_outputs_come_in_the_callers_order_with_their_quantisation():
    model, x = tessera.load(flattening(), outputs=["y", "flat", "x"]), random(1, 2, 3)
    assert [(port.name, port.zero_point) for port in model.outputs] == [
        ("y", 3),
        ("flat", 3),
        ("x", 3),
    ]
    assert [output.tobytes() for output in model.run(x)[1:]] == [x.tobytes()] * 2


def test_a_cut_drops_the_inputs_that_it_does_not_need():
    first = Operator("RELU", [bytes_(4, name="a")], [bytes_(4, name="kept")])
    second = Operator("MAXIMUM", [*first.outputs, bytes_(4, name="b")], [bytes_(4)])
    model = tessera.load(write(chain(first, second)), outputs=["kept"])
    assert [port.name for port in model.inputs] == ["a"]


def test_names_that_repeat_or_are_absent_become_unique():
    names = ["same", "same", "", "é" * 4000]
    tensors = [bytes_(2, name=name) for name in names]
    steps = [Operator("RELU", [x], [y]) for x, y in itertools.pairwise(tensors)]
    model = tessera.load(write(Subgraph(tensors[:1], [*tensors, tensors[1]], steps)))
    assert [port.name for port in model.outputs] == [
        "same",
        "same_1",
        "tensor_2",
        "é" * 1750,
        "same_1#4",
    ]


def test_positions_and_a_mask_made_from_shapes_are_constants():
    x = bytes_(1, 5)
    shape = Operator("SHAPE", [x], [ints(2)], "Shape", {"OutType": 2})
    both = Operator("BROADCAST_ARGS", [*shape.outputs, constant([3, 1])], [ints(2)])
    positions = Operator("RANGE", [constant(8), constant(-2), constant(-2)], [ints(5)])
    spread = Operator("BROADCAST_TO", [*positions.outputs, *both.outputs], [ints(3, 5)])
    model = tessera.load(write(chain(shape, both, positions, spread)))
    assert model.run(random(1, 5))[0].tolist() == [[8, 6, 4, 2, 0]] * 3
    assert not model.explain()


def test_a_float_fill_that_is_quantised_is_a_constant():
    fill = Operator(
        "FILL", [constant([2, 2]), constant(0.5, "float32")], [Tensor((2, 2), "float32")]
    )
    model = tessera.load(write(chain(fill, Operator("QUANTIZE", fill.outputs, [bytes_(2, 2)]))))
    assert model.run()[0].tolist() == [[8, 8], [8, 8]]


def test_a_token_outside_its_table_is_refused_by_the_inputs_name():
    tokens = Tensor((1, 3), "int32", name="tokens")
    lookup = Operator(
        "GATHER", [constant(random(10, 4), "int8", 0.1), tokens], [bytes_(1, 3, 4)], "Gather"
    )
    model = tessera.load(write(chain(lookup)))
    assert model.inputs[0].range == (0, 9)
    with pytest.raises(tessera.Refusal, match=r"field_range.*tokens"):
        model.run(np.array([[0, 10, 1]], np.int32))


def test_a_dilation_spelt_with_batches_gives_litert_bytes():
    pytest.importorskip("ai_edge_litert")
    blocks, weights = constant([2, 2]), constant(random(3, 3, 3, 2), "int8", 0.002)
    spread = Operator(
        "SPACE_TO_BATCH_ND",
        [bytes_(1, 7, 6, 2), blocks, constant([[2, 3], [2, 2]])],
        [bytes_(4, 6, 5, 2)],
    )
    options = {"Padding": 1, "StrideH": 1, "StrideW": 1}
    operands = [*spread.outputs, weights, constant([1, 2, 3], "int32", 0.0002)]
    conv = Operator("CONV_2D", operands, [bytes_(4, 4, 3, 3)], "Conv2D", options)
    back = Operator(
        "BATCH_TO_SPACE_ND",
        [*conv.outputs, blocks, constant([[0, 1], [0, 0]])],
        [bytes_(1, 7, 6, 3)],
    )
    data, x = write(chain(spread, conv, back)), random(1, 7, 6, 2)
    np.testing.assert_array_equal(
        tessera.load(data).run(x), oracles.installed_litert(data, [[x]])[0]
    )
