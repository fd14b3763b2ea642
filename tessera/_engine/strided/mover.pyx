from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport llabs
from libc.string cimport memcpy, memset

from tessera._engine.base.abi cimport (
    TSR_BFLOAT16, TSR_BUDGET_EXHAUSTED, TSR_COMPLEX64, TSR_COMPLEX128,
    TSR_DTYPE_MISMATCH, TSR_FLOAT16, TSR_FLOAT32, TSR_FLOAT64, TSR_INVALID_ARGUMENT,
    TSR_KERNELS_UNAVAILABLE, TSR_MAX_THREADS, TSR_OK, tsr_dtype_name, tsr_dtype_size, tsr_error,
)
from tessera._engine.base.arena cimport arena_open, arena_release, arena_take, out_of_memory
from tessera._engine.base.calls cimport cancelled, read_options
from tessera._engine.base.float_mode cimport FloatMode, float_mode_enter, float_mode_leave
from tessera._engine.base.host cimport HOST_IS_BIG_ENDIAN, usable_cpus
from tessera._engine.base.kernel_sets cimport KernelSet, find_kernel_set
from tessera._engine.base.status cimport fail
from tessera._engine.strided.abi cimport (
    TSR_UNSUPPORTED_DTYPE, tsr_strided_options, tsr_strided_report, tsr_update,
)
from tessera._engine.strided.kernels cimport StridedRow, strided_kernels
from tessera._engine.strided.layout cimport PairedLayout
from tessera._engine.strided.sweep cimport Sweep, sweep_tiles
from tessera._engine.strided.tiling cimport (
    DEFAULT_CACHE, LEAN_WORDS, ROUTE_FITS, ROUTE_ORDERED, ROUTE_STREAMS, ROUTE_TILED, ROUTE_WOVEN,
    Tiling, choose_tiling,
)
from tessera._engine.strided.views cimport (
    View, pair_views, same_strides, view_count, views_match, views_may_overlap,
)


cdef enum:
    LEAST_CACHE = 1 << 10
    MOST_CACHE = 1 << 30

cdef struct FactorTraits:
    bint is_zero, is_one


cdef int mover_open(
    Mover *mover, const tsr_strided_options *given, tsr_error *error
) noexcept nogil:
    cdef tsr_strided_options *options = &mover.options
    memset(mover, 0, sizeof(Mover))
    cdef int status = read_options(options, sizeof(options[0]), given, error) or arena_open(
        &mover.arena, options.allocator, error
    )
    if status:
        return status
    if not 0 <= options.threads <= TSR_MAX_THREADS:
        return fail(error, TSR_INVALID_ARGUMENT, "%d threads is outside [0, %d]", options.threads,
                    TSR_MAX_THREADS)
    if options.cache_bytes and not LEAST_CACHE <= options.cache_bytes <= MOST_CACHE:
        return fail(error, TSR_INVALID_ARGUMENT, "cache_bytes is %zu, outside 1 KiB to 1 GiB",
                    options.cache_bytes)
    cdef KernelSet kernels
    if not find_kernel_set(options.kernels, &kernels):
        return fail(error, TSR_KERNELS_UNAVAILABLE,
                    'this CPU has no kernel set "%.40s"; "auto" picks its fastest', options.kernels)
    mover.kernels = strided_kernels(&kernels)
    mover.cache = <int64_t>options.cache_bytes if options.cache_bytes else <int64_t>DEFAULT_CACHE
    return TSR_OK


cdef int mover_close(Mover *mover, int status, tsr_strided_report *report) noexcept nogil:
    arena_release(&mover.arena)
    if report:
        report[0] = mover.report
    return status


cdef uint64_t bits_of_one(int dtype) noexcept nogil:
    if dtype == TSR_FLOAT16:
        return 0x3c00
    if dtype == TSR_BFLOAT16:
        return 0x3f80
    if dtype == TSR_FLOAT32 or dtype == TSR_COMPLEX64:
        return 0x3f800000
    if dtype == TSR_FLOAT64 or dtype == TSR_COMPLEX128:
        return <uint64_t>0x3ff << 52
    return 1  # an integer: the kernels have refused any other type


cdef inline char *low_bytes(uint64_t *word, size_t width) noexcept nogil:
    return <char *>word + (sizeof(uint64_t) - width if HOST_IS_BIG_ENDIAN else 0)


