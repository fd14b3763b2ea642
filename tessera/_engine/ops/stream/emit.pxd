# From one node to the chain instructions that compute it in the accumulator.
from libc.stdint cimport int64_t

from tessera._engine.ops.graph cimport Graph, Node
from tessera._engine.ops.stream.kernels cimport Argument, Instruction


cdef enum:
    MAX_INSTRUCTIONS_A_NODE = 14  # with the loads and saves of its operands

cdef struct Emitter:
    Instruction *program
    int length
    int lane_bits
    bint too_narrow  # some value does not fit the lanes, so the program is void


cdef inline Argument immediate(int64_t value) noexcept nogil:
    return Argument(-1, 0, value)


cdef extern Instruction *emit(Emitter *out, int code, int detail, Argument a) noexcept nogil

# Whether there are instructions for this operator. The interpreter runs any other.
cdef extern bint can_emit(int op) noexcept nogil

# Whether the instructions for this operator may take its operands in either order.
cdef extern bint commutes(int op) noexcept nogil

# The accumulator holds the first operand, and `b` and `c` the others. Needs can_emit(node.op).
cdef extern void emit_node(
    Emitter *out, const Graph *graph, const Node *node, Argument b, Argument c
) noexcept nogil
