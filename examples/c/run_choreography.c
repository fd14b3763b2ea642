/* Loads a sealed choreography and runs it under all five schedulers, on raw files:
 *
 *     cc run_choreography.c $(tessera config --cflags --libs) -o run_choreography
 *     ./run_choreography program.tsr x=input.bin y=output.bin
 *
 * Each NAME=FILE gives an input, param or state, or receives an output. The files hold dense
 * elements in this machine's byte order. With no files the run is dry. */
#define PROGRAM "run_choreography"
#include "files.h"

#include <tessera.h>

/* The number of the tensor that NAME=FILE names. */
static size_t named(const tsr_choreo_info *info, const char *argument) {
    for (size_t i = 0; i < info->tensor_count; i++) {
        size_t length = strlen(info->tensors[i].name);
        if (!strncmp(argument, info->tensors[i].name, length) && argument[length] == '=') return i;
    }
    stop(argument, "is not NAME=FILE for a tensor of the program");
    return 0;
}

static const char *file_of(const tsr_choreo_tensor *tensor, const char *argument) {
    return argument + strlen(tensor->name) + 1;
}

static void show(const tsr_choreo_finding *finding) {
    printf("%s: %s\n", tsr_status_name(finding->error.code), finding->error.message);
    for (size_t i = 0; i < finding->related_count; i++)
        printf("  %s (%s)\n", finding->related[i].message, finding->related[i].place.source);
}

static void save(const tsr_choreo_info *info, const tsr_choreo_result *result, char **arguments,
                 size_t count) {
    output_file *outputs = (output_file *)allocate(count, sizeof *outputs), *next = outputs;
    for (size_t at = 0; at < count; at++) {
        size_t i = named(info, arguments[at]);
        if (info->tensors[i].role < TSR_ROLE_OUTPUT) continue;
        next->path = file_of(&info->tensors[i], arguments[at]);
        next->data = result->tensors[i].data;
        next->bytes = result->tensors[i].bytes;
        next++;
    }
    write_files(outputs, (size_t)(next - outputs));
    free(outputs);
}

int main(int argc, char **argv) {
    tsr_choreo *program;
    tsr_choreo_result *result;
    tsr_choreo_run_options options;
    tsr_error error;
    size_t size;
    if (argc < 2) stop("usage", "run_choreography PROGRAM [NAME=FILE]...");
    void *sealed = read_file(argv[1], &size);
    if (tsr_choreo_load(sealed, size, NULL, &program, &error))
        stop(tsr_status_name(error.code), error.message);
    free(sealed);

    const tsr_choreo_info *info = tsr_choreo_describe(program);
    tsr_buffer *inputs = (tsr_buffer *)allocate(info->tensor_count, sizeof *inputs);
    for (int at = 2; at < argc; at++) {
        size_t i = named(info, argv[at]);
        if (info->tensors[i].role >= TSR_ROLE_OUTPUT) continue;
        free(inputs[i].data);
        inputs[i].data = read_file(file_of(&info->tensors[i], argv[at]), &inputs[i].bytes);
        inputs[i].dtype = info->tensors[i].dtype;
    }
    memset(&options, 0, sizeof options);
    options.size = sizeof options;
    options.scheduler = TSR_ALL_SCHEDULERS;
    options.dry = argc == 2;
    int status = tsr_choreo_run(program, inputs, info->tensor_count, &options, &result, &error);
    if (!result) stop(tsr_status_name(status), error.message);
    if (status) {
        show(&result->findings[0]);
    } else {
        save(info, result, argv + 2, (size_t)argc - 2);
        printf("%s: %llu steps\n", info->digest, (unsigned long long)result->steps);
    }
    for (size_t i = 0; i < info->tensor_count; i++) free(inputs[i].data);
    free(inputs);
    tsr_choreo_result_free(result);
    tsr_choreo_free(program);
    finish_printing();
    return status != TSR_OK;
}
