# Chooses cells, panels and bands from a layer's shape.
from libc.stdint cimport int32_t, int64_t

from tessera._engine.ops.dense.layer cimport Layer, Problem
from tessera._engine.ops.plan.steps cimport PlanStep


# Whether the windows and strides are small enough to stage.
cdef extern bint dense_can_lay_out(const Problem *problem) noexcept nogil

# Fills the layer's cells, `width`, `strip_count`, bands and `cost`. False for want of memory.
cdef extern bint dense_lay_out(Problem *problem, PlanStep *step) noexcept nogil

# Fills `spots` and `edge_spots`, which have room for a band's cells and for its rows.
cdef extern void dense_list_spots(const Layer *layer) noexcept nogil

# How many words a row of a GEMM cell's window has.
cdef extern int64_t dense_window_words(const Problem *problem) noexcept nogil

# Numbers those of them that these columns read, in `slots`, and sets the others to -1. Returns how
# many it numbered.
cdef extern int64_t dense_number_words(
    const Problem *problem, int64_t first, int columns, int32_t *slots
) noexcept nogil
