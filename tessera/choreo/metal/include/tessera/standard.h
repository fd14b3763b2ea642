// The standard headers that tt-metal's own bring in. They are compiled once, and then reused.
#include <stdint.h>
#include <string.h>
#include <sys/types.h>

// The compiler would expand these in place, where the recorder does not see them.
#define __builtin_memcpy memcpy
#define __builtin_memmove memmove
#define __builtin_memset memset

#include <algorithm>
#include <array>
#include <climits>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <optional>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

// A device's library leaves this name to the kernel.
#undef M_PI
