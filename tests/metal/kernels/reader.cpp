// In the style of the tutorials. The last argument names a line to leave out.
#include <stdint.h>
#include "dataflow_api.h"

void kernel_main() {
    uint32_t address = get_arg_val<uint32_t>(0), count = get_arg_val<uint32_t>(1);
    uint32_t skip = get_arg_val<uint32_t>(2);
    constexpr uint32_t cb = tt::CBIndex::c_0;
    const InterleavedAddrGenFast<true> pages = {
        .bank_base_address = address,
        .page_size = get_tile_size(cb),
        .data_format = get_dataformat(cb)};
    for (uint32_t i = 0; i < count; i++) {
        if (skip != __LINE__) cb_reserve_back(cb, 1);  // @reserve
        noc_async_read_tile(i, pages, get_write_ptr(cb));  // @read
        if (skip != __LINE__) noc_async_read_barrier();  // @read_barrier
        if (skip != __LINE__) cb_push_back(cb, 1);  // @push
    }
}
