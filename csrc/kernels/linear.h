/* Kernels for `linear` and `embed`, whose rules are in docs/row-operators.md. They read the weights
 * where they lie, at any alignment and never past their end. */
#ifndef TESSERA_KERNELS_LINEAR_H
#define TESSERA_KERNELS_LINEAR_H

#include <stdint.h>

enum {
    PANEL_COLUMNS = 16,
    PANEL_WORD = 4 * PANEL_COLUMNS, /* the bytes of four channels of a panel */
    STRIP_PANELS = 4,
    STRIP_COLUMNS = STRIP_PANELS * PANEL_COLUMNS,
    ROTATED_MULTIPLE = 256, /* scratch for a row is a multiple of this many int32 */
};

/* A node of either operator. */
typedef struct {
    const char *weights;
    const uint16_t *scales;
    const int64_t *bias; /* from arrange_bias, or NULL */
    int64_t width, outputs; /* K and N */
    int64_t low, high;
    int block, limit, shift;
    int x_size, y_size; /* of an element: 4 or 8 */
    int64_t pitch;      /* from one quantised row to the next */
} Linear;

/* Up to STRIP_PANELS panels, `spread` apart. Memory gives more to several distant streams than to
 * one, so the next strip is best made of the panels that follow each of these. */
typedef struct {
    int64_t panel, spread;
    int panels;
} LinearStrip;

typedef struct {
    LinearStrip strip;
    const char *quantized; /* the first row */
    char *y;               /* that row's results, from column 0 */
    int rows;
    /* `kept_size` bytes for each weight of a strip, at a cache line. NULL unless there are more
     * rows than a tile has, and may be NULL then too. */
    char *kept;
} LinearPiece;

typedef struct {
    const char *name;
    int most_limit, tile_rows;
    int row_size;  /* a quantised row takes a cache line, and this for each int32 of scratch */
    int kept_size; /* 0 if the tiles take the weights as they are */
    int must_keep; /* it takes only pieces with `kept` */
    /* LINEAR-2 to LINEAR-4 for one row. It depends on the width, the block and the limit alone. */
    void (*quantize)(const Linear *linear, const void *x, char *quantized, int32_t *scratch);
    /* LINEAR-5 and LINEAR-6. */
    void (*multiply)(const Linear *linear, const LinearPiece *piece);
} LinearKernel;

typedef struct LinearKernels {
    const LinearKernel *choices[3]; /* the fastest first. The last one takes every node */
    /* Puts whole panels of biases in the order of the set's lanes. */
    void (*arrange_bias)(int64_t *bias, int64_t count);
    const char *embed_name;
    void (*embed)(const Linear *linear, int64_t index, char *y, int32_t *scratch);
} LinearKernels;

#endif
