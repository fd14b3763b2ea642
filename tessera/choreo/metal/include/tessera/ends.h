// What each kind of source and target of a Noc's transfer takes as arguments, and its address.
#pragma once

struct UnicastEndpoint {
    uint64_t get_noc_unicast_addr(uint32_t x, uint32_t y, uint32_t address, uint8_t) const {
        return get_noc_addr(x, y, address);
    }
};
struct MulticastEndpoint {
    uint64_t get_noc_multicast_addr(uint32_t x0, uint32_t y0, uint32_t x1, uint32_t y1,
                                    uint32_t address, uint8_t) const {
        return ::get_noc_multicast_addr(x0, y0, x1, y1, address);
    }
};
struct PrecomposedUnicastEndpoint {};
enum class AllocatorBankType { L1, DRAM };
template <AllocatorBankType> struct AllocatorBank {
    uint64_t get_noc_addr_from_bank_id(uint32_t bank, uint32_t address, uint8_t) const {
        return ::get_noc_addr_from_bank_id<true>(bank, address);
    }
};
struct DataflowBufferArgs {
    uint32_t offset_bytes = 0;
};

namespace tsr {
using Offset = DataflowBufferArgs;
struct PageOffset {
    uint32_t page_id = 0, offset_bytes = 0;
};
struct ShardOffset {
    uint32_t shard_id = 0, offset_bytes = 0;
};
struct CoreAddress {
    uint32_t noc_x = 0, noc_y = 0, addr = 0;
};
struct BankAddress {
    uint32_t bank_id = 0, addr = 0;
};
struct WholeAddress {
    uint64_t noc_addr = 0;
};
struct RectangleAddress {
    uint32_t noc_x_start = 0, noc_y_start = 0, noc_x_end = 0, noc_y_end = 0, addr = 0;
};
struct RectangleOffset {
    uint32_t noc_x_start = 0, noc_y_start = 0, noc_x_end = 0, noc_y_end = 0, offset_bytes = 0;
};

// Each gives an end's address. A local one is its low 32 bits. `back` is true of a target.
inline uint64_t locate(const Ring &ring, Offset at, bool back) {
    return (back ? ring.get_write_ptr() : ring.get_read_ptr()) + at.offset_bytes;
}
template <CircularBuffer::AddrSelector end>
uint64_t locate(const CircularBufferView<end> &view, Offset at, bool) {
    return locate(view.cb, at, end == CircularBuffer::AddrSelector::WRITE_PTR);
}
template <class T, class A> uint64_t locate(const CoreLocalMem<T, A> &memory, Offset at, bool) {
    return uint32_t(memory.get_address() + at.offset_bytes);
}
template <class T> uint64_t locate(const LocalArray<T> &array, Offset at, bool back) {
    return locate(array.local_mem(), at, back);
}
inline uint64_t locate(const tensor_accessor::Page &page, Offset at, bool) {
    return page.noc_addr() + at.offset_bytes;
}
template <class Pages> uint64_t locate(const Pages &tensor, PageOffset at, bool) {
    return tensor.get_noc_addr(at.page_id, at.offset_bytes);
}
template <class Shards> uint64_t locate(const Shards &tensor, ShardOffset at, bool) {
    return tensor.get_noc_addr(at.shard_id, at.offset_bytes);
}
template <class Bank> uint64_t locate(const Bank &bank, BankAddress at, bool) {
    return bank.get_noc_addr_from_bank_id(at.bank_id, at.addr, 0);
}
inline uint64_t locate(UnicastEndpoint, CoreAddress at, bool) {
    return noc_address(at.noc_x, at.noc_y, at.addr);
}
inline uint64_t locate(PrecomposedUnicastEndpoint, WholeAddress at, bool) { return at.noc_addr; }

template <class Arguments, class Rectangle = RectangleOffset> struct Traits {
    using src_args_type = Arguments;
    using dst_args_type = Arguments;
    using dst_args_mcast_type = Rectangle;

    template <Noc::AddressType, class End>
    static uint64_t src_addr(const End &end, const Noc &, const Arguments &at) {
        return locate(end, at, false);
    }
    template <Noc::AddressType, class End>
    static uint64_t dst_addr(const End &end, const Noc &, const Arguments &at) {
        return locate(end, at, true);
    }
    template <Noc::AddressType, class End>
    static uint64_t dst_addr_mcast(const End &end, const Noc &, const Rectangle &to) {
        uint64_t sites = get_noc_multicast_addr(to.noc_x_start, to.noc_y_start, to.noc_x_end,
                                                to.noc_y_end, 0);
        if constexpr (std::is_same_v<Rectangle, RectangleAddress>) {
            return sites | to.addr;
        } else {
            return sites | locate(end, Offset{to.offset_bytes}, true);
        }
    }
};
using Local = Traits<Offset>;
using Paged = Traits<PageOffset>;
}  // namespace tsr

template <> struct noc_traits_t<CircularBuffer> : tsr::Local {};
template <> struct noc_traits_t<DataflowBuffer> : tsr::Local {};
template <CircularBuffer::AddrSelector end>
struct noc_traits_t<CircularBufferView<end>> : tsr::Local {};
template <class T, class A> struct noc_traits_t<CoreLocalMem<T, A>> : tsr::Local {};
template <class T> struct noc_traits_t<Scratchpad<T>> : tsr::Local {};
template <class T> struct noc_traits_t<LocalTensorAccessor<T>> : tsr::Local {};
template <> struct noc_traits_t<tensor_accessor::Page> : tsr::Local {};
template <class Kind> struct noc_traits_t<TensorAccessor<Kind>> : tsr::Paged {};
template <class Accessor> struct noc_traits_t<PageView<Accessor>> : tsr::Paged {};
template <> struct noc_traits_t<AbstractTensorAccessorWrapper> : tsr::Paged {};
template <class Accessor>
struct noc_traits_t<ShardView<Accessor>> : tsr::Traits<tsr::ShardOffset> {};
template <AllocatorBankType type>
struct noc_traits_t<AllocatorBank<type>> : tsr::Traits<tsr::BankAddress> {};
template <> struct noc_traits_t<UnicastEndpoint> : tsr::Traits<tsr::CoreAddress> {};
template <> struct noc_traits_t<PrecomposedUnicastEndpoint> : tsr::Traits<tsr::WholeAddress> {};
template <>
struct noc_traits_t<MulticastEndpoint> : tsr::Traits<tsr::CoreAddress, tsr::RectangleAddress> {};
