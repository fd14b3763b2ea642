"""Fixed-point layers: float arithmetic as integer nodes of a `Graph`, with its error tracked.

A front end holds each tensor as a `values.Value`, and calls these with its graph first:

    edges       float32 inputs and outputs
    reals       sums, products and clips
    nonlinear   division, roots, extremes and smooth functions
    floating    all that with an exponent for each element, where fixed point is too coarse
    products    matrix products, and the parts of other contractions
    softmax     softmax and its logarithm
    norms       layer, RMS, batch and local response normalisation
    ordering    integers that are in the order of a float tensor, and comparisons
    movement    reshapes, transposes and any other rearrangement; `layout` has them for integers
    sizes       open sizes: what holds for all their values, and each run's own as a tensor
    symbolic    a model's arithmetic on its shapes, as formulas
    means       means along open axes
    grids       quantising, which ends a recipe and refuses it if it could be half a step off

`rows` is apart from these. It lowers layers that were never quantised, to the row operators.

Axes count from the front, in the front end's own order. Nothing here knows a source format.
Constants follow IEEE 754 into infinities, so a front end works under `np.errstate(all="ignore")`.
"""


class Unsupported(Exception):
    """Something well formed has no lowering. The text says why, as in "it computes in float32".

    The front end, which knows the place, turns it into a refusal.
    """


class Imprecise(Unsupported):
    """Fixed point is too coarse here. The front end may lower the recipe again, as `Floating`."""
