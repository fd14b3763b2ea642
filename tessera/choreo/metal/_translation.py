"""From a recording to a choreography, with the C++ line of each operation."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from tessera._report import Event as Remark
from tessera._report import Finding
from tessera.choreo._operands import Site
from tessera.choreo._results import PlacedFinding
from tessera.choreo._vocabulary import FORMATS
from tessera.choreo.metal import _parts, _registers
from tessera.choreo.metal._declarations import Declarations, Entry, source_of
from tessera.choreo.metal._engines import Misstep, Shared, Transfer, Translator, is_signal
from tessera.choreo.metal._parts import Layout, Ring
from tessera.choreo.metal._places import Place
from tessera.choreo.metal._recording import Event, Recording

_ON_A_WORD = ("sem_set", "sem_wait", "sem_wait_min", "sem_load")
_COUNTS = ("reserve", "push", "wait", "pop")


@dataclass
class Translation:
    document: Entry = field(default_factory=dict)
    places: dict[tuple[Site, str], list[Place]] = field(default_factory=dict)  # of each operation
    missteps: list[PlacedFinding] = field(default_factory=list)
    doubts: list[Finding] = field(default_factory=list)

    def drop(self, operation: str, source: str) -> None:
        """Takes every such operation of that line out."""
        for engine, places in zip(self.document["engines"], self.places.values(), strict=True):
            pairs = zip(engine["ops"], places, strict=True)
            kept = [it for it in pairs if (it[0]["op"], it[0]["source"]) != (operation, source)]
            engine["ops"], places[:] = [it[0] for it in kept], [it[1] for it in kept]


def callers(place: Place) -> list[Remark]:
    return [Remark("called from here", where) for where in place[1:]]


def flags_of(recording: Recording, layout: Layout) -> set[int]:
    """The words in buffers that the kernels use as semaphores."""
    used, writes = set(), set()
    for name, _, numbers in (it for events in recording.events for it in events):
        if name in _ON_A_WORD:
            used.add(numbers[0])
        elif name in ("sem_inc", "sem_write", "sem_send"):
            used |= {Transfer(*numbers).address, numbers[0]}
        elif name == "write" and numbers[2] <= _parts.SEMAPHORE_BYTES:
            writes.add(Transfer(*numbers))
    used |= {_parts.SEMAPHORES + n * _parts.SEMAPHORE_BYTES for n in range(len(layout.semaphores))}
    used |= {it.near for it in writes if is_signal("write", it, used)}
    return {it for it in used if any(layout.region_at(core, it) for core in layout.regions)}


def _ring_traffic(recording: Recording, layout: Layout) -> Counter[tuple[Site, int, str]]:
    """Pages by core, index and operation. Those of "reach" are the most that were ever reserved."""
    pages: Counter[tuple[Site, int, str]] = Counter()
    for (_, core), events in zip(layout.running, recording.events, strict=True):
        pushed: Counter[int] = Counter()
        for name, _, (index, count) in (it for it in events if it.name in _COUNTS):
            pages[core, index, name] += count
            if name == "push":
                pushed[index] += count
            elif name == "reserve":
                pages[core, index, "reach"] = max(
                    pages[core, index, "reach"], pushed[index] + count
                )
    return pages


def _padded_outputs(layout: Layout, shared: Shared) -> Iterator[str]:
    """Those of which every page is written, and some only in part."""
    for name, ranges in shared.stored.items():
        tensor = layout.tensors[name]
        pages = {offset // tensor.stride for offset, _ in ranges}
        in_part = sum(size for _, size in ranges) < tensor.pages * tensor.stride
        if tensor.role == "output" and len(pages) == tensor.pages and in_part:
            yield name


class _Writer:
    def __init__(self, recording: Recording, layout: Layout, flags: Collection[int]) -> None:
        self.recording, self.layout, self.made = recording, layout, Translation()
        self.traffic = _ring_traffic(recording, layout)
        self.on_tensors = {
            (core, index): ring
            for core, rings in layout.rings.items()
            for index, ring in rings.items()
            if ring.region.tensor
        }
        passive = {
            (core, index)
            for core, rings in layout.rings.items()
            for index, ring in rings.items()
            if self.counts_nothing(core, ring)
        }
        initialised = {
            (core, it.numbers[0])
            for (_, core), events in zip(layout.running, recording.events, strict=True)
            for it in events
            if it.name == "sem_set"
        }
        self.shared = Shared(Declarations(layout, flags), passive, initialised)
        self.sources = {number: source_of(it[0]) for number, it in recording.places.items()}
        self.doubted: set[tuple[str, object]] = set()

    def counts_nothing(self, core: Site, ring: Ring) -> bool:
        """Whether its pushes and pops only move pointers, as no wait or reserve can block."""
        room = ring.pages if ring.region.tensor else 0
        pages = {it: self.traffic[core, ring.index, it] for it in (*_COUNTS, "reach")}
        has_pages = ring.region.tensor is not None or pages["pop"] <= pages["push"]
        return has_pages and not pages["wait"] and pages["reach"] <= room

    def doubt(self, event: Event, what: str) -> None:
        place = self.recording.places[event.place]
        if (what, place[0]) not in self.doubted:
            self.doubted.add((what, place[0]))
            self.made.doubts.append(Finding("unmodelled", f"uses {what}", place[0], callers(place)))

    def misstep(self, event: Event, core: Site, processor: str, code: str, what: str) -> None:
        place = self.recording.places[event.place]
        if all((it.code, it.where) != (code, place[0]) for it in self.made.missteps):
            message = f"{processor} at {core}: {what}"
            self.made.missteps.append(
                PlacedFinding(code, message, place[0], callers(place), site=core, engine=processor)
            )

    def host_pops(self, core: Site, events: Sequence[Event]) -> Iterator[tuple[Event, Entry]]:
        """What is left in a ring on a tensor is the host's, so the last to wait for it pops it."""
        last = {it.numbers[0]: it for it in events if it.name in ("wait", "pop")}
        pops = {it.numbers[0] for it in events if it.name == "pop"}
        for index, event in last.items():
            ring, popped = self.on_tensors.get((core, index)), self.traffic[core, index, "pop"]
            left = self.traffic[core, index, "push"] - popped
            is_popper = index in pops or not popped
            if ring and is_popper and left > 0 and (core, index) not in self.shared.passive:
                self.traffic[core, index, "pop"] += left
                name = self.shared.declarations.rings[ring]
                to_end = min(left, ring.pages - popped % ring.pages)
                steps = (("wait", left), ("pop", to_end), ("pop", left - to_end))
                yield from ((event, {"op": op, "buffer": name, "pages": n}) for op, n in steps if n)

    def unheard_pushes(self, core: Site, events: Sequence[Event]) -> set[int]:
        """The rings that nothing pops, and that this kernel pushes where another reserves.

        Such a push matters only to the other's reserves, and `ring_shared` would end the check.
        """
        pushes = {it.numbers[0]: it for it in events if it.name == "push"}
        reserved = {it.numbers[0] for it in events if it.name == "reserve"}
        found = set()
        for index, event in pushes.items():
            counts = {it: self.traffic[core, index, it] for it in _COUNTS}
            is_unheard = counts["reserve"] and not counts["wait"] and not counts["pop"]
            if is_unheard and index not in reserved and (core, index) not in self.shared.passive:
                self.doubt(
                    event, "a push of a ring that another reserves and nothing pops, left out"
                )
                found.add(index)
        return found

    def steps(self, number: int, core: Site, processor: str) -> Iterator[tuple[Event, Entry]]:
        """What a kernel does after a hang may mean nothing, so a misstep there only ends it."""
        events, hang = self.recording.events[number], self.recording.before_hang
        sound = len(events) if hang is None else hang[number]
        if wrong := _registers.first_misstep(events[:sound], hang is None):
            is_full = wrong[0].name == "regs_overrun"
            code = "accumulator_full" if is_full else "accumulator_protocol"
            self.misstep(wrong[0], core, processor, code, wrong[1])
        doubts: list[str] = []
        translator = Translator(self.shared, core, processor, doubts.append)
        unheard = self.unheard_pushes(core, events)
        for at, event in enumerate(events):
            if event.name == "push" and event.numbers[0] in unheard:
                continue
            if event.name.startswith("regs_") or event.name == "end":
                continue
            try:
                yield from ((event, it) for it in translator.operations(event))
            except Misstep as misstep:
                if at < sound:
                    self.misstep(event, core, processor, misstep.code, misstep.message)
                return
            while doubts:
                self.doubt(event, doubts.pop())
        if hang is None:
            yield from self.host_pops(core, events)

    def engines(self) -> Iterator[Entry]:
        for number, (index, core) in enumerate(self.layout.running):
            kernel = self.layout.kernels[index]
            steps = list(self.steps(number, core, kernel.build.processor))
            places = [self.recording.places[event.place] for event, _ in steps]
            self.made.places[core, kernel.build.processor] = places
            ops = [entry | self.sources[event.place] for event, entry in steps]
            engine = {"kind": kernel.build.processor, "sites": [core], "ops": ops}
            yield engine | source_of(kernel.where)


