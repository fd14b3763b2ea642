from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from tessera._engine.base.arena cimport ALIGNMENT
from tessera._engine.base.checked cimport ceil_div, round_up
from tessera._engine.base.stop cimport must_stop
from tessera._engine.ops.graph cimport last_extent
from tessera._engine.ops.operators.heads cimport heads_in, items_in, rows_in
from tessera._engine.ops.rows.kernels cimport MARGIN
from tessera._engine.ops.stream.kernels cimport share_out


cdef enum:
    ELEMENT_WORK = 32
    CHUNK = MARGIN  # keys that one thread packs: whole panels, so that no two write one line


cdef Cache cache_for(const AttentionKernels *kernels, const Node *k, const Node *v) noexcept nogil:
    cdef int64_t room = round_up(rows_in(k), MARGIN), panel = 2 * kernels.lanes
    cdef Cache cache
    memset(&cache, 0, sizeof(cache))
    cache.kernels = kernels
    cache.groups, cache.pitch = items_in(k) * heads_in(k), heads_in(k)
    cache.depth, cache.width = last_extent(k), last_extent(v)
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


cdef int64_t chunks_of(const Cache *cache) noexcept nogil:
    return ceil_div(cache.end, CHUNK) - cache.first // CHUNK


cdef int64_t filling_work(const Cache *cache) noexcept nogil:
    return ELEMENT_WORK * (cache.end - cache.first) * cache.groups * (cache.depth + cache.width)


cdef void fill_stretch(
    const void *context, const Frame *frame, int64_t first, int64_t end, void *scratch
) noexcept nogil:
    """A unit is one chunk of one group."""
    cdef const Cache *cache = <const Cache *>context
    cdef int64_t chunks = chunks_of(cache), unit, item, start, stop, row
    cdef Group group
    for unit in range(first, end):
        if must_stop(frame.stop):
            return
        group, item = group_of(cache, unit // chunks), unit // chunks // cache.pitch
        start = (cache.first // CHUNK + unit % chunks) * CHUNK
        start, stop = max(start, cache.first), min(start + CHUNK, cache.end)
        row = item * (cache.end - cache.first) + start - cache.first
        row = row * cache.pitch + unit // chunks % cache.pitch
        cache.kernels.pack(&group, cache.k + row * cache.depth, cache.v + row * cache.width,
                           cache.pitch, start, stop - start)


cdef void fill_cache(const Cache *cache, const Frame *frame) noexcept nogil:
    share_out(fill_stretch, cache, frame, cache.groups * chunks_of(cache), filling_work(cache))


cdef void fill_group(const Cache *cache, const Frame *frame, int64_t group) noexcept nogil:
    fill_stretch(cache, frame, group * chunks_of(cache), (group + 1) * chunks_of(cache), NULL)
