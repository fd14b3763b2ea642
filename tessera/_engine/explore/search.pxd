from tessera._engine.explore.state cimport Explorer


# Goes through the interleavings depth first, up to the first finding. True if there is none.
cdef extern bint prove_by_search(Explorer *x, bint reduced) noexcept nogil
