from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy, memset

from tessera._engine.base.abi cimport (
    TSR_INVALID_ARGUMENT, TSR_LIMIT_EXCEEDED, TSR_OK, TSR_OUT_OF_MEMORY, tsr_allocator, tsr_error,
)
from tessera._engine.base.calls cimport check_cancel
from tessera._engine.base.host cimport host_allocate, host_allocate_sparse, host_release
from tessera._engine.base.status cimport fail, with_commas


cdef extern from "sanitizers.h" nogil:
    bint CHECKS_ADDRESSES

cdef enum:
    SHARED_BLOCK = 16384
    TOUCHED_AT_ONCE = 1 << 23


cdef int arena_open(Arena *arena, const tsr_allocator *allocator, tsr_error *error) noexcept nogil:
    memset(arena, 0, sizeof(Arena))
    arena.allocator.allocate, arena.allocator.release = host_allocate, host_release
    if allocator:
        if not allocator.allocate or not allocator.release:
            return fail(error, TSR_INVALID_ARGUMENT, "an allocator needs both of its functions")
        arena.allocator = allocator[0]
    return TSR_OK


cdef char *link_block(Arena *arena, uint64_t size) noexcept nogil:
    """A block's first cache line links it to the one before."""
    if size > HOST_MAX_BYTES - ALIGNMENT:
        return NULL
    cdef void *block = arena.allocator.allocate(
        arena.allocator.context, ALIGNMENT + size, ALIGNMENT
    )
    if not block:
        return NULL
    (<void **>block)[0] = arena.blocks
    arena.blocks = block
    return <char *>block + ALIGNMENT


cdef char *new_block(Arena *arena, uint64_t size) noexcept nogil:
    cdef char *block = link_block(arena, size)
    return <char *>memset(block, 0, size) if block else NULL


cdef void *arena_take(Arena *arena, uint64_t count, uint64_t size) noexcept nogil:
    if size and count > HOST_MAX_BYTES // size:
        return NULL
    if CHECKS_ADDRESSES or count * size > SHARED_BLOCK // 4:
        return new_block(arena, count * size)
    cdef uint64_t taken = (count * size // ALIGNMENT + 1) * ALIGNMENT
    if taken > arena.spare_bytes:
        arena.spare = new_block(arena, SHARED_BLOCK)
        arena.spare_bytes = SHARED_BLOCK if arena.spare else 0
        if not arena.spare:
            return NULL
    arena.spare += taken
    arena.spare_bytes -= taken
    return arena.spare - taken


cdef void *arena_take_scratch(
    Arena *arena, uint64_t size, const volatile int32_t *cancel
) noexcept nogil:
    if size <= TOUCHED_AT_ONCE:
        return arena_take(arena, size, 1)
    cdef char *block = link_block(arena, size)
    cdef uint64_t done = 0
    while block and done < size and not check_cancel(cancel, NULL):
        memset(block + done, 0, min(size - done, <uint64_t>TOUCHED_AT_ONCE))
        done += TOUCHED_AT_ONCE
    return block


cdef void *arena_take_untouched(Arena *arena, uint64_t size) noexcept nogil:
    if size <= SHARED_BLOCK:
        return arena_take(arena, size, 1)
    cdef tsr_allocator usual = arena.allocator
    if usual.allocate == host_allocate:
        arena.allocator.allocate = host_allocate_sparse
    cdef char *block = link_block(arena, size)
    arena.allocator = usual
    return block


cdef void *arena_copy(Arena *arena, const void *data, size_t size) noexcept nogil:
    cdef void *copy = link_block(arena, size) if size > SHARED_BLOCK else arena_take(arena, size, 1)
    return memcpy(copy, data, size) if copy else NULL


cdef void arena_release(Arena *arena) noexcept nogil:
    cdef Arena held = arena[0]  # the arena may live in one of its own blocks
    cdef void *block
    arena.blocks, arena.spare_bytes = NULL, 0
    while held.blocks:
        block = held.blocks
        held.blocks = (<void **>block)[0]
        held.allocator.release(held.allocator.context, block)


cdef int out_of_memory(tsr_error *error) noexcept nogil:
    return fail(error, TSR_OUT_OF_MEMORY, "the allocator has no more memory")


cdef int check_addressable(uint64_t size, const char *what, tsr_error *error) noexcept nogil:
    if size <= HOST_MAX_BYTES:
        return TSR_OK
    return fail(error, TSR_LIMIT_EXCEEDED, "%s needs %s bytes, past the %s that this machine can "
                "address; use a 64-bit one", what, with_commas(size).text,
                with_commas(HOST_MAX_BYTES).text)
