# Runs a machine to its end.
from tessera._engine.choreo.abi cimport tsr_choreo_event
from tessera._engine.choreo.machine cimport Machine


# Takes the `count` steps of `trace` as far as they can be taken, and then follows m.scheduler.
cdef extern int choreo_execute(
    Machine *m, const tsr_choreo_event *trace, size_t count
) noexcept nogil
