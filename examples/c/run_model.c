/* Loads a .tsr model and runs it on raw files, one for each input and output:
 *
 *     cc run_model.c $(tessera config --cflags --libs) -o run_model
 *     ./run_model [-k KERNELS] [-t THREADS] [-d DIGEST] model.tsr input.bin... output.bin...
 *
 * The files hold dense elements in this machine's byte order. */
#define PROGRAM "run_model"
#include "files.h"

#include <tessera.h>

static void check(int status, const tsr_error *error) {
    if (status != TSR_OK) stop(tsr_status_name(status), error->message);
}

static void run(const tsr_model *model, tsr_session *session, char **paths) {
    const tsr_model_info *info = tsr_model_describe(model);
    size_t inputs = info->input_count, ports = inputs + info->output_count;
    tsr_buffer *buffers = (tsr_buffer *)allocate(ports, sizeof *buffers);
    output_file *outputs = (output_file *)allocate(ports - inputs, sizeof *outputs);
    tsr_error error;
    for (size_t i = 0; i < ports; i++) {
        const tsr_port_info *port =
            i < inputs ? tsr_model_input(model, i) : tsr_model_output(model, i - inputs);
        buffers[i].dtype = port->dtype;
        buffers[i].bytes = port->bytes;
        buffers[i].data =
            i < inputs ? read_file(paths[i], &buffers[i].bytes) : allocate(port->bytes, 1);
    }
    check(tsr_session_run(session, buffers, inputs, buffers + inputs, ports - inputs, &error), &error);
    for (size_t i = inputs; i < ports; i++) {
        outputs[i - inputs].path = paths[i];
        outputs[i - inputs].data = buffers[i].data;
        outputs[i - inputs].bytes = buffers[i].bytes;
    }
    write_files(outputs, ports - inputs);
    for (size_t i = 0; i < ports; i++) free(buffers[i].data);
    free(buffers);
    free(outputs);
    printf("%s acc%d %s\n", info->digest, (int)info->profile, info->kernels);
}

int main(int argc, char **argv) {
    tsr_model_options model_options;
    tsr_session_options session_options;
    memset(&model_options, 0, sizeof model_options);
    memset(&session_options, 0, sizeof session_options);
    model_options.size = sizeof model_options;
    session_options.size = sizeof session_options;
    for (argc--, argv++; argc >= 2 && argv[0][0] == '-'; argc -= 2, argv += 2) {
        if (!strcmp(argv[0], "-k")) model_options.kernels = argv[1];
        else if (!strcmp(argv[0], "-d")) model_options.digest = argv[1];
        else if (!strcmp(argv[0], "-t")) session_options.threads = atoi(argv[1]);
        else stop(argv[0], "no such option");
    }
    if (argc < 1) stop("usage", "run_model [-k KERNELS] [-t THREADS] [-d DIGEST] MODEL FILE...");

    tsr_model *model;
    tsr_session *session;
    tsr_error error;
    size_t size;
    const void *file = map_file(argv[0], &size);
    model_options.mapped = 1;
    model_options.threads = session_options.threads;
    check(tsr_model_load(file, size, &model_options, &model, &error), &error);
    const tsr_model_info *info = tsr_model_describe(model);
    if ((size_t)argc - 1 != info->input_count + info->output_count)
        stop("usage", "give one file for each input, then one for each output");
    check(tsr_session_create(model, &session_options, &session, &error), &error);
    run(model, session, argv + 1);
    tsr_session_free(session);
    tsr_model_free(model);
    finish_printing();
    return 0;
}
