# The certificate of docs/certificate.md.
from libc.stdint cimport uint64_t

from tessera._engine.base.abi cimport tsr_error
from tessera._engine.base.arena cimport Arena
from tessera._engine.base.calls cimport Budget
from tessera._engine.ops.graph cimport Graph


# Derives every range, open type, port description, the profile and the workspace of a validated
# graph, and holds them to what the file claims.
cdef extern int certify(
    Graph *graph, uint64_t max_workspace, Budget *budget, Arena *arena, tsr_error *error
) noexcept nogil
