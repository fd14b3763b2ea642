# From a container's sections to a validated graph.
from tessera._engine.base.abi cimport tsr_draft, tsr_error
from tessera._engine.base.arena cimport Arena
from tessera._engine.base.container cimport Container
from tessera._engine.ops.graph cimport Graph, Node


cdef enum:
    GRAPH_SECTIONS = 3  # graph, names and constants; any others are attachments


# With `borrow`, the graph may point into the container's bytes; otherwise it owns copies.
# The constants are those of `draft`, unless that is NULL.
cdef extern int decode_graph(
    Graph *graph, const Container *container, const tsr_draft *draft, bint borrow, Arena *arena,
    tsr_error *error,
) noexcept nogil

# Starts the message in `error` with the node's operator and name, and returns `status`.
cdef extern int blame(const Node *node, int status, tsr_error *error) noexcept nogil
