/* A kernel set: all that one kind of CPU runs. Each has a folder, whose set.c holds its record. */
#ifndef TESSERA_KERNEL_SETS_H
#define TESSERA_KERNEL_SETS_H

/* A table that a set leaves NULL is its parent's. */
typedef struct KernelSet {
    const char *name;
    const struct KernelSet *parent;
    /* Whether a CPU that runs the parent runs this set too. NULL if every one does. set.c is
     * compiled without the set's flags, so that this runs anywhere. */
    int (*detect)(void);
    const struct DenseKernels *dense;
    const struct LaneKernels *narrow, *wide;
    const struct ByteKernels *bytes;
    const struct PickKernel *pick;
    const struct LinearKernels *linear;
    const struct RowKernels *rows;
    const struct AttentionKernels *attention;
    const struct StridedKernels *strided;
    const struct TileMatmul *tile_matmul;
} KernelSet;

/* The interpreter's. It is the root of the others, and has only the last two tables. */
extern const KernelSet KERNELS_REFERENCE;

/* Fills `found` with the set of this name, or the fastest for NULL and "auto", and with all that it
 * inherits. False if this CPU cannot run it. */
int find_kernel_set(const char *name, KernelSet *found);

#endif
