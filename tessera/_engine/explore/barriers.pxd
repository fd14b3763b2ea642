from libc.stdint cimport int32_t

from tessera._engine.explore.ledger cimport ClockProof


# Takes the run's next operation on a barrier: what it learns, and what it must come after.
cdef extern void prove_barrier_step(ClockProof *p, int32_t op) noexcept nogil

# Checks the phases that the run left open.
cdef extern void prove_open_phases(ClockProof *p) noexcept nogil
