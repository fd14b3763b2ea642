# Integer elements in memory, aligned to their size. The loaders refuse every type but bool, the
# integers of up to 32 bits, and int64, which is therefore the last branch here.
from libc.stdint cimport (
    INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN, UINT32_MAX, int8_t, int16_t, int32_t, int64_t,
    uint8_t, uint16_t, uint32_t,
)

from tessera._engine.base.abi cimport (
    TSR_BOOL, TSR_INT8, TSR_INT16, TSR_INT32, TSR_UINT8, TSR_UINT16, TSR_UINT32,
)
from tessera._engine.base.checked cimport Range, span


cdef enum:
    BYTE_LANES = 64  # a loop of this fixed length is one that compilers vectorise at -O2


cdef inline int64_t load(const void *data, int dtype, int64_t index) noexcept nogil:
    if dtype == TSR_INT8:
        return (<const int8_t *>data)[index]
    if dtype == TSR_UINT8 or dtype == TSR_BOOL:
        return (<const uint8_t *>data)[index]
    if dtype == TSR_INT16:
        return (<const int16_t *>data)[index]
    if dtype == TSR_UINT16:
        return (<const uint16_t *>data)[index]
    if dtype == TSR_INT32:
        return (<const int32_t *>data)[index]
    if dtype == TSR_UINT32:
        return (<const uint32_t *>data)[index]
    return (<const int64_t *>data)[index]


cdef inline void store(void *data, int dtype, int64_t index, int64_t value) noexcept nogil:
    """Needs a value that the type holds."""
    if dtype in (TSR_BOOL, TSR_INT8, TSR_UINT8):
        (<uint8_t *>data)[index] = <uint8_t>value
    elif dtype in (TSR_INT16, TSR_UINT16):
        (<uint16_t *>data)[index] = <uint16_t>value
    elif dtype in (TSR_INT32, TSR_UINT32):
        (<uint32_t *>data)[index] = <uint32_t>value
    else:
        (<int64_t *>data)[index] = value


cdef inline Range dtype_range(int dtype) noexcept nogil:
    if dtype == TSR_BOOL:
        return span(0, 1)
    if dtype == TSR_INT8:
        return span(-128, 127)
    if dtype == TSR_UINT8:
        return span(0, 255)
    if dtype == TSR_INT16:
        return span(-32768, 32767)
    if dtype == TSR_UINT16:
        return span(0, 65535)
    if dtype == TSR_INT32:
        return span(INT32_MIN, INT32_MAX)
    if dtype == TSR_UINT32:
        return span(0, UINT32_MAX)
    return span(INT64_MIN, INT64_MAX)


# The least and greatest of `count` elements, `step` apart from `first` on. [0, 0] for none.
cdef extern Range scan_range(
    const void *data, int dtype, int64_t first, int64_t count, int64_t step
) noexcept nogil

# The same for each column of a matrix that has at least one row.
cdef extern void scan_columns(
    const void *data, int dtype, int64_t rows, int64_t columns, Range *ranges
) noexcept nogil

# Copies `count` elements, each of which the target's type holds.
cdef extern void convert_elements(
    void *target, int target_dtype, const void *source, int source_dtype, int64_t count
) noexcept nogil
