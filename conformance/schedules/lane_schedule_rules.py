"""Single instructions, copies and sets of barriers: verdicts and places against the manuals."""

from typing import Any

from conformance._case import Case, Mismatch
from conformance._dice import Dice
from conformance.schedules.oracle import hardware
from tessera.schedule import Layout, Schedule

_TOTALS = {"i8": "i32", "f64": "f64"}
_USES = ("plain", "plain", "plain", "parity", "elected")
_CODES = ("instruction_issue", "operand_space", "operand_type", "operand_layout", "bad_swizzle")


def _likely_matrix(dice: Dice) -> Case:
    dtype = dice.choice(["f16", "bf16", "tf32", "i8", "e4m3"])
    k, n, side = 32 // hardware.BYTES[dtype], dice.choice([8, 16, 32, 64]), dice.choice([4, 16, 32])
    target, shape, total = dice.choice(
        [
            ("sm_90a", [64, n, k], "register"),
            ("sm_100a", [dice.choice([32, 64, 128]), n, k], "tensor"),
            ("sm_90a", [16, 8, k], "register"),
            (dice.choice(list(hardware.MFMA)), [side, side, 1 << dice.between(0, 5)], "register"),
        ]
    )
    if target in hardware.MFMA and dice.chance(0.8):  # one that some generation has
        dtype, extents = dice.choice(hardware.MFMA[dice.choice(list(hardware.MFMA))]).split(":")
        side, k = map(int, extents.split("x"))
        shape = [side, side, k]
    operand = {"dtype": dtype, "space": "shared", "k_major": True, "padding": 0, "swizzle": 0}
    return {
        "kind": "matrix",
        "target": target,
        "shape": shape,
        "warps": [0, 1, 2, 3],
        "solo": False,
        "asynchronous": total == "tensor" or shape[0] == 64,
        "a": operand,
        "b": dict(operand),
        "total": {"dtype": _TOTALS.get(dtype, "f32"), "space": total},
    }


def _tile(target: str) -> tuple[int, int]:
    """The rows of A, and the side of B. Padded, they still fit the target's shared memory."""
    return (32, 32) if target in hardware.MFMA else (128, 64)


def matrix(dice: Dice) -> Case:
    case = _likely_matrix(dice)
    spaces = ["shared", "register", "global", "tensor"]
    swizzles = [period for period in (8, 16, 32, 64) if period <= min(_tile(case["target"]))]
    for _ in range(dice.between(0, 2)):
        operand = case[dice.choice("ab")]
        changes: list[tuple[Any, str, list[Any]]] = [
            (case, "warps", [[0], [1, 2, 3, 4], [4, 5, 6, 7], [0, 1, 2, 3, 4, 5]]),
            (case, "solo", [True]),
            (case, "asynchronous", [False, True]),
            (case["total"], "dtype", ["f16", "f32", "i32", "bf16"]),
            (case["total"], "space", spaces),
            (operand, "space", spaces),
            (operand, "k_major", [False]),
            (operand, "k_major", [False]),
            (operand, "padding", [80]),
            (operand, "swizzle", swizzles),
        ]
        holder, key, values = dice.choice(changes)
        holder[key] = dice.choice(values)
    return case


def copy(dice: Dice) -> Case:
    dims = dice.choice([[dice.between(1, 12)], [dice.between(2, 4), dice.between(2, 9)], [8, 128]])
    swizzle = dice.choice([0, 4, 16, 32, 64, 128]) if dims[-1] == 128 else 0
    return {
        "kind": dice.choice(["asynchronous", "bulk_load", "bulk_store"]),
        "dims": dims,
        "dtype": dice.choice(["i8", "f16", "f32"]),
        "swizzle": swizzle,
        "padding": dice.choice([0, 0, 0, 2, 4, 16]) if len(dims) > 1 and not swizzle else 0,
        "far_padding": dice.choice([0, 0, 0, 0, 1, 2, 8]),
        "align": dice.choice([1, 4, 16]),
        "far": dice.choice(["global"] * 6 + ["shared", "register"]),
    }


def barriers(dice: Dice) -> Case:
    drawn = [[dice.between(1, 7), dice.choice(_USES)] for _ in range(dice.between(1, 6))]
    syncs = dice.choice([[], ["block"], ["role"], ["block", "role"]])
    return {"kind": "barriers", "barriers": drawn, "syncs": syncs}


def generate(dice: Dice, profile: str) -> Case:
    return dice.choice([matrix, matrix, matrix, copy, barriers])(dice)


