# What defines an operator: how it is validated, how it is bounded, and its interpreter.
from libc.stdint cimport int64_t, uint64_t

from tessera._engine.base.abi cimport tsr_error
from tessera._engine.base.checked cimport Range
from tessera._engine.ops.graph cimport Graph, Node


cdef struct Proof:  # the certificate's state while it bounds one node
    const Graph *graph
    bint overflow  # some value on the way left 64 bits
    Range partial  # the partial sums so far, with the empty one
    uint64_t work  # terms visited, for the budget
    int status  # a refusal, whose message is in `error`
    tsr_error *error

# Holds shapes and attributes to the operator's rules. Their counts are right already.
ctypedef int (*Check)(const Graph *graph, const Node *node, tsr_error *error) noexcept nogil
# The range of one channel, or of all for -1, of a node that is not empty. Channels come in order.
ctypedef Range (*Bound)(Proof *proof, const Node *node, int64_t channel) noexcept nogil
# Computes a certified node that is not empty. data[i] is the tensor of node i.
ctypedef void (*Evaluate)(const Graph *graph, const Node *node, void **data, void *y) noexcept nogil

cdef struct Operator:
    const char *name
    int least_operands, most_operands
    int attributes, attributes_per_axis
    Check check
    Bound bound
    Evaluate evaluate


cdef extern Operator operator_of(int op) noexcept nogil

# The range of a channel of one of the node's operands, charged to the proof.
cdef extern Range operand_range(
    Proof *proof, const Node *node, int index, int64_t channel
) noexcept nogil

# Whether operand `index` keeps to `allowed`. If not, the proof is refused as operand_range.
cdef extern bint admit(
    Proof *proof, const Node *node, int index, Range allowed, const char *role
) noexcept nogil

cdef extern int expect_shape(
    const Node *node, const int64_t *shape, int rank, tsr_error *error
) noexcept nogil

cdef extern int expect_rank(
    const Node *tensor, int rank, const char *role, tsr_error *error
) noexcept nogil

cdef extern int expect_between(
    int64_t value, int64_t low, int64_t high, const char *what, tsr_error *error
) noexcept nogil

# Merges the first `rank` extents of `tensor` into the `merged` axes of `shape`, as VALUE-4 says.
cdef extern int broadcast_into(
    int64_t *shape, int merged, const Node *tensor, int rank, tsr_error *error
) noexcept nogil
