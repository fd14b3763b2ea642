"""The arithmetic that exporters do on shapes, followed with sizes that may be open."""

from collections.abc import Callable, Sequence

from tessera._quantizer.source.inference import Query, Unknown
from tessera._quantizer.source.sizes import Size, product, quotient

Number = Size | None  # None is not known


def _is_size(number: Number) -> bool:
    return number is not None and not (isinstance(number, int) and number < 0)


def _product(*numbers: Number) -> Number:
    known = [number for number in numbers if number is not None]
    is_fixed = all(isinstance(number, int) for number in numbers)
    return product(known) if is_fixed or all(map(_is_size, numbers)) else None


def _add(a: Number, b: Number) -> Number:
    if isinstance(a, int) and isinstance(b, int):
        return a + b
    return a if b == 0 else b if a == 0 else None


def _equal(a: Number, b: Number) -> Number:
    if a is None or b is None:
        return None
    if a == b or (isinstance(a, int) and isinstance(b, int)):
        return int(a == b)
    return None if _is_size(a) and _is_size(b) else 0


_ELEMENTWISE: dict[str, Callable[..., Number]] = {
    "Add": _add,
    "Mul": _product,
    "Div": lambda a, b: None if a is None or b is None else quotient(a, b),
    "Max": lambda first, *rest: first if set(rest) <= {first} else None,
    "Equal": _equal,
    "Where": lambda test, then, otherwise: {1: then, 0: otherwise}.get(test),
}


def _each(it: Query, count: int) -> Sequence[Number]:
    lists = [it.numbers(index) for index in range(len(it.facts))]
    columns = zip(*(each * count if len(each) == 1 else each for each in lists), strict=True)
    return [_ELEMENTWISE[it.node.kind](*column) for column in columns]


def _slice(it: Query) -> Sequence[Number]:
    (start,), (end,) = it.listed("starts", 1), it.listed("ends", 2)
    (step,) = it.listed("steps", 4) or [1]
    return it.numbers(0)[start:end:step]


def numbers_of(it: Query, count: int) -> Sequence[Number]:
    """The elements of a result that is a scalar or a list of `count` integers."""
    kind = it.node.kind
    if kind == "Shape":
        return it.shape()[it.attr("start") : it.attr("end")]
    if kind in _ELEMENTWISE:
        return _each(it, count)
    if kind == "Concat":
        return [number for index in range(len(it.facts)) for number in it.numbers(index)]
    if it.facts[0].numbers is None:
        raise Unknown
    if kind in ("Reshape", "Squeeze", "Unsqueeze") or (kind == "Cast" and it.attr("to") in (6, 7)):
        return it.numbers(0)
    if kind == "Gather":
        return [it.numbers(0)[index] for index in it.listed("indices", 1)]
    if kind == "Slice":
        return _slice(it)
    if kind == "ReduceProd" and count == 1:
        return [_product(*it.numbers(0))]
    raise Unknown
