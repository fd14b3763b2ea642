#include "kernels/attention.h"
#include "kernels/simd128/row_vectors.h"
#include "kernels/simd128/runs.h"

#define HAS_MULTIPLY_LINES
#define HAS_OWN_WEIGHTS

/* A weight is an exact float. Its floor, added to 2^23, lies in the low bits of the sum. */
INLINE Words shift_weights(Words weights, Words counts) {
    Words factors = (127 - lesser_unsigned(counts, repeated(32))) << 23;
    Words floors = wasm_f32x4_floor(wasm_f32x4_mul(wasm_f32x4_convert_i32x4(weights), factors));
    return wasm_f32x4_add(floors, wasm_f32x4_splat(0x1p23f)) - wasm_f32x4_splat(0x1p23f);
}

/* ATTEND-5, in words, since the high half of a 16-bit product takes ten instructions. */
INLINE void weights_of(const Words below[2], Words weights[2]) {
    UNROLLED for (int i = 0; i < 2; i++) {
        Words f = below[i] & 0xfff, m = 7576 - (f * 1298 >> 12);
        m = 32768 - (f * (22664 - (f * m >> 12)) >> 12);
        weights[i] = shift_weights(m << 8, wasm_u32x4_shr(below[i], 12));
    }
}

INLINE void multiply_rows(int rows, const char *digits, const char *panel, int lines, char *target,
                          intptr_t pitch) {
    const char *runs[RUN_ROWS];
    Words sums[RUN_ROWS][2] = {{{0}}};
    UNROLLED for (int r = 0; r < rows; r++) runs[r] = digits + r * DIGITS_PITCH;
    add_runs(rows, runs, panel, panel + lines * RUN_LINE, sums);
    store_runs(rows, sums, target, pitch);
}

INLINE void multiply_lines(int rows, const char *digits, const char *panel, int lines, char *target,
                           intptr_t pitch) {
    int most = rows > RUN_ROWS ? (rows + 1) / 2 : rows;
    multiply_rows(most, digits, panel, lines, target, pitch);
    if (rows > most)
        multiply_rows(rows - most, digits + most * DIGITS_PITCH, panel, lines, target + most * pitch,
                      pitch);
}

#include "kernels/common/rows/attention.h"

const AttentionKernels ATTENTION_SIMD128 = ATTENTION_KERNELS("attention_simd128");
