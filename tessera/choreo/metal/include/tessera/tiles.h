// The compute functions that touch memory, and the hand-over of the destination registers.
#pragma once

namespace tsr {
inline uint32_t page_bytes(uint32_t ring) {
    return get_local_cb_interface(ring).fifo_page_size << cb_addr_shift;
}
// A ring of rows, or of parts of tiles, has pages that are shorter than its tiles.
inline uint32_t tile_in_page(uint32_t ring) {
    return std::min<uint32_t>(page_bytes(ring), get_tile_size(ring));
}
inline uint32_t back_address(uint32_t ring, uint32_t page) {
    return (get_write_ptr(ring) << cb_addr_shift) + page * page_bytes(ring);
}

inline void unpack(uint32_t ring, uint32_t first, uint32_t count = 1, uint32_t stride = 1) {
    tsr_registers("compute");
    for (uint32_t i = 0; i < count; i++) {
        tsr_unpack(get_tile_address(ring, first + i * stride), tile_in_page(ring));
    }
}
inline void unpack_pair(uint32_t a, uint32_t b, uint32_t tile_a, uint32_t tile_b, uint32_t n = 1) {
    unpack(a, tile_a, n);
    unpack(b, tile_b, n);
}
inline void pack_from(uint32_t first, uint32_t count, uint32_t ring) {
    constexpr uint32_t TILES = get_dest_max_tiles<DST_SYNC_MODE, DST_ACCUM_MODE, Tile32x32>();
    bool is_past = get_tile_hw(ring) == 1024 && uint64_t{first} + count > TILES;
    tsr_registers(is_past ? "overrun" : "pack");
}
inline void pack_next(uint32_t first, uint32_t ring, uint32_t count) {
    uint32_t &next = get_local_cb_interface(ring).fifo_wr_tile_ptr;
    pack_from(first, count, ring);
    for (uint32_t i = 0; i < count; i++) {
        tsr_pack(back_address(ring, 0) + (next << cb_addr_shift), tile_in_page(ring));
        next += get_local_cb_interface(ring).fifo_page_size;
    }
}
// Untilized rows cross every tile of their block, whose height only the packer's set-up knows.
// They count as the whole block, or as much of it as is reserved.
inline void pack_rows_of(uint32_t ring, uint32_t tiles) {
    uint32_t room = get_local_cb_interface(ring).reserved * page_bytes(ring);
    uint32_t bytes = tiles * get_tile_size(ring);
    tsr_pack(back_address(ring, 0), room ? std::min(bytes, room) : bytes);
}
// The same for rows that are tilized, and what is waited for.
inline void unpack_rows_of(uint32_t ring, uint32_t first, uint32_t tiles) {
    uint32_t waited = get_local_cb_interface(ring).waited, bytes = tiles * get_tile_size(ring);
    if (waited > first) bytes = std::min(bytes, (waited - first) * page_bytes(ring));
    tsr_unpack(get_tile_address(ring, first), bytes);
}
}  // namespace tsr

