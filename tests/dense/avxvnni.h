/* The two instructions of AVX-VNNI, after Intel's descriptions, so that its kernels run on AVX2. */
#include <immintrin.h>
#include <stdint.h>

#define _mm256_dpbusd_avx_epi32 dot_bytes
#define _mm256_dpwssd_avx_epi32(sums, a, b) _mm256_add_epi32(sums, _mm256_madd_epi16(a, b))

typedef uint8_t UInt8x32 __attribute__((vector_size(32)));
typedef int8_t Int8x32 __attribute__((vector_size(32)));
typedef uint32_t UInt32x8 __attribute__((vector_size(32)));

static __attribute__((noinline, unused)) __m256i dot_bytes(__m256i sums, __m256i a, __m256i b) {
    UInt32x8 result = (UInt32x8)sums;
    for (int i = 0; i < 32; i++) result[i / 4] += ((UInt8x32)a)[i] * ((Int8x32)b)[i];
    return (__m256i)result;
}
