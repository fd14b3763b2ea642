"""Drawn Gluon kernels. The waits and arrivals that are read from the compiler's output must be
those of the description, and the verdict that of a search of them."""

from collections.abc import Iterator, Mapping
from typing import Any

from conformance import Case, Dice, Mismatch, Skip, missing
from conformance.schedules import oracle as search
from conformance.schedules.oracle.deeds import number
from conformance.triton_kernels import oracle
from conformance.triton_kernels.sources import GLUON, defined
from tessera.schedule import compile_triton, from_triton

MOST_STATES = 20_000
MOST_SEARCHED = 24  # signals of one role
_FAULTS = ("stage", "parity", "deleted", "skipped")
_LOOPS = """
@gluon.jit
def {role}(source, out, ring, full, empty, m, n, pid):
    turn, stage, parity = 0, 0, 0
    for tile in range({tiles}):
        for step in range({steps}):
            if {guard}:
                {body}
                turn += 1
                {advance}
"""
_KERNEL = """
@gluon.jit
def kernel(source, out, m, n):
    ring = gl.allocate_shared_memory(gl.float16, [{stages}, 8, 64], source.layout)
    full = gl.allocate_shared_memory(gl.int64, [{stages}, 1], mbarrier.MBarrierLayout())
    empty = gl.allocate_shared_memory(gl.int64, [{stages}, 1], mbarrier.MBarrierLayout())
    for stage in gl.static_range({stages}):
        mbarrier.init(full.index(stage), count=1)
        mbarrier.init(empty.index(stage), count=1)
    given = source, out, ring, full, empty, m, {n}, gl.program_id(0)
    gl.warp_specialize([(reader, given), (loader, given)], [1], [24])
"""
_READ = (
    "layout: gl.constexpr = gl.BlockedLayout([1, 1], [1, 32], [4, 1], [1, 0]); "
    "tile_of = ring.index(stage).load(layout); "
    "gl.store(out + gl.zeros([8, 64], gl.int32, layout), tile_of); hopper.fence_async_shared()"
)
_LOAD = "tma.async_load(source, [0, 0], full.index(stage), ring.index(stage))"


def skip() -> Skip | None:
    return missing("triton", "xdsl")


def _expression(dice: Dice, names: list[str], depth: int) -> Any:
    if depth == 0:
        return dice.choice(names)
    left, kind = _expression(dice, names, depth - 1), dice.between(0, 3)
    if kind == 0:
        return [dice.choice(["//", "%", ">>", "<<", "*", "&"]), left, dice.between(1, 3)]
    if kind == 1:
        return ["where", _condition(dice, names, depth - 1), left, dice.between(-1, 4)]
    right = dice.between(-2, 4) if dice.chance(0.5) else _expression(dice, names, depth - 1)
    return [dice.choice(["+", "+", "-", "|", "^", "minimum", "maximum"]), left, right]


def _condition(dice: Dice, names: list[str], depth: int) -> Any:
    if dice.chance(0.3):  # below zero, C's division parts from Python's
        dividend = ["-", dice.choice(names[-2:]), dice.between(2, 5)]
        return ["!=", [dice.choice(["//", "%"]), dividend, dice.between(2, 3)], -1]
    right = dice.between(0, 3) if dice.chance(0.6) else dice.choice(names)
    sign = dice.choice(["<", "<=", ">", "==", "!=", "!=", "below"])
    return [sign, _expression(dice, names, depth), right]


def generate(dice: Dice, profile: str) -> Case:
    names, lows = ["m", "n", "pid"], {it: dice.between(-2, 2) for it in "mn"}
    site = dice.choice([it for own in oracle.SITES.values() for it in own])
    kind = dice.choice(_FAULTS) if dice.chance(0.5) else None
    return {
        "stages": dice.between(1, 4),
        "tiles": ["minimum", _expression(dice, names, dice.between(0, 1)), dice.between(1, 5)],
        "steps": ["minimum", _expression(dice, [*names, "n", "tile"], dice.between(0, 2)), 7],
        "guard": _condition(dice, [*names, "tile", "step"], 1) if dice.chance(0.4) else 1,
        "ranges": {name: [low, low + dice.between(1, 6)] for name, low in lows.items()},
        "programs": dice.between(1, 3),
        "carried": dice.chance(0.5),
        "loaded": dice.chance(0.3),
        "fault": {"site": site, "kind": kind, "turn": dice.between(0, 5)},
    }


def _text(expression: Any) -> str:
    if not isinstance(expression, list):
        return expression if isinstance(expression, str) else f"gl.to_tensor({expression})"
    sign, *operands = expression[0], *map(_text, expression[1:])
    if sign == "below":
        return "({}.to(gl.uint32) < {}.to(gl.uint32))".format(*operands)
    return f"gl.{sign}({', '.join(operands)})" if sign.isalpha() else f"({sign.join(operands)})"


