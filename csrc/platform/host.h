/* What libtessera needs of an operating system. Each has one file in this folder, and posix.c holds
 * what Linux and macOS share with the other POSIX systems. */
#ifndef TESSERA_HOST_H
#define TESSERA_HOST_H

#include <stddef.h>
#include <stdint.h>

#include "platform/system.h"

enum { HOST_IS_BIG_ENDIAN = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ };

/* The largest block of memory: 2 GiB on a 32-bit host. */
#define HOST_MAX_BYTES ((uint64_t)PTRDIFF_MAX)

uint64_t monotonic_nanoseconds(void);

/* The default tsr_allocator. */
void *host_allocate(void *context, size_t size, size_t alignment);
void host_release(void *context, void *block);
/* The same for a block of which little may ever be used: touching a byte costs one small page. */
void *host_allocate_sparse(void *context, size_t size, size_t alignment);

/* Takes the whole pages among these bytes of a file's read-only mapping out of the process's memory.
 * They come back if they are read again. */
void host_drop_pages(const void *data, size_t size);

#if defined(__aarch64__)
/* Arm's optional instructions, which only the system may ask about. x86's are in x86.h. */
typedef enum { ARM_SHA256, ARM_DOT_PRODUCT } ArmFeature;
int arm_has(ArmFeature feature);
#endif

#if defined(HOST_HAS_THREADS)
/* The CPUs that this process may use, by its affinity and its quota; at least 1. */
int host_cpus(void);

typedef struct {
    void (*run)(void *argument);
    void *argument;
} HostThread;

/* Starts a thread that takes no signals and that nobody waits for. False if it cannot. `thread`
 * must last as long as it runs. */
int host_start_thread(HostThread *thread);
void host_yield(void);

/* Sleeps until woken, unless `word` has left `seen`. It may return early. */
void host_sleep_on(_Atomic unsigned *word, unsigned seen);
void host_wake_all(_Atomic unsigned *word);

/* Has `handler` run in the child of every later fork. */
void host_after_fork(void (*handler)(void));
#endif

#endif
