"""Random small choreographies: `check` against an unreduced search of their states."""

import copy
from collections.abc import Iterator
from typing import Any

from conformance import Case, Dice, Mismatch, Tape
from conformance.choreographies import recording
from conformance.explorer.oracle import interleavings as oracle
from tessera import choreo

MOST_STATES = 5000
HOME, FAR = [0, 0], [1, 0]
_KINDS = {
    **dict.fromkeys(("deadlock", "semaphore_protocol"), ("hang",)),
    **dict.fromkeys(("pages_unconsumed", "reservation_open"), ("left_over",)),
    **dict.fromkeys(("buffer_overflow", "pop_before_wait", "read_before_wait"), ("protocol",)),
    "buffer_underflow": ("protocol",),
    "read_before_write": ("read_before_write", "data_race"),
    "stale_state": ("stale_state", "data_race"),
}
_CODES = (
    *_KINDS,
    *("data_race", "in_flight_at_exit", "multicast_unreserved", "push_without_data"),
    *("alias_clobber", "store_conflict", "never_stored"),
)
_SEARCHES = ("auto", "reduced", "unreduced")
Ops = list[dict[str, Any]]
Cast = list[tuple[list[int], Ops]]


def _op(kind: str, **fields: Any) -> dict[str, Any]:
    return {"op": kind, **{key.rstrip("_"): it for key, it in fields.items()}}


def _tell(semaphore: str, at: list[int]) -> Ops:
    return [_op("sem_inc", semaphore=semaphore, at=at), _op("atomic_barrier")]


def _hear(dice: Dice, semaphore: str) -> Ops:
    kind = dice.choice(["sem_wait", "sem_wait_min", "sem_wait_min"])
    return [_op(kind, semaphore=semaphore, value={"const": 1, "i0": 1})]


def _look(buffer: str) -> Ops:
    return [_op("generic", body=[_op("load", from_=buffer)])]


def _load(dice: Dice, buffer: str, tensor: str = "") -> Ops:
    read = [_op("read", tensor=tensor or "x", tile={"i0": 1}, into=buffer), _op("read_barrier")]
    return read if tensor or dice.chance(0.4) else [_op("fill", into=buffer, value=1)]


def _store(buffer: str, tensor: str) -> Ops:
    return [_op("write", from_=buffer, tensor=tensor, tile={"i0": 1}), _op("write_barrier")]


def _make(buffer: str, ops: Ops) -> Ops:
    return [_op("reserve", buffer=buffer), *ops, _op("push", buffer=buffer)]


def _take(buffer: str, ops: Ops) -> Ops:
    return [_op("wait", buffer=buffer), *ops, _op("pop", buffer=buffer)]


def _pipe(dice: Dice) -> Cast:
    use = dice.choice([_look("a"), _store("a", "y")])
    return [(HOME, _make("a", _load(dice, "a"))), (HOME, _take("a", use))]


def _one_ahead(dice: Dice) -> Cast:
    """The producer reserves its next page early, which is legal only if it leaves it empty."""
    producer, consumer = _pipe(dice)
    early = [_op("reserve", buffer="a"), *dice.choice([[], _load(dice, "a")])]
    return [(HOME, producer[1] + early), consumer]


def _two_consumers(dice: Dice) -> Cast:
    peek = [_op("wait", buffer="a"), *_look("a"), *_tell("s", HOME), *_hear(dice, "t")]
    popper = [
        *_take("a", _hear(dice, "s")),
        _op("sem_set", semaphore="t", value={"const": 1, "i0": 1}),
    ]
    return [(HOME, _make("a", _load(dice, "a"))), (HOME, peek), (HOME, popper)]


def _handshake(dice: Dice) -> Cast:
    page, flag = {"buffer": "a", "reserved": True}, _op("sem_set", semaphore="t", value=1)
    if dice.chance(0.5):
        moves = [_op("multicast", from_=page, into="a", to=[HOME, FAR]), flag]
        moves += [_op("sem_multicast", semaphore="t", to=[HOME, FAR]), _op("write_barrier")]
    else:
        moves = [_op("send", from_=page, into="a", at=FAR), *_tell("t", FAR), _op("write_barrier")]
    ready = [_op("sem_wait", semaphore="s", value=1), _op("sem_set", semaphore="s", value=0)]
    asks = [flag | {"value": 0}, *_tell("s", HOME), _op("sem_wait", semaphore="t", value=1)]
    return [
        (HOME, _make("a", [*_load(dice, "a"), *ready, *moves]) + _take("a", [])),
        (FAR, _make("a", asks) + _take("a", _look("a"))),
    ]


def _layers(dice: Dice) -> Cast:
    tensor = dice.choice(["h", "cache"])
    first = _make("a", _load(dice, "a")) + _take("a", _store("a", tensor))
    second = _make("a", _load(dice, "a", tensor)) + _take("a", [])
    if tensor == "cache" and dice.chance(0.5):
        first, second = second, first
    if dice.chance(0.5):
        return [(HOME, first + _tell("s", FAR)), (FAR, _hear(dice, "s") + second)]
    return [
        (HOME, [*first, _op("barrier", group="g")]),
        (FAR, [_op("barrier", group="g"), *second]),
    ]


