/* The command evaluate. Under each kernel set, the schedulers run at once on the one program, each
 * on a thread of its own. */

#include "commands.h"
#include "ledger.h"
#include "programs.h"
#include "tape.h"
#include "threads.h"

enum { LOGGED_EVENTS = 200, UNKNOWN = -1 };

static const char *const SCHEDULERS[] = {
    [TSR_ROUND_ROBIN] = "round_robin",     [TSR_REVERSE] = "reverse",
    [TSR_SEEDED] = "seeded",               [TSR_MOVEMENT_FIRST] = "movement_first",
    [TSR_COMPUTE_FIRST] = "compute_first", [TSR_ALL_SCHEDULERS] = "all",
};

typedef struct {
    const tsr_choreo *program;
    Word wanted;
    int confluent; /* every scheduler gives what is wanted, and not round robin alone */
    uint64_t budget;
    int64_t steps, notes, tiles_read, high_water; /* or UNKNOWN */
    size_t tensor_count;
    tsr_buffer *inputs, *outputs; /* one for each tensor, with NULL data where the tape has none */
} Evaluation;

typedef struct {
    const Evaluation *evaluation;
    tsr_choreo_run_options options;
    tsr_choreo_result *result;
    tsr_error error;
    int status;
} Run;

static tsr_buffer *read_buffers(size_t tensor_count) {
    tsr_buffer *buffers = take(tensor_count * sizeof *buffers);
    for (size_t left = read_count(tensor_count); left; left--) {
        tsr_buffer *buffer = &buffers[read_count(tensor_count - 1)];
        Blob blob = read_tensor(&buffer->dtype);
        buffer->data = blob.data;
        buffer->bytes = blob.size;
    }
    return buffers;
}

static void free_buffers(tsr_buffer *buffers, size_t count) {
    for (size_t i = 0; i < count; i++) give_back(buffers[i].data);
    give_back(buffers);
}

static Evaluation read_evaluation(const tsr_choreo *program) {
    Evaluation it = {.program = program};
    it.wanted = read_word();
    it.confluent = (int)read_count(1);
    it.budget = (uint64_t)read_number();
    it.steps = read_number();
    it.notes = read_number();
    it.tiles_read = read_number();
    it.high_water = read_number();
    it.tensor_count = read_count(TSR_CHOREO_MAX_DECLARATIONS);
    it.inputs = read_buffers(it.tensor_count);
    it.outputs = read_buffers(it.tensor_count);
    return it;
}

static Run run_of(const Evaluation *it, const char *kernels, int scheduler) {
    tsr_choreo_run_options options = {.size = sizeof options, .kernels = kernels,
                                      .budget = it->budget, .scheduler = scheduler};
    if (scheduler == TSR_SEEDED) options.max_events = LOGGED_EVENTS;
    return (Run){.evaluation = it, .options = options};
}

static void perform(void *context) {
    Run *run = context;
    const Evaluation *it = run->evaluation;
    run->status = tsr_choreo_run(it->program, it->inputs, it->tensor_count, &run->options,
                                 &run->result, &run->error);
}

static void expect_figure(const char *where, const char *what, uint64_t got, int64_t wanted) {
    if (wanted != UNKNOWN) expect_number(where, what, (int64_t)got, wanted);
}

static void expect_figures(const char *where, const Run *run) {
    const Evaluation *it = run->evaluation;
    const tsr_choreo_result *result = run->result;
    uint64_t tiles = 0, pages = 0;
    for (size_t i = 0; i < result->read_count; i++) tiles += result->reads[i].tiles;
    for (size_t i = 0; i < result->buffer_count; i++) pages += result->buffers[i].high_water;
    expect_figure(where, "steps", result->steps, it->steps);
    expect_figure(where, "tiles read", tiles, it->tiles_read);
    int differs = result->note_count && result->notes[0].error.code == TSR_RELAUNCH_DIFFERS;
    expect_figure(where, "notes", differs, it->notes);
    if (run->options.scheduler == TSR_ROUND_ROBIN)
        expect_figure(where, "high-water marks", pages, it->high_water);
}

