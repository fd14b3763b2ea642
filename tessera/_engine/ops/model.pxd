# What a tsr_model is.
from libc.stdint cimport uint64_t

from tessera._engine.base.abi cimport tsr_model_info, tsr_node_info
from tessera._engine.base.arena cimport Arena
from tessera._engine.base.container cimport WORD_BYTES
from tessera._engine.base.kernel_sets cimport KernelSet
from tessera._engine.ops.attachments cimport Attachments
from tessera._engine.ops.graph cimport Graph
from tessera._engine.ops.plan.steps cimport Plan


cdef struct Model:
    Arena arena  # holds the model itself too
    Graph graph
    Plan plan
    KernelSet kernels
    tsr_model_info info
    tsr_node_info *nodes
    Attachments attachments
    char digest[65]
    char lowering[WORD_BYTES]
