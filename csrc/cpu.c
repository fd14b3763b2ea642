#define _GNU_SOURCE
#include "cpu.h"

#include <sched.h>
#include <string.h>
#include <time.h>

#include "tessera.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

static const char *const NAMES[] = {"reference",  "portable", "avx2",   "avxvnni",
                                    "avx512vnni", "neon",     "neondot"};
enum { ISA_COUNT = sizeof NAMES / sizeof *NAMES };

static int runs_here(int isa) {
#if defined(__x86_64__)
    __builtin_cpu_init();
    int avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
               __builtin_cpu_supports("bmi2");
    if (isa == ISA_AVX2) return avx2;
    if (isa == ISA_AVXVNNI) {
        unsigned a, b, c, d; /* older compilers have no name for this feature */
        return avx2 && __get_cpuid_count(7, 1, &a, &b, &c, &d) && (a >> 4 & 1);
    }
    if (isa == ISA_AVX512VNNI)
        return avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
               __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
               __builtin_cpu_supports("avx512vnni");
#elif defined(__aarch64__)
    if (isa == ISA_NEON) return 1;
    if (isa == ISA_NEONDOT) return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#endif
    return isa <= ISA_PORTABLE;
}

int find_isa(const char *name) {
    int fastest = !name || !strcmp(name, "auto");
    for (int isa = ISA_COUNT - 1; isa >= 0; isa--)
        if ((fastest || !strcmp(name, NAMES[isa])) && runs_here(isa)) return isa;
    return -1;
}

const char *isa_name(int isa) { return NAMES[isa]; }

const char *tsr_kernel_set(size_t index) {
    for (int isa = 0; isa < ISA_COUNT; isa++)
        if (runs_here(isa) && index-- == 0) return NAMES[isa];
    return NULL;
}

int usable_cpus(void) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed)) return 1;
    int count = CPU_COUNT(&allowed);
    return count < TSR_MAX_THREADS ? count : TSR_MAX_THREADS;
}

uint64_t monotonic_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}
