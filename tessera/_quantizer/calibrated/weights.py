"""A convolution's weights as integers, with one step for each filter."""

from typing import NamedTuple

import numpy as np

from tessera._arrays import Array
from tessera._quantizer.evaluate.arithmetic import total

_SUM_ROOM = 0.97 * 2**31  # with what rounding may add, a sum stays within int32
_BIAS_ROOM = 2.0**29


class Filters(NamedTuple):
    """Float weights as `[groups, filters of a group, channels of a group, taps]`."""

    weights: Array

    @classmethod
    def of(cls, weights: Array, groups: int, is_transposed: bool) -> "Filters":
        grouped = weights.reshape(groups, len(weights) // groups, weights.shape[1], -1)
        return cls(grouped.swapaxes(1, 2) if is_transposed else grouped)

    @property
    def terms(self) -> int:
        """Of each sum."""
        return int(self.weights[0, 0].size)

    def by_input(self, vector: Array) -> Array:
        """One number for each channel that is read, or one for all, as it meets the weights."""
        groups, _, width, _ = self.weights.shape
        return np.broadcast_to(vector.ravel(), groups * width).reshape(groups, 1, width, 1)

    def squares(self) -> Array:
        """The sum of the squares of the weights that read each channel."""
        return total(np.square(self.weights, dtype=np.float64), [1, 3]).ravel()


def steps(exact: Array, bias: Array, span: tuple[int, int], limits: list[int]) -> list[Array]:
    """The finest within each limit of a weight that keep sums over `span` within int32."""
    rows = exact.reshape(len(bias), -1)
    above = total(np.maximum(rows, 0), [1]).ravel()
    below = above - total(rows, [1]).ravel()
    low, high = min(span[0], 0), max(span[1], 0)
    reach = np.maximum(high * above - low * below, high * below - low * above) + np.abs(bias)
    least, peaks = np.abs(bias) / _BIAS_ROOM, np.maximum(rows.max(1), -rows.min(1))
    if (room := _SUM_ROOM - (high - low) * rows.shape[1] / 4) > _SUM_ROOM / 2:
        least = np.maximum(least, reach / room)
    chosen = [np.maximum(peaks / limit, least) for limit in limits]
    return [np.where(step > 0, step, step.max() or 1.0) for step in chosen]


def rounded(exact: Array, most: int) -> Array:
    """To whole numbers, so that the errors of a window's taps, the last axis, nearly cancel.

    Neighbouring pixels are alike, so the sum of those errors is what reaches the result. The
    weights that were closest to rounding the other way do so.
    """
    levels = np.rint(exact)
    if exact.shape[-1] == 1:
        return levels
    flat, errors = (
        levels.reshape(-1, exact.shape[-1]),
        (exact - levels).reshape(-1, exact.shape[-1]),
    )
    owed = np.rint(total(errors, [1]).ravel())
    rows = np.flatnonzero(owed)
    while rows.size:
        direction = np.sign(owed[rows])
        taps = np.argmax(errors[rows] * direction[:, None], 1)
        flat[rows, taps] += direction
        errors[rows, taps] -= direction
        owed[rows] -= direction
        rows = rows[owed[rows] != 0]
    return np.asarray(np.clip(flat, -most, most).reshape(exact.shape))
