/* A libFuzzer target for the container and the graph's loader. A graph that loads is run, and the
 * interpreter and the fastest kernels must agree on it. */
#include <string.h>

#include "../drafts.h"
#include "inputs.h"
#include "sha256.h"

enum { WORKSPACE = 1 << 15, WORK = 1 << 18 };

/* Each element is at one end of the input's range. The host is little-endian. */
static tsr_buffer buffer_for(const tsr_session *session, const tsr_port_info *port) {
    int64_t count = tsr_session_shape(session, port->node, NULL);
    size_t size = tsr_dtype_size(port->dtype), bytes = count < 0 ? 0 : (size_t)count * size;
    REQUIRE(bytes <= port->bytes);
    tsr_buffer buffer = {malloc(bytes ? bytes : 1), bytes, port->dtype};
    for (size_t i = 0; i < bytes / size; i++) {
        int64_t value = i % 3 ? port->high : port->low;
        float real = (float)value;
        memcpy((char *)buffer.data + i * size, port->edge ? (void *)&real : (void *)&value, size);
    }
    return buffer;
}

/* The steps take the open extents at their least, then at different places, then at their most. */
static void set_extents(const tsr_model *model, tsr_session *session, int step) {
    int64_t values[TSR_MAX_EXTENTS];
    size_t count = 0;
    for (size_t i = 0; tsr_model_extent(model, i); i++) {
        const tsr_extent_info *it = tsr_model_extent(model, i);
        int64_t between = it->least + (int64_t)(i + 1) % (it->most - it->least + 1);
        if (it->total_of < 0) values[count++] = step == 0 ? it->least : step == 1 ? between : it->most;
    }
    REQUIRE(!tsr_session_set_extents(session, values, count, NULL));
}

/* Hashes the step's outputs into `digest`. */
static int run_step(const tsr_model *model, tsr_session *session, uint8_t *digest) {
    const tsr_model_info *info = tsr_model_describe(model);
    size_t inputs = info->input_count, outputs = info->output_count;
    tsr_buffer *buffers = calloc(inputs + outputs, sizeof *buffers);
    for (size_t i = 0; i < inputs + outputs; i++)
        buffers[i] = buffer_for(session, i < inputs ? tsr_model_input(model, i)
                                                    : tsr_model_output(model, i - inputs));
    int status = tsr_session_run(session, buffers, inputs, buffers + inputs, outputs, NULL);
    for (size_t i = inputs; i < inputs + outputs; i++) {
        uint8_t pair[64];
        sha256(buffers[i].data, buffers[i].bytes, pair);
        memcpy(pair + 32, digest, 32);
        sha256(pair, sizeof pair, digest);
    }
    for (size_t i = 0; i < inputs + outputs; i++) free(buffers[i].data);
    free(buffers);
    return status == TSR_LIMIT_EXCEEDED ? TSR_OK : status; /* a full total wrote nothing */
}

static int run(const tsr_model *model, uint8_t *digest) {
    tsr_session_options options = {.size = sizeof options, .threads = 1, .budget = WORK};
    tsr_session *session;
    int status = tsr_session_create(model, &options, &session, NULL);
    int steps = tsr_model_extent(model, 0) ? 3 : 2;
    for (int step = 0; step < steps && !status; step++) {
        set_extents(model, session, step);
        status = run_step(model, session, digest);
    }
    tsr_session_free(session);
    return status;
}

static tsr_model_options options_for(const char *kernels) {
    return (tsr_model_options){.size = sizeof(tsr_model_options), .allocator = &MODEST, .threads = 1,
                               .kernels = kernels, .max_workspace = WORKSPACE, .budget = WORK};
}

/* With no policy to repeat its head, and with one constant or none. */
static void load_draft(const Part parts[PARTS]) {
    size_t size = parts[CONSTANTS].size;
    const void *constant = memcpy(malloc(size + 1), parts[CONSTANTS].data, size);
    tsr_draft draft = {sizeof draft, parts[CODE].data, parts[CODE].size, (const char *)parts[NAMES].data,
                       parts[NAMES].size, &constant, &size, size ? 1 : 0};
    tsr_model_options options = options_for("reference");
    tsr_model *model;
    tsr_error error;
    int status = tsr_model_load_draft(&draft, &options, &model, &error);
    if (status) require_refusal(status, &error);
    tsr_model_free(model);
    free((void *)constant);
}

static int load_and_run(Part file, const char *kernels, uint8_t *digest) {
    tsr_model_options options = options_for(kernels);
    tsr_model *model;
    tsr_error error;
    int status = tsr_model_load(file.data, file.size, &options, &model, &error);
    if (status) {
        REQUIRE(!model);
        require_refusal(status, &error);
        return status;
    }
    if (!strcmp(kernels, "reference")) REQUIRE(!compare_with_file(model, file.data, file.size, options));
    status = run(model, digest);
    tsr_model_free(model);
    return status;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uint8_t digests[2][32] = {{0}};
    Part parts[PARTS];
    split((Part){data, size}, parts);
    load_and_run(parts[EDITS], "reference", digests[0]); /* as a file by itself, and unsealed */
    memset(digests, 0, sizeof digests);
    load_draft(parts);
    Part file = seal(parts, "graph", "graph");
    if (!load_and_run(file, "reference", digests[0])) {
        int status = load_and_run(file, "auto", digests[1]);
        if (status != TSR_OUT_OF_MEMORY) REQUIRE(!status && !memcmp(digests[0], digests[1], 32));
    }
    free((void *)file.data);
    return 0;
}
