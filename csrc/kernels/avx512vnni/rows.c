#include "kernels/avx512vnni/row_vectors.h"

#include "kernels/common/rows/activate.h"
#include "kernels/common/rows/norm.h"
#include "kernels/common/rows/rotary.h"

/* One of 64 segments, by the index's low bits. */
INLINE __m512i permute_64(const int32_t *segments, __m512i index, __mmask16 upper) {
    __m512i halves[2];
    UNROLLED for (int i = 0; i < 2; i++)
        halves[i] = _mm512_permutex2var_epi32((__m512i)load_all(segments + 32 * i), index,
                                              (__m512i)load_all(segments + 32 * i + LANES));
    return _mm512_mask_blend_epi32(upper, halves[0], halves[1]);
}

INLINE __mmask16 has_bit(__m512i index, int bit) {
    return _mm512_test_epi32_mask(index, (__m512i)repeated(bit));
}

INLINE __m512i permute_128(const int32_t *segments, __m512i index) {
    __mmask16 upper = has_bit(index, 32);
    return _mm512_mask_blend_epi32(has_bit(index, 64), permute_64(segments, index, upper),
                                   permute_64(segments + 64, index, upper));
}

/* A gather takes dozens of micro-operations, so a short table is permuted instead. */
INLINE Words look_up(const int32_t *segments, int segment_count, const int32_t *places) {
    __m512i index = (__m512i)(load_all(places) >> 8);
    if (segment_count > LEAST_SEGMENTS) return (Words)_mm512_i32gather_epi32(index, segments, 4);
    __m512i found = permute_128(segments, index);
    if (segment_count <= 128) return (Words)found;
    return (Words)_mm512_mask_blend_epi32(has_bit(index, 128), found,
                                          permute_128(segments + 128, index));
}

const RowKernels ROWS_AVX512VNNI = {
    "norm_avx512vnni", "activate_avx512vnni", "rotary_avx512vnni", norm, activate, rotary,
};
