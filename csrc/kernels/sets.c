#include "kernels/sets.h"

#include <stdatomic.h>
#include <string.h>

#include "derived/kernel_sets.h"
#include "tessera.h"

enum { SET_COUNT = sizeof KERNEL_SETS / sizeof *KERNEL_SETS };

_Static_assert(SET_COUNT <= 32, "runs_here keeps one bit for each set");

static int detect(const KernelSet *set) {
    if (set->parent && !detect(set->parent)) return 0;
    return !set->detect || set->detect();
}

/* Asking the CPU is slow under a hypervisor, so the answers are kept. */
static int runs_here(int index) {
    static atomic_uint kept;
    unsigned runnable = atomic_load_explicit(&kept, memory_order_relaxed);
    if (!runnable) {
        for (int i = 0; i < SET_COUNT; i++)
            if (detect(KERNEL_SETS[i])) runnable |= 1u << i;
        atomic_store_explicit(&kept, runnable, memory_order_relaxed);
    }
    return runnable >> index & 1;
}

static void inherit(KernelSet *set) {
    for (const KernelSet *from = set->parent; from; from = from->parent) {
        if (!set->dense) set->dense = from->dense;
        if (!set->narrow) set->narrow = from->narrow;
        if (!set->wide) set->wide = from->wide;
        if (!set->bytes) set->bytes = from->bytes;
        if (!set->pick) set->pick = from->pick;
        if (!set->linear) set->linear = from->linear;
        if (!set->rows) set->rows = from->rows;
        if (!set->attention) set->attention = from->attention;
        if (!set->strided) set->strided = from->strided;
        if (!set->tile_matmul) set->tile_matmul = from->tile_matmul;
    }
}

int find_kernel_set(const char *name, KernelSet *found) {
    int fastest = !name || !strcmp(name, "auto");
    for (int i = SET_COUNT - 1; i >= 0; i--)
        if ((fastest || !strcmp(name, KERNEL_SETS[i]->name)) && runs_here(i)) {
            *found = *KERNEL_SETS[i];
            inherit(found);
            return 1;
        }
    return 0;
}

const char *tsr_kernel_set(size_t index) {
    for (int i = 0; i < SET_COUNT; i++)
        if (runs_here(i) && index-- == 0) return KERNEL_SETS[i]->name;
    return NULL;
}
