from tessera._engine.explore.state cimport Explorer


# Makes one run and tries to show that it stands for all. Where it cannot, it aims a run at each
# doubt. True if the machine is proved.
cdef extern bint prove_by_clocks(Explorer *x) noexcept nogil
