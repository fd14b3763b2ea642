"""Extents as a user of the builder and of a session meets them."""

import pickle
import resource
from pathlib import Path

import numpy as np
import pytest

import tessera
from tessera.ops import Extent, Graph, Size
from tessera.ops._session import Pace

FAST = tessera.kernel_sets()[1:]


def history(most=20, width=3, kernels="auto"):
    """Gives the sum of the rows so far, and the place of each new one."""
    g = Graph()
    tokens = g.extent("tokens", range(1, 9))
    context = g.total("context", tokens, most=most)
    seen = g.append(g.input("x", (tokens, width), "int8", (-100, 100)), context)
    g.output("sums", g.reduce(seen, "sum", 0))
    g.output("places", g.positions(tokens, context))
    return g.build(kernels=kernels)


def rows(count, value=1, width=3):
    return np.full((count, width), value, np.int8)


def test_sizes_follow_their_formulas():
    g = Graph()
    batch, tokens = g.extent("batch", range(1, 5)), g.extent("tokens", range(9))
    size = 6 * tokens * batch
    assert (size, repr(size), size.at({"batch": 2, "tokens": 3})) == (192, "6*batch*tokens", 36)
    assert repr(size // (2 * batch)) == repr(tokens + 2 * tokens) == "3*tokens"
    assert type(size // (batch * tokens)) is int
    assert repr(pickle.loads(pickle.dumps(size))) == repr(size)
    x = g.input("x", (batch, tokens, 6), "int8")
    assert repr(g.reshape(x, (-1, 3)).shape) == "(2*batch*tokens, 3)"
    for formless in (batch + tokens, tokens % 3):
        with pytest.raises(tessera.Refusal, match="not a constant times a product of extents"):
            g.input("z", [formless], "int8")


def test_a_model_describes_its_extents_and_keeps_them_in_its_file():
    model = pickle.loads(pickle.dumps(history()))
    tokens, context = Extent("tokens", 1, 8), Extent("context", 1, 20, "tokens")
    assert model.extents == {"tokens": tokens, "context": context}
    assert model.stateful
    assert model.inputs[0].shape == (8, 3)
    assert isinstance(model.inputs[0].shape[0], Size)
    assert "x: int8[tokens, 3]" in repr(model)
    assert model.trace(rows(2))["places"].tolist() == [0, 1]


@pytest.mark.parametrize("kernels", tessera.kernel_sets())
def test_a_run_that_fails_leaves_the_rows_and_the_total(kernels):
    session = history(12, kernels=kernels).session()
    session.run(rows(5))
    with pytest.raises(
        tessera.Refusal, match='8 more of "tokens" would take "context" to 13, past'
    ):
        session.run(rows(8, 9))
    with pytest.raises(tessera.Refusal, match="field_range"):
        session.run(rows(2, 101))
    assert session.extents["context"] == 5
    sums, places = session.run(rows(1, 2))
    assert (sums.tolist(), places.tolist()) == ([[7] * 3], [5])


def test_a_run_that_is_cancelled_after_its_append_leaves_the_rows_and_the_total():
    model, cancelling = history(), []

    @tessera._native.ffi.callback("tsr_observer")
    def observe(context, index, data, size):
        session._cancel[0] = bool(cancelling) and model.nodes[index].op == "append"

    session = tessera.ops.Session(model, observe)
    session.run(rows(2))
    cancelling.append(True)
    with pytest.raises(tessera.Refusal, match="cancelled"):
        session.run(rows(3, 50))
    cancelling.clear()
    session._cancel[0] = 0
    assert session.run(rows(1))[0].tolist() == [[3] * 3]


def test_rewinding_forgets_rows_and_a_refused_rewind_forgets_none():
    g = Graph()
    n = g.extent("n", range(4))
    x = g.input("x", [n], "int8")
    for name in "ab":
        g.output(f"all_{name}", g.append(x, g.total(name, n, most=9)))
    session = g.build().session()
    session.run([1, 2, 3])
    with pytest.raises(tessera.Refusal, match='"b" stands at 3, so cannot go back to 4'):
        session.rewind(a=0, b=4)
    session.rewind(b=1)
    assert [it.tolist() for it in session.run([7])] == [[1, 2, 3, 7], [1, 7]]
    session.reset()
    assert [it.tolist() for it in session.run([])] == [[], []]


def test_extents_come_from_products_and_totals_or_are_set():
    g = Graph()
    a, b, c, d = (g.extent(name, range(7)) for name in "abcd")
    g.input("product", [2 * a * b], "int8")
    g.input("square", [a * a], "int8")
    g.input("mask", [g.total("all", c, most=20)], "int8")
    g.output("y", g.positions(d))
    session = g.build().session()
    assert len(session.run([0] * 30, [0] * 9, [0] * 2)[0]) == 6
    session.set_extents(d=1)
    assert len(session.run([0] * 4, [0] * 4, [0] * 6)[0]) == 1
    assert session.extents == {"a": 2, "b": 1, "c": 4, "d": 1, "all": 6}
    with pytest.raises(tessera.Refusal, match=r'"square" must have shape \[a\*a\], which is \[4\]'):
        session.run([0] * 4, [0] * 5, [0] * 6)


def test_memory_for_the_maximum_is_not_touched():
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()

    g = Graph()
    tokens = g.extent("tokens", range(1, 2**16))
    context = g.total("context", tokens, most=2**16)
    x = g.input("x", (tokens, 256), "int8")
    for layer in range(16):  # 1.25 GiB in all
        seen = g.append(g.add(x, layer), context)
        g.output(f"y{layer}", g.reduce(seen, "max", 0))
    model, before = g.build(threads=1), resident()
    session = model.session()
    for _ in range(3):
        session.run(rows(4, width=256))
        session.reset()
    assert resident() - before < 2**23


def test_only_a_run_that_may_be_long_gets_a_thread():
    pace = Pace()
    assert not pace.allows([1, 0])
    pace.record([1, 100], 0.005)
    pace.record([256, 0], 0.5)
    assert pace.allows([1, 300])
    assert not pace.allows([256, 0])


@pytest.mark.parametrize("kernels", FAST)
def test_the_glue_of_a_transformer_is_not_left_to_the_interpreter(kernels):
    g = Graph()
    tokens, texts = g.extent("tokens", range(1, 300)), g.extent("texts", range(9))
    ids, x = (
        g.input("ids", [tokens], "int32", (0, 9)),
        g.input("x", (tokens, 64), "int64", (0, 2**40)),
    )
    starts, ends = (g.input(name, [texts], "int32", (0, 299)) for name in ("starts", "ends"))
    heads = g.reshape(g.add(x, g.gather(np.ones((10, 64), np.int32), ids)), (tokens, 4, -1))
    sums = g.reduce_spans(g.slice(heads, (0, 0, 8), (tokens, 4, 8)), starts, ends)
    counts = g.reshape(g.max(g.sub(ends, starts), 1), (texts, 1, 1))
    mean = g.div(sums, counts, name="mean")
    scaled = g.rescale(mean, counts, g.bit_length(counts), clamp=(0, 255), name="scaled")
    g.output("y", g.table(scaled, np.arange(256), name="looked_up"), scale=0.5, dequantize=True)
    g.output("places", g.positions(tokens))
    model = g.build(kernels=kernels)
    nodes = {node.name: node for node in model.explain()}
    assert [node.name for node in nodes.values() if node.kernel == "reference"] == []
    assert {node.kernel for node in nodes.values() if node.op == "reshape"} == {"view"}
    assert nodes["mean"].computed_with == nodes["scaled"].computed_with == nodes["looked_up"].index
    inputs = np.arange(70) % 10, np.arange(70 * 64).reshape(70, 64) % 200, [0, 9], [9, 70]
    inputs = [np.array(it, port.dtype) for it, port in zip(inputs, model.inputs, strict=True)]
    want = g.build(kernels="reference").run(*inputs)
    assert all(map(np.array_equal, model.run(*inputs), want))


@pytest.mark.parametrize("least, declined", [(1, ""), (0, "the summed axis may be empty")])
def test_a_matmul_over_an_open_axis_has_a_kernel_unless_that_may_be_empty(least, declined):
    g = Graph()
    depth = g.extent("depth", range(least, 5))
    g.output("y", g.matmul(g.input("a", (8, depth), "int8"), g.input("b", (depth, 8), "int8")))
    (node,) = g.build().explain()
    assert (node.kernel.startswith("gemm_"), node.declined) == (not declined, declined)


@pytest.mark.parametrize("kernels", tessera.kernel_sets())
def test_states_that_share_a_next_value_or_take_each_others_change_at_once(kernels):
    g = Graph()
    a, b, c, d = (g.state(name, (2, 2), "int8", initial=i) for i, name in enumerate("abcd"))
    following = g.clamp(g.add(g.reshape(c, [4]), g.input("x", (), "int8", (0, 9))), dtype="int8")
    for state, value in ((a, g.reshape(following, (2, 2))), (b, g.reshape(following, (2, 2)))):
        g.update(state, value)
    g.update(c, d)
    g.update(d, a)
    g.output("y", g.concat([a, b, c, d], 0))
    model, want = g.build(kernels=kernels), [0, 1, 2, 3]
    for x in (5, 1, 10, 7, 2):
        if x == 10:
            with pytest.raises(tessera.Refusal):
                model.run(np.int8(x))
            continue
        assert model.run(x)[0][::2, 0].tolist() == want
        want = [want[2] + x, want[2] + x, want[3], want[0]]


def test_a_choreography_cannot_have_extents():
    with pytest.raises(tessera.Refusal, match="has extents"):
        tessera.choreo.lower(history())
