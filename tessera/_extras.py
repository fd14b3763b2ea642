"""Late imports of optional packages."""

import importlib
from typing import Any

import numpy as np

from tessera._native import Refusal


def require(module: str, extra: str) -> Any:
    """Imports `module`, or refuses with the command that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise Refusal(
            "missing_dependency",
            f"this needs the package {module.partition('.')[0]} ({error}); "
            f'install it with: pip install "tessera-runtime[{extra}]"',
        ) from error


def bfloat16() -> np.dtype[Any]:
    dtype: np.dtype[Any] = np.dtype(require("ml_dtypes", "choreo").bfloat16)
    return dtype
