#include "kernels/sets.h"
#include "platform/x86.h"

extern const KernelSet KERNELS_PORTABLE;
extern const struct DenseKernels DENSE_AVX2;
extern const struct LinearKernels LINEAR_AVX2;
extern const struct RowKernels ROWS_AVX2;
extern const struct AttentionKernels ATTENTION_AVX2;
extern const struct LaneKernels NARROW_AVX2;
extern const struct LaneKernels WIDE_AVX2;
extern const struct ByteKernels BYTES_AVX2;
extern const struct PickKernel PICK_AVX2;
extern const struct StridedKernels STRIDED_AVX2;
extern const struct TileMatmul TILE_MATMUL_AVX2;

static int detect(void) { return x86_has(X86_AVX2); }

const KernelSet KERNELS_AVX2 = {
    .name = "avx2",
    .parent = &KERNELS_PORTABLE,
    .detect = detect,
    .dense = &DENSE_AVX2,
    .linear = &LINEAR_AVX2,
    .rows = &ROWS_AVX2,
    .attention = &ATTENTION_AVX2,
    .narrow = &NARROW_AVX2,
    .wide = &WIDE_AVX2,
    .bytes = &BYTES_AVX2,
    .pick = &PICK_AVX2,
    .strided = &STRIDED_AVX2,
    .tile_matmul = &TILE_MATMUL_AVX2,
};
