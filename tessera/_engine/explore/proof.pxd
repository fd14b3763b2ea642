from tessera._engine.explore.state cimport Explorer


# Makes one run and tries to show that it stands for all. Where it cannot, it aims a run at each
# doubt. True if the machine is proved.
cdef extern bint prove_by_clocks(Explorer *x) noexcept nogil

# The same for a folded machine: one pass over its own order, with no doubt to follow up.
cdef extern bint prove_folded(Explorer *x) noexcept nogil
