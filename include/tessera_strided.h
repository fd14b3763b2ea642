/* The strided tiler: copies, updates and maps between views of any rank and strides. */
#ifndef TESSERA_STRIDED_H
#define TESSERA_STRIDED_H

#include "tessera.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Strided views --------------------------------------------------------------------------- */

/* For every call in this section:
 *   - A refused call, and one that runs out of memory, has written nothing. After TSR_CANCELLED
 *     some of the destination is done and the rest is as it was.
 *   - Where source and destination overlap, the result is as if the source had been read first.
 *   - A destination that cannot be proved injective is walked in row-major order on one thread by
 *     the plan-free calls, and refused by plans.
 *   - `report` may be NULL. Otherwise it is filled with what the call did. */
enum tsr_strided_status {
    TSR_OUT_OF_BOUNDS = 30,
    TSR_READ_ONLY = 31,
    TSR_SPAN_OVERFLOW = 32,
    TSR_NOT_INJECTIVE = 33,
    TSR_LAYOUT_MISMATCH = 34,
    TSR_UNSUPPORTED_DTYPE = 35
};

#define TSR_MAX_VIEW_RANK 64

/* Element [i, j, ...] starts at base + offset + i * strides[0] + j * strides[1] + ..., and every
 * element must lie within the `bytes` at `base`. */
typedef struct tsr_view {
    void *base;
    size_t bytes;
    size_t offset;
    size_t element_size;
    const int64_t *shape;
    const int64_t *strides; /* in bytes, of any sign and alignment; NULL for dense row-major */
    int32_t rank;
    int32_t read_only;      /* non-zero: refuse it as a destination */
} tsr_view;

typedef struct tsr_strided_options {
    size_t size;
    const tsr_allocator *allocator;
    const char *kernels;            /* "auto", or a name from tsr_kernel_set */
    const volatile int32_t *cancel; /* set it non-zero, from anywhere, to stop the call */
    uint64_t budget;                /* elements that a call may write; default: no limit */
    size_t cache_bytes;             /* the cache to tile for, 1 KiB to 1 GiB; default: 1 MiB */
    int32_t threads;                /* default: the CPUs that this process may use */
    int32_t reserved;
} tsr_strided_options;

enum tsr_route {
    TSR_ROUTE_EMPTY = 0,
    TSR_ROUTE_FITS = 1,        /* left whole: it fits cache */
    TSR_ROUTE_STREAMS = 2,     /* left whole: both sides are walked in order or in long runs */
    TSR_ROUTE_INTERLEAVED = 3, /* left whole: 2 to 4 planes, interleaved on one side */
    TSR_ROUTE_ORDERED = 4,     /* the destination may name an element twice */
    TSR_ROUTE_TILED = 5
};

/* Of a call that moves several pieces: the highest route and thread count, and the sums. */
typedef struct tsr_strided_report {
    int64_t tiles;    /* counted by the workers as they finish */
    int64_t elements; /* likewise */
    int32_t route;
    int32_t threads;  /* that the work was offered to */
    int32_t buffered; /* the operands overlap, so the source was copied first */
    int32_t streamed; /* stores bypassed the cache */
} tsr_strided_report;

/* dst = alpha * f(src) + beta * dst. Integers wrap. Each real multiply and add is rounded by
 * itself, and a NaN result is the positive quiet NaN. A factor of 1 is not multiplied by, a beta of
 * 0 never reads dst, and the two together, without conjugation, are a copy. */
typedef struct tsr_update {
    const void *alpha; /* one element of `dtype`; NULL is 1 */
    const void *beta;
    int32_t dtype;     /* any but TSR_BOOL */
    int32_t conjugate; /* non-zero: f conjugates a complex element */
} tsr_update;

/* Computes `count` destination elements from as many source elements, which may be a copy. It is
 * called from several threads at once unless options.threads is 1, and sees each element once. */
typedef void (*tsr_map_function)(void *context, void *dst, int64_t dst_stride, const void *src,
                                 int64_t src_stride, int64_t count);

