// A kernel's arguments, by position and by name. The launch's bindings come before this file.
#pragma once

template <class T, class... Values>
constexpr std::array<T, sizeof...(Values)> make_array(Values... values) {
    return {T(values)...};
}

constexpr auto kernel_compile_time_args = tsr::COMPILE_ARGUMENTS;

template <uint32_t index> constexpr uint32_t get_ct_arg() {
    static_assert(index < kernel_compile_time_args.size(), "the launch has too few compile_args");
    return kernel_compile_time_args[index];
}
#define get_compile_time_arg_val(index) get_ct_arg<(index)>()

namespace tsr {
uint32_t the_launch_has_no_named_compile_arg_of_this_name();
}

constexpr uint32_t get_named_compile_time_arg_val(std::string_view name) {
    for (const auto &[known, value] : tsr::NAMED_COMPILE_ARGUMENTS) {
        if (known == name) return value;
    }
    return tsr::the_launch_has_no_named_compile_arg_of_this_name();
}

inline uintptr_t get_arg_addr(int index) { return tsr::tsr_argument_address(false, index); }
inline uintptr_t get_common_arg_addr(int index) { return tsr::tsr_argument_address(true, index); }

namespace tsr {
// A device's size_t and pointers have 32 bits, and the host's have more.
template <class T> T argument_at(uintptr_t address) {
    if constexpr (sizeof(T) > 4) {
        return T(uintptr_t{*reinterpret_cast<uint32_t *>(address)});
    } else {
        return *reinterpret_cast<T *>(address);
    }
}
}  // namespace tsr

template <class T> T get_arg_val(int index) { return tsr::argument_at<T>(get_arg_addr(index)); }
template <class T> T get_common_arg_val(int index) {
    return tsr::argument_at<T>(get_common_arg_addr(index));
}
inline uint32_t get_vararg(uint32_t index) { return get_arg_val<uint32_t>(index); }
inline uint32_t get_common_vararg(uint32_t index) { return get_common_arg_val<uint32_t>(index); }
constexpr uint32_t get_compile_time_vararg(uint32_t index) { return tsr::COMPILE_ARGUMENTS[index]; }
template <uint32_t index> constexpr uint32_t get_compile_time_vararg() {
    return get_ct_arg<index>();
}
constexpr uint32_t get_num_compile_time_varargs() { return tsr::COMPILE_ARGUMENTS.size(); }

namespace experimental {
template <class T> struct CtaVal {
    T value;
};
template <class T> struct RtaArg {
    uint32_t index;
};
template <class T> constexpr T get_arg(CtaVal<T> argument) { return argument.value; }
template <class T> T get_arg(RtaArg<T> argument) { return get_arg_val<T>(argument.index); }
}  // namespace experimental
using experimental::get_arg;

namespace dfb {
enum class AccessPattern { UNKNOWN, STRIDED, ALL, BLOCKED };
}

// What the names in dfb::, sem::, tensor:: and scratch:: stand for.
template <int = 0> struct DFBBindingToken {
    uint16_t id;
    constexpr operator uint32_t() const { return id; }
};
enum class SemScope : uint8_t { LOCAL_NONATOMIC, DM_LOCAL_CACHED, EXTERNAL, COMPUTE_ATOMIC };
struct SemaphoreBindingToken {
    uint32_t id;
    SemScope scope = SemScope::LOCAL_NONATOMIC;
};
struct ScratchpadBindingToken {
    uint32_t address, bytes;
};
namespace tensor_accessor {
// `words` are what TensorAccessorArgs would find among the compile-time arguments.
template <uint32_t address, uint32_t... words> struct TensorBindingToken;
using NullTensorBindingToken = TensorBindingToken<0>;
}  // namespace tensor_accessor

namespace tsr {
// The argument of get_token_if_present.
template <size_t size> struct Name {
    char text[size];
    constexpr Name(const char (&given)[size]) { std::copy_n(given, size, text); }
    constexpr bool operator==(std::string_view other) const { return other == text; }
};
}  // namespace tsr
