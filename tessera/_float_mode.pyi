from collections.abc import Callable
from typing import ParamSpec, TypeVar

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

def in_default_float_mode(
    function: Callable[_Arguments, _Result],
) -> Callable[_Arguments, _Result]: ...
