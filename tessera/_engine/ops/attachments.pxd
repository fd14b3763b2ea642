# The sections of a graph's file that are not the graph.
from tessera._engine.base.abi cimport tsr_attachment, tsr_error
from tessera._engine.base.arena cimport Arena
from tessera._engine.base.container cimport Container


cdef struct Attachments:
    tsr_attachment *items
    size_t count


# For a container whose graph has decoded, in this version of the operator set. With `borrow` they
# stay where they are, and are not copied.
cdef extern int read_attachments(
    Attachments *found, const Container *container, int version, bint borrow, Arena *arena,
    tsr_error *error,
) noexcept nogil