/* Both views have one shape, and except in a map one element size. A copy keeps every bit. */
int tsr_strided_copy(const tsr_view *dst, const tsr_view *src, const tsr_strided_options *options,
                     tsr_strided_report *report, tsr_error *error);
int tsr_strided_update(const tsr_view *dst, const tsr_view *src, const tsr_update *update,
                       const tsr_strided_options *options, tsr_strided_report *report,
                       tsr_error *error);
int tsr_strided_map(const tsr_view *dst, const tsr_view *src, tsr_map_function function,
                    void *context, const tsr_strided_options *options, tsr_strided_report *report,
                    tsr_error *error);

/* Axis k of dst is axis axes[k] of src. NULL reverses their order. */
int tsr_strided_transpose(const tsr_view *dst, const tsr_view *src, const int32_t *axes,
                          const tsr_strided_options *options, tsr_strided_report *report,
                          tsr_error *error);
/* dst[i, ...] = src[starts[0] + i * steps[0], ...]. NULL steps are all 1. */
int tsr_strided_slice(const tsr_view *dst, const tsr_view *src, const int64_t *starts,
                      const int64_t *steps, const tsr_strided_options *options,
                      tsr_strided_report *report, tsr_error *error);
/* Runs backwards along each axis k for which bit k of `axes` is set. */
int tsr_strided_reverse(const tsr_view *dst, const tsr_view *src, uint64_t axes,
                        const tsr_strided_options *options, tsr_strided_report *report,
                        tsr_error *error);
int tsr_strided_concatenate(const tsr_view *dst, const tsr_view *sources, size_t count,
                            int32_t axis, const tsr_strided_options *options,
                            tsr_strided_report *report, tsr_error *error);
/* dst[starts[0] + i, ...] = src[i, ...]. The window must lie inside dst. */
int tsr_strided_dynamic_update(const tsr_view *dst, const tsr_view *src, const int64_t *starts,
                               const tsr_strided_options *options, tsr_strided_report *report,
                               tsr_error *error);
/* Adds slice i of src along `axis` to slice indices[i] of dst, for i = 0, 1, ... in that order.
 * There is one index, from 0 up, for each slice of src. */
int tsr_strided_scatter_add(const tsr_view *dst, const tsr_view *src, int32_t axis,
                            const int64_t *indices, int32_t dtype,
                            const tsr_strided_options *options, tsr_strided_report *report,
                            tsr_error *error);

/* A copy or an update, prepared for one shape and one pair of strides. Threads may run one plan at
 * once: the first has the plan's scratch and workers, and the others use small tiles on their own
 * stacks. options.cancel must outlive the plan. */
typedef struct tsr_strided_plan tsr_strided_plan;

/* The decision, for the compressed layout. Its axes are the destination's fastest first. */
typedef struct tsr_strided_info {
    const char *kernels;
    const int64_t *shape, *dst_strides, *src_strides;
    int64_t tile_rows;    /* elements of a tile along the destination's fastest axes */
    int64_t tile_columns; /* and along the source's */
    int64_t tiles;
    size_t scratch_bytes; /* for each thread */
    int32_t rank;
    int32_t route;
    int32_t threads;
    int32_t staged;       /* tiles pass through a buffer */
    int32_t streamed;
    int32_t reserved;
} tsr_strided_info;

/* Only the shapes, strides and element sizes are read. A NULL `update` prepares a copy. */
int tsr_strided_prepare(const tsr_view *dst, const tsr_view *src, const tsr_update *update,
                        const tsr_strided_options *options, tsr_strided_plan **plan,
                        tsr_error *error);
void tsr_strided_plan_free(tsr_strided_plan *plan);
const tsr_strided_info *tsr_strided_describe(const tsr_strided_plan *plan);

/* The views must be laid out as the prepared ones were. Allocates nothing unless they overlap. */
int tsr_strided_run(tsr_strided_plan *plan, const tsr_view *dst, const tsr_view *src,
                    tsr_strided_report *report, tsr_error *error);

#ifdef __cplusplus
}
#endif
#endif
