"""A kernel with its parameters' types and its constants, as a source that Triton can compile."""

import difflib
import inspect
import re
from collections.abc import Mapping
from typing import Any

from tessera._extras import require
from tessera._native import Refusal
from tessera.schedule._triton._compiler import load_triton

ALIGNED = 16  # what a launch tells the compiler of any pointer or integer that is a multiple of it
_HINTED = re.compile(r"(\*?\w+):([0-9]+)")
_BARE_DESCRIPTOR = re.compile(r"tensordesc<(\w+)\[([0-9, ]+)\]>")


def _bad(problem: str) -> Refusal:
    return Refusal("invalid_argument", problem)


def jit_function(kernel: Any) -> Any:
    """Without any autotune or heuristics around it."""
    runtime = load_triton().runtime
    while isinstance(kernel, runtime.Autotuner | runtime.Heuristics):
        kernel = kernel.fn
    if not isinstance(kernel, runtime.JITFunction):
        raise _bad(
            f"expected a function under triton.jit or gluon.jit, not {type(kernel).__name__}"
        )
    return kernel


def _with_layout(kind: str) -> str:
    """A Gluon descriptor that names no layout has the default one for its block."""
    if not (match := _BARE_DESCRIPTOR.fullmatch(kind)):
        return kind
    gluon = require("triton.experimental.gluon.language", "triton")
    block = [int(it) for it in match[2].split(",") if it.strip()]
    layout = gluon.NVMMASharedLayout.get_default_for(block, gluon.dtype(match[1]))
    return f"{kind[:-1]},{layout!r}>"


def _typed(function: Any, name: str, given: Any) -> tuple[Any, int]:
    """The type as Triton writes it, and what the value is a multiple of."""
    if not isinstance(given, str):
        return given, 1  # a tuple of types
    kind = given.strip()
    multiple = ALIGNED if kind.startswith("*") else 1
    if match := _HINTED.fullmatch(kind):
        kind, multiple = match[1], int(match[2])
    try:
        kind = _with_layout(kind) if function.is_gluon() else kind
        load_triton().language.str_to_ty(kind, None)
    except Exception:
        examples = "i32, i32:16, *fp16 or tensordesc<fp16[128, 64]>"
        raise _bad(f"{name} needs a type such as {examples}, not {given!r}") from None
    return kind, multiple


def _refuse_strangers(function: Any, names: list[str]) -> None:
    for name in (it for it in names if it not in function.arg_names):
        close = difflib.get_close_matches(str(name), function.arg_names, 1)
        hint = f"did you mean {close[0]}?" if close else f"it has {', '.join(function.arg_names)}"
        raise _bad(f"{function.__name__} has no parameter {name}; {hint}")


def source_of(kernel: Any, signature: Mapping[str, Any], constants: Mapping[str, Any]) -> Any:
    function, fixed = jit_function(kernel), dict(constants)
    _refuse_strangers(function, [*signature, *constants])
    types, hints, lacking = {}, {}, []
    for at, parameter in enumerate(function.params):
        name = parameter.name
        is_constant = parameter.is_constexpr or signature.get(name) == "constexpr"
        is_open = name not in fixed and (is_constant or name not in signature)
        if is_open and is_constant and parameter.default is not inspect.Parameter.empty:
            fixed[name] = parameter.default
        kind = None if is_constant else signature.get(name) or parameter.annotation_type
        if name in fixed:
            types[name] = "constexpr"
        elif kind:
            types[name], multiple = _typed(function, name, kind)
            if multiple > 1:
                hints[at,] = [["tt.divisibility", multiple]]
        else:
            lacking.append(f"{'a value' if is_constant else 'a type'} for {name}")
    if lacking:
        raise _bad(f"{function.__name__} needs {', '.join(lacking)}")
    make = load_triton().compiler.ASTSource
    if function.is_gluon():
        make = require("triton.experimental.gluon._runtime", "triton").GluonASTSource
    return make(function, types, fixed, hints)
