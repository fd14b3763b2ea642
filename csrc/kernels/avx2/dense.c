/* Dense kernels on vpmaddwd. There is no FORM_BYTES, since vpmaddubsw saturates. */
#include "dense_vectors.h"

#include "kernels/common/dense/staging.h"
#include "kernels/common/dense/tiles.h"
#include "kernels/common/dense/winograd.h"

TILE_KERNEL(gemm_i16_8x8_avx2, GEMM, FORM_PAIRS, 8, 1)
TILE_KERNEL(gemm_i16_6x16_avx2, GEMM, FORM_PAIRS, 6, 2)
TILE_KERNEL(gemm_i16w8_4x8_avx2, GEMM, FORM_THIN, 4, 1)
TILE_KERNEL(gemm_i16w8_4x16_avx2, GEMM, FORM_THIN, 4, 2)
TILE_KERNEL(gemm_i32_6x8_avx2, GEMM, FORM_WIDE, 6, 1)
TILE_KERNEL(depthwise_i16_8x8_avx2, DEPTHWISE, FORM_PAIRS, 8, 1)
TILE_KERNEL(depthwise_i16_4x16_avx2, DEPTHWISE, FORM_PAIRS, 4, 2)
TILE_KERNEL(depthwise_i32_4x8_avx2, DEPTHWISE, FORM_WIDE, 4, 1)
WINOGRAD_KERNEL(gemm_winograd_6x16_avx2, 6, 2)

const DenseKernels DENSE_AVX2 = {
    .set = "avx2", .lanes = LANES, .byte_low = 0, .by_parity = 1, .word_cost = 4,
    .fill = fill, .convert = convert, .weave = weave,
    .has_floats = has_floats, .round_down = round_down, .round_as_before = round_as_before,
    .gemm[FORM_PAIRS] = {{gemm_i16_8x8_avx2, 8}, {gemm_i16_6x16_avx2, 6}},
    .gemm[FORM_THIN] = {{gemm_i16w8_4x8_avx2, 4}, {gemm_i16w8_4x16_avx2, 4}},
    .gemm[FORM_WIDE] = {{gemm_i32_6x8_avx2, 6}},
    .winograd = {gemm_winograd_6x16_avx2, 6}, .winograd_width = 2, .spread = spread,
    .depthwise[FORM_PAIRS] = {{depthwise_i16_8x8_avx2, 8}, {depthwise_i16_4x16_avx2, 4}},
    .depthwise[FORM_WIDE] = {{depthwise_i32_4x8_avx2, 4}},
};
