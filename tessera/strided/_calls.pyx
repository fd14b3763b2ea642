"""Unpacks arrays for the tiler's ABI. Through cffi that alone costs more than a small copy."""

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport int32_t, int64_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memset

from tessera._engine.base.abi cimport tsr_error
from tessera._engine.strided.abi cimport (
    tsr_strided_options, tsr_strided_plan, tsr_strided_report, tsr_update, tsr_view,
)

import numpy

from tessera._native import Refusal, address, lib, refusal, thread_count
from tessera.strided._arrays import as_array, common_dtype


cdef extern from *:
    """
    static _Thread_local tsr_strided_report last_report;
    """
    tsr_strided_report last_report

ctypedef const tsr_view *V
ctypedef const tsr_strided_options *O
ctypedef tsr_strided_report *R
ctypedef tsr_error *E
ctypedef int (*Copy)(V, V, O, R, E) noexcept nogil
ctypedef int (*Update)(V, V, const tsr_update *, O, R, E) noexcept nogil
ctypedef int (*Concatenate)(V, V, size_t, int32_t, O, R, E) noexcept nogil
ctypedef int (*Scatter)(V, V, int32_t, const int64_t *, int32_t, O, R, E) noexcept nogil
ctypedef int (*Prepare)(V, V, const tsr_update *, O, tsr_strided_plan **, E) noexcept nogil
ctypedef int (*Run)(tsr_strided_plan *, V, V, R, E) noexcept nogil
ctypedef void (*Free)(tsr_strided_plan *) noexcept nogil

cdef Copy copy_views = <Copy><uintptr_t>address(lib.tsr_strided_copy)
cdef Update update_views = <Update><uintptr_t>address(lib.tsr_strided_update)
cdef Concatenate join_views = <Concatenate><uintptr_t>address(lib.tsr_strided_concatenate)
cdef Scatter scatter_views = <Scatter><uintptr_t>address(lib.tsr_strided_scatter_add)
cdef Prepare prepare_plan = <Prepare><uintptr_t>address(lib.tsr_strided_prepare)
cdef Run run_plan = <Run><uintptr_t>address(lib.tsr_strided_run)
cdef Free free_plan = <Free><uintptr_t>address(lib.tsr_strided_plan_free)
cdef object ndarray = numpy.ndarray


cdef void bound_by(tsr_view *view, const Py_buffer *owner, const char *first) noexcept:
    """Sums wrap, so that a span past 64 bits reaches the library, which refuses it."""
    cdef uint64_t below = 0, above = owner.itemsize
    cdef int axis
    for axis in range(owner.ndim):
        if owner.strides[axis] < 0:
            below -= <uint64_t>owner.strides[axis] * <uint64_t>(owner.shape[axis] - 1)
        else:
            above += <uint64_t>owner.strides[axis] * <uint64_t>(owner.shape[axis] - 1)
    view.base, view.bytes = <void *>(<uintptr_t>owner.buf - below), below + above
    if not owner.len:
        view.base, view.bytes = owner.buf, 0
    view.offset = <uintptr_t>first - <uintptr_t>view.base


cpdef object owner_of(array):
    """The last array in the chain of bases. as_strided puts a plain object between two."""
    owner, link = array, array.base
    while link is not None:
        if isinstance(link, ndarray):
            owner = link
        elif type(link).__name__ != "DummyArray":
            break
        link = link.base
    return owner


cdef class HeldArray:
    """An array, held for the length of a call, and bounded by the memory that it is a view of."""

    cdef Py_buffer buffer
    cdef tsr_view view

    def __dealloc__(self):
        PyBuffer_Release(&self.buffer)


cdef HeldArray hold(array):
    cdef HeldArray held = HeldArray.__new__(HeldArray)
    cdef Py_buffer whole
    cdef Py_buffer *own = &held.buffer
    PyObject_GetBuffer(array, own, PyBUF_STRIDES)
    held.view = tsr_view(NULL, 0, 0, own.itemsize, <int64_t *>own.shape, <int64_t *>own.strides,
                         own.ndim, own.readonly)
    owner = owner_of(array)
    if owner is array:
        bound_by(&held.view, own, <char *>own.buf)
    else:
        PyObject_GetBuffer(owner, &whole, PyBUF_STRIDES)
        bound_by(&held.view, &whole, <char *>own.buf)
        PyBuffer_Release(&whole)
    return held


cdef int check(int status, const tsr_error *error) except -1:
    if status:
        raise refusal(status, error.message.decode("utf-8", "replace"))
    return 0


