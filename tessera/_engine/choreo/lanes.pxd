# One arithmetic node of a generic body, over `count` lanes. `values` has LANES for each node.
from tessera._engine.choreo.machine cimport *


cdef extern int choreo_whole_lanes(
    Machine *m, const Node *node, Cell *values, Cell *out, int count
) noexcept nogil

cdef extern int choreo_real_lanes(
    Machine *m, const Node *node, Cell *values, Cell *out, int count
) noexcept nogil
