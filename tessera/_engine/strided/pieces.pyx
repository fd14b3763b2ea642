"""The plan-free calls that write several pieces. Each checks them all before it writes one."""

from libc.stdint cimport int32_t, int64_t

from tessera._engine.base.abi cimport TSR_INVALID_ARGUMENT, TSR_OK, TSR_SHAPE_MISMATCH, tsr_error
from tessera._engine.base.arena cimport arena_take, out_of_memory
from tessera._engine.base.checked cimport checked_add
from tessera._engine.base.float_mode cimport FloatMode, float_mode_enter, float_mode_leave
from tessera._engine.base.status cimport fail, fail_within
from tessera._engine.strided.abi cimport (
    TSR_OUT_OF_BOUNDS, tsr_strided_options, tsr_strided_report, tsr_update, tsr_view,
)
from tessera._engine.strided.layout cimport PairedLayout
from tessera._engine.strided.mover cimport (
    Mover, mover_admits, mover_buffer, mover_close, mover_open, mover_set_update, mover_sweep,
    mover_tile,
)
from tessera._engine.strided.tiling cimport ROUTE_FITS, Tiling
from tessera._engine.strided.views cimport (
    View, narrow_view, pair_views, view_count, view_destination, view_has_axis, view_source,
    views_match, views_may_overlap,
)


cdef enum:
    SLICES_PER_CANCEL_CHECK = 4096

cdef struct Buffered:  # a source that overlaps the destination, read ahead of time
    size_t index
    Buffered *next
    View view


cdef int open_pieces(
    Mover *mover, View *dst, const tsr_view *given, int axis, const tsr_strided_options *options,
    tsr_error *error,
) noexcept nogil:
    cdef PairedLayout layout
    cdef int status = (mover_open(mover, options, error) or view_destination(dst, given, error)
                       or view_has_axis(dst, axis, error))
    if not status:
        pair_views(&layout, dst, dst)
        if not layout.injective:
            mover.options.threads = 1
    return status


cdef int check_sources(
    Mover *mover, const View *dst, const tsr_view *sources, size_t count, int axis, tsr_error *error
) noexcept nogil:
    cdef View src
    cdef int64_t total = 0
    cdef bint overflow = False
    cdef size_t i
    cdef int status
    if count and not sources:
        return fail(error, TSR_INVALID_ARGUMENT, "the sources are NULL")
    for i in range(count):
        status = (view_source(&src, &sources[i], "source", error)
                  or views_match(dst, &src, axis, error)
                  or mover_admits(mover, dst, &src, view_count(dst), error))
        if status:
            return fail_within(error, status, "source %zu: ", i)
        total = checked_add(total, src.shape[axis], &overflow)
    if overflow or total != dst.shape[axis]:
        return fail(error, TSR_SHAPE_MISMATCH, "the sources' extents on axis %d do not add up to "
                    "the destination's %jd", axis, dst.shape[axis])
    return TSR_OK


cdef int buffer_sources(
    Mover *mover, const View *dst, const tsr_view *sources, size_t count, Buffered **end,
    tsr_error *error,
) noexcept nogil:
    cdef View src
    cdef size_t i
    cdef int status
    for i in range(count):
        view_source(&src, &sources[i], "source", NULL)
        if not views_may_overlap(dst, &src):
            continue
        end[0] = <Buffered *>arena_take(&mover.arena, 1, sizeof(Buffered))
        if not end[0]:
            return out_of_memory(error)
        status = mover_buffer(mover, &src, error)
        if status:
            return status
        end[0].index, end[0].view = i, src
        end = &end[0].next
    return TSR_OK


cdef int join_sources(
    Mover *mover, View *dst, const tsr_view *sources, size_t count, int axis, tsr_error *error
) noexcept nogil:
    cdef Buffered *buffered = NULL
    cdef View src, window
    cdef PairedLayout layout
    cdef Tiling tiling
    cdef int64_t start = 0
    cdef size_t i = 0
    cdef int status = buffer_sources(mover, dst, sources, count, &buffered, error)
    while i < count and not status:
        view_source(&src, &sources[i], "source", NULL)
        if buffered and buffered.index == i:
            src, buffered = buffered.view, buffered.next
        window = dst[0]
        narrow_view(&window, axis, start, src.shape[axis])
        pair_views(&layout, &window, &src)
        mover_tile(mover, &tiling, &layout)
        status = mover_sweep(mover, &tiling, window.data, src.data, error)
        start += src.shape[axis]
        i += 1
    return status


