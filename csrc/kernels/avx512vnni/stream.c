#include <immintrin.h>

#define SET "avx512vnni"
#define TABLE NARROW_AVX512VNNI
#define VECTOR 64
#define LANE_BITS 32
#define REGISTERS 8
#include "kernels/common/stream/lanes.h"

INLINE Lanes widen(const char *source, int dtype) {
    const void *at = source;
    switch (dtype) {
    case TSR_INT8: return (Lanes)_mm512_cvtepi8_epi32(_mm_loadu_si128(at));
    case TSR_UINT8: return (Lanes)_mm512_cvtepu8_epi32(_mm_loadu_si128(at));
    case TSR_INT16: return (Lanes)_mm512_cvtepi16_epi32(_mm256_loadu_si256(at));
    case TSR_UINT16: return (Lanes)_mm512_cvtepu16_epi32(_mm256_loadu_si256(at));
    default: return fetch(source);
    }
}

INLINE void narrow(char *target, Lanes lanes, int size, int count) {
    __mmask16 mask = (__mmask16)((1u << count) - 1);
    __m512i x = (__m512i)lanes;
    if (size == 1) _mm_mask_storeu_epi8(target, mask, _mm512_cvtepi32_epi8(x));
    else if (size == 2) _mm256_mask_storeu_epi16(target, mask, _mm512_cvtepi32_epi16(x));
    else if (size == 4) _mm512_mask_storeu_epi32(target, mask, x);
    else for (int i = 0; i < count; i++) put_element(target, 8, i, lanes[i]);
}

INLINE Lanes least(Lanes a, Lanes b) { return (Lanes)_mm512_min_epi32((__m512i)a, (__m512i)b); }
INLINE Lanes greatest(Lanes a, Lanes b) { return (Lanes)_mm512_max_epi32((__m512i)a, (__m512i)b); }

INLINE Lanes multiply_shift(Lanes a, Lanes b, int64_t round, int shift) {
    __m512i x = (__m512i)a, y = (__m512i)b, bias = _mm512_set1_epi64(round);
    __m512i even = _mm512_add_epi64(_mm512_mul_epi32(x, y), bias);
    __m512i odd = _mm512_add_epi64(_mm512_mul_epi32(_mm512_srli_epi64(x, 32), _mm512_srli_epi64(y, 32)), bias);
    return (Lanes)_mm512_mask_blend_epi32(0xaaaa, _mm512_srlv_epi64(even, _mm512_set1_epi64(shift)),
                                          _mm512_sllv_epi64(odd, _mm512_set1_epi64(32 - shift)));
}

INLINE Lane sum_of(Lanes lanes) {
    __m512i x = (__m512i)lanes;
    __m256i half = _mm256_add_epi32(_mm512_castsi512_si256(x), _mm512_extracti64x4_epi64(x, 1));
    __m128i rest = _mm_add_epi32(_mm256_castsi256_si128(half), _mm256_extracti128_si256(half, 1));
    rest = _mm_add_epi32(rest, _mm_shuffle_epi32(rest, 0x4e));
    return _mm_cvtsi128_si32(_mm_add_epi32(rest, _mm_shuffle_epi32(rest, 0xb1)));
}

INLINE Lane greatest_of(Lanes lanes) { return _mm512_reduce_max_epi32((__m512i)lanes); }

INLINE Bytes greatest_bytes(Bytes a, Bytes b) { return (Bytes)_mm512_max_epu8((__m512i)a, (__m512i)b); }

INLINE void save_bytes(char *target, Bytes bytes, int count) {
    _mm512_mask_storeu_epi8(target, ~UINT64_C(0) >> (64 - count), (__m512i)bytes);
}

#include "kernels/common/stream/narrow.h"

/* The entries that the low byte of each 16 bits names, in that low byte. Permuting bytes needs VBMI,
 * which not every CPU with VNNI has, so this permutes pairs of entries and picks one. */
INLINE __m512i look_up_low(__m512i x, const __m512i table[4]) {
    __m512i pair = _mm512_srli_epi16(x, 1);
    __m512i found = _mm512_mask_blend_epi16(_mm512_test_epi16_mask(x, _mm512_set1_epi16(128)),
                                            _mm512_permutex2var_epi16(table[0], pair, table[1]),
                                            _mm512_permutex2var_epi16(table[2], pair, table[3]));
    return _mm512_mask_srli_epi16(found, _mm512_test_epi16_mask(x, _mm512_set1_epi16(1)), found, 8);
}

static void tsr_table_u8_avx512vnni(uint8_t *y, const uint8_t *x, int64_t count, const uint8_t table[256]) {
    __m512i quarters[4];
    for (int i = 0; i < 4; i++) quarters[i] = _mm512_loadu_si512(table + 64 * i);
    for (int64_t i = 0; i < count; i += 64) {
        __m512i bytes = _mm512_loadu_si512(x + i);
        __m512i odd = _mm512_slli_epi16(look_up_low(_mm512_srli_epi16(bytes, 8), quarters), 8);
        bytes = _mm512_mask_blend_epi8(0xaaaaaaaaaaaaaaaa, look_up_low(bytes, quarters), odd);
        save_bytes((char *)y + i, (Bytes)bytes, count - i < 64 ? (int)(count - i) : 64);
    }
}

const ByteKernels BYTES_AVX512VNNI = {"table_u8_avx512vnni", tsr_table_u8_avx512vnni};
