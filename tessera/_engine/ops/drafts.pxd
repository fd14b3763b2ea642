# A graph that is yet to be sealed, seen as the container that would hold it.
from tessera._engine.base.abi cimport tsr_draft, tsr_error
from tessera._engine.base.container cimport Container
from tessera._engine.ops.graph cimport Node


# The policy repeats what the graph's head claims, and the section of constants is empty.
cdef extern int open_draft_container(
    Container *container, const tsr_draft *draft, const char *pinned, tsr_error *error
) noexcept nogil

# Gives a constant node the draft's constant of this index.
cdef extern int take_drafted(
    const tsr_draft *draft, size_t index, Node *node, tsr_error *error
) noexcept nogil
