// Addresses on the NoC, and the generators of an interleaved tensor's.
// A core's coordinates are its logical ones, on both NoCs.
#pragma once

constexpr uint8_t noc_index = NOC_INDEX;
enum : uint8_t { DM_DEDICATED_NOC, DM_DYNAMIC_NOC };
constexpr uint8_t noc_mode = DM_DEDICATED_NOC;
#define NOC_MODE 0
#define NUM_NOCS 2
#define NOC_UNICAST_WRITE_VC 1
#define NOC_MULTICAST_WRITE_VC 4
#define NOC_MAX_TRANSACTION_ID 0xF
#define NOC_MAX_TRANSACTION_ID_COUNT 255
#define NOC_CLEAR_OUTSTANDING_REQ_MASK 0xFFFF
#define NOC_ADDR_LOCAL_BITS 36
#define NOC_ADDR_COORD_SHIFT 36
#define NOC_ADDR_NODE_ID_BITS 6
#define VIRTUAL_TENSIX_START_X 0
#define VIRTUAL_TENSIX_START_Y 0
#define NOC_X(x) (x)
#define NOC_Y(y) (y)
#define DYNAMIC_NOC_X(noc, x) (x)
#define DYNAMIC_NOC_Y(noc, y) (y)
#define NOC_XY_ADDR(x, y, address) tsr::noc_address(x, y, address)
#define NOC_XY_ENCODING(x, y) uint32_t(tsr::noc_address(x, y, 0) >> NOC_ADDR_COORD_SHIFT)
#define NOC_UNICAST_ADDR_X(address) uint32_t((address) >> 36 & 63)
#define NOC_UNICAST_ADDR_Y(address) uint32_t((address) >> 42 & 63)
#define NOC_LOCAL_ADDR_OFFSET(address) uint32_t(address)

inline uint8_t my_x[NUM_NOCS] = {get_absolute_logical_x(), get_absolute_logical_x()};
inline uint8_t my_y[NUM_NOCS] = {get_absolute_logical_y(), get_absolute_logical_y()};

inline uint64_t get_noc_addr(uint32_t x, uint32_t y, uint32_t address, uint8_t = noc_index) {
    return tsr::noc_address(x, y, address);
}
inline uint64_t get_noc_addr(uint32_t address, uint8_t noc = noc_index) {
    return tsr::noc_address(my_x[noc], my_y[noc], address);
}
inline uint64_t get_noc_addr_helper(uint32_t xy, uint32_t address) {
    return uint64_t{xy} << NOC_ADDR_COORD_SHIFT | address;
}
inline uint64_t get_noc_multicast_addr(uint32_t x0, uint32_t y0, uint32_t x1, uint32_t y1,
                                       uint32_t address, uint8_t = noc_index) {
    return tsr::first_corner(x0, y0) | tsr::noc_address(x1, y1, address);
}
template <bool dram>
uint64_t get_noc_addr_from_bank_id(uint32_t bank, uint32_t address, uint8_t = noc_index) {
    return tsr::noc_address(bank, tsr::BANK_ROW, address);
}

// Firmware's tables of banks, by NoC. No bank has an offset of its own.
constexpr int32_t bank_to_dram_offset[NUM_DRAM_BANKS] = {}, bank_to_l1_offset[NUM_DRAM_BANKS] = {};
constexpr auto dram_bank_to_noc_xy = [] {
    std::array<std::array<uint16_t, NUM_DRAM_BANKS>, NUM_NOCS> places{};
    for (uint32_t bank = 0; bank < NUM_DRAM_BANKS; bank++) {
        places[0][bank] = places[1][bank] = NOC_XY_ENCODING(bank, tsr::BANK_ROW);
    }
    return places;
}();
constexpr auto &l1_bank_to_noc_xy = dram_bank_to_noc_xy;

namespace tsr {
inline bool is_local(uint32_t x, uint32_t y) { return x == my_x[0] && y == my_y[0]; }
inline bool is_local(uint64_t at) {
    return is_local(NOC_UNICAST_ADDR_X(at), NOC_UNICAST_ADDR_Y(at));
}

// Pages go round the banks, each at an aligned address.
inline uint64_t page_address(uint32_t base, uint32_t page_bytes, uint32_t page, uint32_t offset) {
    uint32_t row = page / NUM_DRAM_BANKS * align(page_bytes, DRAM_ALIGNMENT);
    return noc_address(page % NUM_DRAM_BANKS, BANK_ROW, base + row + offset);
}

template <class Generator> uint32_t page_bytes_of(const Generator &pages) {
    if constexpr (requires { pages.get_aligned_page_size(); }) {
        return pages.get_aligned_page_size();
    } else if constexpr (requires { pages.page_size; }) {
        return pages.page_size;
    } else {
        return 1u << pages.log_base_2_of_page_size;
    }
}
}  // namespace tsr

template <class Generator>
constexpr bool has_get_aligned_page_size_v = requires(Generator it) { it.get_aligned_page_size(); };
template <class Generator>
constexpr bool has_page_size_v = requires(Generator it) { it.page_size; };

// Kernels initialise these by their fields' names, so they can have no base class.
#define TSR_GENERATOR_METHODS                                                                    \
    static constexpr bool is_dram = dram;                                                        \
    uint64_t get_noc_addr(uint32_t page, uint32_t offset = 0, uint8_t = noc_index) const {       \
        return tsr::page_address(bank_base_address, tsr::page_bytes_of(*this), page, offset);    \
    }

template <bool dram> struct InterleavedAddrGen {
    uint32_t bank_base_address, page_size;
    uint32_t aligned_page_size = align(page_size, DRAM_ALIGNMENT);
    TSR_GENERATOR_METHODS
};
template <bool dram, uint32_t tile_hw = 1024> struct InterleavedAddrGenFast {
    uint32_t bank_base_address, page_size;
    DataFormat data_format;
    TSR_GENERATOR_METHODS
};
template <bool dram> struct InterleavedPow2AddrGen {
    uint32_t bank_base_address, log_base_2_of_page_size;
    TSR_GENERATOR_METHODS
};
template <bool dram> struct InterleavedPow2AddrGenFast {
    uint32_t bank_base_address, log_base_2_of_page_size;
    TSR_GENERATOR_METHODS
};
#undef TSR_GENERATOR_METHODS

template <class Generator>
auto get_noc_addr(uint32_t page, const Generator &pages, uint32_t offset = 0,
                  uint8_t noc = noc_index) -> decltype(pages.get_noc_addr(page, offset, noc)) {
    return pages.get_noc_addr(page, offset, noc);
}
