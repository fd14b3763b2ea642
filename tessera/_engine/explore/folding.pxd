# A machine that is folded as it is written, so that its size does not grow with its loops.
#
# A front end hands over its operations a *batch* at a time, in the order of a valid run. They are
# kept in a relative form, in which the turns of a steady loop are equal. Whenever the batches end
# with COPIES + 1 equal *periods*, one is dropped. docs/steady-state.md shows why a proof of what is
# left is a proof of the whole.
from libc.stdint cimport int32_t, uint8_t, uint64_t

from tessera._engine.base.abi cimport tsr_allocator
from tessera._engine.explore.abi cimport tsr_machine, tsr_op
from tessera._engine.explore.batches cimport Folding


cdef enum:
    MAX_STRETCHES = 256

cdef struct Fingerprint:  # of a folded machine
    uint8_t digest[32]  # of its operations, and of where their weights change
    uint64_t weights[MAX_STRETCHES]
    int count  # of those; 0 if there are too many, or the digest was cancelled


# `shape` gives the engines, the cells and the counters. Close the folding whatever happens.
cdef extern void folding_open(
    Folding *f, const tsr_machine *shape, int32_t least_period, const tsr_allocator *allocator,
    uint64_t max_memory
) noexcept nogil
cdef extern void folding_close(Folding *f) noexcept nogil

# Takes the next operations, and may change them. Their `after` counts real operations, and
# `threads` is how many real threads there are with them.
cdef extern void folding_add(Folding *f, tsr_op *ops, int32_t count, int32_t threads) noexcept nogil

# Gives the folded operations their absolute form, which ends the folding.
cdef extern void folding_finish(Folding *f, tsr_machine *machine) noexcept nogil

# Of a finished folding.
cdef extern void folding_fingerprint(
    Folding *f, const volatile int32_t *cancel, Fingerprint *out
) noexcept nogil

# Whether `later` is `earlier` with nothing changed but more of some periods.
cdef extern bint only_repeats_more(
    const Fingerprint *earlier, const Fingerprint *later
) noexcept nogil
