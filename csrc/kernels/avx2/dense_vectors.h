/* Vectors for 16 registers of 256 bits: AVX2, with or without AVX-VNNI. */
#include <immintrin.h>

#define LANES 8
#define HAS_FLOATS 1
#include "kernels/common/dense/vectors.h"

INLINE __m256i odd_words(__m256i words) { return _mm256_shuffle_epi32(words, 0xf5); }

INLINE Sums begin_sums(int form, Words start) {
    return (Sums){form == FORM_WIDE ? (Words){0} : start, {0}};
}

/* Keeps each addition next to its product. Left free, compilers run out of registers. */
INLINE Words settled(__m256i sums) {
    Words words = (Words)sums;
    __asm__("" : "+x"(words));
    return words;
}

/* FORM_WIDE keeps the even columns in `first` and the odd ones in `second`. */
INLINE Sums add_products(int family, int form, Sums sums, Words elements, Words weights) {
    __m256i first = (__m256i)sums.first, a = (__m256i)elements, b = (__m256i)weights;
#if defined(HAS_VNNI)
    if (form == FORM_BYTES) return (Sums){settled(_mm256_dpbusd_avx_epi32(first, a, b)), {0}};
    if (form != FORM_WIDE) return (Sums){settled(_mm256_dpwssd_avx_epi32(first, a, b)), {0}};
#endif
    if (form != FORM_WIDE)
        return (Sums){settled(_mm256_add_epi32(first, _mm256_madd_epi16(a, b))), {0}};
    Words even = settled(_mm256_add_epi64(first, _mm256_mul_epi32(a, b)));
    __m256i odd = _mm256_mul_epi32(family == GEMM ? a : odd_words(a), odd_words(b));
    return (Sums){even, settled(_mm256_add_epi64((__m256i)sums.second, odd))};
}

INLINE Words end_sums(int form, Sums sums) { return (void)form, sums.first; }

INLINE void spill_sums(int form, Sums sums, Longs *target) {
    __m256i first = (__m256i)sums.first, second = (__m256i)sums.second;
    if (form == FORM_WIDE) {
        __m256i low = _mm256_unpacklo_epi64(first, second);
        __m256i high = _mm256_unpackhi_epi64(first, second);
        target[0] = (Longs)_mm256_permute2x128_si256(low, high, 0x20);
        target[1] = (Longs)_mm256_permute2x128_si256(low, high, 0x31);
    } else {
        target[0] = (Longs)_mm256_cvtepi32_epi64(_mm256_castsi256_si128(first));
        target[1] = (Longs)_mm256_cvtepi32_epi64(_mm256_extracti128_si256(first, 1));
    }
}

INLINE Words load_widened(const char *source) {
    return (Words)_mm256_cvtepi8_epi16(_mm_loadu_si128((const __m128i *)source));
}

INLINE Words multiply_high(Words a, Words b, const char *round) {
    __m256i even = _mm256_mul_epi32((__m256i)a, (__m256i)b);
    __m256i odd = _mm256_mul_epi32(odd_words((__m256i)a), odd_words((__m256i)b));
    even = _mm256_add_epi64(even, (__m256i)load_words(round));
    odd = _mm256_add_epi64(odd, (__m256i)load_words(round + VECTOR));
    return (Words)_mm256_blend_epi32(odd, odd_words(even), 0x55);
}

INLINE Words scale_in_floats(Words sums, Words fine, Words coarse, Words base) {
    __m256 x = _mm256_cvtepi32_ps((__m256i)sums);
    __m256 rest = _mm256_fmadd_ps(x, (__m256)fine, (__m256)base);
    return (Words)_mm256_cvtps_epi32(_mm256_fmadd_ps(x, (__m256)coarse, rest));
}

static inline uint32_t round_down(void) {
    uint32_t before = _mm_getcsr();
    _mm_setcsr(_MM_MASK_MASK | _MM_ROUND_DOWN | _MM_EXCEPT_INEXACT);
    return before;
}

static inline void round_as_before(uint32_t before) { _mm_setcsr(before); }

