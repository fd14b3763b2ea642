# Convolutions of 3 x 3 by Winograd's minimal filtering, which csrc/kernels/dense.h derives. The
# layer's cells are 2 x 2 pixels, and a strip holds both of their rows.
from libc.stdint cimport int64_t

from tessera._engine.ops.dense.kernels cimport Spot
from tessera._engine.ops.dense.layer cimport Band, Layer, Problem


# Whether it is exact for this problem, whose form is chosen, and saves time.
cdef extern bint dense_suits_winograd(const Problem *problem) noexcept nogil

# Fills Layer.strips. False for want of memory.
cdef extern bint dense_pack_winograd(Problem *problem) noexcept nogil

# The scratch that a band's terms and spots take.
cdef extern int64_t dense_winograd_bytes(const Layer *layer) noexcept nogil

# Writes the terms of a staged band at the start of `scratch`, and returns their spots.
cdef extern const Spot *dense_spread_band(
    const Layer *layer, const Band *band, const char *staged, char *scratch
) noexcept nogil
