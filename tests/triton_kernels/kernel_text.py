"""Kernels from a few lines of text, whose line numbers a test can know."""

import textwrap

from conformance.triton_kernels.sources import GLUON, defined
from tessera.schedule import compile_triton, from_triton

PRELUDE = f"""{GLUON}
ROWS = gl.constexpr(gl.BlockedLayout([1, 1], [1, 32], [4, 1], [1, 0]))
PLAIN = gl.constexpr(gl.SwizzledSharedLayout(1, 1, 1, [1, 0]))

@gluon.jit
def barrier(count: gl.constexpr = 1):
    bar = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    mbarrier.init(bar, count=count)
    return bar

@gluon.jit
def fill(tile):
    tile.store(gl.zeros(tile.shape, tile.dtype, ROWS))

@gluon.jit
def use(p, tile):
    gl.store(p + gl.zeros(tile.shape, gl.int32, ROWS), tile.load(ROWS).to(gl.int32))
"""
TYPES = {"p": "*i32", "q": "*i32", "n": "i32", "d": "tensordesc<fp16[64, 64]>"}


def compiled(text, target="sm_90a", **options):
    """`text` defines `kernel`, whose parameters are among those of TYPES."""
    with defined(PRELUDE + textwrap.dedent(text)) as names:
        types = {it: TYPES[it] for it in names["kernel"].arg_names}
        return compile_triton(names["kernel"], target, types, **options)


def report(text, args=None, grid=None, target="sm_90a", **options):
    return from_triton(compiled(text, target, **options), args, grid=grid).verify(target)


def line_of(text, words):
    lines = (PRELUDE + textwrap.dedent(text)).split("\n")
    (number,) = [at for at, it in enumerate(lines, 1) if words in it]
    return number


def codes(report):
    return {it.code for it in report.findings}
