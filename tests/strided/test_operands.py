"""What Python may pass, and what is refused."""

import array
import gc
import weakref

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from tessera import Refusal, strided
from tessera._native import ffi, lib
from tests.strided import abi
from tests.strided.layouts import place

ONES = np.ones((4, 6))


class Lender:
    """Offers an array through DLPack alone."""

    def __init__(self, lent, device=1):
        self.__dlpack__ = lent.__dlpack__
        self.__dlpack_device__ = lambda: (device, 0)


def test_buffers_are_read_and_written_in_place():
    dst = bytearray(4)
    strided.reverse(b"abcd", out=dst)
    numbers = array.array("i", range(6))
    strided.update(memoryview(numbers)[::2], array.array("i", [10, 20, 30]))
    assert dst == b"dcba" and list(numbers) == [10, 1, 22, 3, 34, 5]


def test_a_dlpack_tensor_is_written_in_place_and_given_back():
    a, b = np.arange(24.0).reshape(4, 6), np.zeros((6, 4))
    strided.copy(Lender(b[::-1]), Lender(a.T))
    assert np.array_equal(b[::-1], a.T)
    alive = weakref.ref(a)
    del a
    gc.collect()
    assert alive() is None


@pytest.mark.torch
@pytest.mark.parametrize("name", ["bfloat16", "float16", "complex64", "int8"])
def test_torch_tensors_are_updated_in_place(name):
    torch = pytest.importorskip("torch")
    src = torch.arange(24).reshape(4, 6).to(getattr(torch, name))
    dst = torch.ones(7, 4, dtype=src.dtype)
    strided.update(dst[1:], src.T, alpha=2)
    assert torch.equal(dst[1:], 2 * src.T + 1) and (dst[0] == 1).all()


@pytest.mark.parametrize("dtype", ["?", ">i4", "M8[s]", "S7", "U3", "g", "i1,>f8", "V0"])
def test_any_dtype_without_objects_is_copied(dtype):
    a = np.arange(12000).reshape(100, 120)
    a = np.empty(a.shape, dtype) if dtype == "V0" else a.astype(dtype)
    got = strided.transpose(a)
    assert got.dtype == a.dtype and got.flags.c_contiguous and np.array_equal(got, a.T)


def test_defaults_and_negative_numbers_mean_what_they_do_in_numpy():
    a = np.arange(24).reshape(2, 3, 4)
    assert np.array_equal(strided.transpose(a, (-1, 0, 1)), a.transpose(2, 0, 1))
    assert np.array_equal(strided.reverse(a), np.flip(a))
    assert np.array_equal(strided.reverse(a, -2), np.flip(a, 1))
    assert np.array_equal(strided.slice(a, (1, None, -3), (9, 2, None)), a[1:, :2, -3:])
    assert np.array_equal(strided.concatenate([a, a[..., :1]], -1), np.dstack([a, a[..., :1]]))
    assert strided.reverse(np.float32(3)) == 3


def test_clamping_slides_a_window_back_inside():
    dst = np.zeros((3, 4), int)
    strided.dynamic_update(dst, np.ones((2, 2), int), (-5, 3), clamp=True)
    assert dst.tolist() == [[0, 0, 1, 1], [0, 0, 1, 1], [0, 0, 0, 0]]


def test_many_scattered_floats_are_added_in_order():
    rng = np.random.default_rng(0)
    indices, src = rng.integers(50, size=10000), rng.standard_normal(10000).astype("f4")
    dst, expected = np.zeros(50, "f4"), np.zeros(50, "f4")
    np.add.at(expected, indices, src)
    strided.scatter_add(dst, indices, src)
    assert dst.tobytes() == expected.tobytes()


