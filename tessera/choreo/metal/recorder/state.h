// The state of a recording: every memory, and a coroutine for each kernel on each core.
#pragma once
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include <algorithm>
#include <map>
#include <tuple>
#include <vector>

#include "tessera/recorder.h"

namespace tsr {

// Where a byte's value came from. What a kernel stores is as doubtful as anything it has loaded.
enum Origin : uint8_t { UNKNOWN, OPAQUE, GIVEN, KNOWN };

struct Memory {
    uint8_t *bytes = nullptr, *origins = nullptr;
    uint32_t size = 0;
    bool holds(uint32_t address, uint32_t count) const { return uint64_t{address} + count <= size; }
};

struct Ring {
    RingLayout layout{};
    int64_t pushed = 0, popped = 0;
};

constexpr uint32_t MAX_RINGS = 64, MAX_DEPTH = 256, STACK_BYTES = 1 << 19;

struct Core {
    uint32_t x, y;
    Memory *memory;
    Ring rings[MAX_RINGS + 1] = {};  // the last stands for any index that is too great
    std::map<uint32_t, RemoteLayout> remote = {};
};

enum Touch { STORE, LOAD, UNPACK, PACK };
struct Access {
    Touch touch;
    uint32_t place, address, end;
};

// A kernel waits until `value` is from `least` to `most`.
struct Condition {
    const int64_t *count = nullptr;
    const uint32_t *word = nullptr;
    int64_t least = 0, most = INT64_MAX;
    bool holds() const {
        int64_t value = word ? *word : count ? *count : least;
        return least <= value && value <= most;
    }
};

enum Thread { BOTH, UNPACKER, PACKER };
constexpr uint32_t COMPUTE = 2;  // as a processor

struct Calls {
    uint32_t depth = 0;
    uintptr_t returns[MAX_DEPTH];
    uint64_t hashes[MAX_DEPTH + 1] = {};  // of the returns below each depth
};

struct Kernel {
    uint32_t number, library, processor;
    Core *core;
    uintptr_t base = 0, last_block = 0;
    void (*entry)() = nullptr;
    ucontext_t context;
    char *stack;
    Calls calls;
    Condition awaited;
    Thread blocked = BOTH;  // which of a compute kernel's threads that holds up
    Condition passed;  // the last that one thread has gone past, while the other was blocked there
    Thread behind = BOTH;
    uint32_t lead = 0;  // how many in a row
    std::vector<Access> accesses;  // since its last event
    Origin loaded = KNOWN;
    const char *registers = "";  // what it last did with them
    uint64_t events = 0;  // since a hang
    std::map<uintptr_t, uint64_t> compared;  // a hash of each comparison's operands, by its address
    bool started = false, ended = false;
};

inline Memory memories[64][64];  // by y and x
inline std::vector<Kernel> kernels;
inline std::vector<uint32_t> semaphores;  // the addresses of the words that serve as one, in order
inline std::map<uint32_t, uint32_t> page_sizes;  // by a tensor's address
inline Kernel *current;
inline ucontext_t scheduler;
inline uint32_t filling;  // which values unknown bytes have
inline uint32_t most_events;
inline bool hung;  // every kernel was blocked, so from then on none is

inline uint64_t mix(uint64_t hash, uint64_t value) {
    hash = (hash ^ value) * 0x9E3779B97F4A7C15;
    return hash ^ hash >> 29;
}

inline bool is_semaphore(uintptr_t address) {
    return std::binary_search(semaphores.begin(), semaphores.end(), address);
}

// A recording is made with several fillings, to see whether the kernels depend on them.
inline void fill_unknown(Memory &memory, uint32_t address, uint32_t count, Origin origin) {
    for (uint32_t at = address; at < address + count; at++) {
        uint8_t random = mix(mix(filling, at), &memory - memories[0]);
        const uint8_t values[] = {0, random, uint8_t(at % 4 ? 0 : 1 + random % 3), 0xFF};
        memory.bytes[at] = values[filling % 4];
    }
    memset(memory.origins + address, origin, count);
}

}  // namespace tsr
