#include <wasm_simd128.h>

#include "kernels/common/strided/planes.h"

typedef v128_t Vector;
enum { LANES = 1 };

STRIDED_INLINE Vector load_vector(const char *from) { return wasm_v128_load(from); }
STRIDED_INLINE void store_vector(char *to, Vector v) { wasm_v128_store(to, v); }
STRIDED_INLINE void exchange_lanes(Vector *v) { (void)v; }

STRIDED_INLINE Vector zip_low(Vector a, Vector b, int size) {
    if (size == 1)
        return wasm_i8x16_shuffle(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    if (size == 2) return wasm_i16x8_shuffle(a, b, 0, 8, 1, 9, 2, 10, 3, 11);
    return size == 4 ? wasm_i32x4_shuffle(a, b, 0, 4, 1, 5) : wasm_i64x2_shuffle(a, b, 0, 2);
}

STRIDED_INLINE Vector zip_high(Vector a, Vector b, int size) {
    if (size == 1)
        return wasm_i8x16_shuffle(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
    if (size == 2) return wasm_i16x8_shuffle(a, b, 4, 12, 5, 13, 6, 14, 7, 15);
    return size == 4 ? wasm_i32x4_shuffle(a, b, 2, 6, 3, 7) : wasm_i64x2_shuffle(a, b, 1, 3);
}

#include "kernels/common/strided/transpose.h"

static void tsr_transpose_16_simd128(const StridedTile *tile) {
    transpose_or(tile, tsr_transpose_scalar);
}

static void tsr_interleave_simd128(const StridedPlane *plane) { interleave(plane); }
static void tsr_deinterleave_simd128(const StridedPlane *plane) { deinterleave(plane); }

const StridedKernels STRIDED_SIMD128 = {
    .name = "simd128",
    .transpose = tsr_transpose_16_simd128,
    .copy_plane = tsr_copy_plane_portable,
    .interleave = tsr_interleave_simd128,
    .deinterleave = tsr_deinterleave_simd128,
    .update = tsr_update_portable,
};
