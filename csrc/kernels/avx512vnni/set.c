#include "kernels/sets.h"
#include "platform/x86.h"

extern const KernelSet KERNELS_AVX2;
extern const struct DenseKernels DENSE_AVX512VNNI;
extern const struct LinearKernels LINEAR_AVX512VNNI;
extern const struct RowKernels ROWS_AVX512VNNI;
extern const struct AttentionKernels ATTENTION_AVX512VNNI;
extern const struct LaneKernels NARROW_AVX512VNNI;
extern const struct LaneKernels WIDE_AVX512VNNI;
extern const struct ByteKernels BYTES_AVX512VNNI;
extern const struct StridedKernels STRIDED_AVX512VNNI;
extern const struct TileMatmul TILE_MATMUL_AVX512VNNI;

static int detect(void) { return x86_has(X86_AVX512_VNNI); }

const KernelSet KERNELS_AVX512VNNI = {
    .name = "avx512vnni",
    .parent = &KERNELS_AVX2,
    .detect = detect,
    .dense = &DENSE_AVX512VNNI,
    .linear = &LINEAR_AVX512VNNI,
    .rows = &ROWS_AVX512VNNI,
    .attention = &ATTENTION_AVX512VNNI,
    .narrow = &NARROW_AVX512VNNI,
    .wide = &WIDE_AVX512VNNI,
    .bytes = &BYTES_AVX512VNNI,
    .strided = &STRIDED_AVX512VNNI,
    .tile_matmul = &TILE_MATMUL_AVX512VNNI,
};
