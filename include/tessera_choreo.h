/* Choreographies: placed, scheduled programs for a grid of tile cores. docs/choreography.md gives
 * their meaning, and tessera.h the conventions. */
#ifndef TESSERA_CHOREO_H
#define TESSERA_CHOREO_H

#include "tessera.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The faults. TSR_UNSUPPORTED is one too. */
enum tsr_choreo_status {
    TSR_PROGRAM_MALFORMED = 100,
    TSR_NOT_SCHEDULED = 101,
    TSR_MISSING_INPUT = 102,
    TSR_TRIP_OUT_OF_RANGE = 103,
    TSR_DEADLOCK = 104,
    TSR_BUFFER_OVERFLOW = 105,
    TSR_BUFFER_UNDERFLOW = 106,
    TSR_PUSH_WITHOUT_DATA = 107,
    TSR_READ_BEFORE_WAIT = 108,
    TSR_POP_BEFORE_WAIT = 109,
    TSR_PAGES_UNCONSUMED = 110,
    TSR_RESERVATION_OPEN = 111,
    TSR_MULTICAST_UNRESERVED = 112,
    TSR_SEMAPHORE_PROTOCOL = 113,
    TSR_ACCUMULATOR_FULL = 114,
    TSR_ACCUMULATOR_PROTOCOL = 115,
    TSR_ALIAS_CLOBBER = 116,
    TSR_STORE_CONFLICT = 117,
    TSR_NEVER_STORED = 118,
    TSR_TILE_OUT_OF_RANGE = 119,
    TSR_READ_BEFORE_WRITE = 120,
    TSR_STALE_STATE = 121,
    TSR_SCHEDULERS_DISAGREE = 122,
    TSR_GATHER_OUT_OF_RANGE = 123,
    TSR_INTEGER_OVERFLOW = 124,
    TSR_DIVISION_BY_ZERO = 125,
    TSR_DATA_RACE = 126,
    TSR_RING_STRADDLED = 127,
    TSR_IN_FLIGHT_AT_EXIT = 128,
    TSR_REMOTE_BUFFER = 129,
    TSR_TARGET_LIMIT = 130,

    TSR_RELAUNCH_DIFFERS = 150 /* a note, which no call returns */
};

#define TSR_CHOREO_MAX_TILE 128
#define TSR_CHOREO_MAX_DECLARATIONS 65536 /* of each kind */
#define TSR_CHOREO_MAX_OPERATIONS 1048576 /* as written, with loops not unrolled */
#define TSR_CHOREO_MAX_BODY 4096          /* nodes of one generic body */
#define TSR_CHOREO_MAX_NESTING 8
#define TSR_CHOREO_MAX_ENGINES 8          /* on one site */
#define TSR_CHOREO_DEFAULT_BUDGET 4294967296

/* Where a fault is. A part that does not apply is "" or -1. */
typedef struct tsr_choreo_place {
    char source[256]; /* "file:line path": the author's line, if known, and the path in the JSON */
    char engine[64];
    int32_t x, y;
} tsr_choreo_place;

/* ---- Programs -------------------------------------------------------------------------------- */

/* A program that is valid for its target. Immutable, so threads may share it. */
typedef struct tsr_choreo tsr_choreo;

typedef struct tsr_choreo_options {
    size_t size;
    const tsr_allocator *allocator;
    const char *digest;      /* 64 hexadecimal digits: refuse any other file */
    tsr_choreo_place *place; /* if not NULL, receives the place of a refusal */
} tsr_choreo_options;

enum tsr_choreo_role {
    TSR_ROLE_INPUT = 0,
    TSR_ROLE_PARAM = 1,
    TSR_ROLE_STATE = 2,
    TSR_ROLE_OUTPUT = 3,
    TSR_ROLE_ACTIVATION = 4
};

typedef struct tsr_choreo_tensor {
    const char *name;
    const int64_t *shape;
    size_t bytes;
    int64_t tile_rows, tile_cols;
    int32_t dtype, rank, role;
    int32_t required; /* it starts filled and the program holds no values for it */
} tsr_choreo_tensor;

typedef struct tsr_choreo_engine {
    const char *name;
    const char *kind;
    int64_t low, high; /* in a result: of its accumulator, with low > high if it held no integer */
    int32_t x, y;
} tsr_choreo_engine;

typedef struct tsr_choreo_info {
    const char *digest;
    const char *target;
    const tsr_choreo_tensor *tensors;
    const tsr_choreo_engine *engines;
    size_t tensor_count, engine_count;
    int32_t tile;
} tsr_choreo_info;

/* `bytes` may be freed once it returns. After a failure *program is NULL. */
int tsr_choreo_load(const void *bytes, size_t size, const tsr_choreo_options *options,
                    tsr_choreo **program, tsr_error *error);
void tsr_choreo_free(tsr_choreo *program); /* after all its results */
const tsr_choreo_info *tsr_choreo_describe(const tsr_choreo *program);

/* ---- Results --------------------------------------------------------------------------------- */

/* An access of a race, or a wait of a cycle. */
typedef struct tsr_choreo_remark {
    tsr_choreo_place place;
    char message[256];
} tsr_choreo_remark;

