/* Dense kernels on sdot, which takes signed bytes on both sides. */
#define HAS_DOT_PRODUCT
#include "kernels/neon/dense_vectors.h"

#include "kernels/common/dense/staging.h"
#include "kernels/common/dense/tiles.h"
#include "kernels/common/dense/winograd.h"

TILE_KERNEL(gemm_i8_8x4_neondot, GEMM, FORM_BYTES, 8, 1)
TILE_KERNEL(gemm_i8_8x8_neondot, GEMM, FORM_BYTES, 8, 2)
TILE_KERNEL(gemm_i8_8x12_neondot, GEMM, FORM_BYTES, 8, 3)
TILE_KERNEL(gemm_i8_6x16_neondot, GEMM, FORM_BYTES, 6, 4)
TILE_KERNEL(gemm_i16_8x4_neondot, GEMM, FORM_PAIRS, 8, 1)
TILE_KERNEL(gemm_i16_6x8_neondot, GEMM, FORM_PAIRS, 6, 2)
TILE_KERNEL(gemm_i16_4x12_neondot, GEMM, FORM_PAIRS, 4, 3)
TILE_KERNEL(gemm_i16_3x16_neondot, GEMM, FORM_PAIRS, 3, 4)
TILE_KERNEL(gemm_i32_8x4_neondot, GEMM, FORM_WIDE, 8, 1)
TILE_KERNEL(gemm_i32_6x8_neondot, GEMM, FORM_WIDE, 6, 2)
TILE_KERNEL(depthwise_i8_8x4_neondot, DEPTHWISE, FORM_BYTES, 8, 1)
TILE_KERNEL(depthwise_i8_6x8_neondot, DEPTHWISE, FORM_BYTES, 6, 2)
TILE_KERNEL(depthwise_i8_4x12_neondot, DEPTHWISE, FORM_BYTES, 4, 3)
TILE_KERNEL(depthwise_i8_4x16_neondot, DEPTHWISE, FORM_BYTES, 4, 4)
TILE_KERNEL(depthwise_i16_8x4_neondot, DEPTHWISE, FORM_PAIRS, 8, 1)
TILE_KERNEL(depthwise_i16_4x8_neondot, DEPTHWISE, FORM_PAIRS, 4, 2)
TILE_KERNEL(depthwise_i32_4x4_neondot, DEPTHWISE, FORM_WIDE, 4, 1)
WINOGRAD_KERNEL(gemm_winograd_6x8_neondot, 6, 2)

const DenseKernels DENSE_NEONDOT = {
    .set = "neondot", .lanes = LANES, .byte_low = -128, .by_parity = 0, .word_cost = 3,
    .fill = fill, .convert = convert, .weave = weave,
    .gemm[FORM_BYTES] = {{gemm_i8_8x4_neondot, 8}, {gemm_i8_8x8_neondot, 8},
                         {gemm_i8_8x12_neondot, 8}, {gemm_i8_6x16_neondot, 6}},
    .gemm[FORM_PAIRS] = {{gemm_i16_8x4_neondot, 8}, {gemm_i16_6x8_neondot, 6},
                         {gemm_i16_4x12_neondot, 4}, {gemm_i16_3x16_neondot, 3}},
    .gemm[FORM_WIDE] = {{gemm_i32_8x4_neondot, 8}, {gemm_i32_6x8_neondot, 6}},
    .winograd = {gemm_winograd_6x8_neondot, 6}, .winograd_width = 2, .spread = spread,
    .depthwise[FORM_BYTES] = {{depthwise_i8_8x4_neondot, 8}, {depthwise_i8_6x8_neondot, 6},
                              {depthwise_i8_4x12_neondot, 4}, {depthwise_i8_4x16_neondot, 4}},
    .depthwise[FORM_PAIRS] = {{depthwise_i16_8x4_neondot, 8}, {depthwise_i16_4x8_neondot, 4}},
    .depthwise[FORM_WIDE] = {{depthwise_i32_4x4_neondot, 4}},
};
