"""Models that cannot run, and files that are no models."""

import numpy as np
import pytest

import tessera
from conformance.tflite_models import FAMILIES
from conformance.tflite_models.writer import Operator, Subgraph, Tensor, chain, constant, write


def bytes_(name=None, scale=0.1):
    return Tensor((2, 2), "int8", scale, name=name)


def refusal(data, **options):
    with pytest.raises(tessera.Refusal) as raised:
        tessera.load(data, **options)
    return raised.value


def test_one_refusal_lists_every_offender_and_the_cut_before_them():
    fine = Operator("RELU", [bytes_()], [bytes_("boxes")])
    custom = Operator("edgetpu-custom-op", fine.outputs, [bytes_("found")])
    between = Operator("RELU", custom.outputs, [bytes_()])
    unknown = Operator("MATRIX_DIAG", between.outputs, [bytes_("diagonal")])
    moving = Operator("TRANSPOSE", [*unknown.outputs, Tensor((2,), "int32")], [bytes_("moved")])
    mistyped = Operator("LOGICAL_NOT", moving.outputs, [bytes_("last")])
    data = write(chain(fine, custom, between, unknown, moving, mistyped))
    refused = refusal(data)
    assert refused.code == "unsupported_operator"
    assert refused.message.splitlines()[1:5] == [
        '  custom edgetpu-custom-op: it is not a builtin (at "found")',
        '  MATRIX_DIAG: it has no integer lowering (at "diagonal")',
        '  TRANSPOSE: its permutation must be constant, and is computed from an input (at "moved")',
        '  LOGICAL_NOT: it has no lowering for int8; it takes bool (at "last")',
    ]
    assert '["boxes"]' in refused.message and "RELU" not in refused.message
    assert tessera.load(data, outputs=["boxes"]).outputs[0].name == "boxes"


def test_an_operator_that_no_output_needs_is_no_offence():
    x, y = bytes_(), bytes_()
    operators = [Operator("MATRIX_DIAG", [x], [bytes_()]), Operator("RELU", [x], [y])]
    assert len(tessera.load(write(Subgraph([x], [y], operators))).explain()) == 1


@pytest.mark.parametrize("scale", [0.0, -1.0, np.nan, np.inf])
def test_a_scale_that_is_no_positive_number_is_refused_by_name(scale):
    refused = refusal(write(chain(Operator("RELU", [bytes_()], [bytes_("y", scale)]))))
    assert refused.code == "model_malformed" and 'tensor "y" has the scale' in refused.message


def test_a_buffer_shorter_than_its_shape_is_refused_by_name():
    weights = constant(np.ones((2, 2)), "int8", 0.1, name="w")
    weights.shape = (2000, 2)
    refused = refusal(write(chain(Operator("FULLY_CONNECTED", [bytes_(), weights], [bytes_()]))))
    assert refused.code == "model_malformed" and '"w" needs 4,000 bytes' in refused.message


def test_a_cycle_is_refused():
    a, b = bytes_("a"), bytes_("b")
    cycle = Subgraph([], [b], [Operator("RELU", [a], [b]), Operator("RELU", [b], [a])])
    assert "no earlier operator computes it" in refusal(write(cycle)).message


def test_a_small_file_that_asks_for_a_vast_tensor_is_refused():
    fill = Operator("FILL", [constant([1 << 20] * 2), constant(1)], [Tensor((), "int32")])
    assert refusal(write(chain(fill))).code == "limit_exceeded"


def test_every_truncation_is_refused():
    data = FAMILIES[0].case(0).model
    codes = {refusal(data[:size]).code for size in range(8, len(data) - 3)}
    assert codes == {"model_malformed"}


def test_a_truncated_public_model_is_refused(corpus):
    data = (corpus / "core/kws_ref_model.tflite").read_bytes()
    for size in np.linspace(8, len(data) - 16, 40, dtype=int):
        assert refusal(data[:size]).code == "model_malformed"


def test_a_damaged_file_loads_or_is_refused():
    rng, outcomes = np.random.default_rng(6), set()
    for family in FAMILIES[::2]:
        data = np.frombuffer(family.case(0).model, np.uint8)
        for _ in range(4):
            damaged = data.copy()
            damaged[rng.integers(8, data.size, 2)] = rng.choice([0, 1, 127, 128, 255], 2)
            try:
                tessera.load(damaged.tobytes(), threads=1)
                outcomes.add("loads")
            except tessera.Refusal as refused:
                outcomes.add(refused.code)
    assert {"loads", "model_malformed", "unsupported_operator"} <= outcomes


def floats(name=None):
    return Tensor((2, 2), "float32", name=name)


def test_only_a_model_that_is_not_quantised_is_told_to_be():
    product = Operator("BATCH_MATMUL", [floats(), floats()], [floats()])
    assert "representative_dataset" in refusal(write(chain(product))).message
    first = Operator("RELU", [bytes_()], [bytes_("last")])
    leaving = Operator("DEQUANTIZE", first.outputs, product.inputs[:1])
    assert "representative_dataset" not in refusal(write(chain(first, leaving, product))).message


def test_a_model_that_is_cut_already_is_told_to_move_the_cut():
    first = Operator("RELU", [bytes_()], [bytes_("early")])
    data = write(chain(first, Operator("MATRIX_DIAG", first.outputs, [bytes_("late")])))
    message = refusal(data, outputs=["late"]).message
    assert "move the cut" in message and '["early"]' in message


def open_row():
    return Tensor((1, 1), "int8", 0.1, name="x", signature=(1, -1))


NEEDS_4 = {
    "a reshape": Operator("RESHAPE", [open_row(), constant([2, 2])], [bytes_()]),
    "an index": Operator("GATHER", [open_row(), constant([3])], [bytes_()], "Gather", {"Axis": 1}),
    "a k": Operator("TOPK_V2", [open_row(), constant(4)], [bytes_(), Tensor((2, 2), "int32")]),
}


@pytest.mark.parametrize("name", NEEDS_4)
def test_an_open_dimension_is_named_with_shapes_until_that_is_given(name):
    data = write(chain(NEEDS_4[name]))
    left, short = refusal(data).message, refusal(data, shapes={"x": (1, 2)}).message
    assert '"x" as [1, 1]; give the real sizes with shapes=' in left
    assert "shapes=" not in short and "damaged" not in left + short
    assert tessera.load(data, shapes={"x": (1, 4)}).inputs[0].shape == (1, 4)


def test_a_stale_shape_is_derived_anew_as_its_refusal_says():
    data = write(chain(Operator("RELU", [bytes_("x")], [Tensor((3, 2), "int8", 0.1)])))
    assert "shapes=" in refusal(data).message
    assert tessera.load(data, shapes={"x": (2, 2)}).outputs[0].shape == (2, 2)


def test_an_input_of_unknown_rank_takes_any_shape():
    x, y = Tensor((), "int8", 0.1, name="x"), Tensor((), "int8", 0.1)
    model = tessera.load(write(chain(Operator("RELU", [x], [y]))), shapes={"x": (2, 3)})
    assert model.outputs[0].shape == (2, 3)
