# Describes each contraction as a convolution: the geometry and operands of a Problem and its Layer.
from tessera._engine.ops.dense.layer cimport Problem
from tessera._engine.ops.graph cimport Graph, Node


# Whether `conv` can take the constant border of `pad`, its source, as padding of its own.
cdef extern bint dense_can_absorb(
    const Graph *graph, const Node *pad, const Node *conv
) noexcept nogil

# Of Problem.sums, a conv or conv_transpose. `pad` may be NULL.
cdef extern void dense_describe_conv(
    const Graph *graph, Problem *problem, const Node *pad
) noexcept nogil

# Of Problem.sums, a matmul.
cdef extern void dense_describe_matmul(const Graph *graph, Problem *problem) noexcept nogil

# Sees a line of pixels as the family needs it: DEPTHWISE weaves rows, and GEMM reads along one.
cdef extern void dense_orient(Problem *problem) noexcept nogil
