# A proof from the steady state: the translation of a dry run is folded as it is made.
from libc.stdint cimport int32_t, uint64_t

from tessera._engine.choreo.witness cimport Checker
from tessera._engine.explore.folding cimport Fingerprint


cdef struct SteadyProof:
    uint64_t steps  # of the dry run
    uint64_t kept, dropped  # operations of the explorer
    int32_t shortest_period  # in those
    bint undecided  # as the machine's


# The verdict for the present trip counts. It is TSR_FAULTY only if the dry run has a fault, and
# TSR_BOUNDED says nothing of the program. A proof fills `fingerprint`, unless that is NULL.
cdef extern int choreo_prove_steady(
    Checker *c, SteadyProof *proof, Fingerprint *fingerprint
) noexcept nogil
