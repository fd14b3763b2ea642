/* Goes on from token ids with a language model's likeliest tokens, and prints their ids:
 *
 *     tessera convert HuggingFaceTB/SmolLM2-135M-Instruct -o lm.tsr
 *     cc generate.c $(tessera config --cflags --libs) -o generate
 *     ./generate lm.tsr COUNT ID...
 *
 * The session holds the keys and values of every token so far, so each run takes only new ones. */
#define PROGRAM "generate"
#include "files.h"

#include <tessera.h>

static void check(int status, const tsr_error *error) {
    if (status != TSR_OK) stop(tsr_status_name(status), error->message);
}

static int32_t number(const char *word) {
    char *end;
    long long value = strtoll(word, &end, 10);
    if (!*word || *end || value < 0 || value > INT32_MAX) stop(word, "is not a count or a token id");
    return (int32_t)value;
}

/* One run. With `wanted` 1 it gives the logits after the last of the tokens, and with 0 none. */
static void run(tsr_session *session, int32_t *ids, int64_t count, int64_t wanted, tsr_buffer logits) {
    int32_t last = (int32_t)count - 1;
    int64_t extents[2] = {count, wanted};
    tsr_buffer inputs[2] = {{ids, (size_t)count * sizeof *ids, TSR_INT32},
                            {&last, (size_t)wanted * sizeof last, TSR_INT32}};
    tsr_error error;
    logits.bytes *= (size_t)wanted;
    check(tsr_session_set_extents(session, extents, 2, &error), &error);
    check(tsr_session_run(session, inputs, 2, &logits, 1, &error), &error);
}

/* Among equals, the least id. */
static int32_t likeliest(const int32_t *logits, size_t vocabulary) {
    size_t best = 0;
    for (size_t token = 1; token < vocabulary; token++)
        if (logits[token] > logits[best]) best = token;
    return (int32_t)best;
}

static void generate(const tsr_model *model, tsr_session *session, int32_t *ids, int64_t count,
                     int32_t new_tokens) {
    int64_t longest_run = tsr_model_extent(model, 0)->most;
    size_t vocabulary = (size_t)tsr_model_output(model, 0)->shape[1];
    int32_t *logits = (int32_t *)allocate(vocabulary, sizeof *logits);
    tsr_buffer output = {logits, vocabulary * sizeof *logits, TSR_INT32};
    for (; count > longest_run; ids += longest_run, count -= longest_run)
        run(session, ids, longest_run, 0, output);
    for (int32_t made = 0; made < new_tokens; made++, count = 1) {
        run(session, ids, count, 1, output);
        ids[0] = likeliest(logits, vocabulary);
        printf("%ld\n", (long)ids[0]);
    }
    free(logits);
}

int main(int argc, char **argv) {
    if (argc < 4) stop("usage", "generate MODEL COUNT ID...");
    int32_t new_tokens = number(argv[2]), count = argc - 3;
    int32_t *ids = (int32_t *)allocate((size_t)count, sizeof *ids);
    for (int32_t i = 0; i < count; i++) ids[i] = number(argv[3 + i]);

    tsr_model_options options;
    memset(&options, 0, sizeof options);
    options.size = sizeof options;
    options.mapped = 1; /* the weights are used where they lie */
    tsr_model *model;
    tsr_session *session;
    tsr_error error;
    size_t size;
    const void *file = map_file(argv[1], &size);
    check(tsr_model_load(file, size, &options, &model, &error), &error);
    const tsr_port_info *output = tsr_model_output(model, 0);
    if (!tsr_model_extent(model, 0) || !output || strcmp(output->name, "logits") || output->rank != 2)
        stop(argv[1], "is not a language model");
    check(tsr_session_create(model, NULL, &session, &error), &error);
    generate(model, session, ids, count, new_tokens);
    tsr_session_free(session);
    tsr_model_free(model);
    free(ids);
    finish_printing();
    return 0;
}
