/* `linear` on i32x4.dot_i16x8_s. */
#include "kernels/simd128/row_vectors.h"
#include "kernels/simd128/runs.h"

#define BYTE_LIFT 0
#include "kernels/common/linear/vectors.h"

INLINE Words held(Words words) { return words; }

INLINE Words with_signs(Words words, Words signs) { return words * signs; }

/* WebAssembly has no least or greatest of 64-bit integers. */
INLINE Longs clamp_longs(Longs longs, Longs low, Longs high) {
    return (Longs)wasm_f64x2_pmin(wasm_f64x2_pmax((Words)longs, (Words)low), (Words)high);
}

#include "kernels/common/linear/kernels.h"
#include "kernels/simd128/linear_crossed.h"

enum { BLOCK_ROWS = 132 }; /* that share one widening of the weights */

TILING(PAIRS, linear_i16_2x16_simd128, quantize_pairs, FORM_PAIRS, INT16_MAX, 2, 1, 1, 2)

static void quantize_crossed(const Linear *linear, const void *x, char *row, int32_t *scratch) {
    Words terms = {0};
    quantize_pairs(linear, x, row, scratch);
    for (int64_t k = 0; k < linear->width; k += 2 * LANES) {
        Words both = load_words(row + HEAD_BYTES + 2 * k);
        terms = add_pairs(terms, both, wasm_u64x2_shr(both, 32));
    }
    ((RowHead *)row)->start = (int32_t)-(uint32_t)sum_of(terms);
}

/* WebAssembly has no prefetch. Loads with nothing between them still have many lines on their way. */
INLINE void fetch_strip(const Work *work) {
    for (intptr_t at = 0, end = (intptr_t)work->words * PANEL_WORD; at < end; at += PANEL_WORD)
        UNROLLED for (int p = 0; p < STRIP_PANELS; p++)
            (void)*(const volatile char *)(work->panels[p] + at);
}

static void linear_i15_3x8_simd128(const Linear *linear, const LinearPiece *piece) {
    Work work = begin_work(&PAIRS, linear, piece);
    Words sums[BLOCK_ROWS][STRIP_VECTORS];
    Columns columns;
    fetch_strip(&work);
    find_columns(linear, &piece->strip, &columns);
    for (int row = 0; row < piece->rows; row += BLOCK_ROWS) {
        int rows = (int)at_most(piece->rows - row, BLOCK_ROWS);
        work.rows = piece->quantized + row * work.pitch;
        for (int p = 0; p < work.panel_count; p++) {
            HalfPanel halves[2];
            widen_panel(work.panels[p], (intptr_t)work.words, work.kept, halves);
            for (int i = 0; i < 2; i++)
                sum_half(work.rows, (intptr_t)work.pitch, rows, &halves[i],
                         (char *)&sums[0][p * PANEL_VECTORS + 2 * i]);
        }
        finish_rows(linear, &columns, &work, rows, sums,
                    piece->y + row * linear->outputs * linear->y_size);
    }
}

static const LinearKernel CROSSED = {
    .name = "linear_i15_3x8_simd128", .most_limit = MOST_CROSSED, .tile_rows = 2, .row_size = 2,
    .kept_size = 2, .must_keep = 1, .quantize = quantize_crossed, .multiply = linear_i15_3x8_simd128,
};

const LinearKernels LINEAR_SIMD128 = {
    {&CROSSED, &PAIRS.kernel}, arrange_bias, "embed_simd128", embed_row,
};
