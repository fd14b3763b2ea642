/* A tile transposed in registers, in square blocks one vector wide. The including file defines:
 *
 *   Vector, LANES            a register, and how many 16-byte lanes it has
 *   load_vector, store_vector
 *   zip_low, zip_high        interleave the elements of two vectors' low or high half-lanes
 *   exchange_lanes           transposes LANES vectors as a matrix of lanes
 */
#include "kernels/strided.h"

enum { VECTOR_BYTES = 16 * LANES };

/* Transposes each lane of `side` vectors: log2(side) perfect shuffles swap row and column. */
STRIDED_INLINE void transpose_lanes(Vector *v, int side, int size) {
#pragma GCC unroll 4
    for (int round = 0; round < __builtin_ctz((unsigned)side); round++) {
        Vector zipped[16];
#pragma GCC unroll 8
        for (int i = 0; i < side / 2; i++) {
            zipped[2 * i] = zip_low(v[i], v[i + side / 2], size);
            zipped[2 * i + 1] = zip_high(v[i], v[i + side / 2], size);
        }
#pragma GCC unroll 16
        for (int i = 0; i < side; i++) v[i] = zipped[i];
    }
}

STRIDED_INLINE void transpose_block(char *to, const int64_t *columns, const char *from,
                                    const int64_t *rows, int size) {
    const int side = 16 / size;
    Vector bands[LANES][16];
#pragma GCC unroll 4
    for (int band = 0; band < LANES; band++) {
#pragma GCC unroll 16
        for (int i = 0; i < side; i++) bands[band][i] = load_vector(from + rows[band * side + i]);
        transpose_lanes(bands[band], side, size);
    }
#pragma GCC unroll 16
    for (int i = 0; i < side; i++) {
        Vector lanes[LANES];
#pragma GCC unroll 4
        for (int band = 0; band < LANES; band++) lanes[band] = bands[band][i];
        exchange_lanes(lanes);
#pragma GCC unroll 4
        for (int lane = 0; lane < LANES; lane++)
            store_vector(to + columns[lane * side + i], lanes[lane]);
    }
}

/* A band of rows is a cache line of each column. A last block that would stick out steps back, and
 * moves some elements a second time. */
STRIDED_INLINE void transpose_sized(const StridedTile *tile, int size) {
    const StridedTile t = *tile;
    const int side = VECTOR_BYTES / size, band = CACHE_LINE / size;
    const int64_t last_row = t.row_count - side, last_column = t.run - side;
    for (int64_t top = 0; top < t.row_count; top += band) {
        const int64_t end = top + band < t.row_count ? top + band : t.row_count;
        const int64_t next_end = end + band < t.row_count ? end + band : t.row_count;
        for (int64_t g = 0; g < t.segment_count; g++)
            for (int64_t c = 0; c < t.run; c += side) {
                const int64_t column = c < last_column ? c : last_column;
                const char *from = t.from + t.segments[g] + column * size;
                if (t.prefetch && c * size % CACHE_LINE == 0)
                    for (int64_t r = end; r < next_end; r++)
                        __builtin_prefetch(from + t.rows[r], 0, 2);
                for (int64_t r = top; r < end; r += side) {
                    const int64_t row = r < last_row ? r : last_row;
                    transpose_block(t.to + row * size, t.columns + g * t.run + column, from,
                                    t.rows + row, size);
                }
            }
    }
}

STRIDED_INLINE void transpose_or(const StridedTile *tile, void (*narrower)(const StridedTile *)) {
    const int64_t size = tile->size;
    const int64_t side = tile->row_count < tile->run ? tile->row_count : tile->run;
    if (side * size < VECTOR_BYTES || tile->step != size) narrower(tile);
    else if (size == 1) transpose_sized(tile, 1);
    else if (size == 2) transpose_sized(tile, 2);
    else if (size == 4) transpose_sized(tile, 4);
    else if (size == 8 && LANES > 1) transpose_sized(tile, 8);
    else if (size == 16 && LANES > 2) transpose_sized(tile, 16);
    else narrower(tile);
}
