// What the stand-ins ask of the recorder, which is linked apart from any kernel.
#pragma once
#include <stdint.h>

namespace tsr {

// The parts of local memory that firmware owns. They lie above the lowest address that Linux maps.
constexpr uint32_t MEMORY_START = 0x10000, MEMORY_END = 0x180000;
constexpr uint32_t SEMAPHORES = 0x10000, SEMAPHORE_BYTES = 16;
constexpr uint32_t ZEROS = 0x10400, ZERO_BYTES = 512;
// Each processor has two lists of arguments: its core's, and those common to all cores.
constexpr uint32_t ARGUMENTS = 0x11000, ARGUMENT_BYTES = 0x1000, ARGUMENTS_END = 0x17000;

// The banks of interleaved tensors are a row of the NoC. NOWHERE takes what leaves the model.
constexpr uint32_t BANK_ROW = 62, NOWHERE = 63;

// A place on the NoC. Only a multicast's has a `first` corner.
constexpr uint64_t noc_address(uint32_t x, uint32_t y, uint32_t address) {
    return uint64_t{y} << 42 | uint64_t{x} << 36 | address;
}
constexpr uint64_t first_corner(uint32_t x, uint32_t y) { return noc_address(x, y, 0) << 12; }

struct Route {
    uint32_t noc = 0, channel = 0;
    bool posted = false, multicast = false, loopback = false;
    uint32_t destinations = 0;
};

struct RingLayout {
    uint32_t address, pages, page_bytes;  // all zero for a ring that the core lacks
};

constexpr uint32_t MAX_RECEIVERS = 14;
struct RemoteLayout {
    uint32_t address, bytes, page_bytes, receiver_count;  // all zero for one that the launch lacks
    uint32_t x[1 + MAX_RECEIVERS], y[1 + MAX_RECEIVERS];  // the sender, then each receiver
};

// A `name` is that of an event in the log.
extern "C" {
uint32_t tsr_core_x();
uint32_t tsr_core_y();
uint32_t tsr_argument_address(bool common, uint32_t index);
uint32_t tsr_page_bytes(uint32_t tensor_address);
RingLayout tsr_ring_layout(uint32_t index);
const RemoteLayout *tsr_remote_layout(uint32_t index);

void tsr_reserve(uint32_t index, uint32_t pages);
void tsr_push(uint32_t index, uint32_t pages);
void tsr_wait(uint32_t index, uint32_t pages);
void tsr_pop(uint32_t index, uint32_t pages);
bool tsr_ring_is_ready(bool back, uint32_t index, uint32_t pages);

void tsr_read(uint64_t source, uint32_t target, uint32_t bytes, Route route);
void tsr_write(uint32_t source, uint64_t target, uint32_t bytes, Route route);
void tsr_barrier(const char *name, uint32_t noc);

void tsr_semaphore_wait(uintptr_t address, uint32_t value, bool or_more);
void tsr_semaphore_set(uintptr_t address, uint32_t value);
void tsr_semaphore_add(uint64_t target, uint32_t value, Route route);
void tsr_semaphore_send(uint32_t source, uint64_t target, Route route);
void tsr_semaphore_write(uint64_t target, uint32_t value, Route route);

void tsr_unpack(uint32_t address, uint32_t bytes);
void tsr_pack(uint32_t address, uint32_t bytes);
void tsr_registers(const char *name);

// Keeps the verdict from being "proved". `what` completes "the kernel uses".
void tsr_unmodelled(const char *what);
}

}  // namespace tsr
