// TensorAccessor: the address of each page of a tensor, interleaved or sharded.
#pragma once

namespace tensor_accessor {
constexpr size_t UNKNOWN = ~size_t{0}, MAX_RANK = 8;
}

namespace tsr {
// The first word of an accessor's arguments. Each bit from RANK on moves one field from the
// compile-time arguments to the common run-time ones.
enum AccessorBit : uint32_t {
    SHARDED = 1, IN_DRAM = 2, RANK = 4, BANKS = 8, SHAPE = 16, SHARD = 32, CORES = 64, PAGE = 128,
};

struct Distribution {
    using Shape = std::array<uint32_t, tensor_accessor::MAX_RANK>;
    uint32_t page_bytes = 0, axes = 0, banks = 0;
    bool contiguous = false;  // a bank has a run of shards, and not every so many
    Shape shape{}, shard{};
    std::array<uint16_t, 256> cores{};
    uint32_t compile_words = 0, common_words = 0;

    constexpr uint32_t rank() const { return axes; }
    constexpr uint32_t num_banks() const { return banks; }
    constexpr const Shape &tensor_shape() const { return shape; }
    constexpr const Shape &shard_shape() const { return shard; }
    constexpr const auto &packed_xy_coords() const { return cores; }
    constexpr Shape tensor_strides() const { return strides(shape); }
    constexpr Shape shard_strides() const { return strides(shard); }
    constexpr Shape shard_grid_strides() const { return strides(shard_grid()); }
    constexpr uint32_t tensor_volume() const { return shape[0] * strides(shape)[0]; }
    constexpr uint32_t shard_volume() const { return shard[0] * strides(shard)[0]; }
    constexpr uint32_t num_shards() const { return shard_grid()[0] * shard_grid_strides()[0]; }
    constexpr Shape shard_grid() const {
        Shape grid{};
        for (uint32_t i = 0; i < axes; i++) grid[i] = (shape[i] + shard[i] - 1) / shard[i];
        return grid;
    }
    constexpr Shape strides(const Shape &extents) const {
        Shape steps{};
        for (uint32_t i = axes, step = 1; i-- > 0; step *= extents[i]) steps[i] = step;
        return steps;
    }
};

// Reads an accessor's arguments. `common` gives each run-time word, by its place among them.
template <class Words, class Common>
constexpr Distribution read_distribution(const Words &words, size_t first, Common common) {
    Distribution it;
    auto fixed = [&] {
        size_t at = first + it.compile_words++;
        return at < words.size() ? words[at] : 0;
    };
    uint32_t bits = fixed();
    auto next = [&](AccessorBit bit) { return bits & bit ? common(it.common_words++) : fixed(); };
    it.page_bytes = next(PAGE);
    if (!(bits & SHARDED)) return it;
    it.axes = std::min<uint32_t>(next(RANK), tensor_accessor::MAX_RANK);
    uint32_t banks = next(BANKS);
    it.contiguous = banks >> 31;
    it.banks = std::min<uint32_t>(banks << 1 >> 1, it.cores.size());
    for (uint32_t i = 0; i < it.axes; i++) it.shape[i] = next(SHAPE);
    for (uint32_t i = 0; i < it.axes; i++) it.shard[i] = next(SHARD);
    for (uint32_t i = 0; i < it.banks; i += 2) {
        uint32_t two = next(CORES);
        it.cores[i] = two & 0xFFFF;
        it.cores[i + 1] = two >> 16;
    }
    return it;
}

template <bool sharded, bool dram> struct AccessorKind : Distribution {
    static constexpr bool is_interleaved = !sharded, is_dram = dram;
    static constexpr bool is_static = false, has_static_rank = false, tensor_shape_static = false;
};

template <uint32_t... listed> struct Listed {
    static constexpr std::array<uint32_t, sizeof...(listed)> words{listed...};
};
struct ByPosition {
    static constexpr auto words = COMPILE_ARGUMENTS;
};

template <class List, size_t first, size_t first_common> class AccessorArguments {
    static constexpr auto words = List::words;
    static constexpr uint32_t bits = first < words.size() ? words[first] : 0;
    static constexpr Distribution fixed = read_distribution(words, first, [](int) { return 0u; });
    uint32_t first_common_ = first_common == tensor_accessor::UNKNOWN ? 0 : first_common;

public:
    static constexpr bool is_sharded = bits & SHARDED, is_dram = bits & IN_DRAM;
    static constexpr uint32_t AlignedPageSize = fixed.page_bytes;
    using Kind = AccessorKind<is_sharded, is_dram>;

    constexpr AccessorArguments() {}
    explicit constexpr AccessorArguments(uint32_t offset) : first_common_(offset) {}

    constexpr Distribution distribution() const {
        if (bits < RANK) return fixed;
        auto common = [&](uint32_t at) { return get_common_arg_val<uint32_t>(first_common_ + at); };
        return read_distribution(words, first, common);
    }
    constexpr uint32_t get_aligned_page_size() const { return distribution().page_bytes; }
    constexpr uint32_t get_rank() const { return distribution().axes; }
    constexpr uint32_t get_num_banks() const { return distribution().banks; }
    static constexpr uint32_t num_compile_time_args() { return fixed.compile_words; }
    static constexpr uint32_t next_compile_time_args_offset() {
        return first + fixed.compile_words;
    }
    constexpr uint32_t num_common_runtime_args() const {
        return bits & (RANK | BANKS) ? distribution().common_words : fixed.common_words;
    }
    constexpr uint32_t next_common_runtime_args_offset() const {
        return first_common_ + num_common_runtime_args();
    }
};
}  // namespace tsr

