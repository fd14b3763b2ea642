// Reads the file "setup", which _setup.py writes, and maps the memories that it describes.
#pragma once
#include <sys/mman.h>

#include "bounds.h"

namespace tsr {

[[noreturn]] inline void fail(const char *why) {
    fprintf(log, "failure 0 0 %s\n", why);
    fflush(log);
    _exit(0);
}

inline uint8_t *map(uintptr_t address, size_t count) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address ? MAP_FIXED : 0);
    void *at = mmap(reinterpret_cast<void *>(address), count, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (at == MAP_FAILED) fail("its memories cannot be mapped within the memory limit");
    return static_cast<uint8_t *>(at);
}

class Setup {
public:
    void read() {
        filling = word();
        most_events = word();
        uint32_t milliseconds = word();
        set_limits(milliseconds, word());
        map(MEMORY_START, MEMORY_END - MEMORY_START);
        each([&] { read_memory(); });
        each([&] { read_span(); });
        each([&] { semaphores.push_back(word()); });
        each([&] {
            uint32_t address = word();
            page_sizes[address] = word();
        });
        each([&] { read_ring(); });
        each([&] { read_remote(); });
        kernels.resize(word());
        for (Kernel &kernel : kernels) read_kernel(kernel);
    }

    // The rest of the file lists the spans that are wanted back, with their origins.
    void write_results() {
        FILE *results = fopen("results", "wb");
        each([&] {
            Memory &memory = *core().memory;
            uint32_t address = word(), count = word();
            fwrite(memory.bytes + address, 1, count, results);
            fwrite(memory.origins + address, 1, count, results);
        });
        fclose(results);
    }

private:
    void take(void *target, size_t count) {
        if (fread(target, 1, count, file_) != count) fail("its setup is cut short");
    }
    uint32_t word() {
        uint32_t value;
        take(&value, sizeof value);
        return value;
    }
    template <class Read> void each(Read read) {
        for (uint32_t count = word(); count > 0; count--) read();
    }
    Core &core() {
        uint32_t x = word(), y = word();
        return cores_.try_emplace({x, y}, Core{x, y, &memories[y][x]}).first->second;
    }

    void read_memory() {
        Memory &memory = *core().memory;
        memory.size = word();
        memory.bytes = map(0, 2 * size_t{memory.size});
        memory.origins = memory.bytes + memory.size;
    }
    void read_span() {
        Memory &memory = *core().memory;
        uint32_t address = word(), count = word(), origin = word();
        if (origin == UNKNOWN) return fill_unknown(memory, address, filling ? count : 0, UNKNOWN);
        take(memory.bytes + address, count);
        memset(memory.origins + address, origin, count);
    }
    void read_ring() {
        Core &it = core();
        Ring &ring = it.rings[word()];
        take(&ring.layout, sizeof ring.layout);
    }
    void read_remote() {
        Core &it = core();
        RemoteLayout &layout = it.remote[word()];
        take(&layout, sizeof layout);
    }
    // Stacks are low too, so that a pointer into one survives a cast to 32 bits. The gap between
    // two of them catches an overflow.
    void read_kernel(Kernel &kernel) {
        constexpr uintptr_t STACKS = 0x20000000;
        kernel.number = &kernel - kernels.data();
        kernel.core = &core();
        kernel.processor = word();
        kernel.library = word();
        uintptr_t address = STACKS + 2 * uintptr_t{STACK_BYTES} * kernel.number;
        kernel.stack = reinterpret_cast<char *>(map(address, STACK_BYTES));
    }

    FILE *file_ = fopen("setup", "rb");
    std::map<std::pair<uint32_t, uint32_t>, Core> cores_;
};

}  // namespace tsr
