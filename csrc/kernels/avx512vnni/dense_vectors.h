/* Vectors for 32 registers of 512 bits. */
#include <immintrin.h>

#define LANES 16
#define HAS_FLOATS 1
#define HAS_OCTETS 1
#include "kernels/common/dense/vectors.h"

INLINE __m512i odd_words(__m512i words) { return _mm512_shuffle_epi32(words, 0xf5); }

INLINE Sums begin_sums(int form, Words start) {
    return (Sums){form == FORM_WIDE ? (Words){0} : start, {0}};
}

/* Through the intrinsic, gcc copies every sum to change its type, and runs out of registers. */
INLINE Words add_longs(Words sums, __m512i products) {
#if !defined(SIMDE_VERSION)
    __asm__("vpaddq %1, %0, %0" : "+v"(sums) : "v"(products));
    return sums;
#else /* emulated */
    return (Words)_mm512_add_epi64((__m512i)sums, products);
#endif
}

/* FORM_WIDE keeps the even columns in `first` and the odd ones in `second`. */
INLINE Sums add_products(int family, int form, Sums sums, Words elements, Words weights) {
    __m512i first = (__m512i)sums.first, a = (__m512i)elements, b = (__m512i)weights;
    if (form == FORM_BYTES || form == FORM_OCTETS)
        return (Sums){(Words)_mm512_dpbusd_epi32(first, a, b), {0}};
    if (form != FORM_WIDE) return (Sums){(Words)_mm512_dpwssd_epi32(first, a, b), {0}};
    __m512i odd = _mm512_mul_epi32(family == GEMM ? a : odd_words(a), odd_words(b));
    return (Sums){add_longs(sums.first, _mm512_mul_epi32(a, b)), add_longs(sums.second, odd)};
}

INLINE Words end_sums(int form, Sums sums) { return (void)form, sums.first; }

INLINE void spill_sums(int form, Sums sums, Longs *target) {
    __m512i first = (__m512i)sums.first, second = (__m512i)sums.second;
    if (form == FORM_WIDE) {
        Longs order = {0, 8, 1, 9, 2, 10, 3, 11};
        target[0] = (Longs)_mm512_permutex2var_epi64(first, (__m512i)order, second);
        target[1] = (Longs)_mm512_permutex2var_epi64(first, (__m512i)(order + 4), second);
    } else {
        target[0] = (Longs)_mm512_cvtepi32_epi64(_mm512_castsi512_si256(first));
        target[1] = (Longs)_mm512_cvtepi32_epi64(_mm512_extracti64x4_epi64(first, 1));
    }
}

INLINE Words load_widened(const char *source) {
    return (Words)_mm512_cvtepi8_epi16(_mm256_loadu_si256((const __m256i *)source));
}

INLINE Words multiply_high(Words a, Words b, const char *round) {
    __m512i even = _mm512_mul_epi32((__m512i)a, (__m512i)b);
    __m512i odd = _mm512_mul_epi32(odd_words((__m512i)a), odd_words((__m512i)b));
    even = _mm512_add_epi64(even, (__m512i)load_words(round));
    odd = _mm512_add_epi64(odd, (__m512i)load_words(round + VECTOR));
    return (Words)_mm512_mask_shuffle_epi32(odd, 0x5555, even, 0xf5);
}

static inline int has_floats(void) { return 1; }

INLINE Words scale_in_floats(Words sums, Words fine, Words coarse, Words base) {
    enum { DOWN = _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC };
    __m512 x = _mm512_cvt_roundepi32_ps((__m512i)sums, DOWN);
    __m512 rest = _mm512_fmadd_round_ps(x, (__m512)fine, (__m512)base, DOWN);
    __m512 y = _mm512_fmadd_round_ps(x, (__m512)coarse, rest, DOWN);
    return (Words)_mm512_cvt_roundps_epi32(y, DOWN);
}

