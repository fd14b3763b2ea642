/* `linear` on sdot, which takes the weights as they are, and past its limits on smlal. */
#define HAS_DOT_PRODUCT
#include "kernels/neon/linear_vectors.h"

#include "kernels/common/linear/kernels.h"

enum { MOST_IN_DIGITS = 257 * INT8_MAX };

static void quantize_digits(const Linear *linear, const void *x, char *row, int32_t *scratch) {
    Quantizer by = prepare_row(linear, x, (RowHead *)row, scratch);
    for (int64_t k = 0, width = linear->width; k < width; k += 2 * LANES) {
        int16x8_t whole = (int16x8_t)pack_halves(quantized_at(scratch + k, &by, 0),
                                                 quantized_at(scratch + k + LANES, &by, 0));
        int32x2x2_t digits = {{(int32x2_t)vmovn_s16(whole), (int32x2_t)vrshrn_n_s16(whole, 8)}};
        vst2_s32((int32_t *)(row + HEAD_BYTES + 2 * k), digits);
    }
}

TILING(BYTES, linear_i8_6x16_neondot, quantize_bytes, FORM_BYTES, INT8_MAX, 6, 1, 4, 0)
TILING(DIGITS, linear_i15_3x16_neondot, quantize_digits, FORM_DIGITS, MOST_IN_DIGITS, 3, 1, 2, 0)
TILING(PAIRS, linear_i16_3x16_neondot, quantize_pairs, FORM_PAIRS, INT16_MAX, 3, 1, 2, 2)

const LinearKernels LINEAR_NEONDOT = {
    {&BYTES.kernel, &DIGITS.kernel, &PAIRS.kernel}, arrange_bias, "embed_neondot", embed_row,
};
