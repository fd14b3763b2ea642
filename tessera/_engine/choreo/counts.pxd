# The trip counts that a check goes through: all of them, but for those that a steady state proves.
from libc.stdint cimport int64_t, uint64_t

from tessera._engine.choreo.witness cimport Checker
from tessera._engine.explore.folding cimport Fingerprint


cdef enum:
    HISTORY = 384  # counts remembered, which is three times the most in a stride

cdef struct CountSample:
    int64_t value
    Fingerprint fingerprint

cdef struct Counts:
    int lead  # the trip whose value may be skipped ahead, or -1. It changes fastest
    int64_t high  # of that value
    CountSample *samples  # HISTORY in a circle, and one more for the present counts
    int64_t sampled  # in a row
    int stride  # in counts, while the greatest is checked after a skip; 0 before, -1 if it differed
    uint64_t proved, skipped  # combinations


# Chooses the lead, and takes memory from the result. A failure is left in c.status.
cdef extern void counts_open(Counts *counts, Checker *c) noexcept nogil
# Sets the first counts in c.trips. False, with a doubt, if there are none.
cdef extern bint counts_first(Counts *counts, Checker *c) noexcept nogil
# Sets every trip's greatest count.
cdef extern void counts_greatest(Checker *c) noexcept nogil
# Takes the verdict on the present counts, and sets the next. False after the last.
cdef extern bint counts_next(Counts *counts, Checker *c, bint proved) noexcept nogil


cdef inline Fingerprint *counts_fingerprint(Counts *counts) noexcept nogil:
    """Where a proof from the steady state leaves that of the present counts; NULL if unwanted."""
    return &counts.samples[<int>HISTORY].fingerprint if counts.lead >= 0 else NULL
