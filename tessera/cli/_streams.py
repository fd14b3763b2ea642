"""Standard output and error, on which a failure ends no command halfway."""

import contextlib
import errno
import io
import os
import sys
from collections.abc import Iterator
from typing import Any, TextIO


class Outlet(io.RawIOBase):
    """Passes bytes on until the first failure, which it keeps, and drops the rest."""

    def __init__(self, stream: TextIO | None) -> None:
        self.failure: OSError | None = None
        self._stream = stream

    def _target(self) -> TextIO:
        if self._stream is None:  # the process was started with it closed
            raise OSError(errno.EBADF, "it is closed")
        return self._stream

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return self._stream is not None and self._stream.isatty()

    def fileno(self) -> int:
        return self._target().fileno()

    def write(self, data: Any) -> int:
        if self.failure is None:
            try:
                taken = self._target().buffer.write(data)
                self._target().flush()
                return taken
            except OSError as error:
                self.failure = error
                # What Python's own buffer still holds would fail again as the process exits.
                with contextlib.suppress(OSError), open(os.devnull, "wb") as nowhere:
                    os.dup2(nowhere.fileno(), self.fileno())
        return len(data)


@contextlib.contextmanager
def guarded(name: str) -> Iterator[Outlet]:
    """Stands in for "stdout" or "stderr". A character that its encoding lacks is escaped."""
    stream = getattr(sys, name)
    outlet = Outlet(stream)
    if stream is not None and not hasattr(stream, "buffer"):  # a caller collects the text
        yield outlet
        return
    encoding = stream.encoding if stream else "utf-8"
    buffer = io.BufferedWriter(outlet)
    text = io.TextIOWrapper(buffer, encoding, "backslashreplace", line_buffering=True)
    setattr(sys, name, text)
    try:
        yield outlet
    finally:
        text.flush()
        setattr(sys, name, stream)
