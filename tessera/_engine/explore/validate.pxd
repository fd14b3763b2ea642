from tessera._engine.base.abi cimport tsr_error
from tessera._engine.explore.abi cimport tsr_machine


# Refuses a machine that breaks a rule of include/tessera.h.
cdef extern int validate_machine(const tsr_machine *machine, tsr_error *error) noexcept nogil
