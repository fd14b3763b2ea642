"""The calls that copy or update once."""

import builtins
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Unpack

import numpy as np

from tessera._arrays import Array
from tessera._native import Refusal
from tessera.strided import _calls
from tessera.strided._arrays import as_array, axis_numbers, common_dtype, integers
from tessera.strided._factors import describe_update, dtype_code
from tessera.strided._gaps import copy_fields, field_views
from tessera.strided._plans import ROUTES, Route, Tuning


class Run(NamedTuple):
    """What a call did. The workers count the tiles and elements as they finish them."""

    route: Route
    tiles: int
    elements: int
    threads: int
    buffered: bool  # the operands overlap, so the source was copied first
    streamed: bool  # stores bypassed the cache


Run.__module__ = "tessera.strided"  # type checkers allow only fields in a NamedTuple's body


def last_run() -> Run:
    """What this thread's latest call or plan run did."""
    route, *counts = _calls.last_run()
    return Run._make([ROUTES[route], *counts])


def copy(dst: Any, src: Any, threads: int | None = None, **tuning: Unpack[Tuning]) -> None:
    """`dst[...] = src`, bit for bit. The two have one shape and one dtype."""
    dst, src = as_array(dst, "destination"), as_array(src, "source")
    if common_dtype(dst, src).names is None:
        _calls.move(dst, src, None, threads, tuning)
    else:
        copy_fields(dst, src, threads, tuning)


def update(
    dst: Any,
    src: Any,
    alpha: complex = 1,
    beta: complex = 1,
    *,
    conjugate: bool = False,
    threads: int | None = None,
    **tuning: Unpack[Tuning],
) -> None:
    """`dst = alpha * f(src) + beta * dst`, where f conjugates or not. beta=0 never reads dst."""
    dst, src = as_array(dst, "destination"), as_array(src, "source")
    factors = describe_update(common_dtype(dst, src), alpha, beta, conjugate)
    _calls.move(dst, src, factors, threads, tuning)


def _materialise(view: Array, out: Any, threads: int | None, tuning: Tuning) -> Any:
    out = np.empty(view.shape, view.dtype) if out is None else out
    copy(out, view, threads, **tuning)
    return out


def transpose(
    a: Any,
    axes: Sequence[int] | None = None,
    out: Any = None,
    threads: int | None = None,
    **tuning: Unpack[Tuning],
) -> Any:
    """The elements of `numpy.transpose(a, axes)`, in `out` or a new dense array."""
    a = as_array(a, "source")
    view = a.T if axes is None else a.transpose(axis_numbers(axes, a.ndim, a.ndim))
    return _materialise(view, out, threads, tuning)


def reverse(
    a: Any,
    axes: int | Sequence[int] | None = None,
    out: Any = None,
    threads: int | None = None,
    **tuning: Unpack[Tuning],
) -> Any:
    """The elements of `numpy.flip(a, axes)`, in `out` or a new dense array."""
    a = as_array(a, "source")
    if axes is None:
        axes = range(a.ndim)
    turned = axis_numbers(axes if isinstance(axes, Iterable) else [axes], a.ndim)
    index = [builtins.slice(None, None, -1 if axis in turned else 1) for axis in range(a.ndim)]
    return _materialise(a[*index, ...], out, threads, tuning)


def slice(
    a: Any,
    starts: Sequence[int | None],
    stops: Sequence[int | None],
    steps: Sequence[int] | None = None,
    out: Any = None,
    threads: int | None = None,
    **tuning: Unpack[Tuning],
) -> Any:
    """The elements of `a[starts[0]:stops[0]:steps[0], ...]`, in `out` or a new dense array."""
    a = as_array(a, "source")
    steps = [1] * a.ndim if steps is None else integers(steps, "steps", a.ndim)
    try:
        if len(starts) != len(stops) or len(starts) != a.ndim:
            raise ValueError(f"starts and stops need one entry for each of {a.ndim} axes")
        view = a[*map(builtins.slice, starts, stops, steps), ...]
    except (TypeError, ValueError) as cause:
        raise Refusal("invalid_argument", f"the slice is not valid: {cause}") from cause
    return _materialise(view, out, threads, tuning)


