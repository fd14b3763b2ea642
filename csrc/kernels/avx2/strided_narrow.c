/* Half-width vectors, for tiles that are narrower than 32 bytes. */
#include <immintrin.h>

#include "kernels/strided.h"

typedef __m128i Vector;
enum { LANES = 1 };

STRIDED_INLINE Vector load_vector(const char *from) { return _mm_loadu_si128((const void *)from); }
STRIDED_INLINE void store_vector(char *to, Vector v) { _mm_storeu_si128((void *)to, v); }
STRIDED_INLINE void exchange_lanes(Vector *v) { (void)v; }

STRIDED_INLINE Vector zip_low(Vector a, Vector b, int size) {
    if (size == 1) return _mm_unpacklo_epi8(a, b);
    if (size == 2) return _mm_unpacklo_epi16(a, b);
    return size == 4 ? _mm_unpacklo_epi32(a, b) : _mm_unpacklo_epi64(a, b);
}

STRIDED_INLINE Vector zip_high(Vector a, Vector b, int size) {
    if (size == 1) return _mm_unpackhi_epi8(a, b);
    if (size == 2) return _mm_unpackhi_epi16(a, b);
    return size == 4 ? _mm_unpackhi_epi32(a, b) : _mm_unpackhi_epi64(a, b);
}

#include "kernels/common/strided/transpose.h"

void tsr_transpose_16_avx2(const StridedTile *tile) { transpose_or(tile, tsr_transpose_scalar); }