def _layout(operand: Any, dims: tuple[int, int], k_axis: int) -> Layout:
    dense = k_axis if operand["k_major"] else 1 - k_axis
    pitch = dims[dense] + operand["padding"]
    strides = (pitch, 1) if dense else (1, pitch)
    return Layout(0, strides, operand["padding"], operand["swizzle"] or None)


def _matrix_schedule(case: Case) -> Schedule:
    """One role fills the operands, and another issues the instruction."""
    s, (rows, side) = Schedule("matrix"), _tile(case["target"])
    regions = [
        s.region(name, dims, it["dtype"], space=it["space"], layout=_layout(it, dims, k_axis))
        for name, dims, k_axis in (("a", (rows, side), 1), ("b", (side, side), 0))
        for it in [case[name]]
    ]
    total = s.region("total", (rows, side), case["total"]["dtype"], space=case["total"]["space"])
    filler, r = s.role("filler", range(8, 12)), s.role("r", case["warps"], solo=case["solo"])
    for it in regions:
        (r if it.space == "register" else filler).load(it)
    if case["target"] not in hardware.MFMA:
        filler.fence()
    filler.arrive(s.barrier("filled"))
    r.wait("filled")
    r.compute(regions, [total], instruction=case["shape"], asynchronous=case["asynchronous"])
    return s


def _copy_schedule(case: Case) -> Schedule:
    s = Schedule("copy")
    s.region("flags", (3,), "i8")
    layout = Layout(padding=case["padding"], swizzle=case["swizzle"] or None)
    tile = s.region("tile", case["dims"], case["dtype"], 2, layout=layout, align=case["align"])
    apart = Layout(padding=case["far_padding"])
    far = s.region("far", (2, 8), "f16", space=case["far"], layout=apart)
    r = s.role("r", [0], solo=True)
    r.compute(writes=[tile, far])
    r.fence()
    if case["kind"] == "bulk_store":
        r.store(tile, to=far, asynchronous=True)
    else:
        barrier = s.barrier("full") if case["kind"] == "bulk_load" else None
        r.load(tile, source=far, asynchronous=True, barrier=barrier)
    return s


def _barriers_schedule(case: Case) -> Schedule:
    s = Schedule("barriers")
    s.region("flags", (3,), "i8")
    giver, taker = s.role("giver", [0, 1]), s.role("taker", [2, 3])
    for number, (stages, use) in enumerate(case["barriers"]):
        barrier = s.barrier(f"b{number}", stages=stages)
        giver.arrive(barrier, elected=use == "elected")
        taker.wait(barrier, parity=0 if use == "parity" else None)
    for scope in case["syncs"]:
        giver.sync(scope)
        taker.sync(scope)
    return s


def _check_barriers(case: Case) -> set[str]:
    lowering = _barriers_schedule(case).lower("sm_90").to_dict()
    special = {f"b{at}" for at, (_, use) in enumerate(case["barriers"]) if use != "plain"}
    for fault in hardware.faults_of_barriers(lowering, special):
        raise Mismatch(f"lowering: {fault}")
    if [it for it in ("block", "role") if {f"{it}_sync", f"{it}_syncs"} & set(lowering)] != case[
        "syncs"
    ]:
        raise Mismatch(f"syncs: got {lowering}, want {case['syncs']}")
    in_memory = {name for name, it in lowering["barriers"].items() if it["offset"] is not None}
    return {"barriers:spilled" if in_memory - special else "barriers:named"}


def check(case: Case) -> set[str]:
    if case["kind"] == "barriers":
        return _check_barriers(case)
    if case["kind"] == "matrix":
        schedule, legal = _matrix_schedule(case), hardware.matrix_is_legal(case)
    else:
        schedule, legal = _copy_schedule(case), hardware.copy_is_legal(case)
    report = schedule.verify(case.get("target", "sm_90"))
    if report.verdict != ("proved" if legal else "faulty"):
        raise Mismatch(f"verdict: got {report}, and the manual says {'yes' if legal else 'no'}")
    if legal and case["kind"] != "matrix":
        place, unit = schedule.lower("sm_90").regions["tile"], hardware.copy_alignment(case)
        if place.offset % unit or place.stride % unit:
            raise Mismatch(f"lowering: got {place}, want multiples of {unit}")
    return {f"{case['kind']}:{report.verdict}", *(f"finding:{it.code}" for it in report.findings)}


def required() -> list[str]:
    kinds = ("matrix", "asynchronous", "bulk_load", "bulk_store")
    verdicts = [f"{kind}:{verdict}" for kind in kinds for verdict in ("proved", "faulty")]
    findings = [f"finding:{code}" for code in (*_CODES, "copy_size", "unsupported_feature")]
    return [*verdicts, *findings, "barriers:spilled", "barriers:named"]
