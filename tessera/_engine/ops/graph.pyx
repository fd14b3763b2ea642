from libc.stdint cimport int64_t, uint64_t

from derived.operators cimport OP_CONSTANT
from tessera._engine.base.abi cimport tsr_dtype_size
from tessera._engine.base.checked cimport Range
from tessera._engine.base.elements cimport scan_range


cdef uint64_t node_bytes(const Node *node) noexcept nogil:
    return node.count * tsr_dtype_size(node.dtype)


cdef Range channel_range(const Node *node, int64_t channel) noexcept nogil:
    cdef int64_t extent = last_extent(node)
    if channel < 0 or extent <= 1 or node.channels == 1:
        return node.range
    if node.columns:
        return node.columns[channel]
    if node.op == OP_CONSTANT:
        return scan_range(node.data, node.dtype, channel, node.count // extent, extent)
    return node.ranges[channel]


cdef void broadcast_strides(const Node *node, int rank, int64_t *strides) noexcept nogil:
    cdef int64_t stride = 1, extent
    cdef int back
    for back in range(1, rank + 1):
        extent = node.shape[node.rank - back] if back <= node.rank else 1
        strides[rank - back] = 0 if extent == 1 else stride
        stride *= extent


cdef bint next_index(int64_t *index, const int64_t *shape, int rank) noexcept nogil:
    cdef int axis
    for axis in range(rank - 1, -1, -1):
        index[axis] += 1
        if index[axis] < shape[axis]:
            return True
        index[axis] = 0
    return False
