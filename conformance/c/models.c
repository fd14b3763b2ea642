/* The commands option, load, extents, rewind and run. A model is loaded under each kernel set, and
 * has two sessions that run at once: one on one thread, and one on several. */
#include <string.h>

#include "commands.h"
#include "drafts.h"
#include "ledger.h"
#include "tape.h"
#include "threads.h"

enum { MAX_SETS = 16, MANY_THREADS = 3, SMALL_FILE = 4096, UNTOUCHED = 0xa5 };
enum { SERIAL, THREADED, SESSIONS };

typedef struct {
    tsr_model *model;
    tsr_session *sessions[SESSIONS];
    Ledger ledger;
} Loaded;

typedef struct {
    size_t count;
    Blob *blobs;
    int32_t *dtypes;
} Tensors;

typedef struct {
    tsr_session *session;
    tsr_buffer *inputs, *outputs;
    size_t input_count, output_count;
    int status;
    tsr_error error;
} Call;

typedef struct {
    Blob file;
    tsr_model_options options;
} Load;

static const int THREADS[SESSIONS] = {[SERIAL] = 1, [THREADED] = MANY_THREADS};

static Loaded loaded[MAX_SETS];
static struct {
    tsr_model_options options;
    Word digest;
    int large; /* too slow for the interpreter, or to run twice */
} next;
static int first_session;

void drop_models(void) {
    for (Loaded *it = loaded; it < loaded + MAX_SETS; it++) {
        for (int i = 0; i < SESSIONS; i++) tsr_session_free(it->sessions[i]);
        tsr_model_free(it->model);
        close_ledger(&it->ledger, "a model");
        *it = (Loaded){0};
    }
}

void play_option(void) {
    Word name = read_word();
    if (!strcmp(name.text, "digest")) {
        next.digest = read_word();
        next.options.digest = next.digest.text;
    } else if (!strcmp(name.text, "max_workspace")) {
        next.options.max_workspace = (uint64_t)read_number();
    } else if (!strcmp(name.text, "budget")) {
        next.options.budget = (uint64_t)read_number();
    } else if (!strcmp(name.text, "large")) {
        next.large = read_number() != 0;
    } else {
        give_up("no option is", name.text);
    }
}

static int open_session(const void *context, const tsr_allocator *allocator, tsr_error *error) {
    const Load *load = context;
    tsr_model_options options = load->options;
    tsr_model *model;
    tsr_session *session = NULL;
    options.allocator = allocator;
    int status = tsr_model_load(load->file.data, load->file.size, &options, &model, error);
    if (!status && tsr_model_describe(model)->workspace < SMALL_FILE * SMALL_FILE)
        status = tsr_session_create(model, NULL, &session, error);
    tsr_session_free(session);
    tsr_model_free(model);
    return status;
}

void play_load(void) {
    drop_models();
    Word wanted = read_load_status();
    Blob file = read_blob();
    tsr_model_options options = next.options;
    options.size = sizeof options;
    options.threads = MANY_THREADS;
    first_session = next.large ? THREADED : SERIAL;
    size_t first_set = next.large ? 1 : 0; /* set 0 is the interpreter */
    for (size_t set = first_set; set < MAX_SETS && tsr_kernel_set(set); set++) {
        tsr_error error;
        open_ledger(&loaded[set].ledger, 0);
        options.allocator = &loaded[set].ledger.allocator;
        options.kernels = tsr_kernel_set(set);
        int status = tsr_model_load(file.data, file.size, &options, &loaded[set].model, &error);
        expect_status(options.kernels, status, &error, wanted.text);
        const char *difference = NULL;
        if (!status && set == first_set)
            difference = compare_with_file(loaded[set].model, file.data, file.size, options);
        if (difference) complain("%s", difference);
        if (!status && !tsr_kernel_set(set + 1) && file.size < SMALL_FILE)
            starve("a load", open_session, &(Load){file, options});
    }
    memset(&next, 0, sizeof next);
    give_back(file.data);
}

static tsr_session *session_of(Loaded *it, int which) {
    tsr_session_options options = {.size = sizeof options, .threads = THREADS[which]};
    tsr_error error;
    if (!it->sessions[which] && tsr_session_create(it->model, &options, &it->sessions[which], &error))
        give_up("no session:", error.message);
    return it->sessions[which];
}

