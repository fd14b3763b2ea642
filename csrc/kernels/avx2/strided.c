#include <immintrin.h>
#include <string.h>

#include "kernels/strided.h"

typedef __m256i Vector;
enum { LANES = 2 };

STRIDED_INLINE Vector load_vector(const char *at) { return _mm256_loadu_si256((const void *)at); }
STRIDED_INLINE void store_vector(char *to, Vector v) { _mm256_storeu_si256((void *)to, v); }

STRIDED_INLINE Vector zip_low(Vector a, Vector b, int size) {
    if (size == 1) return _mm256_unpacklo_epi8(a, b);
    if (size == 2) return _mm256_unpacklo_epi16(a, b);
    return size == 4 ? _mm256_unpacklo_epi32(a, b) : _mm256_unpacklo_epi64(a, b);
}

STRIDED_INLINE Vector zip_high(Vector a, Vector b, int size) {
    if (size == 1) return _mm256_unpackhi_epi8(a, b);
    if (size == 2) return _mm256_unpackhi_epi16(a, b);
    return size == 4 ? _mm256_unpackhi_epi32(a, b) : _mm256_unpackhi_epi64(a, b);
}

STRIDED_INLINE void exchange_lanes(Vector *v) {
    const Vector low = _mm256_permute2x128_si256(v[0], v[1], 0x20);
    v[1] = _mm256_permute2x128_si256(v[0], v[1], 0x31);
    v[0] = low;
}

#include "kernels/common/strided/transpose.h"

void tsr_transpose_32_avx2(const StridedTile *tile) { transpose_or(tile, tsr_transpose_16_avx2); }

/* An ordinary store would wait for the rest of its line to be read. */
STRIDED_INLINE void stream_part_line(char *to, const char *from, int64_t bytes) {
    const uintptr_t grain = (uintptr_t)to | (uintptr_t)bytes;
    if (grain % STREAM_GRAIN) memcpy(to, from, (size_t)bytes);
    else if (grain % 16 == 0)
        for (int64_t at = 0; at < bytes; at += 16)
            _mm_stream_si128((void *)(to + at), _mm_loadu_si128((const void *)(from + at)));
    else
        for (int64_t at = 0; at < bytes; at += STREAM_GRAIN) {
            int word;
            memcpy(&word, from + at, sizeof word);
            _mm_stream_si32((void *)(to + at), word);
        }
}

void tsr_copy_uncached_avx2(char *to, const char *from, int64_t bytes) {
    int64_t at = (int64_t)(-(uintptr_t)to % CACHE_LINE);
    if (at > bytes) at = bytes;
    stream_part_line(to, from, at);
    for (; at + CACHE_LINE <= bytes; at += CACHE_LINE) {
        _mm256_stream_si256((void *)(to + at), load_vector(from + at));
        _mm256_stream_si256((void *)(to + at + 32), load_vector(from + at + 32));
    }
    stream_part_line(to + at, from + at, bytes - at);
}

void tsr_fence_avx2(void) { _mm_sfence(); }

const StridedKernels STRIDED_AVX2 = {
    .name = "avx2",
    .transpose = tsr_transpose_32_avx2,
    .copy_plane = tsr_copy_plane_avx2,
    .interleave = tsr_interleave_avx2,
    .deinterleave = tsr_deinterleave_avx2,
    .stream = tsr_copy_uncached_avx2,
    .fence = tsr_fence_avx2,
    .update = tsr_update_avx2,
};
