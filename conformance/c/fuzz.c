/* A libFuzzer target for the loader. Its input is a file's parts, between separators: the policy,
 * the three sections, and edits. It seals them, so that a mutation gets past the hashes. A graph
 * that loads is run, and the interpreter and the fastest kernels must agree on it. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sha256.h"
#include "tessera.h"

enum { POLICY, GRAPH, NAMES, CONSTANTS, EDITS, PARTS };
enum { HEADER = 64, MANIFEST_ROOM = 512, MAX_BLOCK = 1 << 24, WORKSPACE = 1 << 15, WORK = 1 << 18 };

static const char SEPARATOR[] = "<part>";
static const char *const SECTIONS[] = {[GRAPH] = "graph", "names", "constants"};

typedef struct {
    const uint8_t *data;
    size_t size;
} Part;

static void split(Part rest, Part *parts) {
    for (int i = 0; i < PARTS; i++) {
        const uint8_t *end = memmem(rest.data, rest.size, SEPARATOR, strlen(SEPARATOR));
        parts[i] = (Part){rest.data, end ? (size_t)(end - rest.data) : rest.size};
        size_t used = parts[i].size + (end ? strlen(SEPARATOR) : 0);
        rest = (Part){rest.data + used, rest.size - used};
    }
}

static char *put_hash(char *at, Part part) {
    uint8_t digest[32];
    sha256(part.data, part.size, digest);
    for (int i = 0; i < 64; i++) *at++ = "0123456789abcdef"[digest[i / 2] >> (i % 2 ? 0 : 4) & 15];
    *at = '\n';
    return at + 1;
}

static void put_number(uint8_t *at, size_t value, int bytes) {
    for (int i = 0; i < bytes; i++) at[i] = (uint8_t)(value >> 8 * i);
}

/* An edit is three bytes: an offset and a value. The digest is taken after the edits, so they
 * reach the readers of the header and the manifest. */
static Part seal(const Part *parts, size_t room) {
    uint8_t *file = calloc(room, 1);
    char *manifest = (char *)file + HEADER + parts[POLICY].size;
    memcpy(file + HEADER, parts[POLICY].data, parts[POLICY].size);
    char *at = put_hash(stpcpy(manifest, "tessera-manifest/1\nkind graph\npolicy "), parts[POLICY]);
    for (int i = GRAPH; i <= CONSTANTS; i++)
        at = put_hash(at + sprintf(at, "section %s %zu ", SECTIONS[i], parts[i].size), parts[i]);
    size_t size = (size_t)((uint8_t *)at - file);
    for (int i = GRAPH; i <= CONSTANTS; i++) {
        size += -size % 64;
        memcpy(file + size, parts[i].data, parts[i].size);
        size += parts[i].size;
    }
    memcpy(file, "\x89TSR\r\n\x1a\n\1\0\0\0\3", 13);
    put_number(file + 16, size, 8);
    put_number(file + 24, parts[POLICY].size, 4);
    put_number(file + 28, (size_t)(at - manifest), 4);
    const uint8_t *edit = parts[EDITS].data;
    for (size_t left = parts[EDITS].size; left >= 3; left -= 3, edit += 3)
        file[(size_t)(edit[0] | edit[1] << 8) % size] = edit[2];
    sha256(manifest, (size_t)(at - manifest), file + 32);
    return (Part){realloc(file, size), size};
}

static void *allocate(void *context, size_t size, size_t alignment) {
    void *block;
    (void)context;
    return size > MAX_BLOCK || posix_memalign(&block, alignment, size) ? NULL : block;
}

static void release(void *context, void *block) {
    (void)context;
    free(block);
}

/* Each element is at one end of the input's range. The host is little-endian. */
static tsr_buffer buffer_for(const tsr_port_info *port) {
    tsr_buffer buffer = {malloc(port->bytes + !port->bytes), port->bytes, port->dtype};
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

static int load_and_run(Part file, const char *kernels, uint8_t *digest) {
    tsr_allocator allocator = {allocate, release, NULL};
    tsr_model_options options = {.size = sizeof options, .allocator = &allocator,
                                 .kernels = kernels, .max_workspace = WORKSPACE, .budget = WORK};
    tsr_model *model;
    tsr_error error;
    int status = tsr_model_load(file.data, file.size, &options, &model, &error);
    if (status && (model || error.code != status || !error.message[0])) abort();
    if (!status) status = run(model, digest);
    tsr_model_free(model);
    return status;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uint8_t digests[2][32] = {{0}};
    Part parts[PARTS];
    split((Part){data, size}, parts);
    load_and_run(parts[EDITS], "reference", digests[0]); /* as a file by itself, and unsealed */
    memset(digests, 0, sizeof digests);
    Part file = seal(parts, size + HEADER * PARTS + MANIFEST_ROOM);
    if (!load_and_run(file, "reference", digests[0])) {
        int status = load_and_run(file, "auto", digests[1]);
        if (status != TSR_OUT_OF_MEMORY && (status || memcmp(digests[0], digests[1], 32))) abort();
    }
    free((void *)file.data);
    return 0;
}
