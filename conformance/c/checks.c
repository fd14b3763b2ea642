/* The command check: the verdict on a choreography by one method, and the findings behind it. */

#include "commands.h"
#include "ledger.h"
#include "methods.h"
#include "programs.h"
#include "races.h"
#include "tape.h"
#include "threads.h"

/* To fail each allocation in turn takes their number squared. */
enum { MOST_STARVED = 400 };

typedef struct {
    const tsr_choreo *program;
    tsr_choreo_check_options options;
    tsr_choreo_result *result;
    tsr_error error;
    int status;
} Check;

static void perform(void *context) {
    Check *check = context;
    check->status =
        tsr_choreo_check(check->program, &check->options, &check->result, &check->error);
}

static int check_and_free(const void *context, const tsr_allocator *allocator, tsr_error *error) {
    Check check = *(const Check *)context;
    check.options.allocator = allocator;
    perform(&check);
    if (check.status && check.result) complain("a refused check gives a result");
    tsr_choreo_result_free(check.result);
    *error = check.error;
    return check.status;
}

static int verdict_of(const tsr_choreo_result *result) {
    if (result->finding_count) return TSR_FAULTY;
    return result->complete ? TSR_PROVED : TSR_BOUNDED;
}

static void follow_trace(const tsr_choreo *program, const tsr_choreo_finding *finding) {
    tsr_choreo_run_options options = {.size = sizeof options, .replay = finding, .dry = 1};
    tsr_choreo_result *result;
    tsr_error error;
    int status = tsr_choreo_run(program, NULL, 0, &options, &result, &error);
    if (!needs_clocks(finding))
        expect_status("a finding's trace", status, &error, tsr_status_name(finding->error.code));
    tsr_choreo_result_free(result);
}

static void judge(const Check *check, const char *verdicts, const char *codes) {
    const char *where = METHODS[check->options.method];
    const tsr_choreo_result *result = check->result;
    if (!expect_status(where, check->status, &check->error, "ok")) return;
    inspect(where, result);
    expect_word(where, VERDICTS[verdict_of(result)], verdicts);
    for (size_t i = 0; i < result->finding_count; i++) {
        expect_word(where, tsr_status_name(result->findings[i].error.code), codes);
        follow_trace(check->program, &result->findings[i]);
    }
}

/* Two threads check the one program at once. */
static void check_twice(Check check, const char *verdicts, const char *codes) {
    Check checks[] = {check, check};
    run_at_once(perform, checks, COUNT_OF(checks), sizeof check);
    for (size_t i = 0; i < COUNT_OF(checks); i++) {
        judge(&checks[i], verdicts, codes);
        tsr_choreo_result_free(checks[i].result);
    }
}

void play_check(void) {
    Check check = {.program = loaded_program(), .options.size = sizeof check.options};
    check.options.method = (int32_t)read_choice(METHODS, COUNT_OF(METHODS));
    check.options.budget = (uint64_t)read_number();
    Word verdicts = read_word(), codes = read_word();
    if (!check.program) return;
    Ledger ledger;
    open_ledger(&ledger, 0);
    check.options.allocator = &ledger.allocator;
    check_twice(check, verdicts.text, codes.text);
    close_ledger(&ledger, "a check");
    if (!program_is_large() && ledger.calls / 2 <= MOST_STARVED)
        starve(METHODS[check.options.method], check_and_free, &check);
}
