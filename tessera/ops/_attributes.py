"""A node's attributes: the words that are stored, written and read by their names."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any, Self

from tessera._native import Refusal
from tessera.ops import _shapes
from tessera.ops._operators import RANK, Field, Record, record


class Attributes(tuple[int, ...]):
    """The words in their stored order. Each also goes by its name in docs/operators.md, as in
    `attributes.x_zero` and `attributes.window.pad[0].before`."""

    _record, _rank = record("none"), 0

    @classmethod
    def from_words(cls, layout: Record, rank: int, words: Iterable[int]) -> Self:
        made = cls(words)
        made._record, made._rank = layout, rank
        return made

    @classmethod
    def from_names(cls, layout: Record, rank: int, named: Mapping[str, Any], op: str) -> Self:
        words = _shapes.integers(_flatten(layout, named, op), f"the attributes of {op}")
        return cls.from_words(layout, rank, words)

    def replace(self, **changed: Any) -> Self:
        named = {**self.named(), **changed}
        return self.from_names(self._record, self._rank, named, self._record.name)

    def named(self) -> dict[str, Any]:
        """Each attribute by its name, as `Graph.node` takes them."""
        return _read(self._record, self._rank, iter(self))

    def __getattr__(self, name: str) -> Any:
        if all(field.name != name for field in self._record.fields):
            raise AttributeError(f"the node has no attribute {name!r}")
        return self.named()[name]


def _read(layout: Record, rank: int, words: Iterator[int]) -> dict[str, Any]:
    def one(field: Field) -> Any:
        return SimpleNamespace(**_read(field.record, rank, words)) if field.record else next(words)

    values = {}
    for field in layout.fields:
        if field.length is None:
            values[field.name] = one(field)
        else:
            count = rank if field.length == RANK else field.length
            values[field.name] = tuple(one(field) for _ in range(count))
    return values


def _flatten(layout: Record, given: Mapping[str, Any] | SimpleNamespace, op: str) -> list[Any]:
    """What `given` names, in the stored order. The engine checks the count and the values."""
    values = vars(given) if isinstance(given, SimpleNamespace) else given
    names = [field.name for field in layout.fields]
    if not isinstance(values, Mapping) or values.keys() != set(names):
        raise Refusal("graph_malformed", f"{op} needs the attributes {names}, not {given!r:.80}")
    words = []
    for field in layout.fields:
        value = values[field.name]
        if field.length is None:
            value = [value]
        elif not isinstance(value, Collection) or field.length not in (RANK, len(value)):
            count = "one for each axis" if field.length == RANK else field.length
            raise Refusal(
                "graph_malformed", f"{op} needs {count} of {field.name}, not {value!r:.60}"
            )
        for item in value:
            words += _flatten(field.record, item, op) if field.record else [item]
    return words
