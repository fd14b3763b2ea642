"""Prepared copies and updates."""

from libc.stdint cimport int32_t, int64_t

from tessera._engine.base.abi cimport TSR_INVALID_ARGUMENT, TSR_OK, tsr_error
from tessera._engine.base.arena cimport Arena, arena_release, arena_take, out_of_memory
from tessera._engine.base.host cimport pool_reserve
from tessera._engine.base.status cimport fail, shape_text
from tessera._engine.strided.abi cimport (
    TSR_LAYOUT_MISMATCH, TSR_NOT_INJECTIVE, tsr_strided_info, tsr_strided_options, tsr_strided_plan,
    tsr_strided_report, tsr_update, tsr_view,
)
from tessera._engine.strided.layout cimport MAX_AXES, PairedLayout
from tessera._engine.strided.mover cimport (
    Mover, mover_admits, mover_close, mover_move, mover_open, mover_set_update, mover_sweep,
    mover_threads,
)
from tessera._engine.strided.tiling cimport Tiling, choose_tiling
from tessera._engine.strided.views cimport (
    View, pair_views, same_strides, view_count, view_destination, view_layout, view_source,
    views_match, views_may_overlap,
)


cdef extern from * nogil:
    int32_t atomic_exchange "__atomic_exchange_n"(int32_t *value, int32_t new, int order)
    enum:
        ACQUIRE_RELEASE "__ATOMIC_ACQ_REL"

cdef struct StridedPlan:
    Arena arena  # holds the plan itself too
    Mover mover  # holds no memory: each run starts from a copy
    View dst, src
    Tiling tiling
    Tiling lean  # for a run that finds the scratch taken
    char *scratch
    int32_t scratch_is_taken
    tsr_strided_info info
    int64_t shape[MAX_AXES]
    int64_t dst_strides[MAX_AXES]
    int64_t src_strides[MAX_AXES]


cdef void describe(StridedPlan *plan, const PairedLayout *layout) noexcept nogil:
    cdef const Tiling *t = &plan.tiling
    cdef int i
    for i in range(layout.rank):
        plan.shape[i] = layout.axes[i].extent
        plan.dst_strides[i], plan.src_strides[i] = layout.axes[i].dst, layout.axes[i].src
    plan.info = tsr_strided_info(
        t.kernels.name, &plan.shape[0], &plan.dst_strides[0], &plan.src_strides[0],
        t.rows.block * t.unit, t.columns.block, t.tiles, t.scratch_bytes, layout.rank, t.route,
        plan.mover.options.threads, t.pitch != 0, t.streams,
    )


cdef int build_plan(
    StridedPlan *plan, const tsr_view *dst, const tsr_view *src, tsr_error *error
) noexcept nogil:
    cdef Mover *mover = &plan.mover
    cdef PairedLayout layout
    cdef int status = (view_layout(&plan.dst, dst, "destination", error)
                       or view_layout(&plan.src, src, "source", error)
                       or views_match(&plan.dst, &plan.src, -1, error)
                       or mover_admits(mover, &plan.dst, &plan.src, view_count(&plan.dst), error))
    if status:
        return status
    pair_views(&layout, &plan.dst, &plan.src)
    if not layout.injective:
        return fail(error, TSR_NOT_INJECTIVE, "the destination, of shape %s and strides %s, may "
                    "name a byte twice; a plan-free call walks it in order",
                    shape_text(plan.dst.shape, plan.dst.rank).text,
                    shape_text(plan.dst.strides, plan.dst.rank).text)
    choose_tiling(&plan.tiling, &layout, mover.kernels, mover.function == NULL, mover.cache, False)
    choose_tiling(&plan.lean, &layout, mover.kernels, mover.function == NULL, mover.cache, True)
    mover.options.threads = mover_threads(mover, &plan.tiling)
    plan.scratch = <char *>arena_take(&plan.arena, mover.options.threads, plan.tiling.scratch_bytes)
    if not plan.scratch:
        return out_of_memory(error)
    describe(plan, &layout)
    pool_reserve(mover.options.threads)
    return TSR_OK


