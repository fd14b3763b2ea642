/* The command program, which loads a choreography. */
#include "programs.h"

#include <string.h>

#include "commands.h"
#include "ledger.h"
#include "tape.h"

static tsr_choreo *program;
static Ledger ledger;
static int large;

const tsr_choreo *loaded_program(void) {
    if (!program) complain("no program is loaded");
    return program;
}

int program_is_large(void) { return large; }

void drop_program(void) {
    tsr_choreo_free(program);
    program = NULL;
    close_ledger(&ledger, "a program");
    open_ledger(&ledger, 0);
}

static int load_and_free(const void *context, const tsr_allocator *allocator, tsr_error *error) {
    const Blob *file = context;
    tsr_choreo_options options = {.size = sizeof options, .allocator = allocator};
    tsr_choreo *loaded;
    int status = tsr_choreo_load(file->data, file->size, &options, &loaded, error);
    tsr_choreo_free(loaded);
    return status;
}

void play_program(void) {
    drop_program();
    Word wanted = read_load_status();
    large = (int)read_count(1);
    Blob file = read_blob();
    tsr_choreo_place place;
    tsr_choreo_options options = {.size = sizeof options, .allocator = &ledger.allocator,
                                  .place = &place};
    tsr_error error;
    int status = tsr_choreo_load(file.data, file.size, &options, &program, &error);
    expect_status("the load", status, &error, wanted.text);
    if (status && program) complain("a refused load gives a program");
    if (!large) starve("the load", load_and_free, &file);
    give_back(file.data);
}

static void inspect_events(const char *where, const tsr_choreo_result *result,
                           const tsr_choreo_event *events, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const tsr_choreo_event *event = &events[i];
        if (!strlen(event->operation) || (size_t)event->engine >= result->engine_count ||
            event->buffer >= (int64_t)result->buffer_count)
            complain("%s: step %zu has no operation, engine or buffer", where, i);
    }
}

void inspect(const char *where, const tsr_choreo_result *result) {
    inspect_events(where, result, result->events, result->event_count);
    for (size_t i = 0; i < result->finding_count; i++) {
        const tsr_choreo_finding *finding = &result->findings[i];
        if (!strlen(finding->error.message)) complain("%s: finding %zu has no message", where, i);
        for (size_t k = 0; k < finding->related_count; k++)
            if (!strlen(finding->related[k].message))
                complain("%s: finding %zu has an empty remark", where, i);
        inspect_events(where, result, finding->trace, finding->trace_count);
    }
}
