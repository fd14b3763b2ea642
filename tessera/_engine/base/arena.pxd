# Memory with one owner: everything taken from an arena is released together.
from tessera._engine.base.abi cimport tsr_allocator, tsr_error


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
cdef extern void *arena_take(Arena *arena, size_t count, size_t size) noexcept nogil

cdef extern void arena_release(Arena *arena) noexcept nogil

cdef extern int out_of_memory(tsr_error *error) noexcept nogil
