// Kernels hold local addresses as 32-bit numbers, which are the same on every core. So one window
// is mapped at those addresses, and each load and store is passed through it to the core's memory.
#pragma once
#include "log.h"

namespace tsr {

// The compiler calls a hook before a store, so its value can only be taken at the next call.
struct Store {
    uint32_t address = 0, count = 0;
    uintptr_t at = 0;
    uint32_t place = 0;
    bool logged = true;
};
inline Store last_store;

inline uint8_t *window(uint32_t address) { return reinterpret_cast<uint8_t *>(uintptr_t{address}); }

inline uint32_t &word_at(Memory &memory, uint32_t address) {
    return *reinterpret_cast<uint32_t *>(memory.bytes + address);
}

inline bool is_local(const void *pointer, size_t count) {
    uintptr_t address = reinterpret_cast<uintptr_t>(pointer);
    return MEMORY_START <= address && address < MEMORY_END && count <= MEMORY_END - address;
}

inline bool is_argument(uint32_t at) { return ARGUMENTS <= at && at < ARGUMENTS_END; }

inline void show(uint32_t address, uint32_t count) {
    memcpy(window(address), current->core->memory->bytes + address, count);
}

// A copy of a struct calls the hook of its store, then that of its load, and only then copies. So
// a load's hook takes the last store's value, and leaves it to be taken again.
inline void take_store() {
    Store &it = last_store;
    Memory &memory = *current->core->memory;
    if (it.count == 0) return;
    memcpy(memory.bytes + it.address, window(it.address), it.count);
    memset(memory.origins + it.address, current->loaded, it.count);
    if (it.logged || is_argument(it.address)) return;
    it.logged = true;
    if (it.count <= SEMAPHORE_BYTES && is_semaphore(it.address)) {
        log_accesses();
        count_event(it.at);
        print("sem_set", it.place, {it.address, word_at(memory, it.address)});
    } else {
        note_access(STORE, it.place, it.address, it.count);
    }
}

inline void end_store() {
    take_store();
    last_store = {};
}

inline void begin_store(uint32_t address, uint32_t count, uintptr_t at) {
    end_store();
    show(address, count);
    last_store = {address, count, at, place_of(at), false};
}

inline void load_data(uint32_t address, uint32_t count, uintptr_t at) {
    const uint8_t *origins = current->core->memory->origins + address;
    Origin origin = Origin(*std::min_element(origins, origins + count));
    show(address, count);
    if (is_argument(address)) {
        if (origin == UNKNOWN) stop("no_argument", at, "");
        return;
    }
    current->loaded = std::min(current->loaded, origin);
    if (origin != KNOWN) remark("data", at, origin == GIVEN ? "given" : "unknown");
    if (address < ZEROS || address + count > ZEROS + ZERO_BYTES) {
        note_access(LOAD, place_of(at), address, count);
    }
}

}  // namespace tsr
