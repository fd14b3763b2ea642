from libc.stdint cimport int64_t
from libc.stdlib cimport llabs
from libc.string cimport memcpy


cdef bint sort_if_injective(PairedLayout *layout) noexcept nogil:
    """The proof: taken by stride, each axis steps over all that the faster ones span."""
    cdef PairedAxis ordered[MAX_AXES]
    cdef int64_t spanned = layout.dst_size
    cdef int i, at
    for i in range(layout.rank):
        at = i
        while at and llabs(ordered[at - 1].dst) > llabs(layout.axes[i].dst):
            ordered[at] = ordered[at - 1]
            at -= 1
        ordered[at] = layout.axes[i]
    for i in range(layout.rank):
        if llabs(ordered[i].dst) < spanned:
            return False
        spanned += llabs(ordered[i].dst) * (ordered[i].extent - 1)
    memcpy(layout.axes, ordered, layout.rank * sizeof(PairedAxis))
    for i in range(layout.rank):
        if layout.axes[i].dst < 0:
            turn_axis(&layout.axes[i], &layout.dst_start, &layout.src_start)
    return True


cdef void fuse_neighbours(PairedLayout *layout) noexcept nogil:
    cdef PairedAxis *last = layout.axes
    cdef PairedAxis axis
    for axis in layout.axes[1:layout.rank]:
        if (continues(axis.dst, last.dst, last.extent)
                and continues(axis.src, last.src, last.extent)):
            last.extent *= axis.extent
            layout.rank -= 1
        else:
            last += 1
            last[0] = axis


cdef void compress_layout(
    PairedLayout *layout, int rank, const int64_t *extents, const int64_t *dst_strides,
    const int64_t *src_strides, int64_t dst_size, int64_t src_size,
) noexcept nogil:
    cdef int i
    layout.rank, layout.count, layout.injective = 0, 0, True
    layout.dst_size, layout.src_size, layout.dst_start, layout.src_start = dst_size, src_size, 0, 0
    for i in range(rank):
        if extents[i] == 0:
            return
    layout.count = 1
    for i in range(rank - 1, -1, -1):
        if extents[i] > 1:
            layout.axes[layout.rank] = PairedAxis(
                extents[i],
                dst_strides[i] if dst_strides else layout.count * dst_size,
                src_strides[i] if src_strides else layout.count * src_size,
            )
            layout.rank += 1
            layout.count *= extents[i]
    layout.injective = sort_if_injective(layout)
    if layout.rank > 1:
        fuse_neighbours(layout)
