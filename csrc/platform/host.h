/* What libtessera needs of an operating system. Each host has one file in this folder. */
#ifndef TESSERA_HOST_H
#define TESSERA_HOST_H

#include <stddef.h>
#include <stdint.h>

enum { HOST_IS_BIG_ENDIAN = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ };

/* The CPUs that this process may use, by its affinity and its quota; at most TSR_MAX_THREADS. */
int usable_cpus(void);

/* Arm's optional instructions, which only the system may ask about. The bits are those of Linux's
 * AT_HWCAP for word 0, and of AT_HWCAP2 for word 1. */
uint64_t host_capabilities(int word);

uint64_t monotonic_nanoseconds(void);

/* The default tsr_allocator. */
void *host_allocate(void *context, size_t size, size_t alignment);
void host_release(void *context, void *block);
/* The same for a block of which little may ever be used: touching a byte costs one small page. */
void *host_allocate_sparse(void *context, size_t size, size_t alignment);

/* Takes the whole pages among these bytes of a file's read-only mapping out of the process's memory.
 * They come back if they are read again. */
void host_drop_pages(const void *data, size_t size);

/* Starts a thread that takes no signals and that nobody waits for. False if it cannot. */
int host_start_thread(void *(*run)(void *), void *argument);
void host_yield(void);

/* Sleeps until woken, unless `word` has left `seen`. It may return early. */
void host_sleep_on(_Atomic unsigned *word, unsigned seen);
void host_wake_all(_Atomic unsigned *word);

/* Has `handler` run in the child of every later fork. */
void host_after_fork(void (*handler)(void));

#endif
