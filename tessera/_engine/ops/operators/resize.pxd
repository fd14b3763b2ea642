# Nearest and bilinear resizing.
from libc.stdint cimport int64_t

from derived.operators cimport ResizeAttrs


cdef struct Sample:  # the two source rows or columns of one output row or column
    int64_t index[2]
    int64_t weight[2]

cdef extern Sample resize_sample(
    const ResizeAttrs *attrs, int axis, int64_t position, int64_t extent
) noexcept nogil
