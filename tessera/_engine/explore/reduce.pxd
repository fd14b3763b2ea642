# Which steps a search must try from a state: a persistent set.
#
# Some enabled operations are frozen, and all else is run under rules that allow more than the real
# ones. If that reaches nothing that depends on a frozen operation, then every real run from here
# can be reordered to begin with one of them, and keeps its fault.
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from tessera._engine.explore.state cimport Explorer


cdef struct Visit:  # of an operation; valid while `round` is the reducer's
    uint64_t round
    int32_t root  # the enabled operation from which it was reached
    int32_t link
    uint8_t missing

cdef struct Reach:  # what a sync may come to hold; valid while `round` is the reducer's
    uint64_t round
    int64_t own, own_up, own_down  # under the updates of its only waiter, which are in order
    int64_t up, down  # the others' additions; of a barrier, arrivals and bytes landed
    int64_t least_set, most_set
    int32_t parked

cdef struct Habits:  # of a sync, over the whole machine
    int32_t waiter  # the only thread that waits on it, or NONE
    bint monotone  # a counter that only grows, and is only awaited from below
    bint even  # a barrier whose arrivals commute: equal, dividing the count, and with no bytes
    bint is_set

cdef struct Reducer:
    Explorer *x
    Visit *visits
    Reach *reaches
    Habits *habits
    int32_t *frozen
    int32_t *chosen
    int32_t frozen_count, chosen_count, top
    uint64_t round


cdef extern int reducer_open(Reducer *r, Explorer *x) noexcept nogil

# Fills `chosen`. It is empty only if nothing is enabled. Without `reduced` it is all that is.
cdef extern void reducer_choose(Reducer *r, bint reduced) noexcept nogil
