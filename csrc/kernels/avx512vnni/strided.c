#include <immintrin.h>

#include "kernels/strided.h"

typedef __m512i Vector;
enum { LANES = 4 };

STRIDED_INLINE Vector load_vector(const char *from) { return _mm512_loadu_si512(from); }
STRIDED_INLINE void store_vector(char *to, Vector v) { _mm512_storeu_si512(to, v); }

STRIDED_INLINE Vector zip_low(Vector a, Vector b, int size) {
    if (size == 1) return _mm512_unpacklo_epi8(a, b);
    if (size == 2) return _mm512_unpacklo_epi16(a, b);
    return size == 4 ? _mm512_unpacklo_epi32(a, b) : _mm512_unpacklo_epi64(a, b);
}

STRIDED_INLINE Vector zip_high(Vector a, Vector b, int size) {
    if (size == 1) return _mm512_unpackhi_epi8(a, b);
    if (size == 2) return _mm512_unpackhi_epi16(a, b);
    return size == 4 ? _mm512_unpackhi_epi32(a, b) : _mm512_unpackhi_epi64(a, b);
}

STRIDED_INLINE void exchange_lanes(Vector *v) {
    const Vector low01 = _mm512_shuffle_i32x4(v[0], v[1], 0x44);
    const Vector high01 = _mm512_shuffle_i32x4(v[0], v[1], 0xee);
    const Vector low23 = _mm512_shuffle_i32x4(v[2], v[3], 0x44);
    const Vector high23 = _mm512_shuffle_i32x4(v[2], v[3], 0xee);
    v[0] = _mm512_shuffle_i32x4(low01, low23, 0x88);
    v[1] = _mm512_shuffle_i32x4(low01, low23, 0xdd);
    v[2] = _mm512_shuffle_i32x4(high01, high23, 0x88);
    v[3] = _mm512_shuffle_i32x4(high01, high23, 0xdd);
}

#include "kernels/common/strided/transpose.h"

static void tsr_transpose_64_avx512(const StridedTile *tile) {
    transpose_or(tile, tsr_transpose_32_avx2);
}

const StridedKernels STRIDED_AVX512VNNI = {
    .name = "avx512vnni",
    .clashes = 1,
    .transpose = tsr_transpose_64_avx512,
    .copy_plane = tsr_copy_plane_avx2,
    .interleave = tsr_interleave_avx2,
    .deinterleave = tsr_deinterleave_avx2,
    .stream = tsr_copy_uncached_avx2,
    .fence = tsr_fence_avx2,
    .update = tsr_update_avx2,
};
