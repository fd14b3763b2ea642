# The pairing of a destination's elements with a source's, and its one compressed form.
from libc.stdint cimport int64_t

from tessera._engine.base.checked cimport mul_overflows


cdef enum:
    MAX_AXES = 64

cdef struct PairedAxis:
    int64_t extent
    int64_t dst, src  # strides, in bytes

# Its spans, and its element count times either size, fit int64.
cdef struct PairedLayout:
    int rank
    bint injective  # proved: no two elements of the destination share a byte
    int64_t count
    int64_t dst_size, src_size  # of an element
    int64_t dst_start, src_start  # from the caller's first element to ours
    PairedAxis axes[MAX_AXES]  # the fastest first


# Drops axes of extent 1 and fuses neighbours. An injective destination's axes are also turned
# forwards and sorted by stride; any other keeps the caller's row-major order. NULL strides are
# dense.
cdef extern void compress_layout(
    PairedLayout *layout, int rank, const int64_t *extents, const int64_t *dst_strides,
    const int64_t *src_strides, int64_t dst_size, int64_t src_size,
) noexcept nogil


cdef inline void turn_axis(PairedAxis *axis, int64_t *dst_start, int64_t *src_start) noexcept nogil:
    """Walks the same elements from the other end."""
    dst_start[0] += (axis.extent - 1) * axis.dst
    src_start[0] += (axis.extent - 1) * axis.src
    axis.dst, axis.src = -axis.dst, -axis.src


cdef inline bint continues(int64_t stride, int64_t inner_stride, int64_t count) noexcept nogil:
    """stride == inner_stride * count, where the product may pass 64 bits."""
    cdef int64_t product = 0
    return not mul_overflows(inner_stride, count, &product) and product == stride
