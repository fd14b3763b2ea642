"""What the reader of kernels refuses, beside twins that just pass."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from types import SimpleNamespace
from typing import Any
from unittest import mock

from conformance import Fixture, Skip, missing
from conformance.triton_kernels.sources import GLUON, TRITON, defined
from tessera.schedule import compile_triton, from_triton

SOURCES = ("tessera/schedule/_triton/*.py",)

_BAD, _UNKNOWN = "invalid_argument", "unsupported_operator"
_KERNEL = """
@gluon.jit(noinline=True)
def apart(p):
    gl.store(p, 1)

@gluon.jit
def late(bar):
    mbarrier.init(bar, count=1)

@gluon.jit
def waits(bar):
    mbarrier.wait(bar, 0)

@gluon.jit
def kernel(p, n, WIDTH: gl.constexpr = 1):
    bar = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    {}
"""
_LOOP = "for _ in range(n + gl.program_id(0)): gl.barrier()"
_TYPES = {"p": "*i32", "n": "i32"}


def skip() -> Skip | None:
    return missing("triton", "xdsl")


def _compile(body: str = _LOOP, target: str = "sm_90a", **changes: Any) -> Any:
    with defined(GLUON + _KERNEL.format(body)) as names:
        return compile_triton(names["kernel"], target, **{"signature": _TYPES} | changes)


_looping = cache(_compile)


def _read(body: str) -> object:
    return from_triton(_compile(body))


def _launch(args: Any, grid: Any = 1) -> object:
    return from_triton(_looping(), args, grid=grid)


def _assembly(text: str, use: str = "gl.store(p, value)") -> object:
    return _read(
        f'value = gl.inline_asm_elementwise("{text}", "=r", [], gl.int32, False, 1); {use}'
    )


def _with(asm: Any = None, **changes: Any) -> object:
    metadata = SimpleNamespace(**vars(_looping().metadata) | changes)
    texts = _looping().asm if asm is None else asm
    return from_triton(replace(_looping(), metadata=metadata, asm=texts), {"n": 1}, grid=1)


def _unheard_of() -> object:
    text = _looping().asm["ttgir"].replace("ttg.barrier all", "nvvm.fence.sc.cluster")
    return _with({"ttgir": text})


def _under(version: str) -> object:
    compiled = _looping()
    with mock.patch("triton.__version__", version):
        return from_triton(compiled, {"n": 1}, grid=1)


def _impure_call() -> object:
    call = '"", "", [value], {(tl.int32,): ("__nv_abs", tl.int32)}, False'
    text = f"""{TRITON}
@tl.core.builtin
def call(value, _semantic=None):
    return tl.core.extern_elementwise({call}, _semantic=_semantic)

@triton.jit
def kernel(p):
    tl.store(p, call(tl.program_id(0)))
"""
    with defined(text) as names:
        return from_triton(compile_triton(names["kernel"], "sm_80", {"p": "*i32"}))


_ON_THREAD = "gl.store(p, 0)\n    if value == 0: gl.barrier()"
_ATTEMPTS: dict[str, tuple[str | None, Callable[[], object]]] = {
    "another_triton": ("missing_dependency", partial(_under, "3.10.0")),
    "a_later_patch": (None, partial(_under, "3.9.7")),
    "from_another_triton": (_UNKNOWN, partial(_with, triton_version="3.8.0")),
    "target_before_ampere": (_BAD, partial(_compile, target="sm_70")),
    "target_of_amd": (_BAD, partial(_compile, target="gfx942")),
    "compiled_for_amd": (_UNKNOWN, partial(_with, target=SimpleNamespace(backend="hip"))),
    "instrumented": (_UNKNOWN, partial(_with, instrumentation_mode="consan")),
    "cluster": (_UNKNOWN, partial(_with, num_ctas=2)),
    "no_ttgir": ("schedule_malformed", partial(_with, {})),
    "not_compiled": (_BAD, partial(from_triton, "kernel")),
    "not_a_kernel": (_BAD, partial(compile_triton, print, "sm_80", {})),
    "does_not_compile": ("schedule_malformed", partial(_compile, "gl.store(p, lacking)")),
    "unknown_option": (_BAD, partial(_compile, num_wraps=4)),
    "lacking_type": (_BAD, partial(_compile, signature={"p": "*i32"})),
    "unknown_type": (_BAD, partial(_compile, signature=_TYPES | {"n": "int"})),
    "unknown_constant": (_BAD, partial(_compile, constants={"WIDHT": 2})),
    "unknown_argument": (_BAD, partial(_launch, {"m": 1})),
    "constant_as_an_argument": (_BAD, partial(_launch, {"WIDTH": 1})),
    "arguments_as_a_list": (_BAD, partial(_launch, [1])),
    "fraction": (_BAD, partial(_launch, {"n": 1.5})),
    "empty_range": (_BAD, partial(_launch, {"n": range(0)})),
    "past_its_type": (_BAD, partial(_launch, {"n": 2**32})),
    "least_of_its_type": (None, partial(_launch, {"n": -(2**31)})),
    "too_many_values": (_BAD, partial(_launch, {"n": range(2**62)})),
    "too_many_launches": (_BAD, partial(_launch, {"n": range(2**11)}, 2**11)),
    "four_axes": (_BAD, partial(_launch, {"n": 1}, (1, 1, 1, 1))),
    "no_programs": (_BAD, partial(_launch, {"n": 1}, 0)),
    "none_computed": (_BAD, partial(_launch, {"n": 1}, "n - 1")),
    "grid_of_an_unknown": (_BAD, partial(_launch, {}, "n")),
    "grid_by_zero": (_BAD, partial(_launch, {"n": 0}, "1 // n")),
    "unknown_operation": (_UNKNOWN, _unheard_of),
    "call": (_UNKNOWN, partial(_read, "apart(p)")),
    "impure_call": (_UNKNOWN, _impure_call),
    "assembly_that_syncs": (_UNKNOWN, partial(_assembly, "mov.u32 $0, 0; bar.sync 1, 64;")),
    "assembly_on_shared_memory": (_UNKNOWN, partial(_assembly, "ld.shared.u32 $0, [0];")),
    "assembly_on_any_memory": (_UNKNOWN, partial(_assembly, "ld.u32 $0, [0];")),
    "assembly_in_registers": (None, partial(_assembly, "{ .reg .b32 t; mov.u32 $0, %smid; }")),
    "branch_on_the_thread": (_UNKNOWN, partial(_assembly, "mov.u32 $0, %tid.x;", _ON_THREAD)),
    "branch_on_the_sm": (None, partial(_assembly, "mov.u32 $0, %smid;", _ON_THREAD)),
    "init_in_a_partition": (
        _UNKNOWN,
        partial(_read, "gl.warp_specialize([(waits, (bar,)), (late, (bar,))], [1], [24])"),
    ),
}


def build() -> Iterator[Fixture]:
    for name, (code, attempt) in _ATTEMPTS.items():
        yield Fixture(name, code, attempt)