INLINE Words truncate_longs(Longs first, Longs second) {
    Words evens = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
    return (Words)_mm512_permutex2var_epi32((__m512i)first, (__m512i)evens, (__m512i)second);
}

INLINE Words add_neighbours(Words a, Words b) {
    Words odds = {1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31};
    return wrapping_add(truncate_longs((Longs)a, (Longs)b),
                        (Words)_mm512_permutex2var_epi32((__m512i)a, (__m512i)odds, (__m512i)b));
}

INLINE void store_elements(char *target, Words words, int size, int count) {
    __mmask16 mask = (__mmask16)_bzhi_u32(0xffff, (unsigned)count);
    if (size == 4) _mm512_mask_storeu_epi32(target, mask, (__m512i)words);
    if (size == 2) _mm256_mask_storeu_epi16(target, mask, _mm512_cvtepi32_epi16((__m512i)words));
    if (size == 1) _mm_mask_storeu_epi8(target, mask, _mm512_cvtepi32_epi8((__m512i)words));
}

/* Packing and unpacking work within 128 bits. Transposing the 4 x 4 words makes up for it. */
INLINE __m512i transpose_words(__m512i words) {
    Words order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return _mm512_permutexvar_epi32((__m512i)order, words);
}

INLINE Bytes narrow(const Words words[4], Bytes most) {
    __m512i low = _mm512_packs_epi32((__m512i)words[0], (__m512i)words[1]);
    __m512i high = _mm512_packs_epi32((__m512i)words[2], (__m512i)words[3]);
    return (Bytes)_mm512_min_epu8(transpose_words(_mm512_packus_epi16(low, high)), (__m512i)most);
}

INLINE void store_quarters(char *target, Bytes bytes, int first, int quarters, int count) {
    __m512i all = (__m512i)bytes;
    uint64_t mask = ~0ull >> (64 - count);
    if (quarters > 2) {
        _mm512_mask_storeu_epi8(target, mask, all);
    } else if (quarters == 2) {
        __m256i half = first ? _mm512_extracti64x4_epi64(all, 1) : _mm512_castsi512_si256(all);
        _mm256_mask_storeu_epi8(target, (__mmask32)mask, half);
    } else {
        __m128i quarter = first == 3   ? _mm512_extracti32x4_epi32(all, 3)
                          : first == 2 ? _mm512_extracti32x4_epi32(all, 2)
                          : first == 1 ? _mm512_extracti32x4_epi32(all, 1)
                                       : _mm512_castsi512_si128(all);
        _mm_mask_storeu_epi8(target, (__mmask16)mask, quarter);
    }
}

INLINE void store_woven_bytes(char *target, const Words rows[4]) {
    __m512i a = transpose_words((__m512i)rows[0]), b = transpose_words((__m512i)rows[1]);
    __m512i c = transpose_words((__m512i)rows[2]), d = transpose_words((__m512i)rows[3]);
    __m512i ab[2] = {_mm512_unpacklo_epi8(a, b), _mm512_unpackhi_epi8(a, b)};
    __m512i cd[2] = {_mm512_unpacklo_epi8(c, d), _mm512_unpackhi_epi8(c, d)};
    UNROLLED for (int i = 0; i < 2; i++, target += 2 * VECTOR) {
        store_words(target, (Words)_mm512_unpacklo_epi16(ab[i], cd[i]));
        store_words(target + VECTOR, (Words)_mm512_unpackhi_epi16(ab[i], cd[i]));
    }
}

INLINE void store_woven_pairs(char *target, const Words rows[2]) {
    __m512i order = (__m512i)(Longs){0, 4, 1, 5, 2, 6, 3, 7};
    __m512i a = _mm512_permutexvar_epi64(order, (__m512i)rows[0]);
    __m512i b = _mm512_permutexvar_epi64(order, (__m512i)rows[1]);
    store_words(target, (Words)_mm512_unpacklo_epi16(a, b));
    store_words(target + VECTOR, (Words)_mm512_unpackhi_epi16(a, b));
}
