#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "platform/host.h"

#if defined(HOST_IS_LINUX) && defined(__aarch64__)

#include <sys/auxv.h>

int arm_has(ArmFeature feature) {
    static const int HWCAP_BITS[] = {[ARM_SHA256] = 6, [ARM_DOT_PRODUCT] = 20};
    return getauxval(AT_HWCAP) >> HWCAP_BITS[feature] & 1;
}

#endif
#if defined(HOST_IS_LINUX) && defined(HOST_HAS_THREADS)

#include <limits.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "platform/cgroups.h"

/* Reading it takes several system calls, and a quota can change, so a reading stands until the
 * clock shows another second. */
static int quota_cpus(void) {
    static atomic_int cpus;
    static atomic_uint read_in;
    unsigned second = (unsigned)(monotonic_nanoseconds() / 1000000000u) + 1;
    if (second != atomic_load(&read_in)) {
        atomic_store(&cpus, cgroup_cpus("/proc/self/cgroup", "/sys/fs/cgroup"));
        atomic_store(&read_in, second);
    }
    return atomic_load(&cpus);
}

int host_cpus(void) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed)) return 1;
    int count = CPU_COUNT(&allowed), quota = quota_cpus();
    return quota < count ? quota : count;
}

/* FUTEX_WAIT_PRIVATE and FUTEX_WAKE_PRIVATE, whose header a system with musl may lack. */
enum { WAIT_IN_PROCESS = 128, WAKE_IN_PROCESS = 129 };

void host_sleep_on(_Atomic unsigned *word, unsigned seen) {
    syscall(SYS_futex, word, WAIT_IN_PROCESS, seen, NULL, NULL, 0);
}

void host_wake_all(_Atomic unsigned *word) {
    syscall(SYS_futex, word, WAKE_IN_PROCESS, INT_MAX, NULL, NULL, 0);
}

#endif
