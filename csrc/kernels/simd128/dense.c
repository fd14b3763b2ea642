/* Dense kernels on i32x4.dot_i16x8_s. runs.h says why the tiles are small. */
#include "kernels/simd128/dense_vectors.h"

#include "kernels/common/dense/staging.h"
#include "kernels/common/dense/tiles.h"
#include "kernels/common/dense/winograd.h"
#include "kernels/simd128/quick_tiles.h"

TILE_KERNEL(gemm_i16_6x4_simd128, GEMM, FORM_PAIRS, 6, 1)
QUICK_KERNEL(gemm_i16_4x8_simd128, exact_gemm, GEMM, 4)
TILE_KERNEL(gemm_i16w8_4x4_simd128, GEMM, FORM_THIN, 4, 1)
TILE_KERNEL(gemm_i16w8_4x8_simd128, GEMM, FORM_THIN, 4, 2)
TILE_KERNEL(gemm_i32_4x4_simd128, GEMM, FORM_WIDE, 4, 1)
TILE_KERNEL(depthwise_i16_4x4_simd128, DEPTHWISE, FORM_PAIRS, 4, 1)
QUICK_KERNEL(depthwise_i16_3x8_simd128, exact_depthwise, DEPTHWISE, 3)
TILE_KERNEL(depthwise_i32_2x4_simd128, DEPTHWISE, FORM_WIDE, 2, 1)
WINOGRAD_KERNEL(gemm_winograd_4x8_simd128, 4, 2)

const DenseKernels DENSE_SIMD128 = {
    .set = "simd128", .lanes = LANES, .byte_low = 0, .by_parity = 0, .word_cost = 4,
    .fill = fill, .convert = convert, .weave = weave,
    .gemm[FORM_PAIRS] = {{gemm_i16_6x4_simd128, 6}, {gemm_i16_4x8_simd128, 4}},
    .gemm[FORM_THIN] = {{gemm_i16w8_4x4_simd128, 4}, {gemm_i16w8_4x8_simd128, 4}},
    .gemm[FORM_WIDE] = {{gemm_i32_4x4_simd128, 4}},
    .winograd = {gemm_winograd_4x8_simd128, 4}, .winograd_width = 2, .spread = spread,
    .depthwise[FORM_PAIRS] = {{depthwise_i16_4x4_simd128, 4}, {depthwise_i16_3x8_simd128, 3}},
    .depthwise[FORM_WIDE] = {{depthwise_i32_2x4_simd128, 2}},
};
