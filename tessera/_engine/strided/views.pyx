from libc.stdint cimport INT64_MAX, int64_t, uint64_t, uintptr_t
from libc.stdlib cimport llabs
from libc.string cimport memset

from tessera._engine.base.abi cimport (
    TSR_INVALID_ARGUMENT, TSR_LIMIT_EXCEEDED, TSR_OK, TSR_SHAPE_MISMATCH, tsr_error,
)
from tessera._engine.base.checked cimport Range, checked_add, checked_mul, gcd, magnitude, span
from tessera._engine.base.status cimport fail, shape_text
from tessera._engine.strided.abi cimport (
    TSR_MAX_VIEW_RANK, TSR_OUT_OF_BOUNDS, TSR_READ_ONLY, TSR_SPAN_OVERFLOW, tsr_view,
)


cdef int read_axes(
    View *view, const tsr_view *given, const char *role, tsr_error *error
) noexcept nogil:
    cdef bint overflow = view.size < 0, empty = False
    cdef int64_t dense = view.size, count = 1, spanned = view.size, extent, stride
    cdef int axis
    for axis in range(view.rank):
        view.shape[axis] = given.shape[axis]
        empty |= view.shape[axis] == 0
        if view.shape[axis] < 0:
            return fail(error, TSR_INVALID_ARGUMENT, "axis %d of the %s has negative extent %jd",
                        axis, role, view.shape[axis])
    for axis in range(view.rank - 1, -1, -1):
        extent = max(view.shape[axis], 1)
        stride = given.strides[axis] if given.strides else dense
        view.strides[axis] = stride if extent > 1 and not empty else 0
        overflow |= magnitude(view.strides[axis]) > <uint64_t>INT64_MAX
        stride = checked_mul(<int64_t>magnitude(view.strides[axis]), extent - 1, &overflow)
        spanned = checked_add(spanned, stride, &overflow)
        dense, count = checked_mul(dense, extent, &overflow), checked_mul(count, extent, &overflow)
    if overflow:
        return fail(error, TSR_SPAN_OVERFLOW,
                    "the %s, of shape %s and strides %s, spans more bytes than 64 bits can count",
                    role, shape_text(view.shape, view.rank).text,
                    shape_text(view.strides, view.rank).text)
    return TSR_OK


cdef int view_layout(
    View *view, const tsr_view *given, const char *role, tsr_error *error
) noexcept nogil:
    if not given or given.rank < 0 or (given.rank and not given.shape):
        return fail(error, TSR_INVALID_ARGUMENT,
                    "the %s is NULL, has a negative rank, or has no shape", role)
    if given.rank > TSR_MAX_VIEW_RANK:
        return fail(error, TSR_LIMIT_EXCEEDED, "the %s has rank %d; the most is %d", role,
                    given.rank, TSR_MAX_VIEW_RANK)
    view.data, view.rank, view.size = NULL, given.rank, <int64_t>given.element_size
    return read_axes(view, given, role, error)


cdef Range reach(const View *view, int64_t below) noexcept nogil:
    """The bytes, from the first element, that the axes with strides under `below` touch."""
    cdef Range result = span(0, view.size - 1)
    cdef int axis
    for axis in range(view.rank):
        if llabs(view.strides[axis]) >= below:
            continue
        if view.strides[axis] < 0:
            result.low += view.strides[axis] * (view.shape[axis] - 1)
        else:
            result.high += view.strides[axis] * (view.shape[axis] - 1)
    return result


cdef int view_source(
    View *view, const tsr_view *given, const char *role, tsr_error *error
) noexcept nogil:
    cdef int status = view_layout(view, given, role, error)
    if status:
        return status
    if view.size == 0 or view_count(view) == 0:
        memset(view.strides, 0, view.rank * sizeof(int64_t))
        return TSR_OK
    if not given.base:
        return fail(error, TSR_INVALID_ARGUMENT, "the %s has elements but its base is NULL", role)
    cdef Range touched = reach(view, INT64_MAX)
    if (given.offset > given.bytes or magnitude(touched.low) > given.offset
            or <uint64_t>touched.high >= given.bytes - given.offset):
        return fail(error, TSR_OUT_OF_BOUNDS,
                    "the %s reaches bytes %jd to %jd from offset %zu, outside its buffer of %zu; "
                    "check its shape and strides", role, touched.low, touched.high, given.offset,
                    given.bytes)
    view.data = <char *>given.base + given.offset
    return TSR_OK


cdef int view_destination(View *view, const tsr_view *given, tsr_error *error) noexcept nogil:
    if given and given.read_only:
        return fail(error, TSR_READ_ONLY, "the destination is read-only; pass a writable one")
    return view_source(view, given, "destination", error)


cdef int views_match(
    const View *dst, const View *src, int free_axis, tsr_error *error
) noexcept nogil:
    cdef int axis
    if dst.rank != src.rank:
        return fail(error, TSR_SHAPE_MISMATCH, "the destination has shape %s, of rank %d, and the "
                    "source %s, of rank %d; nothing is broadcast",
                    shape_text(dst.shape, dst.rank).text, dst.rank,
                    shape_text(src.shape, src.rank).text, src.rank)
    for axis in range(dst.rank):
        if axis != free_axis and dst.shape[axis] != src.shape[axis]:
            return fail(error, TSR_SHAPE_MISMATCH, "the destination has shape %s and the source "
                        "%s, which differ on axis %d; nothing is broadcast",
                        shape_text(dst.shape, dst.rank).text, shape_text(src.shape, src.rank).text,
                        axis)
    return TSR_OK


cdef int view_has_axis(const View *view, int axis, tsr_error *error) noexcept nogil:
    if not 0 <= axis < view.rank:
        return fail(error, TSR_INVALID_ARGUMENT, "there is no axis %d at rank %d", axis, view.rank)
    return TSR_OK


cdef int64_t common_period(const View *view, int64_t least, int64_t period) noexcept nogil:
    cdef int64_t stride
    for stride in view.strides[:view.rank]:
        if llabs(stride) >= least:
            period = gcd(period, llabs(stride))
    return period


cdef bint interleave_apart(const View *a, const View *b, int64_t least) noexcept nogil:
    """Strides of `least` and more vanish modulo their gcd. What the others reach is then an arc of
    that circle for each view, and arcs that do not meet share no byte."""
    cdef uint64_t period = common_period(a, least, common_period(b, least, 0))
    if not least or not period:
        return False
    cdef Range arc_a = reach(a, least), arc_b = reach(b, least)
    cdef uint64_t start_a = <uintptr_t>(a.data + arc_a.low) % period
    cdef uint64_t gap = (<uintptr_t>(b.data + arc_b.low) % period + period - start_a) % period
    return <uint64_t>(arc_a.high - arc_a.low) < gap and (
        <uint64_t>(arc_b.high - arc_b.low) < period - gap
    )


cdef bint views_may_overlap(const View *a, const View *b) noexcept nogil:
    if not a.data or not b.data or view_count(a) == 0 or view_count(b) == 0:
        return False
    cdef Range in_a = reach(a, INT64_MAX), in_b = reach(b, INT64_MAX)
    if (<uintptr_t>(a.data + in_a.high) < <uintptr_t>(b.data + in_b.low)
            or <uintptr_t>(b.data + in_b.high) < <uintptr_t>(a.data + in_a.low)):
        return False
    cdef int64_t stride
    for stride in a.strides[:a.rank]:
        if interleave_apart(a, b, llabs(stride)):
            return False
    for stride in b.strides[:b.rank]:
        if interleave_apart(a, b, llabs(stride)):
            return False
    return True