def _write_tokens(made: Translation, engines: Sequence[Entry]) -> None:
    """A ring that nothing reads or writes hands tokens over. A pushed page must have been written,
    so one tile is, before its first push."""
    roots = {it["name"]: it.get("alias", it["name"]) for it in made.document["buffers"]}
    operands = (op.get(key) for it in engines for op in it["ops"] for key in ("from", "into"))
    touched = {it["buffer"] for it in operands if isinstance(it, dict)}
    for engine, places in zip(engines, made.places.values(), strict=True):
        pushes = [(at, op) for at, op in enumerate(engine["ops"]) if op["op"] == "push"]
        firsts = {op["buffer"]: (at, op) for at, op in reversed(pushes)}
        for name, (at, op) in sorted(firsts.items(), key=lambda it: -it[1][0]):
            if roots[name] not in touched:
                into = {"buffer": name, "absolute": True, "shape": [1, 1]}
                write = "pack_opaque" if engine["kind"] == "compute" else "store"
                engine["ops"].insert(at, {"op": write, "into": into, "source": op["source"]})
                places.insert(at, places[at])


def translate(recording: Recording, layout: Layout, flags: Collection[int]) -> Translation:
    writer = _Writer(recording, layout, flags)
    engines, shared = list(writer.engines()), writer.shared
    names = shared.declarations
    tensors = list(names.tensors(set(_padded_outputs(layout, shared))))
    if shared.reads_zeros:
        tensors.append(names.plain_tensor(names.zeros, (1, 1024), "param") | {"fill": 0})
    if shared.sent_nowhere:
        rows = -(-shared.sent_nowhere // 1024)
        tensors.append(names.plain_tensor(names.nowhere, (rows, 1024), "activation"))
    writer.made.document = {
        "format": FORMATS[2],
        "target": layout.target.name,
        "tile": names.tile,
        "unrolled": True,
        "tensors": tensors,
        "buffers": list(names.buffers()),
        "semaphores": list(names.semaphore_entries()),
        "engines": engines,
    }
    _write_tokens(writer.made, engines)
    return writer.made
