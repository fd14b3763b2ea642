# Finds the periods at the end of a folding's batches, and drops those that are not needed.
from tessera._engine.explore.batches cimport Folding


cdef enum:
    BUCKETS = 16384


# To be called after each new batch.
cdef extern void drop_period(Folding *f) noexcept nogil
