"""What a recording takes for granted. A doubt keeps the verdict from being "proved"."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tessera._report import Event, Finding, Where
from tessera.choreo.metal._bindings import without_comments
from tessera.choreo.metal._compiler import Compiled
from tessera.choreo.metal._engines import Transfer
from tessera.choreo.metal._recording import Recording, Remark
from tessera.choreo.metal._translation import callers

CODES = ("unmodelled", "depends_on_data", "depends_on_order")
OTHER_FILLINGS = (1, 2, 3)  # random bytes, small words and all ones; recorder/state.h makes them

_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(if|ifdef|ifndef|elif|else|endif)\b(.*)", re.MULTILINE)
_ONE_THREAD = re.compile(r"\b(TRISC|UCK_CHLKC)_(UNPACK|MATH|PACK)\b")
_HAS_EFFECT = re.compile(
    r"(reserve_back|push_back|wait_front|pop_front|tile_regs_\w+|semaphore\w*|mailbox_\w+"
    r"|(pack|copy|add|sub|mul|matmul|reduce|transpose|tilize)_(tiles?|block)\w*)\s*[(<]"
    r"|fifo_(rd|wr)_ptr|volatile"
)


def remarked(recording: Recording) -> Iterator[Finding]:
    """The doubts that the recorder itself has raised."""
    for name, _, number, text in recording.remarks:
        place = recording.places[number]
        if name == "unmodelled":
            yield Finding("unmodelled", f"uses {text}", place[0], callers(place))
        elif name == "order":
            message = f"{text}, and is recorded for one of the answers"
            yield Finding("depends_on_order", message, place[0], callers(place))


def _thread_blocks(source: str) -> Iterator[tuple[int, str]]:
    """The line and the text of each #if that tells the threads of a compute kernel apart."""
    open_blocks: list[tuple[int, bool]] = []
    for found in _DIRECTIVE.finditer(source):
        tells = bool(_ONE_THREAD.search(found[2]))
        if found[1].startswith("if"):
            open_blocks.append((found.start(), tells))
        elif open_blocks:
            start, told = open_blocks.pop()
            if found[1] != "endif":
                open_blocks.append((start, told or tells))
            elif told:
                yield source.count("\n", 0, start) + 1, source[start : found.start()]


def single_threaded(compiled: Compiled) -> Iterator[Finding]:
    for file in compiled.sources:
        source = without_comments(Path(file).read_text(errors="replace"))
        for line, text in _thread_blocks(source):
            if _HAS_EFFECT.search(text):
                message = "uses code for one compute thread alone, which may be left out"
                yield Finding("unmodelled", message, Where(file, line))


def data_loads(recording: Recording, origin: str) -> list[Remark]:
    return [it for it in recording.remarks if (it.name, it.text) == ("data", origin)]


def _first_difference(first: Recording, other: Recording) -> tuple[int, Where] | None:
    """A kernel, and its comparison or operation that other data has changed."""
    if other.stop and not other.is_done:
        return other.stop.kernel, other.places.get(other.stop.place, (Where(),))[0]

    def comparisons(it: Recording) -> set[tuple[int, Where, int]]:
        return {(by, it.places[at][0], value) for (by, at), value in it.compared.items()}

    if changed := comparisons(first) ^ comparisons(other):
        return min(changed, key=lambda it: (it[0], str(it[1].file), it[1].line or 0))[:2]
    for kernel, (ours, theirs) in enumerate(zip(first.events, other.events, strict=True)):
        for a, b in zip(ours, theirs, strict=False):
            if (a.name, first.places[a.place], a.numbers) != (
                b.name,
                other.places[b.place],
                b.numbers,
            ):
                return kernel, first.places[a.place][0]
    return None if other.is_done else (0, Where())


def data_dependence(first: Recording, record: Callable[[int], Recording]) -> Iterator[Finding]:
    """Records the launch with other values of all unknown bytes, if any kernel loads one."""
    loads = data_loads(first, "unknown")
    for filling in OTHER_FILLINGS if loads else ():
        if difference := _first_difference(first, record(filling)):
            kernel, where = difference
            own: Sequence[Remark] = [it for it in loads if it.kernel == kernel] or loads
            sources = dict.fromkeys(first.places[it.place][0] for it in own)
            message = "is steered by data, and is recorded only for all zeros; give its tensor data"
            related = [Event("loads the data", it) for it in sources]
            yield Finding(
                "depends_on_data", message, where if where.line else related[0].where, related
            )
            return


def reversed_corners(recording: Recording) -> Iterator[str]:
    """A device takes a rectangle's least corner first on NoC 0, and its greatest on NoC 1."""
    places = set()
    for name, place, numbers in (it for events in recording.events for it in events):
        if name in ("write", "sem_inc", "sem_send") and (sent := Transfer(*numbers)).multicast:
            low, high = (sent.core, sent.corner) if sent.noc else (sent.corner, sent.core)
            if low[0] > high[0] or low[1] > high[1]:
                places.add(str(recording.places[place][0]))
    if places:
        yield (
            f"the corners at {', '.join(sorted(places))} are in the wrong order for their NoC, "
            "where a device would wrap round the grid, and are taken as if swapped"
        )
