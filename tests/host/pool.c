/* Drives the thread pool alone, for test_pool.py. Prints the fewest workers that shared a job:
 * at first, in the child of a fork, and then in the parent. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "platform/host.h"
#include "pool.h"

enum { THREADS = 3, PARTS = 50, ROUNDS = 20, PATIENCE = 5000 };

typedef struct {
    atomic_int done[PARTS];
    atomic_uint workers; /* a bit for each */
} Job;

/* A part holds its worker until all have come, so a sleeper that is never woken shows. */
static void take_part(void *context, int64_t part, int worker) {
    Job *job = context;
    job->done[part]++;
    job->workers |= 1u << worker;
#if defined(HOST_HAS_THREADS)
    for (int waited = 0; waited < PATIENCE && job->workers != (1u << THREADS) - 1; waited++)
        usleep(1000);
#endif
}

static int fewest_workers(void) {
    int fewest = THREADS;
    for (int round = 0; round < ROUNDS; round++) {
        Job job = {0};
        pool_run(THREADS, PARTS, take_part, &job);
        for (int part = 0; part < PARTS; part++)
            if (job.done[part] != 1) exit(100);
        int workers = __builtin_popcount(job.workers);
        if (workers < fewest) fewest = workers;
        usleep(round % 2 * 3000); /* long enough for the workers to fall asleep */
    }
    return fewest;
}

int main(void) {
    int before = fewest_workers(), child;
    if (!fork()) _exit(fewest_workers());
    wait(&child);
    printf("%d %d %d\n", before, WEXITSTATUS(child), fewest_workers());
    return usable_cpus() < 1;
}
