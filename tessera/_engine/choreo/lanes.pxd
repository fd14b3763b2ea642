# What the function of an arithmetic node is given beside its arguments, and how it fails.
from derived.choreo_node cimport BodyNode
from derived.choreo_tables cimport choreo_nodes
from tessera._engine.base.abi cimport TSR_UNSUPPORTED, tsr_error
from tessera._engine.base.status cimport fail


cdef struct Lane:
    const BodyNode *node
    tsr_error *error
    bint failed  # without a `status`, the result is past 64 bits
    int status


cdef inline int fail_lane(Lane *lane, int status) noexcept nogil:
    """Gives 0, for the node to return."""
    lane.failed, lane.status = True, status
    return 0


cdef inline int unhandled_node(Lane *lane) noexcept nogil:
    return fail_lane(lane, fail(lane.error, TSR_UNSUPPORTED, 'the node "%s" cannot be computed',
                                choreo_nodes.rows[lane.node.code].name))
