/* A libFuzzer target for the loader of choreographies. A program that loads is run and checked, on
 * small budgets. The kernels must agree on it, the trace of a finding must lead to that finding,
 * and a program that is proved must have no fault under any scheduler. */
#include <string.h>

#include "../races.h"
#include "inputs.h"

enum { RUN_WORK = 1 << 13, CHECK_WORK = 1 << 14, MEMORY = 1 << 22, EVENTS = 100 };

static int is_resource(int status) {
    return status == TSR_OUT_OF_MEMORY || status == TSR_LIMIT_EXCEEDED ||
           status == TSR_BUDGET_EXHAUSTED;
}

/* Zeros, for each tensor that the program has no values for. */
static tsr_buffer *blank_inputs(const tsr_choreo_info *info) {
    tsr_buffer *inputs = calloc(info->tensor_count + 1, sizeof *inputs);
    for (size_t i = 0; i < info->tensor_count; i++) {
        const tsr_choreo_tensor *tensor = &info->tensors[i];
        if (tensor->required && tensor->bytes < MEMORY / info->tensor_count)
            inputs[i] = (tsr_buffer){calloc(tensor->bytes + 1, 1), tensor->bytes, tensor->dtype};
    }
    return inputs;
}

static int run(const tsr_choreo *program, const tsr_buffer *inputs, tsr_choreo_run_options options,
               tsr_choreo_result **result) {
    size_t count = inputs ? tsr_choreo_describe(program)->tensor_count : 0;
    tsr_error error;
    options.size = sizeof options;
    options.budget = RUN_WORK;
    options.max_memory = MEMORY;
    int status = tsr_choreo_run(program, inputs, count, &options, result, &error);
    if (status) require_refusal(status, &error);
    if (status && *result) REQUIRE((*result)->findings->error.code == status);
    if (!status) REQUIRE(*result && !(*result)->finding_count);
    return status;
}

static int run_dry(const tsr_choreo *program, tsr_choreo_run_options options) {
    tsr_choreo_result *result;
    options.dry = 1;
    int status = run(program, NULL, options, &result);
    tsr_choreo_result_free(result);
    return status;
}

static void compare_kernels(const tsr_choreo *program) {
    const tsr_choreo_info *info = tsr_choreo_describe(program);
    tsr_buffer *inputs = blank_inputs(info);
    tsr_choreo_result *slow, *fast;
    int status = run(program, inputs, (tsr_choreo_run_options){.kernels = "reference"}, &slow);
    REQUIRE(status == run(program, inputs, (tsr_choreo_run_options){.kernels = "auto"}, &fast));
    for (size_t i = 0; i < info->tensor_count; i++) {
        if (!status)
            REQUIRE(!memcmp(slow->tensors[i].data, fast->tensors[i].data, info->tensors[i].bytes));
        free(inputs[i].data);
    }
    free(inputs);
    tsr_choreo_result_free(slow);
    tsr_choreo_result_free(fast);
}

/* Gives 1 if the program is proved. */
static int check(const tsr_choreo *program, int method) {
    tsr_choreo_check_options options = {.size = sizeof options, .budget = CHECK_WORK,
                                        .max_memory = MEMORY, .method = method};
    tsr_choreo_result *result;
    tsr_error error;
    int status = tsr_choreo_check(program, &options, &result, &error);
    if (status) {
        REQUIRE(!result && is_resource(status));
        require_refusal(status, &error);
        return 0;
    }
    for (size_t i = 0; i < result->finding_count; i++) {
        const tsr_choreo_finding *finding = &result->findings[i];
        require_refusal(finding->error.code, &finding->error);
        status = run_dry(program, (tsr_choreo_run_options){.replay = finding});
        REQUIRE(status == finding->error.code || is_resource(status) || needs_clocks(finding));
    }
    int proved = result->complete && !result->finding_count;
    tsr_choreo_result_free(result);
    return proved;
}

/* The input's size picks the method and the seed, so that both mutate with it. */
static void exercise(const tsr_choreo *program, size_t size) {
    static const int METHODS[] = {TSR_EXPLORE_AUTO, TSR_EXPLORE_REDUCED, TSR_EXPLORE_UNREDUCED};
    compare_kernels(program);
    int proved = check(program, METHODS[size % 3]);
    int status = run_dry(program, (tsr_choreo_run_options){.scheduler = TSR_ALL_SCHEDULERS,
                                                           .seed = size, .max_events = EVENTS});
    /* A check covers the admitted trip counts, and the program's own values may be others. */
    if (proved) REQUIRE(!status || is_resource(status) || status == TSR_TRIP_OUT_OF_RANGE);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Part parts[PARTS];
    split((Part){data, size}, parts);
    Part file = seal(parts, "choreography", "program");
    tsr_choreo_options options = {.size = sizeof options, .allocator = &MODEST};
    tsr_choreo *program;
    tsr_error error;
    int status = tsr_choreo_load(file.data, file.size, &options, &program, &error);
    free((void *)file.data);
    if (status) {
        REQUIRE(!program);
        require_refusal(status, &error);
        return 0;
    }
    exercise(program, size);
    tsr_choreo_free(program);
    return 0;
}
