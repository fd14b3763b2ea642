/* The kernels behind conv, conv_transpose and matmul. docs/kernels.md explains the scheme.
 *
 * Operands meet as 32-bit words. A kernel adds dot products of words into one sum for each output
 * column. Sums wrap, so only the finished sum has to fit, and the planner proves that it does. */
#ifndef TESSERA_DENSE_H
#define TESSERA_DENSE_H

#include <stdint.h>

/* GEMM gives every column the same word of the source, and DEPTHWISE gives column c the c-th word
 * from there on. */
enum { GEMM, DEPTHWISE };

/* What a word holds. */
enum {
    FORM_BYTES, /* four 8-bit elements, into 32-bit sums */
    FORM_PAIRS, /* two int16, into 32-bit sums */
    FORM_THIN,  /* the same, but each weight is stored as int8 */
    FORM_WIDE,  /* one int32, into 64-bit sums */
    FORM_COUNT,
    /* FORM_BYTES for narrow panels, with two words at each offset. A vector holds half as many
     * columns, so fewer lanes idle, and each load of the source serves more products. */
    FORM_OCTETS
};

/* How a sum becomes a result. `high(n)` is n >> 32, of a 64-bit n.
 *   (1) PLAIN    y = high(sum * MULTIPLIER + ROUND) >> SHIFT
 *   (2) SIGNED   y = ((high((sum << LIFT) * MULTIPLIER + ROUND) + (sum < 0 ? AWAY : 0)) >> SHIFT)
 *                    + zero
 *   (3) FLOAT    y = floor(sum * COARSE + (sum * FINE + BASE)), in two float32 multiply-adds that
 *                round down. docs/kernels.md shows when that is exact.
 *   (4) FLOAT_SIGNED is (3) with BELOW for BASE where sum < 0, plus zero.
 *       These store the byte low + clamp(y, 0, high - low). SIGNED alone can also store
 *       clamp(y, low, high) in a `size` of 2 or 4 bytes.
 *   (5) GENERAL  n = (sum + OFFSET) * FACTOR
 *                y = (n + HALF + (n < 0 ? NEGATIVE : 0) + (n >> PLACES & EVEN)) >> PLACES
 *       It stores clamp(y + zero, low, high) in `size` bytes. */
enum { FINISH_PLAIN, FINISH_SIGNED, FINISH_FLOAT, FINISH_FLOAT_SIGNED, FINISH_GENERAL };

/* A panel's constants are rows of one int32 for each column. A 64-bit field takes two rows. Every
 * 32-bit sum begins at START. */
enum { ROW_START, ROW_MULTIPLIER, ROW_ROUND, ROW_SHIFT = 4, ROW_LIFT, ROW_AWAY, INTEGER_ROWS };
enum { ROW_FINE = 1, ROW_COARSE, ROW_BASE, ROW_BELOW, FLOAT_ROWS };
enum {
    ROW_OFFSET = 1,
    ROW_FACTOR = 3,
    ROW_HALF = 5,
    ROW_NEGATIVE = 7,
    ROW_PLACES = 9,
    ROW_EVEN = 11,
    GENERAL_ROWS = 13
};

enum { MAX_WIDTH = 4 }; /* vectors in a panel */
enum { OVERRUN = 256 }; /* bytes that staging may write past what it is asked for */

typedef struct {
    int kind, size;
    int multiplies, looks_at_ties; /* GENERAL: some FACTOR is not 1; some NEGATIVE or EVEN not 0 */
    int64_t zero, low, high;
} Finish;

typedef struct { /* where one cell reads and writes, in bytes */
    int32_t source, target;
} Spot;

/* Neighbouring output columns, with the words that they read. */
typedef struct {
    int64_t words;          /* at least 1 */
    const int32_t *offsets; /* of each word, in bytes from a cell's source */
    const char *weights;    /* for each word, a word for each lane of the panel's vectors */
    const char *constants;
    const Finish *finish;
    int columns;       /* how many are stored: at least 1 */
    const char *ahead; /* memory that will be read next, to fetch while this panel runs */
    int64_t ahead_bytes;
} Panel;

typedef void (*TileKernel)(const Panel *panel, const char *source, char *target, const Spot *spots,
                           int64_t count);

typedef struct {
    TileKernel run; /* NULL past the widest */
    int rows;       /* cells that it computes at once */
} Tile;

/* Winograd's minimal filtering gives a cell of 2 x 2 pixels from 16 products a channel, and not 36.
 * With d the 4 x 4 elements that the cell reads, g the 3 x 3 weights, and . by elements,
 *
 *     4 y = A' (sum over channels of (G g G') . (B' d B)) A,  where
 *
 *     B' = 1  0 -1  0      G = 2  0  0      A' = 1  1  1  0
 *          0  1  1  0          1  1  1           0  1 -1 -1
 *          0 -1  1  0          1 -1  1
 *          0  1  0 -1          0  0  2
 *
 * Both factors of each of the 16 terms are int16. The panel's weights start with a LIFT for each
 * column, which makes 4 y + LIFT fit 32 bits unsigned, and START takes it back. Then come `words`
 * words for each term. A cell has four spots, for its pixels from the last to the first, and they
 * are stored in that order: so a pixel that is not there may take the spot of a later one. */
enum { WINOGRAD_TERMS = 16, WINOGRAD_PIXELS = 4 };

static inline int64_t winograd_term_bytes(int64_t channels) { return (2 * channels + 63) & -64; }

/* The odd line keeps the cells of a tile in different sets of the cache. */
static inline int64_t winograd_cell_bytes(int64_t channels) {
    return WINOGRAD_TERMS * winograd_term_bytes(channels) + 64;
}

/* Staging writes each element of type `dtype`, less `center`, in the size that `form` gives it. */
typedef struct {
    int form, dtype;
    int64_t center;
} Staging;

/* `runs` stretches of `count` elements each, these many bytes apart. */
typedef struct {
    int64_t runs, count, source_step, target_step;
} WovenRuns;

/* Staging may read up to 63 bytes past its source. */
typedef struct DenseKernels {
    const char *set; /* that ends the names of its tiles */
    int lanes;       /* 32-bit sums in a vector */
    int byte_low;    /* the least element that FORM_BYTES takes: 0 or -128. Weights are int8 */
    int by_parity;   /* ROW_ROUND holds a vector's even columns and then its odd ones */
    int word_cost;   /* of one FORM_PAIRS dot product, where finishing a vector costs 10 */
    Tile gemm[FORM_COUNT][MAX_WIDTH], depthwise[FORM_COUNT][MAX_WIDTH]; /* by width - 1 */
    Tile octets[MAX_WIDTH]; /* GEMM in FORM_OCTETS, by its own width - 1; a set may have none */
    Tile winograd;          /* a set may have none */
    int winograd_width;
    /* Writes B' d B for a row of cells, from four staged rows `pitch` apart. */
    void (*spread)(char *target, const char *source, int64_t pitch, int64_t channels,
                   int64_t cells);
    /* Whether the FLOAT finishes work here. NULL in a set without them. */
    int (*has_floats)(void);
    /* Where they need it, tiles run between these two, which switch the thread's rounding. */
    uint32_t (*round_down)(void);
    void (*round_as_before)(uint32_t before);
    void (*fill)(char *target, int64_t bytes, uint32_t word);
    void (*convert)(const Staging *staging, char *target, const char *source, int64_t count);
    /* Word i takes element i of each of 4, 2 or 1 rows, whose type is no wider than the form's. */
    void (*weave)(const Staging *staging, char *target, const char *const *rows,
                  const WovenRuns *stretch);
} DenseKernels;

#endif
