from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memmove

from derived.roundings cimport ROUND_HALF_EVEN
from tessera._engine.base.abi cimport (
    TSR_BFLOAT16, TSR_FLOAT16, TSR_FLOAT32, TSR_INT64, tsr_dtype_size,
)
from tessera._engine.base.checked cimport Range, clamp
from tessera._engine.base.elements cimport dtype_range, load, store
from tessera._engine.base.reals cimport INFINITY, NAN, fabs, floor, rounded_product
from tessera._engine.base.rounding cimport round_once
from tessera._engine.choreo.operands cimport Number, Scalar
from tessera._engine.choreo.program cimport is_float


cdef enum:
    CHUNK = 256

cdef union Single:
    float real
    uint32_t bits

cdef const double LN2_HIGH = 0.6931471803691238  # 32 bits of ln 2, so that k times it is exact
cdef const double LN2_LOW = 1.9082149292705877e-10


cdef uint32_t widen_fp16(uint32_t half) noexcept nogil:
    cdef uint32_t sign = (half & 0x8000) << 16, rest = half & 0x7FFF
    cdef Single small
    if rest >= 0x7C00:
        return sign | 0x7F800000 | (rest & 0x3FF) << 13
    if rest >= 0x400:
        return sign | (rest + (112 << 10)) << 13
    small.real = <float>(rest / 16777216.0)
    return sign | small.bits


cdef uint16_t narrow_fp16(uint32_t bits) noexcept nogil:
    cdef uint32_t sign = (bits >> 16) & 0x8000, rest = bits & 0x7FFFFFFF, exponent = rest >> 23
    if rest > 0x7F800000:
        return sign | 0x7C00 | ((rest >> 13) & 0x3FF or 0x200)
    if exponent > 112:
        return sign | min(round_once(rest - (112 << 23), 13, ROUND_HALF_EVEN), 0x7C00)
    if exponent < 101:
        return sign
    return sign | round_once((rest & 0x7FFFFF) | 0x800000, 126 - exponent, ROUND_HALF_EVEN)


cdef int64_t nearest_whole(double value) noexcept nogil:
    """Ties to even; saturates; NaN is 0."""
    if not fabs(value) < 9223372036854775808.0:
        if value != value:
            return 0
        return <int64_t>INT64_MAX if value > 0 else <int64_t>INT64_MIN
    cdef int64_t whole = <int64_t>floor(value)
    cdef double above = value - floor(value)
    if above == 0.5:
        return whole + (whole & 1)
    return whole + 1 if above > 0.5 else whole


cdef void to_floats(float *target, const void *source, int dtype, int64_t count) noexcept nogil:
    cdef Single single
    cdef int64_t i
    if dtype == TSR_FLOAT32:
        memmove(target, source, count * sizeof(float))
    elif dtype == TSR_BFLOAT16:
        choreo_widen_bf16(target, <const uint16_t *>source, count)
    elif dtype == TSR_FLOAT16:
        for i in range(count):
            single.bits = widen_fp16((<const uint16_t *>source)[i])
            memcpy(target + i, &single, sizeof(float))
    else:
        for i in range(count):
            target[i] = <float>load(source, dtype, i)


cdef void from_floats(void *target, int dtype, const float *source, int64_t count) noexcept nogil:
    cdef Range limits = dtype_range(dtype)
    cdef uint32_t bits = 0
    cdef int64_t i
    if dtype == TSR_FLOAT32:
        memmove(target, source, count * sizeof(float))
    elif dtype == TSR_BFLOAT16:
        choreo_narrow_bf16(<uint16_t *>target, source, count)
    elif dtype == TSR_FLOAT16:
        for i in range(count):
            memcpy(&bits, source + i, sizeof(float))
            (<uint16_t *>target)[i] = narrow_fp16(bits)
    else:
        for i in range(count):
            store(target, dtype, i, clamp(nearest_whole(source[i]), limits.low, limits.high))


