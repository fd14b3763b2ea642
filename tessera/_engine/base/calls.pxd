# What every ABI call shares: option structs that may be older or newer, budgets and cancelling.
from libc.stdint cimport int32_t, uint64_t

from tessera._engine.base.abi cimport tsr_error


cdef struct Budget:
    uint64_t limit, spent
    const volatile int32_t *cancel  # may be NULL


# Copies the caller's options, or none for NULL, over zeros. Refuses fields that we do not know.
cdef extern int read_options(
    void *ours, size_t size, const void *theirs, tsr_error *error
) noexcept nogil

cdef extern int cancelled(tsr_error *error) noexcept nogil

cdef extern int check_cancel(const volatile int32_t *cancel, tsr_error *error) noexcept nogil

# Takes `steps` from the budget: TSR_BUDGET_EXHAUSTED or TSR_CANCELLED if the work must stop.
cdef extern int spend(Budget *budget, uint64_t steps, tsr_error *error) noexcept nogil
