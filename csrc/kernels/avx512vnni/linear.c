/* `linear` on vpdpbusd and vpdpwssd. A tile holds a whole strip. */
#include "kernels/avx512vnni/row_vectors.h"

#define BYTE_LIFT 128
#include "kernels/common/linear/vectors.h"

INLINE Words held(Words words) { return words; }

INLINE Words with_signs(Words words, Words signs) {
    __mmask16 negative = _mm512_movepi32_mask((__m512i)signs);
    return (Words)_mm512_mask_sub_epi32((__m512i)words, negative, (__m512i){0}, (__m512i)words);
}

INLINE Longs clamp_longs(Longs longs, Longs low, Longs high) {
    return (Longs)_mm512_min_epi64(_mm512_max_epi64((__m512i)longs, (__m512i)low), (__m512i)high);
}

#include "kernels/common/linear/kernels.h"

TILING(BYTES, linear_i8_6x64_avx512vnni, quantize_bytes, FORM_BYTES, INT8_MAX, 6, 4, 4, 1)
TILING(PAIRS, linear_i16_6x64_avx512vnni, quantize_pairs, FORM_PAIRS, INT16_MAX, 6, 4, 4, 2)

const LinearKernels LINEAR_AVX512VNNI = {
    {&BYTES.kernel, &PAIRS.kernel}, arrange_bias, "embed_avx512vnni", embed_row,
};
