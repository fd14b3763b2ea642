from libc.stdint cimport int32_t, int64_t

from tessera._engine.base.arena cimport ALIGNMENT
from tessera._engine.base.checked cimport ceil_div, round_up
from tessera._engine.ops.rows.kernels cimport MARGIN
from tessera._engine.ops.stream.kernels cimport share_out


cdef enum:
    ELEMENT_WORK = 32
    CHUNK = MARGIN  # keys that one thread packs: whole panels, so that no two write one line

cdef struct Filling:
    const Cache *cache
    const int32_t *k
    const int32_t *v
    int64_t first, end, chunks


cdef Cache cache_for(const AttentionKernels *kernels, const Node *k, const Node *v) noexcept nogil:
    cdef int64_t room = round_up(k.shape[0], MARGIN), panel = 2 * kernels.lanes
    cdef Cache cache
    cache.kernels, cache.memory = kernels, NULL
    cache.groups, cache.depth, cache.width = k.shape[1], k.shape[2], v.shape[2]
    cache.key_bytes = room * ceil_div(cache.depth, 2) * sizeof(int32_t)
    # The odd line keeps a key's words in different sets of the processor's cache.
    cache.value_pitch = room // 2 * panel * sizeof(int32_t) + ALIGNMENT
    cache.value_bytes = ceil_div(cache.width, panel) * cache.value_pitch
    cache.exponent_bytes = (room + MARGIN) * sizeof(int32_t)
    cache.group_bytes = cache.key_bytes + cache.value_bytes + 2 * cache.exponent_bytes
    return cache


cdef Group group_of(const Cache *cache, int64_t index) noexcept nogil:
    cdef char *keys = cache.memory + index * cache.group_bytes
    cdef char *exponents = keys + cache.key_bytes + cache.value_bytes
    return Group(keys, keys + cache.key_bytes, <int32_t *>exponents,
                 <int32_t *>(exponents + cache.exponent_bytes), cache.value_pitch, cache.depth,
                 cache.width)


cdef void fill_stretch(
    const void *context, const Frame *frame, int64_t first, int64_t end, void *scratch
) noexcept nogil:
    cdef const Filling *it = <const Filling *>context
    cdef const Cache *cache = it.cache
    cdef int64_t unit, start, stop, row
    cdef Group group
    for unit in range(first, end):
        group = group_of(cache, unit // it.chunks)
        start = (it.first // CHUNK + unit % it.chunks) * CHUNK
        start, stop = max(start, it.first), min(start + CHUNK, it.end)
        row = (start - it.first) * cache.groups + unit // it.chunks
        cache.kernels.pack(&group, it.k + row * cache.depth, it.v + row * cache.width, cache.groups,
                           start, stop - start)


cdef void fill_cache(
    const Cache *cache, const Frame *frame, const int32_t *k, const int32_t *v, int64_t first,
    int64_t end,
) noexcept nogil:
    cdef Filling filling = Filling(cache, k, v, first, end, ceil_div(end, CHUNK) - first // CHUNK)
    cdef int64_t elements = (end - first) * cache.groups * (cache.depth + cache.width)
    if elements:
        share_out(fill_stretch, &filling, frame, cache.groups * filling.chunks,
                  ELEMENT_WORK * elements)
