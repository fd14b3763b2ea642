"""A loaded model."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tessera import _files
from tessera._arrays import Array
from tessera._container import Piece, Sealed
from tessera._float_mode import in_default_float_mode
from tessera._native import Refusal, ffi, lib, text, thread_count
from tessera._threads import new_lock
from tessera.ops._describe import Certificate, Explanation, Node, extents_of, port_of
from tessera.ops._loading import load_file
from tessera.ops._session import Pace, Session

if TYPE_CHECKING:
    from tessera._quality import Quality


def kernel_sets() -> tuple[str, ...]:
    """The kernel sets that this CPU runs, slowest first. "auto" picks the last."""
    names: list[str] = []
    while name := lib.tsr_kernel_set(len(names)):
        names.append(text(name))
    return tuple(names)


def _attachments_of(handle: Any) -> dict[str, Piece]:
    found: dict[str, Piece] = {}
    while it := lib.tsr_model_attachment(handle, len(found)):
        found[text(it.name)] = memoryview(ffi.buffer(it.data, it.bytes))
    return found


class Model:
    """A certified graph, ready to run. `tessera.load` and `Graph.build` make one."""

    @in_default_float_mode
    def __init__(
        self,
        sealed: bytes | Sealed,
        threads: int | None = None,
        kernels: str = "auto",
        digest: str | None = None,
    ) -> None:
        if not isinstance(sealed, bytes | bytearray | memoryview | Sealed):
            message = f"a Model takes a .tsr file's bytes, not {type(sealed).__name__}"
            raise Refusal("invalid_argument", f"{message}; tessera.load takes a path")
        file = sealed if isinstance(sealed, Sealed) else Sealed.of(sealed)
        handle = load_file(file, thread_count(threads), kernels, digest)
        lowering = text(lib.tsr_model_describe(handle).lowering)
        self._adopt(handle, file, lowering, _attachments_of(handle), threads, kernels)

    @classmethod
    def open(
        cls,
        path: _files.Path,
        threads: int | None = None,
        kernels: str = "auto",
        digest: str | None = None,
    ) -> "Model":
        """As `tessera.load`, for a .tsr file alone."""
        return cls(Sealed.mapped(path) or _files.read_bytes(path), threads, kernels, digest)

    def _adopt(
        self,
        handle: Any,
        file: Sealed,
        lowering: str,
        attachments: Mapping[str, Piece],
        threads: int | None,
        kernels: str,
    ) -> None:
        """Becomes the model of `handle`, which the engine loaded from `file` or from its draft."""
        self._handle, self._file, self._attachments = handle, file, attachments
        self._threads, self._arguments = thread_count(threads), (threads, kernels)
        info = lib.tsr_model_describe(handle)
        self.digest: str = file.digest
        self.file_size: int = file.size
        self.lowering: str = lowering
        self.attachments: tuple[str, ...] = tuple(attachments)
        self.kernels: str = text(info.kernels)
        self.stateful: bool = info.state_count > 0
        self.certificate = Certificate(handle)
        extents = extents_of(handle)
        self.extents = {extent.name: extent for extent in extents if not extent.formula}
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

    @property
    def quality(self) -> "Quality | None":
        """How close it is to its float source, if `tessera.quantize` made it."""
        from tessera._quality import ATTACHMENT, unsealed

        return unsealed(self.attachment(ATTACHMENT)) if ATTACHMENT in self.attachments else None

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
        nodes, seen = self.nodes, dict[int, Array]()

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

    def attachment(self, name: str) -> bytes:
        """What `Graph.attach` sealed under this name, which is one of `attachments`."""
        if name not in self.attachments:
            held = ", ".join(self.attachments) or "none"
            raise Refusal(
                "invalid_argument", f"the model has no attachment {name!r}; it has {held}"
            )
        return bytes(self._attachments[name])

    def save(self, path: _files.Path) -> None:
        """Writes the sealed .tsr file."""
        self._file.save(path)

    def to_bytes(self) -> bytes:
        """The sealed .tsr file."""
        return self._file.to_bytes()

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.to_bytes(), *self._arguments)

    def __repr__(self) -> str:
        sides = [
            ", ".join(f"{port.name}: {port.dtype}{list(port.shape)}" for port in ports)
            for ports in (self.inputs, self.outputs)
        ]
        return f"<Model {sides[0]} -> {sides[1]}; {self.certificate.profile}, {self.kernels}>"