def concatenate(
    arrays: Iterable[Any],
    axis: int = 0,
    out: Any = None,
    threads: int | None = None,
    **tuning: Unpack[Tuning],
) -> Any:
    """The arrays, of one dtype, joined along `axis`, in `out` or a new dense array."""
    if not np.iterable(arrays):
        raise Refusal("invalid_argument", f"arrays is a list of them, not {type(arrays).__name__}")
    sources = [as_array(array, f"source {i}") for i, array in enumerate(arrays)]
    if not sources:
        raise Refusal("invalid_argument", "there are no arrays to concatenate")
    (axis,) = axis_numbers([axis], sources[0].ndim)
    if out is None:
        shape = list(sources[0].shape)
        shape[axis] = sum(source.shape[axis] for source in sources if source.ndim > axis)
        out = np.empty(shape, sources[0].dtype)
    dst = as_array(out, "destination")
    for source in sources:
        common_dtype(dst, source)
    for to, pieces in field_views(dst, sources):
        _calls.concatenate(to, pieces, axis, threads, tuning)
    return out


def dynamic_update(
    dst: Any,
    src: Any,
    starts: Sequence[int],
    *,
    clamp: bool = False,
    threads: int | None = None,
    **tuning: Unpack[Tuning],
) -> None:
    """Writes `src` into `dst` at `starts`. With `clamp`, a window that sticks out is slid back."""
    dst, src = as_array(dst, "destination"), as_array(src, "source")
    if dst.ndim != src.ndim:
        raise Refusal("shape_mismatch", f"a window of shape {src.shape} cannot lie in {dst.shape}")
    window = []
    for axis, given in enumerate(integers(starts, "starts", dst.ndim)):
        extent, room = src.shape[axis], dst.shape[axis]
        start = max(0, min(given, room - extent)) if clamp else given
        if not 0 <= start <= room - extent:
            raise Refusal(
                "out_of_bounds",
                f"{extent} elements from {start} leave axis {axis}, of extent {room}"
                + ("; clamp=True slides the window back" if extent <= room else ""),
            )
        window.append(builtins.slice(start, start + extent))
    copy(dst[*window, ...], src, threads, **tuning)


def _positions(indices: Any, count: int, extent: int) -> Array:
    """Dense int64 indices, of which the negative ones have been counted from the end."""
    try:
        listed = np.asarray(indices)
    except ValueError:
        raise Refusal("shape_mismatch", "the indices must be one flat list") from None
    if listed.size and listed.dtype.kind not in "iu":
        raise Refusal("invalid_argument", f"the indices must be integers, not {listed.dtype}")
    if listed.shape != (count,):
        raise Refusal(
            "shape_mismatch", f"the source has {count} slices, but the indices are {listed.shape}"
        )
    low, high = (int(listed.min()), int(listed.max())) if count else (0, -1)
    if low < -extent or high >= extent:
        at = listed.argmin() if low < -extent else listed.argmax()
        raise Refusal("out_of_bounds", f"indices[{at}] is {listed[at]}; the extent is {extent}")
    dense: Array = np.require(listed, np.int64, ["C", "A"])
    return dense % extent if low < 0 else dense


def scatter_add(
    dst: Any,
    indices: Any,
    src: Any,
    axis: int = 0,
    threads: int | None = None,
    **tuning: Unpack[Tuning],
) -> None:
    """Adds slice i of `src` along `axis` to slice `indices[i]` of `dst`, in the order of i."""
    dst, src = as_array(dst, "destination"), as_array(src, "source")
    code = dtype_code(common_dtype(dst, src))
    if dst.ndim != src.ndim:
        raise Refusal("shape_mismatch", f"slices of {src.shape} cannot be added to {dst.shape}")
    (axis,) = axis_numbers([axis], dst.ndim)
    positions = _positions(indices, src.shape[axis], dst.shape[axis])
    _calls.scatter_add(dst, src, axis, positions, code, threads, tuning)
