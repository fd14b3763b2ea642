# What the folds share with their fast paths.
from libc.stdint cimport int64_t

from tessera._engine.base.checked cimport Range
from tessera._engine.ops.graph cimport Graph, Node


# SPANS-1: the first and the last row of a span of a reduce_spans; none if low > high.
cdef extern Range rows_of_span(
    const Graph *g, const Node *node, void **data, int64_t index
) noexcept nogil
