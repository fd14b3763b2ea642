#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "platform/host.h"

#if defined(HOST_IS_POSIX)

#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

uint64_t monotonic_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}

static void *allocate_aligned(size_t size, size_t alignment) {
    void *block;
    return posix_memalign(&block, alignment, size) ? NULL : block;
}

#if defined(MADV_HUGEPAGE)
enum { HUGE_PAGE = 2 << 20 };

static void *allocate_advised(size_t size, size_t alignment, int advice) {
    if (size < HUGE_PAGE) return allocate_aligned(size, alignment);
    void *block = allocate_aligned(size, HUGE_PAGE);
    if (block) madvise(block, size / HUGE_PAGE * HUGE_PAGE, advice);
    return block;
}

void *host_allocate(void *context, size_t size, size_t alignment) {
    (void)context; /* on small pages, large tensors would miss the TLB at every one */
    return allocate_advised(size, alignment, MADV_HUGEPAGE);
}

void *host_allocate_sparse(void *context, size_t size, size_t alignment) {
    (void)context;
    return allocate_advised(size, alignment, MADV_NOHUGEPAGE);
}
#else
void *host_allocate(void *context, size_t size, size_t alignment) {
    (void)context;
    return allocate_aligned(size, alignment);
}

void *host_allocate_sparse(void *context, size_t size, size_t alignment) {
    return host_allocate(context, size, alignment);
}
#endif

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

#if defined(HOST_IS_OTHER_POSIX) && defined(__aarch64__)
/* POSIX has no way to ask, so only the compiler's flags can promise an instruction. */
int arm_has(ArmFeature feature) {
#if defined(__ARM_FEATURE_SHA2)
    if (feature == ARM_SHA256) return 1;
#endif
#if defined(__ARM_FEATURE_DOTPROD)
    if (feature == ARM_DOT_PRODUCT) return 1;
#endif
    (void)feature;
    return 0;
}
#endif

#if defined(HOST_HAS_THREADS)

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

static void *run_posix_thread(void *argument) {
    const HostThread *thread = argument;
    thread->run(thread->argument);
    return NULL;
}

int host_start_thread(HostThread *thread) {
    sigset_t all, before; /* signals belong to the application's threads */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t handle;
    int started = pthread_create(&handle, NULL, run_posix_thread, thread) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!started) return 0;
#if defined(HOST_IS_LINUX)
    pthread_setname_np(handle, "tessera");
#endif
    pthread_detach(handle);
    return 1;
}

void host_yield(void) { sched_yield(); }

#if defined(HOST_IS_LINUX) /* which counts its CPUs and sleeps in its own ways */
void host_after_fork(void (*handler)(void)) { pthread_atfork(NULL, NULL, handler); }
#else
int host_cpus(void) {
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    return online < 1 ? 1 : (int)online;
}

static pthread_mutex_t sleep_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t wake_signal = PTHREAD_COND_INITIALIZER;

void host_sleep_on(_Atomic unsigned *word, unsigned seen) {
    pthread_mutex_lock(&sleep_lock);
    if (atomic_load(word) == seen) pthread_cond_wait(&wake_signal, &sleep_lock);
    pthread_mutex_unlock(&sleep_lock);
}

void host_wake_all(_Atomic unsigned *word) {
    (void)word;
    pthread_mutex_lock(&sleep_lock); /* a sleeper that has seen the old word is waiting by now */
    pthread_mutex_unlock(&sleep_lock);
    pthread_cond_broadcast(&wake_signal);
}

/* The threads that held the lock or waited do not exist in a child. */
static void forget_sleepers(void) {
    sleep_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    wake_signal = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
}

void host_after_fork(void (*handler)(void)) {
    pthread_atfork(NULL, NULL, forget_sleepers);
    pthread_atfork(NULL, NULL, handler);
}
#endif

#endif
#endif
