# The body of a generic operation. Each node comes after its arguments, and the last is the result.
from libc.stdint cimport int64_t

from derived.choreo_node cimport BodyNode


cdef struct Body:
    BodyNode *nodes
    int count, first  # `first` numbers its nodes among the program's
    bint floating, integral_only, reads_accumulator
    int64_t identity  # equal for equal bodies
