/* The strided tiler's kernels. Sizes, steps and offsets are bytes, at any alignment, and no kernel
 * touches a byte outside the elements that it is given. */
#ifndef TESSERA_KERNELS_STRIDED_H
#define TESSERA_KERNELS_STRIDED_H

#include <stdint.h>

#define STRIDED_INLINE static inline __attribute__((always_inline))

enum { CACHE_LINE = 64, MAX_WOVEN = 4, STREAM_GRAIN = 4 };

/* Moves the element at   from + rows[r] + segments[g] + i * size
 *                   to   to + columns[g * run + i] + r * step,   for each r, g and i < run. */
typedef struct {
    char *to;
    const char *from;
    const int64_t *rows, *segments, *columns;
    int64_t row_count, segment_count, run, size, step;
    int prefetch; /* the source is unlikely to be in cache */
} StridedTile;

/* Two nested loops over elements; index 0 is the inner one. */
typedef struct {
    char *to;
    const char *from;
    int64_t count[2], to_step[2], from_step[2];
    int64_t size;
} StridedPlane;

/* The context of an update's row function. Each factor is one element of the updated type; a
 * complex one is followed by its negated imaginary part. */
typedef struct {
    unsigned char alpha[24], beta[24];
    int alpha_is_one, beta_is_one, beta_is_zero, conjugate;
} StridedFactors;

typedef void (*StridedRow)(void *context, void *to, int64_t to_step, const void *from,
                           int64_t from_step, int64_t count);

typedef struct StridedKernels {
    const char *name;
    int clashes; /* `transpose` writes more columns at once than one set of the cache holds */
    void (*transpose)(const StridedTile *tile);
    /* In the order of the loops, so `to` may name an element twice. */
    void (*copy_plane)(const StridedPlane *plane);
    /* Between count[1] dense planes, 2 to MAX_WOVEN, and their count[0] interleaved groups. An
     * element has 1, 2, 4 or 8 bytes. */
    void (*interleave)(const StridedPlane *plane);
    void (*deinterleave)(const StridedPlane *plane);
    /* A memcpy that bypasses the cache, but for an end that is not at a multiple of STREAM_GRAIN;
     * and what publishes its stores. Both may be NULL. */
    void (*stream)(char *to, const char *from, int64_t bytes);
    void (*fence)(void);
    /* NULL for a tsr_dtype that has no arithmetic. */
    StridedRow (*update)(int dtype);
} StridedKernels;

/* What the sets borrow from each other. A transpose passes a tile that is too narrow for its
 * vectors to the next smaller one. */
void tsr_transpose_scalar(const StridedTile *tile);
void tsr_transpose_16_avx2(const StridedTile *tile);
void tsr_transpose_32_avx2(const StridedTile *tile);
void tsr_copy_plane_portable(const StridedPlane *plane);
void tsr_copy_plane_avx2(const StridedPlane *plane);
void tsr_interleave_avx2(const StridedPlane *plane);
void tsr_deinterleave_avx2(const StridedPlane *plane);
void tsr_copy_uncached_avx2(char *to, const char *from, int64_t bytes);
void tsr_fence_avx2(void);
StridedRow tsr_update_portable(int dtype);
StridedRow tsr_update_avx2(int dtype);

#endif
