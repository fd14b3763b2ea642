# What is wrong when a run stops.
from tessera._engine.choreo.machine cimport Machine


# For a run in which no engine can step and no message is on its way.
cdef extern int choreo_check_end(Machine *m) noexcept nogil
# Copies the high-water marks and ranges into the result.
cdef extern void choreo_close_trace(Machine *m) noexcept nogil
