/* `linear` on the 256-bit vpdpbusd and vpdpwssd of AVX-VNNI. */
#define HAS_VNNI
#include "kernels/avx2/linear_vectors.h"

#include "kernels/common/linear/kernels.h"

TILING(BYTES, linear_i8_6x16_avxvnni, quantize_bytes, FORM_BYTES, INT8_MAX, 6, 1, 4, 1)
TILING(PAIRS, linear_i16_6x16_avxvnni, quantize_pairs, FORM_PAIRS, INT16_MAX, 6, 1, 4, 2)

const LinearKernels LINEAR_AVXVNNI = {
    {&BYTES.kernel, &PAIRS.kernel}, arrange_bias, "embed_avxvnni", embed_row,
};
