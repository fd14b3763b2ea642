/* `linear` on vpmaddubsw for a limit of up to 127, and otherwise on vpmaddwd. */
#include "kernels/avx2/linear_vectors.h"

#include "kernels/avx2/linear_quads.h"

#include "kernels/common/linear/kernels.h"

static void quantize_quads(const Linear *linear, const void *x, char *row, int32_t *scratch) {
    quantize_bytes(linear, x, row, scratch);
    take_excesses(row, (linear->width + 3) / 4);
}

TILING(BYTES, linear_i8_4x16_avx2, quantize_quads, FORM_QUADS, 4, 1, 1, 1)
TILING(PAIRS, linear_i16_6x16_avx2, quantize_pairs, FORM_PAIRS, 6, 1, 4, 2)

const LinearKernels LINEAR_AVX2 = {
    &BYTES.kernel, &PAIRS.kernel, arrange_bias, "embed_avx2", embed_row,
};
