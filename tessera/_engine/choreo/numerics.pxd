# The conversions and the transcendentals of docs/choreography.md.
from libc.stdint cimport int64_t, uint16_t, uint64_t

from tessera._engine.base.abi cimport TSR_FLOAT32, tsr_dtype_size
from tessera._engine.base.kernel_sets cimport KernelSet
from tessera._engine.choreo.operands cimport Number
from tessera._engine.choreo.program cimport is_float


cdef extern from "kernels/choreo.h" nogil:
    ctypedef struct TileMatmul:
        const char *name
        void (*multiply)(float *sums, const float *a, const float *b, int size) noexcept nogil

    const TileMatmul *tile_matmul_for(const KernelSet *kernels, int size)
    void choreo_matmul_i64(int64_t *sums, const int64_t *a, const int64_t *b, int size)
    void choreo_widen_bf16(float *target, const uint16_t *source, int64_t count)
    void choreo_narrow_bf16(uint16_t *target, const float *source, int64_t count)
    void choreo_canonical_nans(float *target, const float *source, int64_t count)


# Floats round to nearest even by way of fp32, and integers saturate.
cdef extern void choreo_convert(
    void *target, int target_dtype, const void *source, int source_dtype, int64_t count
) noexcept nogil

# The same into a page of `dtype`, which keeps its elements as held_as(dtype).
cdef extern void choreo_convert_to_page(
    void *page, int dtype, const void *source, int source_dtype, int64_t count
) noexcept nogil

# Writes `number` to `count` elements, of a page if `paged`.
cdef extern void choreo_spread(
    void *target, int dtype, bint paged, Number number, int64_t count
) noexcept nogil

cdef extern double choreo_exp(double x) noexcept nogil
cdef extern double choreo_ln(double x) noexcept nogil


cdef inline int held_as(int dtype) noexcept nogil:
    return <int>TSR_FLOAT32 if is_float(dtype) else dtype


cdef inline size_t held_size(int dtype) noexcept nogil:
    return tsr_dtype_size(held_as(dtype))


cdef inline uint64_t mix(uint64_t value) noexcept nogil:
    """SplitMix64's output for the state `value`."""
    value += 0x9E3779B97F4A7C15ULL
    value = (value ^ (value >> 30)) * 0xBF58476D1CE4E5B9ULL
    value = (value ^ (value >> 27)) * 0x94D049BB133111EBULL
    return value ^ (value >> 31)
