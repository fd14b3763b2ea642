"""Small machines, each for one rule of a proof or one kind of finding."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from conformance.explorer.oracle.machine import AT_LEAST, Kind, Machine

_Action: TypeAlias = tuple[Kind, int, int, int]  # the kind, its object, its value and its extra

READ: _Action = (Kind.READ, 0, 1, 0)
STRICT_READ: _Action = (Kind.READ, 0, 1, 1)  # of a cell that must be written
WRITE: _Action = (Kind.WRITE, 0, 1, 0)
LATER: list[_Action] = [(Kind.MARK, 0, 0, 0)] * 4  # the first run serves the others before this


def _add(change: int = 1, counter: int = 0) -> _Action:
    return Kind.ADD, counter, change, 0


def _set(value: int) -> _Action:
    return Kind.SET, 0, value, 0


def _wait(low: int = 1, high: int = AT_LEAST, counter: int = 0) -> _Action:
    return Kind.WAIT, counter, low, high


def _expect(low: int, high: int) -> _Action:
    return Kind.EXPECT, 0, low, high


def _arrive(count: int = 1, size: int = 0) -> _Action:
    return Kind.ARRIVE, 0, count, size


def _phase(phase: int) -> _Action:
    return Kind.WAIT_PHASE, 0, phase, 0


def _parity(parity: int) -> _Action:
    return Kind.WAIT_PARITY, 0, parity, 0


def _machine(*engines: Sequence[_Action], arrivals: int = 1) -> Machine:
    machine = Machine(len(engines), cells=1, counters=[0, 0], barriers=[arrivals])
    for engine, actions in enumerate(engines):
        for kind, target, value, extra in actions:
            machine.add(kind, engine, target, value, extra)
    return machine


_TELL, _HEAR = _add(counter=1), _wait(counter=1)


def _taking_turns(first: int, second: int) -> Machine:
    """The last of two sets says whether the write or the read goes first. They never race."""
    both = _wait(2, counter=1)
    writer, reader = [both, _wait(0, 1), WRITE, _set(2)], [both, _wait(2), STRICT_READ, _set(0)]
    return _machine([_set(first), _TELL], [_set(second), _TELL], writer, reader)


_CLOCKS = {
    "order_passes_through_a_third_engine": _machine(
        [WRITE, _add()], [_wait(), _TELL], [_HEAR, READ]
    ),
    "handed_over": _machine([WRITE, _add()], [_wait(), READ]),
    "read_after_a_write": _machine([WRITE], [*LATER, READ]),
    "write_after_a_read": _machine([READ], [*LATER, WRITE]),
    "write_after_two_reads": _machine([READ], [*LATER, READ, _add()], [_wait(), WRITE]),
    "write_after_the_signal": _machine([_add(), WRITE], [_wait(), *LATER, READ]),
    "another_update_stands_in": _machine([WRITE, _add()], [_wait(), READ], [*LATER * 2, _add()]),
    "either_update_is_enough": _machine([WRITE, _add()], [_add()], [*LATER, _wait(), READ]),
    "later_update_is_not_needed": _machine([_add(), WRITE, _add()], [*LATER, _wait(), READ]),
    "window_is_passed": _machine([_add(), *LATER, _add()], [_wait(1, 1)]),
    "signal_is_taken_back": _machine([_add(), *LATER, _add(-1)], [_wait()]),
    "set_after_an_update": _machine([_add()], [*LATER, _set(5), _wait(5, 5)]),
    "update_after_a_set": _machine([_set(5), _TELL], [*LATER, _add(), _HEAR, _wait(6)]),
    "two_sets": _machine([_set(1), _TELL], [*LATER, _set(2), _HEAR, _wait(2)]),
    "early_expectation": _machine([_add()], [*LATER, _expect(1, 1)]),
    "late_expectation": _machine([_expect(0, 0)], [*LATER, _add()]),
    "phase_is_handed_over": _machine([WRITE, _arrive()], [_phase(0), READ]),
    "arrivals_change_places": _machine(
        [WRITE, _arrive()],
        [_phase(0), READ, _arrive()],
        [_arrive()],
        [*LATER * 3, _arrive()],
        arrivals=2,
    ),
    "phase_is_lapped": _machine([_arrive(), *LATER, _arrive()], [_phase(0)]),
    "parity_passes_early": _machine([_arrive(), WRITE, _arrive()], [*LATER * 2, _parity(1), READ]),
    "bytes_are_expected_late": _machine(
        [_arrive(0, 4), WRITE, _arrive(0, -4)], [*LATER, _arrive()], [_phase(0), READ]
    ),
    "too_many_arrive": _machine([_arrive(2)], [*LATER, _arrive(1)], arrivals=2),
}
_SEARCH = {
    "race_behind_a_wait": _machine([WRITE], [_add()], [_wait(), WRITE]),
    "race_behind_a_phase": _machine([WRITE], [_arrive()], [_phase(0), WRITE]),
    "race_behind_a_set": _machine([WRITE], [_set(3)], [_wait(3, 3), WRITE]),
    "states_differ_in_a_value": _machine(
        [_set(1), _TELL, READ], [_set(2), _TELL, READ], [_wait(2, counter=1), _expect(1, 1)]
    ),
    "states_differ_in_the_other_value": _machine(
        [_set(1), _TELL, READ], [_set(2), _TELL, READ], [_wait(2, counter=1), _expect(2, 2)]
    ),
    "read_takes_the_first_turn": _taking_turns(1, 2),
    "write_takes_the_first_turn": _taking_turns(2, 1),
}
_FINDINGS = {
    "cycle": _machine([_wait(), _TELL], [_HEAR, _add()]),
    "starved": _machine([_add()], [_wait(2)]),
    "passed": _machine([_add(2), _wait(1, 1)]),
    "unwritten": _machine([STRICT_READ, WRITE]),
    "overrun": _machine([_arrive(2)]),
    "lapped": _machine([_arrive(), _arrive(), _phase(0)]),
    "lapped_parity": _machine([_arrive(), *LATER, _arrive(), _arrive()], [_parity(0)]),
    "nothing": _machine(),
}


def machines() -> Iterator[tuple[str, str, Machine]]:
    """Each one's name, the heading that it holds, and the machine."""
    yield from ((name, "Why the clocks are sound", it) for name, it in _CLOCKS.items())
    yield from ((name, "Why the search is sound", it) for name, it in _SEARCH.items())
    yield from ((name, "The machine", it) for name, it in _FINDINGS.items())
