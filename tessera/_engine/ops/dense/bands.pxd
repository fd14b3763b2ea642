# Runs a layer: cuts it into bands, shares them out, stages each and calls the tiles.
from tessera._engine.ops.plan.steps cimport Frame


# `context` is a Layer.
cdef extern void dense_run(const void *context, const Frame *frame) noexcept nogil
