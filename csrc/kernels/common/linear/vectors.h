/* What `linear` needs of a set, beyond common/rows/vectors.h. A set's linear.c includes its
 * row_vectors.h and this file, defines what is declared here, and includes kernels.h. It also
 * defines BYTE_LIFT: 128 if its 8-bit products take one operand unsigned, and otherwise 0. */
#include "kernels/linear.h"

/* Besides FORM_BYTES and FORM_PAIRS, AVX2 has a variant of each, for weights that are kept.
 * FORM_DIGITS has two words of bytes for each four channels, 256 * second + first. */
enum { FORM_QUADS = FORM_COUNT, FORM_CROSSED, FORM_DIGITS };

#define IS_VARIANT(form) ((int)form == FORM_QUADS || (int)form == FORM_CROSSED)
#define IS_16_BIT(form) ((int)form == FORM_PAIRS || (int)form == FORM_CROSSED)

/* What a quantised row starts with. Its channels start at the next cache line. */
typedef struct {
    int32_t inverse;
    int32_t shift; /* b - 2 - s - t, of LINEAR-6 */
    int32_t start; /* of each sum, which makes up for BYTE_LIFT or for crossing */
    int32_t excesses; /* for FORM_QUADS */
} RowHead;

enum {
    HEAD_BYTES = 64,
    PANEL_VECTORS = PANEL_COLUMNS / LANES,
    STRIP_VECTORS = STRIP_COLUMNS / LANES,
};

/* Where a tile finds its weights. Widening or lifting them takes instructions, so a strip's first
 * tile keeps what it makes of them for the others. */
enum { IN_PLACE, KEEPING, KEPT };

/* A strip under way. */
typedef struct {
    const char *panels[STRIP_PANELS]; /* the first stands in for any that the strip lacks */
    int panel_count;
    int64_t words; /* of a panel */
    char *kept;
    int64_t kept_pitch; /* between panels */
    Words *column_terms; /* of FORM_CROSSED */
    const char *rows;
    int64_t pitch;
    /* A tile prefetches from `ahead` bytes into each panel on, `stride` bytes for each word. */
    int64_t ahead, stride;
} Work;

/* Its argument, which the compiler then does not load again for each use. */
INLINE Words held(Words words);
/* Each sign is 1 or -1. */
INLINE Words with_signs(Words words, Words signs);
/* Needs all three within [2^60, 7 * 2^60], where they are in order as float64 too. */
INLINE Longs clamp_longs(Longs longs, Longs low, Longs high);

INLINE Words lifted(Words weights) { return (Words)((Bytes)weights ^ BYTE_LIFT); }
