# A result and the memory that it owns.
from tessera._engine.base.abi cimport tsr_allocator, tsr_error
from tessera._engine.base.arena cimport Arena
from tessera._engine.choreo.abi cimport tsr_choreo_result
from tessera._engine.choreo.machine cimport SignalLog
from tessera._engine.choreo.program cimport Program


cdef struct OwnedResult:
    tsr_choreo_result shown
    Arena arena
    SignalLog signals
    bint exhaustive


# A NULL allocator means the program's.
cdef extern int choreo_open_result(
    OwnedResult **result, const Program *program, const tsr_allocator *allocator, tsr_error *error
) noexcept nogil
