"""Golden choreographies for `check`, with the faults that a search of every state finds.

Most of the faulty ones run soundly in round robin, so that only the explorer can tell. A vector's
rule is the heading or the numbered rule of docs/choreography.md that it holds.
"""

from collections.abc import Iterator

from conformance import Case, Tape, Vector
from conformance.choreographies import recording
from conformance.explorer import rules
from conformance.explorer.lane_interleavings import MOST_STATES, SEARCHES, codes_of, compare
from conformance.explorer.oracle import interleavings as oracle
from conformance.explorer.phrases import FAR, HOME, Ops, look, make, op, store, take, tell, wait_for
from conformance.explorer.programs import program
from tessera import choreo


def _fill(buffer: str = "a") -> Ops:
    return make(buffer, [op("fill", into=buffer, value=1)])


def _read(tensor: str) -> Ops:
    ops = [op("read", tensor=tensor, tile=0, into="a"), op("read_barrier")]
    return make("a", ops) + take("a", [])


def _remote_write(sound: bool) -> Case:
    """The sender must hear that the receiver has reserved."""
    send = [op("send", from_="a", into="a", at=HOME), op("write_barrier"), *tell("t", HOME)]
    receiver = make("a", tell("s", FAR) + wait_for("t")) + take("a", look("a"))
    sender = _fill() + take("a", wait_for("s") + send if sound else send)
    return program([(HOME, receiver), (FAR, sender)])


def _alias(sound: bool) -> Case:
    """A page must be popped before its memory is handed on."""
    turn = take("a", []) + tell("s", HOME) if sound else tell("s", HOME) + take("a", [])
    return program([(HOME, _fill() + turn), (HOME, wait_for("s") + _fill("b") + take("b", []))])


def _second_consumer(sound: bool) -> Case:
    """The consumer that pops must wait for the one that only looks."""
    peeker = [op("wait", buffer="a"), *look("a"), *tell("s", HOME)]
    popper = take("a", wait_for("s") if sound else [])
    return program([(HOME, _fill()), (HOME, peeker), (HOME, popper)])


def _activation(sound: bool) -> Case:
    """A reader on another site must hear of the write."""
    writer = _fill() + take("a", store("a", "h")) + tell("s", FAR)
    return program([(HOME, writer), (FAR, wait_for("s") + _read("h") if sound else _read("h"))])


def _landing(sound: bool) -> Case:
    """A flush says that a write has left, and not that it has landed."""
    write = [op("write", from_="a", tensor="h", tile=0), op("write_barrier" if sound else "flush")]
    writer = _fill() + take("a", write) + tell("s", FAR) + [op("write_barrier")]
    return program([(HOME, writer), (FAR, wait_for("s") + _read("h"))])


def _departure(sound: bool) -> Case:
    """A page must have left before it is filled again."""
    write = [op("write", from_="a", tensor="y", tile=0)]
    first = _fill() + take("a", [*write, op("flush")] if sound else write)
    return program([(HOME, first + _fill() + take("a", [op("write_barrier")]))])


def _passing_value(sound: bool) -> Case:
    """A wait for equality can miss a value that does not last."""
    setter = [op("sem_set", semaphore="s", value=1), *wait_for("t")]
    setter.append(op("sem_set", semaphore="s", value=2))
    waiter = [op("sem_wait_min" if sound else "sem_wait", semaphore="s", value=1)]
    return program([(HOME, setter), (HOME, waiter), (HOME, tell("t", HOME))])


def _second_trip(sound: bool) -> Case:
    """A wait for 1 is sound for one trip alone."""
    waiter = [op("sem_wait", semaphore="s", value=1)]
    return program([(HOME, tell("s", HOME)), (HOME, waiter)], low=1, high=1 if sound else 2)


_TWINS = (
    *(_remote_write, _alias, _second_consumer, _activation),
    *(_landing, _departure, _passing_value, _second_trip),
)


def build() -> Iterator[Vector]:
    ruled = [(it.build, it.rule) for it in rules.TWINS]
    for twins, rule in [*((it, "Checking") for it in _TWINS), *ruled]:
        for name, document in rules.both(twins):
            case = {"program": document, "faults": sorted(oracle.faults(document, MOST_STATES))}
            yield Vector(name, [rule], case)


def check(case: Case) -> None:
    loaded = choreo.Program.from_dict(case["program"])
    for search in SEARCHES:
        compare(loaded, loaded.check(search=search), set(case["faults"]))


def record(case: Case, tape: Tape) -> None:
    recording.load(tape, choreo.Program.from_dict(case["program"]).to_bytes())
    verdict = "faulty" if case["faults"] else "proved"
    for search in SEARCHES:
        recording.check(tape, search, [verdict], codes_of(set(case["faults"])))
