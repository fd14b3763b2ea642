from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy, memset

from tessera._engine.base.abi cimport (
    TSR_BUDGET_EXHAUSTED, TSR_CANCELLED, TSR_INVALID_ARGUMENT, TSR_OK, tsr_error,
)
from tessera._engine.base.status cimport fail


cdef extern from * nogil:
    int32_t atomic_load "__atomic_load_n"(const volatile int32_t *value, int order)
    int RELAXED "__ATOMIC_RELAXED"

cdef enum:
    MAX_OPTION_BYTES = 4096


cdef int read_options(void *ours, size_t size, const void *theirs, tsr_error *error) noexcept nogil:
    memset(ours, 0, size)
    if not theirs:
        return TSR_OK
    cdef size_t given = (<const size_t *>theirs)[0], at
    if given < sizeof(size_t) or given > MAX_OPTION_BYTES:
        return fail(error, TSR_INVALID_ARGUMENT,
                    "the options give their size as %zu; set it to sizeof the struct", given)
    for at in range(size, given):
        if (<const char *>theirs)[at]:
            return fail(error, TSR_INVALID_ARGUMENT,
                        "the options set a field that this version of Tessera does not have")
    memcpy(ours, theirs, min(size, given))
    return TSR_OK


cdef int cancelled(tsr_error *error) noexcept nogil:
    return fail(error, TSR_CANCELLED, "the caller set the cancel flag")


cdef int check_cancel(const volatile int32_t *cancel, tsr_error *error) noexcept nogil:
    if cancel and atomic_load(cancel, RELAXED):
        return cancelled(error)
    return TSR_OK


cdef int spend(Budget *budget, uint64_t steps, tsr_error *error) noexcept nogil:
    if steps > budget.limit - budget.spent:
        return fail(error, TSR_BUDGET_EXHAUSTED,
                    "the work is past the budget of %ju steps; pass a larger one", budget.limit)
    budget.spent += steps
    return check_cancel(budget.cancel, error)
