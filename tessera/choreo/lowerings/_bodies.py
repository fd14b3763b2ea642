"""From a term over whole tensors to the generic body of one tile."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tessera.choreo import expr
from tessera.choreo._operands import Tiles
from tessera.choreo._values import Value, value_of
from tessera.choreo.lowerings._terms import COL, ROW, Term, fetches, is_whole, simplest, walk


@dataclass(frozen=True)
class Local:
    """A fetch's window in a buffer, and the element of the tensor that is its first."""

    tiles: Tiles
    top: Term
    left: Term


def localise(
    term: Term, leaves: Mapping[Value, Term], windows: Sequence[Local], mine: Term = None
) -> Value:
    """`term` with its leaves replaced, and its fetches as loads from `windows`.

    `mine` is 0 at the elements that this pass leaves to another: they load what they can reach.
    """
    done = {id(leaf): value_of(it) for leaf, it in leaves.items()}
    local = dict(zip(map(id, fetches(term)), windows, strict=True))
    for value in walk(term):
        if value.op == "fetch":
            done[id(value)] = _load(value, done, local[id(value)], mine)
        elif value.op == "among":
            done[id(value)] = done[id(value.fields["a"])]
        elif id(value) not in done:
            fields = {
                key: done[id(it)] if type(it) is Value else it for key, it in value.fields.items()
            }
            done[id(value)] = simplest(Value(value.op, fields))
    return done[id(term)] if type(term) is Value else value_of(term)


def _load(fetch: Value, done: Mapping[int, Value], window: Local, mine: Term) -> Value:
    fields, valid = fetch.fields, value_of(1)
    for condition in fields["when"]:
        valid = simplest(valid * done[id(condition)])
    reached = valid if mine is None else simplest(valid * mine)

    def index(along: Value, origin: Term, same: Value, lane: Term) -> Term:
        if along is same:
            return lane
        inside = simplest(done[id(along)] - origin)
        return 0 if is_whole(inside, 0) else simplest(inside * reached)

    row = index(fields["row"], window.top, ROW, expr.ROW)
    element = window.tiles.at(row, index(fields["col"], window.left, COL, expr.COL))
    return expr.select(valid, element, fields["fill"]) if fields["when"] else element
