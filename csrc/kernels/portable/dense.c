/* Dense kernels for any machine. */
#include "kernels/portable/dense_vectors.h"

#include "kernels/common/dense/staging.h"
#include "kernels/common/dense/tiles.h"
#include "kernels/common/dense/winograd.h"

TILE_KERNEL(gemm_i16_4x4_portable, GEMM, FORM_PAIRS, 4, 1)
TILE_KERNEL(gemm_i16_2x8_portable, GEMM, FORM_PAIRS, 2, 2)
TILE_KERNEL(gemm_i32_4x4_portable, GEMM, FORM_WIDE, 4, 1)
TILE_KERNEL(depthwise_i16_4x4_portable, DEPTHWISE, FORM_PAIRS, 4, 1)
TILE_KERNEL(depthwise_i32_2x4_portable, DEPTHWISE, FORM_WIDE, 2, 1)
WINOGRAD_KERNEL(gemm_winograd_4x4_portable, 4, 1)

const DenseKernels DENSE_PORTABLE = {
    .set = "portable", .lanes = LANES, .byte_low = 0, .by_parity = 0, .word_cost = 6,
    .fill = fill, .convert = convert, .weave = weave,
    .gemm[FORM_PAIRS] = {{gemm_i16_4x4_portable, 4}, {gemm_i16_2x8_portable, 2}},
    .gemm[FORM_WIDE] = {{gemm_i32_4x4_portable, 4}},
    .winograd = {gemm_winograd_4x4_portable, 4}, .winograd_width = 1, .spread = spread,
    .depthwise[FORM_PAIRS] = {{depthwise_i16_4x4_portable, 4}},
    .depthwise[FORM_WIDE] = {{depthwise_i32_2x4_portable, 2}},
};
