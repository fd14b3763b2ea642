// The free functions that start transfers and wait for them.
#pragma once

enum : uint8_t { write_cmd_buf, read_cmd_buf, write_reg_cmd_buf, write_at_cmd_buf };

namespace tsr {
constexpr uint32_t ANY_SIZE = NOC_MAX_BURST_SIZE + 1;

constexpr Route unicast(uint8_t noc, uint32_t channel, bool posted = false) {
    return {noc, channel, posted};
}
constexpr Route multicast(uint8_t noc, uint32_t destinations, bool loopback,
                          uint32_t channel = NOC_MULTICAST_WRITE_VC) {
    return {noc, channel, false, true, loopback, destinations};
}

// What a command buffer keeps from one transfer to the next: the far core, and perhaps a size.
struct Command {
    uint64_t core = 0;
    uint32_t bytes = 0, channel = NOC_UNICAST_WRITE_VC;
    void aim(uint64_t address) { core = address >> 32 << 32; }
};
inline Command reads[NUM_NOCS], writes[NUM_NOCS];

inline void expect_counted(bool counted) {
    if (!counted) tsr_unmodelled("a transfer that barriers do not count, which is taken to count");
}
inline void barrier_of_one_id(const char *name, uint8_t noc) {
    tsr_unmodelled("a barrier for one transaction id, which is taken to cover all");
    tsr_barrier(name, noc);
}
}  // namespace tsr

template <uint32_t = tsr::ANY_SIZE, bool = true>
void noc_async_read(uint64_t source, uint32_t target, uint32_t bytes, uint8_t noc = noc_index,
                    uint32_t = 0) {
    tsr::reads[noc].aim(source);
    tsr::reads[noc].bytes = bytes;
    tsr::tsr_read(source, target, bytes, {noc});
}
template <bool = true>
void noc_async_read_one_packet(uint64_t source, uint32_t target, uint32_t bytes,
                               uint8_t noc = noc_index, uint32_t = 0) {
    noc_async_read(source, target, bytes, noc);
}

template <uint32_t = tsr::ANY_SIZE, bool = true, bool posted = false>
void noc_async_write(uint32_t source, uint64_t target, uint32_t bytes, uint8_t noc = noc_index,
                     uint32_t channel = NOC_UNICAST_WRITE_VC) {
    tsr::writes[noc] = {0, bytes, channel};
    tsr::writes[noc].aim(target);
    tsr::tsr_write(source, target, bytes, tsr::unicast(noc, channel, posted));
}
template <bool = true, bool posted = false>
void noc_async_write_one_packet(uint32_t source, uint64_t target, uint32_t bytes,
                                uint8_t noc = noc_index, uint32_t channel = NOC_UNICAST_WRITE_VC) {
    noc_async_write<0, true, posted>(source, target, bytes, noc, channel);
}

template <uint32_t = tsr::ANY_SIZE>
void noc_async_write_multicast(uint32_t source, uint64_t target, uint32_t bytes, uint32_t count,
                               bool = false, uint8_t noc = noc_index,
                               uint8_t channel = NOC_MULTICAST_WRITE_VC) {
    tsr::tsr_write(source, target, bytes, tsr::multicast(noc, count, false, channel));
}
template <bool = true>
void noc_async_write_multicast_one_packet(uint32_t source, uint64_t target, uint32_t bytes,
                                          uint32_t count, bool = false, uint8_t noc = noc_index) {
    noc_async_write_multicast(source, target, bytes, count, false, noc);
}
inline void noc_async_write_multicast_loopback_src(uint32_t source, uint64_t target, uint32_t bytes,
                                                   uint32_t count, bool = false,
                                                   uint8_t noc = noc_index) {
    tsr::tsr_write(source, target, bytes, tsr::multicast(noc, count, true));
}

// Pages and shards.

