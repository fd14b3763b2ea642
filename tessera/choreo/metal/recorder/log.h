// The log: a line for each event, as "NAME KERNEL PLACE NUMBER...", and a line for each new place.
// A place is a kernel's stack of calls, as addresses in its library.
#pragma once
#include <unistd.h>

#include <initializer_list>

#include "state.h"

namespace tsr {

inline FILE *log;

// `at` is in the innermost function. Like the others, it is the address after an instruction.
inline uint32_t place_of(uintptr_t at) {
    static std::map<uint64_t, uint32_t> places;
    const Calls &calls = current->calls;
    uint64_t key = mix(mix(calls.hashes[calls.depth], at - current->base), current->library);
    auto [found, is_new] = places.try_emplace(key, places.size());
    if (is_new) {
        fprintf(log, "place %u %u %lu", current->number, found->second, at - current->base);
        // The outermost return is to the recorder.
        for (uint32_t i = calls.depth; i-- > 1;) {
            fprintf(log, " %lu", calls.returns[i] - current->base);
        }
        fputc('\n', log);
    }
    return found->second;
}

inline void print(const char *name, uint32_t place, std::initializer_list<uint64_t> numbers) {
    fprintf(log, "%s %u %u", name, current->number, place);
    for (uint64_t number : numbers) fprintf(log, " %lu", number);
    fputc('\n', log);
}

inline void say(const char *name, uint32_t place, const char *text) {
    fprintf(log, "%s %u %u %s\n", name, current->number, place, text);
}

// Ends the recording. After a hang a kernel may go anywhere, so then it ends only that kernel.
[[noreturn]] inline void stop(const char *name, uintptr_t at, const char *why) {
    if (hung && current->started) {
        current->ended = true;
        setcontext(&scheduler);
    }
    say(name, place_of(at), why);
    fflush(log);
    _exit(0);
}

inline void count_event(uintptr_t at) {
    constexpr uint32_t AFTER_A_HANG = 2000;
    static uint64_t events;
    if (++events > most_events || (hung && ++current->events > AFTER_A_HANG)) {
        stop("too_long", at, "");
    }
}

// The one value of bytes that are all known and alike, or 256.
inline uint32_t common_value(const Memory &memory, const Access &it) {
    for (uint32_t at = it.address; at < it.end; at++) {
        if (memory.origins[at] != KNOWN || memory.bytes[at] != memory.bytes[it.address]) return 256;
    }
    return memory.bytes[it.address];
}

// Nothing orders a kernel's accesses between two events, so those of each place are joined.
inline void log_accesses() {
    static const char *const names[] = {"store", "load", "unpack", "pack"};
    std::vector<Access> &all = current->accesses;
    std::sort(all.begin(), all.end(), [](const Access &a, const Access &b) {
        return std::tie(a.touch, a.place, a.address) < std::tie(b.touch, b.place, b.address);
    });
    for (size_t i = 0; i < all.size();) {
        Access it = all[i];
        for (i++; i < all.size(); i++) {
            if (all[i].touch != it.touch || all[i].place != it.place) break;
            if (all[i].address > it.end) break;
            it.end = std::max(it.end, all[i].end);
        }
        uint32_t value = it.touch == STORE ? common_value(*current->core->memory, it) : 256;
        count_event(current->last_block);
        print(names[it.touch], it.place, {it.address, it.end - it.address, value});
    }
    all.clear();
}

inline void note_access(Touch touch, uint32_t place, uint32_t address, uint32_t count) {
    constexpr size_t MOST_KEPT = 1 << 20;
    std::vector<Access> &all = current->accesses;
    if (!all.empty()) {
        Access &last = all.back();
        bool adjoins = last.address <= address && address <= last.end;
        if (last.touch == touch && last.place == place && adjoins) {
            last.end = std::max(last.end, address + count);
            return;
        }
        bool turns = last.touch != touch && std::max(last.touch, touch) >= UNPACK;
        if (turns || all.size() == MOST_KEPT) log_accesses();
    }
    all.push_back({touch, place, address, address + count});
}

inline void log_event(const char *name, uintptr_t at, std::initializer_list<uint64_t> numbers) {
    log_accesses();
    count_event(at);
    print(name, place_of(at), numbers);
}

// Logs a remark once for each place.
inline void remark(const char *name, uintptr_t at, const char *text) {
    static std::map<std::pair<const char *, uint32_t>, bool> made;
    uint32_t place = place_of(at);
    if (made.try_emplace({text, place}).second) say(name, place, text);
}

}  // namespace tsr
