# What the fields of operations and nodes hold.
from libc.stdint cimport int64_t


cdef union Scalar:
    int64_t whole
    double real

cdef struct Number:
    Scalar value
    bint floating

cdef struct Term:
    int64_t factor
    int variable

cdef struct Affine:
    int64_t base
    Term *terms
    int count

cdef struct Tiles:  # rows x cols tiles, counted from a ring's front, or from its back if reserved
    Affine first
    int buffer  # -1 is the accumulator, or no operand
    int rows, cols, pitch
    bint reserved
    bint absolute  # counted from the ring's start instead, and outside its protocol
    Affine offset  # in bytes, into tile `first`
    int size  # of a range of bytes; 0 for whole tiles

cdef struct Indirect:
    Tiles index
    Affine element
    int64_t bound, per_tile, stride

cdef struct Map:
    Affine at  # without the three below
    int64_t row, col, k

cdef struct LoopCount:
    int64_t turns  # of a trip, the most that it admits
    int trip  # or -1

cdef struct Strides:  # in tiles of a tensor
    int64_t row, col

cdef struct Destination:
    Affine corners[4]  # x and y of one, then of the other
    bint one_site


cdef inline int64_t value_of(const Affine *affine, const int64_t *variables) noexcept nogil:
    cdef int64_t value = affine.base
    cdef int i
    for i in range(affine.count):
        value += affine.terms[i].factor * variables[affine.terms[i].variable]
    return value
