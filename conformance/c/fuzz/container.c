/* A libFuzzer target for the container and the graph's loader. A graph that loads is run, and the
 * interpreter and the fastest kernels must agree on it. */
#include <string.h>

#include "../drafts.h"
#include "inputs.h"
#include "sha256.h"

enum { WORKSPACE = 1 << 15, WORK = 1 << 18 };

/* Each element is at one end of the input's range. The host is little-endian. */
static tsr_buffer buffer_for(const tsr_port_info *port) {
    tsr_buffer buffer = {malloc(port->bytes ? port->bytes : 1), port->bytes, port->dtype};
    size_t size = tsr_dtype_size(port->dtype);
    for (size_t i = 0; i < port->bytes / size; i++) {
        int64_t value = i % 3 ? port->high : port->low;
        float real = (float)value;
        memcpy((char *)buffer.data + i * size, port->edge ? (void *)&real : (void *)&value, size);
    }
    return buffer;
}

/* Hashes two steps' outputs into `digest`. */
static int run(const tsr_model *model, uint8_t *digest) {
    const tsr_model_info *info = tsr_model_describe(model);
    size_t inputs = info->input_count, outputs = info->output_count;
    tsr_session_options options = {.size = sizeof options, .threads = 1, .budget = WORK};
    tsr_session *session;
    int status = tsr_session_create(model, &options, &session, NULL);
    tsr_buffer *buffers = calloc(inputs + outputs, sizeof *buffers);
    for (size_t i = 0; i < inputs + outputs; i++)
        buffers[i] = buffer_for(i < inputs ? tsr_model_input(model, i)
                                           : tsr_model_output(model, i - inputs));
    for (int step = 0; step < 2 && !status; step++) {
        status = tsr_session_run(session, buffers, inputs, buffers + inputs, outputs, NULL);
        for (size_t i = inputs; i < inputs + outputs; i++) {
            uint8_t pair[64];
            sha256(buffers[i].data, buffers[i].bytes, pair);
            memcpy(pair + 32, digest, 32);
            sha256(pair, sizeof pair, digest);
        }
    }
    for (size_t i = 0; i < inputs + outputs; i++) free(buffers[i].data);
    free(buffers);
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