cdef FactorTraits read_factor(unsigned char *stored, const void *given, int dtype) noexcept nogil:
    """Stores a factor as StridedFactors wants it."""
    cdef int parts = 2 if dtype == TSR_COMPLEX64 or dtype == TSR_COMPLEX128 else 1, i
    cdef size_t width = tsr_dtype_size(dtype) // parts
    cdef uint64_t one = bits_of_one(dtype)
    cdef bint is_float = one != 1
    cdef uint64_t sign = <uint64_t>1 << (8 * width - 1) if is_float else 0
    cdef uint64_t bits[3]  # the real part, the imaginary part, and its negation
    bits[0], bits[1] = 0, 0
    if given:
        for i in range(parts):
            memcpy(low_bytes(&bits[i], width), <const char *>given + i * width, width)
    else:
        bits[0] = one
    bits[2] = bits[1] ^ sign
    for i in range(3):
        memcpy(stored + i * width, low_bytes(&bits[i], width), width)
    cdef bint is_real = (bits[1] & ~sign) == 0
    return FactorTraits(is_real and (bits[0] & ~sign) == 0, is_real and bits[0] == one)


cdef int mover_set_update(Mover *mover, const tsr_update *update, tsr_error *error) noexcept nogil:
    if not update:
        return fail(error, TSR_INVALID_ARGUMENT, "the update is NULL")
    mover.dtype, mover.function = update.dtype, mover.kernels.update(update.dtype)
    if not mover.function:
        return fail(error, TSR_UNSUPPORTED_DTYPE,
                    "an update takes an integer, float or complex type, not type %d", update.dtype)
    cdef FactorTraits alpha = read_factor(mover.factors.alpha, update.alpha, update.dtype)
    cdef FactorTraits beta = read_factor(mover.factors.beta, update.beta, update.dtype)
    mover.factors.alpha_is_one = alpha.is_one
    mover.factors.beta_is_one, mover.factors.beta_is_zero = beta.is_one, beta.is_zero
    mover.factors.conjugate = update.conjugate and (
        update.dtype == TSR_COMPLEX64 or update.dtype == TSR_COMPLEX128
    )
    if alpha.is_one and beta.is_zero and not mover.factors.conjugate:
        mover.function = NULL
    return TSR_OK


cdef int mover_admits(
    const Mover *mover, const View *dst, const View *src, int64_t count, tsr_error *error
) noexcept nogil:
    if mover.maps and not (dst.size and src.size):
        return fail(error, TSR_INVALID_ARGUMENT, "a map's elements must have at least one byte")
    if not mover.maps and dst.size != src.size:
        return fail(error, TSR_DTYPE_MISMATCH, "the destination's elements have %jd bytes and the "
                    "source's %jd; only a map converts", dst.size, src.size)
    if mover.dtype and <size_t>dst.size != tsr_dtype_size(mover.dtype):
        return fail(error, TSR_DTYPE_MISMATCH, "the views' elements have %jd bytes, but %s has %zu",
                    dst.size, tsr_dtype_name(mover.dtype), tsr_dtype_size(mover.dtype))
    if mover.options.budget and <uint64_t>count > mover.options.budget:
        return fail(error, TSR_BUDGET_EXHAUSTED, "%jd elements are past the budget of %ju; pass a "
                    "larger one", count, mover.options.budget)
    return TSR_OK


cdef int mover_threads(const Mover *mover, const Tiling *tiling) noexcept nogil:
    if tiling.most_threads == 1:
        return 1
    return min(mover.options.threads or usable_cpus(), tiling.most_threads)


cdef void mover_tile(Mover *mover, Tiling *tiling, const PairedLayout *layout) noexcept nogil:
    choose_tiling(tiling, layout, mover.kernels, mover.function == NULL, mover.cache, False)
    cdef int threads = mover_threads(mover, tiling)
    cdef int64_t needed = threads * tiling.scratch_bytes
    if needed <= mover.scratch_bytes or (threads == 1 and needed <= LEAN_WORDS * 8):
        return
    mover.scratch = <char *>arena_take(&mover.arena, needed, 1)
    mover.scratch_bytes = needed if mover.scratch else 0
    if not mover.scratch:
        choose_tiling(tiling, layout, mover.kernels, mover.function == NULL, mover.cache, True)