def _signal(case: Case, site: str) -> str:
    fault, (deed, barrier) = case["fault"], site.split("_")
    kind = fault["kind"] if fault["site"] == site else None
    stage = f"(stage + 1) % {case['stages']}" if kind == "stage" else "stage"
    flips = (barrier == "empty") != (kind == "parity")
    given = {"await": f", parity ^ {int(flips)}", "expect": ", 1024", "release": ""}[deed]
    given += f", pred=turn != {fault['turn']}" if kind == "skipped" else ""
    call = {"await": "wait", "expect": "expect", "release": "arrive"}[deed]
    return "pass" if kind == "deleted" else f"mbarrier.{call}({barrier}.index({stage}){given})"


def source_of(case: Case) -> str:
    stages, text = case["stages"], GLUON
    advance = f"stage, parity = turn % {stages}, (turn // {stages}) & 1"
    if case["carried"]:
        wraps = f"stage == {stages - 1}"
        advance = f"stage, parity = gl.where({wraps}, 0, stage + 1), parity ^ ({wraps})"
    shape = {key: _text(case[key]) for key in ("tiles", "steps", "guard")}
    shape["guard"] += ".to(gl.int1)"
    for role, sites in oracle.SITES.items():
        first, second = (_signal(case, it) for it in sites)
        body = [first, second, _LOAD] if role == "loader" else [first, _READ, second]
        text += _LOOPS.format(role=role, body="; ".join(body), advance=advance, **shape)
    return text + _KERNEL.format(stages=stages, n="gl.load(n)" if case["loaded"] else "n")


def _signals(actions: Any, names: Mapping[str, int], stages: int) -> Iterator[oracle.Signal]:
    for it in actions:
        if it["do"] == "loop":
            for turn in range(number(it["count"], names)):
                yield from _signals(it["actions"], {**names, it["name"]: turn}, stages)
        elif it["do"] == "when" and number(it["condition"], names):
            yield from _signals(it["actions"], names, stages)
        elif it.get("barrier") in ("full", "empty"):
            arrival = "expect" if "bytes" in it else "release"
            deed = {"wait": "await", "arrive": arrival, "load": "load"}[it["do"]]
            parity = number(it["parity"], names) % 2 if deed == "await" else None
            yield deed, it["barrier"], number(it.get("stage", 0), names) % stages, parity


def _launches(document: Any, stages: int) -> set[oracle.Launch]:
    """The compiler drops a partition that has nothing to do."""
    bodies: list[Any] = [*(it["actions"] for it in document["roles"]), []][:2]
    return {
        tuple(tuple(_signals(body, {"launch": launch}, stages)) for body in bodies)
        for launch in range(len(document["origin"]["launches"]))
    }


def _is_faulty(case: Case, launches: set[oracle.Launch]) -> bool | None:
    """None if the search cannot tell."""
    is_whole = True
    for launch in sorted(launches, key=lambda it: len(it[1])):
        try:
            if len(launch[1]) > MOST_SEARCHED:
                return None
            if search.faults(oracle.document(case, launch), MOST_STATES):
                return True
        except search.TooLarge:
            is_whole = False
    return False if is_whole else None


def check(case: Case) -> Iterator[str]:
    types = {"source": "tensordesc<fp16[8, 64]>", "out": "*fp16", "m": "i32"}
    with defined(source_of(case)) as names:
        types["n"] = "*i32" if case["loaded"] else "i32"
        compiled = compile_triton(names["kernel"], "sm_90a", types)
        args = {name: range(low, high + 1) for name, (low, high) in case["ranges"].items()}
        schedule = from_triton(compiled, args, grid=case["programs"])
    report, want = schedule.verify("sm_90a"), oracle.launches(case)
    if any(it.code == "not_covered" for it in report.notes):
        if not case["loaded"] or report.verdict == "proved":
            raise Mismatch(f"coverage: got {report}")
        yield "bounded"
        return
    got = _launches(schedule.to_dict(), case["stages"])
    # Two values that come from one load may be taken to vary apart, which only adds launches.
    if not (got >= want if case["loaded"] else got == want):
        raise Mismatch(f"launches: got {sorted(got - want)[:1]}, want {sorted(want - got)[:1]}")
    yield from (f"{key}:{case[key]}" for key in ("loaded", "carried"))
    if (is_faulty := _is_faulty(case, got)) is not None:
        if report.verdict != ("faulty" if is_faulty else "proved"):
            raise Mismatch(f"verdict: got {report}, want faulty: {is_faulty}")
        yield f"verdict:{report.verdict}"


def required() -> list[str]:
    kinds = [f"{key}:{it}" for key in ("loaded", "carried") for it in (False, True)]
    return [*kinds, "verdict:proved", "verdict:faulty"]
