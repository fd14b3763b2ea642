/* The functions of common/rows/vectors.h, for AVX2 with or without AVX-VNNI. */
#include "kernels/avx2/dense_vectors.h"

#include "kernels/common/rows/vectors.h"

INLINE Words greater(Words a, Words b) { return (Words)_mm256_max_epi32((__m256i)a, (__m256i)b); }

INLINE Words lesser(Words a, Words b) { return (Words)_mm256_min_epi32((__m256i)a, (__m256i)b); }

INLINE Words lesser_unsigned(Words a, Words b) {
    return (Words)_mm256_min_epu32((__m256i)a, (__m256i)b);
}

INLINE Words shift_down(Words words, Words counts) {
    return (Words)_mm256_srav_epi32((__m256i)words, (__m256i)counts);
}

INLINE Words shift_out(Words words, Words counts) {
    return (Words)_mm256_srlv_epi32((__m256i)words, (__m256i)counts);
}

INLINE __m128i lower(Words words) { return _mm256_castsi256_si128((__m256i)words); }

INLINE __m128i upper(Words words) { return _mm256_extracti128_si256((__m256i)words, 1); }

INLINE int32_t greatest_of(Words words) {
    __m128i four = _mm_max_epi32(lower(words), upper(words));
    __m128i two = _mm_max_epi32(four, _mm_unpackhi_epi64(four, four));
    return _mm_cvtsi128_si32(_mm_max_epi32(two, _mm_shuffle_epi32(two, 1)));
}

INLINE int32_t sum_of(Words words) {
    __m128i four = _mm_add_epi32(lower(words), upper(words));
    __m128i two = _mm_add_epi32(four, _mm_unpackhi_epi64(four, four));
    return _mm_cvtsi128_si32(_mm_add_epi32(two, _mm_shuffle_epi32(two, 1)));
}

INLINE int64_t sum_of_longs(Longs longs) {
    __m128i two = _mm_add_epi64(lower((Words)longs), upper((Words)longs));
    return _mm_cvtsi128_si64(_mm_add_epi64(two, _mm_unpackhi_epi64(two, two)));
}

INLINE Words low_words(Sums sums) {
    __m256i odd = _mm256_shuffle_epi32((__m256i)sums.second, 0xa0);
    return (Words)_mm256_blend_epi32(odd, (__m256i)sums.first, 0x55);
}

INLINE Words pack_halves(Words a, Words b) {
    return (Words)_mm256_permute4x64_epi64(_mm256_packs_epi32((__m256i)a, (__m256i)b), 0xd8);
}

INLINE Halves join_halves(Words low, Words high) {
    return (Halves)_mm256_blend_epi16((__m256i)low, _mm256_slli_epi32((__m256i)high, 16), 0xaa);
}

INLINE Words scaled_half(Halves halves, int high) {
    UnsignedWords words = {0, 4, 8, 12, 0, 4, 8, 12};
    UnsignedWords picks = (words + (high ? 2 : 0)) * 0x00010100 + 0x80010080;
    return (Words)_mm256_shuffle_epi8((__m256i)halves, (__m256i)picks);
}

INLINE Halves multiply_halves(Halves a, Halves b) {
    return (Halves)_mm256_mulhi_epu16((__m256i)a, (__m256i)b);
}

INLINE Halves multiply_fractions(Halves a, Halves b) {
    return (Halves)_mm256_mulhrs_epi16((__m256i)a, (__m256i)b);
}

INLINE Words load_few(const int32_t *source, int count) {
    return (Words)_mm256_maskload_epi32(source, (__m256i)first_lanes(count));
}
