#include "pool.h"

#include "platform/float_mode.h"
#include "platform/host.h"
#include "tessera.h"

static void run_alone(int64_t parts, PoolTask task, void *context) {
    for (int64_t part = 0; part < parts; part++) task(context, part, 0);
}

#if !defined(HOST_HAS_THREADS)

int usable_cpus(void) { return 1; }

void pool_reserve(int threads) { (void)threads; }

void pool_run(int threads, int64_t parts, PoolTask task, void *context) {
    (void)threads;
    run_alone(parts, task, context);
}

#else

#include <stdatomic.h>
#include <string.h>

/* Layers follow each other within microseconds, so a worker polls before it sleeps. It yields as it
 * polls, and the caller never waits for one that has not joined, so sharing the cores with another
 * process costs no more than their share. */
enum { POLL_NANOSECONDS = 200000, PAUSES_PER_YIELD = 128, CLOSED = 1 << 30 };

/* Parts are counted in a machine word, since some 32-bit CPUs have no wider atomics. */
#define MOST_SHARED_PARTS (INTPTR_MAX - TSR_MAX_THREADS)

typedef struct {
    _Alignas(64) atomic_intptr_t next;
    intptr_t end;
} Share;

static struct {
    _Alignas(64) atomic_int busy;
    int started;
    _Alignas(64) atomic_uint job; /* 256 * (jobs so far) + the threads of the last one */
    atomic_int sleepers;
    _Alignas(64) atomic_int gate; /* workers inside the job, plus CLOSED once none may join */
    int threads;
    PoolTask task;
    void *context;
    Share shares[TSR_MAX_THREADS];
    HostThread workers[TSR_MAX_THREADS];
} pool = {.gate = CLOSED};

int usable_cpus(void) {
    int cpus = host_cpus();
    return cpus < TSR_MAX_THREADS ? cpus : TSR_MAX_THREADS;
}

/* Pauses, and now and then yields the core. True after a yield. */
static int relax(unsigned *pauses) {
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
    if (++*pauses % PAUSES_PER_YIELD) return 0;
    host_yield();
    return 1;
}

static void take_parts(int worker) {
    for (int i = 0; i < pool.threads; i++) {
        Share *share = &pool.shares[(worker + i) % pool.threads];
        intptr_t part;
        while (atomic_load_explicit(&share->next, memory_order_relaxed) < share->end &&
               (part = atomic_fetch_add(&share->next, 1)) < share->end)
            pool.task(pool.context, part, worker);
    }
}

static unsigned await_job(unsigned seen, int worker) {
    uint64_t deadline = worker < (int)(seen % 256) ? monotonic_nanoseconds() + POLL_NANOSECONDS : 0;
    unsigned pauses = 0, job;
    while ((job = atomic_load(&pool.job)) == seen) {
        if (!relax(&pauses) || monotonic_nanoseconds() < deadline) continue;
        atomic_fetch_add(&pool.sleepers, 1);
        host_sleep_on(&pool.job, seen);
        atomic_fetch_sub(&pool.sleepers, 1);
    }
    return job;
}

static void serve(void *argument) {
    int worker = (int)(intptr_t)argument;
    float_mode_enter(); /* it starts in the mode of the thread that made it */
    for (unsigned job = 0;;) {
        job = await_job(job, worker);
        int gate = atomic_load(&pool.gate);
        while (gate < CLOSED && !atomic_compare_exchange_weak(&pool.gate, &gate, gate + 1)) {}
        if (gate >= CLOSED) continue;
        if (worker < pool.threads) take_parts(worker);
        atomic_fetch_sub(&pool.gate, 1);
    }
}

static void forget_workers(void) {
    memset(&pool, 0, sizeof pool);
    atomic_store(&pool.gate, CLOSED);
}

static int acquire_pool(void) {
    static atomic_int watches_forks; /* threads that race here each add the handler, harmlessly */
    if (!atomic_load(&watches_forks)) {
        host_after_fork(forget_workers);
        atomic_store(&watches_forks, 1);
    }
    return !atomic_exchange(&pool.busy, 1);
}

static void start_workers(int threads) {
    for (int worker = pool.started + 1; worker < threads && worker < TSR_MAX_THREADS; worker++) {
        pool.workers[worker] = (HostThread){serve, (void *)(intptr_t)worker};
        if (!host_start_thread(&pool.workers[worker])) return;
        pool.started = worker;
    }
}

void pool_reserve(int threads) {
    if (threads < 2 || !acquire_pool()) return;
    start_workers(threads);
    atomic_store(&pool.busy, 0);
}

void pool_run(int threads, int64_t parts, PoolTask task, void *context) {
    if (threads > parts) threads = (int)parts;
    if (threads < 2 || parts > MOST_SHARED_PARTS || !acquire_pool()) {
        run_alone(parts, task, context);
        return;
    }
    start_workers(threads);
    if (threads > pool.started + 1) threads = pool.started + 1;
    pool.threads = threads;
    pool.task = task;
    pool.context = context;
    for (intptr_t w = 0, first = 0; w < threads; w++) {
        atomic_store_explicit(&pool.shares[w].next, first, memory_order_relaxed);
        first += (intptr_t)(parts / threads);
        if (w < parts % threads) first++;
        pool.shares[w].end = first;
    }
    atomic_store(&pool.gate, 0);
    atomic_store(&pool.job, (atomic_load(&pool.job) | 255) + 1 + (unsigned)threads);
    if (atomic_load(&pool.sleepers)) host_wake_all(&pool.job);
    take_parts(0);
    atomic_fetch_add(&pool.gate, CLOSED);
    for (unsigned pauses = 0; atomic_load(&pool.gate) != CLOSED;) relax(&pauses);
    atomic_store(&pool.busy, 0);
}

#endif