REFUSED = [
    ("shape_mismatch", lambda d: strided.copy(d, ONES.T)),
    ("shape_mismatch", lambda d: strided.update(d, ONES[0])),
    ("shape_mismatch", lambda d: strided.concatenate([ONES[:2], ONES[:1]], out=d)),
    ("shape_mismatch", lambda d: strided.concatenate([ONES[:2], ONES[:2, :5]], out=d)),
    ("shape_mismatch", lambda d: strided.scatter_add(d, [0], ONES)),
    ("shape_mismatch", lambda d: strided.dynamic_update(d, ONES[0], (0, 0))),
    ("dtype_mismatch", lambda d: strided.copy(d, ONES.astype("i8"))),
    ("dtype_mismatch", lambda d: strided.copy(d, ONES.astype(ONES.dtype.newbyteorder()))),
    ("dtype_mismatch", lambda d: strided.CopyPlan(d, ONES).run(d.view("i8"), ONES.view("i8"))),
    ("unsupported_dtype", lambda d: strided.transpose(ONES.astype(object))),
    ("unsupported_dtype", lambda d: strided.transpose(np.zeros(3, "i4,O"))),
    ("unsupported_dtype", lambda d: strided.update(d.view("?"), ONES.view("?"))),
    ("read_only", lambda d: strided.copy(as_strided(d, writeable=False), ONES)),
    ("read_only", lambda d: strided.copy(b"ab", b"cd")),
    ("read_only", lambda d: strided.CopyPlan(d, ONES).run(as_strided(d, writeable=False), ONES)),
    ("out_of_bounds", lambda d: strided.copy(as_strided(d, strides=(49, 8)), ONES)),
    ("out_of_bounds", lambda d: strided.copy(d, as_strided(ONES, strides=(48, -8)))),
    ("out_of_bounds", lambda d: strided.dynamic_update(d, ONES[:2], (3, 0))),
    ("out_of_bounds", lambda d: strided.dynamic_update(d[:2], ONES, (0, 0), clamp=True)),
    ("out_of_bounds", lambda d: strided.scatter_add(d, [0, 1, 2, 4], ONES)),
    ("out_of_bounds", lambda d: strided.scatter_add(d, np.full(4, 2**64 - 1, "u8"), ONES)),
    ("layout_mismatch", lambda d: strided.CopyPlan(d, ONES).run(d, ONES[::-1])),
    ("layout_mismatch", lambda d: strided.UpdatePlan(d, ONES).run(d[:3], ONES[:3])),
    ("invalid_argument", lambda d: strided.copy(d, ONES.tolist())),
    ("invalid_argument", lambda d: strided.copy(d, np.ma.array(ONES))),
    ("invalid_argument", lambda d: strided.copy(d, Lender(ONES, device=2))),
    ("invalid_argument", lambda d: strided.copy(d, ONES, threads=0)),
    ("invalid_argument", lambda d: strided.copy(d, ONES, cache_bytes=5)),
    ("invalid_argument", lambda d: strided.update(d, ONES, alpha=1j)),
    ("invalid_argument", lambda d: strided.update(d, ONES, beta="1")),
    ("invalid_argument", lambda d: strided.update(d, ONES, beta=10**400)),
    ("invalid_argument", lambda d: strided.update(d.view("i8"), ONES.view("i8"), alpha=0.5)),
    ("invalid_argument", lambda d: strided.transpose(ONES, (0, 0), d)),
    ("invalid_argument", lambda d: strided.transpose(ONES, (0,), d)),
    ("invalid_argument", lambda d: strided.reverse(ONES, 2, d)),
    ("invalid_argument", lambda d: strided.slice(ONES, (0, 0), (4, 6), (1, 0), d)),
    ("invalid_argument", lambda d: strided.concatenate([], out=d)),
    ("invalid_argument", lambda d: strided.scatter_add(d, [0.0] * 4, ONES)),
    ("kernels_unavailable", lambda d: strided.copy(d, ONES, kernels="mmx")),
]


@pytest.mark.parametrize(("code", "attempt"), REFUSED)
def test_a_refused_call_writes_nothing(code, attempt):
    dst = np.zeros((4, 6))
    with pytest.raises(Refusal) as refusal:
        attempt(dst)
    assert refusal.value.code == code and not dst.any()


REFUSED_IN_C = [
    ("out_of_bounds", "copy", {"bytes": 8}, []),
    ("out_of_bounds", "copy", {"offset": 2**64 - 1}, []),
    ("span_overflow", "copy", {"strides": (-(2**63), 8)}, []),
    ("span_overflow", "copy", {"shape": (2**40, 2**40), "strides": (0, 0)}, []),
    ("span_overflow", "copy", {"element_size": 2**63}, []),
    ("limit_exceeded", "copy", {"shape": (1,) * 65, "strides": None}, []),
    ("invalid_argument", "copy", {"shape": (-4, 6)}, []),
    ("invalid_argument", "copy", {"shape": None}, []),
    ("invalid_argument", "copy", {"base": ffi.NULL}, []),
    ("dtype_mismatch", "copy", {"element_size": 4}, []),
    ("dtype_mismatch", "update", {}, [[{"dtype": lib.TSR_INT8}]]),
    ("unsupported_dtype", "update", {}, [[{"dtype": lib.TSR_BOOL}]]),
    ("invalid_argument", "update", {}, [ffi.NULL]),
    ("invalid_argument", "map", {}, [ffi.NULL, ffi.NULL]),
    ("invalid_argument", "transpose", {}, [[1, 1]]),
    ("invalid_argument", "transpose", {}, [[0, -1]]),
    ("invalid_argument", "reverse", {}, [1 << 63]),
    ("out_of_bounds", "slice", {}, [[1, 0], ffi.NULL]),
    ("out_of_bounds", "slice", {}, [[0, 0], [1, 2**62]]),
    ("out_of_bounds", "dynamic_update", {}, [[0, -1]]),
    ("invalid_argument", "dynamic_update", {}, [ffi.NULL]),
    ("invalid_argument", "concatenate", {}, [1, 2]),
    ("out_of_bounds", "scatter_add", {}, [0, [0, 1, 2, -1], lib.TSR_INT64]),
]


@pytest.mark.parametrize(("code", "name", "changes", "arguments"), REFUSED_IN_C)
def test_a_refused_c_call_writes_nothing(code, name, changes, arguments):
    rng = np.random.default_rng(0)
    dst, src = (place(rng, (4, 6), "i8", plain=True) for _ in range(2))
    before = dst.memory.copy()
    with pytest.raises(Refusal) as refusal:
        abi.run(getattr(lib, f"tsr_strided_{name}"), dst, abi.View(src, **changes), *arguments)
    assert refusal.value.code == code and np.array_equal(dst.memory, before)
