"""Prepared copies and updates."""

from typing import Any, Literal, TypedDict, Unpack, get_args

from tessera._native import ffi, lib, text
from tessera.strided import _calls
from tessera.strided._arrays import as_array, common_dtype
from tessera.strided._factors import describe_update
from tessera.strided._gaps import PreparedFields, has_gaps

Route = Literal["empty", "fits", "streams", "interleaved", "ordered", "tiled"]
ROUTES: dict[int, Route] = {
    getattr(lib, f"TSR_ROUTE_{route.upper()}"): route for route in get_args(Route)
}

_WHY_WHOLE = {
    "empty": "nothing to move",
    "fits": "left whole: it fits cache",
    "streams": "left whole: both sides are walked in order or in long runs",
    "interleaved": "left whole: a few planes, interleaved on one side",
}


class Tuning(TypedDict, total=False):
    """Keywords of every call, which change its speed and never its result."""

    kernels: str
    cache_bytes: int


class _PreparedMove:
    _prepared: _calls.Prepared | PreparedFields

    def run(self, dst: Any, src: Any) -> None:
        """Executes the plan on arrays with the prepared dtype, shape and strides.

        It releases the GIL, and threads may call it at once.
        """
        self._prepared.run(dst, src)

    __call__ = run

    @property
    def _info(self) -> Any:
        return lib.tsr_strided_describe(ffi.cast("tsr_strided_plan *", self._prepared.handle))

    @property
    def route(self) -> Route:
        return ROUTES[self._info.route]

    def explain(self) -> str:
        """The decision, which depends on the compressed layout alone."""
        info = self._info
        shape, dst, src = (
            list(axes[0 : info.rank])[::-1]
            for axes in (info.shape, info.dst_strides, info.src_strides)
        )
        decision = _WHY_WHOLE.get(self.route) or (
            f"tiled: {info.tiles} tiles of {info.tile_rows} x {info.tile_columns} elements, "
            + ("staged in a buffer" if info.staged else "written in place")
        )
        return "\n".join(
            [
                decision + (", stores bypass the cache" if info.streamed else ""),
                f"compressed shape     {shape}",
                f"destination strides  {dst}",
                f"source strides       {src}",
                f"kernels {text(info.kernels)}, threads {info.threads}, "
                f"scratch {info.scratch_bytes:,} bytes each",
            ]
        )

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.explain().splitlines()[0]}>"


class CopyPlan(_PreparedMove):
    """`copy`, prepared for the layouts of `dst` and `src`. It keeps neither array."""

    __module__ = "tessera.strided"

    def __init__(
        self, dst: Any, src: Any, threads: int | None = None, **tuning: Unpack[Tuning]
    ) -> None:
        dst, src = as_array(dst, "destination"), as_array(src, "source")
        if has_gaps(common_dtype(dst, src)):
            self._prepared = PreparedFields(dst, src, threads, tuning)
        else:
            self._prepared = _calls.Prepared(dst, src, None, threads, tuning)


class UpdatePlan(_PreparedMove):
    """`update`, prepared for these factors and the layouts of `dst` and `src`."""

    __module__ = "tessera.strided"

    def __init__(
        self,
        dst: Any,
        src: Any,
        alpha: complex = 1,
        beta: complex = 1,
        *,
        conjugate: bool = False,
        threads: int | None = None,
        **tuning: Unpack[Tuning],
    ) -> None:
        dst, src = as_array(dst, "destination"), as_array(src, "source")
        update = describe_update(common_dtype(dst, src), alpha, beta, conjugate)
        self._prepared = _calls.Prepared(dst, src, update, threads, tuning)
