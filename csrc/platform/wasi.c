#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "platform/host.h"

#if defined(HOST_IS_WASI)

#include <stdlib.h>
#include <time.h>

uint64_t monotonic_nanoseconds(void) {
#if defined(__wasm__)
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
#else
    return (uint64_t)clock() * 1000000000u / CLOCKS_PER_SEC;
#endif
}

void *host_allocate(void *context, size_t size, size_t alignment) {
    (void)context;
    if (size > SIZE_MAX - alignment) return NULL;
    return aligned_alloc(alignment, (size + alignment - 1) / alignment * alignment);
}

void *host_allocate_sparse(void *context, size_t size, size_t alignment) {
    return host_allocate(context, size, alignment);
}

void host_release(void *context, void *block) {
    (void)context;
    free(block);
}

void host_drop_pages(const void *data, size_t size) { (void)data, (void)size; }

#if defined(__aarch64__)
int arm_has(ArmFeature feature) {
    (void)feature;
    return 0;
}
#endif

#endif
