# What defines an operator: how it is validated, how it is bounded, and its interpreter.
#
# Each row of tessera/ops/_operators.py has, in some file of this folder, a function
#     cdef extern Definition define_NAME() noexcept nogil
# which the derived `operator_of` calls. Without it the library does not link.
from libc.stdint cimport int64_t, uint64_t

from tessera._engine.base.abi cimport tsr_error
from tessera._engine.base.arena cimport Arena
from tessera._engine.base.checked cimport Range
from tessera._engine.base.stop cimport Stop
from tessera._engine.ops.graph cimport Graph, Node


cdef struct Proof:  # the certificate's state while it bounds one node
    const Graph *graph
    bint overflow  # some value on the way left 64 bits
    Range partial  # the partial sums so far, with the empty one
    uint64_t work  # terms visited, for the budget
    int status  # a refusal, whose message is in `error`
    tsr_error *error
    Arena *arena  # the model's

# Holds shapes and attributes to the operator's rules. Their counts are right already.
ctypedef int (*Check)(const Graph *graph, const Node *node, tsr_error *error) noexcept nogil
# The range of one channel, or of all for -1, of a node that is not empty. Channels come in order.
# It holds for every value of the extents.
ctypedef Range (*Bound)(Proof *proof, const Node *node, int64_t channel) noexcept nogil
# Computes a certified node that is not empty. data[i] is the tensor of node i. It may return
# unfinished once `must_stop`.
ctypedef void (*Evaluate)(
    const Graph *graph, const Node *node, void **data, void *y, Stop *stop
) noexcept nogil

# One element of an elementwise node. Operands that it lacks are ignored.
ctypedef int64_t (*Apply)(const Node *node, int64_t a, int64_t b, int64_t c) noexcept nogil
ctypedef int64_t (*CountTerms)(const Graph *graph, const Node *node) noexcept nogil

cdef struct Definition:
    Check check
    # After `check`, if the node or an operand has an open axis: refuses it unless the rules hold
    # for every value of the extents. NULL for an operator that takes only fixed shapes.
    Check check_open
    Bound bound
    Evaluate evaluate
    Apply apply  # NULL outside the elementwise family
    CountTerms multiply_adds  # NULL where there are none to speak of

cdef struct Operator:  # a row of the table
    const char *name
    int since, family
    int least_operands, most_operands
    int attributes, attributes_per_axis
    Definition definition


cdef inline Definition define(Check check, Bound bound, Evaluate evaluate) noexcept nogil:
    return Definition(check, NULL, bound, evaluate, NULL, NULL)


cdef inline Definition define_open(
    Check check, Check check_open, Bound bound, Evaluate evaluate
) noexcept nogil:
    return Definition(check, check_open, bound, evaluate, NULL, NULL)


cdef inline Definition define_sums(
    Check check, Check check_open, Bound bound, Evaluate evaluate, CountTerms multiply_adds
) noexcept nogil:
    return Definition(check, check_open, bound, evaluate, NULL, multiply_adds)


# Both of the definition's checks.
cdef extern int check_node(
    Definition definition, const Graph *g, const Node *node, tsr_error *error
) noexcept nogil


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

# The same for an operand, which the message calls `role`.
cdef extern int expect_operand_shape(
    const Node *tensor, const int64_t *shape, int rank, const char *role, tsr_error *error
) noexcept nogil

cdef extern int expect_rank(
    const Node *tensor, int rank, const char *role, tsr_error *error
) noexcept nogil

cdef extern int expect_between(
    int64_t value, int64_t low, int64_t high, const char *what, tsr_error *error
) noexcept nogil

# For an attribute that is a code. `known` lists the codes that the caller's own branches handle.
cdef extern int expect_known(
    bint known, int64_t code, const char *what, tsr_error *error
) noexcept nogil

# Merges the first `rank` extents of `tensor` into the `merged` axes of `shape`, as VALUE-4 says.
cdef extern int broadcast_into(
    int64_t *shape, int merged, const Node *tensor, int rank, tsr_error *error
) noexcept nogil

# ---- For check_open. Sizes are equal at their most already, so these compare the extents. ----

# `count` axes of `a` from `a_first` on are as many of `b` from `b_first` on, in every run.
cdef extern int expect_same_axes(
    const Graph *g, const Node *a, int a_first, const Node *b, int b_first, int count,
    tsr_error *error,
) noexcept nogil

# The axes of `tensor` from `first` on are fixed.
cdef extern int expect_fixed(
    const Graph *g, const Node *tensor, int first, tsr_error *error
) noexcept nogil

# The same for every axis of the operands from `first` on.
cdef extern int expect_fixed_operands(
    const Graph *g, const Node *node, int first, tsr_error *error
) noexcept nogil

# Each of the first `count` axes of `tensor` is a fixed 1, or the node's that it aligns with.
cdef extern int expect_open_broadcast(
    const Graph *g, const Node *node, const Node *tensor, int count, tsr_error *error
) noexcept nogil

# The check_open of an operator that keeps its first operand's axes but the last, which is fixed on
# both sides, and whose other operands are fixed.
cdef extern int check_open_rows(const Graph *g, const Node *node, tsr_error *error) noexcept nogil

# The check_open of an operator without operands, whose shape is its own affair.
cdef extern int check_open_any(const Graph *g, const Node *node, tsr_error *error) noexcept nogil
