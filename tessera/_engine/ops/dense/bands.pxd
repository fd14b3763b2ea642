# Runs one band of a layer: stages it and calls the tiles.
from libc.stdint cimport int64_t

from tessera._engine.base.stop cimport Stop
from tessera._engine.ops.dense.layer cimport Layer


cdef struct Band:
    const char *image  # where row 0 of the source is, or would be
    int64_t low, high  # the rows of it that are there; the others are padding, or are not needed
    char *result  # likewise
    const char *right  # the packed right operand, or NULL
    int64_t row, rows  # of the result. A transposed layer's bands start at whole cells
    int64_t cell, cells  # along a row
    int64_t strip, strips  # one slice, where the layer has slices
    bint fetches  # the weights are likely out of the cache
    Stop *stop


cdef extern void dense_run_band(const Layer *layer, const Band *band, char *scratch) noexcept nogil