namespace ckernel {
inline void tile_regs_acquire() { tsr::tsr_registers("acquire"); }
inline void tile_regs_commit() { tsr::tsr_registers("commit"); }
inline void tile_regs_wait() { tsr::tsr_registers("wait"); }
inline void tile_regs_release() { tsr::tsr_registers("release"); }
inline void acquire_dst() {
    tile_regs_acquire();
    tile_regs_wait();
}
inline void release_dst() {
    tile_regs_commit();
    tile_regs_release();
}

// Each family differs only in its arithmetic, and in the arguments that steer that.
#define TSR_ONE_TILE(name)                                                                       \
    template <auto...> void name(uint32_t ring, uint32_t at, uint32_t) { tsr::unpack(ring, at); }
#define TSR_TILES(name)                                                                          \
    template <auto...> void name(uint32_t ring, uint32_t first, uint32_t, uint32_t count) {      \
        tsr::unpack(ring, first, count);                                                         \
    }
#define TSR_TWO_TILES(name)                                                                      \
    template <auto...>                                                                           \
    void name(uint32_t a, uint32_t b, uint32_t tile_a, uint32_t tile_b, uint32_t, uint32_t = 0) { \
        tsr::unpack_pair(a, b, tile_a, tile_b);                                                  \
    }
#define TSR_OPERATOR(op)                                                                         \
    TSR_TWO_TILES(op##_tiles)                                                                    \
    TSR_TWO_TILES(op##_tiles_bcast)                                                              \
    TSR_TWO_TILES(op##_tiles_bcast_rows)                                                         \
    TSR_TWO_TILES(op##_tiles_bcast_cols)                                                         \
    TSR_TWO_TILES(op##_tiles_bcast_scalar)                                                       \
    TSR_ONE_TILE(op##_reuse_dest_tiles)                                                          \
    template <auto...>                                                                           \
    void op##_block(uint32_t a, uint32_t b, uint32_t at_a, uint32_t at_b, uint32_t, uint32_t n) { \
        tsr::unpack_pair(a, b, at_a, at_b, n);                                                   \
    }

TSR_ONE_TILE(copy_tile)
TSR_ONE_TILE(transpose_tile)
TSR_ONE_TILE(transpose_wh_tile)
TSR_ONE_TILE(unary_bcast)
TSR_ONE_TILE(binary_dest_reuse_tiles)
TSR_ONE_TILE(binary_reuse_dest_tiles)
TSR_TILES(copy_block)
TSR_TILES(copy_block_matmul_partials)
TSR_TILES(transpose_block)
TSR_TWO_TILES(any_tiles_bcast)
TSR_TWO_TILES(matmul_tiles)
TSR_TWO_TILES(reduce_tile)
TSR_OPERATOR(add)
TSR_OPERATOR(sub)
TSR_OPERATOR(mul)
#undef TSR_ONE_TILE
#undef TSR_TILES
#undef TSR_TWO_TILES
#undef TSR_OPERATOR

// One step along K: a column of `rows` tiles of a, whose rows have `depth`, by a row of b.
template <auto...>
void matmul_block(uint32_t a, uint32_t b, uint32_t tile_a, uint32_t tile_b, uint32_t, uint32_t,
                  uint32_t cols, uint32_t rows, uint32_t depth) {
    tsr::unpack(a, tile_a, rows, depth);
    tsr::unpack(b, tile_b, cols);
}
template <auto..., class... Arguments> void matmul_block_no_mop(Arguments... arguments) {
    matmul_block(arguments...);
}
template <auto...>
void reduce_block(uint32_t ring, uint32_t scaler, uint32_t first, uint32_t tile, uint32_t,
                  uint32_t count) {
    tsr::unpack(ring, first, count);
    tsr::unpack(scaler, tile);
}
template <uint32_t count, auto...>
void reduce_block_max_row(uint32_t ring, uint32_t scaler, uint32_t first, uint32_t) {
    reduce_block(ring, scaler, first, 0, 0, count);
}

template <auto...> void reshuffle_rows_tile(uint32_t, uint32_t) {
    tsr::tsr_unmodelled("reshuffle_rows_tile, whose read of its indices is left out");
}

template <bool at_index = false, auto...>
void pack_tile(uint32_t from, uint32_t ring, uint32_t index = 0) {
    if (!at_index) return tsr::pack_next(from, ring, 1);
    tsr::pack_from(from, 1, ring);
    tsr::tsr_pack(tsr::back_address(ring, index), tsr::tile_in_page(ring));
}
template <auto...> void pack_block(uint32_t from, uint32_t ring, uint32_t count) {
    tsr::pack_next(from, ring, count);
}
inline void pack_tile_block(uint32_t from, uint32_t ring, uint32_t n) { pack_block(from, ring, n); }
template <uint32_t block = 8, uint32_t cols = block, auto..., class... Rest>
void pack_untilize_dest(uint32_t ring, uint32_t rows = 1, Rest...) {
    tsr::tsr_registers("pack");
    tsr::pack_rows_of(ring, rows * cols);
}
template <auto...>
void unpack_tilizeA_B_block(uint32_t a, uint32_t b, uint32_t count, uint32_t tile_b, uint32_t = 0,
                            uint32_t = 0) {
    tsr::unpack(b, tile_b);
    tsr::unpack_rows_of(a, 0, count);
}

// These take the registers and give them back themselves.
template <auto...>
void tilize_block(uint32_t from, uint32_t count, uint32_t to, uint32_t first = 0, uint32_t at = 0) {
    tsr::unpack_rows_of(from, first, count);
    for (uint32_t i = 0; i < count; i++) {
        tsr::tsr_pack(tsr::back_address(to, at + i), tsr::tile_in_page(to));
    }
}
template <auto...>
void fast_tilize_block(uint32_t from, uint32_t count, uint32_t to, uint32_t first = 0,
                       uint32_t at = 0) {
    tilize_block(from, count, to, first, at);
}
template <auto...> void untilize_block(uint32_t from, uint32_t count, uint32_t to) {
    tsr::unpack_rows_of(from, 0, count);
    tsr::pack_rows_of(to, count);
}
template <uint32_t block = 8, uint32_t cols = block, auto...>
void pack_untilize_block(uint32_t from, uint32_t rows, uint32_t to, uint32_t = 0) {
    tsr::unpack_rows_of(from, 0, rows * block);
    tsr::pack_rows_of(to, rows * cols);
}
template <uint32_t cols, auto...>
void fast_untilize_block(uint32_t from, uint32_t to, uint32_t first = 0, uint32_t at = 0) {
    tsr::unpack_rows_of(from, first, cols);
    tsr::tsr_pack(tsr::back_address(to, at), cols * get_tile_size(to));
}
}  // namespace ckernel
