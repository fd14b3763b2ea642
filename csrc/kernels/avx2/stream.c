#include <immintrin.h>

#define SET "avx2"
#define TABLE NARROW_AVX2
#define VECTOR 32
#define LANE_BITS 32
#define REGISTERS 8
#include "kernels/common/stream/lanes.h"
#include "kernels/common/stream/partial.h"

INLINE Lanes widen(const char *source, int dtype) {
    const void *at = source;
    switch (dtype) {
    case TSR_INT8: return (Lanes)_mm256_cvtepi8_epi32(_mm_loadl_epi64(at));
    case TSR_UINT8: return (Lanes)_mm256_cvtepu8_epi32(_mm_loadl_epi64(at));
    case TSR_INT16: return (Lanes)_mm256_cvtepi16_epi32(_mm_loadu_si128(at));
    case TSR_UINT16: return (Lanes)_mm256_cvtepu16_epi32(_mm_loadu_si128(at));
    default: return fetch(source);
    }
}

INLINE void narrow(char *target, Lanes lanes, int size, int count) {
    if (size == 8) {
        for (int i = 0; i < count; i++) put_element(target, 8, i, lanes[i]);
        return;
    }
    __m256i x = (__m256i)lanes;
    if (size == 1) {
        x = _mm256_shuffle_epi8(x, _mm256_set1_epi32(0x0c080400));
        x = _mm256_unpacklo_epi32(x, _mm256_castsi128_si256(_mm256_extracti128_si256(x, 1)));
    } else if (size == 2) {
        x = _mm256_permute4x64_epi64(_mm256_shuffle_epi8(x, _mm256_set1_epi64x(0x0d0c090805040100)), 8);
    }
    save_bytes(target, (Bytes)x, size * count);
}

INLINE Lanes least(Lanes a, Lanes b) { return (Lanes)_mm256_min_epi32((__m256i)a, (__m256i)b); }
INLINE Lanes greatest(Lanes a, Lanes b) { return (Lanes)_mm256_max_epi32((__m256i)a, (__m256i)b); }

INLINE Lanes multiply_shift(Lanes a, Lanes b, int64_t round, int shift) {
    __m256i x = (__m256i)a, y = (__m256i)b, bias = _mm256_set1_epi64x(round);
    __m256i even = _mm256_add_epi64(_mm256_mul_epi32(x, y), bias);
    __m256i odd = _mm256_add_epi64(_mm256_mul_epi32(_mm256_srli_epi64(x, 32), _mm256_srli_epi64(y, 32)), bias);
    return (Lanes)_mm256_blend_epi32(_mm256_srlv_epi64(even, _mm256_set1_epi64x(shift)),
                                     _mm256_sllv_epi64(odd, _mm256_set1_epi64x(32 - shift)), 0xaa);
}

INLINE Lanes other_half(Lanes x) { return (Lanes)_mm256_permute4x64_epi64((__m256i)x, 0x4e); }
INLINE Lanes other_pair(Lanes x) { return (Lanes)_mm256_shuffle_epi32((__m256i)x, 0x4e); }
INLINE Lanes other_lane(Lanes x) { return (Lanes)_mm256_shuffle_epi32((__m256i)x, 0xb1); }

INLINE Lane sum_of(Lanes x) {
    x = plus(x, other_half(x));
    x = plus(x, other_pair(x));
    return plus(x, other_lane(x))[0];
}

INLINE Lane greatest_of(Lanes x) {
    x = greatest(x, other_half(x));
    x = greatest(x, other_pair(x));
    return greatest(x, other_lane(x))[0];
}

INLINE Bytes greatest_bytes(Bytes a, Bytes b) { return (Bytes)_mm256_max_epu8((__m256i)a, (__m256i)b); }

#include "kernels/common/stream/narrow.h"

/* A shuffle gives 0 for a negative index. So in each half of the table, row r answers every index
 * from 16r on, and holds its difference from the row before: the differences telescope. */
static void tsr_table_u8_avx2(uint8_t *y, const uint8_t *x, int64_t count, const uint8_t table[256]) {
    __m256i rows[16], before = _mm256_setzero_si256(), sixteen = _mm256_set1_epi8(16);
    for (int r = 0; r < 16; r++) {
        __m256i row = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)(table + 16 * r)));
        rows[r] = r % 8 ? _mm256_xor_si256(row, before) : row;
        before = row;
    }
    for (int64_t i = 0; i < count; i += 32) {
        __m256i bytes = (__m256i)fetch(x + i), index = bytes & _mm256_set1_epi8(127);
        __m256i low = _mm256_setzero_si256(), high = low;
        for (int r = 0; r < 8; r++, index = _mm256_sub_epi8(index, sixteen)) {
            low ^= _mm256_shuffle_epi8(rows[r], index);
            high ^= _mm256_shuffle_epi8(rows[8 + r], index);
        }
        bytes = _mm256_blendv_epi8(low, high, bytes);
        save_bytes((char *)y + i, (Bytes)bytes, count - i < 32 ? (int)(count - i) : 32);
    }
}

typedef __m128i Block;

INLINE Block shuffled(const void *source, const void *order) {
    return _mm_shuffle_epi8(_mm_loadu_si128(source), _mm_loadu_si128(order));
}

#include "kernels/common/stream/pick.h"

const ByteKernels BYTES_AVX2 = {"table_u8_avx2", tsr_table_u8_avx2};
const PickKernel PICK_AVX2 = {"gather_u8_avx2", pick_lines};
