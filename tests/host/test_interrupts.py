"""Signals stop loads and runs. Each long run here would take from a minute to days."""

import contextlib
import signal
import threading

import numpy as np
import pytest

import tessera
from tessera._native import call, ffi
from tessera._threads import interruptibly
from tessera.ops import Graph


@contextlib.contextmanager
def alarm(handler):
    before = signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def one_long_step(operator, **settings):
    g, byte = Graph(), {"clamp": (-128, 127), "dtype": "int8"}
    x = g.input("x", (1, 4096, 4096, 1), "int8", (0, 1))
    if operator == "conv":
        y = g.conv(x, np.ones((2, 63, 63, 1), np.int8))
    else:
        y = g.pool(x, "sum", 2048)
    g.output("y", g.rescale(y, 1, 16, **byte))
    return g.build(**settings), np.zeros(x.shape, np.int8)


@pytest.mark.parametrize("operator", ["conv", "pool"])
@pytest.mark.parametrize(
    ("kernels", "threads"), [("reference", 1), ("portable", 1), ("portable", 2)]
)
def test_ctrl_c_stops_a_run_within_a_step(operator, kernels, threads):
    model, x = one_long_step(operator, kernels=kernels, threads=threads)
    session = model.session()
    with pytest.raises(KeyboardInterrupt), alarm(signal.default_int_handler):
        session.run(x)


@pytest.mark.parametrize("entry", ["trace", "profile"])
def test_ctrl_c_stops_a_trace_and_a_profile(entry):
    model, x = one_long_step("pool", kernels="reference")
    with pytest.raises(KeyboardInterrupt), alarm(signal.default_int_handler):
        (model.trace if entry == "trace" else model.session().profile)(x)


def test_an_interrupted_run_leaves_the_state_and_the_next_one_works(monkeypatch):
    g = Graph()
    count = g.state("count", (), "int8")
    g.update(count, g.rescale(g.add(count, g.input("x", (), "int8")), 1, 0, clamp=(-128, 127)))
    g.output("y", g.add(count, 0))
    session, main = g.build().session(), threading.get_ident()
    runner = session._runner

    class Interrupted:
        def run(self, arrays):
            signal.pthread_kill(main, signal.SIGINT)
            while not session._cancel[0]:
                pass
            return runner.run(arrays)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(session, "_runner", Interrupted())
        session.run(5)
    assert [int(session.run(1)[0]) for _ in range(3)] == [0, 1, 2]
    assert session._pace.is_brief


@pytest.mark.parametrize("size", ["large", "small but slow"])
def test_ctrl_c_sets_the_flag_that_a_load_reads(monkeypatch, size):
    g, statuses, main = Graph(), [], threading.get_ident()
    if size == "large":
        g.output("y", g.add(g.input("x", (), "int8"), np.zeros(1 << 20, np.int8)))
    else:
        x = g.input("x", (4200, 4200), "int8")
        g.output("y", g.matmul(x, x))
    sealed = g.seal()

    def interrupted(function, file, size, settings, created):
        if threading.get_ident() == main:
            return call(function, file, size, settings, created)
        signal.pthread_kill(main, signal.SIGINT)
        while not settings.cancel[0]:
            pass
        return statuses.append(function(file, size, settings, created, ffi.NULL))

    monkeypatch.setattr("tessera.ops._loading.call", interrupted)
    with pytest.raises(KeyboardInterrupt):
        tessera.load(sealed)
    assert statuses == [tessera._native.lib.TSR_CANCELLED]


def test_a_handler_that_returns_stops_nothing():
    handled, cancel = threading.Event(), ffi.new("int32_t *")
    with alarm(lambda *_: handled.set()):
        assert interruptibly(lambda: (handled.wait(), cancel[0]), cancel) == (True, 0)


def test_work_is_done_in_place_where_no_thread_starts(monkeypatch):
    def refuse(*_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr("_thread.start_new_thread", refuse)
    assert interruptibly(threading.get_ident, ffi.new("int32_t *")) == threading.get_ident()
