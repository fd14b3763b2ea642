/* Dense kernels on the 512-bit vpdpbusd and vpdpwssd. */
#include "kernels/avx512vnni/dense_vectors.h"

#include "kernels/common/dense/staging.h"
#include "kernels/common/dense/tiles.h"
#include "kernels/common/dense/winograd.h"

TILE_KERNEL(gemm_i8_8x16_avx512vnni, GEMM, FORM_BYTES, 8, 1)
TILE_KERNEL(gemm_i8_8x32_avx512vnni, GEMM, FORM_BYTES, 8, 2)
TILE_KERNEL(gemm_i8_8x48_avx512vnni, GEMM, FORM_BYTES, 8, 3)
TILE_KERNEL(gemm_i8_6x64_avx512vnni, GEMM, FORM_BYTES, 6, 4)
TILE_KERNEL(gemm_i8x2_8x8_avx512vnni, GEMM, FORM_OCTETS, 8, 1)
TILE_KERNEL(gemm_i8x2_8x16_avx512vnni, GEMM, FORM_OCTETS, 8, 2)
TILE_KERNEL(gemm_i8x2_8x24_avx512vnni, GEMM, FORM_OCTETS, 8, 3)
TILE_KERNEL(gemm_i16_8x16_avx512vnni, GEMM, FORM_PAIRS, 8, 1)
TILE_KERNEL(gemm_i16_8x32_avx512vnni, GEMM, FORM_PAIRS, 8, 2)
TILE_KERNEL(gemm_i16_8x48_avx512vnni, GEMM, FORM_PAIRS, 8, 3)
TILE_KERNEL(gemm_i16_6x64_avx512vnni, GEMM, FORM_PAIRS, 6, 4)
TILE_KERNEL(gemm_i32_8x16_avx512vnni, GEMM, FORM_WIDE, 8, 1)
TILE_KERNEL(gemm_i32_6x32_avx512vnni, GEMM, FORM_WIDE, 6, 2)
TILE_KERNEL(depthwise_i8_8x16_avx512vnni, DEPTHWISE, FORM_BYTES, 8, 1)
TILE_KERNEL(depthwise_i8_6x32_avx512vnni, DEPTHWISE, FORM_BYTES, 6, 2)
TILE_KERNEL(depthwise_i8_4x48_avx512vnni, DEPTHWISE, FORM_BYTES, 4, 3)
TILE_KERNEL(depthwise_i8_4x64_avx512vnni, DEPTHWISE, FORM_BYTES, 4, 4)
TILE_KERNEL(depthwise_i16_8x16_avx512vnni, DEPTHWISE, FORM_PAIRS, 8, 1)
TILE_KERNEL(depthwise_i16_6x32_avx512vnni, DEPTHWISE, FORM_PAIRS, 6, 2)
TILE_KERNEL(depthwise_i32_4x16_avx512vnni, DEPTHWISE, FORM_WIDE, 4, 1)
WINOGRAD_KERNEL(gemm_winograd_8x32_avx512vnni, 8, 2)

const DenseKernels DENSE_AVX512VNNI = {
    .set = "avx512vnni", .lanes = LANES, .byte_low = 0, .by_parity = 1, .word_cost = 2,
    .fill = fill, .convert = convert, .weave = weave, .has_floats = has_floats,
    .gemm[FORM_BYTES] = {{gemm_i8_8x16_avx512vnni, 8}, {gemm_i8_8x32_avx512vnni, 8},
                         {gemm_i8_8x48_avx512vnni, 8}, {gemm_i8_6x64_avx512vnni, 6}},
    .octets = {{gemm_i8x2_8x8_avx512vnni, 8}, {gemm_i8x2_8x16_avx512vnni, 8},
               {gemm_i8x2_8x24_avx512vnni, 8}},
    .gemm[FORM_PAIRS] = {{gemm_i16_8x16_avx512vnni, 8}, {gemm_i16_8x32_avx512vnni, 8},
                         {gemm_i16_8x48_avx512vnni, 8}, {gemm_i16_6x64_avx512vnni, 6}},
    .gemm[FORM_WIDE] = {{gemm_i32_8x16_avx512vnni, 8}, {gemm_i32_6x32_avx512vnni, 6}},
    .winograd = {gemm_winograd_8x32_avx512vnni, 8}, .winograd_width = 2, .spread = spread,
    .depthwise[FORM_BYTES] = {{depthwise_i8_8x16_avx512vnni, 8},
                              {depthwise_i8_6x32_avx512vnni, 6},
                              {depthwise_i8_4x48_avx512vnni, 4},
                              {depthwise_i8_4x64_avx512vnni, 4}},
    .depthwise[FORM_PAIRS] = {{depthwise_i16_8x16_avx512vnni, 8},
                              {depthwise_i16_6x32_avx512vnni, 6}},
    .depthwise[FORM_WIDE] = {{depthwise_i32_4x16_avx512vnni, 4}},
};
