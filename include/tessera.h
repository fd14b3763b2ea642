/* Tessera: a tensor runtime with one answer.
 *
 * Conventions
 *   - A function that can fail returns a status: TSR_OK or one of the pinned codes below. Its last
 *     argument may be NULL; otherwise a failure fills it with the code and a message.
 *   - The library never aborts, never prints, and has no mutable global but its thread pool.
 *   - An options struct begins with its own size. Zero the struct, set `size = sizeof`, then set
 *     what you need: zero always means the default. A NULL options pointer means all defaults.
 *   - A `*_free` function accepts NULL. Strings and structs that a handle returns live as long as
 *     the handle, and are not yours to free.
 */
#ifndef TESSERA_H
#define TESSERA_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Status ---------------------------------------------------------------------------------- */

/* The numbers never change. tsr_status_name gives "field_range" for TSR_FIELD_RANGE. */
enum tsr_status {
    TSR_OK = 0,
    TSR_INVALID_ARGUMENT = 1,
    TSR_OUT_OF_MEMORY = 2,
    TSR_LIMIT_EXCEEDED = 3,
    TSR_BUDGET_EXHAUSTED = 4,
    TSR_CANCELLED = 5,
    TSR_UNSUPPORTED = 6,

    TSR_NOT_A_CONTAINER = 10,
    TSR_NEWER_VERSION = 11,
    TSR_TRUNCATED = 12,
    TSR_CONTAINER_MALFORMED = 13,
    TSR_HASH_MISMATCH = 14,
    TSR_DIGEST_MISMATCH = 15,
    TSR_POLICY_MISMATCH = 16,
    TSR_WRONG_KIND = 17,

    TSR_GRAPH_MALFORMED = 20,
    TSR_SHAPE_MISMATCH = 21,
    TSR_DTYPE_MISMATCH = 22,
    TSR_INPUT_COUNT = 23,
    TSR_FIELD_RANGE = 24,
    TSR_ACCUMULATOR_OVERFLOW = 25,
    TSR_DTYPE_OVERFLOW = 26,
    TSR_OPERAND_RANGE = 27,
    TSR_STATE_RANGE = 28,
    TSR_KERNELS_UNAVAILABLE = 29
};

typedef struct tsr_error {
    int32_t code;
    char message[508]; /* UTF-8, ends with NUL */
} tsr_error;

const char *tsr_version(void);
const char *tsr_status_name(int status);

/* ---- Types, limits and resources ------------------------------------------------------------- */

enum tsr_dtype {
    TSR_BOOL = 1, /* one byte, 0 or 1 */
    TSR_INT8 = 2,
    TSR_UINT8 = 3,
    TSR_INT16 = 4,
    TSR_UINT16 = 5,
    TSR_INT32 = 6,
    TSR_UINT32 = 7,
    TSR_INT64 = 8,
    TSR_UINT64 = 9,
    TSR_FLOAT16 = 10,
    TSR_BFLOAT16 = 11,
    TSR_FLOAT32 = 12,
    TSR_FLOAT64 = 13,
    TSR_COMPLEX64 = 14,
    TSR_COMPLEX128 = 15
};

size_t tsr_dtype_size(int dtype); /* 0 for an unknown type */
const char *tsr_dtype_name(int dtype);

#define TSR_MAX_RANK 8
#define TSR_MAX_NODES 1048576
#define TSR_MAX_OPERANDS 4096
#define TSR_MAX_ELEMENTS 2147483647
#define TSR_MAX_NAME_BYTES 4096
#define TSR_MAX_FILE_BYTES 4294967296
#define TSR_MAX_SECTIONS 64
#define TSR_MAX_CHANNELS 65536     /* a longer last axis gets one range for all its channels */
#define TSR_MAX_RANGES 33554432    /* per-channel ranges in one certificate */
#define TSR_MAX_THREADS 64
#define TSR_DEFAULT_WORKSPACE 4294967296
#define TSR_DEFAULT_LOAD_BUDGET 4294967296

/* `allocate` returns `size` bytes aligned to `alignment`, or NULL. Both may be called from any
 * thread that calls Tessera. The struct is copied; `context` must outlive what is made with it. */
typedef struct tsr_allocator {
    void *(*allocate)(void *context, size_t size, size_t alignment);
    void (*release)(void *context, void *block);
    void *context;
} tsr_allocator;

/* The kernel sets that this CPU can run, slowest first: "reference" (the interpreter), "portable",
 * then the vector sets. NULL past the last one, which is the set that "auto" picks. */
const char *tsr_kernel_set(size_t index);

/* ---- Sealed containers ----------------------------------------------------------------------- */

/* A .tsr file of any kind, with every link of its hash chain checked. It borrows `bytes`, which
 * must stay alive and unchanged until it is freed. Immutable, so threads may share it. */
typedef struct tsr_container tsr_container;

typedef struct tsr_container_options {
    size_t size;
    const tsr_allocator *allocator;
    const char *digest; /* 64 hexadecimal digits: refuse any other file */
} tsr_container_options;

int tsr_container_open(const void *bytes, size_t size, const tsr_container_options *options,
                       tsr_container **container, tsr_error *error);
void tsr_container_free(tsr_container *container);
const char *tsr_container_kind(const tsr_container *container);
const char *tsr_container_digest(const tsr_container *container);
/* Each gives NULL where the file has no such attribute or section. */
const char *tsr_container_policy(const tsr_container *container, const char *attribute);
const void *tsr_container_section(const tsr_container *container, const char *name, size_t *size);

