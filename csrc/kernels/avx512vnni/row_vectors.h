/* The functions of common/rows/vectors.h, for AVX-512. */
#include "kernels/avx512vnni/dense_vectors.h"

#include "kernels/common/rows/vectors.h"

INLINE Words greater(Words a, Words b) { return (Words)_mm512_max_epi32((__m512i)a, (__m512i)b); }

INLINE Words lesser(Words a, Words b) { return (Words)_mm512_min_epi32((__m512i)a, (__m512i)b); }

INLINE Words lesser_unsigned(Words a, Words b) {
    return (Words)_mm512_min_epu32((__m512i)a, (__m512i)b);
}

INLINE Words shift_down(Words words, Words counts) {
    return (Words)_mm512_srav_epi32((__m512i)words, (__m512i)counts);
}

INLINE Words shift_out(Words words, Words counts) {
    return (Words)_mm512_srlv_epi32((__m512i)words, (__m512i)counts);
}

INLINE int32_t greatest_of(Words words) { return _mm512_reduce_max_epi32((__m512i)words); }

/* gcc's _mm512_reduce_add_epi32 adds signed words, which may not wrap. */
INLINE int32_t sum_of(Words words) {
    __m256i upper = _mm512_extracti64x4_epi64((__m512i)words, 1);
    __m256i eight = _mm256_add_epi32(_mm512_castsi512_si256((__m512i)words), upper);
    __m128i four = _mm_add_epi32(_mm256_castsi256_si128(eight), _mm256_extracti128_si256(eight, 1));
    __m128i two = _mm_add_epi32(four, _mm_unpackhi_epi64(four, four));
    return _mm_cvtsi128_si32(_mm_add_epi32(two, _mm_shuffle_epi32(two, 1)));
}

INLINE int64_t sum_of_longs(Longs longs) { return _mm512_reduce_add_epi64((__m512i)longs); }

INLINE Words low_words(Sums sums) {
    __m512i even = (__m512i)sums.first, odd = (__m512i)sums.second;
    return (Words)_mm512_mask_shuffle_epi32(even, 0xaaaa, odd, 0xa0);
}

INLINE Words pack_halves(Words a, Words b) {
    __m512i order = (__m512i)(Longs){0, 2, 4, 6, 1, 3, 5, 7};
    return (Words)_mm512_permutexvar_epi64(order, _mm512_packs_epi32((__m512i)a, (__m512i)b));
}

INLINE Halves join_halves(Words low, Words high) {
    return (Halves)_mm512_mask_blend_epi16(0xaaaaaaaa, (__m512i)low,
                                           _mm512_slli_epi32((__m512i)high, 16));
}

INLINE Words scaled_half(Halves halves, int high) {
    UnsignedWords words = {0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12};
    UnsignedWords picks = (words + (high ? 2 : 0)) * 0x00010100 + 0x80010080;
    return (Words)_mm512_shuffle_epi8((__m512i)halves, (__m512i)picks);
}

INLINE Halves multiply_halves(Halves a, Halves b) {
    return (Halves)_mm512_mulhi_epu16((__m512i)a, (__m512i)b);
}

INLINE Halves multiply_fractions(Halves a, Halves b) {
    return (Halves)_mm512_mulhrs_epi16((__m512i)a, (__m512i)b);
}

INLINE Words load_few(const int32_t *source, int count) {
    return (Words)_mm512_maskz_loadu_epi32((__mmask16)_bzhi_u32(0xffff, (unsigned)count), source);
}
