// Runs a launch's kernels as coroutines, in the folder that it is started in, and writes "log".
#include "hooks.h"
#include "setup.h"

namespace tsr {

// Each core has its own copy of a kernel's library, and so of its globals.
static void open_library(Kernel &kernel) {
    char name[32];
    snprintf(name, sizeof name, "./%u.so", kernel.number);
    current = &kernel;
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        fprintf(log, "unlinked %u 0 %s\n", kernel.number, dlerror());
        fflush(log);
        _exit(0);
    }
    end_store();
    kernel.entry = reinterpret_cast<void (*)()>(dlsym(library, "tsr_main"));
}

static void run_kernel() {
    current->started = true;
    current->entry();
    begin_call();
    log_accesses();
    fprintf(log, "end %u 0\n", current->number);
    current->ended = true;
}

static void prepare(Kernel &kernel) {
    open_library(kernel);
    getcontext(&kernel.context);
    kernel.context.uc_stack = {kernel.stack, 0, STACK_BYTES};
    kernel.context.uc_link = &scheduler;
    makecontext(&kernel.context, run_kernel, 0);
}

static void resume(Kernel &kernel) {
    current = &kernel;
    last_store = {};
    swapcontext(&scheduler, &kernel.context);
    while (trial.asked) {
        run_trials();
        swapcontext(&scheduler, &kernel.context);
    }
}

// THREAD-2: one thread of a compute kernel goes on while the other is blocked. Both are one
// coroutine here, so it passes its wait, unless the other thread is still held at an earlier one.
static bool goes_ahead(Kernel &kernel) {
    constexpr uint32_t FURTHEST = 4096;
    if (kernel.ended || kernel.blocked == BOTH) return false;
    if (kernel.passed.holds()) kernel.lead = 0;
    if (kernel.lead == FURTHEST) return false;
    if (kernel.lead > 0 && kernel.behind != kernel.blocked) return false;
    kernel.passed = std::exchange(kernel.awaited, {});
    kernel.behind = kernel.blocked;
    kernel.lead++;
    return true;
}

// In a hang the kernels go on regardless: who waits for whom shows in what they would do next.
static void run_all() {
    for (bool any_left = true; any_left;) {
        bool any_ran = any_left = false;
        for (Kernel &kernel : kernels) {
            if (!kernel.ended && (hung || kernel.awaited.holds())) {
                resume(kernel);
                any_ran = true;
            }
            any_left |= !kernel.ended;
        }
        if (any_left && !any_ran && std::none_of(kernels.begin(), kernels.end(), goes_ahead)) {
            fputs("hang 0 0\n", log);
            hung = true;
        }
    }
}

static void log_comparisons() {
    for (Kernel &kernel : kernels) {
        current = &kernel;
        kernel.calls.depth = 0;
        for (auto [at, hash] : kernel.compared) print("compared", place_of(at), {hash});
    }
}

}  // namespace tsr

int main() {
    using namespace tsr;
    tsr::log = fopen("log", "w");
    static Setup setup;
    setup.read();
    for (Kernel &kernel : kernels) prepare(kernel);
    run_all();
    log_comparisons();
    setup.write_results();
    fputs("done 0 0\n", tsr::log);
    fflush(tsr::log);
    _exit(0);
}
