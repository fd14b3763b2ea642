/* The process's one thread pool. It sleeps when idle, and starts again in the child of a fork. */
#ifndef TESSERA_POOL_H
#define TESSERA_POOL_H

#include <stdint.h>

typedef void (*PoolTask)(void *context, int64_t part, int worker);

/* The CPUs that this process may use, and at most TSR_MAX_THREADS; 1 where there are no threads. */
int usable_cpus(void);

/* Starts the workers that a later pool_run(threads, ...) wants. Fewer is no error. */
void pool_reserve(int threads);

/* Calls `task` once for each part in [0, parts), and returns when all have ended. `worker` is below
 * `threads`, and no two calls with the same one overlap. Worker w starts on the w-th run of parts,
 * so neighbouring parts share a cache, and then helps the others. The caller is worker 0, and does
 * everything itself if the pool is busy. */
void pool_run(int threads, int64_t parts, PoolTask task, void *context);

#endif
