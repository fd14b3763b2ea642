/* The replayer's own threads, and a look at libtessera's. */
#ifndef CONFORMANCE_THREADS_H
#define CONFORMANCE_THREADS_H

#include <stddef.h>

enum { MOST_AT_ONCE = 8 };

/* Calls `work` on each of `count` items of `size` bytes, each on a thread of its own that is in the
 * caller's floating-point mode. Where there are no threads, they take turns. */
void run_at_once(void (*work)(void *item), void *items, size_t count, size_t size);

/* Whether a worker of libtessera takes part in a call, both when it is new and once it has slept. */
int library_has_threads(void);

#endif
