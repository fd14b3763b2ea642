# The dry runs of a check, and its findings with their traces.
from libc.stdint cimport int32_t, int64_t, uint64_t

from tessera._engine.base.abi cimport tsr_error
from tessera._engine.base.calls cimport Budget
from tessera._engine.base.status cimport Text
from tessera._engine.choreo.abi cimport (
    tsr_choreo_check_options, tsr_choreo_event, tsr_choreo_finding,
)
from tessera._engine.choreo.machine cimport Machine
from tessera._engine.choreo.program cimport Program
from tessera._engine.choreo.run cimport OwnedResult
from tessera._engine.choreo.translate cimport Translation
from tessera._engine.explore.abi cimport tsr_exploration, tsr_machine


cdef enum:
    MAX_FINDINGS = 16  # that end the check
    MAX_TOLERATED = 256  # that it goes on past

cdef enum:
    BUDGET_LIMIT, MEMORY_LIMIT, SIZE_LIMIT

cdef struct Checker:
    const Program *program
    OwnedResult *result
    tsr_choreo_check_options options
    Budget budget
    int64_t *trips  # the value behind each
    int *depths  # by buffer
    size_t fatal  # findings that end the check; they come before those that it has gone past
    bint tolerating  # the fault that is being recorded is one to go past
    bint unlisted  # it has gone past a fault that there was no room for
    int status  # of a failure that ends the check, with `error`
    tsr_error error
    const char *doubt  # why the check is only bounded, or NULL
    const char *doubted  # the source that it is about, or NULL
    Text limit  # what `doubt` points at once the check has met one

cdef struct Trial:  # one dry run, with memory of its own
    Checker *checker
    OwnedResult *result
    Machine m
    tsr_choreo_finding fault

cdef struct Steps:
    tsr_choreo_event *events
    size_t count


# Starts a trial, which must be closed whatever this gives. It logs up to `events` steps, and goes
# on past the faults that the check has gone past before.
cdef extern int choreo_open_trial(
    Checker *c, Trial *trial, int scheduler, uint64_t seed, uint64_t events
) noexcept nogil
# Gives `status` if it is a fault. A spent budget or memory becomes c.doubt, and all else c.status.
cdef extern int choreo_close_trial(Checker *c, Trial *trial, int status) noexcept nogil
# Makes the limit, with its size, the check's doubt.
cdef extern void choreo_meet_limit(Checker *c, int limit) noexcept nogil
# explore_machine, within what the trial has left of the budget and the memory.
cdef extern int choreo_explore(
    Checker *c, Trial *trial, const tsr_machine *machine, const int32_t *reach, int max_findings,
    tsr_exploration *found
) noexcept nogil

# Adds the faults of the plain dry run to the findings. True if it went on past them all.
cdef extern bint choreo_report_run(Checker *c) noexcept nogil
cdef extern void choreo_report_found(
    Checker *c, Translation *translation, const tsr_exploration *found
) noexcept nogil
