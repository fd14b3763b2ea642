/* The explorer: hangs and races of a small abstract machine, over all its interleavings.
 * docs/explorer.md gives the method. */
#ifndef TESSERA_EXPLORE_H
#define TESSERA_EXPLORE_H

#include "tessera.h"

#ifdef __cplusplus
extern "C" {
#endif

enum tsr_explore_status {
    TSR_MACHINE_MALFORMED = 40,
    TSR_TRACE_MISMATCH = 41
};

#define TSR_EXPLORE_MAX_OPS 67108864 /* also of threads, counters, barriers and cells */
#define TSR_EXPLORE_MAX_ENGINES 4096
#define TSR_EXPLORE_MAX_VALUE 4294967296 /* in magnitude: what is added, set or counted */
#define TSR_EXPLORE_DEFAULT_BUDGET 1000000000
#define TSR_EXPLORE_DEFAULT_MEMORY 2147483648
#define TSR_EXPLORE_DEFAULT_FINDINGS 16

/* What an operation does, in one atomic step. Only the three waits can block. */
enum tsr_op_kind {
    TSR_OP_MARK = 0,        /* nothing: a point for `after` to name, or to carry an `after` */
    TSR_OP_READ = 1,        /* `value` cells from `object` on; extra = 1: all must be written */
    TSR_OP_WRITE = 2,       /* `value` cells from `object` on */
    TSR_OP_ADD = 3,         /* counter += value, of either sign */
    TSR_OP_SET = 4,         /* counter = value */
    TSR_OP_LOAD = 5,        /* remembers the counter's value */
    TSR_OP_STORE = 6,       /* counter = what the LOAD with index `value` remembers; that LOAD is
                               earlier in this thread, or is or precedes `after` in its thread */
    TSR_OP_WAIT = 7,        /* blocks until value <= counter <= extra */
    TSR_OP_EXPECT = 8,      /* a finding unless value <= counter <= extra */
    TSR_OP_ARRIVE = 9,      /* barrier: pending bytes += extra, pending arrivals -= value; when
                               both are zero the phase ends and the count reloads */
    TSR_OP_WAIT_PHASE = 10, /* blocks until phase `value`, from 0, has ended */
    TSR_OP_WAIT_PARITY = 11 /* blocks while the current phase's parity is `value` */
};

/* An operation is ready once the one before it in its thread, and `after`, have happened. */
typedef struct tsr_op {
    int32_t kind;
    int32_t thread;
    int32_t after;  /* the index of an earlier operation, or -1 */
    int32_t object; /* a counter, a barrier or a first cell */
    int64_t value, extra;
    int64_t tag;    /* the caller's; findings of one kind with the same tags are reported once */
} tsr_op;

/* Threads below `engine_count` are engines, and may wait. The others are flows: asynchronous work,
 * which never waits and costs next to nothing. A thread runs its operations in array order. */
typedef struct tsr_machine {
    const tsr_op *ops;
    const int64_t *counters; /* initial values */
    const int64_t *barriers; /* the arrivals that end a phase, at least 1 */
    int32_t op_count, counter_count, barrier_count, cell_count;
    int32_t engine_count, thread_count;
} tsr_machine;

enum tsr_explore_method {
    TSR_EXPLORE_AUTO = 0,      /* clocks, then the reduced search if they leave a doubt */
    TSR_EXPLORE_CLOCKS = 1,    /* clocks alone: a doubt that no run confirms is "bounded" */
    TSR_EXPLORE_REDUCED = 2,   /* the reduced search alone */
    TSR_EXPLORE_UNREDUCED = 3, /* every reachable state */
    TSR_EXPLORE_REPLAY = 4     /* one run that begins with `trace`; it never proves */
};

typedef struct tsr_explore_options {
    size_t size;
    const tsr_allocator *allocator;
    uint64_t budget;                /* steps; TSR_EXPLORE_DEFAULT_BUDGET */
    uint64_t max_memory;            /* bytes of clocks and states; TSR_EXPLORE_DEFAULT_MEMORY */
    const volatile int32_t *cancel; /* set it non-zero, from anywhere, to stop */
    const int32_t *trace;           /* for TSR_EXPLORE_REPLAY */
    int32_t trace_length;
    int32_t method;
    int32_t max_findings;           /* TSR_EXPLORE_DEFAULT_FINDINGS */
    int32_t reserved;
} tsr_explore_options;

enum tsr_finding_kind {
    TSR_FOUND_RACE = 1,       /* `op` and `other` are ready at once; `value` is a cell of both */
    TSR_FOUND_CYCLE = 2,      /* a hang: each wait of `cycle` needs the next to pass first */
    TSR_FOUND_STARVED = 3,    /* a hang: all that is left to run cannot satisfy the wait `op` */
    TSR_FOUND_PASSED = 4,     /* a hang: the counter is above the wait `op`, for good */
    TSR_FOUND_UNEXPECTED = 5, /* the EXPECT `op` fails */
    TSR_FOUND_UNWRITTEN = 6,  /* the READ `op` finds the cell `value` unwritten */
    TSR_FOUND_LAPPED = 7,     /* the arrival `other` ends a further phase before the wait `op` */
    TSR_FOUND_OVERRUN = 8     /* the arrival `op` is more than the `value` that are pending */
};

/* Operations are named by index. Each finding was seen in a real run, which `trace` replays. */
typedef struct tsr_finding {
    const int32_t *trace;
    const int32_t *cycle;   /* begins with `op` */
    const int32_t *blocked; /* in a hang, every wait that is stuck */
    int64_t value;          /* unless said above: the counter, or the phases ended, at `op` */
    int32_t kind;
    int32_t op, other;      /* `other` is -1 where there is none */
    int32_t trace_length, cycle_length, blocked_count;
} tsr_finding;

enum tsr_verdict {
    TSR_PROVED = 0,
    TSR_FAULTY = 1,
    TSR_BOUNDED = 2 /* the budget or `max_memory` ran out with nothing found */
};

typedef struct tsr_exploration {
    const tsr_finding *findings;
    uint64_t steps;  /* of the budget */
    uint64_t runs;   /* interleavings followed to their end */
    uint64_t states; /* at which the search had to choose */
    int32_t finding_count;
    int32_t verdict;
    int32_t method;  /* the last one used; never TSR_EXPLORE_AUTO */
    int32_t reserved;
} tsr_exploration;

/* Only reads the machine, and keeps nothing of it. A budget that runs out is a verdict, not a
 * failure. After a failure *exploration is NULL and nothing stays allocated. */
int tsr_explore(const tsr_machine *machine, const tsr_explore_options *options,
                tsr_exploration **exploration, tsr_error *error);
void tsr_exploration_free(tsr_exploration *exploration);

#ifdef __cplusplus
}
#endif
#endif
