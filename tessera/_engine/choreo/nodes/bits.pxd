# The nodes of integer bodies alone.
from libc.stdint cimport int64_t

from tessera._engine.base.checked cimport bit_length, magnitude
from tessera._engine.choreo.lanes cimport Lane


cdef inline int64_t whole_bit_and(Lane *lane, int64_t a, int64_t b) noexcept nogil:
    return a & b


cdef inline int64_t whole_bit_or(Lane *lane, int64_t a, int64_t b) noexcept nogil:
    return a | b


cdef inline int64_t whole_bit_xor(Lane *lane, int64_t a, int64_t b) noexcept nogil:
    return a ^ b


cdef inline int64_t whole_bit_length(Lane *lane, int64_t a) noexcept nogil:
    return bit_length(magnitude(a))
