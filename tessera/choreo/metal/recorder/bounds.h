// Turns a kernel's crash, or the end of its time or memory, into a line of the log with its place.
#pragma once
#include <dlfcn.h>
#include <execinfo.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/time.h>

#include <new>

#include "polls.h"

namespace tsr {

// The innermost of the kernel's own instructions on the stack.
inline uintptr_t interrupted_at() {
    void *frames[32];
    Dl_info found;
    for (int i = 0, count = backtrace(frames, 32); i < count; i++) {
        if (!dladdr(frames[i], &found)) continue;
        uintptr_t at = reinterpret_cast<uintptr_t>(frames[i]);
        // After this function, its caller and the signal's return comes the instruction itself.
        if (reinterpret_cast<uintptr_t>(found.dli_fbase) == current->base) return at + (i <= 3);
    }
    return current->last_block;
}

inline volatile sig_atomic_t out_of_time;

inline void on_signal(int number) {
    bool is_timer = number == SIGPROF || number == SIGALRM;
    // The recorder may be amid its own work, so a kernel first gets to end at its next block.
    if (is_timer && !out_of_time) {
        out_of_time = true;
        return;
    }
    if (!current) _exit(1);
    if (is_timer) stop("too_slow", interrupted_at(), "");
    leave_any_trial();
    stop("crash", interrupted_at(), strsignal(number));
}

inline void set_limits(uint32_t milliseconds, uint32_t mebibytes) {
    constexpr uint32_t WAITING = 8;  // how many times as long the clock on the wall may run
    static char stack[1 << 17];
    void *frame;
    backtrace(&frame, 1);  // its first call loads a library
    stack_t aside{stack, 0, sizeof stack};
    sigaltstack(&aside, nullptr);
    struct sigaction action {};
    action.sa_handler = on_signal;
    action.sa_flags = SA_ONSTACK | SA_NODEFER;
    for (int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT, SIGPROF, SIGALRM}) {
        sigaction(number, &action, nullptr);
    }
    auto start = [](auto clock, uint64_t ms) {
        itimerval timer{{0, 200000}, {time_t(ms / 1000), suseconds_t(ms % 1000 * 1000)}};
        setitimer(clock, &timer, nullptr);
    };
    start(ITIMER_PROF, milliseconds);
    start(ITIMER_REAL, uint64_t{milliseconds} * WAITING);
    rlimit memory{rlim_t{mebibytes} << 20, rlim_t{mebibytes} << 20}, nothing{0, 0};
    setrlimit(RLIMIT_AS, &memory);
    setrlimit(RLIMIT_CORE, &nothing);
    std::set_new_handler([] { current ? stop("too_large", interrupted_at(), "") : _exit(1); });
    atexit([] { current ? stop("crash", current->last_block, "it calls exit") : void(); });
}

}  // namespace tsr
