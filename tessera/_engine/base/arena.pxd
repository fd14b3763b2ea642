# Memory with one owner: everything taken from an arena is released together. Sizes have 64 bits on
# every host, and one that the address space cannot hold is a want of memory.
from libc.stdint cimport int32_t, uint64_t

from tessera._engine.base.abi cimport tsr_allocator, tsr_error


cdef extern from "platform/host.h" nogil:
    const uint64_t HOST_MAX_BYTES

cdef enum:
    ALIGNMENT = 64

cdef struct Arena:  # may be moved by copying, also into memory of its own
    tsr_allocator allocator
    void *blocks
    char *spare  # small requests share a block
    size_t spare_bytes


# NULL means the C library's allocator. Refuses one that lacks a function.
cdef extern int arena_open(
    Arena *arena, const tsr_allocator *allocator, tsr_error *error
) noexcept nogil

# count * size zeroed bytes at ALIGNMENT. NULL only for want of memory, never for a size of 0.
cdef extern void *arena_take(Arena *arena, uint64_t count, uint64_t size) noexcept nogil

# `size` bytes whose contents mean nothing. They are touched, so that their first use meets no page
# faults; that can take seconds, and ends early once `cancel`, which may be NULL, is set.
cdef extern void *arena_take_scratch(
    Arena *arena, uint64_t size, const volatile int32_t *cancel
) noexcept nogil

# `size` bytes whose contents mean nothing. A large block costs memory only where it is touched.
cdef extern void *arena_take_untouched(Arena *arena, uint64_t size) noexcept nogil

# A copy of `size` bytes, at ALIGNMENT.
cdef extern void *arena_copy(Arena *arena, const void *data, size_t size) noexcept nogil

cdef extern void arena_release(Arena *arena) noexcept nogil

cdef extern int out_of_memory(tsr_error *error) noexcept nogil

# TSR_LIMIT_EXCEEDED if `what` needs more bytes than one block can have on this host.
cdef extern int check_addressable(uint64_t size, const char *what, tsr_error *error) noexcept nogil
