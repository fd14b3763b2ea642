"""A Triton or Gluon kernel that the command line names, as a schedule."""

import importlib
import importlib.util
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, NamedTuple

import typer

from tessera._files import read_bytes
from tessera._native import Refusal
from tessera.cli._script import running
from tessera.schedule import Schedule, assume_gpu, compile_triton, from_triton


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="For a kernel")


Signature = Annotated[
    list[str] | None,
    _option("NAME=TYPE,...", "Such as a=*fp16, n=i32, or i32:16 for a multiple of 16. Repeatable."),
]
Constants = Annotated[
    list[str] | None,
    _option("NAME=VALUE,...", "A constexpr, as a Python expression in the file's names."),
]
Arguments = Annotated[
    list[str] | None,
    _option("NAME=VALUES,...", "Such as n=4, n=1..512, or n=64..4096:64 with a step."),
]
Grid = Annotated[
    str | None,
    _option("X,Y,Z", "The programs on each axis: values, or an expression of arguments."),
]
Options = Annotated[
    list[str] | None, _option("NAME=VALUE,...", "For Triton's compiler, such as num_warps=8.")
]
_VALUES = re.compile(r"(-?[0-9]{1,20})(?:\.\.(-?[0-9]{1,20})(?::([1-9][0-9]{0,19}))?)?")
_OPENING, _CLOSING = "([{", ")]}"


class Launch(NamedTuple):
    signature: list[str]
    constants: list[str]
    arguments: list[str]
    grid: str | None
    options: list[str]


def _bad(problem: str) -> Refusal:
    return Refusal("invalid_argument", problem)


def split(file: Path, launch: Launch) -> tuple[Path, str | None]:
    """The file, and any kernel that is named after it."""
    name, marked, kernel = file.name.rpartition("::")
    if marked and name.lower().endswith(".py"):
        if not kernel:
            raise _bad(f"{file} names no kernel after its ::")
        return file.with_name(name), kernel
    if any(launch):
        raise _bad(f"these options are for a kernel; name one, as in {file}::matmul")
    return file, None


def _items(text: str) -> Iterator[str]:
    """Between the commas that lie in no brackets. A descriptor's layout lies in its < and >."""
    depth = start = 0
    in_descriptor = False
    for at, sign in enumerate(text):
        depth += (sign in _OPENING) - (sign in _CLOSING)
        if sign in "<>" and not depth:
            in_descriptor = sign == "<" and "tensordesc" in text[start:at]
        if sign == "," and not (depth or in_descriptor):
            yield text[start:at].strip()
            start = at + 1
    yield text[start:].strip()


def _pairs(option: str, given: Sequence[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for item in (it for text in given for it in _items(text)):
        name, _, value = map(str.strip, item.partition("="))
        if not (name and value):
            raise _bad(f"--{option} takes NAME=VALUE, not {item!r}")
        if pairs.setdefault(name, value) != value:
            raise _bad(f"--{option} gives {name} twice")
    return pairs


def _values(text: str) -> range | None:
    if not (match := _VALUES.fullmatch(text)):
        return None
    return range(int(match[1]), int(match[2] or match[1]) + 1, int(match[3] or 1))


def _arguments(given: Sequence[str]) -> dict[str, range]:
    found = {}
    for name, text in _pairs("arg", given).items():
        if not (values := _values(text)):
            raise _bad(f"--arg {name}={text} is not like n=4, n=1..512 or n=64..4096:64")
        found[name] = values
    return found


def _evaluated(option: str, given: Sequence[str], module: ModuleType) -> dict[str, Any]:
    found = {}
    for name, text in _pairs(option, given).items():
        try:
            found[name] = eval(text, dict(vars(module)))  # the file has run already
        except Exception as error:
            raise _bad(f"--{option} {name}={text}: {type(error).__name__}: {error}") from None
    return found


def _imported(path: Path) -> ModuleType:
    """A file in a package is imported as part of it, so that its relative imports work."""
    root = path.resolve().parent
    while (root / "__init__.py").is_file():
        root = root.parent
    package = ".".join(path.resolve().parent.relative_to(root).parts)
    if package:
        sys.path[0] = str(root)
    spec = importlib.util.spec_from_file_location(f"{package}.__kernel__".lstrip("."), path)
    assert spec, "it ends in .py"
    assert spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    exec(compile(read_bytes(path), str(path), "exec"), vars(module))
    return module


def _signature(given: Sequence[str], kernel: Any, arguments: dict[str, range]) -> dict[str, str]:
    """An argument with values and no type has the one that a launch would give it."""
    while not hasattr(kernel, "params") and hasattr(kernel, "fn"):
        kernel = kernel.fn
    untyped = {it.name for it in getattr(kernel, "params", ()) if not it.annotation}
    implied = {}
    for name, values in arguments.items():
        if name in untyped:
            kind = "i32" if values[0] >= -(2**31) and values[-1] < 2**31 else "i64"
            implied[name] = kind if any(it % 16 for it in values[:2]) else f"{kind}:16"
    return implied | _pairs("signature", given)


def read(path: Path, name: str, target: str, launch: Launch) -> Schedule:
    arguments, sizes = _arguments(launch.arguments), list(_items(launch.grid or ""))
    grid = (
        tuple(it if (own := _values(it)) is None else own for it in sizes) if any(sizes) else None
    )
    if re.search(rb"\btorch\b", read_bytes(path)) and importlib.util.find_spec("torch"):
        importlib.import_module("torch")  # so that it can be told of the GPU too
    with assume_gpu(target), running(path, "schedule"):
        module = _imported(path)
    if not hasattr(module, name):
        kernels = [key for key, it in vars(module).items() if hasattr(it, "arg_names")]
        raise _bad(f"{path} has no {name}; its kernels are: {', '.join(kernels) or 'none'}")
    kernel = getattr(module, name)
    constants = _evaluated("constant", launch.constants, module)
    options = _evaluated("option", launch.options, module)
    signature = _signature(launch.signature, kernel, arguments)
    compiled = compile_triton(kernel, target, signature, constants, **options)
    return from_triton(compiled, arguments, grid=grid)
