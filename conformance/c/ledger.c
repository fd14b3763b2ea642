#include "ledger.h"

#include "tape.h"

static void *allocate(void *context, size_t size, size_t alignment) {
    Ledger *ledger = context;
    if (++ledger->calls == ledger->fail_at) return NULL;
    void *block = aligned(size, alignment);
    if (block) ledger->live++;
    return block;
}

static void release(void *context, void *block) {
    ((Ledger *)context)->live--;
    give_back(block);
}

void open_ledger(Ledger *ledger, long fail_at) {
    *ledger = (Ledger){.allocator = {allocate, release, ledger}, .fail_at = fail_at};
}

void close_ledger(const Ledger *ledger, const char *where) {
    if (ledger->live) complain("%s: %ld blocks were never released", where, (long)ledger->live);
}

void starve(const char *where, Attempt *attempt, const void *context) {
    for (long at = 1;; at++) {
        Ledger ledger;
        tsr_error error;
        char failure[WORD_BYTES];
        open_ledger(&ledger, at);
        int status = attempt(context, &ledger.allocator, &error);
        snprintf(failure, sizeof failure, "%.400s, when allocation %ld fails", where, at);
        close_ledger(&ledger, failure);
        if (ledger.calls < at) return;
        if (!expect_status(failure, status, &error, "out_of_memory")) return;
    }
}
