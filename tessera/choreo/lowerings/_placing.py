"""Layers on a grid. A job is one tile of a layer's result, and each site takes a run of jobs."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tessera._native import Refusal
from tessera.choreo import expr
from tessera.choreo._arrays import Array
from tessera.choreo._builder import Engine
from tessera.choreo._operands import Buffer, Site, Tensor, Tiles, rectangle
from tessera.choreo._program import Program
from tessera.choreo._values import Whole
from tessera.choreo._vocabulary import FOLDS, GIVES_INDEX, SEEKS_GREATEST
from tessera.choreo.lowerings._bodies import Local, localise
from tessera.choreo.lowerings._grid import shares, turns
from tessera.choreo.lowerings._items import ItemGraph
from tessera.choreo.lowerings._jobs import TileRegion, regions, straight_runs
from tessera.choreo.lowerings._operators import FoldedTerm
from tessera.choreo.lowerings._terms import COL, FOLDED, ROW, STEP, TILE, Item, Term
from tessera.choreo.lowerings._windows import Passes


@dataclass(frozen=True)
class StoredLayer:
    """A fold in `passes`, if there is one, and then `term`, which has the windows of `last`."""

    result: Item
    fold: FoldedTerm | None
    passes: Passes
    term: Term
    last: Passes


class Placer:
    """A site has few buffers, so all layers share them: one for each type, in and out."""

    def __init__(self, program: Program, grid: Site, graph: ItemGraph) -> None:
        self.p, self.graph = program, graph
        self.sites = rectangle((0, 0), (grid[0] - 1, grid[1] - 1))
        self.tensors: dict[Item, Tensor] = {}
        self.names: Counter[str] = Counter()
        self.inputs: dict[str, Buffer] = {}
        self.outputs: dict[str, Buffer] = {}

    def place(self, layers: Sequence[StoredLayer]) -> None:
        ports = [it for it in self.graph.items if it.role in ("input", "output", "state")]
        named = [it for it in self.graph.items if it.kept and it.role == "activation"]
        for item in [*sorted(ports, key=lambda it: it.role == "state"), *named]:
            self._tensor(item)
        work = [list(regions(it.result, it.passes, it.last)) for it in layers]
        self._declare_buffers(layers, [region for some in work for region in some])
        meeting = self.p.group("layer")
        for number, (layer, some) in enumerate(zip(layers, work, strict=True)):
            stored = layer.result not in self.graph.states
            name = self._tensor(layer.result).name if stored else self._unique(layer.result.name)
            with self.p.section(name):
                if number > 0:
                    for kind in ("reader", "writer"):
                        with self.p.engine(self.sites, kind, name=kind) as e:
                            e.barrier(meeting)
                self._layer(layer, some)
        if not layers:
            self.p.engine((0, 0), "reader")

    def _unique(self, wanted: str) -> str:
        name = wanted
        while self.names[name]:
            self.names[wanted] += 1
            name = f"{wanted}#{self.names[wanted]}"
        self.names[name] += 1
        return name

    def _tensor(self, item: Item) -> Tensor:
        item = self.graph.states.get(item, item)
        if item not in self.tensors:
            name = self._unique(item.name or "tensor")
            self.tensors[item] = self.p.tensor(
                name, item.shape, item.dtype, item.role, data=item.value, plane=item.plane
            )
        return self.tensors[item]

    def _declare_buffers(self, layers: Sequence[StoredLayer], work: Sequence[TileRegion]) -> None:
        largest: Counter[str] = Counter()
        for passes in (it for layer in layers for it in (layer.passes, layer.last)):
            tiles: Counter[str] = Counter()
            for window in passes.windows:
                tiles[window.item.dtype] += window.tiles
            largest |= tiles
        for dtype, count in sorted(largest.items()):
            self.inputs[dtype] = self.p.buffer(f"in_{dtype}", self.sites, 2, dtype, tiles=count)
        for dtype in sorted({self._tensor(layer.result).dtype for layer in layers}):
            self.outputs[dtype] = self.p.buffer(f"out_{dtype}", self.sites, 2, dtype)
        if count := max((region.table_tiles for region in work), default=0):
            self.corners = self.p.buffer("corners", self.sites, 2, "int32", tiles=count)

    def _layer(self, layer: StoredLayer, work: Sequence[TileRegion]) -> None:
        """Each region starts at the site after the last one that the region before filled."""
        turn = 0
        for region in work:
            table = None
            if region.table_tiles:
                name, values = f"{layer.result.name}/corners", region.table()
                item = Item(name, "constant", values.shape, "int32", (0, 0), value=values)
                table = self._tensor(replace(item, role="param"))
            alike: dict[int, dict[Site, int]] = defaultdict(dict)
            for number, jobs in enumerate(shares(region.jobs, len(self.sites))):
                site = self.sites[(turn + number) % len(self.sites)]
                alike[len(jobs)][site] = jobs.start
                with self.p.engine(site, "reader", name="reader") as e:
                    self._read(e, layer, region, jobs, table)
                with self.p.engine(site, "writer", name="writer") as e:
                    self._write(e, layer, region.stores[jobs.start : jobs.stop])
            for count, starts in alike.items():
                with self.p.engine(starts, "compute", name="compute", items=starts.values()) as e:
                    for i in turns(e, count):
                        self._compute(e, layer, region, e.item[0] + i)
            turn += region.jobs

    def _blocks(self, passes: Passes) -> tuple[list[Buffer], list[Tiles]]:
        """The buffers of a pass, and each window's place in their pages."""
        taken: Counter[str] = Counter()
        blocks = []
        for it in passes.windows:
            blocks.append(self.inputs[it.item.dtype].block(taken[it.item.dtype], it.shape))
            taken[it.item.dtype] += it.tiles
        return [self.inputs[dtype] for dtype in taken], blocks

    def _read(
        self, e: Engine, layer: StoredLayer, region: TileRegion, jobs: range, table: Tensor | None
    ) -> None:
        if not region.reads.size:
            return
        for addresses in _along(e, region.reads[jobs.start : jobs.stop]):
            if table is not None:
                e.reserve(self.corners)
                e.read(table, addresses.pop(0), self.corners.block(0, (region.table_tiles, 1)))
                e.read_barrier()
                e.push(self.corners)
            for count, strides in region.pass_runs:
                starts = [addresses.pop(0) for _ in strides]
                for i in turns(e, count):
                    tiles = [start + i * by for start, by in zip(starts, strides, strict=True)]
                    self._read_pass(e, layer.passes, tiles)
            self._read_pass(e, layer.last, addresses)

    def _read_pass(self, e: Engine, passes: Passes, addresses: Sequence[Whole]) -> None:
        buffers, blocks = self._blocks(passes)
        for buffer in buffers:
            e.reserve(buffer)
        for window, address, block in zip(passes.windows, addresses, blocks, strict=True):
            e.read(self._tensor(window.item), address, block)
        if buffers:
            e.read_barrier()
        for buffer in buffers:
            e.push(buffer)

    def _write(self, e: Engine, layer: StoredLayer, stores: Array) -> None:
        tensor = self._tensor(layer.result)
        out = self.outputs[tensor.dtype]
        for (address,) in _along(e, stores[:, None]):
            e.wait(out)
            e.write(out, tensor, address)
            e.flush()
            e.pop(out)
        e.write_barrier()

    def _held(self, e: Engine, passes: Passes) -> Iterator[list[Tiles]]:
        """Gives a pass's windows once, between the wait for them and their pop."""
        buffers, blocks = self._blocks(passes)
        for buffer in buffers:
            e.wait(buffer)
        yield blocks
        for buffer in buffers:
            e.pop(buffer)

    def _compute(self, e: Engine, layer: StoredLayer, region: TileRegion, job: Whole) -> None:
        top, left = region.place(job)
        leaves = {ROW: top * TILE + expr.ROW, COL: left * TILE + expr.COL, FOLDED: e.acc()}
        e.acquire("int64")
        if region.table_tiles:
            e.wait(self.corners)
        if layer.fold is not None:
            self._fold(e, layer.fold, layer.passes, region, job, leaves)
        if layer.term is not FOLDED:
            for blocks in self._held(e, layer.last):
                corners = region.corners_of_last(job, self._corner)
                windows = [Local(it, *corner) for it, corner in zip(blocks, corners, strict=True)]
                e.generic(localise(layer.term, leaves, windows), rows=region.rows, cols=region.cols)
        if region.table_tiles:
            e.pop(self.corners)
        out = self.outputs[self._tensor(layer.result).dtype]
        e.reserve(out)
        e.pack(out)
        e.push(out)
        e.release()

    def _corner(self, region: TileRegion, index: Term) -> Term:
        return self.corners.block(0, (region.table_tiles, 1)).flat(index)

    def _fold(
        self,
        e: Engine,
        fold: FoldedTerm,
        passes: Passes,
        region: TileRegion,
        job: Whole,
        leaves: dict[Term, Term],
    ) -> None:
        size: dict[str, Any] = {"rows": region.rows, "cols": region.cols}
        height, width = passes.part
        if fold.kind in ("max", "min"):
            e.generic(fold.seed, 0, **size)
        elif fold.kind in ("argmax", "argmin"):
            e.generic(0, 0, **size)
            e.generic(fold.seed, 1, **size)
        for down, across, turn in _nested(e, (*region.parts, passes.count)):
            for blocks in self._held(e, passes):
                if fold.kind == "product":
                    e.matmul(blocks[0], blocks[1])
                    continue
                number = (down * region.parts[1] + across) * passes.count + turn
                corners = region.corners_of_pass(job, number, self._corner)
                windows = [Local(it, *corner) for it, corner in zip(blocks, corners, strict=True)]
                mine = None
                if region.parts != (1, 1):
                    mine = (expr.ROW // height == down) * (expr.COL // width == across)
                # A sum runs along the body's own K; any other fold takes a turn for each step.
                counters = [expr.K] if fold.kind == "sum" else turns(e, passes.steps)
                for k in counters:
                    step = turn * passes.steps + k
                    term = localise(fold.term, leaves | {STEP: step}, windows, mine)
                    term = term if mine is None else expr.select(mine, term, fold.seed)
                    _take_in(e, fold.kind, term, step, passes.steps, size)


def _take_in(
    e: Engine, kind: str, term: Term, step: Whole, steps: int, size: dict[str, Any]
) -> None:
    """Tile 0 holds the result. Tile 1 holds the extreme whose index that is."""
    if kind == "sum":
        e.generic(term, depth=steps, accumulate=True, **size)
        return
    if kind not in ("max", "min", "argmax", "argmin"):
        raise Refusal("unsupported", f'the fold "{kind}" has no lowering')
    traits = FOLDS[kind].traits
    best = 1 if GIVES_INDEX in traits else 0
    beats = term > e.acc(best) if SEEKS_GREATEST in traits else term < e.acc(best)
    if GIVES_INDEX in traits:
        e.generic(expr.select(beats, step, e.acc()), 0, **size)
    e.generic(expr.select(beats, term, e.acc(best)), best, **size)


def _nested(e: Engine, counts: Sequence[int]) -> Iterator[tuple[Whole, ...]]:
    if not counts:
        yield ()
        return
    for first in turns(e, counts[0]):
        for rest in _nested(e, counts[1:]):
            yield first, *rest


def _along(e: Engine, table: Array) -> Iterator[list[Whole]]:
    """Gives the rows of a table of addresses, with a loop for each run of even strides."""
    for start, count, strides in straight_runs(table):
        for i in turns(e, count):
            yield [int(at) + i * int(by) for at, by in zip(table[start], strides, strict=True)]
