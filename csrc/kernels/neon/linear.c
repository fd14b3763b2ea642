/* `linear` on smlal. */
#include "kernels/neon/linear_vectors.h"

#include "kernels/common/linear/kernels.h"

TILING(PAIRS, linear_i16_3x16_neon, quantize_pairs, FORM_PAIRS, INT16_MAX, 3, 1, 2, 2)

const LinearKernels LINEAR_NEON = {
    {&PAIRS.kernel}, arrange_bias, "embed_neon", embed_row,
};