/* `count` is that of the values to set, or the index of the total to rewind to values[0]. */
static void adjust_sessions(int rewinds, const char *wanted, const int64_t *values, size_t count) {
    for (Loaded *it = loaded; it < loaded + MAX_SETS; it++)
        for (int i = first_session; it->model && i < SESSIONS; i++) {
            tsr_session *session = session_of(it, i);
            tsr_error error;
            int status = rewinds ? tsr_session_rewind(session, count, values[0], &error)
                                 : tsr_session_set_extents(session, values, count, &error);
            expect_status(rewinds ? "a rewind" : "setting extents", status, &error, wanted);
        }
}

void play_extents(void) {
    Word wanted = read_word();
    int64_t values[TSR_MAX_EXTENTS + 1];
    size_t count = read_count(COUNT_OF(values));
    for (size_t i = 0; i < count; i++) values[i] = read_number();
    adjust_sessions(0, wanted.text, values, count);
}

void play_rewind(void) {
    Word wanted = read_word();
    size_t total = read_count(TSR_MAX_EXTENTS);
    int64_t value = read_number();
    adjust_sessions(1, wanted.text, &value, total);
}

static Tensors read_tensors(void) {
    size_t count = read_count(TSR_MAX_NODES);
    Tensors tensors = {count, take(count * sizeof(Blob)), take(count * sizeof(int32_t))};
    for (size_t i = 0; i < count; i++) tensors.blobs[i] = read_tensor(&tensors.dtypes[i]);
    return tensors;
}

static void free_tensors(Tensors tensors) {
    for (size_t i = 0; i < tensors.count; i++) give_back(tensors.blobs[i].data);
    give_back(tensors.blobs);
    give_back(tensors.dtypes);
}

/* Copies that start at an odd address, and end where their blocks do. */
static tsr_buffer *buffers_of(Tensors tensors, int blank) {
    tsr_buffer *buffers = take(tensors.count * sizeof *buffers);
    for (size_t i = 0; i < tensors.count; i++) {
        Blob blob = tensors.blobs[i];
        buffers[i] = (tsr_buffer){(char *)take(blob.size + 1) + 1, blob.size, tensors.dtypes[i]};
        if (blank) memset(buffers[i].data, UNTOUCHED, blob.size);
        else memcpy(buffers[i].data, blob.data, blob.size);
    }
    return buffers;
}

static void settle(const char *where, tsr_buffer *buffers, Tensors wanted) {
    for (size_t i = 0; i < wanted.count; i++) {
        expect_bytes(where, buffers[i].data, wanted.blobs[i]);
        give_back((char *)buffers[i].data - 1);
    }
    give_back(buffers);
}

static void make_call(void *context) {
    Call *call = context;
    call->status = tsr_session_run(call->session, call->inputs, call->input_count, call->outputs,
                                   call->output_count, &call->error);
}

static void run_sessions(Loaded *it, const char *wanted, Tensors inputs, Tensors outputs) {
    Call calls[SESSIONS];
    for (int i = first_session; i < SESSIONS; i++)
        calls[i] = (Call){session_of(it, i), buffers_of(inputs, 0), buffers_of(outputs, 1),
                          inputs.count,      outputs.count,         0, {0}};
    long allocations = it->ledger.calls;
    run_at_once(make_call, calls + first_session, SESSIONS - first_session, sizeof *calls);
    for (int i = first_session; i < SESSIONS; i++) {
        char where[WORD_BYTES];
        snprintf(where, sizeof where, "%s on %d threads", tsr_model_describe(it->model)->kernels,
                 THREADS[i]);
        expect_status(where, calls[i].status, &calls[i].error, wanted);
        settle(where, calls[i].outputs, outputs);
        settle("an input after the run", calls[i].inputs, inputs);
    }
    if (it->ledger.calls != allocations) complain("a run allocated");
}

void play_run(void) {
    Word wanted = read_word();
    Tensors inputs = read_tensors(), outputs = read_tensors();
    if (strcmp(wanted.text, "ok")) /* a refused run writes nothing */
        for (size_t i = 0; i < outputs.count; i++)
            memset(outputs.blobs[i].data, UNTOUCHED, outputs.blobs[i].size);
    int ran = 0;
    for (Loaded *it = loaded; it < loaded + MAX_SETS; it++)
        if (it->model) {
            run_sessions(it, wanted.text, inputs, outputs);
            ran = 1;
        }
    if (!ran) complain("no model is loaded to run");
    free_tensors(inputs);
    free_tensors(outputs);
}
