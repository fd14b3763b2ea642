/* Kernels that stream through tensors: elementwise chains, tables, folds, resizing and edges.
 * Each may read up to 64 bytes past its source (the planner's SLACK), and writes only its result. */
#ifndef TESSERA_STREAM_H
#define TESSERA_STREAM_H

#include <stdint.h>

/* A chain is a program for an accumulator machine. The accumulator `x` is a few vector registers of
 * lanes, so a whole chain costs one load and one store for each element. Lanes wrap; the compiler
 * of the program proves from the certificate that no value that matters does. */
enum ChainCode {
    DO_LOAD,        /* x = source a, of type `detail` */
    DO_STORE,       /* source a = x, in elements of `detail` bytes; ends the program */
    DO_ACCUMULATE,  /* 32-bit lanes: x += (source a, of the byte type `detail`) * a.value */
    DO_GUARD,       /* 32-bit lanes: if x & a is 0 in any lane, skips `detail` instructions */
    DO_FETCH,       /* x = a */
    DO_SAVE,        /* a = x */
    DO_ADD,         /* x += a, and so on */
    DO_SUB,
    DO_MUL,
    DO_MIN,
    DO_MAX,
    DO_AND,
    DO_OR,
    DO_XOR,
    DO_SHIFT_LEFT,
    DO_EQUAL,
    DO_LESS,
    DO_SELECT,      /* x = x ? a : b */
    DO_ABS,
    DO_BIT_LENGTH,
    DO_SHIFT_RIGHT, /* x = (x + a + (x < 0 ? b : 0)) >> detail, where a and b are immediate */
    DO_ROUND,       /* x = x / 2^(a - b) in rounding `detail`, where b is immediate */
    DO_DIVIDE,      /* x = x / a in rounding `detail` */
    DO_MULTIPLY_SHIFT, /* 32-bit lanes: x = (x * a + b) >> detail in 64 bits; 1 <= detail <= 32 */
    DO_MULTIPLY_STICKY, /* the same without b, and the low bit is set if a set bit was lost */
    DO_TABLE        /* x = table[x] */
};

typedef struct {
    int32_t source; /* an array of lanes, by its index among the sources; -1 for `value` */
    int32_t moving; /* -1 if the array has a lane for each element; 0 if it holds one accumulator */
    int64_t value;
} Argument;

typedef struct {
    int32_t code, detail;
    Argument a, b;
    const void *table; /* of lanes */
} Instruction;

enum { ACCUMULATOR_BYTES = 512 }; /* at most, in any kernel set */

typedef struct {
    const char *name, *shortcut_name; /* the second for a program that starts with a shortcut */
    const char *resize_name;          /* for blends and the program after them */
    int lane_bytes;
    void (*run)(const Instruction *program, void *const *sources, int64_t count);
    /* Writes `runs` runs of `length` lanes, and up to 64 bytes more. Run i takes elements of `dtype`
     * from index i * pitch on, and moves on by `step`, which is 0 or 1. */
    void (*stage)(void *lanes, const void *source, int dtype, int64_t runs, int64_t length,
                  int64_t pitch, int64_t step);
    /* y = a * weights[0] + b * weights[1] + offset, in whole vectors that cover `count` lanes. */
    void (*blend)(char *y, const char *a, const char *b, const int64_t weights[2], int64_t offset,
                  int64_t count);
} ChainKernel;

/* A fold. An extreme is the greatest key, ((x ^ flip) << index_bits) + ~index. */
typedef struct {
    int is_sum, flip, index_bits;
    int dtype, target_size;
    int64_t start;                 /* of a sum */
    int64_t lines, line_pitch;     /* each line gives `channels` results; pitches are in bytes */
    int64_t channels;
    int64_t rows, row_pitch;       /* what one result folds */
    int64_t columns, column_pitch;
} FoldJob;

typedef struct {
    const char *name;
    /* Vectors lie across the channels. */
    void (*across)(const FoldJob *job, const char *x, char *y);
    /* For one channel: vectors lie along the columns, which are adjacent. */
    void (*along)(const FoldJob *job, const char *x, char *y);
} FoldKernel;

typedef struct {
    float scale, low, high; /* the input's range less its zero point, within 2^22 */
    int32_t zero_point;
    int half_even, target_size;
} Quantizer;

enum { PICK_BYTES = 16 };

/* Takes byte order[i] of the PICK_BYTES at `source` to byte i of a block; 0x80 takes none. */
typedef struct {
    int64_t source;
    uint8_t order[PICK_BYTES];
} Pick;

/* All that works in lanes of one width: a set's `narrow` has 32 bits, and its `wide` 64. */
typedef struct LaneKernels {
    ChainKernel chain;
    FoldKernel fold;
    /* In 32-bit lanes: EDGE-1, reading no more than `count` floats. False if one is NaN. */
    int (*quantize)(const Quantizer *edge, const char *x, char *y, int64_t count);
} LaneKernels;

typedef struct ByteKernels {
    const char *name;
    void (*look_up)(uint8_t *y, const uint8_t *x, int64_t count, const uint8_t table[256]);
} ByteKernels;

/* A set without byte shuffles has none. */
typedef struct PickKernel {
    const char *name;
    /* Makes each block of each line of `length` bytes from `depth` picks. The last block of a line
     * ends with it. */
    void (*run)(char *y, const char *x, int64_t lines, int64_t length, int64_t pitch,
                const Pick *picks, int depth);
} PickKernel;

#endif
