from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy

from tessera._engine.base.abi cimport TSR_INT8, tsr_dtype_size
from tessera._engine.base.checked cimport Range, hull, only, span


cdef Range scan_bytes(const uint8_t *data, int64_t count, uint8_t sign) noexcept nogil:
    """Most of a model's elements are bytes. Made unsigned, they vectorise on every CPU."""
    cdef uint8_t low = 255, high = 0, value
    cdef int64_t i
    for i in range(count):
        value = data[i] ^ sign
        low, high = min(low, value), max(high, value)
    return span(<int>low - sign, <int>high - sign)


cdef Range scan_range(
    const void *data, int dtype, int64_t first, int64_t count, int64_t step
) noexcept nogil:
    if count == 0:
        return only(0)
    if tsr_dtype_size(dtype) == 1 and step == 1:
        return scan_bytes(<const uint8_t *>data + first, count, 128 if dtype == TSR_INT8 else 0)
    cdef Range seen = only(load(data, dtype, first))
    cdef int64_t i
    for i in range(1, count):
        seen = hull(seen, only(load(data, dtype, first + i * step)))
    return seen


cdef void convert_elements(
    void *target, int target_dtype, const void *source, int source_dtype, int64_t count
) noexcept nogil:
    cdef int64_t i
    if target_dtype == source_dtype:
        memcpy(target, source, count * tsr_dtype_size(target_dtype))
    else:
        for i in range(count):
            store(target, target_dtype, i, load(source, source_dtype, i))
