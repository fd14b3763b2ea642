// The objects that stand for local memory: pointers, scratchpads and the two classes of ring.
#pragma once

template <class T, class Address = uintptr_t> class CoreLocalMem {
public:
    CoreLocalMem(Address address) : at_(reinterpret_cast<T *>(uintptr_t{address})) {}
    template <class U, class = std::enable_if_t<std::is_convertible_v<U *, T *>>>
    CoreLocalMem(U *pointer) : at_(pointer) {}

    T *get_unsafe_ptr() const { return at_; }
    Address get_address() const { return reinterpret_cast<uintptr_t>(at_); }
    T &operator[](uint32_t index) const { return at_[index]; }
    T &operator*() const { return *at_; }
    T *operator->() const { return at_; }
    explicit operator bool() const { return at_ != nullptr; }
    auto operator<=>(const CoreLocalMem &) const = default;

    // A device's ptrdiff_t has 32 bits, so an unsigned count may stand for a step back.
    CoreLocalMem operator+(int32_t count) const { return at_ + count; }
    CoreLocalMem operator-(int32_t count) const { return at_ - count; }
    int32_t operator-(const CoreLocalMem &other) const { return at_ - other.at_; }
    CoreLocalMem &operator+=(int32_t count) { return *this = *this + count; }
    CoreLocalMem &operator-=(int32_t count) { return *this = *this - count; }
    CoreLocalMem &operator++() { return *this += 1; }
    CoreLocalMem &operator--() { return *this -= 1; }
    CoreLocalMem operator++(int) { return at_++; }
    CoreLocalMem operator--(int) { return at_--; }

    tsr::Unlocked scoped_lock(size_t = 0) const { return {}; }

private:
    T *at_;
};
template <class T> CoreLocalMem(T *) -> CoreLocalMem<T>;

namespace tsr {
template <class T> class LocalArray {
public:
    explicit LocalArray(uint32_t address) : start_(address) {}
    T &operator[](uint32_t index) const { return start_[index]; }
    CoreLocalMem<T> local_mem() const { return start_; }
    Unlocked scoped_lock(uint32_t, uint32_t) const { return {}; }

private:
    CoreLocalMem<T> start_;
};

template <bool writes> struct PageLock : Unlocked {
    uint32_t address;
    template <class T = uint32_t> auto get_ptr() const {
        return CoreLocalMem<std::conditional_t<writes, T, const T>>(address);
    }
};

class Ring {
public:
    constexpr Ring(uint32_t index) : index_(index) {}

    void reserve_back(uint32_t pages) const { cb_reserve_back(index_, pages); }
    void push_back(uint32_t pages) const { cb_push_back(index_, pages); }
    void wait_front(uint32_t pages) const { cb_wait_front(index_, pages); }
    void pop_front(uint32_t pages) const { cb_pop_front(index_, pages); }
    bool pages_reservable_at_back(uint32_t n) const { return tsr_ring_is_ready(true, index_, n); }
    bool pages_available_at_front(uint32_t n) const { return tsr_ring_is_ready(false, index_, n); }

    uint32_t get_write_ptr() const { return ::get_write_ptr(index_); }
    uint32_t get_read_ptr() const { return ::get_read_ptr(index_); }
    uint32_t get_tile_address(uint32_t page) const { return ::get_tile_address(index_, page); }
    template <class T = uint32_t> T read_tile_value(uint32_t page, uint32_t element) const {
        return ::read_tile_value<T>(index_, page, element);
    }

    constexpr uint32_t get_tile_size() const { return ::get_tile_size(index_); }
    constexpr uint32_t get_tile_hw() const { return ::get_tile_hw(index_); }
    constexpr DataFormat get_dataformat() const { return ::get_dataformat(index_); }

protected:
    uint32_t index_;
};
}  // namespace tsr

template <class T> class Scratchpad : public tsr::LocalArray<T> {
public:
    using element_type = T;
    using value_type = std::remove_cv_t<T>;
    explicit Scratchpad(ScratchpadBindingToken token)
        : tsr::LocalArray<T>(token.address), bytes_(token.bytes) {}
    uint32_t get_base_address() const { return begin().get_address(); }
    uint32_t size_in_bytes() const { return bytes_; }
    uint32_t size() const { return bytes_ / sizeof(T); }
    CoreLocalMem<T> begin() const { return this->local_mem(); }
    CoreLocalMem<T> end() const { return begin() + size(); }

private:
    uint32_t bytes_;
};

template <class T> class LocalTensorAccessor : public tsr::LocalArray<T> {
public:
    explicit LocalTensorAccessor(uint32_t address) : tsr::LocalArray<T>(address) {}
    template <uint32_t address, uint32_t... words>
    explicit LocalTensorAccessor(tensor_accessor::TensorBindingToken<address, words...>)
        : tsr::LocalArray<T>(address) {}
    uint32_t get_bank_base_address() const { return this->local_mem().get_address(); }
};

class CircularBuffer : public tsr::Ring {
public:
    enum class AddrSelector { WRITE_PTR, READ_PTR };
    explicit constexpr CircularBuffer(uint32_t index) : Ring(index) {}
    constexpr uint32_t get_cb_id() const { return index_; }
    tsr::Unlocked scoped_lock() const { return {}; }
};

template <CircularBuffer::AddrSelector end> struct CircularBufferView {
    const CircularBuffer &cb;
};
template <CircularBuffer::AddrSelector end> constexpr auto use(const CircularBuffer &cb) {
    return CircularBufferView<end>{cb};
}

class DataflowBuffer : public tsr::Ring {
public:
    constexpr DataflowBuffer(uint16_t index) : Ring(index) {}
    constexpr DataflowBuffer(DFBBindingToken<> token) : Ring(token.id) {}
    constexpr uint16_t get_id() const { return index_; }

    uint32_t get_entry_size() const { return ring().fifo_page_size << cb_addr_shift; }
    uint32_t get_total_num_entries() const { return ring().fifo_num_pages; }
    uint32_t get_total_size_bytes() const { return ring().fifo_size << cb_addr_shift; }
    // These differ from the three above only where several threads share an end, as on Quasar.
    uint32_t get_stride_size() const { return get_entry_size(); }
    uint32_t get_local_num_entries() const { return get_total_num_entries(); }
    uint32_t get_local_size_bytes() const { return get_total_size_bytes(); }
    uint32_t get_ring_span_num_entries() const { return get_total_num_entries(); }
    uint32_t get_ring_span_bytes() const { return get_total_size_bytes(); }
    void finish() const {}

    constexpr uint32_t get_tile_r_dim() const { return ::get_tile_r_dim(index_); }
    constexpr uint32_t get_tile_c_dim() const { return ::get_tile_c_dim(index_); }
    constexpr uint32_t get_tile_num_faces() const { return ::get_tile_num_faces(index_); }
    constexpr uint32_t get_face_r_dim() const { return unpack_tile_face_r_dim[index_]; }

    void evil_set_write_ptr(uint32_t address) const { ring().fifo_wr_ptr = address; }
    void evil_set_read_ptr(uint32_t address) const { ring().fifo_rd_ptr = address; }
    auto scoped_write_lock(uint32_t = 1) const { return tsr::PageLock<true>{{}, get_write_ptr()}; }
    auto scoped_read_lock(uint32_t = 1) const { return tsr::PageLock<false>{{}, get_read_ptr()}; }
    template <class Network> void write_barrier(const Network &noc) const {
        noc.async_write_barrier();
    }

private:
    LocalCBInterface &ring() const { return get_local_cb_interface(index_); }
};
