# A graph that is yet to be sealed, seen as the container that would hold it.
from tessera._engine.base.abi cimport tsr_draft, tsr_error
from tessera._engine.base.container cimport Container


# The policy repeats what the graph's head claims, and the section of constants is empty.
cdef extern int open_draft_container(
    Container *container, const tsr_draft *draft, const char *pinned, tsr_error *error
) noexcept nogil
