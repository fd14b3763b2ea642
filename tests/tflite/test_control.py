"""Variables, loops and branches."""

import numpy as np
import pytest

import tessera
from conformance.tflite_models import FAMILIES, oracles
from conformance.tflite_models.writer import Operator, Subgraph, Tensor, chain, constant, write

STEPS = [[np.array([[step * 9 - 20, -step]], np.int8)] for step in range(5)]


def bytes_(rows=1, **rest):
    return Tensor((rows, 2), "int8", 0.5, -7, **rest)


def handle():
    return Operator("VAR_HANDLE", [], [Tensor((), "resource")], "VarHandle", {"SharedName": "past"})


def streaming(in_floats):
    """Keeps the two rows before this one, as a streaming convolution does."""

    def stored(value=None):
        if in_floats:
            return Tensor((2, 2), "float32") if value is None else constant(value, "float32")
        return bytes_(2) if value is None else constant(value, "int8", 0.5, zero=-7)

    start, variable = handle(), handle()
    fill = Operator("ASSIGN_VARIABLE", [*start.outputs, stored([[1, 2], [3, 4]])], [])
    x, window = bytes_(), bytes_(3, name="window")
    reads = [Operator("READ_VARIABLE", variable.outputs, [stored()])]
    writes = [Operator("SLICE", [window, constant([1, 0]), constant([2, 2])], [bytes_(2)])]
    if in_floats:
        reads.append(Operator("QUANTIZE", reads[0].outputs, [bytes_(2)]))
        writes.append(Operator("DEQUANTIZE", writes[0].outputs, [stored()]))
    operators = [
        Operator("CALL_ONCE", [], [], "CallOnce", {"InitSubgraphIndex": 1}),
        variable,
        *reads,
        Operator("CONCATENATION", [*reads[-1].outputs, x], [window], "Concatenation"),
        *writes,
        Operator("ASSIGN_VARIABLE", [*variable.outputs, *writes[-1].outputs], []),
    ]
    return write(Subgraph([x], [window], operators), Subgraph([], [], [start, fill]))


def assert_agrees(data, steps, **options):
    pytest.importorskip("ai_edge_litert")
    model = tessera.load(data, **options)
    for inputs, wanted in zip(steps, oracles.installed_litert(data, steps), strict=True):
        for output, want in zip(model.run(*inputs), wanted, strict=True):
            np.testing.assert_array_equal(output, want, strict=True)


@pytest.mark.parametrize("in_floats", [False, True])
@pytest.mark.parametrize("outputs", [None, ["window"]])
def test_a_resource_variable_carries_from_run_to_run(in_floats, outputs):
    assert_agrees(streaming(in_floats), STEPS, outputs=outputs)


def test_a_session_has_its_own_lstm_state_and_reset_clears_it():
    case = next(one for one in FAMILIES if str(one).endswith("SEQUENCE_LSTM-int8")).case(1)
    model, x = tessera.load(case.model), case.steps[0]
    first, second = model.run(*x)[0], model.run(*x)[0]
    assert not np.array_equal(first, second)
    np.testing.assert_array_equal(model.session().run(*x)[0], first)
    model.reset()
    np.testing.assert_array_equal(model.run(*x)[0], first)


def looping(limit):
    """Adds x to itself while a counter is below `limit`."""

    def carried():
        return [Tensor((), "int32"), Tensor((), "int32"), bytes_()]

    count, bound, _ = asked = carried()
    test = Operator("LESS", [count, bound], [Tensor((), "bool")])
    before, after = carried(), carried()
    body = [
        Operator("ADD", [before[0], constant(1)], after[:1], "Add"),
        Operator("ADD", [before[2], before[2]], after[2:], "Add"),
    ]
    options = {"CondSubgraphIndex": 1, "BodySubgraphIndex": 2}
    loop = Operator("WHILE", [constant(0), limit, bytes_()], carried(), "While", options)
    main = chain(loop)
    main.outputs = loop.outputs[::2]
    return write(
        main,
        Subgraph(asked, test.outputs, [test]),
        Subgraph(before, [after[0], before[1], after[2]], body),
    )


@pytest.mark.parametrize("rounds", [0, 1, 3])
def test_a_counted_loop_is_unrolled(rounds):
    assert_agrees(looping(constant(rounds)), STEPS)


def test_a_loop_that_an_input_counts_is_refused():
    with pytest.raises(tessera.Refusal, match="WHILE: its count of rounds depends on an input"):
        tessera.load(looping(Tensor((), "int32")))


def branching(condition, then=1):
    options = {"ThenSubgraphIndex": then, "ElseSubgraphIndex": 2}
    x = bytes_()
    main = chain(Operator("IF", [condition, bytes_()], [bytes_()], "If", options))
    twice = chain(Operator("ADD", [x, x], [bytes_()], "Add"))
    return write(main, twice, chain(Operator("RELU", [bytes_()], [bytes_()])))


def test_a_branch_follows_a_computed_condition():
    steps = [[np.array([step % 2], bool), *inputs] for step, inputs in enumerate(STEPS)]
    assert_agrees(branching(Tensor((1,), "bool")), steps)


@pytest.mark.parametrize("condition", [False, True])
def test_a_branch_follows_a_constant_condition(condition):
    assert_agrees(branching(constant([condition], "bool")), STEPS)


def test_a_variable_that_only_a_callee_reads_is_still_assigned():
    inside, outside, x = handle(), handle(), bytes_()
    callee = chain(inside, Operator("READ_VARIABLE", inside.outputs, [bytes_()]))
    options = {"ThenSubgraphIndex": 1, "ElseSubgraphIndex": 1}
    call = Operator("IF", [constant([True], "bool")], [bytes_()], "If", options)
    store = Operator("ASSIGN_VARIABLE", [*outside.outputs, x], [])
    model = tessera.load(write(Subgraph([x], call.outputs, [call, outside, store]), callee))
    delayed = [model.run(*inputs)[0].tolist() for inputs in STEPS]
    assert delayed == [[[-7, -7]], *(inputs[0].tolist() for inputs in STEPS[:-1])]


def test_a_call_of_the_model_itself_is_refused():
    with pytest.raises(tessera.Refusal, match=r"model_malformed.*subgraph 0"):
        tessera.load(branching(constant([True], "bool"), then=0))


def test_a_composite_runs_as_its_decomposition():
    options = {"Name": "odml.example", "DecompositionSubgraphIndex": 1}
    options["CompositeAttributes"] = np.zeros(1, np.uint8)
    call = Operator("STABLEHLO_COMPOSITE", [bytes_()], [bytes_()], "StableHLOComposite", options)
    assert_agrees(write(chain(call), chain(Operator("RELU", [bytes_()], [bytes_()]))), STEPS)
