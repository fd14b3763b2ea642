# How a layout is cut up. A tiling is a plain value: making one allocates nothing and cannot fail.
#
# The axes fall into three groups. The destination's fastest are numbered through as one axis of
# *rows*, and the source's fastest of the rest as one axis of *columns*; the others are *outer*.
# A tile is a block of rows by a block of columns, so the rank no longer matters to it.
from libc.stdint cimport int64_t

from tessera._engine.strided.kernels cimport StridedKernels
from tessera._engine.strided.layout cimport MAX_AXES, PairedAxis, PairedLayout


cdef enum:
    DEFAULT_CACHE = 1 << 20  # a core's own cache, from which every threshold is derived
    LEAN_WORDS = 3072  # of scratch: what a caller may be asked to find on its stack
    MAX_COLUMN_AXES = 16

cdef enum TilingRoute:  # the numbers of tsr_route
    ROUTE_EMPTY
    ROUTE_FITS  # left whole, as are the next three: plain loops with one axis in each group
    ROUTE_STREAMS
    ROUTE_WOVEN  # a few planes, interleaved on one side
    ROUTE_ORDERED  # the destination is not injective: row-major, on one thread
    ROUTE_TILED
    ROUTE_STRANDS  # only while choosing: streams, in blocks that a few passes find in cache

cdef struct AxisGroup:
    int first, rank  # in Tiling.axes
    int64_t extent, block, blocks
    int64_t slack  # how far the edges between blocks may move, to fall on cache lines

cdef struct Tiling:
    TilingRoute route
    const StridedKernels *kernels
    int64_t count  # of elements
    int64_t unit  # neighbours on both sides, that move as one: a row or column counts these
    int64_t dst_size, src_size  # of a unit
    int64_t dst_start, src_start
    AxisGroup rows, columns, outer
    int64_t run  # columns that are neighbours in the source
    int run_rank  # the column axes that make it
    # Where rows fill the gaps between runs: the bytes of a tile's source that lie together, at a
    # multiple of as many from its start. Otherwise 0.
    int64_t stretch
    int64_t runs_per_stretch
    int64_t pitch  # between columns in the staging buffer; 0 if tiles go straight to their place
    bint streams  # stores bypass the cache
    bint prefetches
    int64_t tiles, tiles_per_part, parts
    int most_threads
    int64_t scratch_bytes  # for each worker, a multiple of the cache line
    # Axes that are fast on both sides count as columns, so that the source is read in order, and
    # are *chained* onto the rows in the staging buffer, so that the destination is written so too.
    int64_t depth  # the product of their extents; 1 if there are none
    int drained_rank
    PairedAxis axes[MAX_AXES + 2]
    PairedAxis staged[MAX_COLUMN_AXES]  # the columns' axes; `dst` is their stride in the buffer
    PairedAxis drained[MAX_COLUMN_AXES]  # those of them that are not chained


# `copies` is false where a row function does the writing. With `lean`, the scratch is at most
# LEAN_WORDS.
cdef extern void choose_tiling(
    Tiling *tiling, const PairedLayout *layout, const StridedKernels *kernels, bint copies,
    int64_t cache, bint lean,
) noexcept nogil
