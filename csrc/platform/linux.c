#define _GNU_SOURCE
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "platform/cgroups.h"
#include "platform/host.h"
#include "tessera.h"

enum { HUGE_PAGE = 2 << 20 };

/* Reading it takes several system calls, and a quota can change, so a reading stands for a second. */
static int quota_cpus(void) {
    static atomic_int cpus;
    static _Atomic uint64_t stale_at;
    uint64_t now = monotonic_nanoseconds();
    if (now >= atomic_load(&stale_at)) {
        atomic_store(&cpus, cgroup_cpus("/proc/self/cgroup", "/sys/fs/cgroup"));
        atomic_store(&stale_at, now + 1000000000u);
    }
    return atomic_load(&cpus);
}

int usable_cpus(void) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed)) return 1;
    int count = CPU_COUNT(&allowed), quota = quota_cpus();
    if (quota < count) count = quota;
    return count < TSR_MAX_THREADS ? count : TSR_MAX_THREADS;
}

uint64_t host_capabilities(int word) { return getauxval(word == 0 ? AT_HWCAP : AT_HWCAP2); }

uint64_t monotonic_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}

void *host_allocate(void *context, size_t size, size_t alignment) {
    (void)context;
    void *block;
    if (posix_memalign(&block, size >= HUGE_PAGE ? HUGE_PAGE : alignment, size)) return NULL;
    if (size >= HUGE_PAGE) /* large tensors would miss the TLB at every page */
        madvise(block, size / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    return block;
}

void *host_allocate_sparse(void *context, size_t size, size_t alignment) {
    if (size < HUGE_PAGE) return host_allocate(context, size, alignment);
    void *block;
    if (posix_memalign(&block, HUGE_PAGE, size)) return NULL;
    madvise(block, size / HUGE_PAGE * HUGE_PAGE, MADV_NOHUGEPAGE);
    return block;
}

void host_release(void *context, void *block) {
    (void)context;
    free(block);
}

void host_drop_pages(const void *data, size_t size) {
    uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    uintptr_t start = ((uintptr_t)data + page - 1) / page * page;
    uintptr_t end = ((uintptr_t)data + size) / page * page;
    if (start < end) madvise((void *)start, end - start, MADV_DONTNEED);
}

int host_start_thread(void *(*run)(void *), void *argument) {
    sigset_t all, before; /* signals belong to the application's threads */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    int started = pthread_create(&thread, NULL, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (started) {
        pthread_setname_np(thread, "tessera");
        pthread_detach(thread);
    }
    return started;
}

void host_yield(void) { sched_yield(); }

void host_sleep_on(_Atomic unsigned *word, unsigned seen) {
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, seen, NULL, NULL, 0);
}

void host_wake_all(_Atomic unsigned *word) {
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

void host_after_fork(void (*handler)(void)) { pthread_atfork(NULL, NULL, handler); }
