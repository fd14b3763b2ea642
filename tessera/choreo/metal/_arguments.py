"""A kernel's run-time arguments, from the forms that a launch takes them in."""

from collections.abc import Mapping, Sequence
from typing import Any

from tessera.choreo._operands import Site
from tessera.choreo._vocabulary import Target
from tessera.choreo.metal import _values
from tessera.choreo.metal._parts import ARGUMENT_BYTES, FIRST_NAMED

MOST_WORDS = ARGUMENT_BYTES // 4


def _for_each(
    target: Target, cores: Sequence[Site], given: Any, what: str, absent: Any
) -> list[Any]:
    """`given` is one value for all the cores, or a mapping from some of them."""
    if not isinstance(given, Mapping) or any(isinstance(key, str) for key in given):
        return [given] * len(cores)
    each = {_values.core(core, target): it for core, it in given.items()}
    if strays := each.keys() - set(cores):
        message = f"{what} names the core {min(strays)}, which the kernel does not run on"
        raise _values.invalid(message)
    return [each.get(core, absent) for core in cores]


def by_core(
    target: Target, cores: Sequence[Site], placed: Any, named: Any
) -> tuple[tuple[str, ...], dict[Site, dict[int, int]]]:
    """The names, and each core's words by their index."""
    what = "named_runtime_args"
    lists = _for_each(target, cores, placed, "runtime_args", ())
    mappings = [_values.by_name(it, what) for it in _for_each(target, cores, named, what, None)]
    names = tuple(dict.fromkeys(name for it in mappings for name in it))
    _values.number(len(names), f"the count of {what}", 0, MOST_WORDS - FIRST_NAMED)
    indices = {name: index for index, name in enumerate(names, FIRST_NAMED)}
    return names, {
        core: dict(enumerate(_values.words(values, "runtime_args", FIRST_NAMED)))
        | {indices[name]: _values.word(it, name) for name, it in mapping.items()}
        for core, values, mapping in zip(cores, lists, mappings, strict=True)
    }
