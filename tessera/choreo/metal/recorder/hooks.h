// What the compiler calls in a kernel: ThreadSanitizer's hooks at each access and function, and
// SanitizerCoverage's at each block and comparison. Neither sanitizer's own library is linked.
#pragma once
#include <utility>

#include "bounds.h"
#include "calls.h"

namespace tsr {

// After the trials of a load. If it polls, this waits as the loop would.
inline bool is_wait(uint32_t address, uintptr_t at) {
    uint32_t least = 0;
    Poll poll = kind_of_poll(least);
    if (poll == NO_POLL) return false;
    if (poll == POLLS_OTHERWISE) {
        remark("order", at, "polls a word for a condition that is neither == nor >=");
        return false;
    }
    if (trial.counts) remark("unmodelled", at, "a poll that counts its turns, taken as a wait");
    await_word(address, least, poll == POLLS_FOR_MORE, at);
    // After a hang the word may not have the value, and the loop must end all the same.
    memcpy(window(address), &least, 4);
    return true;
}

// Once a kernel has loaded data, these are what must be the same whatever the data is.
inline void witness(uint64_t a, uint64_t b, uintptr_t at) {
    if (trial.running || current->loaded > OPAQUE) return;
    uint64_t &hash = current->compared[at];
    hash = mix(mix(hash, a), b);
}

// Data can also choose an entry of the kernel's own tables. A library lies somewhere else in each
// recording, by whole pages.
inline void witness_entry(const void *pointer, uintptr_t at) {
    witness(reinterpret_cast<uintptr_t>(pointer) % 4096, 0, at);
}

inline void load(const void *pointer, size_t count, uintptr_t at, const char *frame) {
    static std::map<std::pair<uint32_t, uintptr_t>, bool> plain;  // loads that were no poll
    if (!is_local(pointer, count) || count == 0) return witness_entry(pointer, at);
    uint32_t address = reinterpret_cast<uintptr_t>(pointer);
    if (trial.running && is_argument(address)) return show(address, count);
    if (trial.running) {
        uint32_t value = revisit(at, address, frame);
        memcpy(window(address), &value, 4);
        return;
    }
    take_store();
    Memory &memory = *current->core->memory;
    bool fits = count == 4 || (count < 4 && is_semaphore(address));
    bool is_word = fits && !is_argument(address) && current->started;
    if (is_word && (is_semaphore(address) || !plain[{current->library, at - current->base}])) {
        Store kept = std::exchange(last_store, {});
        ask_for_trials(at, address, frame, word_at(memory, address));
        if (trial.running) return void(memcpy(window(address), &trial.value, 4));
        if (is_wait(address, at)) return;
        plain[{current->library, at - current->base}] = true;
        if ((last_store = kept).count) show(kept.address, kept.count);
    }
    if (!is_semaphore(address) || count > 4) return load_data(address, count, at);
    give_way();
    log_event("sem_load", at, {address, word_at(memory, address)});
    show(address, count);
}

inline void store(const void *pointer, size_t count, uintptr_t at) {
    const char *byte = static_cast<const char *>(pointer);
    if (byte < current->stack || byte >= current->stack + STACK_BYTES) leave_any_trial();
    if (!is_local(pointer, count) || count == 0) return witness_entry(pointer, at);
    begin_store(reinterpret_cast<uintptr_t>(pointer), count, at);
}

inline void load_bytes(const void *pointer, size_t count, uintptr_t at) {
    if (!is_local(pointer, count) || count == 0) return;
    begin_call();
    load_data(reinterpret_cast<uintptr_t>(pointer), count, at);
}

inline void compare(uint64_t a, uint64_t b, uintptr_t at) {
    if (trial.running) {
        if (trial.operands.size() >= MOST_OPERANDS) return;
        // The last would make them equal, if the first is the word plus a constant.
        uint32_t matching = trial.value - (a - b);
        trial.operands.insert(trial.operands.end(), {uint32_t(a), uint32_t(b), matching});
    }
    witness(a, b, at);
}

inline uint64_t bits_of(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

extern "C" {

#define TSR_HOOKS_OF_SIZE(prefix, n)                                                   \
    void prefix##read##n(void *pointer) { load(pointer, n, CALLER, CALLERS_FRAME); }   \
    void prefix##write##n(void *pointer) { store(pointer, n, CALLER); }
#define TSR_HOOKS(n) TSR_HOOKS_OF_SIZE(__tsan_, n) TSR_HOOKS_OF_SIZE(__tsan_unaligned_, n)
TSR_HOOKS(1)
TSR_HOOKS(2)
TSR_HOOKS(4)
TSR_HOOKS(8)
TSR_HOOKS(16)

void __tsan_read_range(void *pointer, size_t count) { load(pointer, count, CALLER, CALLERS_FRAME); }
void __tsan_write_range(void *pointer, size_t count) { store(pointer, count, CALLER); }
void __tsan_vptr_update(void *, void *) {}
void __tsan_vptr_read(void *) {}
void __tsan_atomic_thread_fence(int) {}
void __tsan_atomic_signal_fence(int) {}

// A library calls this before any constructor of its kernel.
void __tsan_init() {
    Dl_info found;
    dladdr(__builtin_return_address(0), &found);
    current->base = reinterpret_cast<uintptr_t>(found.dli_fbase);
}

void __tsan_func_entry(void *caller) {
    Calls &calls = current->calls;
    if (calls.depth == MAX_DEPTH) {
        leave_any_trial();
        stop("crash", CALLER, "its calls nest more than 256 deep");
    }
    uintptr_t at = calls.returns[calls.depth] = reinterpret_cast<uintptr_t>(caller);
    uint64_t link = calls.depth ? at - current->base : 0;
    calls.hashes[calls.depth + 1] = mix(calls.hashes[calls.depth], link);
    calls.depth++;
}
void __tsan_func_exit() { current->calls.depth--; }

// The linker sends a kernel's calls of these here.
void *__wrap_memmove(void *target, const void *source, size_t count) {
    load_bytes(source, count, CALLER);
    store(target, count, CALLER);
    return memmove(target, source, count);
}
void *__wrap_memcpy(void *, const void *, size_t) __attribute__((alias("__wrap_memmove")));
void *__tsan_memcpy(void *, const void *, size_t) __attribute__((alias("__wrap_memmove")));
void *__tsan_memmove(void *, const void *, size_t) __attribute__((alias("__wrap_memmove")));

void *__wrap_memset(void *target, int value, size_t count) {
    store(target, count, CALLER);
    return memset(target, value, count);
}
void *__tsan_memset(void *, int, size_t) __attribute__((alias("__wrap_memset")));

int __wrap_memcmp(const void *a, const void *b, size_t count) {
    load_bytes(a, count, CALLER);
    load_bytes(b, count, CALLER);
    int order = memcmp(a, b, count);
    compare(order, 0, CALLER);
    return order;
}

void __sanitizer_cov_trace_pc() {
    if (trial.running) {
        if (--trial.blocks == 0) end_trial(false);
        return;
    }
    current->last_block = CALLER;
    if (out_of_time) stop("too_slow", CALLER, "");
}

#define TSR_COMPARISONS(n, type)                                                       \
    void __sanitizer_cov_trace_cmp##n(type a, type b) { compare(a, b, CALLER); }       \
    void __sanitizer_cov_trace_const_cmp##n(type a, type b) { compare(a, b, CALLER); }
TSR_COMPARISONS(1, uint8_t)
TSR_COMPARISONS(2, uint16_t)
TSR_COMPARISONS(4, uint32_t)
TSR_COMPARISONS(8, uint64_t)
void __sanitizer_cov_trace_cmpf(float a, float b) { compare(bits_of(a), bits_of(b), CALLER); }
void __sanitizer_cov_trace_cmpd(double a, double b) { compare(bits_of(a), bits_of(b), CALLER); }
void __sanitizer_cov_trace_switch(uint64_t value, uint64_t *) { compare(value, 0, CALLER); }

}  // extern "C"
}  // namespace tsr
