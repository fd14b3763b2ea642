// Small kernels in one file, which is compiled once. The first argument is a case's line.
#include "api/dataflow/dataflow_api.h"

using Word = volatile tt_l1_ptr uint32_t;
static uint32_t argument(int index) { return get_arg_val<uint32_t>(index); }
static Word *word_at(uint32_t address) { return reinterpret_cast<Word *>(address); }
static uint32_t launches;

static void tell(uint32_t x, uint32_t address) {
    noc_semaphore_inc(get_noc_addr(x, 0, address), 1);
    noc_async_atomic_barrier();
}

static void read_page(uint32_t tensor, uint32_t page, uint32_t into) {
    noc_async_read_page(page, InterleavedAddrGen<true>{tensor, 64}, into);  // @read_page
    noc_async_read_barrier();
}

static void write_page(uint32_t from, uint32_t tensor, uint32_t page) {
    noc_async_write_page(page, InterleavedAddrGen<true>{tensor, 64}, from);
    noc_async_write_barrier();
}

static int recurse(int depth) { return depth < 0 ? 0 : 1 + recurse(depth + 1); }  // @recursion

void kernel_main() {
    const uint32_t how = argument(1), page = get_write_ptr(0);
    const uint32_t ready = get_semaphore(0), valid = how & 8 ? page + 64 : get_semaphore(1);
    switch (argument(0)) {
    case __LINE__:  // @sender
        for (uint32_t turn = 0; turn < 3; turn++) {
            noc_semaphore_wait(word_at(ready), 2);  // @sender_waits
            *word_at(ready) = 0;
            memset(reinterpret_cast<void *>(page), turn, 64);
            uint64_t others = get_noc_multicast_addr(1, 0, 2, 0, page);
            noc_async_write_multicast(page, others, 64, 2);  // @multicast
            *word_at(valid) = VALID;
            if (how & 4) noc_async_writes_flushed();
            noc_semaphore_set_multicast(valid, get_noc_multicast_addr(1, 0, 2, 0, valid), 2);
            noc_async_write_barrier();
        }
        break;
    case __LINE__:  // @receiver
        for (uint32_t turn = 0; turn < 3; turn++) {
            if (!(how & 1)) *word_at(valid) = INVALID;
            tell(0, ready);
            if (how & 1) *word_at(valid) = INVALID;
            while (*word_at(valid) != VALID) {}  // @poll
            write_page(page, argument(2), 2 * turn + get_absolute_logical_x() - 1);
        }
        break;
    case __LINE__:  // @teller
        for (uint32_t i = 0; i < how; i++) tell(0, ready);
        break;
    case __LINE__:  // @poller
        while (how == 0 && *word_at(ready) != 2) invalidate_l1_cache();  // @polls
        while (how == 1 && *word_at(ready) < 2) invalidate_l1_cache();
        while (how == 2 && !*word_at(ready)) {}
        while (how == 3 && *reinterpret_cast<volatile uint8_t *>(ready) < 2) {}
        while (how == 4 && *word_at(ready) < 2) {
            for (int pause = 0; pause < 500; pause++) {}
        }
        while (how == 6 && int32_t(Semaphore<>(0).value() - 7) < 0) {}
        for (int turns = 0; how == 5 && *word_at(ready) < 2;) turns++;  // @counts
        break;
    case __LINE__:  // @loader
        if (how) noc_semaphore_wait(word_at(ready), 1);
        if (*word_at(ready) == 1) noc_async_read_barrier();  // @loads
        break;
    case __LINE__:  // @updater
        Semaphore<>(0).up(1);  // @updates
        break;
    case __LINE__:  // @cycle
        noc_semaphore_wait(word_at(ready), 1);  // @cycle_waits
        tell(how, ready);
        break;
    case __LINE__:  // @steered
        read_page(argument(2), 0, page);
        if (how == 0 && *reinterpret_cast<const uint32_t *>(page) == 12345) return;  // @branches
        if (how == 1) read_page(argument(2), *word_at(page) % 2, page);  // @indexes
        if (how == 2) *word_at(page) = *word_at(page + 4) + 1;  // @copies
        if (how == 3) write_page(page, argument(3), *word_at(page));
        if (static bool ends[256] = {0, 0, 0, 0, 0, 0, 0, 0, 0, 1}; how == 4) {
            if (ends[*word_at(page) % 256]) return;  // @looks_up
        }
        write_page(page, argument(3), 0);
        break;
    case __LINE__:  // @early_load
        noc_async_read_page(0, InterleavedAddrGen<true>{argument(2), 64}, page);  // @in_flight
        if (how == 0) launches = *reinterpret_cast<const uint16_t *>(page + 62);  // @pointer
        if (how == 1) std::fill_n(reinterpret_cast<uint8_t *>(page), 8, 0);  // @fill
        if (how == 2) *reinterpret_cast<std::array<int, 5> *>(page) = {};  // @struct
        if (how == 3) *word_at(page + 64) = 0;
        noc_async_read_barrier();
        break;
    case __LINE__:  // @tokens
        cb_reserve_back(0, 1), cb_push_back(0, 1), cb_wait_front(0, 1), cb_pop_front(0, 1);
        break;
    case __LINE__:  // @pointers
        for (int i = 0; i < 5; i++) *word_at(get_write_ptr(0)) = i, cb_push_back(0, 1);
        break;
    case __LINE__:  // @ring_poller
        while (how == 0 && !cb_pages_available_at_front(0, 1)) {}
        if (how == 1 && cb_pages_available_at_front(0, 1)) cb_pop_front(0, 1);
        break;
    case __LINE__:  // @globals
        noc_semaphore_wait(word_at(ready), launches++);
        break;
    case __LINE__:  // @stray
        if (how == 0) *word_at(page + 128) = 1;  // @outside
        if (how == 1) read_page(argument(2), 2, page);
        if (how == 2) cb_reserve_back(5, 1);  // @no_ring
        if (how == 3) tell(0, get_semaphore(9));
        if (how == 5) tell(7, ready);
        if (how == 6) cb_pop_front(0, 1);
        if (how == 7) cb_push_back(0, -1);
        if (how == 8) {
            noc_semaphore_set_multicast(ready, get_noc_multicast_addr(2, 0, 1, 0, ready), 2);
            noc_async_write_barrier();
        }
        if (how == 4) noc_async_read_barrier_with_trid(1);  // @trid
        break;
    case __LINE__:  // @wild
        if (how == 0) *word_at(0) = 1;  // @null
        while (how == 2) launches++;  // @endless
        while (how == 3) launches += *new char[1 << 28];  // @greedy
        if (how == 4) argument(40);  // @no_argument
        if (how == 5) recurse(0);
        break;
    case __LINE__:  // @remote_sender
        for (uint32_t turn = 0; turn < 4; turn++) {
            if (how != 1) experimental::remote_cb_reserve_back(31, 1);
            memset(reinterpret_cast<void *>(page), turn, 128);
            experimental::remote_cb_push_back_and_write_pages<false>(31, page, 1, 1, 1, 64);
            how == 2 ? noc_async_posted_writes_flushed() : noc_async_writes_flushed();
        }
        noc_async_full_barrier();
        break;
    case __LINE__:  // @remote_receiver
        for (uint32_t turn = 0; turn < 4; turn++) {
            experimental::remote_cb_wait_front(31, 1);
            write_page(how + turn % 2 * 64, argument(2), 2 * turn + get_absolute_logical_x() - 1);
            experimental::remote_cb_pop_front(31, 1);
        }
        noc_async_atomic_barrier();
        break;
    case __LINE__: {  // @gatherer
        const auto shards = TensorAccessor(TensorAccessorArgs<0>(), argument(2));
        for (uint32_t i = 0; i < 4; i++) {
            noc_async_read_page(i, shards, page);
            noc_async_read_barrier();
            write_page(page, argument(3), i);
        }
        break;
    }
    }
}
