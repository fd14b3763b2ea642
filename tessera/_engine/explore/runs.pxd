# Single runs. Each starts afresh, and gives ready operations their turns first come, first served.
from libc.stdint cimport int32_t

from tessera._engine.explore.state cimport Explorer


cdef extern void run_freely(Explorer *x) noexcept nogil

# Follows `trace`, reports the races that are open at its end, and runs on for as long as it can.
cdef extern void run_from_trace(Explorer *x, const int32_t *trace, int32_t length) noexcept nogil

# Tries to confirm that `second` can overtake `first`: holds `first` back until nothing else can
# happen. If the two are accesses it holds both, and looks for their race.
cdef extern void run_against(Explorer *x, int32_t first, int32_t second) noexcept nogil

# Runs the operations in array order, as far as that is a run.
cdef extern void run_in_order(Explorer *x) noexcept nogil
