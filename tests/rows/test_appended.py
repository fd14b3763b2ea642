"""An attention keeps the rows of its appends as digits, and nothing else stays behind."""

import itertools
import mmap
import threading
from pathlib import Path

import numpy as np
import pytest

import tessera
from tessera.ops import Graph
from tests.rows.edges import decoder, token_rows, uneven_rows
from tests.rows.test_edges import FAST_SETS, kernel_of


def fed(session, inputs, cuts):
    pieces = ([x[start:end] for x in inputs] for start, end in itertools.pairwise(cuts))
    return np.concatenate([session.run(*piece)[0] for piece in pieces])


@pytest.mark.parametrize("also", [None, "shown", "shared", "biased"])
def test_every_way_of_cutting_a_prompt_gives_the_reference_bytes(also):
    bias = np.random.default_rng(0).integers(-9999, 9999, (6, 41)) if also == "biased" else None
    sealed, inputs = decoder(also=also, bias=bias), token_rows(290)
    want = tessera.load(sealed, kernels="reference").run(*inputs)[0]
    ways = [[0, 290], [0, 1, 2, 2, 5, 37, 128, 129, 287, 288, 289, 290], range(291)]
    for kernels, threads in itertools.product(FAST_SETS, (1, 2)):
        model = tessera.load(sealed, kernels=kernels, threads=threads)
        attention = kernel_of("attention", kernels)
        taken = {node.op for node in model.explain() if node.kernel == attention}
        assert taken == ({"attention"} if also in ("shown", "shared") else {"attention", "append"})
        for cuts in ways:
            np.testing.assert_array_equal(fed(model.session(), inputs, cuts), want)


@pytest.mark.parametrize("kernels", FAST_SETS)
@pytest.mark.parametrize("kept", [0, 1, 16, 33, 127])
def test_rows_that_were_forgotten_leave_no_trace(kernels, kept):
    model, inputs = tessera.load(decoder(), kernels=kernels), token_rows(140)
    want, session = model.run(*inputs)[0], model.session()
    session.run(*(x[:kept] for x in inputs))
    session.run(*token_rows(200, seed=1, bits=26))
    if kept:
        session.rewind(context=kept)
    else:
        session.reset()
    np.testing.assert_array_equal(
        fed(session, inputs, [kept, kept + 1, kept + 4, 140]), want[kept:]
    )


def test_a_cancelled_run_ends_early_and_leaves_no_trace():
    shape = {"heads": 1, "groups": 1, "width": 2}
    model = tessera.load(decoder(**shape, most=2**20, context=2**21), threads=2)
    inputs, session = token_rows(9, **shape), model.session()
    want = model.run(*inputs)[0]
    session.run(*(x[:3] for x in inputs))
    endless, done = token_rows(2**20, seed=1, **shape, bits=26), threading.Event()

    def cancel():
        while not done.wait(0.1):
            session._cancel[0] = 1

    canceller = threading.Thread(target=cancel)
    canceller.start()
    try:
        with pytest.raises(tessera.Refusal, match="cancelled"):
            session.run(*endless)  # 2^39 scores
    finally:
        done.set()
        canceller.join()
    session._cancel[0] = 0
    np.testing.assert_array_equal(fed(session, inputs, [3, 4, 9]), want[3:])


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def test_a_cache_takes_memory_only_as_the_context_grows():
    shape = {"heads": 8, "groups": 8, "width": 128}
    model, inputs = tessera.load(decoder(**shape, most=4, context=2**17)), token_rows(4, **shape)
    before, session = resident_bytes(), model.session()
    session.run(*inputs)
    assert resident_bytes() - before < 2**24  # of the 2^29 that a full cache takes


@pytest.mark.parametrize("kernels", FAST_SETS)
def test_an_encoder_layer_takes_any_number_of_tokens(kernels):
    rng, g = np.random.default_rng(2), Graph()
    tokens = g.extent("tokens", range(201))
    x = g.input("x", (tokens, 2, 32), "int32", (-(2**20), 2**20))
    first, end = (g.input(name, (tokens,), "int32") for name in ("first", "end"))
    table = rng.integers(-(2**15), 2**15, (200, 2, 16), np.int32)
    x = g.rotary(x, table, g.positions(tokens), shift=15)
    x = g.attention(x, x, x, first, end, shift=30)
    x = g.norm(x, np.full(32, 2**20), center=True, shift=30)
    g.output("y", g.activate(x, np.arange(129, dtype=np.int16) * 255, x, step=6))
    reference, model = g.build(kernels="reference"), g.build(kernels=kernels, threads=2)
    used = {node.kernel for node in model.explain()}
    assert used >= {kernel_of(op, kernels) for op in ("rotary", "attention", "norm", "activate")}
    for lengths in ([200], [], [1], [3, 16, 1, 131], [33]):
        ends = np.cumsum(lengths, dtype=int)
        spans = [np.repeat(each, lengths).astype(np.int32) for each in (ends - lengths, ends)]
        inputs = [uneven_rows(rng, (sum(lengths), 2, 32), 20), *spans]
        np.testing.assert_array_equal(model.run(*inputs)[0], reference.run(*inputs)[0])
