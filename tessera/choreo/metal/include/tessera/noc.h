// The class Noc, the ends that its transfers take, and the class Semaphore.
#pragma once

enum class NocOptions : uint32_t {
    DEFAULT = 0, TXN_ID = 1, POSTED = 2, CUSTOM_VC = 4, MCAST_INCL_SRC = 8, INLINE_L1 = 16,
    INLINE_REG = 32,
};
constexpr NocOptions operator|(NocOptions a, NocOptions b) {
    return NocOptions(uint32_t(a) | uint32_t(b));
}
constexpr bool has_flag(NocOptions all, NocOptions flag) { return uint32_t(all) & uint32_t(flag); }
struct NocOptVals {
    uint32_t vc = NOC_UNICAST_WRITE_VC, trid = 0;
};

// Says how an end and its arguments give an address. Kernels may add their own: see ends.h.
template <class End> struct noc_traits_t;

class Noc {
    template <class End> using From = typename noc_traits_t<End>::src_args_type;
    template <class End> using To = typename noc_traits_t<End>::dst_args_type;
    template <class End> using ToMany = typename noc_traits_t<End>::dst_args_mcast_type;
    static constexpr NocOptions DEFAULT = NocOptions::DEFAULT, TXN_ID = NocOptions::TXN_ID,
                                POSTED = NocOptions::POSTED, CUSTOM_VC = NocOptions::CUSTOM_VC,
                                MCAST_INCL_SRC = NocOptions::MCAST_INCL_SRC;

public:
    enum class AddressType { NOC, LOCAL_L1 };
    static constexpr uint32_t INVALID_TXN_ID = ~0u;

    Noc() = default;
    explicit Noc(uint8_t noc) : noc_(noc) {}
    uint8_t get_noc_id() const { return noc_; }
    bool is_local_bank(uint32_t x, uint32_t y) const { return tsr::is_local(x, y); }
    bool is_local_addr(uint64_t address) const { return tsr::is_local(address); }

    template <NocOptions = DEFAULT, uint32_t = 0, bool = true, class S, class T>
    void async_read(const S &source, const T &target, uint32_t bytes, const From<S> &from,
                    const To<T> &to, const NocOptVals & = {}) const {
        noc_async_read(start<FAR>(source, from), end<NEAR>(target, to), bytes, noc_);
    }
    template <NocOptions how = DEFAULT, uint32_t = 0, bool = true, class S, class T>
    void async_write(const S &source, const T &target, uint32_t bytes, const From<S> &from,
                     const To<T> &to, const NocOptVals &given = {}) const {
        noc_async_write<0, true, has_flag(how, POSTED)>(
            start<NEAR>(source, from), end<FAR>(target, to), bytes, noc_, channel(how, given));
    }
    template <NocOptions how = DEFAULT, uint32_t = 0, bool = true, class S, class T>
    void async_write_multicast(const S &source, const T &target, uint32_t bytes, uint32_t count,
                               const From<S> &from, const ToMany<T> &to, bool = false) const {
        uint64_t sites = noc_traits_t<T>::template dst_addr_mcast<FAR>(target, *this, to);
        tsr::Route route = tsr::multicast(noc_, count, has_flag(how, MCAST_INCL_SRC));
        tsr::tsr_write(start<NEAR>(source, from), sites, bytes, route);
    }
    template <NocOptions how = DEFAULT, class T>
    void inline_dw_write(const T &target, uint32_t value, const To<T> &to, uint8_t lanes = 0xF,
                         const NocOptVals &given = {}) const {
        noc_inline_dw_write<InlineWriteDst::DEFAULT, has_flag(how, POSTED)>(
            end<FAR>(target, to), value, lanes, noc_, channel(how, given));
    }

    // A transfer that fits one packet takes its size from the state, and any other gives its own.
    template <NocOptions = DEFAULT, uint32_t = 0, class S>
    void set_async_read_state(const S &source, uint32_t bytes, const From<S> &from,
                              const NocOptVals & = {}) const {
        noc_async_read_one_packet_set_state(start<FAR>(source, from), bytes, 0, noc_);
    }
    template <NocOptions = DEFAULT, uint32_t largest = tsr::ANY_SIZE, class S, class T>
    void async_read_with_state(const S &source, const T &target, uint32_t bytes,
                               const From<S> &from, const To<T> &to,
                               const NocOptVals & = {}) const {
        noc_async_read_with_state(start<FAR>(source, from), end<NEAR>(target, to),
                                  largest < tsr::ANY_SIZE ? tsr::reads[noc_].bytes : bytes, noc_);
    }
    template <NocOptions = DEFAULT, uint32_t = 0, class T>
    void set_async_write_state(const T &target, uint32_t bytes, const To<T> &to,
                               const NocOptVals &given = {}) const {
        noc_async_write_one_packet_set_state(end<FAR>(target, to), bytes, noc_, given.vc);
    }
    template <NocOptions how = DEFAULT, uint32_t largest = tsr::ANY_SIZE, class S, class T>
    void async_write_with_state(const S &source, const T &target, uint32_t bytes,
                                const From<S> &from, const To<T> &to,
                                const NocOptVals & = {}) const {
        noc_async_write_with_state<has_flag(how, POSTED)>(
            start<NEAR>(source, from), end<FAR>(target, to),
            largest < tsr::ANY_SIZE ? tsr::writes[noc_].bytes : bytes, noc_);
    }

