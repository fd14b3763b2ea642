"""A convolution's weights as integers, with one step for each filter."""

from typing import NamedTuple

import numpy as np

from tessera._arrays import Array
from tessera._quantizer.evaluate.arithmetic import total

BYTE_WEIGHT = 127


class Room(NamedTuple):
    """What a form of the dense kernels takes."""

    steps: int  # of the operand
    weight: int
    sums: int  # the span of a filter's
    bias: int = 2**27

    def steps_for(self, terms: int) -> int:
        """An operand's share of the sums' bits, which leaves about 10 to the weights."""
        return min(max(self.sums // (64 * terms), 2047), self.steps)


DIRECT = Room(32767, 32767, 2**31 - 2**27 - 2**20)  # so that a sum and its bias fit int32
WINOGRAD = Room(8191, 3640, 2**30 - 1)  # for windows of 3 by 3, at twice the speed
LONG = Room(2**22 - 1, 32767, 2**56, 2**48)  # with 64-bit sums, at a quarter of the speed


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


def steps(exact: Array, bias: Array, span: tuple[int, int], room: Room) -> list[Array]:
    """For weights of 8 bits and of 16, the finest that keep sums over `span` within the room."""
    rows, width = exact.reshape(len(bias), -1), max(span[1], 0) - min(span[0], 0)
    sizes = np.abs(rows)
    least, peaks = np.abs(bias) / room.bias, sizes.max(1)
    if (left := room.sums - width * rows.shape[1] / 2) > room.sums / 2:  # what rounding may add
        least = np.maximum(least, width * total(sizes, [1]).ravel() / left)
    chosen = [np.maximum(peaks / most, least) for most in (BYTE_WEIGHT, room.weight)]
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
