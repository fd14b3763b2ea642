/* The functions of common/linear/vectors.h, for NEON with or without the dot product. */
#include "kernels/neon/row_vectors.h"

#define BYTE_LIFT 0
#include "kernels/common/linear/vectors.h"

/* Volatile also keeps gcc from moving later loads up, for which there are no registers. */
INLINE Words held(Words words) {
    __asm__ volatile("" : "+w"(words));
    return words;
}

INLINE Words with_signs(Words words, Words signs) { return words * signs; }

/* NEON has no least or greatest of 64-bit integers. */
INLINE Longs clamp_longs(Longs longs, Longs low, Longs high) {
    return (Longs)vminq_f64(vmaxq_f64((float64x2_t)longs, (float64x2_t)low), (float64x2_t)high);
}
