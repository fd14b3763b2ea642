"""Triton's compiler, as far as TTGIR and on a machine with no GPU."""

import atexit
import contextlib
import functools
import re
import sys
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from tessera._extras import require
from tessera._native import Refusal
from tessera.schedule._targets import TARGETS

SERIES = "3.9"  # its passes are private, and what its operations mean moves between releases
LEAST_CAPABILITY = 80
WARP_THREADS = 32


def unreadable(problem: str) -> Refusal:
    return Refusal("schedule_malformed", problem)


def _release_layouts() -> None:
    """The bindings keep Gluon's layout classes for good, and through their modules the bindings'
    own objects, which they then report at length as leaked."""
    for name, module in list(sys.modules.items()):
        if name.startswith("triton.experimental.gluon"):
            vars(module).clear()


def load_triton() -> Any:
    triton = require("triton", "triton")
    if triton.__version__.split(".")[:2] != SERIES.split("."):
        raise Refusal(
            "missing_dependency",
            f"kernels are read with the private passes of Triton {SERIES}, and this is Triton "
            f'{triton.__version__}; install that one with: pip install "tessera-runtime[triton]"',
        )
    return triton


def _capability_in(name: object) -> int:
    match = re.fullmatch(r"sm_([0-9]+)a?", name) if isinstance(name, str) else None
    return int(match[1]) if match and name in TARGETS else 0


def gpu_target(name: object) -> Any:
    if (capability := _capability_in(name)) < LEAST_CAPABILITY:
        known = ", ".join(it for it in TARGETS if _capability_in(it) >= LEAST_CAPABILITY)
        raise Refusal("invalid_argument", f"a kernel is compiled for {known}, not for {name!r}")
    return load_triton().backends.compiler.GPUTarget("cuda", capability, WARP_THREADS)


def target_name(capability: int) -> str:
    """Triton uses all that is specific to a device."""
    return f"sm_{capability}a" if capability >= 90 else f"sm_{capability}"


class _AbsentDriver:
    def __init__(self, target: Any) -> None:
        self._target = target

    def get_current_target(self) -> Any:
        return self._target

    def get_active_torch_device(self) -> Any:
        return require("torch", "peers").device("meta")

    def __getattr__(self, name: str) -> Any:
        raise RuntimeError(f"there is no GPU here, and the driver's {name} needs one")


@contextlib.contextmanager
def assume_gpu(target: str) -> Iterator[None]:
    """Within it, Triton names `target` as the current one, and so does PyTorch if it has been
    imported. So a module that asks can be imported with no GPU. Nothing can be launched."""
    from unittest import mock  # slow to import

    gpu = gpu_target(target)
    with contextlib.ExitStack() as stack:
        drivers = load_triton().runtime.driver
        stack.enter_context(mock.patch.object(drivers, "_active", _AbsentDriver(gpu)))
        if torch := sys.modules.get("torch"):
            answer = {"return_value": divmod(gpu.arch, 10)}
            stack.enter_context(mock.patch.object(torch.cuda, "get_device_capability", **answer))
        yield


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Triton warns of how it will round, which no schedule sees."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "TRITON_DEFAULT_FP_FUSION")
        yield


@functools.cache
def _tidy_at_exit() -> None:
    atexit.register(_release_layouts)


def new_context(backend: Any) -> Any:
    _tidy_at_exit()
    ir = require("triton._C.libtriton", "triton").ir
    context = ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    return context


@dataclass(frozen=True)
class PartlyCompiled:
    """What `from_triton` reads of the result of `triton.compile`."""

    asm: Mapping[str, str]
    metadata: Any


def _cause(error: BaseException) -> str:
    """Triton wraps an error once for each call that it lies in."""
    while error.__cause__ and hasattr(error, "node"):
        if not hasattr(error.__cause__, "node"):
            return f"{error}"
        error = error.__cause__
    return f"{error}" if hasattr(error, "node") else f"{type(error).__name__}: {error}"


def to_ttgir(source: Any, target: str, options: Mapping[str, Any]) -> PartlyCompiled:
    """The stages after TTGIR take most of the time, and add nothing that is read."""
    triton, gpu = load_triton(), gpu_target(target)
    backend, texts = triton.compiler.make_backend(gpu), {}
    with quietly(), assume_gpu(target):
        known = vars(backend.parse_options({}))
        if unknown := sorted(options.keys() - known.keys()):
            raise Refusal("invalid_argument", f"Triton has no option {unknown[0]!r}")
        try:
            parsed, stages = backend.parse_options(dict(options)), dict[str, Any]()
            backend.add_stages(stages, parsed, source.language)
            tables = backend.get_codegen_implementation(parsed), backend.get_module_map()
            module = source.make_ir(gpu, parsed, *tables, new_context(backend))
            for name in list(stages)[: list(stages).index("ttgir") + 1]:
                module = stages[name](module, {})
                texts[name] = str(module)
        except Exception as error:
            raise unreadable(f"Triton cannot compile {source.name}: {_cause(error)}") from error
    metadata = SimpleNamespace(**vars(parsed), target=gpu, triton_version=triton.__version__)
    return PartlyCompiled(texts, metadata)
