/* The commands machine and explore: the explorer, by itself. */

#include "commands.h"
#include "ledger.h"
#include "methods.h"
#include "tape.h"

enum { ALL_FINDINGS = 256, SHORT_BUDGETS = 8 };

/* As the oracle names them. It does not tell one cause of a hang from another. */
enum { RACE, HANG, UNEXPECTED, UNWRITTEN, LAPPED, OVERRUN };
static const char *const FAULTS[] = {
    [RACE] = "race",           [HANG] = "hang",     [UNEXPECTED] = "unexpected",
    [UNWRITTEN] = "unwritten", [LAPPED] = "lapped", [OVERRUN] = "overrun",
};

typedef struct {
    size_t kind;
    int32_t op, other; /* of a race, the lower index first; otherwise `other` is -1 */
} Fault;

static tsr_machine machine;
static Fault *faults; /* all that any interleaving has */
static size_t fault_count;

void drop_machine(void) {
    give_back((void *)machine.ops);
    give_back((void *)machine.counters);
    give_back((void *)machine.barriers);
    give_back(faults);
    machine = (tsr_machine){0};
    faults = NULL;
    fault_count = 0;
}

static int64_t *read_numbers(int32_t *count) {
    *count = (int32_t)read_count(TSR_EXPLORE_MAX_OPS);
    int64_t *numbers = take((size_t)*count * sizeof *numbers);
    for (int32_t i = 0; i < *count; i++) numbers[i] = read_number();
    return numbers;
}

static tsr_op *read_ops(int32_t *count) {
    *count = (int32_t)read_count(TSR_EXPLORE_MAX_OPS);
    tsr_op *ops = take((size_t)*count * sizeof *ops);
    for (tsr_op *op = ops; op < ops + *count; op++) {
        op->kind = (int32_t)read_number();
        op->thread = (int32_t)read_number();
        op->after = (int32_t)read_number();
        op->object = (int32_t)read_number();
        op->value = read_number();
        op->extra = read_number();
        op->tag = read_number();
    }
    return ops;
}

void play_machine(void) {
    drop_machine();
    machine.engine_count = (int32_t)read_number();
    machine.thread_count = (int32_t)read_number();
    machine.cell_count = (int32_t)read_number();
    machine.counters = read_numbers(&machine.counter_count);
    machine.barriers = read_numbers(&machine.barrier_count);
    machine.ops = read_ops(&machine.op_count);
    fault_count = read_count(TSR_EXPLORE_MAX_OPS);
    faults = take(fault_count * sizeof *faults);
    for (Fault *fault = faults; fault < faults + fault_count; fault++) {
        fault->kind = read_choice(FAULTS, COUNT_OF(FAULTS));
        fault->op = (int32_t)read_number();
        fault->other = (int32_t)read_number();
    }
}

static Fault fault_of(const tsr_finding *finding) {
    int32_t op = finding->op, other = finding->other;
    switch (finding->kind) {
    case TSR_FOUND_RACE: return op < other ? (Fault){RACE, op, other} : (Fault){RACE, other, op};
    case TSR_FOUND_CYCLE:
    case TSR_FOUND_STARVED:
    case TSR_FOUND_PASSED: return (Fault){HANG, op, -1};
    case TSR_FOUND_UNEXPECTED: return (Fault){UNEXPECTED, op, -1};
    case TSR_FOUND_UNWRITTEN: return (Fault){UNWRITTEN, op, -1};
    case TSR_FOUND_LAPPED: return (Fault){LAPPED, op, -1};
    case TSR_FOUND_OVERRUN: return (Fault){OVERRUN, op, -1};
    default: give_up("a finding", "is of no known kind");
    }
}

static int same_fault(Fault a, Fault b) {
    return a.kind == b.kind && a.op == b.op && a.other == b.other;
}

static int is_real(Fault fault) {
    for (size_t i = 0; i < fault_count; i++)
        if (same_fault(fault, faults[i])) return 1;
    return 0;
}

static int shows(const tsr_exploration *found, Fault fault) {
    for (int32_t i = 0; i < found->finding_count; i++) {
        const tsr_finding *finding = &found->findings[i];
        if (same_fault(fault, fault_of(finding))) return 1;
        for (int32_t k = 0; k < finding->blocked_count; k++)
            if (same_fault(fault, (Fault){HANG, finding->blocked[k], -1})) return 1;
    }
    return 0;
}

static void judge_finding(const char *where, const tsr_finding *finding) {
    Fault fault = fault_of(finding);
    if (!is_real(fault))
        complain("%s: no interleaving has the %s at %d", where, FAULTS[fault.kind], fault.op);
    tsr_explore_options options = {.size = sizeof options, .method = TSR_EXPLORE_REPLAY,
                                   .trace = finding->trace, .trace_length = finding->trace_length,
                                   .max_findings = ALL_FINDINGS};
    tsr_exploration *again;
    tsr_error error;
    int status = tsr_explore(&machine, &options, &again, &error);
    if (expect_status("a finding's trace", status, &error, "ok") && !shows(again, fault))
        complain("%s: the trace misses the %s at %d", where, FAULTS[fault.kind], fault.op);
    tsr_exploration_free(again);
}

static int explore_and_free(const void *context, const tsr_allocator *allocator, tsr_error *error) {
    tsr_explore_options options = *(const tsr_explore_options *)context;
    tsr_exploration *found;
    options.allocator = allocator;
    int status = tsr_explore(&machine, &options, &found, error);
    if (status && found) complain("a refused exploration gives a result");
    tsr_exploration_free(found);
    return status;
}

/* A budget that ends partway may hide the verdict, but never gives another. */
static void cut_short(tsr_explore_options options, const tsr_exploration *whole) {
    char verdicts[WORD_BYTES];
    snprintf(verdicts, sizeof verdicts, "%s|bounded", VERDICTS[whole->verdict]);
    for (uint64_t part = 0; part < SHORT_BUDGETS; part++) {
        tsr_exploration *found;
        tsr_error error;
        options.budget = 1 + whole->steps * part / SHORT_BUDGETS;
        int status = tsr_explore(&machine, &options, &found, &error);
        if (expect_status("a short budget", status, &error, "ok"))
            expect_word("a short budget", VERDICTS[found->verdict], verdicts);
        tsr_exploration_free(found);
    }
}

void play_explore(void) {
    Word wanted = read_word();
    tsr_explore_options options = {.size = sizeof options};
    options.method = (int32_t)read_choice(METHODS, COUNT_OF(METHODS));
    Word verdicts = read_word();
    options.trace_length = (int32_t)read_count(TSR_EXPLORE_MAX_OPS);
    int32_t *trace = take((size_t)options.trace_length * sizeof *trace);
    for (int32_t i = 0; i < options.trace_length; i++) trace[i] = (int32_t)read_number();
    options.trace = trace;

    const char *where = METHODS[options.method];
    tsr_exploration *found;
    tsr_error error;
    int status = tsr_explore(&machine, &options, &found, &error);
    if (expect_status(where, status, &error, wanted.text) && !status) {
        expect_word(where, VERDICTS[found->verdict], verdicts.text);
        for (int32_t i = 0; i < found->finding_count; i++)
            judge_finding(where, &found->findings[i]);
        cut_short(options, found);
    }
    starve(where, explore_and_free, &options);
    tsr_exploration_free(found);
    give_back(trace);
}
