// Tells whether a load is that of a loop which polls a word, and what such a loop waits for.
//
// The scheduler saves the kernel's stack, and lets it run on with a trial value. The trial ends
// before anything is changed: at the next call, access to local memory or store outside the stack.
// If the kernel instead comes back to the load twice, with the same stack, that value spins.
#pragma once
#include "window.h"

namespace tsr {

// A semaphore is likely to be polled, so its trials have time for a pause between two looks.
constexpr uint32_t TRIAL_BLOCKS = 400, SEMAPHORE_TRIAL_BLOCKS = 1 << 20, MOST_OPERANDS = 12;

struct Trial {
    bool asked = false, running = false, spins = false;
    bool counts = false;  // the loop of a semaphore comes back with another stack
    uint32_t value, blocks, visits;  // `blocks` are those that it has left
    uintptr_t at, address;
    const char *frame;
    std::vector<char> stack;  // at the last visit
    std::vector<uint32_t> operands;  // of the comparisons that the kernel has made
    std::map<uint32_t, bool> spinning;  // by value
};
inline Trial trial;

[[noreturn]] inline void end_trial(bool spins) {
    trial.spins = spins;
    setcontext(&scheduler);
    abort();
}

inline void leave_any_trial() {
    if (trial.running) end_trial(false);
}

// In a trial, gives the value to go on with. The kernel's part of the stack begins at `frame`.
inline uint32_t revisit(uintptr_t at, uintptr_t address, const char *frame) {
    const char *top = current->stack + STACK_BYTES;
    if (at != trial.at || address != trial.address || frame != trial.frame) end_trial(false);
    if (trial.visits++ > 0) {
        bool counts = !std::equal(frame, top, trial.stack.begin());
        trial.counts |= counts && is_semaphore(address);
        end_trial(!counts || is_semaphore(address));
    }
    trial.stack.assign(frame, top);
    return trial.value;
}

// Has the scheduler run the trials. This returns in each of them, and then once more.
inline void ask_for_trials(uintptr_t at, uintptr_t address, const char *frame, uint32_t present) {
    trial.asked = true;
    trial.at = at, trial.address = address, trial.frame = frame, trial.value = present;
    swapcontext(&current->context, &scheduler);
}

// On the scheduler's stack.
inline void run_trials() {
    constexpr size_t RECORDER_FRAMES = 2048;
    char *low = std::max(const_cast<char *>(trial.frame) - RECORDER_FRAMES, current->stack);
    const std::vector<char> stack(low, current->stack + STACK_BYTES);
    const Calls calls = current->calls;
    auto try_value = [&](uint32_t value) {
        if (trial.spinning.count(value)) return;
        trial.running = true, trial.value = value, trial.visits = 0;
        trial.blocks = is_semaphore(trial.address) ? SEMAPHORE_TRIAL_BLOCKS : TRIAL_BLOCKS;
        swapcontext(&scheduler, &current->context);
        trial.running = false, trial.spinning[value] = trial.spins;
        std::copy(stack.begin(), stack.end(), low);
        current->calls = calls;
    };
    trial.asked = trial.counts = false;
    trial.spinning.clear();
    trial.operands.clear();
    // The last is large in each width that a word may be loaded in.
    for (uint32_t value : {trial.value, 0u, 1u, 2u, 0x4000407Fu}) try_value(value);
    for (uint32_t operand : std::vector(trial.operands)) {
        for (uint32_t value : {operand - 1, operand, operand + 1}) {
            if (value <= INT32_MAX) try_value(value);
        }
    }
}

enum Poll { NO_POLL, POLLS_FOR_EQUAL, POLLS_FOR_MORE, POLLS_OTHERWISE };

// What the trials have shown. `least` is the least value that ends the loop.
inline Poll kind_of_poll(uint32_t &least) {
    uint32_t leaving = 0, spinning_above = 0;
    for (auto [value, spins] : trial.spinning) {
        if (!spins && leaving++ == 0) least = value;
        if (spins && leaving) spinning_above++;
    }
    if (leaving == trial.spinning.size()) return NO_POLL;
    if (leaving == 0) return POLLS_OTHERWISE;
    auto spins = [](uint32_t it) { return trial.spinning.count(it) && trial.spinning[it]; };
    if (least > 0 && !spins(least - 1)) return POLLS_OTHERWISE;
    if (leaving == 1 && spins(least + 1)) return POLLS_FOR_EQUAL;
    return spinning_above ? POLLS_OTHERWISE : POLLS_FOR_MORE;
}

}  // namespace tsr
