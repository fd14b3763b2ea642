"""Inputs that other libraries got wrong, and the corners of the tiling."""

import json
import math

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from tessera import Refusal, strided
from tests.strided.layouts import KERNELS, place, updated


def numbered(shape, dtype="f8"):
    return np.arange(math.prod(shape)).astype(dtype).reshape(shape)


def through_every_entry(src, route="tiled", **tuning):
    """Copies and updates, planned and not, serial and threaded, into a guarded dense view."""
    rng = np.random.default_rng(0)
    for threads in (1, 2):
        dst = place(rng, src.shape, src.dtype, range(src.ndim), plain=True)
        how = {"threads": threads, **tuning}
        copied, doubled = dst.after(src), dst.after(np.asarray(src + src))
        for move, expected in [
            (lambda to, source, how=how: strided.copy(to, source, **how), copied),
            (strided.UpdatePlan(dst.array, src, **how), doubled),
            (strided.CopyPlan(dst.array, src, **how), copied),
            (lambda to, source, how=how: strided.update(to, source, **how), doubled),
        ]:
            move(dst.array, src)
            assert strided.last_run().route == route
            assert np.array_equal(dst.memory, expected)


@pytest.mark.parametrize("n", [2, 91, 300])
def test_adding_a_transpose_to_itself_reads_the_source_first(n):
    for add in (strided.update, lambda dst, src: strided.UpdatePlan(dst, src).run(dst, src)):
        a = numbered((n, n))
        expected = a + a.T
        add(a, a.T)
        assert np.array_equal(a, expected) and strided.last_run().buffered


def test_a_cropped_view_takes_its_own_transpose():
    a = numbered((100, 120))
    expected = a.copy()
    expected[3:94, 5:96] = a[3:94, 5:96].T
    strided.copy(a[3:94, 5:96], a[3:94, 5:96].T)
    assert np.array_equal(a, expected)


@pytest.mark.parametrize("kernels", KERNELS)
def test_a_streamed_destination_may_start_anywhere_in_a_line(kernels):
    for shape in ((50, 50, 50), (320, 3, 48)):
        src = numbered(shape, "f4").T
        for offset in (0, 1, 4, 16, 30, 60):
            memory = np.zeros(src.nbytes + 256, np.uint8)
            start = 64 + (offset - memory.ctypes.data) % 64
            dst = np.ndarray(src.shape, "f4", memory, start)
            strided.copy(dst, src, kernels=kernels, cache_bytes=16384)
            assert strided.last_run().streamed == kernels.startswith("avx")
            assert memory.tobytes() == bytes(start) + src.tobytes() + bytes(256 - start)


@pytest.mark.parametrize("shape", [(), (1,), (1, 1), (1,) * 12])
def test_one_element_is_moved_at_any_rank(shape):
    through_every_entry(np.full(shape, 7.0), "fits")


@pytest.mark.parametrize("shape", [(0,), (3, 0, 2), (0,) * 9])
def test_an_empty_array_moves_nothing(shape):
    through_every_entry(np.empty(shape), "empty")


def test_a_copy_keeps_nan_payloads_infinities_and_negative_zero():
    bits = [0x7FF0 << 48, 0x3FF0 << 48, (0x7FF0 << 48) + 5, (0xFFF8 << 48) + 9, 1 << 63, 0]
    src = np.resize(np.array(bits, np.uint64), (101, 202)).view(np.complex128).T
    assert strided.transpose(src.T).tobytes() == src.tobytes()
    dst = np.empty(src.shape, src.dtype)
    strided.update(dst, src, alpha=1, beta=0)
    assert dst.tobytes() == src.tobytes()


@pytest.mark.parametrize("rank", [28, 33, 64])
def test_ranks_up_to_numpys_limit_are_tiled(rank):
    if rank > 32 and np.lib.NumpyVersion(np.__version__) < "2.0.0":
        pytest.skip("numpy-2: numpy 1 stops at rank 32")
    rng = np.random.default_rng(rank)
    shape = rng.permutation([2] * 14 + [1] * (rank - 14))
    through_every_entry(numbered(shape).transpose(rng.permutation(rank)))


@pytest.mark.parametrize("n", [7999, 8000, 8001])
def test_neighbouring_sizes_get_the_same_kind_of_tile(n):
    a = np.empty((n, n), np.float32)
    assert "tiles of 256 x 128 elements, staged" in strided.CopyPlan(a, a.T).explain()


