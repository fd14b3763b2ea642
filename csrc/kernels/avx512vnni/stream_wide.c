#include <immintrin.h>

#define SET "avx512vnni"
#define TABLE WIDE_AVX512VNNI
#define VECTOR 64
#define LANE_BITS 64
#define REGISTERS 8
#include "kernels/common/stream/lanes.h"

INLINE Lanes widen(const char *source, int dtype) {
    const void *at = source;
    switch (dtype) {
    case TSR_INT8: return (Lanes)_mm512_cvtepi8_epi64(_mm_loadl_epi64(at));
    case TSR_UINT8: return (Lanes)_mm512_cvtepu8_epi64(_mm_loadl_epi64(at));
    case TSR_INT16: return (Lanes)_mm512_cvtepi16_epi64(_mm_loadu_si128(at));
    case TSR_UINT16: return (Lanes)_mm512_cvtepu16_epi64(_mm_loadu_si128(at));
    case TSR_INT32: return (Lanes)_mm512_cvtepi32_epi64(_mm256_loadu_si256(at));
    case TSR_UINT32: return (Lanes)_mm512_cvtepu32_epi64(_mm256_loadu_si256(at));
    default: return fetch(source);
    }
}

INLINE void narrow(char *target, Lanes lanes, int size, int count) {
    __mmask8 mask = (__mmask8)((1u << count) - 1);
    if (size == 1) _mm_mask_storeu_epi8(target, mask, _mm512_cvtepi64_epi8((__m512i)lanes));
    else if (size == 2) _mm_mask_storeu_epi16(target, mask, _mm512_cvtepi64_epi16((__m512i)lanes));
    else if (size == 4) _mm256_mask_storeu_epi32(target, mask, _mm512_cvtepi64_epi32((__m512i)lanes));
    else _mm512_mask_storeu_epi64(target, mask, (__m512i)lanes);
}

INLINE Lanes least(Lanes a, Lanes b) { return (Lanes)_mm512_min_epi64((__m512i)a, (__m512i)b); }
INLINE Lanes greatest(Lanes a, Lanes b) { return (Lanes)_mm512_max_epi64((__m512i)a, (__m512i)b); }
INLINE Lane greatest_of(Lanes lanes) { return _mm512_reduce_max_epi64((__m512i)lanes); }

INLINE Lane sum_of(Lanes lanes) {
    UnsignedLane total = 0;
    for (int i = 0; i < LANES; i++) total += (UnsignedLane)lanes[i];
    return (Lane)total;
}

#include "kernels/common/stream/wide.h"
