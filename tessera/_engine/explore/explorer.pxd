# The explorer, for a front end inside the engine. include/tessera.h defines the machine.
#
# A front end unrolls its program into operations, in any order that keeps each thread's own order
# and puts an `after` before its user: engine by engine will do. Thresholds and cells are fixed
# numbers. A choreography maps like this, where "flow:" starts a new thread whose first operation
# is after a MARK that the engine makes as it issues the transfer.
#
#   A ring with one producer and one consumer is two counters that only grow, and a cell a page:
#     reserve n     WAIT popped >= (pages this engine has pushed) + n - depth
#     push n        ADD pushed, n
#     wait n        WAIT pushed >= (pages this engine has popped) + n
#     pop n         ADD popped, n
#     compute       READ and WRITE of the pages' cells; aliased buffers share cells
#   With several engines at one end, count what is there instead: push is ADD free, -n and then
#   ADD present, n; pop is the reverse; reserve and wait are WAIT free >= n and WAIT present >= n.
#   Where several engines move one end, or one moves it and another uses it, take the pages from
#   one run and hold every run to it: EXPECT pushed (or popped) == its value in that run.
#
#   Each engine has, for each NoC, counters of transfers done: reads, departed, landed, atomics.
#     read          flow: READ the tile; WRITE the page; ADD reads, 1
#     write         flow: READ the page; ADD departed, 1. Then, in the one lasting flow of (engine,
#                   destination, NoC, channel), which keeps landings in issue order, and after
#                   that ADD: WRITE the target; ADD landed, 1. An unordered write is a single flow.
#     multicast     one departure, and a landing after it in each receiver's lasting flow; an
#                   EXPECT there can hold the landing to a counter of pages reserved
#     any barrier   WAIT its counter >= what this engine has issued towards it
#     exit          EXPECT the same, to find a transfer in flight
#     sem_set       SET
#     sem_inc       in the lasting flow, after a MARK: ADD the semaphore, by; ADD atomics, 1
#     sem_wait      WAIT value, value; sem_wait_min is WAIT value, INT64_MAX
#     sem multicast flow: LOAD the local copy; ADD departed, 1. Then in each receiver's lasting
#                   flow, after that ADD: STORE its copy, value = the LOAD's index; ADD landed, 1
#
# A tensor's tile needs a cell only if something writes it. Tag an operation with its engine and
# source operation, not its iteration, so that a fault in a loop is reported once.
from libc.stdint cimport int32_t, int64_t

from tessera._engine.base.abi cimport tsr_error
from tessera._engine.base.arena cimport Arena
from tessera._engine.explore.abi cimport tsr_exploration, tsr_explore_options, tsr_machine


cdef struct MachineDraft:  # a machine being written; zero it, then call draft_open
    tsr_machine machine  # the front end sets counters, barriers and their counts, and cell_count
    Arena *arena
    int32_t first  # the index of machine.ops[0]; a front end that folds takes the earlier ones away
    int32_t capacity
    int status  # sticks at TSR_OUT_OF_MEMORY or TSR_LIMIT_EXCEEDED; test it once, at the end


cdef extern void draft_open(MachineDraft *draft, Arena *arena, int32_t engine_count) noexcept nogil

# Appends an operation and gives its index, or -1 once `status` is set.
cdef extern int32_t draft_add(
    MachineDraft *draft, int kind, int32_t thread, int32_t after, int32_t target, int64_t value,
    int64_t extra, int64_t tag
) noexcept nogil

# tsr_explore, with the findings in `arena`. All other memory comes from that arena's allocator
# and is released before the return. `options` is whole; its `size` and `allocator` are not read.
# `reach` is NULL, or a folding's: the verdict is then a proof of the unfolded machine, or says
# nothing of it.
cdef extern int explore_machine(
    const tsr_machine *machine, const int32_t *reach, const tsr_explore_options *options,
    Arena *arena, tsr_exploration *result, tsr_error *error
) noexcept nogil


cdef inline int32_t draft_flow(MachineDraft *draft) noexcept nogil:
    """A new flow's thread."""
    draft.machine.thread_count += 1
    return draft.machine.thread_count - 1