@pytest.mark.parametrize("kernels", KERNELS)
@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8"])
@pytest.mark.parametrize("channels", [2, 3, 4])
def test_channels_are_interleaved_and_parted_by_shuffles(kernels, dtype, channels):
    rng = np.random.default_rng(channels)
    shape = (1366, 800, 3) if (dtype, channels) == ("u1", 3) else (2, 37, 53, channels)
    image = np.frombuffer(rng.bytes(math.prod(shape) * 8), dtype, math.prod(shape)).reshape(shape)
    planes = np.ascontiguousarray(np.moveaxis(image, -1, -3))
    for src in (np.moveaxis(image, -1, -3), np.moveaxis(planes, -3, -1)):
        padded = np.zeros(src.size + 128, dtype)
        strided.copy(padded[64:-64].reshape(src.shape), src, kernels=kernels, cache_bytes=8192)
        assert strided.last_run().route == "interleaved"
        assert np.array_equal(padded, np.pad(src.ravel(), 64))


def test_last_tiles_are_clipped_at_rank_9():
    src = numbered((5,) * 9, "u1").T
    info = strided.CopyPlan(np.empty(src.shape, "u1"), src)._info
    assert info.tiles * info.tile_rows * info.tile_columns > src.size
    through_every_entry(src)


@pytest.mark.parametrize("rank", [9, 11])
def test_negative_strides_and_a_cropped_base_are_tiled_at_high_rank(rank):
    base = numbered((4,) * 3 + (3,) * (rank - 3))
    through_every_entry(base[1:, ::-1, :3, ..., ::-1].T, cache_bytes=65536)


@pytest.mark.parametrize("seed", range(8))
def test_axes_that_are_fast_on_both_sides_are_tiled(seed):
    rng = np.random.default_rng(seed)
    dtype = ["i1", "i2", "f4", "c8"][seed % 4]
    shape = (2,) * 16 if seed < 4 else (3, 2) * 6
    src = rng.integers(60, size=shape).astype(dtype).transpose(rng.permutation(len(shape)))
    for kernels in KERNELS:
        through_every_entry(src, kernels=kernels, cache_bytes=1 << (13 + seed))


@pytest.mark.parametrize("strides", [(2**62, 8), (-(2**62), 8), (2**62 - 1, 2**62 - 1)])
def test_a_span_past_64_bits_is_refused(strides):
    huge, small = as_strided(np.zeros(9), (3, 3), strides), np.zeros((3, 3))
    for entry in (strided.copy, strided.update, strided.CopyPlan, strided.UpdatePlan):
        for operands in ((small, huge), (huge, small)):
            with pytest.raises(Refusal, match="span_overflow"):
                entry(*operands)


def test_the_benchmark_permutations_are_right_at_a_smaller_size(corpus):
    for case in json.loads((corpus / "ttc57.json").read_text()):
        scale = (6e4 / math.prod(case["shape"])) ** (1 / len(case["shape"]))
        a = numbered([max(2, round(extent * scale)) for extent in case["shape"]], "f4")
        got = strided.transpose(a, case["axes"], cache_bytes=16384)
        assert np.array_equal(got, a.transpose(case["axes"])), case


@pytest.mark.parametrize("kernels", KERNELS)
@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_every_16_bit_float_is_rounded_after_each_operation(kernels, name):
    pytest.importorskip("ml_dtypes")
    bits = np.arange(65536, dtype=np.uint16)
    for alpha, beta in [(1, 1), (0.3, 0), (1e-3, -3)]:
        src, dst = bits.view(name), np.random.default_rng(1).permutation(bits).view(name)
        expected = updated(dst, src, alpha, beta)
        strided.update(dst, src, alpha, beta, kernels=kernels)
        assert dst.tobytes() == expected.tobytes()


@pytest.mark.parametrize("kernels", KERNELS)
@pytest.mark.parametrize("dtype", "fdFD")
def test_a_multiply_and_an_add_are_not_fused(kernels, dtype):
    """Fused, x * x - round(x * x) would leave the product's rounding error."""
    x = 1 + np.finfo(dtype).eps
    if dtype in "FD":
        src, dst, alpha = np.full(99, x + x * 1j, dtype), np.zeros(99, dtype), x + x * 1j
    else:
        src, dst, alpha = np.full(99, x, dtype), np.full(99, -(x * x), dtype), x
    strided.update(dst, src, alpha, kernels=kernels)
    assert not dst.real.any()


def test_beta_0_ignores_the_destination_and_a_factor_of_1_makes_no_nan():
    dst = np.full(40, complex("nan+nanj"))
    strided.update(dst, np.full(40, 1 + 2j), alpha=2j, beta=0, conjugate=True)
    assert (dst == 4 + 2j).all()
    strided.update(dst, np.full(40, complex("inf+1j")))
    assert (dst == complex("inf+3j")).all()
