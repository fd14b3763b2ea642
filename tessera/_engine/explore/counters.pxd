from libc.stdint cimport int32_t

from tessera._engine.explore.ledger cimport Proof


# Takes the run's next operation on a counter: what it learns, and what it must come after.
cdef extern void prove_counter_step(Proof *p, int32_t op) noexcept nogil
