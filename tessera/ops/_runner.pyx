"""Unpacks arrays for tsr_session_run. Through cffi that alone costs more than a small model."""

from cpython.buffer cimport (
    PyBUF_STRIDES, PyBuffer_IsContiguous, PyBuffer_Release, PyObject_GetBuffer,
)
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport int64_t, uintptr_t

from tessera._engine.base.abi cimport (
    TSR_MAX_RANK, tsr_buffer, tsr_error, tsr_port_info, tsr_session,
)

import numpy

from tessera._native import refusal


ctypedef int (*Run)(
    tsr_session *, const tsr_buffer *, size_t, const tsr_buffer *, size_t, tsr_error *
) noexcept nogil
ctypedef int64_t (*GiveShape)(const tsr_session *, size_t, int64_t *) noexcept nogil

cdef object ndarray = numpy.ndarray, empty = numpy.empty


cdef class Runner:
    """One session. The caller keeps two threads from using it at once."""

    cdef Run function
    cdef GiveShape give_shape  # NULL for a model without extents
    cdef tsr_session *session
    cdef object owners
    cdef tuple dtypes, shapes
    cdef Py_ssize_t inputs, ports, held
    cdef const tsr_port_info **info
    cdef Py_buffer *views
    cdef tsr_buffer *buffers

    def __cinit__(
        self, uintptr_t function, uintptr_t shape_function, uintptr_t session, owners, inputs,
        ports, addresses,
    ):
        self.function, self.give_shape = <Run>function, <GiveShape>shape_function
        self.session = <tsr_session *>session
        self.owners, self.inputs, self.ports = owners, inputs, len(ports)
        self.dtypes = tuple([port.dtype for port in ports])
        self.shapes = tuple([port.shape for port in ports])
        self.info = <const tsr_port_info **>PyMem_Calloc(self.ports, sizeof(void *))
        self.views = <Py_buffer *>PyMem_Calloc(self.ports, sizeof(Py_buffer))
        self.buffers = <tsr_buffer *>PyMem_Calloc(self.ports, sizeof(tsr_buffer))
        if not (self.info and self.views and self.buffers):
            raise MemoryError
        for i, address in enumerate(addresses):
            self.info[<Py_ssize_t>i] = <const tsr_port_info *><uintptr_t>address

    def __dealloc__(self):
        PyMem_Free(self.info)
        PyMem_Free(self.views)
        PyMem_Free(self.buffers)

    cdef bint hold(self, array) except -1:
        """Takes `array` as the next port's buffer; False if it is not dense and of that shape."""
        cdef Py_buffer *view = &self.views[self.held]
        cdef const tsr_port_info *port = self.info[self.held]
        cdef const int64_t *shape = port.shape
        cdef int64_t sizes[TSR_MAX_RANK]
        PyObject_GetBuffer(array, view, PyBUF_STRIDES)
        self.buffers[self.held] = tsr_buffer(view.buf, view.len, port.dtype)
        self.held += 1
        if view.ndim != port.rank or not PyBuffer_IsContiguous(view, b"C"):
            return False
        if self.give_shape:
            if self.give_shape(self.session, port.node, sizes) < 0:
                return True  # the run refuses, whatever its buffers are
            shape = sizes
        for axis in range(view.ndim):
            if view.shape[axis] != shape[axis]:
                return False
        return True

    cdef object shape_of(self, Py_ssize_t i):
        cdef int64_t sizes[TSR_MAX_RANK]
        if not self.give_shape:
            return self.shapes[i]
        if self.give_shape(self.session, self.info[i].node, sizes) < 0:
            return 0
        return [size for size in sizes[:self.info[i].rank]]

    def run(self, tuple arrays):
        """The outputs; or None, with nothing run, unless each array is exactly its input."""
        cdef tsr_error error
        cdef Py_ssize_t i
        cdef int status
        if len(arrays) != self.inputs:
            return None
        self.held = 0  # in the child of a fork, a thread that is gone may have left some
        try:
            for i in range(self.inputs):
                array = arrays[i]
                if type(array) is not ndarray or array.dtype != self.dtypes[i]:
                    return None
                if not self.hold(array):
                    return None
            outputs = [
                empty(self.shape_of(i), self.dtypes[i]) for i in range(self.inputs, self.ports)
            ]
            for array in outputs:
                self.hold(array)
            with nogil:
                status = self.function(self.session, self.buffers, self.inputs,
                                       self.buffers + self.inputs, self.ports - self.inputs, &error)
        finally:
            while self.held:
                self.held -= 1
                PyBuffer_Release(&self.views[self.held])
        if status:
            raise refusal(status, error.message.decode("utf-8", "replace"))
        return outputs
