# What the proof by clocks keeps about each counter and barrier while it goes through a run.
from libc.stdint cimport int32_t, int64_t

from tessera._engine.explore.clocks cimport Clocks
from tessera._engine.explore.state cimport Explorer


cdef enum:
    RAISES = 0  # these two also index `tangled` and `spoilable`
    LOWERS = 1
    READERS = 2
    LIST_COUNT = 3

cdef enum:
    ARRIVALS = RAISES
    MAX_DOUBTS = 256

cdef struct Entry:
    int64_t total  # of the changes up to this one, in magnitude
    int32_t op

cdef struct Ledger:
    Entry *lists[LIST_COUNT]  # in the order of the run
    int32_t counts[LIST_COUNT]
    bint tangled[2]  # the raises, or the lowers, are not one chain
    bint spoilable[2]  # a raise, or a lower, could spoil one of the readers
    int32_t last_set
    int latest  # RAISES or LOWERS: the list of the last update
    int32_t phase_start, last_phase_start, phase_readers  # where in the lists phases begin

cdef struct Record:  # of an operation on a sync
    int32_t known[LIST_COUNT]  # how many from the start of each list are before it
    int32_t mate  # the one before it in its thread on the same sync
    int32_t claims  # a wait's list of the updates that it needs
    bint by_vote  # a wait took what all sufficient sets of updates agree on

cdef struct Doubt:  # `first` came first in the run, and nothing shows that it must
    int32_t first, second

cdef struct ClockProof:
    Explorer *x
    Clocks clocks
    Ledger *ledgers
    Record *records
    int64_t *weights  # scratch, zero between uses: one for each thread
    int32_t **caps  # the most that each wait may learn, where a pass has found a limit
    bint weakened  # a cap fell, so this pass proves nothing
    int32_t doubt_count
    Doubt doubts[MAX_DOUBTS]


# Makes the lists for the run in `x.order`.
cdef extern int ledgers_open(ClockProof *p) noexcept nogil

# Brings an operation's `known` up to date with its clock.
cdef extern void ledger_catch_up(ClockProof *p, int32_t op) noexcept nogil
cdef extern void ledger_append(ClockProof *p, int32_t op, int which, int64_t size) noexcept nogil

cdef extern void proof_doubt(ClockProof *p, int32_t first, int32_t second) noexcept nogil

# Doubts the order unless the first `count` of a list are all before `op`.
cdef extern void ledger_require(ClockProof *p, int32_t op, int which, int32_t count) noexcept nogil


cdef inline Ledger *ledger_of(ClockProof *p, int32_t op) noexcept nogil:
    return &p.ledgers[p.x.nodes[op].sync]


cdef inline int64_t total_of(const Ledger *ledger, int which, int32_t count) noexcept nogil:
    return ledger.lists[which][count - 1].total if count else 0