    // Local memory is cleared by reads of firmware's zeros, and a tensor by writes of `zeros`.
    template <class T>
    void async_write_zeros(const T &target, uint32_t bytes, const To<T> &to = {}) const {
        for (uint32_t done = 0; done < bytes; done += MEM_ZEROS_SIZE) {
            noc_async_read(get_noc_addr(MEM_ZEROS_BASE), end<NEAR>(target, to) + done,
                           std::min<uint32_t>(bytes - done, MEM_ZEROS_SIZE), noc_);
        }
    }
    template <class T, class S>
    void async_write_zeros(const T &target, uint32_t bytes, const To<T> &to, const S &zeros) const {
        for (uint32_t done = 0; done < bytes; done += NOC_MAX_BURST_SIZE) {
            noc_async_write(start<NEAR>(zeros, {}), end<FAR>(target, to) + done,
                            std::min<uint32_t>(bytes - done, NOC_MAX_BURST_SIZE), noc_);
        }
    }
    void write_zeros_l1_barrier() const { noc_async_read_barrier(noc_); }
    void write_zeros_dram_barrier() const { noc_async_write_barrier(noc_); }

    template <NocOptions how = DEFAULT> void async_read_barrier(const NocOptVals & = {}) const {
        barrier(how, "read_barrier");
    }
    template <NocOptions how = DEFAULT> void async_write_barrier(const NocOptVals & = {}) const {
        barrier(how, "write_barrier");
    }
    template <NocOptions how = DEFAULT> void async_writes_flushed(const NocOptVals & = {}) const {
        barrier(how, has_flag(how, POSTED) ? "posted_flush" : "flush");
    }
    void async_atomic_barrier() const { noc_async_atomic_barrier(noc_); }
    void async_full_barrier() const { noc_async_full_barrier(noc_); }
    bool is_read_trid_flushed(uint32_t) const {
        barrier(TXN_ID, "read_barrier");
        return true;
    }

private:
    static constexpr AddressType FAR = AddressType::NOC, NEAR = AddressType::LOCAL_L1;

    template <AddressType where, class S> uint64_t start(const S &it, const From<S> &from) const {
        return noc_traits_t<S>::template src_addr<where>(it, *this, from);
    }
    template <AddressType where, class T> uint64_t end(const T &it, const To<T> &to) const {
        return noc_traits_t<T>::template dst_addr<where>(it, *this, to);
    }
    static uint32_t channel(NocOptions how, const NocOptVals &given) {
        return has_flag(how, CUSTOM_VC) ? given.vc : NOC_UNICAST_WRITE_VC;
    }
    void barrier(NocOptions how, const char *name) const {
        if (has_flag(how, TXN_ID)) {
            tsr::barrier_of_one_id(name, noc_);
        } else {
            tsr::tsr_barrier(name, noc_);
        }
    }

    uint8_t noc_ = noc_index;
};

template <ProgrammableCoreType = ProgrammableCoreType::TENSIX> class Semaphore {
public:
    explicit Semaphore(uint32_t id) : address_(get_semaphore(id)) {}
    explicit Semaphore(SemaphoreBindingToken token) : Semaphore(token.id) {}

    void wait(uint32_t value) const { noc_semaphore_wait(word(), value); }
    void wait_min(uint32_t value) const { noc_semaphore_wait_min(word(), value); }
    void set(uint32_t value) const { noc_semaphore_set(word(), value); }
    uint32_t value() const { return *word(); }
    // On a device these two are a load and a store, and so can lose another's update.
    void up(uint32_t by) const { set(value() + by); }
    void down(uint32_t by) const {
        wait_min(by);
        set(value() - by);
    }

    void up(const Noc &noc, uint32_t x, uint32_t y, uint32_t by,
            uint8_t channel = NOC_UNICAST_WRITE_VC) const {
        noc_semaphore_inc(get_noc_addr(x, y, address_), by, noc.get_noc_id(), channel);
    }
    void inc_multicast(const Noc &noc, uint32_t x0, uint32_t y0, uint32_t x1, uint32_t y1,
                       uint32_t by, uint32_t count) const {
        uint64_t target = get_noc_multicast_addr(x0, y0, x1, y1, address_);
        noc_semaphore_inc_multicast(target, by, count, noc.get_noc_id());
    }
    void relay_unicast(const Noc &noc, const Semaphore &into, uint32_t x, uint32_t y) const {
        noc_semaphore_set_remote(address_, get_noc_addr(x, y, into.address_), noc.get_noc_id());
    }
    template <NocOptions how = NocOptions::DEFAULT>
    void relay_multicast(const Noc &noc, const Semaphore &into, uint32_t x0, uint32_t y0,
                         uint32_t x1, uint32_t y1, uint32_t count, bool = false) const {
        bool loopback = has_flag(how, NocOptions::MCAST_INCL_SRC);
        tsr::tsr_semaphore_send(address_, get_noc_multicast_addr(x0, y0, x1, y1, into.address_),
                                tsr::multicast(noc.get_noc_id(), count, loopback));
    }
    template <NocOptions how = NocOptions::DEFAULT>
    void set_multicast(const Noc &noc, uint32_t x0, uint32_t y0, uint32_t x1, uint32_t y1,
                       uint32_t count, bool = false) const {
        relay_multicast<how>(noc, *this, x0, y0, x1, y1, count);
    }

private:
    volatile uint32_t *word() const { return reinterpret_cast<uint32_t *>(uintptr_t{address_}); }
    uint32_t address_;
};
