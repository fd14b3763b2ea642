#include "kernels/strided_planes.h"

/* A band of rows is read side by side, so that each column's part is written in one go. */
STRIDED_INLINE void gather_band(const StridedTile *t, int64_t row, int band, int64_t size,
                                int piece) {
    const int ahead = t->prefetch && row + 2 * band <= t->row_count;
    const int64_t *columns = t->columns;
    const char *rows[8];
    for (int k = 0; k < band; k++) rows[k] = t->from + t->rows[row + k];
    for (int64_t g = 0, fetched = -CACHE_LINE; g < t->segment_count; g++)
        for (int64_t i = 0, at = t->segments[g]; i < t->run; i++, at += size) {
            char *to = t->to + *columns++ + row * size;
            if (ahead && (uint64_t)(at - fetched) >= CACHE_LINE)
                for (int64_t line = 0; line < size; line += CACHE_LINE, fetched = at)
                    for (int k = 0; k < band; k++)
                        __builtin_prefetch(t->from + t->rows[row + band + k] + at + line, 0, 2);
#pragma GCC unroll 8
            for (int k = 0; k < band; k++) move_element(to + k * size, rows[k] + at, size, piece);
        }
}

STRIDED_INLINE void gather(const StridedTile *tile, int64_t size, int piece) {
    const StridedTile t = *tile;
    int64_t row = 0;
    if (piece && piece < 32)
        for (; row + 8 <= t.row_count; row += 8) gather_band(&t, row, 8, size, piece);
    for (; row + 2 <= t.row_count; row += 2) gather_band(&t, row, 2, size, piece);
    if (row < t.row_count) gather_band(&t, row, 1, size, piece);
}

void tsr_transpose_scalar(const StridedTile *tile) { FOR_ELEMENT_SIZE(gather, tile, tile->size); }
void tsr_copy_plane_portable(const StridedPlane *plane) { copy_plane(plane); }
static void tsr_interleave_portable(const StridedPlane *plane) { interleave(plane); }
static void tsr_deinterleave_portable(const StridedPlane *plane) { deinterleave(plane); }

const StridedKernels tsr_strided_portable = {
    .name = "portable",
    .transpose = tsr_transpose_scalar,
    .copy_plane = tsr_copy_plane_portable,
    .interleave = tsr_interleave_portable,
    .deinterleave = tsr_deinterleave_portable,
    .update = tsr_update_portable,
};
