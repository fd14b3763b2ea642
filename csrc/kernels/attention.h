/* Kernels for both attentions, whose rules are in docs/row-operators.md. Tensors are int32, and no
 * kernel reads or writes past one. */
#ifndef TESSERA_KERNELS_ATTENTION_H
#define TESSERA_KERNELS_ATTENTION_H

#include <stdint.h>

enum {
    BLOCK_KEYS = 128,    /* ATTEND-6 */
    MOST_CHANNELS = 512, /* ATTEND-1 */
    MOST_MASK = 1 << 20, /* MASK-2 */
    TILE_QUERIES = 6,    /* whose sums stay in registers together */
    BUNDLE_QUERIES = 24, /* that use a block's keys while those are in the first-level cache */
    MARGIN = 32,         /* the words of any set's panel, which is two vectors */
    DIGITS_PITCH = 2 * MOST_CHANNELS + 64 /* in bytes; the odd line spreads rows over the cache */
};

/* One group's keys and values as ATTEND-2's digits, two to a word. A panel is a run of lines of
 * `2 * lanes` words.
 *
 * keys    A panel for each `2 * lanes` keys, with a line for each two channels and a word for each
 *         key.
 * values  A panel for each `2 * lanes` channels, with a line for each two keys and a word for each
 *         channel. Panels are `value_pitch` bytes apart.
 *
 * There is room for a multiple of MARGIN keys, and for MARGIN more exponents. What lies past the
 * last key is read, but changes no result, so it may be anything. */
typedef struct {
    char *keys, *values;
    int32_t *key_exponents, *value_exponents;
    int64_t value_pitch;
    int depth, width; /* ATTEND-1's D and E */
} Group;

/* One head of one token. */
typedef struct {
    const int32_t *q;
    int32_t *y;
    /* Its head's biases, or NULL. The first and the last are repeated MARGIN times beyond them. */
    const int32_t *bias;
    const int32_t *mask;                  /* from its first key on, or NULL; never beside a bias */
    int64_t distance;                     /* the first key's place in `bias`, not yet clamped */
    int32_t count;                        /* of its keys */
    int32_t key_exponent, value_exponent; /* ATTEND-3's K and ATTEND-6's V */
    int32_t shift;                        /* ATTEND-5's n is down(peak - a cell's word, shift) */
    int32_t peak;                         /* the greatest of its cells' peaks */
} Query;

/* What is known of one query in one block. `words` has room for BLOCK_KEYS, and for the width
 * rounded up to MARGIN. They hold ATTEND-3's d, then perhaps the scores, then ATTEND-6's u, and
 * last its part. */
typedef struct {
    int32_t peak;            /* the greatest word */
    int32_t weights, shares; /* the sums of w and of u */
    int32_t shift;           /* ATTEND-6's b */
    int32_t unused[12];
    int32_t words[];
} Cell;

/* Queries of one group whose spans start at the same key, and so have the same blocks. */
typedef struct {
    Group group;
    char *digits; /* of the queries, DIGITS_PITCH apart */
    char *cells;  /* by block and then by query, `cell_bytes` apart */
    int64_t cell_bytes;
    int64_t last_bias; /* ATTEND-4's 2 * R */
    int32_t first;     /* key */
    int32_t shift;     /* the node's */
    int32_t count;     /* of queries */
    Query queries[BUNDLE_QUERIES];
} Bundle;

typedef void (*BlockKernel)(const Bundle *bundle, int block);

/* A bundle goes through `begin`, `score`, `adjust` where it needs it, `mix` and `finish`. The
 * caller sets each query's peak before `adjust` and before `mix`. Threads may share the blocks. */
typedef struct AttentionKernels {
    const char *name;
    int lanes;
    /* Stores `count` rows, which lie `pitch` rows apart, from the key `first` on. Two calls may run
     * at once unless they share a word. */
    void (*pack)(const Group *group, const int32_t *k, const int32_t *v, int64_t pitch,
                 int64_t first, int64_t count);
    /* Gives each query its digits, its exponents and its shift. True if the bundle needs `adjust`:
     * it has a bias or a mask, or a shift is negative. */
    int (*begin)(Bundle *bundle);
    BlockKernel score;
    /* Turns each d into its score. The caller then sets the queries' shifts to 0. */
    BlockKernel adjust;
    BlockKernel mix;
    void (*finish)(const Bundle *bundle);
} AttentionKernels;

#endif
