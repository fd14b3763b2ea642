"""Routes, overlap, repeated elements and shared plans."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from tessera import Refusal, strided
from tests.strided.layouts import Placed, place, random_shape, random_tuning, updated


def inflate(rng, dst, src):
    """The same pairing, with axes split, shuffled and padded with extents of 1."""
    axes = []
    for extent, to, source in zip(dst.shape, dst.strides, src.strides, strict=True):
        inner = int(rng.choice([k for k in range(1, 9) if extent % k == 0]))
        axes += [(extent // inner, to * inner, source * inner), (inner, to, source)]
    axes += [(1, int(rng.integers(99)), -5) for _ in range(rng.integers(1, 7))]
    shape, to, source = zip(*(axes[i] for i in rng.permutation(len(axes))), strict=True)
    return as_strided(dst, shape, to), as_strided(src, shape, source)


@pytest.mark.parametrize("plan", [strided.CopyPlan, strided.UpdatePlan])
def test_a_layout_is_tiled_exactly_as_its_compressed_form(plan):
    routes = set()
    for seed in range(150):
        rng = np.random.default_rng(seed)
        shape, how = random_shape(rng, 8000), random_tuning(rng)
        dst, src = (place(rng, shape, "f4").array for _ in range(2))
        plain = plan(dst, src, **how)
        assert plan(*inflate(rng, dst, src), **how).explain() == plain.explain(), seed
        routes.add(plain.route)
    assert routes >= {"fits", "streams", "tiled"}


@pytest.mark.parametrize(
    ("view", "route"),
    [
        (lambda a: a[:8, :8, :8].T, "fits"),
        (lambda a: a, "streams"),
        (lambda a: a[::-1, :, ::2], "streams"),
        (lambda a: a.transpose(1, 0, 2), "streams"),
        (lambda a: np.broadcast_to(a[0, 0, 0], a.shape), "streams"),
        (lambda a: a[..., 15::-1].transpose(1, 0, 2), "streams"),
        (lambda a: a[..., ::2].T, "tiled"),
        (lambda a: a.reshape(-1, 20, 20)[..., ::2].transpose(0, 2, 1), "streams"),
        (lambda a: a.T, "tiled"),
        (lambda a: a[..., :8].transpose(1, 0, 2), "tiled"),
    ],
)
def test_only_a_layout_that_neither_fits_nor_streams_is_tiled(view, route):
    src = view(np.empty((40, 40, 512)))
    plan = strided.CopyPlan(np.empty(src.shape), src)
    assert plan.route == route
    assert plan.explain().startswith("tiled" if route == "tiled" else "left whole")
    assert ("scratch 0 bytes" in plan.explain()) == (route != "tiled")


def test_views_of_one_buffer_give_the_result_of_reading_the_source_first():
    buffered = []
    for seed in range(400):
        rng = np.random.default_rng(seed)
        shape = random_shape(rng, rng.choice([6, 40, 3000]))
        dst = place(rng, shape, "i2")
        src = place(rng, shape, "i2", repeats=True) if seed % 2 else dst
        memory = np.concatenate([dst.memory, src.memory])
        shift = int(rng.integers(-9, 10) if seed % 3 else rng.integers(dst.memory.size))
        dst = Placed(memory, dst.offset, shape, dst.strides, dst.dtype)
        src = Placed(memory, src.offset + shift, shape, src.strides, src.dtype)
        beta = seed % 5 // 2
        expected = dst.after(updated(dst.read(), src.read(), 1, beta))
        if seed % 7 < 3:
            strided.UpdatePlan(dst.array, src.array, 1, beta).run(dst.array, src.array)
        else:
            strided.update(dst.array, src.array, 1, beta, **random_tuning(rng))
        assert np.array_equal(memory, expected), seed
        buffered.append(strided.last_run().buffered)
    assert 100 < sum(buffered) < 380


def test_views_that_only_interleave_need_no_buffer():
    a = np.arange(6000.0).reshape(60, 100)
    for dst, src in [(a[::2], a[1::2]), (a[:, :50], a[::-1, 50:]), (a[:, ::2], a[:, 1::2]), (a, a)]:
        expected = dst + src
        strided.update(dst, src)
        assert np.array_equal(dst, expected) and not strided.last_run().buffered


def test_every_piece_is_read_before_the_first_is_written():
    a = np.arange(3000)
    expected = np.concatenate([a[2000:], a[:2000][::-1]])
    strided.concatenate([a[2000:], a[:2000][::-1]], out=a)
    assert np.array_equal(a, expected)

    a = np.array([3, 0, 1, 1, 2])
    expected = a.copy()
    np.add.at(expected, a.copy(), a.copy())
    strided.scatter_add(a, a, a)
    assert np.array_equal(a, expected)


def test_a_destination_that_repeats_elements_is_walked_in_order_on_one_thread():
    for seed in range(60):
        rng = np.random.default_rng(seed)
        shape = tuple(rng.integers(2, 12, rng.integers(2, 4)))
        strides = rng.choice([-8, -4, 0, 2, 4, 4, 12], len(shape))
        strides[-1] = strides[0]
        memory = rng.integers(256, size=1200).astype(np.uint8)
        dst = Placed(memory, 600, shape, tuple(strides), np.dtype("u4"))
        src = place(rng, shape, "u4").array
        model = np.ndarray(shape, "u4", expected := memory.copy(), 600, dst.strides)
        beta = 3 * (seed % 2)
        for index in itertools.product(*map(range, shape)):
            model[index] = (int(src[index]) + beta * int(model[index])) % 2**32
        strided.update(dst.array, src, 1, beta, threads=4, cache_bytes=1024)
        run = strided.last_run()
        assert np.array_equal(memory, expected) and (run.route, run.threads) == ("ordered", 1)


@pytest.mark.parametrize("plan", [strided.CopyPlan, strided.UpdatePlan])
def test_a_plan_refuses_a_destination_that_repeats_elements(plan):
    with pytest.raises(Refusal, match="not_injective"):
        plan(sliding_window_view(np.zeros(9), 3, writeable=True), np.zeros((7, 3)))


def test_threads_may_run_one_plan_at_once():
    src = np.arange(700 * 500, dtype=np.int32).reshape(700, 500).T
    plan = strided.UpdatePlan(np.empty(src.shape, np.int32), src, threads=2)

    def accumulate(_):
        dst = np.zeros(src.shape, np.int32)
        for _ in range(20):
            plan.run(dst, src)
        return dst

    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(dst, 20 * src) for dst in pool.map(accumulate, range(4)))


@pytest.mark.parametrize("ahead", [0, 1, 16, 31, 32])
@pytest.mark.parametrize("length", [257, 288, 1001])
def test_a_long_run_is_copied_whole_wherever_it_lies_in_its_page(ahead, length):
    memory = np.random.default_rng(0).integers(0, 256, 8192, np.uint8)
    want, window = memory.copy(), slice(4096 + ahead, 4096 + ahead + length)
    want[window] = want[:length]
    strided.copy(memory[window], memory[:length])
    assert np.array_equal(memory, want)
