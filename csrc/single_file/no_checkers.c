/* With TESSERA_NO_CHECKERS, tessera.c keeps its whole ABI. No handle of these kinds ever exists. */
#include "status.h"
#include "tessera.h"

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"

static int left_out(tsr_error *error) {
    return fail(error, TSR_UNSUPPORTED, "this library was compiled with TESSERA_NO_CHECKERS");
}

int tsr_explore(const tsr_machine *machine, const tsr_explore_options *options,
                tsr_exploration **exploration, tsr_error *error) {
    if (exploration) *exploration = NULL;
    return left_out(error);
}

int tsr_choreo_load(const void *bytes, size_t size, const tsr_choreo_options *options,
                    tsr_choreo **program, tsr_error *error) {
    if (program) *program = NULL;
    return left_out(error);
}

int tsr_choreo_run(const tsr_choreo *program, const tsr_buffer *inputs, size_t input_count,
                   const tsr_choreo_run_options *options, tsr_choreo_result **result,
                   tsr_error *error) {
    if (result) *result = NULL;
    return left_out(error);
}

int tsr_choreo_check(const tsr_choreo *program, const tsr_choreo_check_options *options,
                     tsr_choreo_result **result, tsr_error *error) {
    if (result) *result = NULL;
    return left_out(error);
}

const tsr_choreo_signal *tsr_choreo_signals(const tsr_choreo_result *result, size_t *count) {
    if (count) *count = 0;
    return NULL;
}

const tsr_choreo_info *tsr_choreo_describe(const tsr_choreo *program) { return NULL; }
int tsr_choreo_exhaustive(const tsr_choreo_result *result) { return 0; }
void tsr_exploration_free(tsr_exploration *exploration) {}
void tsr_choreo_free(tsr_choreo *program) {}
void tsr_choreo_result_free(tsr_choreo_result *result) {}

#pragma GCC diagnostic pop