def _aliases(dice: Dice) -> Cast:
    turns = [_make(it, _load(dice, it)) + _take(it, []) for it in "ab"]
    return [
        (HOME, turns[0] + _tell("s", HOME) + _hear(dice, "t")),
        (HOME, _hear(dice, "s") + turns[1] + _tell("t", HOME)),
    ]


def _disturb(dice: Dice, ops: Ops, cast: Cast) -> None:
    at, change = dice.between(0, len(ops) - 1), dice.between(0, 6)
    kind = ops[at]["op"]
    if change <= 1 and len(ops) > 1:
        del ops[at]
    elif change <= 3:
        ops.insert(dice.between(0, len(ops) - 1), ops.pop(at))
    elif change == 4 and kind in ("send", "multicast", "sem_inc", "sem_multicast", "write"):
        ops[at] = ops[at] | dice.choice([{"noc": 1}, {"channel": 2}])
    elif change == 4 and kind in ("reserve", "wait", "push", "pop"):
        ops[at] = ops[at] | {"pages": 2}
    elif change == 4 and kind == "write_barrier":
        ops[at] = _op("flush")
    else:
        ops.insert(at, ops[at] if change == 5 else dice.choice(dice.choice(cast)[1]))


def generate(dice: Dice, profile: str) -> Case:
    """A program that may well be right, with up to three changes."""
    casts = [_pipe, _one_ahead, _two_consumers, _handshake, _handshake, _layers, _aliases]
    cast = dice.choice(casts)(dice)
    for _ in range(dice.choice([0, 1, 1, 1, 2, 3])):
        _disturb(dice, dice.choice(cast)[1], cast)
    high, pages = dice.between(1, 2), dice.between(1, 2)
    stored = any(op.get("tensor") == "y" for _, ops in cast for op in ops)
    roles = {"x": "input", "h": "activation", "cache": "state", "y": "output"}
    ring = {"sites": [HOME, FAR], "pages": pages, "dtype": "int8"}
    low = high - 1 if dice.chance(0.2) else high
    sections = [f"layer{number}" for number in range(len(cast))]
    return {
        "format": "tessera-choreo/1",
        "tile": 1,
        "tensors": [
            {"name": name, "shape": [high, 1], "dtype": "int8", "role": role}
            for name, role in roles.items()
            if name != "y" or stored
        ],
        "buffers": [{"name": "a", **ring}, {"name": "b", **ring, "alias": "a"}],
        "semaphores": [{"name": "s"}, {"name": "t"}],
        "groups": ["g"],
        "trips": [{"name": "n", "tensor": "x", "low": low, "high": high}],
        "sections": sections,
        "engines": [
            {"name": section, "kind": "compute", "section": section, "sites": [site]}
            | {"ops": [_op("acquire"), _op("loop", count="n", ops=ops), _op("release")]}
            for section, (site, ops) in zip(sections, cast, strict=True)
        ],
    }


def _is_beyond_the_checker(report: Any) -> bool:
    return report.verdict == "bounded" and "order of the engines" in report.scope


def _codes_of(truth: set[str]) -> set[str]:
    """The findings that the oracle's faults allow."""
    return {code for code in (*truth, *_KINDS) if not truth.isdisjoint(_KINDS.get(code, [code]))}


def check(case: Case) -> set[str]:
    program = choreo.Program.from_dict(case)
    report = program.check()
    try:
        truth = oracle.faults(case, MOST_STATES)
    except oracle.TooLarge:
        return {"too large for the oracle"}
    codes = {finding.code for finding in report.findings}
    if _is_beyond_the_checker(report):
        return {f"verdict:bounded, and {'faulty' if truth else 'sound'}"}
    if report.verdict != ("faulty" if truth else "proved"):
        raise Mismatch(f"verdict: got {report.verdict} {sorted(codes)}, want {sorted(truth)}")
    for code in codes:
        if code not in _codes_of(truth):
            raise Mismatch(f"findings: got {code}, and the search finds only {sorted(truth)}")
    replays = {_replays(program, finding) for finding in report.findings}
    return {f"verdict:{report.verdict}", *(f"finding:{code}" for code in codes), *replays}


def _replays(program: choreo.Program, finding: Any) -> str:
    try:
        program.run(dry=True, replay=finding)
    except choreo.Fault as fault:
        if fault.code == finding.code:
            return "replayed"
    raise Mismatch(f"the trace of {finding.code} does not lead to it")


def record(case: Case, tape: Tape) -> None:
    program = choreo.Program.from_dict(case)
    recording.load(tape, program.to_bytes())
    try:
        truth = oracle.faults(case, MOST_STATES)
    except oracle.TooLarge:
        recording.check_as_here(tape, program)
        return
    for search in _SEARCHES:
        verdicts = ["faulty" if truth else "proved"]
        if _is_beyond_the_checker(program.check(search=search)):
            verdicts.append("bounded")
        recording.check(tape, search, verdicts, _codes_of(truth))


def required() -> list[str]:
    return ["verdict:proved", "verdict:faulty", *(f"finding:{code}" for code in _CODES)]


def shrink(case: Case) -> Iterator[Case]:
    for number, engine in enumerate(case["engines"]):
        for at in range(len(engine["ops"][1]["ops"])):
            smaller = copy.deepcopy(case)
            del smaller["engines"][number]["ops"][1]["ops"][at]
            yield smaller