cdef inline int route_weight(int route) noexcept nogil:
    """A call that moves several pieces reports the weightiest of their routes."""
    if route == ROUTE_TILED:
        return 5
    if route == ROUTE_ORDERED:
        return 4
    if route == ROUTE_WOVEN:
        return 3
    if route == ROUTE_STREAMS:
        return 2
    if route == ROUTE_FITS:
        return 1
    return 0  # nothing was moved


cdef int mover_sweep(
    Mover *mover, const Tiling *tiling, char *dst, const char *src, tsr_error *error
) noexcept nogil:
    cdef int64_t stack[LEAN_WORDS]
    cdef tsr_strided_report *report = &mover.report
    cdef int threads = mover_threads(mover, tiling)
    cdef Sweep sweep = Sweep(tiling, dst, src, mover.function, &mover.factors, mover.scratch,
                             tiling.scratch_bytes, mover.options.cancel, 0, 0)
    if mover.maps:
        sweep.context = mover.context
    if tiling.scratch_bytes > mover.scratch_bytes:
        threads, sweep.scratch = 1, <char *>stack
    elif tiling.scratch_bytes:
        threads = <int>min(threads, mover.scratch_bytes // tiling.scratch_bytes)
    cdef FloatMode found = float_mode_enter()
    cdef bint finished = sweep_tiles(&sweep, threads)
    float_mode_leave(found)
    report.tiles += sweep.tiles
    report.elements += sweep.elements
    if route_weight(tiling.route) > route_weight(report.route):
        report.route = tiling.route
    report.threads = max(report.threads, threads)
    report.streamed |= tiling.streams
    return TSR_OK if finished else cancelled(error)


cdef int64_t pack_view(View *packed, const View *view) noexcept nogil:
    """Dense strides in the view's own order, and their bytes. A repeated axis stays repeated."""
    cdef int64_t total = view.size
    cdef int axis, fastest
    packed[0] = view[0]
    memset(packed.strides, 0, sizeof(packed.strides))
    while True:
        fastest = -1
        for axis in range(view.rank):
            if view.strides[axis] and not packed.strides[axis] and (
                fastest < 0 or llabs(view.strides[axis]) < llabs(view.strides[fastest])
            ):
                fastest = axis
        if fastest < 0:
            return total
        packed.strides[fastest] = total
        total *= view.shape[fastest]


cdef int mover_buffer(Mover *mover, View *src, tsr_error *error) noexcept nogil:
    cdef View packed, distinct
    cdef PairedLayout layout
    cdef Tiling tiling
    cdef int axis
    cdef int64_t total = pack_view(&packed, src)
    packed.data = <char *>arena_take(&mover.arena, total, 1)
    if not packed.data:
        return out_of_memory(error)
    distinct = packed
    for axis in range(src.rank):
        if not packed.strides[axis]:
            distinct.shape[axis] = 1
    cdef StridedRow function = mover.function
    cdef tsr_strided_report report = mover.report
    pair_views(&layout, &distinct, src)
    mover.function = NULL
    mover_tile(mover, &tiling, &layout)
    cdef int status = mover_sweep(mover, &tiling, packed.data, src.data, error)
    mover.function, mover.report = function, report
    mover.report.buffered = True
    src[0] = packed
    return status


cdef int mover_move(Mover *mover, const View *dst, View *src, tsr_error *error) noexcept nogil:
    cdef PairedLayout layout
    cdef Tiling tiling
    cdef int status = views_match(dst, src, -1, error) or mover_admits(
        mover, dst, src, view_count(dst), error
    )
    if status:
        return status
    pair_views(&layout, dst, src)
    # Where each element is its own source, an update reads it before it writes it.
    cdef bint in_place = dst.data == src.data and same_strides(dst, src) and not mover.maps
    if in_place and not mover.function:
        return TSR_OK
    if not (in_place and layout.injective) and views_may_overlap(dst, src):
        status = mover_buffer(mover, src, error)
        if status:
            return status
        pair_views(&layout, dst, src)
    mover_tile(mover, &tiling, &layout)
    return mover_sweep(mover, &tiling, dst.data, src.data, error)
