/* `linear` on vpmaddubsw for a limit of up to 127, and otherwise on vpmaddwd. */
#include "kernels/avx2/linear_vectors.h"

#define HAS_AVX2_FORMS

/* A step of either form has two vectors of weights for each of a row's two words. */
#define STEP_OPERANDS(weights, channels)                                                         \
    [w0] "x"(weights[0]), [w1] "x"(weights[1]), [w2] "x"(weights[2]), [w3] "x"(weights[3]),      \
        [first] "m"(*(const char(*)[4])channels), [second] "m"(*(const char(*)[4])(channels + 4))

#include "kernels/avx2/linear_crossed.h"
#include "kernels/avx2/linear_quads.h"
#include "kernels/common/linear/kernels.h"

static void quantize_quads(const Linear *linear, const void *x, char *row, int32_t *scratch) {
    quantize_bytes(linear, x, row, scratch);
    take_excesses(row, (linear->width + 3) / 4);
}

static void quantize_crossed(const Linear *linear, const void *x, char *row, int32_t *scratch) {
    quantize_pairs(linear, x, row, scratch);
    ((RowHead *)row)->start = (int32_t)-(uint32_t)row_term(row + HEAD_BYTES, linear->width);
}

TILING(QUADS, linear_i8_4x16_avx2, quantize_quads, FORM_QUADS, INT8_MAX, 4, 1, 1, 1)
TILING(CROSSED, linear_i15_4x16_avx2, quantize_crossed, FORM_CROSSED, MOST_CROSSED, 4, 1, 1, 2)
TILING(PAIRS, linear_i16_4x16_avx2, quantize_pairs, FORM_PAIRS, INT16_MAX, 4, 1, 4, 2)

const LinearKernels LINEAR_AVX2 = {
    {&QUADS.kernel, &CROSSED.kernel, &PAIRS.kernel}, arrange_bias, "embed_avx2", embed_row,
};
