"""Random views in guarded buffers, and an oracle that finds each element by its own byte offset."""

import math
from dataclasses import dataclass

import numpy as np

import tessera

GUARD = 96
KERNELS = [name for name in tessera.kernel_sets() if name != "reference"]
# Tiling for a small cache gives small arrays many tiles, several threads and streaming stores.
SMALL_CACHES = (1024, 1024, 4096, 4096, 32768, 131072)


@dataclass
class Placed:
    """A view, and the buffer of random bytes that it lies in."""

    memory: np.ndarray
    offset: int
    shape: tuple
    strides: tuple
    dtype: np.dtype

    @property
    def array(self):
        return np.ndarray(self.shape, self.dtype, self.memory, self.offset, self.strides)

    def positions(self):
        """The place of every byte of every element, in row-major order."""
        starts = np.array([self.offset])
        for extent, stride in zip(self.shape, self.strides, strict=True):
            starts = (starts[:, None] + stride * np.arange(extent)).ravel()
        return (starts[:, None] + np.arange(self.dtype.itemsize)).ravel()

    def read(self):
        return self.memory[self.positions()].view(self.dtype).reshape(self.shape)

    def after(self, elements):
        """The whole buffer, guards and gaps included, once the view holds `elements`."""
        assert elements.shape == self.shape and elements.dtype == self.dtype
        expected = self.memory.copy()
        expected[self.positions()] = np.frombuffer(elements.ravel().tobytes(), np.uint8)
        return expected


def random_shape(rng, elements, least_rank=0):
    rank = int(rng.integers(least_rank, 13)) if rng.random() < 0.5 else max(least_rank, 3)
    rank = 2 if rank == 3 and least_rank <= 2 and rng.random() < 0.5 else rank
    weights = rng.dirichlet(np.full(rank, 2.0)) if rank else []
    shape = [max(1, round(elements**weight)) for weight in weights]
    if rng.random() < 0.25:
        shape = [1 << round(math.log2(extent)) for extent in shape]
    return tuple(shape)


def place(rng, shape, dtype, order=None, plain=None, repeats=False):
    """Unless `plain`, axes may be cropped, stepped, reversed, unaligned or (`repeats`) repeated."""
    dtype = np.dtype(dtype)
    order = rng.permutation(len(shape)) if order is None else order
    odds = 0 if (rng.random() < 0.5 if plain is None else plain) else 0.7 / max(len(shape), 2)
    strides, spanned, offset = [0] * len(shape), dtype.itemsize, 0
    for axis in reversed(order):
        if repeats and rng.random() < odds / 2:
            continue
        stride = spanned * (2 if rng.random() < odds / 2 else 1) + (rng.random() < odds / 2)
        spanned = stride * (max(shape[axis], 1) + (rng.random() < odds))
        strides[axis] = -stride if rng.random() < odds else stride
        offset += stride * max(shape[axis] - 1, 0) * (strides[axis] < 0)
    memory = np.frombuffer(rng.bytes(spanned + 2 * GUARD + 128), np.uint8).copy()
    in_line = int(rng.integers(64) if odds else 16 * rng.integers(4))
    offset += GUARD + (in_line - memory.ctypes.data - GUARD) % 64
    return Placed(memory, offset, tuple(shape), tuple(strides), dtype)


def random_tuning(rng):
    return {"kernels": str(rng.choice(KERNELS)), "cache_bytes": int(rng.choice(SMALL_CACHES))}


def updated(old, new, alpha, beta, conjugate=False):
    """The update as docs/strided.md defines it. numpy rounds each real operation by itself."""
    dtype = old.dtype
    if alpha == 1 and beta == 0 and not (conjugate and dtype.kind == "c"):
        return new
    if dtype.kind in "iu":
        exact = alpha * new.astype(object) + beta * old.astype(object)
        return np.array(exact % 256**dtype.itemsize, f"u{dtype.itemsize}").view(dtype)
    real = old.real.dtype.type

    def times(factor, parts):
        a, b = real(complex(factor).real), real(complex(factor).imag)
        if factor == 1:
            return parts
        if len(parts) == 1:
            return [a * parts[0]]
        return [a * parts[0] - b * parts[1], a * parts[1] + b * parts[0]]

    def split(x, flip=False):
        return [x.real, -x.imag if flip else x.imag] if dtype.kind == "c" else [x]

    with np.errstate(all="ignore"):
        parts = times(alpha, split(new, conjugate))
        if beta != 0:
            parts = [x + y for x, y in zip(parts, times(beta, split(old)), strict=True)]
        settled = [np.where(np.isnan(part), real("nan"), part) for part in parts]
    return np.stack(settled, axis=-1).view(dtype).reshape(old.shape)
