"""Every entry, on seeded random layouts, against the oracle. Guard bytes are compared too."""

import math
from collections import Counter

import ml_dtypes
import numpy as np
import pytest

from tessera import strided
from tessera._native import ffi, lib
from tests.strided import abi
from tests.strided.layouts import place, random_shape, random_tuning, updated

SIZES = [1, 1, 2, 2, 4, 4, 4, 8, 8, 16, 3, 5, 12, 24, 40, 300]
NUMBERS = [*"bBhHiIlLefdFD", ml_dtypes.bfloat16]


def raw_case(rng, least_rank=0):
    size = int(rng.choice(SIZES))
    return random_shape(rng, rng.integers(2000, 90000) / size, least_rank), f"V{size}"


def number_case(rng, least_rank=0):
    dtype = np.dtype(NUMBERS[rng.integers(len(NUMBERS))])
    return random_shape(rng, rng.integers(500, 6000), least_rank), dtype


def factors(rng, dtype):
    choices = {"i": [0, 1, 1, -1, 7, 2**70 + 3], "c": [0, 1, 1, 1j, 0.3 - 1.7j, 2.5]}
    choices = choices.get(dtype.kind.replace("u", "i"), [0, 1, 1, -1, 0.3, 1e-3])
    alpha, beta = (choices[i] for i in rng.integers(len(choices), size=2))
    return {"alpha": alpha, "beta": beta, "conjugate": bool(rng.integers(2))}


def copy(rng, how, planned=False):
    shape, dtype = raw_case(rng)
    dst, src = place(rng, shape, dtype), place(rng, shape, dtype, repeats=True)
    expected = dst.after(src.read())
    if planned:
        strided.CopyPlan(dst.array, src.array, **how).run(dst.array, src.array)
    else:
        strided.copy(dst.array, src.array, **how)
    return dst, expected, math.prod(shape)


def update(rng, how, planned=False):
    shape, dtype = number_case(rng)
    dst, src = place(rng, shape, dtype), place(rng, shape, dtype, repeats=True)
    given = factors(rng, dtype)
    expected = dst.after(updated(dst.read(), src.read(), **given))
    if planned:
        strided.UpdatePlan(dst.array, src.array, **given, **how).run(dst.array, src.array)
    else:
        strided.update(dst.array, src.array, **given, **how)
    return dst, expected, math.prod(shape)


def copy_plan(rng, how):
    return copy(rng, how, planned=True)


def update_plan(rng, how):
    return update(rng, how, planned=True)


def transpose(rng, how, in_c=False):
    src = place(rng, *raw_case(rng), repeats=True)
    axes = rng.permutation(len(src.shape)).tolist()
    elements = src.read().transpose(axes)
    dst = place(rng, elements.shape, src.dtype)
    expected = dst.after(elements)
    if in_c:
        abi.run(lib.tsr_strided_transpose, dst, src, axes, **how)
    else:
        strided.transpose(src.array, axes, dst.array, **how)
    return dst, expected, elements.size


def reverse(rng, how, in_c=False):
    src = place(rng, *raw_case(rng, 1), repeats=True)
    axes = [axis for axis in range(len(src.shape)) if rng.random() < 0.5]
    dst = place(rng, src.shape, src.dtype)
    expected = dst.after(np.flip(src.read(), axes))
    if in_c:
        abi.run(lib.tsr_strided_reverse, dst, src, sum(1 << axis for axis in axes), **how)
    else:
        strided.reverse(src.array, axes, dst.array, **how)
    return dst, expected, math.prod(src.shape)


