#include "kernels/sets.h"

extern const struct DenseKernels DENSE_PORTABLE;
extern const struct LinearKernels LINEAR_PORTABLE;
extern const struct RowKernels ROWS_PORTABLE;
extern const struct AttentionKernels ATTENTION_PORTABLE;
extern const struct LaneKernels NARROW_PORTABLE;
extern const struct LaneKernels WIDE_PORTABLE;
extern const struct ByteKernels BYTES_PORTABLE;
extern const struct TileMatmul TILE_MATMUL_PORTABLE;
extern const struct StridedKernels STRIDED_PORTABLE;
extern const struct TileMatmul TILE_MATMUL_REFERENCE;

const KernelSet KERNELS_REFERENCE = {
    .name = "reference",
    .strided = &STRIDED_PORTABLE,
    .tile_matmul = &TILE_MATMUL_REFERENCE,
};

const KernelSet KERNELS_PORTABLE = {
    .name = "portable",
    .parent = &KERNELS_REFERENCE,
    .dense = &DENSE_PORTABLE,
    .linear = &LINEAR_PORTABLE,
    .rows = &ROWS_PORTABLE,
    .attention = &ATTENTION_PORTABLE,
    .narrow = &NARROW_PORTABLE,
    .wide = &WIDE_PORTABLE,
    .bytes = &BYTES_PORTABLE,
    .tile_matmul = &TILE_MATMUL_PORTABLE,
};
