# The sections of a graph's file that are not the graph.
from tessera._engine.base.abi cimport tsr_error
from tessera._engine.base.container cimport Container
from tessera._engine.ops.model cimport Model


# For a model whose graph is decoded. With `borrow` they stay where they are, and are not copied.
cdef extern int read_attachments(
    Model *model, const Container *container, bint borrow, tsr_error *error
) noexcept nogil
