"""Float sums whose order is fixed. numpy's own order changes with the CPU and the version."""

import math

import numpy as np

from tessera._arrays import Array


def total(terms: Array) -> Array:
    """The sum along the first axis, by adding its second half to its first until one is left."""
    while len(terms) > 1:
        half = len(terms) // 2
        sums = terms[:half] + terms[half : 2 * half]
        if len(terms) % 2:
            sums[:1] += terms[-1:]
        terms = sums
    return np.asarray(terms[0])


def length(vector: Array) -> float:
    return math.sqrt(total(vector * vector))
