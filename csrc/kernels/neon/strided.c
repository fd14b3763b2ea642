/* The plain loops need no second copy here: NEON is part of the base architecture, so the portable
 * ones are already vectorised. Arm cores bypass the cache by themselves on whole-line writes. */
#include <arm_neon.h>

#include "kernels/common/strided/planes.h"

typedef uint8x16_t Vector;
enum { LANES = 1 };

STRIDED_INLINE Vector load_vector(const char *from) { return vld1q_u8((const uint8_t *)from); }
STRIDED_INLINE void store_vector(char *to, Vector v) { vst1q_u8((uint8_t *)to, v); }
STRIDED_INLINE void exchange_lanes(Vector *v) { (void)v; }

STRIDED_INLINE Vector zip_low(Vector a, Vector b, int size) {
    if (size == 1) return vzip1q_u8(a, b);
    if (size == 2) return (Vector)vzip1q_u16((uint16x8_t)a, (uint16x8_t)b);
    if (size == 4) return (Vector)vzip1q_u32((uint32x4_t)a, (uint32x4_t)b);
    return (Vector)vzip1q_u64((uint64x2_t)a, (uint64x2_t)b);
}

STRIDED_INLINE Vector zip_high(Vector a, Vector b, int size) {
    if (size == 1) return vzip2q_u8(a, b);
    if (size == 2) return (Vector)vzip2q_u16((uint16x8_t)a, (uint16x8_t)b);
    if (size == 4) return (Vector)vzip2q_u32((uint32x4_t)a, (uint32x4_t)b);
    return (Vector)vzip2q_u64((uint64x2_t)a, (uint64x2_t)b);
}

#include "kernels/common/strided/transpose.h"

static void tsr_transpose_16_neon(const StridedTile *tile) {
    transpose_or(tile, tsr_transpose_scalar);
}

static void tsr_interleave_neon(const StridedPlane *plane) { interleave(plane); }
static void tsr_deinterleave_neon(const StridedPlane *plane) { deinterleave(plane); }

const StridedKernels STRIDED_NEON = {
    .name = "neon",
    .transpose = tsr_transpose_16_neon,
    .copy_plane = tsr_copy_plane_portable,
    .interleave = tsr_interleave_neon,
    .deinterleave = tsr_deinterleave_neon,
    .update = tsr_update_portable,
};
