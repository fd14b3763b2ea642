"""Calls the C ABI through cffi, for what the Python functions do not reach."""

from tessera import strided
from tessera._native import c_string, call, ffi, options
from tessera.strided._plans import ROUTES

REPORT = ffi.new("tsr_strided_report *")


class View:
    """A tsr_view of a Placed, with any field replaced. It keeps its arrays alive."""

    def __init__(self, placed, **changes):
        self.placed = placed
        fields = {
            "base": ffi.from_buffer(placed.memory),
            "bytes": placed.memory.size,
            "offset": placed.offset,
            "element_size": placed.dtype.itemsize,
            "shape": placed.shape,
            "strides": placed.strides,
            "rank": len(changes.get("shape") or placed.shape),
        } | changes
        for name in ("shape", "strides"):
            given = fields[name]
            fields[name] = ffi.NULL if given is None else ffi.new("int64_t[]", list(given))
        self.fields, self.c = fields, ffi.new("tsr_view *", fields)


def run(function, dst, src, *arguments, kernels=None, **fields):
    views = [side if isinstance(side, View) else View(side) for side in (dst, src)]
    name = c_string(kernels, "kernels")
    given = options("tsr_strided_options", kernels=name, **fields)
    call(function, views[0].c, views[1].c, *arguments, given, REPORT)


def last_run():
    r = REPORT
    flags = bool(r.buffered), bool(r.streamed)
    return strided.Run(ROUTES[r.route], r.tiles, r.elements, r.threads, *flags)