template <class Generator, bool = true>
void noc_async_read_page(uint32_t page, const Generator &pages, uint32_t target,
                         uint32_t offset = 0, uint8_t noc = noc_index) {
    noc_async_read(pages.get_noc_addr(page, offset, noc), target, tsr::page_bytes_of(pages), noc);
}
template <class Generator>
void noc_async_read_tile(uint32_t page, const Generator &pages, uint32_t target,
                         uint32_t offset = 0, uint8_t noc = noc_index) {
    noc_async_read_page(page, pages, target, offset, noc);
}
template <class Generator, bool = true, bool posted = false>
void noc_async_write_page(uint32_t page, const Generator &pages, uint32_t source,
                          uint32_t bytes = 0, uint32_t offset = 0, uint8_t noc = noc_index) {
    noc_async_write<0, true, posted>(source, pages.get_noc_addr(page, offset, noc),
                                     bytes ? bytes : tsr::page_bytes_of(pages), noc);
}
template <class Generator>
void noc_async_write_tile(uint32_t page, const Generator &pages, uint32_t source,
                          uint8_t noc = noc_index) {
    noc_async_write_page(page, pages, source, 0, 0, noc);
}
inline void noc_async_read_shard(uint32_t shard, const tsr::Accessor &tensor, uint32_t target,
                                 uint8_t noc = noc_index) {
    uint32_t bytes = tensor.page_size * tensor.dspec().shard_volume();
    noc_async_read(tensor.get_shard_noc_addr(shard), target, bytes, noc);
}
inline void noc_async_write_shard(uint32_t shard, const tsr::Accessor &tensor, uint32_t source,
                                  uint8_t noc = noc_index) {
    uint32_t bytes = tensor.page_size * tensor.dspec().shard_volume();
    noc_async_write(source, tensor.get_shard_noc_addr(shard), bytes, noc);
}

// Stateful transfers, which give only what differs from the last command.

inline void noc_async_read_set_state(uint64_t source, uint8_t noc = noc_index) {
    tsr::reads[noc].aim(source);
}
template <bool counted = true, bool = false>
void noc_async_read_with_state(uint32_t source, uint32_t target, uint32_t bytes,
                               uint8_t noc = noc_index) {
    tsr::expect_counted(counted);
    noc_async_read(tsr::reads[noc].core | source, target, bytes, noc);
}
template <bool = false>
void noc_async_read_one_packet_set_state(uint64_t source, uint32_t bytes, uint32_t = 0,
                                         uint8_t noc = noc_index) {
    tsr::reads[noc].aim(source);
    tsr::reads[noc].bytes = bytes;
}
template <bool counted = true, bool = false>
void noc_async_read_one_packet_with_state(uint32_t source, uint32_t target, uint32_t = 0,
                                          uint8_t noc = noc_index) {
    noc_async_read_with_state<counted>(source, target, tsr::reads[noc].bytes, noc);
}
inline void noc_async_read_inc_num_issued(uint32_t, uint8_t = noc_index) {}

template <bool = false>
void noc_async_write_one_packet_set_state(uint64_t target, uint32_t bytes, uint8_t noc = noc_index,
                                          uint8_t channel = NOC_UNICAST_WRITE_VC) {
    tsr::writes[noc] = {0, bytes, channel};
    tsr::writes[noc].aim(target);
}
template <bool = false>
void noc_async_write_set_state(uint64_t target, uint8_t noc = noc_index,
                               uint8_t channel = NOC_UNICAST_WRITE_VC) {
    noc_async_write_one_packet_set_state(target, 0, noc, channel);
}
template <bool posted = false, bool counted = true, bool = false>
void noc_async_write_with_state(uint32_t source, uint32_t target, uint32_t bytes,
                                uint8_t noc = noc_index) {
    tsr::expect_counted(counted);
    const tsr::Command last = tsr::writes[noc];
    noc_async_write<0, true, posted>(source, last.core | target, bytes, noc, last.channel);
}
template <bool posted = false>
void noc_async_write_one_packet_with_state(uint32_t source, uint32_t target,
                                           uint8_t noc = noc_index) {
    noc_async_write_with_state<posted>(source, target, tsr::writes[noc].bytes, noc);
}

// Barriers.

