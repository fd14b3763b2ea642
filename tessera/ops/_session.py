"""A session: the scratch memory and state of one stream of runs."""

import math
import numbers
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np

from tessera._arrays import Array
from tessera._native import Refusal, address, call, ffi, lib, options
from tessera._threads import interruptibly, new_lock
from tessera.ops._describe import Port
from tessera.ops._inputs import arrange, infer_extents
from tessera.ops._runner import Runner
from tessera.ops._sizes import Extent, Size

_Result = TypeVar("_Result")
_BRIEF_SECONDS = 0.1
_BRIEF_SESSION_BYTES = 1 << 24  # creating a session touches all its memory


class Pace:
    """Whether a model's runs end too soon for Ctrl-C to matter. The data has no say in their time.

    A run that can be interrupted needs a thread, which costs more than a small model does.
    """

    is_brief = False
    _timed: tuple[Sequence[int], float] = ((), 0.0)  # the extents and seconds of a brief run

    def record(self, extents: Sequence[int], seconds: float) -> None:
        if seconds < _BRIEF_SECONDS:
            self._timed, self.is_brief = (extents, seconds), True

    def allows(self, extents: Sequence[int]) -> bool:
        """Whether a run is brief, if time grows as the square of each extent, as in attention."""
        if not self.is_brief:
            return False
        timed, seconds = self._timed
        growth = math.prod((a + 1) / (b + 1) for a, b in zip(extents, timed, strict=True) if a > b)
        return seconds * growth**2 < _BRIEF_SECONDS


class Runnable(Protocol):
    """What a session needs of a `Model`."""

    _handle: Any
    _threads: int
    _pace: Pace
    extents: dict[str, Extent]
    inputs: list[Port]
    outputs: list[Port]


def _buffers(arrays: Sequence[Array], infos: Sequence[Any]) -> Any:
    described = zip(arrays, infos, strict=True)
    fields = [(ffi.cast("void *", a.ctypes.data), a.nbytes, info.dtype) for a, info in described]
    return ffi.new("tsr_buffer[]", fields)


def _plain_axes(model: Runnable) -> list[tuple[int, int, int]] | None:
    """For each open extent, where an input has a multiple of it: the input, axis and factor."""
    axes = {
        size.extents: (index, axis, size.factor)
        for index, port in enumerate(model.inputs)
        for axis, size in enumerate(port.shape)
        if isinstance(size, Size)
    }
    products = [(it,) for it in model.extents.values() if it.total_of is None]
    return [axes[it] for it in products] if axes.keys() >= set(products) else None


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
        self._extents, self._axes = model.extents, _plain_axes(model)
        self._runner = Runner(
            address(lib.tsr_session_run),
            address(lib.tsr_session_shape) if model.extents else 0,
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
        """Returns the state to its initial value, and the totals to 0."""
        with self._lock:
            lib.tsr_session_reset(self._handle)

    @property
    def extents(self) -> dict[str, int]:
        """By name, each open extent as it was last set, and each total over the runs so far."""
        return dict(zip(self._extents, self._values(), strict=True))

    def set_extents(self, /, **values: int) -> None:
        """Sets open extents that no input's shape shows. Each starts at its most."""
        with self._lock:
            self._set_extents(self.extents | self._named(values, totals=False))

    def rewind(self, /, **totals: int) -> None:
        """Sets totals back, and so forgets the rows appended past them. State tensors stay."""
        with self._lock:
            standing = self.extents
            # A refusal must come before any change, so a value out of range goes first.
            named = self._named(totals, totals=True)
            for name in sorted(named, key=lambda it: 0 <= named[it] <= standing[it]):
                call(lib.tsr_session_rewind, self._handle, list(standing).index(name), named[name])

    def _named(self, values: Mapping[str, Any], totals: bool) -> dict[str, int]:
        known = [it.name for it in self._extents.values() if totals == (it.total_of is not None)]
        for name, value in values.items():
            if name not in known:
                kind = "totals" if totals else "open extents"
                raise Refusal("invalid_argument", f'the {kind} are {known}, and not "{name}"')
            if not isinstance(value, numbers.Integral) or abs(int(value)) >= 2**63:
                raise Refusal("invalid_argument", f'"{name}" must be a count, not {value!r:.60}')
        return {name: int(value) for name, value in values.items()}

    def _values(self) -> list[int]:
        return [lib.tsr_session_extent(self._handle, i) for i in range(len(self._extents))]

    def _set_extents(self, values: Mapping[str, int]) -> None:
        chosen = [values[name] for name, it in self._extents.items() if it.total_of is None]
        call(lib.tsr_session_set_extents, self._handle, chosen, len(chosen))

    def _shape_of(self, node: int) -> tuple[int, ...]:
        """In the next run, or the present one. It has no elements if that run will be refused."""
        sizes = ffi.new("int64_t[]", lib.TSR_MAX_RANK)
        lib.tsr_session_shape(self._handle, node, sizes)
        return tuple(sizes[0 : lib.tsr_model_node(self._model, node).rank])

    def _is_ready_for(self, inputs: tuple[Any, ...]) -> bool:
        """Sets the extents from one axis each, and says whether the run needs no thread."""
        if self._axes is None:
            return False
        try:
            chosen = [inputs[index].shape[axis] // factor for index, axis, factor in self._axes]
        except (AttributeError, IndexError):
            return False
        refused = lib.tsr_session_set_extents(self._handle, chosen, len(chosen), ffi.NULL)
        return not refused and self._pace.allows(self._values())

    def _arrange(self, inputs: tuple[Any, ...], named: dict[str, Any]) -> tuple[Array, ...]:
        arrays = arrange(self._inputs, inputs, named)
        if self._extents:
            self._set_extents(infer_extents(self._inputs, arrays, self._extents, self.extents))
        return arrays

    def _step(self, inputs: tuple[Any, ...], named: dict[str, Any]) -> list[Array]:
        is_ready = self._is_ready_for(inputs) if self._extents else self._pace.is_brief
        outputs = self._runner.run(inputs) if is_ready and not named else None
        if outputs is None:
            arrays = self._arrange(inputs, named)
            outputs = self._perform(lambda: self._runner.run(arrays))
        assert outputs is not None
        return outputs

    def _perform(self, run: Callable[[], _Result]) -> _Result:
        extents = self._values()
        if self._pace.allows(extents):
            return run()
        start = time.monotonic()
        result = interruptibly(run, self._cancel)
        self._pace.record(extents, time.monotonic() - start)
        return result

    def profile(self, /, *inputs: Any, **named: Any) -> list[int]:
        """Runs one step, and gives the nanoseconds of the kernel at each of `Model.nodes`."""
        times = ffi.new("uint64_t[]", lib.tsr_model_describe(self._model).node_count)
        with self._lock:
            arrays = self._arrange(inputs, named)
            outputs = [np.empty(self._shape_of(port.node), port.dtype) for port in self._outputs]
            buffers, split = _buffers([*arrays, *outputs], self._infos), len(arrays)
            ports = buffers, split, buffers + split, len(outputs)
            self._perform(
                lambda: call(lib.tsr_session_profile, self._handle, *ports, times, len(times))
            )
        return list(times)