cdef public int tsr_strided_concatenate(
    const tsr_view *given, const tsr_view *sources, size_t count, int32_t axis,
    const tsr_strided_options *options, tsr_strided_report *report, tsr_error *error,
) noexcept nogil:
    cdef Mover mover
    cdef View dst
    cdef int status = (open_pieces(&mover, &dst, given, axis, options, error)
                       or check_sources(&mover, &dst, sources, count, axis, error)
                       or join_sources(&mover, &dst, sources, count, axis, error))
    return mover_close(&mover, status, report)


cdef int settle_indices(
    Mover *mover, const View *dst, int axis, const int64_t **indices, int64_t count,
    tsr_error *error,
) noexcept nogil:
    """Checks the indices, and moves them out of the destination's way if they lie in it."""
    cdef View listed
    cdef int64_t i
    if count and not indices[0]:
        return fail(error, TSR_INVALID_ARGUMENT, "the indices are NULL")
    for i in range(count):
        if not 0 <= indices[0][i] < dst.shape[axis]:
            return fail(error, TSR_OUT_OF_BOUNDS, "indices[%jd] is %jd, outside axis %d, of extent "
                        "%jd", i, indices[0][i], axis, dst.shape[axis])
    listed.data, listed.rank, listed.size = <char *>indices[0], 1, sizeof(int64_t)
    listed.shape[0], listed.strides[0] = count, sizeof(int64_t)
    if not views_may_overlap(dst, &listed):
        return TSR_OK
    cdef int status = mover_buffer(mover, &listed, error)
    indices[0] = <const int64_t *>listed.data
    return status


cdef int add_slices(
    Mover *mover, View *dst, View *src, int axis, const int64_t *indices, tsr_error *error
) noexcept nogil:
    cdef int64_t count = src.shape[axis], to = dst.strides[axis], step = src.strides[axis], i
    cdef PairedLayout layout
    cdef Tiling tiling
    cdef int status
    dst.shape[axis] = src.shape[axis] = 1
    pair_views(&layout, dst, src)
    mover_tile(mover, &tiling, &layout)
    # A sweep costs more than a short row does.
    cdef bint one_row = tiling.route == ROUTE_FITS and layout.rank < 2
    cdef char *first = dst.data + layout.dst_start
    for i in range(count):
        if not one_row or i % SLICES_PER_CANCEL_CHECK == 0:
            status = mover_sweep(
                mover, &tiling, dst.data + indices[i] * to, src.data + i * step, error
            )
            if status:
                return status
            continue
        mover.function(&mover.factors, first + indices[i] * to, tiling.axes[0].dst,
                       src.data + layout.src_start + i * step, tiling.axes[0].src, layout.count)
        mover.report.tiles += 1
        mover.report.elements += layout.count
    return TSR_OK


cdef public int tsr_strided_scatter_add(
    const tsr_view *given, const tsr_view *slices, int32_t axis, const int64_t *indices,
    int32_t dtype, const tsr_strided_options *options, tsr_strided_report *report, tsr_error *error,
) noexcept nogil:
    cdef Mover mover
    cdef View dst, src
    cdef tsr_update add = tsr_update(NULL, NULL, dtype, False)
    cdef int status = (open_pieces(&mover, &dst, given, axis, options, error)
                       or mover_set_update(&mover, &add, error)
                       or view_source(&src, slices, "source", error)
                       or views_match(&dst, &src, axis, error)
                       or mover_admits(&mover, &dst, &src, view_count(&src), error)
                       or settle_indices(&mover, &dst, axis, &indices, src.shape[axis], error))
    if not status and views_may_overlap(&dst, &src):
        status = mover_buffer(&mover, &src, error)
    cdef FloatMode found = float_mode_enter()
    if not status and view_count(&src):
        status = add_slices(&mover, &dst, &src, axis, indices, error)
    float_mode_leave(found)
    return mover_close(&mover, status, report)
