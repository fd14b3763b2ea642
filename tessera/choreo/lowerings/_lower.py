"""A certified graph as a choreography: one section for each tensor that is stored."""

from collections import defaultdict
from collections.abc import Iterator

from tessera._float_mode import in_default_float_mode
from tessera._native import Refusal
from tessera.choreo._program import Program
from tessera.choreo._vocabulary import DEFAULT_TARGET
from tessera.choreo.lowerings._grid import grid_of
from tessera.choreo.lowerings._items import ItemGraph
from tessera.choreo.lowerings._operators import ELEMENTWISE, FOLDED_OPERATORS, FoldedTerm
from tessera.choreo.lowerings._placing import Placer, StoredLayer
from tessera.choreo.lowerings._terms import TILE, Item, Term, broadcast
from tessera.choreo.lowerings._windows import PAGE_BYTES, Passes, plan, plan_product
from tessera.ops import Model

_SMALL_BYTES = PAGE_BYTES // 3  # an operand that may be wholly in local memory beside two others
_MOST_FUSED = 32


@in_default_float_mode
def lower(model: Model, grid: tuple[int, int] = (4, 4), *, target: str = DEFAULT_TARGET) -> Program:
    """A program with the model's inputs, outputs, state and named tensors, and its bytes."""
    if not isinstance(model, Model):
        message = f"lower takes a Model, as tessera.load gives, not {type(model).__name__}"
        raise Refusal("invalid_argument", message)
    if model.extents:
        message = f"a choreography has fixed shapes, but the model has extents, {[*model.extents]}"
        raise Refusal("unsupported", message)
    program = Program(target, TILE)
    grid, graph = grid_of(program, grid), ItemGraph(model)
    layers = list(_layers(graph))
    if graph.refused:
        reasons = "; ".join(graph.refused)
        message = f"cannot place this model: {reasons}. Cut it with outputs=, or use model.run"
        raise Refusal("unsupported", message)
    Placer(program, grid, graph).place(layers)
    program.validate()
    return program


def _stored_bytes(x: Item) -> int:
    return x.tiles[0] * x.tiles[1] * x.tile_bytes


def _local_bytes(item: Item, x: Item) -> int:
    """The most that a tile of an elementwise `item` can need of its operand `x`."""
    if item.op == "table" and x is item.operands[1]:
        return _stored_bytes(x) if x.value is None else -(-x.size // TILE**2) * x.tile_bytes
    if x.op == "constant" and x.range[0] == x.range[1]:
        return 0
    return x.tile_bytes * (1 if x.plane[0] == item.plane[0] else x.tiles[0])


def _is_light(item: Item) -> bool:
    """Whether it is elementwise, and needs little enough to be fused with more like it."""
    return item.op in ELEMENTWISE and all(
        _local_bytes(item, x) <= _SMALL_BYTES for x in item.operands
    )


def _groups(items: list[Item]) -> list[list[Item]]:
    """Each stored item, last in a list of those that only it needs, with at most one not light."""
    users: dict[Item, list[Item]] = defaultdict(list)
    group: dict[Item, list[Item]] = {}
    for item in reversed(items):
        if item.op in ("input", "constant", "state"):
            continue
        homes = [group[user] for user in users[item]]
        joins = homes and not item.kept and all(home is homes[0] for home in homes)
        joins = joins and all(_takes_in_place(user, item) for user in users[item])
        group[item] = homes[0] if joins and _has_room(homes[0], item) else []
        group[item].insert(0, item)
        for x in item.operands:
            users[x].append(item)
    return [group[item] for item in items if item in group and group[item][-1] is item]


def _takes_in_place(user: Item, x: Item) -> bool:
    entries = user.op == "table" and x is user.operands[1]
    return _is_light(user) and user.shape == x.shape and not entries


def _has_room(group: list[Item], item: Item) -> bool:
    members = [item, *group]
    light = [it for it in members if _is_light(it)]
    needed = sum(_local_bytes(it, x) for it in light for x in it.operands if x not in members)
    biases = 2 * TILE * TILE * 8 * (len(members) - len(light))
    fits = needed + biases <= PAGE_BYTES and len(members) <= _MOST_FUSED
    return fits and len(members) - len(light) <= 1 and item.op != "quantize"


def _layers(graph: ItemGraph) -> Iterator[StoredLayer]:
    for group in _groups(graph.items):
        result = group[-1]
        unknown = [it for it in group if it.op not in FOLDED_OPERATORS]
        graph.refused += [f'{it.op} "{it.name}" has no lowering' for it in unknown]
        if unknown or not result.size:
            continue
        fold, term = _fuse(group)
        passes, last = _passes(fold, result), plan(term, result, whole=True)
        if passes is None or last is None:
            graph.refused.append(f'{result.op} "{result.name}" does not fit local memory')
        else:
            yield StoredLayer(result, fold, passes, term, last)


def _fuse(group: list[Item]) -> tuple[FoldedTerm | None, Term]:
    fold, terms = None, dict[Item, Term]()
    for item in group:
        if _is_light(item):
            operands = item.operands[:1] if item.op == "table" else item.operands
            values = [terms[x] if x in terms else broadcast(x, item.shape) for x in operands]
            terms[item] = ELEMENTWISE[item.op](item, *values)
        else:
            fold = FOLDED_OPERATORS[item.op](item)
            fold = fold if fold.steps else FoldedTerm(0, result=fold.result)
            terms[item] = fold.result
    return fold, terms[group[-1]]


def _passes(fold: FoldedTerm | None, result: Item) -> Passes | None:
    if fold is None:
        return Passes([], 0)
    return plan_product(*fold.factors) if fold.factors else plan(fold.term, result, fold.steps)
