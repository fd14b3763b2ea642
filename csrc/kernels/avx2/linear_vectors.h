/* The functions of common/linear/vectors.h, for AVX2 with or without AVX-VNNI. */
#include "kernels/avx2/row_vectors.h"

#define BYTE_LIFT 128
#include "kernels/common/linear/vectors.h"

INLINE Words held(Words words) { return settled((__m256i)words); }

INLINE Words with_signs(Words words, Words signs) {
    return (Words)_mm256_sign_epi32((__m256i)words, (__m256i)signs);
}

/* AVX2 has no least or greatest of 64-bit integers. */
INLINE Longs clamp_longs(Longs longs, Longs low, Longs high) {
    return (Longs)_mm256_min_pd(_mm256_max_pd((__m256d)longs, (__m256d)low), (__m256d)high);
}
