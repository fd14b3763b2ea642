/* Dense kernels on smlal, which every 64-bit Arm core has. */
#include "dense_vectors.h"

#include "kernels/common/dense/staging.h"
#include "kernels/common/dense/tiles.h"
#include "kernels/common/dense/winograd.h"

TILE_KERNEL(gemm_i16_8x4_neon, GEMM, FORM_PAIRS, 8, 1)
TILE_KERNEL(gemm_i16_6x8_neon, GEMM, FORM_PAIRS, 6, 2)
TILE_KERNEL(gemm_i16_4x12_neon, GEMM, FORM_PAIRS, 4, 3)
TILE_KERNEL(gemm_i16_3x16_neon, GEMM, FORM_PAIRS, 3, 4)
TILE_KERNEL(gemm_i16w8_4x4_neon, GEMM, FORM_THIN, 4, 1)
TILE_KERNEL(gemm_i16w8_4x8_neon, GEMM, FORM_THIN, 4, 2)
TILE_KERNEL(gemm_i16w8_4x12_neon, GEMM, FORM_THIN, 4, 3)
TILE_KERNEL(gemm_i16w8_3x16_neon, GEMM, FORM_THIN, 3, 4)
TILE_KERNEL(gemm_i32_8x4_neon, GEMM, FORM_WIDE, 8, 1)
TILE_KERNEL(gemm_i32_6x8_neon, GEMM, FORM_WIDE, 6, 2)
TILE_KERNEL(depthwise_i16_8x4_neon, DEPTHWISE, FORM_PAIRS, 8, 1)
TILE_KERNEL(depthwise_i16_4x8_neon, DEPTHWISE, FORM_PAIRS, 4, 2)
TILE_KERNEL(depthwise_i32_4x4_neon, DEPTHWISE, FORM_WIDE, 4, 1)
WINOGRAD_KERNEL(gemm_winograd_6x8_neon, 6, 2)

const DenseKernels DENSE_NEON = {
    .set = "neon", .lanes = LANES, .byte_low = 0, .by_parity = 0, .word_cost = 6,
    .fill = fill, .convert = convert, .weave = weave,
    .gemm[FORM_PAIRS] = {{gemm_i16_8x4_neon, 8}, {gemm_i16_6x8_neon, 6},
                         {gemm_i16_4x12_neon, 4}, {gemm_i16_3x16_neon, 3}},
    .gemm[FORM_THIN] = {{gemm_i16w8_4x4_neon, 4}, {gemm_i16w8_4x8_neon, 4},
                        {gemm_i16w8_4x12_neon, 4}, {gemm_i16w8_3x16_neon, 3}},
    .gemm[FORM_WIDE] = {{gemm_i32_8x4_neon, 8}, {gemm_i32_6x8_neon, 6}},
    .winograd = {gemm_winograd_6x8_neon, 6}, .winograd_width = 2, .spread = spread,
    .depthwise[FORM_PAIRS] = {{depthwise_i16_8x4_neon, 8}, {depthwise_i16_4x8_neon, 4}},
    .depthwise[FORM_WIDE] = {{depthwise_i32_4x4_neon, 4}},
};
