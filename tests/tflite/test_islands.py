"""Float edges, and float operators between integer tensors."""

import hashlib
import math

import numpy as np
import pytest

import tessera
from conformance.tflite_models import oracles
from conformance.tflite_models.writer import Operator, Subgraph, Tensor, chain, constant, write
from tessera.importers.tflite import _islands

SHAPE = (4, 64)
EVERY = np.arange(-128, 128, dtype=np.int8).reshape(SHAPE)
BINARY = {
    *("ADD", "SUB", "MUL", "DIV", "MAXIMUM", "MINIMUM", "FLOOR_DIV", "FLOOR_MOD", "PRELU"),
    *("SQUARED_DIFFERENCE", "POW", "ATAN2"),
}
COMPARISONS = {"EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"}


def floats(shape=SHAPE):
    return Tensor(shape, "float32")


def entering(scale=0.043, zero=-3, dtype="int8"):
    return Operator("DEQUANTIZE", [Tensor(SHAPE, dtype, scale, zero)], [floats()])


def leaving(operator):
    (result,) = operator.outputs
    return Operator("QUANTIZE", [result], [Tensor(result.shape, "int8", 0.0617, 5)])


def agreeing(*operators, inputs=(EVERY,)):
    """The model, once it has given LiteRT's bytes."""
    pytest.importorskip("ai_edge_litert")
    data = write(chain(*operators))
    model = tessera.load(data)
    ((want,),) = oracles.installed_litert(data, [inputs])
    np.testing.assert_array_equal(model.run(*inputs)[0], want, strict=True)
    return model


def work(model):
    return [node.op for node in model.explain() if node.op != "reshape"]


@pytest.mark.parametrize("kind", sorted(_islands.FUNCTIONS.keys() - BINARY - COMPARISONS))
def test_a_float_function_of_8_bits_is_one_table(kind):
    start = entering(zero=-129 if kind in ("LOG", "SQRT", "RSQRT") else -3)
    options = {"LEAKY_RELU": ("LeakyRelu", {"Alpha": 0.3}), "GELU": ("Gelu", {})}.get(kind, ())
    function = Operator(kind, start.outputs, [floats()], *options)
    assert work(agreeing(start, function, leaving(function))) == ["table"]


@pytest.mark.parametrize("kind", sorted(BINARY | COMPARISONS))
def test_a_float_function_of_two_8_bit_tensors_is_a_table_of_pairs(kind):
    a, b = entering(zero=-129 if kind == "POW" else -3), entering(0.011, -130)
    result = Tensor(SHAPE, "bool") if kind in COMPARISONS else floats()
    function = Operator(kind, [*a.outputs, *b.outputs], [result])
    operators = [a, b, function] + [leaving(function)] * (kind in BINARY)
    if kind in ("POW", "ATAN2"):  # against a few constants, since each pair takes mpmath its time
        function.inputs = [*a.outputs, constant(np.tile([0.5, 2], (4, 32)), "float32")]
        agreeing(a, *operators[2:])
    else:
        agreeing(*operators, inputs=(EVERY, np.roll(EVERY, 77)))


def test_a_chain_with_branches_constants_and_moves_is_still_one_table():
    start = entering()
    scaled = Operator("MUL", [*start.outputs, constant(1.702, "float32")], [floats()], "Mul")
    gate = Operator("LOGISTIC", scaled.outputs, [floats()])
    fused = {"FusedActivationFunction": 3}
    gated = Operator("MUL", [*start.outputs, *gate.outputs], [floats()], "Mul", fused)
    moved = Operator("TRANSPOSE", [*gated.outputs, constant([1, 0])], [floats(SHAPE[::-1])])
    model = agreeing(start, scaled, gate, gated, moved, leaving(moved))
    assert sorted(work(model)) == ["table", "transpose"]


