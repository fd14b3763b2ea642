/* `linear` for any machine and byte order. */
#include "kernels/portable/row_vectors.h"

#define BYTE_LIFT 0
#include "kernels/common/linear/vectors.h"

INLINE Words held(Words words) { return words; }

INLINE Words with_signs(Words words, Words signs) { return (words ^ signs >> 1) - (signs >> 1); }

INLINE Longs clamp_longs(Longs longs, Longs low, Longs high) {
    return (Longs){at_most(at_least(longs[0], low[0]), high[0]),
                   at_most(at_least(longs[1], low[1]), high[1])};
}

#include "kernels/common/linear/kernels.h"

TILING(PAIRS, linear_i16_2x16_portable, quantize_pairs, FORM_PAIRS, INT16_MAX, 2, 1, 1, 2)

const LinearKernels LINEAR_PORTABLE = {
    {&PAIRS.kernel}, arrange_bias, "embed_portable", embed_row,
};
