// Global circular buffers: one sender writes a ring on each of its receivers.
// After the ring lie its counts, in units of 16 bytes: what a receiver has been sent, and then what
// each receiver has acknowledged to the sender.
#pragma once

namespace tsr {
class RemoteRing {
public:
    // Each end skips the bytes that are too few for a page at the ring's end, and counts them.
    uint32_t page_bytes = 0, at = 0, count = 0;

    static RemoteRing &of(uint32_t index) {
        static RemoteRing rings[NUM_CIRCULAR_BUFFERS];
        RemoteRing &ring = rings[index % NUM_CIRCULAR_BUFFERS];
        ring.layout_ = tsr_remote_layout(index);
        if (ring.page_bytes == 0) ring.page_bytes = std::max(ring.layout_->page_bytes, 1u);
        if (!ring.is_declared()) {
            tsr_unmodelled("a global circular buffer that the launch lacks, whose writes are taken "
                           "to go to one receiver that always has room");
        }
        return ring;
    }
    bool is_declared() const { return layout_->bytes != 0; }
    uint32_t receivers() const { return is_declared() ? layout_->receiver_count : 1; }
    uint32_t limit() const { return layout_->bytes - layout_->bytes % page_bytes; }
    uint32_t start() const { return layout_->address; }
    uint64_t on(uint32_t member, uint32_t address) const {
        if (!is_declared()) return noc_address(NOWHERE, NOWHERE, 0);
        return noc_address(layout_->x[member], layout_->y[member], address);
    }

    // The units that the next pages take.
    uint32_t cost(uint32_t pages) const {
        uint32_t bytes = pages * page_bytes;
        return (bytes + (at + bytes >= limit() ? layout_->bytes - limit() : 0)) / L1_ALIGNMENT;
    }
    uint32_t pass(uint32_t pages) {
        uint32_t units = cost(pages);
        at = is_declared() ? (at + pages * page_bytes) % limit() : 0;
        count += units;
        return units;
    }
    uint32_t resize(uint32_t bytes) {
        page_bytes = bytes;
        uint32_t next = align(at, bytes), skipped = (next >= limit() ? layout_->bytes : next) - at;
        at = next >= limit() ? 0 : next;
        return skipped / L1_ALIGNMENT;
    }

    void await_receivers(int64_t units) const {
        for (uint32_t i = 1; is_declared() && units > 0 && i <= receivers(); i++) {
            tsr_semaphore_wait(counter(i), units, true);
        }
    }
    void await_room(uint32_t units) const {
        await_receivers(int64_t{count} + units - layout_->bytes / L1_ALIGNMENT);
    }
    void await_sender(uint32_t units) const {
        if (is_declared()) tsr_semaphore_wait(counter(0), count + units, true);
    }
    void tell_receiver(uint32_t member, uint32_t units, uint8_t noc, bool posted) const {
        Route route = unicast(noc, NOC_UNICAST_WRITE_VC, posted);
        if (is_declared()) tsr_semaphore_add(on(member, counter(0)), units, route);
    }
    void tell_sender(uint32_t units, uint8_t noc, bool posted) const {
        for (uint32_t i = 1; is_declared() && i <= receivers(); i++) {
            if (!is_local(on(i, 0))) continue;
            tsr_semaphore_add(on(0, counter(i)), units, unicast(noc, NOC_UNICAST_WRITE_VC, posted));
        }
    }

private:
    uint32_t counter(uint32_t i) const { return start() + layout_->bytes + i * L1_ALIGNMENT; }
    const RemoteLayout *layout_ = nullptr;
};
}  // namespace tsr

namespace experimental {
template <bool tells = false>
void resize_remote_sender_cb_interface(uint32_t index, uint32_t page_bytes, uint8_t noc,
                                       uint8_t = 0, bool posted = true, uint8_t = 0) {
    tsr::RemoteRing &ring = tsr::RemoteRing::of(index);
    uint32_t units = ring.resize(page_bytes);
    if (!tells || units == 0) return;
    ring.count += units;
    for (uint32_t i = 1; i <= ring.receivers(); i++) ring.tell_receiver(i, units, noc, posted);
}
template <bool tells = false>
void resize_remote_receiver_cb_interface(uint32_t index, uint32_t page_bytes, uint8_t noc,
                                         uint8_t = 0, bool posted = true, uint8_t = 0) {
    tsr::RemoteRing &ring = tsr::RemoteRing::of(index);
    uint32_t units = ring.resize(page_bytes);
    if (!tells || units == 0) return;
    ring.await_sender(units);
    ring.count += units;
    ring.tell_sender(units, noc, posted);
}

inline void remote_cb_reserve_back(uint32_t index, uint32_t pages) {
    tsr::RemoteRing &ring = tsr::RemoteRing::of(index);
    ring.await_room(ring.cost(pages));
}
inline void remote_cb_sender_barrier(uint32_t index) {
    tsr::RemoteRing &ring = tsr::RemoteRing::of(index);
    ring.await_receivers(ring.count);
}
// The source has `rows` rows, and each row has `pieces` pieces for each receiver in turn.
template <bool posted = true>
void remote_cb_push_back_and_write_pages(uint32_t index, uint32_t source, uint32_t pages,
                                         uint32_t rows, uint32_t pieces, uint32_t piece_bytes,
                                         uint8_t noc = noc_index) {
    tsr::RemoteRing &ring = tsr::RemoteRing::of(index);
    uint32_t first = ring.at, units = ring.pass(pages), limit = std::max(ring.limit(), 1u);
    for (uint32_t i = 0; i < ring.receivers(); i++) {
        for (uint32_t n = 0; n < rows * pieces; n++) {
            uint32_t piece = (n / pieces * ring.receivers() + i) * pieces + n % pieces;
            uint64_t target = ring.on(i + 1, ring.start() + (first + n * piece_bytes) % limit);
            uint32_t from = source + piece * piece_bytes;
            noc_async_write<0, true, posted>(from, target, piece_bytes, noc);
        }
        ring.tell_receiver(i + 1, units, noc, posted);
    }
}

inline void remote_cb_wait_front(uint32_t index, uint32_t pages) {
    tsr::RemoteRing &ring = tsr::RemoteRing::of(index);
    ring.await_sender(ring.cost(pages));
}
inline void remote_cb_pop_front(uint32_t index, uint32_t pages, uint8_t noc = noc_index) {
    tsr::RemoteRing &ring = tsr::RemoteRing::of(index);
    ring.tell_sender(ring.pass(pages), noc, false);
}

// This keeps the pointers for the next launch.
inline void update_remote_cb_config_in_l1(uint32_t) {}
}  // namespace experimental