/* ---- Models ---------------------------------------------------------------------------------- */

/* A validated, certified and planned graph. Immutable, so threads may share it. */
typedef struct tsr_model tsr_model;

typedef struct tsr_model_options {
    size_t size;
    const tsr_allocator *allocator;
    const char *kernels;           /* "auto", or a name from tsr_kernel_set */
    const char *digest;            /* 64 hexadecimal digits: refuse any other file */
    uint64_t max_workspace;        /* bytes of live tensors; TSR_DEFAULT_WORKSPACE */
    uint64_t budget;               /* terms that certifying may visit; TSR_DEFAULT_LOAD_BUDGET */
    const volatile int32_t *cancel; /* set it non-zero, from anywhere, to stop the load */
    int32_t borrow;                /* non-zero: `bytes` outlive the model, so need no copy */
    int32_t reserved;
} tsr_model_options;

enum tsr_edge {
    TSR_EDGE_NONE = 0,
    TSR_EDGE_QUANTIZE_HALF_AWAY = 1,
    TSR_EDGE_QUANTIZE_HALF_EVEN = 2,
    TSR_EDGE_DEQUANTIZE = 3,
    TSR_EDGE_NORMALIZE = 4
};

/* An input or an output. With an edge, `dtype` is TSR_FLOAT32, and the range, scale and zero point
 * describe the integers behind it. A scale of 0 means that the tensor is plain integers. */
typedef struct tsr_port_info {
    const char *name;
    const int64_t *shape;
    size_t bytes;
    size_t node;
    int64_t low, high;
    int64_t zero_point;
    float scale;
    int32_t dtype;
    int32_t rank;
    int32_t edge;
    int32_t axis; /* of TSR_EDGE_NORMALIZE */
} tsr_port_info;

/* A node, and the one tensor that it defines. */
typedef struct tsr_node_info {
    const char *name;
    const char *op;
    const char *kernel;   /* what computes it; "" for inputs, constants and state */
    const char *declined; /* why a fast kernel left it to the interpreter, or "" */
    const int64_t *shape;
    const int64_t *attributes;
    const int32_t *operands;
    const void *data;     /* a constant's elements, or NULL */
    const int64_t *ranges; /* `channels` pairs of low and high, along the last axis; NULL for constants */
    size_t bytes;
    size_t channels;
    size_t computed_with; /* the node whose kernel computes this one: itself unless fused */
    uint64_t multiply_adds;
    int64_t low, high;
    int64_t partial_low, partial_high; /* the same, with partial sums in any order included */
    int32_t dtype;
    int32_t rank;
    int32_t operand_count;
    int32_t attribute_count;
    int32_t named; /* the name is the author's or the source model's, not a generated one */
} tsr_node_info;

typedef struct tsr_model_info {
    const char *digest;
    const char *lowering;
    const char *kernels;
    size_t input_count, output_count, node_count, state_count;
    uint64_t workspace;     /* peak bytes of live tensors, in node order */
    uint64_t session_bytes; /* what a session of one thread allocates */
    int32_t profile;        /* 32 or 64, as derived at load */
} tsr_model_info;

/* After a failure *model is NULL and nothing stays allocated. */
int tsr_model_load(const void *bytes, size_t size, const tsr_model_options *options,
                   tsr_model **model, tsr_error *error);
void tsr_model_free(tsr_model *model); /* after all its sessions */
const tsr_model_info *tsr_model_describe(const tsr_model *model);
/* Each gives NULL past the end. */
const tsr_port_info *tsr_model_input(const tsr_model *model, size_t index);
const tsr_port_info *tsr_model_output(const tsr_model *model, size_t index);
const tsr_node_info *tsr_model_node(const tsr_model *model, size_t index);

/* Scratch memory and state for one stream of runs. One thread at a time may use a session. */
typedef struct tsr_session tsr_session;

/* Sees a tensor's elements, dense and valid only during the call. */
typedef void (*tsr_observer)(void *context, size_t node, const void *data, size_t bytes);

typedef struct tsr_session_options {
    size_t size;
    const tsr_allocator *allocator; /* default: the model's */
    int32_t threads;                /* default: the CPUs that this process may use */
    int32_t reserved;
    uint64_t budget;                /* multiply-adds and elements a run may take; default: no limit */
    const volatile int32_t *cancel; /* set it non-zero, from anywhere, to stop a run */
    tsr_observer observer;          /* sees every tensor; the session then uses the interpreter */
    void *observer_context;
} tsr_session_options;

/* Dense row-major elements in the host's byte order, at any alignment. */
typedef struct tsr_buffer {
    void *data;
    size_t bytes;
    int32_t dtype;
} tsr_buffer;

int tsr_session_create(const tsr_model *model, const tsr_session_options *options,
                       tsr_session **session, tsr_error *error);
void tsr_session_free(tsr_session *session);
void tsr_session_reset(tsr_session *session); /* state returns to its initial value */

/* Runs one step. It allocates nothing and only reads the inputs. After a failure the outputs and
 * the state are as they were before the call. */
int tsr_session_run(tsr_session *session, const tsr_buffer *inputs, size_t input_count,
                    const tsr_buffer *outputs, size_t output_count, tsr_error *error);

/* The same, and adds the nanoseconds of each kernel to nanoseconds[the node it computes]. */
int tsr_session_profile(tsr_session *session, const tsr_buffer *inputs, size_t input_count,
                        const tsr_buffer *outputs, size_t output_count, uint64_t *nanoseconds,
                        size_t node_count, tsr_error *error);

#ifdef __cplusplus
}
#endif
#endif