/* One step: an engine's operation, or the departure or landing of its semaphore message. */
typedef struct tsr_choreo_event {
    const char *operation; /* "push", "read", ..., or "arrive", "depart" or "land" */
    const char *source;
    const char *section;
    uint64_t count;        /* which of the engine's operations, from 0 */
    int32_t engine;        /* in `engines` */
    int32_t buffer;        /* in `buffers`, or -1 */
    int32_t pages;         /* pushed and not popped in that buffer, after the step */
    int32_t waited;        /* the engine was blocked here first */
    int32_t x, y;          /* where a message lands; otherwise the engine's site */
} tsr_choreo_event;

typedef struct tsr_choreo_finding {
    tsr_error error;
    tsr_choreo_place place;
    const tsr_choreo_remark *related;
    size_t related_count;
    const tsr_choreo_event *trace; /* from a check: the steps to it, maybe after a "skip" */
    size_t trace_count;
    const int64_t *trips;          /* from a check: the value behind each trip */
    size_t trip_count;
    char repair[160];              /* from a check: a change that was seen to mend it, or "" */
} tsr_choreo_finding;

/* In the two structs below, low > high where no integer was seen. */
typedef struct tsr_choreo_buffer {
    const char *name;
    int64_t low, high;
    int32_t x, y;
    int32_t pages;
    int32_t high_water; /* after a check: the least depth that it needs, or 0 if unknown */
} tsr_choreo_buffer;

typedef struct tsr_choreo_node {
    const char *source; /* of its generic operation */
    const char *operation;
    int64_t low, high;
    int32_t index;      /* in the body */
} tsr_choreo_node;

typedef struct tsr_choreo_reads { /* of one read operation, over all sites and iterations */
    const char *tensor;
    const char *section;
    uint64_t tiles;
} tsr_choreo_reads;

/* What a run or a check found. All that it points at lives until tsr_choreo_result_free. */
typedef struct tsr_choreo_result {
    const tsr_buffer *tensors; /* as in tsr_choreo_info, after a data run without a fault; or NULL */
    const tsr_choreo_finding *findings;
    const tsr_choreo_finding *notes;
    const tsr_choreo_buffer *buffers;
    const tsr_choreo_engine *engines;
    const tsr_choreo_node *nodes;
    const tsr_choreo_reads *reads;
    const tsr_choreo_event *events;
    size_t finding_count, note_count, buffer_count, engine_count, node_count, read_count;
    size_t event_count;
    uint64_t steps;
    const char *kernel; /* of the float tile matmul */
    const char *scope;  /* from a check: what the verdict covers */
    int32_t complete;   /* from a check: it covered everything, so no finding means proved */
} tsr_choreo_result;

void tsr_choreo_result_free(tsr_choreo_result *result);

/* ---- Runs ------------------------------------------------------------------------------------ */

enum tsr_choreo_scheduler {
    TSR_ROUND_ROBIN = 0,
    TSR_REVERSE = 1,
    TSR_SEEDED = 2,
    TSR_MOVEMENT_FIRST = 3,
    TSR_COMPUTE_FIRST = 4,
    TSR_ALL_SCHEDULERS = 5 /* a confluence run: all five must leave the same bits */
};

typedef struct tsr_choreo_run_options {
    size_t size;
    const tsr_allocator *allocator;   /* default: the program's */
    const char *kernels;              /* "auto", or a name from tsr_kernel_set */
    const volatile int32_t *cancel;   /* set it non-zero, from anywhere, to stop the run */
    uint64_t budget;                  /* steps, weighed by their data; TSR_CHOREO_DEFAULT_BUDGET */
    uint64_t max_memory;              /* bytes; TSR_DEFAULT_WORKSPACE */
    uint64_t seed;
    uint64_t max_events;              /* keep this many of the first steps */
    const tsr_choreo_finding *replay; /* take this finding's trace and trips first */
    int32_t scheduler;
    int32_t dry;                      /* tokens only; a trip whose input is absent takes its most */
} tsr_choreo_run_options;

/* `inputs` is empty, or has one entry for each tensor, with `data` NULL for those not given. An
 * input, param or state that is given replaces the program's own values; to carry state, pass one
 * result's tensor to the next run. Inputs are only read.
 *
 * After TSR_OK, and after a fault, *result is set: a fault is its one finding. After any other
 * failure it is NULL. */
int tsr_choreo_run(const tsr_choreo *program, const tsr_buffer *inputs, size_t input_count,
                   const tsr_choreo_run_options *options, tsr_choreo_result **result,
                   tsr_error *error);

/* ---- Checks ---------------------------------------------------------------------------------- */

typedef struct tsr_choreo_check_options {
    size_t size;
    const tsr_allocator *allocator; /* default: the program's */
    const volatile int32_t *cancel; /* set it non-zero, from anywhere, to stop the check */
    uint64_t budget;                /* steps; TSR_EXPLORE_DEFAULT_BUDGET */
    uint64_t max_memory;            /* bytes; TSR_EXPLORE_DEFAULT_MEMORY */
    int32_t method;                 /* a tsr_explore_method, up to TSR_EXPLORE_UNREDUCED */
    int32_t reserved;
} tsr_choreo_check_options;

/* Looks for a fault in every interleaving, for every admitted trip count. Findings and a budget that
 * runs out are results, not failures. After a failure *result is NULL. */
int tsr_choreo_check(const tsr_choreo *program, const tsr_choreo_check_options *options,
                     tsr_choreo_result **result, tsr_error *error);

#ifdef __cplusplus
}
#endif
#endif