def slicing(rng, how, in_c=False):
    src = place(rng, *raw_case(rng, 1), repeats=True)
    steps = rng.choice([1, 1, 1, 1, -1, 2, -3], len(src.shape)).tolist()
    skips = [int(rng.integers(extent // 4 + 1)) for extent in src.shape]
    starts = [k if s > 0 else n - 1 - k for k, s, n in zip(skips, steps, src.shape, strict=True)]
    stops = [None] * len(steps)
    elements = src.read()[tuple(map(slice, starts, stops, steps))]
    dst = place(rng, elements.shape, src.dtype)
    expected = dst.after(elements)
    if in_c:
        abi.run(lib.tsr_strided_slice, dst, src, starts, steps, **how)
    else:
        strided.slice(src.array, starts, stops, steps, dst.array, **how)
    return dst, expected, elements.size


def dynamic_update(rng, how, in_c=False):
    dst = place(rng, *raw_case(rng, 1))
    shape = [extent - int(rng.integers(extent // 3 + 1)) for extent in dst.shape]
    starts = [int(rng.integers(n - k + 1)) for n, k in zip(dst.shape, shape, strict=True)]
    src, elements = place(rng, shape, dst.dtype, repeats=True), dst.read()
    elements[tuple(slice(at, at + k) for at, k in zip(starts, shape, strict=True))] = src.read()
    expected = dst.after(elements)
    if in_c:
        abi.run(lib.tsr_strided_dynamic_update, dst, src, starts, **how)
    else:
        strided.dynamic_update(dst.array, src.array, starts, **how)
    return dst, expected, math.prod(shape)


def concatenate(rng, how):
    dst = place(rng, *raw_case(rng, 1))
    axis = int(rng.integers(len(dst.shape)))
    edges = [0, *sorted(rng.integers(dst.shape[axis] + 1, size=rng.integers(4))), dst.shape[axis]]
    shapes = [(*dst.shape[:axis], int(k), *dst.shape[axis + 1 :]) for k in np.diff(edges)]
    sources = [place(rng, shape, dst.dtype, repeats=True) for shape in shapes]
    expected = dst.after(np.concatenate([source.read() for source in sources], axis))
    strided.concatenate([source.array for source in sources], axis, dst.array, **how)
    return dst, expected, math.prod(dst.shape)


def scatter_add(rng, how):
    dst = place(rng, *number_case(rng, 1))
    axis = int(rng.integers(len(dst.shape)))
    indices = rng.integers(-dst.shape[axis], dst.shape[axis], rng.integers(7))
    shape = (*dst.shape[:axis], len(indices), *dst.shape[axis + 1 :])
    src, elements = place(rng, shape, dst.dtype, repeats=True), dst.read()
    slices = np.moveaxis(elements, axis, 0)
    for index, piece in zip(indices, np.moveaxis(src.read(), axis, 0)[:, None], strict=True):
        slices[[index]] = updated(slices[[index]], piece, 1, 1)
    expected = dst.after(elements)
    strided.scatter_add(dst.array, indices, src.array, axis, **how)
    return dst, expected, math.prod(shape)


@ffi.callback("tsr_map_function")
def toggle_widened(_, dst, dst_stride, src, src_stride, count):
    to, source = ffi.cast("char *", dst), ffi.cast("char *", src)
    for i in range(count):
        ffi.cast("uint32_t *", to + i * dst_stride)[0] ^= ord(source[i * src_stride]) + 1


def mapping(rng, how):
    """The function toggles bits, so an element that is visited twice or never is wrong."""
    shape = random_shape(rng, rng.integers(200, 1200))
    dst, src = place(rng, shape, "u4"), place(rng, shape, "u1", repeats=True)
    expected = dst.after(np.asarray(dst.read() ^ (src.read().astype("u4") + np.uint32(1))))
    abi.run(lib.tsr_strided_map, dst, src, toggle_widened, ffi.NULL, **how | {"cache_bytes": 1024})
    return dst, expected, math.prod(shape)


IN_PYTHON = [copy, copy_plan, update, update_plan, concatenate, scatter_add]
IN_BOTH = [transpose, reverse, slicing, dynamic_update]


def hold_to_oracle(entry, threads, last_run, cases):
    seen = Counter()
    for seed in range(cases):
        rng = np.random.default_rng([seed, threads])
        dst, expected, elements = entry(rng, {"threads": threads, **random_tuning(rng)})
        run = last_run()
        assert dst.memory.tobytes() == expected.tobytes(), f"seed {seed}: {run}"
        assert run.elements == elements and run.threads <= threads, f"seed {seed}: {run}"
        seen[run.route, run.threads > 1] += 1
    assert seen["tiled", threads > 1] >= cases // 10, seen


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("entry", IN_PYTHON + IN_BOTH)
def test_each_entry_matches_the_oracle_and_is_really_tiled(entry, threads):
    hold_to_oracle(entry, threads, strided.last_run, 400 if entry in (copy, update) else 80)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("entry", IN_BOTH)
def test_each_c_entry_matches_the_oracle_and_is_really_tiled(entry, threads):
    hold_to_oracle(lambda rng, how: entry(rng, how, in_c=True), threads, abi.last_run, 60)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_map_sees_every_element_exactly_once(threads):
    hold_to_oracle(mapping, threads, abi.last_run, 50)