cdef public int tsr_strided_prepare(
    const tsr_view *dst, const tsr_view *src, const tsr_update *update,
    const tsr_strided_options *options, tsr_strided_plan **result, tsr_error *error,
) noexcept nogil:
    cdef Mover mover
    if not result:
        return fail(error, TSR_INVALID_ARGUMENT, "the place for the plan is NULL")
    result[0] = NULL
    cdef int status = mover_open(&mover, options, error)
    if update and not status:
        status = mover_set_update(&mover, update, error)
    if status:
        return status
    cdef Arena arena = mover.arena
    cdef StridedPlan *plan = <StridedPlan *>arena_take(&arena, 1, sizeof(StridedPlan))
    if not plan:
        return out_of_memory(error)
    plan.arena, plan.mover = arena, mover
    status = build_plan(plan, dst, src, error)
    if status:
        arena_release(&plan.arena)
    else:
        result[0] = <tsr_strided_plan *>plan
    return status


cdef public void tsr_strided_plan_free(tsr_strided_plan *plan) noexcept nogil:
    if plan:
        arena_release(&(<StridedPlan *>plan).arena)


cdef public const tsr_strided_info *tsr_strided_describe(
    const tsr_strided_plan *plan
) noexcept nogil:
    return &(<const StridedPlan *>plan).info if plan else NULL


cdef int check_layout(
    const View *view, const View *prepared, const char *role, tsr_error *error
) noexcept nogil:
    if (view.size == prepared.size and not views_match(view, prepared, -1, NULL)
            and (view.size == 0 or same_strides(view, prepared))):
        return TSR_OK
    return fail(error, TSR_LAYOUT_MISMATCH, "prepare another plan: the %s has %jd-byte elements, "
                "shape %s and strides %s, where the plan's has %jd, %s and %s", role, view.size,
                shape_text(view.shape, view.rank).text, shape_text(view.strides, view.rank).text,
                prepared.size, shape_text(prepared.shape, prepared.rank).text,
                shape_text(prepared.strides, prepared.rank).text)


cdef int run_plan(
    StridedPlan *plan, Mover *mover, const View *dst, View *src, tsr_error *error
) noexcept nogil:
    cdef bint has_scratch = plan.tiling.scratch_bytes and not atomic_exchange(
        &plan.scratch_is_taken, True, ACQUIRE_RELEASE
    )
    cdef const Tiling *tiling = &plan.tiling
    cdef int status
    if has_scratch:
        mover.scratch = plan.scratch
        mover.scratch_bytes = mover.options.threads * tiling.scratch_bytes
    elif tiling.scratch_bytes:
        tiling = &plan.lean
    if views_may_overlap(dst, src):
        status = mover_move(mover, dst, src, error)
    else:
        status = mover_sweep(mover, tiling, dst.data, src.data, error)
    if has_scratch:
        atomic_exchange(&plan.scratch_is_taken, False, ACQUIRE_RELEASE)
    return status


cdef public int tsr_strided_run(
    tsr_strided_plan *handle, const tsr_view *to, const tsr_view *source,
    tsr_strided_report *report, tsr_error *error,
) noexcept nogil:
    cdef StridedPlan *plan = <StridedPlan *>handle
    cdef View dst, src
    if not plan:
        return fail(error, TSR_INVALID_ARGUMENT, "the plan is NULL")
    cdef Mover mover = plan.mover
    cdef int status = (view_destination(&dst, to, error)
                       or view_source(&src, source, "source", error)
                       or check_layout(&dst, &plan.dst, "destination", error)
                       or check_layout(&src, &plan.src, "source", error)
                       or run_plan(plan, &mover, &dst, &src, error))
    return mover_close(&mover, status, report)
