/* A libFuzzer target for the explorer. Its input is the numbers of a machine: the counts of
 * engines, threads, cells, counters and barriers, the values of the last two, and then operations
 * without their tags. A machine that is valid is explored by each method. No two may contradict
 * each other, and each trace must lead to a finding. */
#include <string.h>

#include "inputs.h"

enum { WIDE = 0x80, MOST_SYNCS = 64, OP_NUMBERS = 6, WORK = 1 << 14, MEMORY = 1 << 20 };

/* A signed byte, or WIDE and then eight bytes. The host is little-endian. */
static int64_t next_number(Part *rest) {
    int64_t number = 0;
    size_t used = 1;
    if (!rest->size) return 0;
    if (rest->data[0] == WIDE && rest->size > sizeof number) {
        memcpy(&number, rest->data + 1, sizeof number);
        used += sizeof number;
    } else {
        number = (int8_t)rest->data[0];
    }
    *rest = (Part){rest->data + used, rest->size - used};
    return number;
}

/* Each array is exactly as long as its count, so that a read past it meets a red zone. */
static int64_t *next_numbers(Part *rest, int32_t count) {
    if (count <= 0) return NULL;
    int64_t *numbers = calloc((size_t)count, sizeof *numbers);
    for (int32_t i = 0; i < count; i++) numbers[i] = next_number(rest);
    return numbers;
}

static tsr_op *next_ops(Part rest, int32_t *count) {
    tsr_op *ops = calloc(rest.size / OP_NUMBERS + 1, sizeof *ops);
    for (*count = 0; rest.size >= OP_NUMBERS; ++*count) {
        tsr_op *op = &ops[*count];
        op->kind = (int32_t)next_number(&rest);
        op->thread = (int32_t)next_number(&rest);
        op->after = (int32_t)next_number(&rest);
        op->object = (int32_t)next_number(&rest);
        op->value = next_number(&rest);
        op->extra = next_number(&rest);
        op->tag = *count;
    }
    return realloc(ops, (size_t)*count * sizeof *ops);
}

static tsr_machine machine_of(Part rest) {
    tsr_machine machine;
    machine.engine_count = (int32_t)next_number(&rest);
    machine.thread_count = (int32_t)next_number(&rest);
    machine.cell_count = (int32_t)next_number(&rest);
    machine.counter_count = (int32_t)(next_number(&rest) % MOST_SYNCS);
    machine.barrier_count = (int32_t)(next_number(&rest) % MOST_SYNCS);
    machine.counters = next_numbers(&rest, machine.counter_count);
    machine.barriers = next_numbers(&rest, machine.barrier_count);
    machine.ops = next_ops(rest, &machine.op_count);
    return machine;
}

static void follow_trace(const tsr_machine *machine, const tsr_finding *finding) {
    tsr_explore_options options = {.size = sizeof options, .method = TSR_EXPLORE_REPLAY,
                                   .trace = finding->trace, .trace_length = finding->trace_length};
    tsr_exploration *again;
    REQUIRE(!tsr_explore(machine, &options, &again, NULL));
    REQUIRE(again->verdict == TSR_FAULTY);
    tsr_exploration_free(again);
}

/* A machine that is refused counts as bounded. */
static int verdict_by(const tsr_machine *machine, int method) {
    tsr_explore_options options = {.size = sizeof options, .allocator = &MODEST, .budget = WORK,
                                   .max_memory = MEMORY, .method = method};
    tsr_exploration *found;
    tsr_error error;
    int status = tsr_explore(machine, &options, &found, &error);
    if (status) {
        REQUIRE(!found);
        require_refusal(status, &error);
        return TSR_BOUNDED;
    }
    int verdict = found->verdict;
    if (verdict == TSR_FAULTY) REQUIRE(found->finding_count);
    else REQUIRE(!found->finding_count);
    for (int32_t i = 0; i < found->finding_count; i++) follow_trace(machine, &found->findings[i]);
    tsr_exploration_free(found);
    return verdict;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const int METHODS[] = {TSR_EXPLORE_CLOCKS, TSR_EXPLORE_REDUCED, TSR_EXPLORE_UNREDUCED};
    tsr_machine machine = machine_of((Part){data, size});
    int proved = 0, faulty = 0;
    for (size_t i = 0; i < sizeof METHODS / sizeof *METHODS; i++) {
        int verdict = verdict_by(&machine, METHODS[i]);
        if (verdict == TSR_PROVED) proved = 1;
        if (verdict == TSR_FAULTY) faulty = 1;
    }
    REQUIRE(!(proved && faulty));
    free((void *)machine.ops);
    free((void *)machine.counters);
    free((void *)machine.barriers);
    return 0;
}
