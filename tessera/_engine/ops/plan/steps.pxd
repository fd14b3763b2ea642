# A plan: the steps that run a graph, and where each tensor lives. And how a rule adds a step.
#
# Every tensor between steps is dense and row-major in its own type, so any step may follow any
# other, and the interpreter can take any node that the rules leave.
#
# A rule sees every open axis at its most. A run has its own shapes and counts, in frame.graph, so a
# step that takes open shapes keeps the numbers of its nodes, and no pointers to them nor sizes.
from libc.stdint cimport int32_t, int64_t, uint64_t

from tessera._engine.base.abi cimport tsr_error
from tessera._engine.base.arena cimport Arena
from tessera._engine.base.kernel_sets cimport KernelSet
from tessera._engine.base.stop cimport Stop
from tessera._engine.ops.graph cimport Graph, Node


cdef enum:
    # The SLACK bytes before and after a computed tensor, an input or a state may be read but not
    # written, and it starts on a cache line unless it is a view. Constants have no slack.
    SLACK = 64

cdef struct Frame:  # what a session lends to a step
    const Graph *graph  # with this run's shapes
    void **data  # each tensor's elements, by node; they may lie elsewhere in the next run
    void **state  # PlanStep.state_bytes at a cache line, by the step's last node
    int threads  # the most that the step may pass to pool_run
    char *shared  # PlanStep.shared_bytes at a cache line; holds whatever an earlier step left
    char *scratch  # the same for each worker, through worker_scratch
    uint64_t scratch_pitch
    Stop *stop  # a long step asks it between parts, and may then leave its result unfinished

ctypedef void (*RunStep)(const void *context, const Frame *frame) noexcept nogil

cdef struct PlanStep:
    RunStep run  # allocates nothing and cannot fail; its result overlaps nothing that it reads
    const void *context  # in the planner's arena, and never written by a run
    const char *kernel  # for explain(); lives as long as the arena
    uint64_t shared_bytes, scratch_bytes
    # Without it, add_step declines nodes with open shapes. With it, an operand may be empty in a
    # run. The step is skipped when its result is empty, unless it has state_bytes.
    bint takes_open
    # Memory that lasts as long as the session, for an `append` that the step has taken in. It is
    # never zeroed, nor touched in advance. Only the rows before this run's are committed: a run
    # that failed, or one before a reset, may have left anything after them.
    uint64_t state_bytes

cdef enum:  # where a tensor is stored
    IN_RUN  # in memory that other tensors of the run use before and after it
    IN_STATE  # in the bank that holds the state
    IN_NEXT_STATE  # in the other bank, which holds the state once the run has succeeded
    IN_LASTING  # in memory of its own, where it is appended to

cdef struct Slot:  # a node's part in a plan
    PlanStep step  # run is NULL unless a step ends at this node
    int owner  # the node whose step computes this one, or -1
    int home  # the node whose memory holds this tensor: itself, unless it is a view
    int64_t inside  # a view's offset in its home, in bytes
    int also_reads  # a tensor that its step reads although it is no operand, or -1
    bint needed  # an output or a state depends on it
    int reader  # its last needed reader, or -1
    int readers  # how often needed nodes, outputs and states read it
    const char *declined  # why a rule left it to the interpreter, or NULL
    const void *widened[2]  # a table's entries as 32-bit and 64-bit lanes, once a chain needs them
    int region
    int64_t offset  # in its region; -1 for a constant and for a tensor that is never stored
    int64_t state_offset  # of its step's state_bytes, in the lasting region

cdef struct Plan:
    Slot *slots  # by node
    int step_count
    int32_t *order  # the nodes at which steps end, ascending
    uint64_t tensor_bytes, bank_bytes, lasting_bytes  # of the regions
    uint64_t shared_bytes, scratch_bytes

cdef struct Planner:
    const Graph *graph
    Slot *slots
    const KernelSet *kernels  # never the reference in a rule
    const volatile int32_t *cancel  # may be NULL
    Arena *arena  # lives as long as the model
    Arena *temporary  # released when planning ends
    tsr_error *error

# A rule is offered, in turn, each needed node that is not empty and that no step has yet. It adds a
# step, declines or does nothing, and returns TSR_OK. Only want of memory is an error.
ctypedef int (*Rule)(Planner *planner, int node) noexcept nogil


# Gives `step` these nodes, in ascending order. It runs at the last one, and stores that tensor
# alone, so nothing outside `nodes` may read the others. All their other operands are alive then.
cdef extern void add_step(
    Planner *planner, PlanStep step, const int *nodes, int count
) noexcept nogil

# Lets `node` share the memory of `source`, which holds its bytes from `inside` on.
cdef extern void add_view(Planner *planner, int node, int source, int64_t inside) noexcept nogil

# Says that `node` is made straight from `source`, which its first operand comes from through first
# operands. The nodes between are dropped unless something else reads them.
cdef extern void bypass(Planner *planner, int node, int source) noexcept nogil

# Records why `node` gets no fast kernel here. Returns TSR_OK.
cdef extern int decline(Planner *planner, int node, const char *reason) noexcept nogil

# The one node that reads `node`, if it does so once, and no step has it yet; otherwise -1.
cdef extern int sole_reader(const Planner *planner, int node) noexcept nogil


cdef inline PlanStep new_step(RunStep run, const void *context, const char *kernel) noexcept nogil:
    cdef PlanStep step
    step.run, step.context, step.kernel = run, context, kernel
    step.shared_bytes = step.scratch_bytes = step.state_bytes = 0
    step.takes_open = False
    return step


cdef inline PlanStep open_step(RunStep run, const void *context, const char *kernel) noexcept nogil:
    cdef PlanStep step = new_step(run, context, kernel)
    step.takes_open = True
    return step


cdef inline const Node *node_at(const Planner *planner, int node) noexcept nogil:
    return &planner.graph.nodes[node]


cdef inline void *worker_scratch(const Frame *frame, int worker) noexcept nogil:
    return frame.scratch + worker * frame.scratch_pitch
