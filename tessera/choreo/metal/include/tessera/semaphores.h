// The free functions on semaphores. Any word of local memory may serve as one.
#pragma once

template <ProgrammableCoreType = ProgrammableCoreType::TENSIX> uint32_t get_semaphore(uint32_t id) {
    return tsr::SEMAPHORES + id * tsr::SEMAPHORE_BYTES;
}

inline void noc_semaphore_wait(const volatile uint32_t *word, uint32_t value) {
    tsr::tsr_semaphore_wait(reinterpret_cast<uintptr_t>(word), value, false);
}
inline void noc_semaphore_wait_min(const volatile uint32_t *word, uint32_t value) {
    tsr::tsr_semaphore_wait(reinterpret_cast<uintptr_t>(word), value, true);
}
inline void noc_semaphore_set(volatile uint32_t *word, uint32_t value) {
    tsr::tsr_semaphore_set(reinterpret_cast<uintptr_t>(word), value);
}

template <bool posted = false>
void noc_semaphore_inc(uint64_t target, uint32_t by, uint8_t noc = noc_index,
                       uint8_t channel = NOC_UNICAST_WRITE_VC) {
    tsr::tsr_semaphore_add(target, by, tsr::unicast(noc, channel, posted));
}
template <bool posted = false>
void noc_semaphore_inc_multicast(uint64_t target, uint32_t by, uint32_t count,
                                 uint8_t noc = noc_index,
                                 uint8_t channel = NOC_MULTICAST_WRITE_VC) {
    if (posted) tsr::tsr_unmodelled("a posted multicast, which is taken to be acknowledged");
    tsr::tsr_semaphore_add(target, by, tsr::multicast(noc, count, false, channel));
}

inline void noc_semaphore_set_remote(uint32_t source, uint64_t target, uint8_t noc = noc_index) {
    tsr::tsr_semaphore_send(source, target, tsr::unicast(noc, NOC_UNICAST_WRITE_VC));
}
inline void noc_semaphore_set_multicast(uint32_t source, uint64_t target, uint32_t count,
                                        bool = false, uint8_t noc = noc_index,
                                        uint8_t channel = NOC_MULTICAST_WRITE_VC) {
    tsr::tsr_semaphore_send(source, target, tsr::multicast(noc, count, false, channel));
}
inline void noc_semaphore_set_multicast_loopback_src(uint32_t source, uint64_t target,
                                                     uint32_t count, bool = false,
                                                     uint8_t noc = noc_index) {
    tsr::tsr_semaphore_send(source, target, tsr::multicast(noc, count, true));
}

enum class InlineWriteDst : uint8_t { DEFAULT, L1, REG };

template <InlineWriteDst = InlineWriteDst::DEFAULT, bool posted = false, bool = true>
void noc_inline_dw_write(uint64_t target, uint32_t value, uint8_t lanes = 0xF,
                         uint8_t noc = noc_index, uint8_t channel = NOC_UNICAST_WRITE_VC,
                         uint32_t = 0) {
    if (posted) tsr::tsr_unmodelled("a posted inline write, which is taken to be acknowledged");
    if (lanes != 0xF) tsr::tsr_unmodelled("an inline write of part of a word, taken as all of it");
    tsr::tsr_semaphore_write(target, value, tsr::unicast(noc, channel));
}

namespace tsr {
struct InlineCommand {
    uint64_t target;
    uint32_t value;
    uint8_t lanes, channel;
};
inline InlineCommand inline_writes[NUM_NOCS];
}  // namespace tsr

template <bool = false, bool = false>
void noc_inline_dw_write_set_state(uint64_t target, uint32_t value = 0, uint8_t lanes = 0xF,
                                   uint8_t = 0, uint8_t noc = noc_index,
                                   uint8_t channel = NOC_UNICAST_WRITE_VC) {
    tsr::inline_writes[noc] = {target, value, lanes, channel};
}
template <bool new_address = false, bool counted = true, bool posted = false, bool new_core = false,
          bool new_value = false, InlineWriteDst = InlineWriteDst::DEFAULT>
void noc_inline_dw_write_with_state(uint32_t value, uint32_t address = 0, uint8_t = 0,
                                    uint8_t noc = noc_index) {
    tsr::InlineCommand &it = tsr::inline_writes[noc];
    tsr::expect_counted(counted);
    if (new_address) it.target = it.target >> 32 << 32 | address;
    if (new_core) it.target = get_noc_addr_helper(address, it.target);
    if (new_value) it.value = value;
    noc_inline_dw_write<InlineWriteDst::DEFAULT, posted>(it.target, it.value, it.lanes, noc,
                                                         it.channel);
}
