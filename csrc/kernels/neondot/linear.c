/* `linear` on sdot, which takes the weights as they are, and on smlal past a limit of 127. */
#include "kernels/neon/linear_vectors.h"

#include "kernels/common/linear/kernels.h"

TILING(BYTES, linear_i8_6x16_neondot, quantize_bytes, FORM_BYTES, INT8_MAX, 6, 1, 4, 0)
TILING(PAIRS, linear_i16_3x16_neondot, quantize_pairs, FORM_PAIRS, INT16_MAX, 3, 1, 2, 2)

const LinearKernels LINEAR_NEONDOT = {
    {&BYTES.kernel, &PAIRS.kernel}, arrange_bias, "embed_neondot", embed_row,
};
