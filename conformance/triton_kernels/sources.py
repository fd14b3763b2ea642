"""Kernels from their text. Triton reads a function's source, so each needs a file."""

import contextlib
import linecache
import runpy
import threading
from collections.abc import Iterator
from typing import Any

from conformance import scratch

GLUON = """from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import ampere, blackwell, hopper
from triton.experimental.gluon.language.nvidia.blackwell import mbarrier, tma
"""
TRITON = "import triton\nimport triton.language as tl\n"
_COMPILING = threading.RLock()  # the current target is one for the process


@contextlib.contextmanager
def defined(text: str) -> Iterator[dict[str, Any]]:
    with _COMPILING, scratch("kernel.py") as path:
        path.write_text(text, "utf-8")
        linecache.checkcache()
        yield runpy.run_path(str(path))
