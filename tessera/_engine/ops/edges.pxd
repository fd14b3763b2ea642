# Between a caller's buffers, at any alignment, and a session's tensors.
from tessera._engine.base.abi cimport tsr_error, tsr_port_info
from tessera._engine.base.kernel_sets cimport KernelSet
from tessera._engine.ops.graph cimport Node


# INPUT-1 and EDGE-1.
cdef extern int take_input(
    const tsr_port_info *port, const Node *node, const void *given, void *tensor,
    const KernelSet *kernels, tsr_error *error,
) noexcept nogil

# EDGE-2 and EDGE-3.
cdef extern void give_output(
    const tsr_port_info *port, const Node *node, const void *tensor, void *wanted
) noexcept nogil
