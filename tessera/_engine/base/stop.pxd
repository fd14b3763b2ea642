# A cancel flag for work that is left half done. The caller may clear its flag again, so whoever
# sees it set says so to all the others.
from libc.stdint cimport int32_t


cdef extern from * nogil:
    int32_t read_flag "__atomic_load_n"(const volatile int32_t *flag, int order)
    void write_flag "__atomic_store_n"(int32_t *flag, int32_t value, int order)
    int UNORDERED "__ATOMIC_RELAXED"

cdef struct Stop:
    const volatile int32_t *cancel  # may be NULL
    int32_t seen


cdef inline bint must_stop(Stop *stop) noexcept nogil:
    """Any thread may ask. Once true, it stays so."""
    if stop.cancel and read_flag(stop.cancel, UNORDERED):
        write_flag(&stop.seen, True, UNORDERED)
    return read_flag(&stop.seen, UNORDERED)
