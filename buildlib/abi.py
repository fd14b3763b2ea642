"""What the build derives from the public header, so that nothing is declared twice."""

import contextlib
import io
import re
import tomllib
from pathlib import Path

import cffi

ROOT = Path(__file__).resolve().parent.parent
HEADER = ROOT / "include/tessera.h"


def declarations() -> str:
    """The header without comments, includes and guards: the C that cffi can parse."""
    text = HEADER.read_text("utf-8")
    text = re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)
    text = re.sub(r"#ifdef __cplusplus.*?#endif", "", text, flags=re.DOTALL)
    return re.sub(r"^#(?!define \w+ +\d).*$", "", text, flags=re.MULTILINE)


def exports() -> list[str]:
    return sorted(set(re.findall(r"\b(tsr_\w+)\((?!\*)", declarations())))


def status_names() -> str:
    """The cases of tsr_status_name."""
    (body,) = re.findall(r"enum tsr_status \{(.*?)\}", declarations(), flags=re.DOTALL)
    codes = re.findall(r"TSR_(\w+) = (\d+)", body)
    return "".join(f'case {number}: return "{name.lower()}";\n' for name, number in codes)


def version() -> str:
    return str(tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"])


def cffi_module() -> str:
    """The source of tessera/_ffi.py, which holds the parsed header so that importing is quick."""
    ffi = cffi.FFI()
    ffi.cdef(declarations())
    ffi.set_source("tessera._ffi", None)
    source = io.StringIO()
    with contextlib.redirect_stdout(io.StringIO()):
        ffi.emit_python_code(source)  # type: ignore[arg-type]
    return source.getvalue()
