import numpy as np
import pytest

import tessera
from conformance import Dice
from conformance.lowerings import lane_lowering as lowering
from tessera import choreo
from tessera.ops import Graph

RNG = np.random.default_rng(0)


def case_of(corpus, name, number=0):
    model, stored = tessera.load(corpus / name), np.load((corpus / name).with_suffix(".npz"))
    return model, {port.name: stored[f"in{i}"][number] for i, port in enumerate(model.inputs)}


def assert_same(model, program, inputs, **options):
    run = program.run(inputs, **options)
    for port, want in zip(model.outputs, model.run(inputs), strict=True):
        got = run.outputs[port.name]
        assert (got.dtype, got.shape, got.tobytes()) == (want.dtype, want.shape, want.tobytes())
    return run


def one_node(shape, dtype, make):
    g = Graph()
    g.output("y", make(g, g.input("x", shape, dtype)))
    limits = np.iinfo(dtype)
    return g.build(), {"x": RNG.integers(limits.min, limits.max, shape, dtype, endpoint=True)}


@pytest.mark.parametrize("grid", [(1, 1), (4, 4)])
@pytest.mark.parametrize("name", ["ad01_int8", "kws_ref_model", "pretrainedResnet_quant"])
def test_public_models_give_the_interpreters_bytes_under_all_schedulers(corpus, name, grid):
    model, inputs = case_of(corpus, f"core/{name}.tflite")
    program = choreo.lower(model, grid)
    assert program.check().verdict == "proved"
    run = assert_same(model, program, inputs, scheduler="all", tensors=True)
    traced = model.trace(inputs)
    for node in model.nodes:
        if node.named and node.op != "constant":
            assert np.array_equal(run.tensors[node.name], traced[node.name]), node.name


@pytest.mark.parametrize("name", ["wide/attention_int8.tflite", "onnx/decoder_qdq.onnx"])
def test_attention_decoders_and_float_edges_are_placed(corpus, name):
    model, inputs = case_of(corpus, name)
    assert_same(model, choreo.lower(model, (2, 1)), inputs)


def test_state_is_carried_from_run_to_run_and_changes_at_once():
    g = Graph()
    x = g.input("x", (3,), "int8")
    a, b = (g.state(name, (3,), "int8", initial=start) for name, start in (("a", 1), ("b", 2)))
    g.update(a, g.clamp(g.add(b, x), -100, 100))
    g.update(b, a)
    g.output("y", g.sub(a, b))
    model, state = g.build(), {}
    program = choreo.lower(model)
    assert program.check().verdict == "proved"
    for step in range(4):
        inputs = {"x": np.array([step, -7, 50], np.int8)}
        run = program.run(inputs | state, scheduler="all")
        assert np.array_equal(run.outputs["y"], model.run(inputs)[0])
        state = run.state


@pytest.mark.parametrize(
    ("shape", "dtype", "make"),
    [
        ((40, 37, 33), "int32", lambda g, x: g.transpose(x, (2, 1, 0))),
        ((700, 35), "int32", lambda g, x: g.reduce(x, "argmin", 0)),
        ((2, 1009), "int32", lambda g, x: g.reduce(x, "max", 1)),
        ((2, 700, 3), "int32", lambda g, x: g.add(x, g.slice(x, (0, 0, 0), (1, 700, 3)))),
        ((3, 40), "int16", lambda g, x: g.table(x, RNG.integers(-(2**20), 2**20, 2**16), -(2**15))),
        ((5,), "uint16", lambda g, x: g.gather(RNG.integers(-9, 9, (2**16, 3)), x, 0)),
        ((3, 5), "int32", lambda g, x: g.concat([g.add(x, i) for i in range(70)], 1)),
    ],
)
def test_what_does_not_fit_local_memory_takes_passes(shape, dtype, make):
    model, inputs = one_node(shape, dtype, make)
    assert_same(model, choreo.lower(model, (2, 2)), inputs)


def test_random_graphs_give_the_interpreters_bytes():
    seen = set()
    for index in range(30):
        seen.update(lowering.check(lowering.generate(Dice("lower", index), "acc64")))
    assert len(seen) > 20


def test_layers_are_sections_and_dense_ones_use_the_tile_matmul_on_every_site():
    weights = RNG.integers(-9, 9, (8, 3, 3, 4), np.int8)

    def layer(g, x):
        return g.rescale(g.conv(x, weights, padding=1, name="sums"), 1, 4)

    model, inputs = one_node((1, 16, 16, 4), "int8", layer)
    events = assert_same(model, choreo.lower(model, (4, 2)), inputs, events=True).trace.events
    products = {(step.section, step.site) for step in events if step.operation == "matmul"}
    assert products == {("sums", site) for site in choreo.rectangle((0, 0), (3, 1))}


def test_a_lowered_model_seals_alike_every_time():
    model, inputs = one_node((4, 4), "int8", lambda g, x: g.mul(x, x))
    sealed = choreo.lower(model).to_bytes()
    assert sealed == choreo.lower(model).to_bytes()
    assert_same(model, choreo.load(sealed), inputs)


def test_one_refusal_names_all_that_cannot_be_placed():
    g = Graph()
    wide = [
        g.input(name, (2,), "int32", scale=0.5, quantize="half_even") for name in ("left", "right")
    ]
    g.output("y", g.add(*wide))
    with pytest.raises(tessera.Refusal, match=r'unsupported: .*"left".*"right"'):
        choreo.lower(g.build())


@pytest.mark.parametrize(("code", "grid"), [("target_limit", (9, 1)), ("invalid_argument", (1,))])
def test_a_bad_grid_is_refused(code, grid):
    with pytest.raises(tessera.Refusal, match=code):
        choreo.lower(one_node((1,), "int8", lambda g, x: g.abs(x))[0], grid)