cdef object read_options(tsr_strided_options *options, threads, dict tuning):
    """Returns what the options point at."""
    memset(options, 0, sizeof(options[0]))
    options.size = sizeof(options[0])
    options.threads = 0 if threads is None else thread_count(threads)
    name = None
    for key, value in tuning.items():
        if key == "kernels":
            if not isinstance(value, str) or "\0" in value:
                raise Refusal("invalid_argument", f"kernels must be a name, not {value!r}")
            name = value.encode("utf-8", "replace")
            options.kernels = name
        elif key == "cache_bytes":
            if not hasattr(value, "__index__") or not 0 < value < 2**63:
                raise Refusal("invalid_argument", f"cache_bytes must be a size, not {value!r}")
            options.cache_bytes = value
        else:
            raise TypeError(f"unexpected keyword argument {key!r}")
    return name


cdef tsr_update read_update(tuple update):
    """Borrows the tuple's bytes."""
    cdef bytes alpha = update[0], beta = update[1]
    return tsr_update(<const char *>alpha, <const char *>beta, update[2], update[3])


def last_run():
    return (last_report.route, last_report.tiles, last_report.elements, last_report.threads,
            last_report.buffered != 0, last_report.streamed != 0)


def move(dst, src, tuple update, threads, dict tuning):
    cdef tsr_strided_options options
    cdef tsr_update factors
    cdef tsr_error error
    cdef int status
    _name = read_options(&options, threads, tuning)
    cdef HeldArray to = hold(dst), source = hold(src)
    if update is None:
        with nogil:
            status = copy_views(&to.view, &source.view, &options, &last_report, &error)
    else:
        factors = read_update(update)
        with nogil:
            status = update_views(&to.view, &source.view, &factors, &options, &last_report, &error)
    check(status, &error)


def concatenate(dst, list sources, int axis, threads, dict tuning):
    cdef tsr_strided_options options
    cdef tsr_error error
    cdef size_t count = len(sources), i
    cdef int status
    _name = read_options(&options, threads, tuning)
    cdef HeldArray to = hold(dst)
    cdef list held = [hold(source) for source in sources]
    cdef tsr_view *views = <tsr_view *>PyMem_Calloc(count, sizeof(tsr_view))
    if not views:
        raise MemoryError
    for i in range(count):
        memcpy(&views[i], &(<HeldArray>held[i]).view, sizeof(tsr_view))
    with nogil:
        status = join_views(&to.view, views, count, axis, &options, &last_report, &error)
    PyMem_Free(views)
    check(status, &error)


def scatter_add(dst, src, int axis, indices, int dtype, threads, dict tuning):
    """`indices` is a dense, aligned int64 array with one entry for each slice of `src`."""
    cdef tsr_strided_options options
    cdef tsr_error error
    cdef int status
    _name = read_options(&options, threads, tuning)
    cdef HeldArray to = hold(dst), source = hold(src), listed = hold(indices)
    with nogil:
        status = scatter_views(&to.view, &source.view, axis, <int64_t *>listed.buffer.buf, dtype,
                               &options, &last_report, &error)
    check(status, &error)


cdef class Prepared:
    """Owns a tsr_strided_plan."""

    cdef tsr_strided_plan *plan
    cdef object dtype

    def __cinit__(self, dst, src, tuple update, threads, dict tuning):
        cdef tsr_strided_options options
        cdef tsr_update factors
        cdef tsr_error error
        _name = read_options(&options, threads, tuning)
        cdef HeldArray to = hold(dst), source = hold(src)
        if update is not None:
            factors = read_update(update)
        self.dtype = dst.dtype
        check(prepare_plan(&to.view, &source.view, NULL if update is None else &factors, &options,
                           &self.plan, &error), &error)

    def __dealloc__(self):
        free_plan(self.plan)

    @property
    def handle(self):
        return <uintptr_t>self.plan

    def run(self, dst, src):
        cdef tsr_error error
        cdef int status
        if type(dst) is not ndarray or type(src) is not ndarray:
            dst, src = as_array(dst, "destination"), as_array(src, "source")
        if dst.dtype is not self.dtype or src.dtype is not self.dtype:
            if common_dtype(dst, src) != self.dtype:
                raise Refusal("dtype_mismatch", f"the plan is for {self.dtype}, not {dst.dtype}")
        cdef HeldArray to = hold(dst), source = hold(src)
        with nogil:
            status = run_plan(self.plan, &to.view, &source.view, &last_report, &error)
        check(status, &error)
