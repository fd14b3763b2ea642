#define _POSIX_C_SOURCE 200809L
#include "threads.h"

#include <stdatomic.h>

#include "modes.h"
#include "tape.h"

#if defined(__wasm__)

void run_at_once(void (*work)(void *item), void *items, size_t count, size_t size) {
    for (size_t i = 0; i < count; i++) work((char *)items + i * size);
}

int library_has_threads(void) { return 0; }

#else

typedef struct {
    void (*work)(void *item);
    void *item;
} Job;

static void perform(const Job *job) {
    take_present_mode();
    job->work(job->item);
}

#if defined(_WIN32)
#include <windows.h>

typedef HANDLE Thread;

static DWORD WINAPI enter(void *job) {
    perform(job);
    return 0;
}

static int start(Thread *thread, Job *job) {
    *thread = CreateThread(NULL, 0, enter, job, 0, NULL);
    return *thread != NULL;
}

static void join(Thread thread) {
    WaitForSingleObject(thread, INFINITE);
    CloseHandle(thread);
}

static void nap(int milliseconds) { Sleep((DWORD)milliseconds); }
#else
#include <pthread.h>
#include <time.h>

typedef pthread_t Thread;

static void *enter(void *job) {
    perform(job);
    return NULL;
}

static int start(Thread *thread, Job *job) { return !pthread_create(thread, NULL, enter, job); }
static void join(Thread thread) { pthread_join(thread, NULL); }
static void nap(int milliseconds) { nanosleep(&(struct timespec){0, milliseconds * 1000000L}, NULL); }
#endif

void run_at_once(void (*work)(void *item), void *items, size_t count, size_t size) {
    Job jobs[MOST_AT_ONCE];
    Thread threads[MOST_AT_ONCE];
    if (count > MOST_AT_ONCE) give_up("too many", "threads are wanted");
    for (size_t i = 0; i < count; i++) {
        jobs[i] = (Job){work, (char *)items + i * size};
        if (!start(&threads[i], &jobs[i])) give_up("no", "thread starts");
    }
    for (size_t i = 0; i < count; i++) join(threads[i]);
}

enum { PROBED_BYTES = 1 << 16, PATIENCE_MILLISECONDS = 3000, UNTIL_ASLEEP_MILLISECONDS = 20 };

typedef struct {
    atomic_int calls;
    int met;
} Meeting;

/* The first call waits for a second, which only another thread can make. */
static void meet(void *context, void *dst, int64_t dst_stride, const void *src, int64_t src_stride,
                 int64_t count) {
    (void)dst, (void)dst_stride, (void)src, (void)src_stride, (void)count;
    Meeting *meeting = context;
    if (atomic_fetch_add(&meeting->calls, 1)) return;
    for (int waited = 0; waited < PATIENCE_MILLISECONDS && meeting->calls < 2; waited++) nap(1);
    meeting->met = meeting->calls > 1;
}

static int two_threads_meet(void) {
    static char source[PROBED_BYTES], target[PROBED_BYTES];
    const int64_t shape[] = {PROBED_BYTES};
    tsr_view src = {.base = source, .bytes = PROBED_BYTES, .element_size = 1, .rank = 1, .shape = shape};
    tsr_view dst = src;
    dst.base = target;
    tsr_strided_options options = {.size = sizeof options, .threads = 2, .cache_bytes = 1024};
    Meeting meeting = {0};
    tsr_error error;
    if (tsr_strided_map(&dst, &src, meet, &meeting, &options, NULL, &error))
        give_up("no map:", error.message);
    return meeting.met;
}

int library_has_threads(void) {
    if (!two_threads_meet()) return 0;
    nap(UNTIL_ASLEEP_MILLISECONDS);
    return two_threads_meet();
}

#endif
