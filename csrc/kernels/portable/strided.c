#include "kernels/common/strided/planes.h"

enum { WIDEST_BAND = 8, FEW_COLUMNS = 8 };

STRIDED_INLINE void gather_column(char *to, int64_t step, const char *const *rows, int64_t at,
                                  int band, int64_t size, int piece) {
    if (band == WIDEST_BAND && size == piece && piece <= 2 && step == size) { /* one store */
        char column[2 * WIDEST_BAND];
#pragma GCC unroll 8
        for (int k = 0; k < band; k++) memcpy(column + k * piece, rows[k] + at, (size_t)piece);
        memcpy(to, column, (size_t)(band * piece));
        return;
    }
#pragma GCC unroll 8
    for (int k = 0; k < band; k++) move_element(to + k * step, rows[k] + at, size, piece);
}

/* A band of rows is read side by side, so that each column's part is written in one go. */
STRIDED_INLINE void gather_band(const StridedTile *t, int64_t row, int band, int64_t size,
                                int piece) {
    const int ahead = t->prefetch && row + 2 * band <= t->row_count;
    const int64_t *columns = t->columns;
    const char *rows[WIDEST_BAND];
    char *to = t->to + row * t->step;
    for (int k = 0; k < band; k++) rows[k] = t->from + t->rows[row + k];
    if (t->run == 1 && !ahead) {
        for (int64_t g = 0; g < t->segment_count; g++)
            gather_column(to + columns[g], t->step, rows, t->segments[g], band, size, piece);
        return;
    }
    for (int64_t g = 0, fetched = -CACHE_LINE; g < t->segment_count; g++)
        for (int64_t i = 0, at = t->segments[g]; i < t->run; i++, at += size) {
            if (ahead && (uint64_t)at - (uint64_t)fetched >= CACHE_LINE)
                for (int64_t line = 0; line < size; line += CACHE_LINE, fetched = at)
                    for (int k = 0; k < band; k++)
                        __builtin_prefetch(t->from + t->rows[row + band + k] + at + line, 0, 2);
            gather_column(to + *columns++, t->step, rows, at, band, size, piece);
        }
}

/* With few columns, setting up a band would cost more than it moves. */
STRIDED_INLINE void gather_by_columns(const StridedTile *t, int64_t size, int piece) {
    for (int64_t c = 0; c < t->segment_count * t->run; c++) {
        const char *from = t->from + t->segments[c / t->run] + c % t->run * size;
        char *to = t->to + t->columns[c];
#pragma GCC unroll 4
        for (int64_t r = 0; r < t->row_count; r++)
            move_element(to + r * t->step, from + t->rows[r], size, piece);
    }
}

STRIDED_INLINE void gather(const StridedTile *tile, int64_t size, int piece) {
    const StridedTile t = *tile;
    const int small = piece && piece < 32;
    if (small && t.segment_count * t.run <= FEW_COLUMNS) {
        gather_by_columns(&t, size, piece);
        return;
    }
    for (int64_t row = 0, left; (left = t.row_count - row) > 0;) {
        const int band = small && left >= 8 ? 8 : small && left >= 3 ? 3 : left >= 2 ? 2 : 1;
        if (band == 8) gather_band(&t, row, 8, size, piece);
        else if (band == 3) gather_band(&t, row, 3, size, piece);
        else if (band == 2) gather_band(&t, row, 2, size, piece);
        else gather_band(&t, row, 1, size, piece);
        row += band;
    }
}

void tsr_transpose_scalar(const StridedTile *tile) { FOR_ELEMENT_SIZE(gather, tile, tile->size); }
void tsr_copy_plane_portable(const StridedPlane *plane) { copy_plane(plane); }
static void tsr_interleave_portable(const StridedPlane *plane) { interleave(plane); }
static void tsr_deinterleave_portable(const StridedPlane *plane) { deinterleave(plane); }

const StridedKernels STRIDED_PORTABLE = {
    .name = "portable",
    .transpose = tsr_transpose_scalar,
    .copy_plane = tsr_copy_plane_portable,
    .interleave = tsr_interleave_portable,
    .deinterleave = tsr_deinterleave_portable,
    .update = tsr_update_portable,
};