def test_an_island_takes_a_constant_for_each_channel():
    start, gains = entering(), constant(np.linspace(-2, 2, 64), "float32")
    scaled = Operator("DIV", [*start.outputs, gains], [floats()], "Div")
    agreeing(start, scaled, leaving(scaled))


def test_an_int16_island_is_a_table():
    start = entering(3e-4, 0, "int16")
    square = Operator("SQUARE", start.outputs, [floats()])
    agreeing(start, square, leaving(square), inputs=(EVERY.astype(np.int16) * 251,))


def test_islands_on_different_scales_concatenate():
    a, b = entering(), entering(0.02, 40)
    joined = Operator("CONCATENATION", [*a.outputs, *b.outputs], [floats((8, 64))], "Concatenation")
    agreeing(a, b, joined, leaving(joined), inputs=(EVERY, EVERY))


def test_a_select_picks_between_an_island_and_a_constant():
    start, mask = entering(), Tensor(SHAPE, "bool")
    picked = Operator("SELECT_V2", [mask, *start.outputs, constant(-1e9, "float32")], [floats()])
    data = write(chain(start, picked, leaving(picked)))
    plain = tessera.load(write(chain(start, leaving(start)))).run(EVERY)[0]
    keep = EVERY % 3 == 0
    np.testing.assert_array_equal(
        tessera.load(data).run(EVERY, keep)[0], np.where(keep, plain, -128)
    )


def test_an_int32_mask_that_is_cast_to_float_declares_a_range():
    cast = Operator("CAST", [Tensor(SHAPE, "int32")], [floats()])
    inverted = Operator("SUB", [constant(1, "float32"), *cast.outputs], [floats()], "Sub")
    model = agreeing(cast, inverted, leaving(inverted), inputs=(EVERY.astype(np.int32) % 9,))
    with pytest.raises(tessera.Refusal, match="field_range"):
        model.run(np.full(SHAPE, 40000, np.int32))


def test_an_island_is_cast_to_integers_toward_zero():
    start = entering()
    agreeing(start, Operator("CAST", start.outputs, [Tensor(SHAPE, "int32")]))


def test_float_edges_reach_through_moves():
    moved = Operator("RESHAPE", [floats((256,)), constant(SHAPE)], [floats()])
    inward = leaving(moved)
    outward = Operator("DEQUANTIZE", inward.outputs, [floats()])
    back = Operator("TRANSPOSE", [*outward.outputs, constant([1, 0])], [floats(SHAPE[::-1])])
    x = np.linspace(-9, 9, 256, dtype=np.float32)
    model = agreeing(moved, inward, outward, back, inputs=(x,))
    assert (model.inputs[0].scale, model.outputs[0].zero_point) == (np.float32(0.0617), 5)


@pytest.mark.parametrize(("dtype", "gain"), [("int8", 1), ("int16", 200)])
def test_a_trailing_float_softmax_is_a_float_softmax(dtype, gain):
    start = entering(0.09 / gain, 0, dtype)
    data = write(
        chain(start, Operator("SOFTMAX", start.outputs, [floats()], "Softmax", {"Beta": 2.0}))
    )
    x = np.random.default_rng(0).permutation(EVERY.ravel()).reshape(SHAPE).astype(dtype) * gain
    powers = np.exp(2 * float(np.float32(0.09 / gain)) * x)
    exact = powers / powers.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(tessera.load(data).run(x)[0], exact, rtol=3e-7, atol=1e-9)


def test_a_float_input_with_two_quantisations_is_refused():
    x = floats()
    readers = [Operator("QUANTIZE", [x], [Tensor(SHAPE, "int8", scale)]) for scale in (0.1, 0.2)]
    data = write(Subgraph([x], [reader.outputs[0] for reader in readers], readers))
    with pytest.raises(tessera.Refusal, match=r"QUANTIZE: .*one quantisation"):
        tessera.load(data)


