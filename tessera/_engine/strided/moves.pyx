"""The plan-free calls that move one view onto another."""

from libc.stdint cimport int32_t, int64_t, uint64_t

from tessera._engine.base.abi cimport TSR_INVALID_ARGUMENT, TSR_OK, tsr_error
from tessera._engine.base.checked cimport checked_add, checked_mul
from tessera._engine.base.status cimport fail
from tessera._engine.strided.abi cimport (
    TSR_OUT_OF_BOUNDS, tsr_map_function, tsr_strided_options, tsr_strided_report, tsr_update,
    tsr_view,
)
from tessera._engine.strided.mover cimport (
    Mover, mover_close, mover_move, mover_open, mover_set_update,
)
from tessera._engine.strided.views cimport (
    View, view_destination, view_has_axis, view_source, views_match,
)


cdef struct ViewPair:
    Mover mover
    View dst, src


cdef int begin(
    ViewPair *move, const tsr_view *dst, const tsr_view *src, const tsr_strided_options *options,
    tsr_error *error,
) noexcept nogil:
    return (mover_open(&move.mover, options, error) or view_destination(&move.dst, dst, error)
            or view_source(&move.src, src, "source", error))


cdef int finish(
    ViewPair *move, int status, tsr_strided_report *report, tsr_error *error
) noexcept nogil:
    status = status or mover_move(&move.mover, &move.dst, &move.src, error)
    return mover_close(&move.mover, status, report)


cdef int permute(View *view, const int32_t *axes, tsr_error *error) noexcept nogil:
    cdef View before = view[0]
    cdef uint64_t seen = 0
    cdef int k, axis
    for k in range(view.rank):
        axis = axes[k] if axes else view.rank - 1 - k
        if view_has_axis(view, axis, error):
            return TSR_INVALID_ARGUMENT
        if seen >> axis & 1:
            return fail(error, TSR_INVALID_ARGUMENT, "the permutation names axis %d twice", axis)
        seen |= <uint64_t>1 << axis
        view.shape[k], view.strides[k] = before.shape[axis], before.strides[axis]
    return TSR_OK


cdef int keep_every(
    View *view, int axis, int64_t start, int64_t step, int64_t count, tsr_error *error
) noexcept nogil:
    """Keeps `count` positions of an axis."""
    cdef bint overflow = False
    cdef int64_t extent = view.shape[axis]
    cdef int64_t distance = checked_mul(max(count - 1, 0), step, &overflow)
    cdef int64_t last = checked_add(start, distance, &overflow)
    # An empty window may start just past the end.
    cdef int64_t furthest = extent - 1 if count > 0 else extent
    if overflow or min(start, last) < 0 or max(start, last) > furthest:
        return fail(error, TSR_OUT_OF_BOUNDS, "%jd elements from %jd in steps of %jd leave axis "
                    "%d, of extent %jd", count, start, step, axis, extent)
    if count and view.strides[axis]:
        view.data += start * view.strides[axis]
    view.shape[axis] = count
    view.strides[axis] = view.strides[axis] * step if count > 1 else 0
    return TSR_OK


cdef int select_window(
    ViewPair *move, View *view, const View *window, const int64_t *starts, const int64_t *steps,
    tsr_error *error,
) noexcept nogil:
    cdef int axis
    if view.rank != window.rank:
        return views_match(&move.dst, &move.src, -1, error)
    if view.rank and not starts:
        return fail(error, TSR_INVALID_ARGUMENT, "the starts are NULL")
    for axis in range(view.rank):
        if keep_every(view, axis, starts[axis], steps[axis] if steps else 1, window.shape[axis],
                      error):
            return TSR_OUT_OF_BOUNDS
    return TSR_OK


cdef int turn(View *view, uint64_t axes, tsr_error *error) noexcept nogil:
    cdef int axis
    for axis in range(64):
        if not axes >> axis & 1:
            continue
        if view_has_axis(view, axis, error):
            return TSR_INVALID_ARGUMENT
        if view.shape[axis]:
            keep_every(view, axis, view.shape[axis] - 1, -1, view.shape[axis], error)
    return TSR_OK


cdef public int tsr_strided_copy(
    const tsr_view *dst, const tsr_view *src, const tsr_strided_options *options,
    tsr_strided_report *report, tsr_error *error,
) noexcept nogil:
    cdef ViewPair move
    return finish(&move, begin(&move, dst, src, options, error), report, error)


cdef public int tsr_strided_update(
    const tsr_view *dst, const tsr_view *src, const tsr_update *update,
    const tsr_strided_options *options, tsr_strided_report *report, tsr_error *error,
) noexcept nogil:
    cdef ViewPair move
    cdef int status = begin(&move, dst, src, options, error)
    return finish(&move, status or mover_set_update(&move.mover, update, error), report, error)


cdef public int tsr_strided_map(
    const tsr_view *dst, const tsr_view *src, tsr_map_function function, void *context,
    const tsr_strided_options *options, tsr_strided_report *report, tsr_error *error,
) noexcept nogil:
    cdef ViewPair move
    cdef int status = begin(&move, dst, src, options, error)
    if not status and not function:
        status = fail(error, TSR_INVALID_ARGUMENT, "the map's function is NULL")
    move.mover.maps, move.mover.function, move.mover.context = True, function, context
    return finish(&move, status, report, error)


cdef public int tsr_strided_transpose(
    const tsr_view *dst, const tsr_view *src, const int32_t *axes,
    const tsr_strided_options *options, tsr_strided_report *report, tsr_error *error,
) noexcept nogil:
    cdef ViewPair move
    cdef int status = begin(&move, dst, src, options, error) or permute(&move.src, axes, error)
    return finish(&move, status, report, error)


cdef public int tsr_strided_slice(
    const tsr_view *dst, const tsr_view *src, const int64_t *starts, const int64_t *steps,
    const tsr_strided_options *options, tsr_strided_report *report, tsr_error *error,
) noexcept nogil:
    cdef ViewPair move
    cdef int status = begin(&move, dst, src, options, error) or select_window(
        &move, &move.src, &move.dst, starts, steps, error
    )
    return finish(&move, status, report, error)


cdef public int tsr_strided_reverse(
    const tsr_view *dst, const tsr_view *src, uint64_t axes, const tsr_strided_options *options,
    tsr_strided_report *report, tsr_error *error,
) noexcept nogil:
    cdef ViewPair move
    cdef int status = begin(&move, dst, src, options, error) or turn(&move.src, axes, error)
    return finish(&move, status, report, error)


cdef public int tsr_strided_dynamic_update(
    const tsr_view *dst, const tsr_view *src, const int64_t *starts,
    const tsr_strided_options *options, tsr_strided_report *report, tsr_error *error,
) noexcept nogil:
    cdef ViewPair move
    cdef int status = begin(&move, dst, src, options, error) or select_window(
        &move, &move.dst, &move.src, starts, NULL, error
    )
    return finish(&move, status, report, error)
