// Circular buffers. Each processor keeps its own pointers, and the recorder counts the pages.
#pragma once

// A compute kernel's pointers and sizes are in units of 16 bytes.
#ifdef COMPILE_FOR_TRISC
constexpr uint32_t cb_addr_shift = 4;
#else
constexpr uint32_t cb_addr_shift = 0;
#endif

struct LocalCBInterface {
    uint32_t fifo_size, fifo_limit, fifo_page_size, fifo_num_pages, fifo_rd_ptr, fifo_wr_ptr;
    uint32_t fifo_wr_tile_ptr;  // of the next pack, from the write pointer
    uint32_t reserved, waited;  // pages, which tt-metal does not keep
};

inline LocalCBInterface &get_local_cb_interface(uint32_t index) {
    static LocalCBInterface rings[NUM_CIRCULAR_BUFFERS + 1];
    LocalCBInterface &ring = rings[std::min<uint32_t>(index, NUM_CIRCULAR_BUFFERS)];
    if (ring.fifo_num_pages == 0) {
        tsr::RingLayout layout = tsr::tsr_ring_layout(index);
        ring.fifo_num_pages = layout.pages;
        ring.fifo_page_size = layout.page_bytes >> cb_addr_shift;
        ring.fifo_size = layout.pages * ring.fifo_page_size;
        ring.fifo_rd_ptr = ring.fifo_wr_ptr = layout.address >> cb_addr_shift;
        ring.fifo_limit = ring.fifo_rd_ptr + ring.fifo_size;
    }
    return ring;
}

namespace tsr {
inline void advance(LocalCBInterface &ring, uint32_t &pointer, uint32_t &held, uint32_t pages) {
    pointer += pages * ring.fifo_page_size;
    if (pointer >= ring.fifo_limit) pointer -= ring.fifo_size;
    held -= std::min(held, pages);
}
}  // namespace tsr

inline void cb_reserve_back(uint32_t index, uint32_t pages) {
    LocalCBInterface &ring = get_local_cb_interface(index);
    tsr::tsr_reserve(index, pages);
    ring.reserved = std::max(ring.reserved, pages);
}
inline void cb_push_back(uint32_t index, uint32_t pages) {
    LocalCBInterface &ring = get_local_cb_interface(index);
    tsr::tsr_push(index, pages);
    tsr::advance(ring, ring.fifo_wr_ptr, ring.reserved, pages);
    ring.fifo_wr_tile_ptr = 0;
}
inline void cb_wait_front(uint32_t index, uint32_t pages) {
    LocalCBInterface &ring = get_local_cb_interface(index);
    tsr::tsr_wait(index, pages);
    ring.waited = std::max(ring.waited, pages);
}
inline void cb_pop_front(uint32_t index, uint32_t pages) {
    LocalCBInterface &ring = get_local_cb_interface(index);
    tsr::tsr_pop(index, pages);
    tsr::advance(ring, ring.fifo_rd_ptr, ring.waited, pages);
}
inline bool cb_pages_reservable_at_back(uint32_t index, uint32_t pages) {
    return tsr::tsr_ring_is_ready(true, index, pages);
}
inline bool cb_pages_available_at_front(uint32_t index, uint32_t pages) {
    return tsr::tsr_ring_is_ready(false, index, pages);
}

constexpr uint32_t get_operand_id(uint32_t index) { return index; }
constexpr uint32_t get_output_id(uint32_t index) { return index; }
inline uint32_t get_write_ptr(uint32_t index) { return get_local_cb_interface(index).fifo_wr_ptr; }
inline uint32_t get_read_ptr(uint32_t index) { return get_local_cb_interface(index).fifo_rd_ptr; }

constexpr int32_t get_tile_size(uint32_t index) { return unpack_tile_size[index]; }
constexpr uint32_t get_tile_r_dim(uint32_t index) { return unpack_tile_r_dim[index]; }
constexpr uint32_t get_tile_c_dim(uint32_t index) { return unpack_tile_c_dim[index]; }
constexpr uint32_t get_tile_num_faces(uint32_t index) { return unpack_tile_num_faces[index]; }
constexpr uint32_t get_tile_hw(uint32_t index) {
    return unpack_tile_r_dim[index] * unpack_tile_c_dim[index];
}
constexpr DataFormat get_dataformat(uint32_t index) { return DataFormat(unpack_src_format[index]); }

// The address in bytes of a page, counted from the front.
inline uint32_t get_tile_address(uint32_t index, uint32_t page) {
    LocalCBInterface &ring = get_local_cb_interface(index);
    return (ring.fifo_rd_ptr + page * ring.fifo_page_size) << cb_addr_shift;
}
template <class T = uint32_t> T read_tile_value(uint32_t index, uint32_t page, uint32_t element) {
    return reinterpret_cast<volatile T *>(uintptr_t{get_tile_address(index, page)})[element];
}
