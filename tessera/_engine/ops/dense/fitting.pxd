# A layer is planned for its greatest shapes. Its panels and bands serve any smaller ones.
from tessera._engine.ops.dense.layer cimport Layer
from tessera._engine.ops.plan.steps cimport Frame


# Gives a copy of an open layer the sizes of this run.
cdef extern void dense_fit(Layer *layer, const Frame *frame) noexcept nogil
