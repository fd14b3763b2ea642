#include "kernels/avx2/row_vectors.h"

#include "kernels/common/rows/activate.h"
#include "kernels/common/rows/norm.h"
#include "kernels/common/rows/rotary.h"

INLINE __m256i repeated_segment(const int32_t *segments, const int32_t *place) {
    uint16_t index;
    memcpy(&index, (const char *)place + 1, sizeof index);
    return _mm256_set1_epi32(segments[index]);
}

/* On Zen 3, these loads and blends take half the time of the gather. */
INLINE Words look_up(const int32_t *segments, int segment_count, const int32_t *places) {
    (void)segment_count;
    __m256i pairs[4];
    UNROLLED for (int i = 0; i < 4; i++)
        pairs[i] = _mm256_blend_epi32(repeated_segment(segments, places + 2 * i),
                                      repeated_segment(segments, places + 2 * i + 1), 0xaa);
    return (Words)_mm256_blend_epi32(_mm256_blend_epi32(pairs[0], pairs[1], 0xcc),
                                     _mm256_blend_epi32(pairs[2], pairs[3], 0xcc), 0xf0);
}

const RowKernels ROWS_AVX2 = {
    "norm_avx2", "activate_avx2", "rotary_avx2", norm, activate, rotary,
};