static void expect_tensors(const char *where, const Evaluation *it, const tsr_buffer *got) {
    for (size_t i = 0; i < it->tensor_count; i++) {
        Blob wanted = {it->outputs[i].data, it->outputs[i].bytes};
        char tensor[WORD_BYTES];
        if (!wanted.data) continue;
        snprintf(tensor, sizeof tensor, "%.400s: tensor %zu", where, i);
        if (expect_number(tensor, "type", got[i].dtype, it->outputs[i].dtype) &&
            expect_number(tensor, "bytes", (int64_t)got[i].bytes, (int64_t)wanted.size))
            expect_bytes(tensor, got[i].data, wanted);
    }
}

static void judge(const Run *run) {
    const Evaluation *it = run->evaluation;
    const tsr_choreo_result *result = run->result;
    char where[WORD_BYTES];
    snprintf(where, sizeof where, "%s, %s", run->options.dry ? "dry" : run->options.kernels,
             SCHEDULERS[run->options.scheduler]);
    if (result) inspect(where, result);
    if (result && run->status && expect_number(where, "findings", result->finding_count, 1))
        expect_number(where, "the finding's code", result->findings->error.code, run->status);
    if (!it->confluent && run->options.scheduler != TSR_ROUND_ROBIN) return;
    if (!expect_status(where, run->status, &run->error, it->wanted.text) || run->status) return;
    expect_figures(where, run);
    if (!run->options.dry) expect_tensors(where, it, result->tensors);
}

static void run_together(Run *runs, size_t count) {
    run_at_once(perform, runs, count, sizeof *runs);
    for (size_t i = 0; i < count; i++) {
        judge(&runs[i]);
        tsr_choreo_result_free(runs[i].result);
    }
}

/* A large program has each scheduler once, and each kernel set at least once. */
static void run_all(const Evaluation *it) {
    size_t sets = 0;
    while (tsr_kernel_set(sets)) sets++;
    for (size_t set = 0; set < sets; set++) {
        Run runs[COUNT_OF(SCHEDULERS)];
        size_t count = 0;
        for (size_t scheduler = 0; scheduler < COUNT_OF(SCHEDULERS); scheduler++) {
            int has_turn = scheduler % sets == set && scheduler != TSR_ALL_SCHEDULERS;
            if (has_turn || !program_is_large())
                runs[count++] = run_of(it, tsr_kernel_set(set), (int)scheduler);
        }
        if (!count) runs[count++] = run_of(it, tsr_kernel_set(set), TSR_ROUND_ROBIN);
        run_together(runs, count);
    }
}

static int run_and_free(const void *context, const tsr_allocator *allocator, tsr_error *error) {
    Run run = *(const Run *)context;
    run.options.allocator = allocator;
    perform(&run);
    if (run.status == TSR_OUT_OF_MEMORY && run.result) complain("a starved run gives a result");
    tsr_choreo_result_free(run.result);
    *error = run.error;
    return run.status;
}

static void evaluate(const Evaluation *it) {
    run_all(it);
    if (it->confluent) {
        Run dry = run_of(it, "auto", TSR_ROUND_ROBIN);
        dry.options.dry = 1;
        run_together(&dry, 1);
    }
    if (!program_is_large()) {
        Run logged = run_of(it, "auto", TSR_SEEDED), all = run_of(it, "auto", TSR_ALL_SCHEDULERS);
        starve("a seeded run", run_and_free, &logged);
        starve("a confluence run", run_and_free, &all);
    }
}

void play_evaluate(void) {
    Evaluation it = read_evaluation(loaded_program());
    if (it.program) evaluate(&it);
    free_buffers(it.inputs, it.tensor_count);
    free_buffers(it.outputs, it.tensor_count);
}
