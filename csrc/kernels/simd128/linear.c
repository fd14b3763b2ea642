/* `linear` on i32x4.dot_i16x8_s. */
#include "kernels/simd128/row_vectors.h"

#define BYTE_LIFT 0
#include "kernels/common/linear/vectors.h"

INLINE Words held(Words words) { return words; }

INLINE Words with_signs(Words words, Words signs) { return words * signs; }

/* WebAssembly has no least or greatest of 64-bit integers. */
INLINE Longs clamp_longs(Longs longs, Longs low, Longs high) {
    return (Longs)wasm_f64x2_pmin(wasm_f64x2_pmax((Words)longs, (Words)low), (Words)high);
}

#include "kernels/common/linear/kernels.h"
#include "kernels/simd128/linear_halves.h"

SIX_TILES(in_place_, FORM_PAIRS, IN_PLACE, HALF_ROWS, 1, 1, 2)

static const Tiling PAIRS;

static void linear_i16_4x8_simd128(const Linear *linear, const LinearPiece *piece) {
    multiply(&PAIRS, linear, piece);
}

static const Tiling PAIRS = {
    {"linear_i16_4x8_simd128", INT16_MAX, HALF_ROWS, 2, 2, 0, quantize_pairs, linear_i16_4x8_simd128},
    FORM_PAIRS, 1, 1, SIX_NAMES(in_place_), {kept_1, kept_2, kept_3, kept_4}, keeping,
};

const LinearKernels LINEAR_SIMD128 = {
    {&PAIRS.kernel}, arrange_bias, "embed_simd128", embed_row,
};
