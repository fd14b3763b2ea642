from libc.stdint cimport int32_t

from tessera._engine.explore.ledger cimport ClockProof


# Takes the run's next operation on a counter: what it learns, and what it must come after.
cdef extern void prove_counter_step(ClockProof *p, int32_t op) noexcept nogil