/* Valgrind, for one, rounds to nearest whatever is asked. Then 1 - 2^-40 comes out as 1. */
static inline int has_floats(void) {
    uint32_t before = round_down();
    volatile Words sums = 1 + (Words){0}, scaled;
    Words fine = (Words)_mm256_set1_ps(-0x1p-40f), one = (Words)_mm256_set1_ps(1);
    scaled = scale_in_floats(sums, fine, (Words){0}, one) | scale_in_floats(sums, fine, one, fine);
    round_as_before(before);
    return scaled[0] == 0;
}

INLINE Words truncate_longs(Longs first, Longs second) {
    __m256 evens = _mm256_shuffle_ps((__m256)first, (__m256)second, 0x88);
    return (Words)_mm256_permute4x64_epi64((__m256i)evens, 0xd8);
}

INLINE void store_elements(char *target, Words words, int size, int count) {
    if (size == 4) {
        copy_part(target, &words, VECTOR, 4 * count);
        return;
    }
    __m256i low = (__m256i)(words & (size == 2 ? 0xffff : 0xff));
    __m128i upper = _mm256_extracti128_si256(low, 1);
    __m128i halves = _mm_packus_epi32(_mm256_castsi256_si128(low), upper);
    __m128i bytes = _mm_packus_epi16(halves, halves);
    if (size == 2) copy_part(target, &halves, 2 * LANES, 2 * count);
    if (size == 1) copy_part(target, &bytes, LANES, count);
}

/* Packing and unpacking work within 128 bits. A permutation makes up for it. */
INLINE __m256i permute_words(__m256i words, Words order) {
    return _mm256_permutevar8x32_epi32(words, (__m256i)order);
}

INLINE Bytes narrow(const Words words[4], Bytes most) {
    __m256i low = _mm256_packs_epi32((__m256i)words[0], (__m256i)words[1]);
    __m256i high = _mm256_packs_epi32((__m256i)words[2], (__m256i)words[3]);
    __m256i bytes = permute_words(_mm256_packus_epi16(low, high), (Words){0, 4, 1, 5, 2, 6, 3, 7});
    return (Bytes)_mm256_min_epu8(bytes, (__m256i)most);
}

/* No panel is wider than two quarters. */
INLINE void store_quarters(char *target, Bytes bytes, int first, int quarters, int count) {
    __m256i all = (__m256i)bytes;
    __m128i half = first < 2 ? _mm256_castsi256_si128(all) : _mm256_extracti128_si256(all, 1);
    if (first % 2) half = _mm_unpackhi_epi64(half, half);
    if (__builtin_expect(count < quarters * LANES, 0)) {
        __m128i copy = half;
        copy_part(target, &copy, quarters * LANES, count);
    } else if (quarters == 2) {
        _mm_storeu_si128((__m128i *)target, half);
    } else {
        _mm_storel_epi64((__m128i *)target, half);
    }
}

INLINE void store_woven_bytes(char *target, const Words rows[4]) {
    __m256i turned[4];
    UNROLLED for (int i = 0; i < 4; i++)
        turned[i] = permute_words((__m256i)rows[i], (Words){0, 2, 4, 6, 1, 3, 5, 7});
    __m256i a = turned[0], b = turned[1], c = turned[2], d = turned[3];
    __m256i ab[2] = {_mm256_unpacklo_epi8(a, b), _mm256_unpackhi_epi8(a, b)};
    __m256i cd[2] = {_mm256_unpacklo_epi8(c, d), _mm256_unpackhi_epi8(c, d)};
    UNROLLED for (int i = 0; i < 2; i++, target += 2 * VECTOR) {
        store_words(target, (Words)_mm256_unpacklo_epi16(ab[i], cd[i]));
        store_words(target + VECTOR, (Words)_mm256_unpackhi_epi16(ab[i], cd[i]));
    }
}

INLINE void store_woven_pairs(char *target, const Words rows[2]) {
    __m256i low = _mm256_unpacklo_epi16((__m256i)rows[0], (__m256i)rows[1]);
    __m256i high = _mm256_unpackhi_epi16((__m256i)rows[0], (__m256i)rows[1]);
    store_words(target, (Words)_mm256_permute2x128_si256(low, high, 0x20));
    store_words(target + VECTOR, (Words)_mm256_permute2x128_si256(low, high, 0x31));
}
