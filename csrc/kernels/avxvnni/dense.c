/* Dense kernels on the 256-bit vpdpbusd and vpdpwssd of AVX-VNNI. */
#define HAS_VNNI
#include "kernels/avx2/dense_vectors.h"

#include "kernels/common/dense/staging.h"
#include "kernels/common/dense/tiles.h"
#include "kernels/common/dense/winograd.h"

TILE_KERNEL(gemm_i8_8x8_avxvnni, GEMM, FORM_BYTES, 8, 1)
TILE_KERNEL(gemm_i8_6x16_avxvnni, GEMM, FORM_BYTES, 6, 2)
TILE_KERNEL(gemm_i16_8x8_avxvnni, GEMM, FORM_PAIRS, 8, 1)
TILE_KERNEL(gemm_i16_6x16_avxvnni, GEMM, FORM_PAIRS, 6, 2)
TILE_KERNEL(gemm_i32_6x8_avxvnni, GEMM, FORM_WIDE, 6, 1)
TILE_KERNEL(depthwise_i8_8x8_avxvnni, DEPTHWISE, FORM_BYTES, 8, 1)
TILE_KERNEL(depthwise_i8_4x16_avxvnni, DEPTHWISE, FORM_BYTES, 4, 2)
TILE_KERNEL(depthwise_i16_8x8_avxvnni, DEPTHWISE, FORM_PAIRS, 8, 1)
TILE_KERNEL(depthwise_i16_4x16_avxvnni, DEPTHWISE, FORM_PAIRS, 4, 2)
TILE_KERNEL(depthwise_i32_4x8_avxvnni, DEPTHWISE, FORM_WIDE, 4, 1)
WINOGRAD_KERNEL(gemm_winograd_6x16_avxvnni, 6, 2)

const DenseKernels DENSE_AVXVNNI = {
    .set = "avxvnni", .lanes = LANES, .byte_low = 0, .by_parity = 1, .word_cost = 2,
    .fill = fill, .convert = convert, .weave = weave,
    .has_floats = has_floats, .round_down = round_down, .round_as_before = round_as_before,
    .gemm[FORM_BYTES] = {{gemm_i8_8x8_avxvnni, 8}, {gemm_i8_6x16_avxvnni, 6}},
    .gemm[FORM_PAIRS] = {{gemm_i16_8x8_avxvnni, 8}, {gemm_i16_6x16_avxvnni, 6}},
    .gemm[FORM_WIDE] = {{gemm_i32_6x8_avxvnni, 6}},
    .winograd = {gemm_winograd_6x16_avxvnni, 6}, .winograd_width = 2, .spread = spread,
    .depthwise[FORM_BYTES] = {{depthwise_i8_8x8_avxvnni, 8}, {depthwise_i8_4x16_avxvnni, 4}},
    .depthwise[FORM_PAIRS] = {{depthwise_i16_8x8_avxvnni, 8}, {depthwise_i16_4x16_avxvnni, 4}},
    .depthwise[FORM_WIDE] = {{depthwise_i32_4x8_avxvnni, 4}},
};
