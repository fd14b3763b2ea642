// With the objects, and with arguments by name.
#include "api/dataflow/dataflow_buffer.h"
#include "api/dataflow/noc.h"
#include "experimental/kernel_args.h"

static void store(const Noc &noc, DataflowBuffer &out, uint32_t page) {
    noc.async_write(  // @write
        out, TensorAccessor(tensor::y), out.get_entry_size(), {}, {.page_id = page});
}

void kernel_main() {
    uint32_t skip = get_arg(args::skip);
    Noc noc;
    DataflowBuffer out(get_arg(args::cb));
    for (uint32_t i = 0; i < get_arg(args::count); i++) {
        if (skip != __LINE__) out.wait_front(1);  // @wait
        store(noc, out, i);  // @call
        if (skip != __LINE__) noc.async_writes_flushed();  // @flush
        if (skip != __LINE__) out.pop_front(1);  // @pop
    }
    if (skip != __LINE__) noc.async_write_barrier();  // @write_barrier
}
