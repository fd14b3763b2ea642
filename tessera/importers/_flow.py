"""Graphs whose operators name their tensors: what an output needs, cuts, and open dimensions."""

import difflib
import json
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Protocol, TypeVar

from tessera._native import Refusal
from tessera.importers._ranges import described

_CUTS_SHOWN = 16
_MISFITS = ("shape_mismatch", "graph_malformed")


class Flowing(Protocol):
    @property
    def reads(self) -> Sequence[str]: ...
    @property
    def outputs(self) -> Sequence[str]: ...


Op = TypeVar("Op", bound=Flowing)


def unknown(what: str, name: str, known: Iterable[str]) -> Refusal:
    names = list(known)
    close = difflib.get_close_matches(str(name), names, 5, 0.4) or names[-5:]
    listed = ", ".join(f'"{each}"' for each in close) or "none"
    return Refusal("invalid_argument", f'the model has no {what} "{name}"; it has {listed}')


def not_computed(name: str) -> Refusal:
    message = f'"{name}" is a constant or a state, so the model cannot start there'
    return Refusal("invalid_argument", f"{message}; leave it out of inputs= (--inputs)")


def check_all_needed(inputs: Iterable[str], used: Collection[str]) -> None:
    for name in inputs:
        if name not in used:
            message = f'no output depends on "{name}" once the model is cut'
            raise Refusal("invalid_argument", f"{message}; leave it out of inputs= (--inputs)")


def ordered(
    operators: Sequence[Op], outputs: Iterable[str], variables: Collection[str] = ()
) -> list[Op]:
    """What `outputs` and `variables` need, each after what it reads, else as in the file."""
    makers: dict[str, int] = {}
    stack = []
    for index, operator in enumerate(operators):
        for name in filter(None, operator.outputs):
            if name in variables:
                stack.append(index)
            elif makers.setdefault(name, index) != index:
                raise ValueError(f'tensor "{name}" is defined twice')
    needs = [[makers[name] for name in each.reads if name in makers] for each in operators]
    needed: set[int] = set()
    stack += [makers[name] for name in outputs if name in makers]
    while stack:
        if (index := stack.pop()) not in needed:
            needed.add(index)
            stack += needs[index]
    done: dict[int, Op] = {}
    entered, stack = set(), sorted(needed, reverse=True)
    while stack:
        index = stack[-1]
        if not (waiting := [other for other in needs[index] if other not in done]):
            done.setdefault(stack.pop(), operators[index])
        elif index in entered:
            raise ValueError(f'tensor "{operators[index].outputs[0]}" depends on itself')
        else:
            entered.add(index)
            stack += waiting
    return list(done.values())


def way_out(
    operators: Sequence[Flowing],
    outputs: Iterable[str],
    usable: Callable[[str], bool],
    otherwise: str,
) -> str:
    """Advice that names the last usable tensors before the outputs, if there are any."""
    wanted, cuts = {*outputs}, []
    for operator in reversed(operators):
        for name in reversed(operator.outputs):
            if name not in wanted:
                continue
            if usable(name):
                cuts.append(name)
            else:
                wanted.update(operator.reads)
    if not cuts:
        return otherwise
    names = json.dumps(cuts[::-1][:_CUTS_SHOWN], ensure_ascii=False)
    more = f" and {len(cuts) - _CUTS_SHOWN} more" if len(cuts) > _CUTS_SHOWN else ""
    return (
        f"The integer part runs if you cut the model with outputs={names}{more} (--outputs) and "
        f"finish in your own code. Or: {otherwise}"
    )


class OpenShapes:
    """Which tensors' shapes follow from open dimensions. A misfit there is not the file's fault."""

    def __init__(self) -> None:
        self._inputs: dict[str, frozenset[str]] = {}  # by tensor: the open inputs that it is from
        self._assumed: dict[str, str] = {}
        self._given: dict[str, str] = {}

    def declare(
        self, name: str, declared: Sequence[int | str] | None, shape: Sequence[int], is_given: bool
    ) -> None:
        """An input. In `declared` an open extent is a symbol, or "" if it has no name."""
        if declared is not None and not any(isinstance(extent, str) for extent in declared):
            return
        self._inputs[name] = frozenset([name])
        if is_given:
            self._given[name] = f'"{name}": {described(shape)}'
        elif declared:
            self._assumed[name] = f'"{name}": [{", ".join(str(n or "?") for n in declared)}]'
            self._given[name] = f'"{name}" as {described(shape)}'

    def follow(self, operator: Flowing) -> None:
        if sources := self._sources(operator):
            self._inputs |= dict.fromkeys(operator.outputs, sources)

    def _sources(self, operator: Flowing) -> frozenset[str]:
        return frozenset[str]().union(*(self._inputs.get(name, ()) for name in operator.reads))

    def misfit(self, operator: Flowing, place: str, error: Exception) -> Refusal | None:
        """The refusal for an operator whose operands do not fit, if open dimensions reach it."""
        if not (sources := sorted(self._sources(operator))):
            return None
        if isinstance(error, TypeError) or getattr(error, "code", _MISFITS[0]) not in _MISFITS:
            return None
        cause = error.message if isinstance(error, Refusal) else error
        if assumed := [name for name in sources if name in self._assumed]:
            taken = " and ".join(self._given[name] for name in assumed)
            wanted = ", ".join(self._assumed[name] for name in assumed)
            advice = f"Open dimensions were left to their default, which takes {taken}; "
            advice += f"give the real sizes with shapes={{{wanted}}} (--shape)"
        else:
            given = ", ".join(self._given[name] for name in sources)
            advice = f"The model does not take the sizes in shapes={{{given}}}"
        return Refusal("shape_mismatch", f"{place} does not fit its operands ({cause}). {advice}")