template <size_t first, size_t first_common = tensor_accessor::UNKNOWN>
struct TensorAccessorArgs : tsr::AccessorArguments<tsr::ByPosition, first, first_common> {
    constexpr TensorAccessorArgs() {}
    explicit constexpr TensorAccessorArgs(uint32_t offset)
        : TensorAccessorArgs::AccessorArguments(offset) {}
};

namespace tensor_accessor {
template <uint32_t address, uint32_t... words> struct TensorBindingToken {
    using args_t = tsr::AccessorArguments<tsr::Listed<words...>, 0, 0>;
    static constexpr args_t args{};
};

class Page {
public:
    Page(uint64_t address, uint32_t id) : address_(address), id_(id) {}
    uint64_t noc_addr() const { return address_; }
    uint32_t page_id() const { return id_; }

private:
    uint64_t address_;
    uint32_t id_;
};

class Pages {
public:
    void add(Page page) { pages_.push_back(page); }
    auto begin() const { return pages_.begin(); }
    auto end() const { return pages_.end(); }

private:
    std::vector<Page> pages_;
};
}  // namespace tensor_accessor

namespace tsr {
class Accessor {
public:
    uint32_t bank_base_address, page_size;

    Accessor() = default;
    Accessor(const Distribution &spread, uint32_t address, uint32_t page_bytes)
        : bank_base_address(address),
          page_size(page_bytes ? page_bytes : tsr_page_bytes(address)),
          spread_(spread) {}

    uint32_t get_bank_base_address() const { return bank_base_address; }
    uint32_t get_aligned_page_size() const { return page_size; }
    const Distribution &dspec() const { return spread_; }

    uint64_t get_noc_addr(uint32_t page, uint32_t offset = 0, uint8_t = noc_index) const {
        if (spread_.axes == 0) return page_address(bank_base_address, page_size, page, offset);
        uint32_t shard = 0, within = 0;
        for (uint32_t i = spread_.axes; i-- > 0; page /= spread_.shape[i]) {
            uint32_t at = page % spread_.shape[i];
            shard += at / spread_.shard[i] * spread_.shard_grid_strides()[i];
            within += at % spread_.shard[i] * spread_.shard_strides()[i];
        }
        return get_shard_noc_addr(shard, within * page_size + offset);
    }
    uint64_t get_shard_noc_addr(uint32_t shard, uint32_t offset = 0, uint8_t = noc_index) const {
        uint32_t bank = shard % spread_.banks, place = shard / spread_.banks;
        if (spread_.contiguous) {
            uint32_t run = spread_.num_shards() / spread_.banks;
            bank = shard / run;
            place = shard % run;
        }
        uint32_t address = bank_base_address + place * spread_.shard_volume() * page_size + offset;
        uint32_t core = spread_.cores[bank];
        bool is_on_cores = bank_base_address < MEMORY_END;
        return noc_address(core >> 8, is_on_cores ? core & 255 : BANK_ROW, address);
    }

    bool is_local_bank(uint32_t x, uint32_t y, uint8_t = 0) const { return is_local(x, y); }
    bool is_local_addr(uint64_t address, uint8_t = 0) const { return is_local(address); }
    bool is_local_page(uint32_t page, uint8_t = 0) const { return is_local(get_noc_addr(page)); }
    bool is_local_shard(uint32_t id, uint8_t = 0) const { return is_local(get_shard_noc_addr(id)); }