cdef void choreo_convert(
    void *target, int target_dtype, const void *source, int source_dtype, int64_t count
) noexcept nogil:
    cdef float floats[CHUNK]
    cdef Range limits
    cdef int64_t i = 0
    if target_dtype == TSR_FLOAT32:
        to_floats(<float *>target, source, source_dtype, count)
    elif source_dtype == TSR_FLOAT32:
        from_floats(target, target_dtype, <const float *>source, count)
    elif target_dtype == source_dtype:
        memmove(target, source, count * tsr_dtype_size(target_dtype))
    elif is_float(target_dtype) or is_float(source_dtype):
        while i < count:
            to_floats(floats, <const char *>source + i * tsr_dtype_size(source_dtype), source_dtype,
                      min(count - i, <int64_t>CHUNK))
            from_floats(<char *>target + i * tsr_dtype_size(target_dtype), target_dtype, floats,
                        min(count - i, <int64_t>CHUNK))
            i += CHUNK
    else:
        limits = dtype_range(target_dtype)
        for i in range(count):
            store(target, target_dtype, i,
                  clamp(load(source, source_dtype, i), limits.low, limits.high))


cdef void choreo_convert_to_page(
    void *page, int dtype, const void *source, int source_dtype, int64_t count
) noexcept nogil:
    cdef uint16_t narrow[CHUNK]
    cdef float *floats = <float *>page
    choreo_convert(page, held_as(dtype), source, source_dtype, count)
    if dtype == held_as(dtype) or dtype == source_dtype:
        return
    while count > 0:
        from_floats(narrow, dtype, floats, min(count, <int64_t>CHUNK))
        to_floats(floats, narrow, dtype, min(count, <int64_t>CHUNK))
        floats += CHUNK
        count -= CHUNK


cdef void choreo_spread(
    void *target, int dtype, bint paged, Number number, int64_t count
) noexcept nogil:
    cdef float real = <float>number.value.real if number.floating else 0
    cdef const void *source = <void *>&real if number.floating else <void *>&number.value.whole
    cdef int source_dtype = TSR_FLOAT32 if number.floating else TSR_INT64
    cdef int64_t size = held_size(dtype) if paged else tsr_dtype_size(dtype), done = 1
    if count == 0:
        return
    choreo_canonical_nans(&real, &real, 1)
    if paged:
        choreo_convert_to_page(target, dtype, source, source_dtype, 1)
    else:
        choreo_convert(target, dtype, source, source_dtype, 1)
    while done < count:
        memcpy(<char *>target + done * size, target, min(done, count - done) * size)
        done *= 2


cdef inline double power_of_two(int64_t exponent) noexcept nogil:
    cdef Scalar cell
    cell.whole = (exponent + 1023) << 52
    return cell.real


cdef double choreo_exp(double x) noexcept nogil:
    """EXP: 2^k times the Taylor series of the remainder, to the 13th power."""
    if x != x:
        return x
    if not -746 < x < 710:
        return INFINITY if x > 0 else 0
    cdef double k = floor(rounded_product(x, 1.4426950408889634) + 0.5)
    cdef double rest = (x - rounded_product(k, LN2_HIGH)) - rounded_product(k, LN2_LOW), total = 1
    cdef int n
    for n in range(13, 0, -1):
        total = 1 + rounded_product(total, rest / n)
    total *= power_of_two(<int64_t>k >> 1)
    return rounded_product(total, power_of_two(<int64_t>k - (<int64_t>k >> 1)))


cdef double choreo_ln(double x) noexcept nogil:
    """LN: k ln 2 plus the series of 2 atanh((m - 1) / (m + 1)), for x = m 2^k and m near 1."""
    if x <= 0:
        return -INFINITY if x == 0 else NAN
    if x != x or x == INFINITY:
        return x
    cdef int64_t k = -54 if x < power_of_two(-1022) else 0
    cdef Scalar m
    m.real = x * power_of_two(-k)
    k += (m.whole >> 52) - 1023
    m.whole = <int64_t>((<uint64_t>m.whole & 0xFFFFFFFFFFFFFULL) | 0x3FF0000000000000ULL)
    if m.real > 1.4142135623730951:
        m.real, k = rounded_product(m.real, 0.5), k + 1
    cdef double s = (m.real - 1) / (m.real + 1), total = 0
    cdef int n
    for n in range(23, 0, -2):
        total = 1.0 / n + rounded_product(total, s * s)
    return rounded_product(k, LN2_HIGH) + (
        rounded_product(2 * s, total) + rounded_product(k, LN2_LOW)
    )
