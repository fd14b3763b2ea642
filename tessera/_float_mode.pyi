from collections.abc import Callable
from typing import ParamSpec, TypeVar

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

class DefaultFloatMode:
    def __enter__(self) -> None: ...
    def __exit__(self, *_: object) -> None: ...

def in_default_float_mode(
    function: Callable[_Arguments, _Result],
) -> Callable[_Arguments, _Result]: ...
