"""A session: the scratch memory and state of one stream of runs."""

import time
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np

from tessera._arrays import Array
from tessera._native import address, call, ffi, lib, options
from tessera._threads import interruptibly, new_lock
from tessera.ops._describe import Port
from tessera.ops._inputs import arrange
from tessera.ops._runner import Runner

_Result = TypeVar("_Result")
_BRIEF_SECONDS = 0.1
_BRIEF_SESSION_BYTES = 1 << 24  # creating a session touches all its memory


class Pace:
    """Whether a model's runs end too soon for Ctrl-C to matter. The data has no say in their time.

    A run that can be interrupted needs a thread, which costs more than a small model does.
    """

    is_brief = False


class Runnable(Protocol):
    """What a session needs of a `Model`."""

    _handle: Any
    _threads: int
    _pace: Pace
    inputs: list[Port]
    outputs: list[Port]


def _buffers(arrays: Sequence[Array], infos: Sequence[Any]) -> Any:
    described = zip(arrays, infos, strict=True)
    fields = [(ffi.cast("void *", a.ctypes.data), a.nbytes, info.dtype) for a, info in described]
    return ffi.new("tsr_buffer[]", fields)


class Session:
    """Runs a model with state of its own. Calls from several threads take turns."""

    def __init__(self, model: Runnable, observer: Any = ffi.NULL) -> None:
        native, created = model._handle, ffi.new("tsr_session **")
        self._cancel = ffi.new("int32_t *")
        self._pace = Pace() if observer else model._pace
        settings = options(
            "tsr_session_options", threads=model._threads, observer=observer, cancel=self._cancel
        )

        def create() -> Any:
            call(lib.tsr_session_create, native, settings, created)
            return ffi.gc(created[0], lib.tsr_session_free)

        is_small = lib.tsr_model_describe(native).session_bytes <= _BRIEF_SESSION_BYTES
        self._handle = (
            create() if is_small and not observer else interruptibly(create, self._cancel)
        )
        self._inputs, self._outputs, self._model = model.inputs, model.outputs, native
        self._infos = [lib.tsr_model_input(native, i) for i in range(len(model.inputs))]
        self._infos += [lib.tsr_model_output(native, i) for i in range(len(model.outputs))]
        self._lock = new_lock(self)
        self._runner = Runner(
            address(lib.tsr_session_run),
            address(self._handle),
            (self._handle, native, observer, self._cancel),
            len(model.inputs),
            (*model.inputs, *model.outputs),
            [address(info) for info in self._infos],
        )

    def run(self, /, *inputs: Any, **named: Any) -> list[Array]:
        """One step, as `Model.run`. After a refusal the state is as it was."""
        with self._lock:
            return self._step(inputs, named)

    def reset(self) -> None:
        """Returns the state to its initial value."""
        with self._lock:
            lib.tsr_session_reset(self._handle)

    def _step(self, inputs: tuple[Any, ...], named: dict[str, Any]) -> list[Array]:
        outputs = self._runner.run(inputs) if self._pace.is_brief and not named else None
        if outputs is None:
            arrays = arrange(self._inputs, inputs, named)
            outputs = self._perform(lambda: self._runner.run(arrays))
        assert outputs is not None
        return outputs

    def _perform(self, run: Callable[[], _Result]) -> _Result:
        if self._pace.is_brief:
            return run()
        start = time.monotonic()
        result = interruptibly(run, self._cancel)
        self._pace.is_brief = time.monotonic() - start < _BRIEF_SECONDS
        return result

    def profile(self, /, *inputs: Any, **named: Any) -> list[int]:
        """Runs one step, and gives the nanoseconds of the kernel at each of `Model.nodes`."""
        arrays = arrange(self._inputs, inputs, named)
        outputs = [np.empty(port.shape, port.dtype) for port in self._outputs]
        buffers, split = _buffers([*arrays, *outputs], self._infos), len(arrays)
        times = ffi.new("uint64_t[]", lib.tsr_model_describe(self._model).node_count)
        with self._lock:
            ports = buffers, split, buffers + split, len(outputs)
            self._perform(
                lambda: call(lib.tsr_session_profile, self._handle, *ports, times, len(times))
            )
        return list(times)