    tensor_accessor::Pages pages(uint32_t first = 0, uint32_t end = 0, uint8_t = 0) const {
        tensor_accessor::Pages found;
        for (uint32_t page = first; page < (end ? end : spread_.tensor_volume()); page++) {
            found.add({get_noc_addr(page), page});
        }
        return found;
    }
    // The pages of a shard that lie within the tensor.
    tensor_accessor::Pages shard_pages(uint32_t shard, uint32_t first = 0, uint32_t end = 0,
                                       uint8_t = 0) const {
        const Distribution &it = spread_;
        tensor_accessor::Pages found;
        for (uint32_t within = first; within < (end ? end : it.shard_volume()); within++) {
            uint32_t page = 0;
            bool inside = true;
            for (uint32_t i = 0; i < it.axes; i++) {
                uint32_t corner = shard / it.shard_grid_strides()[i] % it.shard_grid()[i];
                uint32_t at = corner * it.shard[i] + within / it.shard_strides()[i] % it.shard[i];
                inside &= at < it.shape[i];
                page += at * it.tensor_strides()[i];
            }
            if (inside) found.add({get_shard_noc_addr(shard, within * page_size), page});
        }
        return found;
    }

private:
    Distribution spread_;
};
}  // namespace tsr

template <class Kind> struct TensorAccessor : tsr::Accessor {
    using DSpec = Kind;
    static constexpr bool is_dram = Kind::is_dram;

    template <class List, size_t first, size_t common>
    TensorAccessor(const tsr::AccessorArguments<List, first, common> &arguments, uint32_t address,
                   uint32_t page_bytes = 0)
        : Accessor(arguments.distribution(), address,
                   page_bytes ? page_bytes : arguments.get_aligned_page_size()) {}
    template <uint32_t address, uint32_t... words>
    TensorAccessor(tensor_accessor::TensorBindingToken<address, words...> token)
        : TensorAccessor(token.args, address) {}
};
template <class Arguments>
TensorAccessor(const Arguments &, uint32_t, uint32_t = 0)
    -> TensorAccessor<typename Arguments::Kind>;
template <class Token> TensorAccessor(Token) -> TensorAccessor<typename Token::args_t::Kind>;

struct AbstractTensorAccessorWrapper : tsr::Accessor {
    AbstractTensorAccessorWrapper() = default;
    AbstractTensorAccessorWrapper(const tsr::Accessor &accessor) : Accessor(accessor) {}
};
template <class Accessor> struct PageView : tsr::Accessor {
    explicit PageView(const Accessor &accessor) : tsr::Accessor(accessor) {}
};
template <class Accessor> struct ShardView {
    const Accessor &accessor;
    explicit ShardView(const Accessor &viewed) : accessor(viewed) {}
    bool is_local_shard(uint32_t id, uint8_t = 0) const { return accessor.is_local_shard(id); }
    uint64_t get_noc_addr(uint32_t shard, uint32_t offset = 0, uint8_t = noc_index) const {
        return accessor.get_shard_noc_addr(shard, offset);
    }
};

template <uint32_t count, uint32_t first> constexpr auto make_tensor_accessor_args_tuple() {
    if constexpr (count == 0) {
        return std::tuple<>();
    } else {
        constexpr uint32_t next = TensorAccessorArgs<first>::next_compile_time_args_offset();
        return std::tuple_cat(std::tuple(TensorAccessorArgs<first>()),
                              make_tensor_accessor_args_tuple<count - 1, next>());
    }
}
// The tensors' addresses are consecutive run-time arguments.
template <class... Arguments>
auto make_tensor_accessor_tuple(const std::tuple<Arguments...> &all, uint32_t first_address) {
    auto make = [&](const auto &...each) {
        return std::tuple<TensorAccessor<typename Arguments::Kind>...>{
            {each, get_arg_val<uint32_t>(first_address++)}...};
    };
    return std::apply(make, all);
}
template <class... Tokens> auto make_tensor_accessors(const std::tuple<Tokens...> &) {
    return std::tuple<decltype(TensorAccessor(Tokens()))...>(Tokens()...);
}
template <class... Accessors>
auto make_abstract_tensor_accessor_wrappers(const std::tuple<Accessors...> &all) {
    using Wrappers = std::array<AbstractTensorAccessorWrapper, sizeof...(Accessors)>;
    return std::apply([](const auto &...each) { return Wrappers{each...}; }, all);
}
