/* check_sets MODEL.tsr...: holds every kernel set of this CPU to the interpreter, on inputs that it
 * makes up, and wants a dense kernel for each model's last node. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <tessera.h>

enum { MAX_INPUTS = 2, MAX_FILE = 1 << 24 };

static void require(int holds, const char *path, const char *kernels, const char *what) {
    if (holds) return;
    fprintf(stderr, "%s under %s: %s\n", path, kernels, what);
    exit(1);
}

/* The same values at every call: a quarter of them at the ends of the range. */
static void make_up(const tsr_port_info *port, void *data) {
    size_t size = tsr_dtype_size(port->dtype);
    uint64_t state = port->bytes, width = (uint64_t)port->high - (uint64_t)port->low;
    for (size_t i = 0; i < port->bytes / size; i++) {
        state = state * 6364136223846793005u + 1442695040888963407u;
        uint64_t above = state >> 62 ? (state >> 20) % (width + 1) : (state >> 61) * width;
        uint64_t value = (uint64_t)port->low + above;
        if (size == 1) ((uint8_t *)data)[i] = (uint8_t)value;
        if (size == 2) ((uint16_t *)data)[i] = (uint16_t)value;
        if (size == 4) ((uint32_t *)data)[i] = (uint32_t)value;
        if (size == 8) ((uint64_t *)data)[i] = value;
    }
}

static tsr_buffer run(const char *path, const void *file, size_t size, const char *kernels) {
    tsr_model_options options = {.size = sizeof options, .kernels = kernels};
    tsr_session_options threads = {.size = sizeof threads, .threads = 2};
    tsr_model *model;
    tsr_session *session;
    tsr_error error;
    require(!tsr_model_load(file, size, &options, &model, &error), path, kernels, error.message);
    require(!tsr_session_create(model, &threads, &session, &error), path, kernels, error.message);
    const tsr_port_info *port = tsr_model_output(model, 0);
    const char *kernel = tsr_model_node(model, port->node)->kernel;
    int dense = !strncmp(kernel, "gemm_", 5) || !strncmp(kernel, "depthwise_", 10);
    require(dense || !strcmp(kernels, "reference"), path, kernels, "no dense kernel ran");
    tsr_buffer inputs[MAX_INPUTS], output = {malloc(port->bytes), port->bytes, port->dtype};
    size_t count = 0;
    for (; count < MAX_INPUTS && (port = tsr_model_input(model, count)); count++) {
        inputs[count] = (tsr_buffer){malloc(port->bytes), port->bytes, port->dtype};
        make_up(port, inputs[count].data);
    }
    require(!tsr_session_run(session, inputs, count, &output, 1, &error), path, kernels,
            error.message);
    while (count) free(inputs[--count].data);
    tsr_session_free(session);
    tsr_model_free(model);
    return output;
}

int main(int argc, char **argv) {
    static char file[MAX_FILE];
    for (int i = 1; i < argc; i++) {
        FILE *stream = fopen(argv[i], "rb");
        require(stream != NULL, argv[i], "any", "cannot be read");
        size_t size = fread(file, 1, sizeof file, stream);
        fclose(stream);
        tsr_buffer want = run(argv[i], file, size, "reference");
        for (size_t set = 1; tsr_kernel_set(set); set++) {
            tsr_buffer got = run(argv[i], file, size, tsr_kernel_set(set));
            require(!memcmp(got.data, want.data, want.bytes), argv[i], tsr_kernel_set(set),
                    "the result differs from the interpreter's");
            free(got.data);
        }
        free(want.data);
    }
    printf("%d models agree with the interpreter under", argc - 1);
    for (size_t set = 1; tsr_kernel_set(set); set++) printf(" %s", tsr_kernel_set(set));
    return printf("\n") < 0;
}
