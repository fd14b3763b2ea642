# Every contraction is planned as one kind of convolution. docs/kernels.md explains the words:
# cell, phase, column, panel, band and slice.
from libc.stdint cimport int64_t, uint32_t

from tessera._engine.base.arena cimport Arena
from tessera._engine.base.checked cimport ceil_div
from tessera._engine.base.stop cimport Stop
from tessera._engine.ops.dense.kernels cimport (
    DEPTHWISE, GENERAL_ROWS, OVERRUN, DenseKernels, Finish, Panel, Spot, Staging, TileKernel,
    per_word, staged_size,
)
from tessera._engine.ops.graph cimport Node


cdef struct LayerAxis:
    int64_t size, out, taps, stride, dilation, before
    bint transposed
    int64_t weight_stride  # in elements, from one tap to the next
    # Cell i holds the `fold` outputs from i * fold on, and reads within the `extent` inputs from
    # i * step + first on.
    int64_t fold, cells, step, first, extent

cdef struct Strip:  # a panel and where it belongs
    Panel panel
    TileKernel run
    bint paired  # in FORM_OCTETS
    int64_t first  # column
    const char *block  # holds the panel's own constants, offsets and weights; NULL if it has none
    int64_t block_bytes

cdef struct LayerOperand:
    int node
    const char *copy  # of a constant, with the slack that staging needs; otherwise NULL
    Staging staging
    int size  # of an element, before staging

cdef struct Picture:  # a result that can be computed by rows; all 0 for any other
    int64_t images, height, width
    bint flat  # the layer sees all its pixels as one line

cdef struct Layer:  # all that a run needs; with open shapes, a run fits a copy to its own
    const DenseKernels *kernels
    int family
    bint winograd
    LayerOperand source
    int sums, result
    int node_count
    int nodes[3]
    Picture picture
    Finish finish
    int64_t images, channels, outputs
    LayerAxis y, x
    bint flat  # all pixels are one line
    bint turned  # `y` is the tensors' x, and the reverse
    bint open, open_sides  # some size varies from run to run; one of `y` and `x` does
    bint open_spots  # they vary too, and each run lists its own, at the start of shared scratch
    # Panels
    int width  # in vectors, of all but the last
    int64_t strip_count
    Strip *strips  # [strip_count][phases]
    const Strip *following  # the first of the next layer, or NULL
    # Bands
    int64_t band_rows, band_cells  # at most
    int64_t slice  # channels staged at once
    int64_t planes, gap  # DEPTHWISE weaves rows `gap` apart into `planes` rows of words
    int64_t pitch, row_pitch  # bytes to the next staged row, and to the next row of cells
    bint in_place  # the source needs no staging
    uint32_t blank_word  # staged padding
    const char *blank_row  # padding before it is staged
    Spot *spots  # a band's whole cells, by rows; only one row unless bands span the width
    Spot *edge_spots  # one cell of each row
    # Threads
    int64_t cost  # in quarters of a cycle, roughly
    double terms  # the results times the channels, with which the cost grows
    bint weights_dominate
    # A right operand that each run packs. Its panels then hold no weights.
    LayerOperand right
    int64_t right_count  # of matrices
    int64_t right_offset  # in shared scratch

cdef struct Band:
    const char *image  # where row 0 of the source is, or would be
    int64_t low, high  # the rows of it that are there; the others are padding, or are not needed
    char *result  # likewise
    const char *right  # the packed right operand, or NULL
    int64_t row, rows  # of the result. A transposed layer's bands start at whole cells
    int64_t cell, cells  # along a row
    int64_t strip, strips  # one slice, where the layer has slices
    bint fetches  # the weights are likely out of the cache
    Stop *stop

cdef struct Scaling:  # one output channel's constants, by their row
    int64_t field[GENERAL_ROWS]

cdef struct Problem:  # what only planning needs
    Layer *layer
    const Node *source
    const Node *weights
    const Node *bias  # or NULL
    const Node *sums
    const Node *rescale  # or NULL
    int64_t groups, x_zero, w_zero
    int64_t output_stride, channel_stride  # of the weights, in elements
    bint padded  # some window has a term outside the source, which holds `blank` there
    int64_t blank
    bint computed  # each run packs the weights
    Scaling *scalings
    Arena *arena  # the model's
    Arena temporary  # released after each layer


cdef inline bint reach(
    const LayerAxis *axis, int64_t phase, int64_t tap, int64_t *position
) noexcept nogil:
    """Where `tap` of output `phase` reads, from the start of cell 0. False if it has no term."""
    if not axis.transposed:  # CONV-1
        position[0] = phase * axis.stride + tap * axis.dilation - axis.before
        return True
    cdef int64_t scaled = phase + axis.before - tap * axis.dilation  # CONVT-1
    position[0] = scaled // axis.stride
    return scaled % axis.stride == 0


cdef inline int64_t inputs_for(const LayerAxis *axis, int64_t cells) noexcept nogil:
    return (cells - 1) * axis.step + axis.extent


cdef inline int64_t phases(const Layer *layer) noexcept nogil:
    return 1 if layer.winograd else layer.y.fold


cdef inline int64_t strip_columns(const Layer *layer, const Strip *strip) noexcept nogil:
    """A run may have fewer than the strip was planned for."""
    return min(<int64_t>strip.panel.columns, column_count(layer) - strip.first)


cdef inline int64_t column_count(const Layer *layer) noexcept nogil:
    return layer.x.fold * layer.outputs


cdef inline int64_t packed_words(const Layer *layer) noexcept nogil:
    """Of a panel of the right operand."""
    return ceil_div(layer.channels, per_word(layer.right.staging.form))


cdef inline int64_t packed_bytes(const Layer *layer) noexcept nogil:
    """Of one matrix of the right operand."""
    cdef int64_t columns = layer.strip_count * layer.width * layer.kernels.lanes
    return OVERRUN + 4 * packed_words(layer) * columns


cdef inline int64_t pixel_bytes(const Layer *layer) noexcept nogil:
    """Of a staged pixel."""
    cdef int size = 4 if layer.family == DEPTHWISE else staged_size(layer.source.staging.form)
    return layer.slice * size


cdef inline int64_t strips_in_slice(const Layer *layer) noexcept nogil:
    if layer.slice == layer.channels:
        return layer.strip_count
    return layer.slice // (layer.width * layer.kernels.lanes)