@pytest.mark.parametrize("kind", ["NEG", "SQUARE", "ROUND", "HARD_SWISH", "PRELU"])
@pytest.mark.parametrize(("dtype", "gain"), [("int8", 1), ("int16", 251)])
def test_an_island_that_ends_in_an_output_gives_its_floats(kind, dtype, gain):
    start = entering(0.043 / gain, 0, dtype)
    slopes = [constant(np.tile([0.013, -0.4], 32), "float32")] * (kind == "PRELU")
    function = Operator(kind, [*start.outputs, *slopes], [floats()])
    agreeing(start, function, inputs=(EVERY.astype(dtype) * gain,))


@pytest.mark.parametrize(("kind", "scale"), [("LOG", 0.1), ("EXP", 0.3)])
def test_an_output_that_no_fixed_point_holds_is_refused_with_its_cut(kind, scale):
    first = Operator(
        "RELU", [Tensor(SHAPE, "int8", scale)], [Tensor(SHAPE, "int8", scale, name="logits")]
    )
    start = Operator("DEQUANTIZE", first.outputs, [floats()])
    data = write(chain(first, start, Operator(kind, start.outputs, [floats()])))
    cause = f"{kind}: it computes a float32 output that can be infinite or NaN, or span"
    with pytest.raises(tessera.Refusal, match=rf'(?s){cause}.*\["logits"\]'):
        tessera.load(data)


@pytest.mark.parametrize(("kind", "dtype"), [("ARG_MAX", "int64"), ("ARG_MIN", "int32")])
def test_a_position_is_cast_to_float(kind, dtype):
    options = kind.title().replace("_", ""), {"OutputType": 4 if dtype == "int64" else 2}
    x, found = Tensor(SHAPE, "int8", 0.1), Tensor(SHAPE[:1], dtype)
    position = Operator(kind, [x, constant([1])], [found], *options)
    cast = Operator("CAST", [found], [floats(found.shape)])
    rows = np.stack([np.roll(row, at) for at, row in enumerate(EVERY)])
    agreeing(position, cast, inputs=(rows,))


@pytest.mark.parametrize("kind", _islands.RANKING)
@pytest.mark.parametrize("function", [None, "ABS", "RELU"])
def test_a_position_among_floats_is_the_first_of_its_equals(kind, function):
    operators = [entering(3e-4, 0, "int16")]
    if function:
        operators.append(Operator(function, operators[0].outputs, [floats()]))
    options = kind.title().replace("_", ""), {"OutputType": 4}
    operands = [*operators[-1].outputs, constant([1])]
    position = Operator(kind, operands, [Tensor(SHAPE[:1], "int64")], *options)
    x = np.random.default_rng(0).integers(-9, 9, SHAPE, np.int16) * 3000
    assert ("table" in work(agreeing(*operators, position, inputs=(x,)))) == bool(function)


def test_tables_are_the_same_on_every_host_and_use_no_libm(monkeypatch):
    def forbidden(*_):
        raise AssertionError("libm")

    for name in ("exp", "exp2", "expm1", "log", "log2", "tanh", "sin", "cos", "power"):
        monkeypatch.setattr(np, name, forbidden)
    for name in ("exp", "tanh", "erf", "erfc", "pow"):
        monkeypatch.setattr(math, name, forbidden)
    x = Tensor((64, 1024), "int16", 2e-4)
    operators = [
        Operator(kind, [x], [Tensor(x.shape, "int16", 2**-15)], *options)
        for kind, *options in [["GELU"], ["EXP"], ["LOG"], ["SOFTMAX", "Softmax", {"Beta": 9.0}]]
    ]
    model = tessera.load(write(Subgraph([x], [one.outputs[0] for one in operators], operators)))
    outputs = model.run(np.arange(-32768, 32768, dtype=np.int16).reshape(x.shape))
    # What LiteRT gives for the first three, and TFLite Micro for the softmax.
    assert hashlib.sha256(np.array(outputs, "<i2").tobytes()).hexdigest()[:16] == "d205e089b8495b07"
