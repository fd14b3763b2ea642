from libc.stdint cimport (
    INT16_MAX, INT16_MIN, INT32_MAX, INT32_MIN, UINT32_MAX, int64_t, uint32_t, uint64_t,
)

from tessera._engine.base.abi cimport tsr_dtype_size
from tessera._engine.base.checked cimport Range, hull, only, range_sub, span, within
from tessera._engine.base.elements cimport dtype_range
from tessera._engine.ops.dense.kernels cimport (
    DEPTHWISE, FORM_BYTES, FORM_COUNT, FORM_THIN, FORM_WIDE, GEMM, Staging, staged_size, tiles_of,
)
from tessera._engine.ops.dense.layer cimport Layer, Problem
from tessera._engine.ops.dense.packing cimport MAX_BYTE_WEIGHT
from tessera._engine.ops.graph cimport channel_range


cdef enum:
    FEW_PIXELS = 8  # up to here, reading the weights takes longer than multiplying by them


cdef uint64_t width_of(Range values) noexcept nogil:
    return <uint64_t>values.high - <uint64_t>values.low


cdef Range staged_range(const Layer *layer, int form) noexcept nogil:
    if form == FORM_BYTES:
        return span(layer.kernels.byte_low, layer.kernels.byte_low + 255)
    return span(INT32_MIN, INT32_MAX) if form == FORM_WIDE else span(INT16_MIN, INT16_MAX)


cdef Range weight_range(const Layer *layer, int form) noexcept nogil:
    if form == FORM_BYTES:
        return span(-MAX_BYTE_WEIGHT, MAX_BYTE_WEIGHT)
    return span(-128, 127) if form == FORM_THIN else staged_range(layer, form)


cdef bint fits_less(Range values, int64_t center, Range room) noexcept nogil:
    cdef bint overflow = False
    return within(range_sub(values, only(center), &overflow), room) and not overflow


cdef bint sums_fit_32_bits(const Problem *problem) noexcept nogil:
    cdef int64_t channel
    for channel in range(problem.layer.outputs):
        if width_of(channel_range(problem.sums, channel)) > UINT32_MAX:
            return False
    return True


cdef bint choose_center(const Problem *problem, int form, int64_t *center) noexcept nogil:
    """Any center is right, since the sum of a column's weights corrects for it, if it is known."""
    cdef Range values = problem.source.range, room = staged_range(problem.layer, form)
    if problem.padded:
        values = hull(values, only(problem.blank))
    center[0] = problem.x_zero if problem.computed else 0
    if not problem.computed and not within(values, room):
        center[0] = <uint64_t>values.low - <uint64_t>room.low
    return fits_less(values, center[0], room)


cdef bint try_form(Problem *problem, int family, int form) noexcept nogil:
    cdef Layer *layer = problem.layer
    cdef int64_t center = 0
    if (tiles_of(layer.kernels, family, form).run == NULL
            or not choose_center(problem, form, &center)
            or not fits_less(problem.weights.range, problem.w_zero, weight_range(layer, form))
            or form != FORM_WIDE and not sums_fit_32_bits(problem)):
        return False
    if family == DEPTHWISE and layer.source.size > staged_size(form):
        return False
    if problem.computed and (
        form in (FORM_BYTES, FORM_THIN) or layer.right.size > staged_size(form)
    ):
        return False
    layer.family = family
    layer.source.staging = Staging(form, problem.source.dtype, center)
    layer.right.staging = Staging(form, problem.weights.dtype, problem.w_zero)
    cdef uint32_t blank = <uint64_t>problem.blank - <uint64_t>center
    if form == FORM_BYTES:
        layer.blank_word = (blank & 0xff) * 0x01010101u
    else:
        layer.blank_word = blank if form == FORM_WIDE else (blank & 0xffff) * 0x00010001u
    return True


cdef bint is_depthwise(const Problem *problem) noexcept nogil:
    cdef const Layer *layer = problem.layer
    return (
        problem.groups == layer.channels == layer.outputs and problem.groups > 1
        and not layer.y.transposed and not layer.x.transposed
        and (not problem.padded or within(only(problem.blank), dtype_range(problem.source.dtype)))
    )


cdef const char *dense_choose_form(Problem *problem) noexcept nogil:
    cdef Layer *layer = problem.layer
    cdef int form
    layer.source.size = tsr_dtype_size(problem.source.dtype)
    layer.right.size = tsr_dtype_size(problem.weights.dtype)
    if is_depthwise(problem):
        for form in range(FORM_COUNT):
            if try_form(problem, DEPTHWISE, form):
                return NULL
    if problem.sums.count // layer.outputs <= FEW_PIXELS and try_form(problem, GEMM, FORM_THIN):
        return NULL
    for form in range(FORM_COUNT):
        if try_form(problem, GEMM, form):
            return NULL
    if problem.computed and layer.right.size > 4:
        return "the right operand is stored in 64 bits"
    if fits_less(problem.weights.range, problem.w_zero, weight_range(layer, FORM_WIDE)):
        return "the activations can pass 32 bits"
    return "a weight, less its zero point, can pass 32 bits"
