/* Kernels for `norm`, `activate` and `rotary`, whose rules are in docs/row-operators.md. Operands
 * are int32 unless a job gives their size, and a result's elements have `target_size`, 4 or 8.
 * No kernel reads or writes past a tensor. */
#ifndef TESSERA_KERNELS_ROWS_H
#define TESSERA_KERNELS_ROWS_H

#include <stdint.h>

enum {
    MOST_LANES = 16,     /* words in any set's vector */
    NORM_ROWS = 4,       /* that `norm` keeps in scratch */
    LEAST_SEGMENTS = 256 /* a set may load this many of ActivateJob.segments, used or not */
};

typedef struct {
    const int32_t *gain, *bias; /* `bias` is zeros if the node has none */
    int64_t epsilon;
    int channels, center, shift;
    int source_size, target_size;
} NormJob;

typedef struct {
    /* E - 1 words, with entries[i] in the high half and entries[i + 1] - entries[i] in the low. */
    const int32_t *segments;
    int segment_count, step, shift;
    int target_size;
} ActivateJob;

typedef struct {
    int64_t heads, width, pairs; /* ROTARY-1's H, D and R */
    int shift;
    int target_size;
} RotaryJob;

typedef struct RowKernels {
    const char *norm_name, *activate_name, *rotary_name;
    /* `scratch` has room for NORM_ROWS times `channels + MOST_LANES` words. */
    void (*norm)(const NormJob *job, const char *x, char *y, int64_t rows, int32_t *scratch);
    /* `factor` may be NULL. */
    void (*activate)(const ActivateJob *job, const int32_t *x, const int32_t *factor, char *y,
                     int64_t count);
    /* One token. `turn` is its cosines, and then its sines. */
    void (*rotary)(const RotaryJob *job, const int32_t *x, const int32_t *turn, char *y);
} RowKernels;

#endif
