# csrc/kernels/sets.h, which holds the contracts. Each engine gives its own tables their types.


cdef extern from "kernels/sets.h" nogil:
    ctypedef struct KernelSet:
        const char *name
        const KernelSet *parent
        const void *dense
        const void *narrow
        const void *wide
        const void *bytes
        const void *pick
        const void *linear
        const void *rows
        const void *attention
        const void *strided

    const KernelSet KERNELS_REFERENCE
    bint find_kernel_set(const char *name, KernelSet *found)


cdef inline bint is_reference(const KernelSet *kernels) noexcept nogil:
    return kernels.parent == NULL
