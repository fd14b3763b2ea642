# Runs one band of a layer: stages it and calls the tiles.
from tessera._engine.ops.dense.layer cimport Band, Layer


cdef extern void dense_run_band(const Layer *layer, const Band *band, char *scratch) noexcept nogil
