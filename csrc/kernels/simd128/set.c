#include "kernels/sets.h"

extern const KernelSet KERNELS_PORTABLE;
extern const struct DenseKernels DENSE_SIMD128;
extern const struct LinearKernels LINEAR_SIMD128;
extern const struct RowKernels ROWS_SIMD128;
extern const struct AttentionKernels ATTENTION_SIMD128;
extern const struct LaneKernels NARROW_SIMD128;
extern const struct LaneKernels WIDE_SIMD128;
extern const struct ByteKernels BYTES_SIMD128;
extern const struct PickKernel PICK_SIMD128;
extern const struct StridedKernels STRIDED_SIMD128;
extern const struct TileMatmul TILE_MATMUL_SIMD128;

/* An engine without SIMD refuses the whole module, so there is nothing to detect. */
const KernelSet KERNELS_SIMD128 = {
    .name = "simd128",
    .parent = &KERNELS_PORTABLE,
    .dense = &DENSE_SIMD128,
    .linear = &LINEAR_SIMD128,
    .rows = &ROWS_SIMD128,
    .attention = &ATTENTION_SIMD128,
    .narrow = &NARROW_SIMD128,
    .wide = &WIDE_SIMD128,
    .bytes = &BYTES_SIMD128,
    .pick = &PICK_SIMD128,
    .strided = &STRIDED_SIMD128,
    .tile_matmul = &TILE_MATMUL_SIMD128,
};
