/* The command strided: one call of the tiler, under each kernel set, serial and threaded. */
#include <string.h>

#include "commands.h"
#include "ledger.h"
#include "tape.h"

enum { MAX_VIEWS = 16, MAX_NUMBERS = 4096, MANY_THREADS = 3 };

typedef struct {
    Word wanted, entry;
    size_t cache_bytes, unit, number_count, view_count;
    Blob alpha, beta, before, after;
    tsr_update update;
    int32_t axis;
    int64_t numbers[MAX_NUMBERS];
    tsr_view views[MAX_VIEWS]; /* the destination, then the sources */
    int64_t shapes[MAX_VIEWS][TSR_MAX_VIEW_RANK], strides[MAX_VIEWS][TSR_MAX_VIEW_RANK];
} Move;

static void read_move(Move *move) {
    move->wanted = read_word();
    move->entry = read_word();
    move->cache_bytes = read_count(INT32_MAX);
    size_t element_size = read_count(INT32_MAX);
    move->unit = read_count(8);
    move->update.dtype = (int32_t)read_number();
    move->update.conjugate = (int32_t)read_number();
    move->update.alpha = (move->alpha = read_blob()).data;
    move->update.beta = (move->beta = read_blob()).data;
    move->views[0].read_only = (int32_t)read_number();
    move->axis = (int32_t)read_number();
    move->number_count = read_count(MAX_NUMBERS);
    for (size_t i = 0; i < move->number_count; i++) move->numbers[i] = read_number();
    move->view_count = read_count(MAX_VIEWS);
    for (size_t i = 0; i < move->view_count; i++) {
        tsr_view *view = &move->views[i];
        view->offset = read_count(INT64_MAX);
        view->rank = (int32_t)read_count(TSR_MAX_VIEW_RANK);
        for (int axis = 0; axis < view->rank; axis++) move->shapes[i][axis] = read_number();
        for (int axis = 0; axis < view->rank; axis++) move->strides[i][axis] = read_number();
        view->element_size = element_size;
        view->shape = move->shapes[i];
        view->strides = move->strides[i];
    }
    move->before = read_blob();
    move->after = read_blob();
}

static int by_plan(const Move *move, const tsr_update *update, const tsr_strided_options *options,
                   tsr_error *error) {
    const tsr_view *dst = move->views, *src = dst + 1;
    tsr_strided_plan *plan = NULL;
    int status = tsr_strided_prepare(dst, src, update, options, &plan, error);
    if (!status) status = tsr_strided_run(plan, dst, src, NULL, error);
    tsr_strided_plan_free(plan);
    return status;
}

static int call(const Move *move, const tsr_strided_options *how, tsr_error *error) {
    const tsr_view *dst = move->views, *src = dst + 1;
    const int64_t *numbers = move->numbers;
    const char *entry = move->entry.text;
    int32_t axis = move->axis, axes[TSR_MAX_VIEW_RANK];
    uint64_t mask = 0;
    for (size_t i = 0; i < move->number_count && i < TSR_MAX_VIEW_RANK; i++) {
        axes[i] = (int32_t)numbers[i];
        mask |= UINT64_C(1) << (numbers[i] & 63);
    }
    if (!strcmp(entry, "copy")) return tsr_strided_copy(dst, src, how, NULL, error);
    if (!strcmp(entry, "update"))
        return tsr_strided_update(dst, src, &move->update, how, NULL, error);
    if (!strcmp(entry, "copy_plan")) return by_plan(move, NULL, how, error);
    if (!strcmp(entry, "update_plan")) return by_plan(move, &move->update, how, error);
    if (!strcmp(entry, "transpose")) return tsr_strided_transpose(dst, src, axes, how, NULL, error);
    if (!strcmp(entry, "reverse")) return tsr_strided_reverse(dst, src, mask, how, NULL, error);
    if (!strcmp(entry, "slice"))
        return tsr_strided_slice(dst, src, numbers, numbers + dst->rank, how, NULL, error);
    if (!strcmp(entry, "concatenate"))
        return tsr_strided_concatenate(dst, src, move->view_count - 1, axis, how, NULL, error);
    if (!strcmp(entry, "dynamic_update"))
        return tsr_strided_dynamic_update(dst, src, numbers, how, NULL, error);
    if (!strcmp(entry, "scatter_add"))
        return tsr_strided_scatter_add(dst, src, axis, numbers, move->update.dtype, how, NULL,
                                       error);
    give_up("no entry is", entry);
}

static void try_move(Move *move, const char *kernels, int threads) {
    Ledger ledger;
    tsr_error error;
    char where[WORD_BYTES];
    Blob memory = copy_of(move->before);
    open_ledger(&ledger, 0);
    tsr_strided_options options = {.size = sizeof options, .allocator = &ledger.allocator,
                                   .kernels = kernels, .cache_bytes = move->cache_bytes,
                                   .threads = threads};
    for (size_t i = 0; i < move->view_count; i++) {
        move->views[i].base = memory.data;
        move->views[i].bytes = memory.size;
    }
    snprintf(where, sizeof where, "%s on %d threads", kernels, threads);
    expect_status(where, call(move, &options, &error), &error, move->wanted.text);
    expect_bytes(where, memory.data, move->after);
    close_ledger(&ledger, where);
    give_back(memory.data);
}

void play_strided(void) {
    Move *move = take(sizeof *move);
    read_move(move);
    if (move->before.size != move->after.size) give_up("the memory", "changes its size");
    Blob blobs[] = {move->alpha, move->beta, move->before, move->after};
    for (int i = 0; i < 4; i++) to_host_order(blobs[i], move->unit);
    if (!move->unit && host_is_big_endian()) {
        skip_case();
    } else {
        for (size_t set = 0; tsr_kernel_set(set); set++) {
            try_move(move, tsr_kernel_set(set), 1);
            try_move(move, tsr_kernel_set(set), MANY_THREADS);
        }
    }
    for (int i = 0; i < 4; i++) give_back(blobs[i].data);
    give_back(move);
}
