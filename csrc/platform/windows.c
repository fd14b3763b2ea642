/* It needs kernel32 alone. windows.h takes many names, so this file is the last of tessera.c. */
#include "platform/host.h"

#if defined(HOST_IS_WINDOWS)

#ifndef WIN32_LEAN_AND_MEAN
#define WIN32_LEAN_AND_MEAN
#endif
#include <malloc.h>
#include <windows.h>

uint64_t monotonic_nanoseconds(void) {
    LARGE_INTEGER count, frequency;
    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&frequency);
    uint64_t ticks = (uint64_t)count.QuadPart, rate = (uint64_t)frequency.QuadPart;
    return ticks / rate * 1000000000u + ticks % rate * 1000000000u / rate;
}

void *host_allocate(void *context, size_t size, size_t alignment) {
    (void)context;
    return _aligned_malloc(size, alignment);
}

void *host_allocate_sparse(void *context, size_t size, size_t alignment) {
    return host_allocate(context, size, alignment);
}

void host_release(void *context, void *block) {
    (void)context;
    _aligned_free(block);
}

/* Unlocking pages that are not locked takes them out of the working set. */
void host_drop_pages(const void *data, size_t size) {
    if (size) VirtualUnlock((void *)data, size);
}

#if defined(__aarch64__)
int arm_has(ArmFeature feature) {
    /* PF_ARM_V8_CRYPTO_ and PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE; older headers lack the second. */
    static const DWORD FEATURE_CODES[] = {[ARM_SHA256] = 30, [ARM_DOT_PRODUCT] = 43};
    return IsProcessorFeaturePresent(FEATURE_CODES[feature]) != 0;
}
#endif

#if defined(HOST_HAS_THREADS)

#include <stdatomic.h>

/* A mask covers one group of up to 64 CPUs. A process that spans several groups has none. */
int host_cpus(void) {
    DWORD_PTR allowed = 0, present = 0;
    GetProcessAffinityMask(GetCurrentProcess(), &allowed, &present);
    int count = 0; /* gcc's builtin for this would make a DLL need libgcc's */
    for (; allowed; allowed >>= 1) count += allowed & 1;
    if (count) return count;
    SYSTEM_INFO machine;
    GetSystemInfo(&machine);
    return (int)machine.dwNumberOfProcessors;
}

static DWORD WINAPI run_windows_thread(void *argument) {
    const HostThread *thread = argument;
    thread->run(thread->argument);
    return 0;
}

int host_start_thread(HostThread *thread) {
    HMODULE module; /* the thread outlives a FreeLibrary, and so must its code */
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                       (LPCWSTR)(uintptr_t)run_windows_thread, &module);
    HANDLE handle = CreateThread(NULL, 0, run_windows_thread, thread, 0, NULL);
    if (handle) CloseHandle(handle);
    return handle != NULL;
}

void host_yield(void) { SwitchToThread(); }

static SRWLOCK sleep_guard = SRWLOCK_INIT;
static CONDITION_VARIABLE wake_condition = CONDITION_VARIABLE_INIT;

void host_sleep_on(_Atomic unsigned *word, unsigned seen) {
    AcquireSRWLockExclusive(&sleep_guard);
    if (atomic_load(word) == seen)
        SleepConditionVariableSRW(&wake_condition, &sleep_guard, INFINITE, 0);
    ReleaseSRWLockExclusive(&sleep_guard);
}

void host_wake_all(_Atomic unsigned *word) {
    (void)word;
    AcquireSRWLockExclusive(&sleep_guard); /* a sleeper that has seen the old word is waiting by now */
    ReleaseSRWLockExclusive(&sleep_guard);
    WakeAllConditionVariable(&wake_condition);
}

void host_after_fork(void (*handler)(void)) { (void)handler; }

#endif
#endif
