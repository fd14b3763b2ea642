"""Records whose fields leave gaps. In a view such as `a[["x", "z"]]`, a gap is another field."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._native import Refusal
from tessera.strided import _calls
from tessera.strided._arrays import as_array, common_dtype


def _spans(dtype: np.dtype[Any], start: int) -> Iterator[range]:
    if dtype.subdtype and dtype.base.names is not None:
        for at in range(start, start + dtype.itemsize, dtype.base.itemsize or 1):
            yield from _spans(dtype.base, at)
    elif dtype.fields is not None:
        for field, offset, *_ in dtype.fields.values():
            yield from _spans(field, start + offset)
    elif dtype.itemsize:
        yield range(start, start + dtype.itemsize)


@functools.lru_cache(maxsize=64)
def _runs(dtype: np.dtype[Any]) -> list[range]:
    """The bytes of an element that some field holds, with neighbours joined."""
    runs: list[range] = []
    for span in sorted(_spans(dtype, 0), key=lambda span: span.start):
        if runs and span.start <= runs[-1].stop:
            runs[-1] = range(runs[-1].start, max(runs[-1].stop, span.stop))
        else:
            runs.append(span)
    return runs


def has_gaps(dtype: np.dtype[Any]) -> bool:
    return dtype.names is not None and sum(map(len, _runs(dtype))) < dtype.itemsize


def _owns_its_gaps(dst: Array) -> bool:
    """If the array that it is a view of has the same fields, the gaps are mere padding."""
    return not has_gaps(dst.dtype) or _calls.owner_of(dst).dtype == dst.dtype


def _bytes_at(array: Array, run: range) -> Array:
    return array.getfield(np.dtype(f"V{len(run)}"), run.start)


def _apart_from(dst: Array, source: Array) -> Array:
    if not np.may_share_memory(dst, source):
        return source
    kept = np.empty(source.shape, source.dtype)
    _calls.move(kept, source, None, 1, {})
    return kept


def field_views(dst: Array, sources: list[Array]) -> list[tuple[Array, list[Array]]]:
    """The moves that stand for one from `sources` to `dst`, and leave others' fields alone."""
    if _owns_its_gaps(dst):
        return [(dst, sources)]
    sources = [_apart_from(dst, source) for source in sources]
    return [
        (_bytes_at(dst, run), [_bytes_at(source, run) for source in sources])
        for run in _runs(dst.dtype)
    ]


def copy_fields(dst: Array, src: Array, threads: int | None, tuning: Mapping[str, object]) -> None:
    for to, (source,) in field_views(dst, [src]):
        _calls.move(to, source, None, threads, tuning)


class PreparedFields:
    """A prepared copy of records with gaps, which are written only where they are padding."""

    def __init__(
        self, dst: Array, src: Array, threads: int | None, tuning: Mapping[str, object]
    ) -> None:
        self._whole = _calls.Prepared(dst, src, None, threads, tuning)
        self._dtype, self._layout = dst.dtype, self._layout_of(dst, src)
        self._settings = threads, tuning
        self.handle = self._whole.handle

    @staticmethod
    def _layout_of(*arrays: Array) -> list[tuple[int, int]]:
        """Each extent with its stride, which counts for nothing where it is never taken."""
        return [
            (extent, stride if extent > 1 and array.size else 0)
            for array in arrays
            for extent, stride in zip(array.shape, array.strides, strict=True)
        ]

    def run(self, dst: Any, src: Any) -> None:
        dst, src = as_array(dst, "destination"), as_array(src, "source")
        if common_dtype(dst, src) != self._dtype or _owns_its_gaps(dst):
            self._whole.run(dst, src)
        elif self._layout_of(dst, src) == self._layout:
            copy_fields(dst, src, *self._settings)
        else:
            message = "prepare another plan: the shapes or strides differ from this one's"
            raise Refusal("layout_mismatch", message)