inline void noc_async_read_barrier(uint8_t noc = noc_index) {
    tsr::tsr_barrier("read_barrier", noc);
}
inline void noc_async_write_barrier(uint8_t noc = noc_index) {
    tsr::tsr_barrier("write_barrier", noc);
}
inline void noc_async_atomic_barrier(uint8_t noc = noc_index) {
    tsr::tsr_barrier("atomic_barrier", noc);
}
inline void noc_async_writes_flushed(uint8_t noc = noc_index) { tsr::tsr_barrier("flush", noc); }
inline void noc_async_posted_writes_flushed(uint8_t noc = noc_index) {
    tsr::tsr_barrier("posted_flush", noc);
}
inline void noc_async_full_barrier(uint8_t noc = noc_index) {
    noc_async_read_barrier(noc);
    noc_async_write_barrier(noc);
    noc_async_atomic_barrier(noc);
    noc_async_posted_writes_flushed(noc);
}
inline void ncrisc_noc_counters_init() {}
inline void dynamic_noc_local_state_init() {}
inline void noc_local_state_init(uint8_t) {}

// Transaction ids. A transfer that has one is like any other.

inline void noc_async_read_set_trid(uint32_t = 0, uint8_t = noc_index) {}
inline void noc_async_write_set_trid(uint32_t = 0, uint8_t = noc_index) {}
inline void reset_noc_trid_barrier_counter(uint32_t = 0, uint32_t = noc_index) {}
template <bool uncounted = false, bool = false>
void noc_async_read_one_packet_with_state_with_trid(uint32_t base, uint32_t source, uint32_t target,
                                                    uint32_t = 0, uint8_t noc = noc_index) {
    noc_async_read_one_packet_with_state<!uncounted>(base + source, target, 0, noc);
}
template <bool counted = true, bool posted = false>
void noc_async_write_one_packet_with_trid(uint32_t source, uint64_t target, uint32_t bytes,
                                          uint32_t, uint8_t = 0, uint8_t noc = noc_index,
                                          uint8_t channel = NOC_UNICAST_WRITE_VC) {
    tsr::expect_counted(counted);
    noc_async_write<0, true, posted>(source, target, bytes, noc, channel);
}
template <bool = false>
void noc_async_write_one_packet_with_trid_set_state(uint64_t target, uint8_t = 0,
                                                    uint8_t noc = noc_index,
                                                    uint8_t channel = NOC_UNICAST_WRITE_VC) {
    noc_async_write_set_state(target, noc, channel);
}
template <bool counted = true, bool posted = false>
void noc_async_write_one_packet_with_trid_with_state(uint32_t source, uint32_t target,
                                                     uint32_t bytes, uint32_t, uint8_t = 0,
                                                     uint8_t noc = noc_index) {
    noc_async_write_with_state<posted, counted>(source, target, bytes, noc);
}
inline void noc_async_read_barrier_with_trid(uint32_t, uint8_t noc = noc_index) {
    tsr::barrier_of_one_id("read_barrier", noc);
}
inline void noc_async_write_barrier_with_trid(uint32_t, uint8_t noc = noc_index) {
    tsr::barrier_of_one_id("write_barrier", noc);
}
inline void noc_async_write_flushed_with_trid(uint32_t, uint8_t noc = noc_index) {
    tsr::barrier_of_one_id("flush", noc);
}
inline bool ncrisc_noc_read_with_transaction_id_flushed(uint8_t noc, uint32_t) {
    tsr::barrier_of_one_id("read_barrier", noc);
    return true;
}

// A kernel that has changed the channel of its reads sets it back by this register. Reads keep no
// order on any channel.
constexpr uint32_t NOC_CTRL = 0x1C, NCRISC_RD_CMD_BUF = read_cmd_buf;
constexpr uint32_t NOC_CMD_CPY = 0, NOC_CMD_RD = 0, NOC_CMD_RESP_MARKED = 0, NOC_CMD_VC_STATIC = 0;
constexpr uint32_t NOC_CMD_STATIC_VC(uint32_t) { return 0; }
inline void NOC_CMD_BUF_WRITE_REG(uint32_t, uint32_t buffer, uint32_t address, uint32_t) {
    if (buffer != read_cmd_buf || address != NOC_CTRL) tsr::tsr_unmodelled("a register of the NoC");
}
