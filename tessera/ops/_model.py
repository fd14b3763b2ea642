"""A loaded model."""

from typing import Any

from tessera import _files
from tessera._arrays import Array
from tessera._float_mode import in_default_float_mode
from tessera._native import Refusal, c_string, call, ffi, lib, options, text, thread_count
from tessera._threads import interruptibly, new_lock
from tessera.ops._describe import Certificate, Explanation, Node, extents_of, port_of
from tessera.ops._session import Pace, Session

# A load within both ends too soon for Ctrl-C to matter, and is spared the cost of a thread.
_BRIEF_FILE_BYTES, _BRIEF_BUDGET = 1 << 18, 1 << 24


def kernel_sets() -> tuple[str, ...]:
    """The kernel sets that this CPU runs, slowest first. "auto" picks the last."""
    names: list[str] = []
    while name := lib.tsr_kernel_set(len(names)):
        names.append(text(name))
    return tuple(names)


def _load(sealed: bytes, kernels: str, digest: str | None) -> Any:
    created, file, cancel = ffi.new("tsr_model **"), ffi.from_buffer(sealed), ffi.new("int32_t *")
    words = {"kernels": c_string(kernels, "kernels"), "digest": c_string(digest, "digest")}
    settings = options("tsr_model_options", borrow=1, cancel=cancel, **words)

    def load() -> Any:
        call(lib.tsr_model_load, file, len(sealed), settings, created)
        # The engine borrows the file, so the handle keeps it alive.
        return ffi.gc(created[0], lambda it, _=file: lib.tsr_model_free(it))

    if len(sealed) <= _BRIEF_FILE_BYTES:
        settings.budget = _BRIEF_BUDGET
        try:
            return load()
        except Refusal as refusal:
            if refusal.code != "budget_exhausted":
                raise
        settings.budget = 0
    return interruptibly(load, cancel)


class Model:
    """A certified graph, ready to run. `tessera.load` and `Graph.build` make one."""

    @in_default_float_mode
    def __init__(
        self,
        sealed: bytes,
        threads: int | None = None,
        kernels: str = "auto",
        digest: str | None = None,
    ) -> None:
        if not isinstance(sealed, bytes | bytearray | memoryview):
            message = f"a Model takes a .tsr file's bytes, not {type(sealed).__name__}"
            raise Refusal("invalid_argument", f"{message}; tessera.load takes a path")
        self._threads = thread_count(threads)
        self._sealed = sealed = bytes(sealed)
        self._arguments = sealed, threads, kernels
        self._handle = handle = _load(sealed, kernels, digest)
        info = lib.tsr_model_describe(handle)
        self.digest: str = text(info.digest)
        self.lowering: str = text(info.lowering)
        self.kernels: str = text(info.kernels)
        self.stateful: bool = info.state_count > 0
        self.certificate = Certificate(handle)
        extents = extents_of(handle)
        self.extents = {extent.name: extent for extent in extents}
        inputs = (lib.tsr_model_input(handle, i) for i in range(info.input_count))
        outputs = (lib.tsr_model_output(handle, i) for i in range(info.output_count))
        self.inputs = [port_of(handle, port, extents) for port in inputs]
        self.outputs = [port_of(handle, port, extents) for port in outputs]
        self._idle: list[Session] = []  # a stateful model has one; another, one for each caller
        self._lock, self._pace = new_lock(self), Pace()

    @property
    def nodes(self) -> tuple[Node, ...]:
        """Every node, in the order of the file."""
        return self.certificate._nodes

    def run(self, /, *inputs: Any, **named: Any) -> list[Array]:
        """The outputs, in the file's order. Inputs go by position, by keyword, or in a mapping.

        Their shapes give the open extents. It releases the GIL, and threads may call it at once.
        A stateful model keeps its state in one default session, at which they take turns. Ctrl-C
        stops it, with the state as it was.
        """
        if self.stateful:
            with self._lock:
                if not self._idle:
                    self._idle.append(self.session())
                return self._idle[0]._step(inputs, named)
        try:
            session = self._idle.pop()
        except IndexError:
            session = self.session()
        try:
            return session._step(inputs, named)
        finally:
            self._idle.append(session)

    def session(self) -> Session:
        """A new session, with its own state."""
        return Session(self)

    def reset(self) -> None:
        """Returns the state that `run` keeps to its initial value."""
        with self._lock:
            if self.stateful and self._idle:
                self._idle[0].reset()

    def trace(self, /, *inputs: Any, **named: Any) -> dict[str, Array]:
        """Every tensor but the constants, by name, from the interpreter and a fresh state."""
        nodes, seen = self.nodes, {}

        def observe(_: Any, index: int, data: Any, size: int) -> None:
            seen[index] = nodes[index]._array(data, size, session._shape_of(index))

        failures: list[BaseException] = []
        observer = ffi.callback("tsr_observer", observe, onerror=lambda *e: failures.append(e[1]))
        session = Session(self, observer)
        session.run(*inputs, **named)
        if failures:
            raise failures[0]
        return {nodes[index].name: seen[index] for index in sorted(seen)}

    def explain(self) -> Explanation:
        """The computed nodes, with the kernel that each got, and why a fast one declined."""
        return Explanation(node for node in self.nodes if node.kernel)

    def save(self, path: _files.Path) -> None:
        """Writes the sealed .tsr file."""
        _files.write_bytes(path, self._sealed)

    def to_bytes(self) -> bytes:
        """The sealed .tsr file."""
        return self._sealed

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, self._arguments

    def __repr__(self) -> str:
        sides = [
            ", ".join(f"{port.name}: {port.dtype}{list(port.shape)}" for port in ports)
            for ports in (self.inputs, self.outputs)
        ]
        return f"<Model {sides[0]} -> {sides[1]}; {self.certificate.profile}, {self.kernels}>"
