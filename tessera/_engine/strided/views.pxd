# A caller's views, once they are checked, and whether two of them may share bytes.
from libc.stdint cimport int64_t

from tessera._engine.base.abi cimport tsr_error
from tessera._engine.strided.abi cimport tsr_view
from tessera._engine.strided.layout cimport MAX_AXES, PairedLayout, compress_layout


# Its span, and its count times its size, fit int64. An axis of extent 1 has stride 0, as does every
# axis of an empty view.
cdef struct View:
    char *data  # element [0, 0, ...]
    int rank
    int64_t size  # of an element
    int64_t shape[MAX_AXES]
    int64_t strides[MAX_AXES]


# `role` names the view in a refusal. The first leaves `data` NULL and the buffer unread.
cdef extern int view_layout(
    View *view, const tsr_view *given, const char *role, tsr_error *error
) noexcept nogil
cdef extern int view_source(
    View *view, const tsr_view *given, const char *role, tsr_error *error
) noexcept nogil
cdef extern int view_destination(View *view, const tsr_view *given, tsr_error *error) noexcept nogil

# Refuses views that differ in rank, or in an extent other than that of `free_axis` (-1 for none).
cdef extern int views_match(
    const View *dst, const View *src, int free_axis, tsr_error *error
) noexcept nogil
cdef extern int view_has_axis(const View *view, int axis, tsr_error *error) noexcept nogil

# False only where it is proved that they share no byte.
cdef extern bint views_may_overlap(const View *a, const View *b) noexcept nogil


cdef inline int64_t view_count(const View *view) noexcept nogil:
    cdef int64_t count = 1, extent
    for extent in view.shape[:view.rank]:
        count *= extent
    return count


cdef inline void narrow_view(View *view, int axis, int64_t start, int64_t extent) noexcept nogil:
    if extent and view.strides[axis]:
        view.data += start * view.strides[axis]
    view.shape[axis] = extent
    if extent < 2:
        view.strides[axis] = 0


cdef inline bint same_strides(const View *a, const View *b) noexcept nogil:
    cdef int axis
    for axis in range(a.rank):
        if a.strides[axis] != b.strides[axis]:
            return False
    return True


cdef inline void pair_views(PairedLayout *layout, const View *dst, const View *src) noexcept nogil:
    compress_layout(layout, dst.rank, dst.shape, dst.strides, src.strides, dst.size, src.size)
