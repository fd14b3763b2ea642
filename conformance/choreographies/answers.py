"""The oracle's answer to a case, and the comparison of Tessera's with it."""

from collections.abc import Iterator
from typing import Any

import tessera
from conformance import Case, Mismatch, Tape, same
from conformance.choreographies import recording
from conformance.choreographies.oracle import machine
from tessera import choreo


def answered(case: Case) -> Case:
    return case | {"expect": machine.answer(case["program"])}


def _compare(run: choreo.Run, expect: dict[str, Any], title: str) -> None:
    for name, want in expect["tensors"].items():
        same(f'{title}: "{name}"', run.tensors[name].astype(want.dtype), want)
    same(f"{title}: steps", run.trace.steps, expect["steps"])
    reads = sorted([*key, count] for key, count in run.trace.tiles_read.items() if count)
    same(f"{title}: tiles read", reads, expect["tiles_read"])
    notes = {it.code for it in run.notes}
    same(f"{title}: a relaunch differs", "relaunch_differs" in notes, expect["relaunch_differs"])
    same(f"{title}: it is opaque", "unsupported" in notes, expect.get("opaque", False))


def keys(program: dict[str, Any]) -> Iterator[str]:
    for op in machine.every_op(program["engines"]):
        if "op" in op:
            yield f"op:{op['op']}"
        yield from (f"node:{node['op']}" for node in op.get("body", ()))
        yield from (f"fold:{op[key]}" for key in ("fold_rows", "fold_cols") if key in op)
    yield from (f"type:{buffer['dtype']}" for buffer in program.get("buffers", ()))


def check(case: Case) -> Iterator[str]:
    """Round robin agrees in everything. A sound program agrees under every scheduler and kernel."""
    expect = (case if "expect" in case else answered(case))["expect"]
    program = choreo.load(choreo.Program.from_dict(case["program"]).to_bytes())
    try:
        run = program.run(tensors=True)
    except choreo.Fault as fault:
        if fault.code not in expect.get("faults", ()):
            raise Mismatch(f"got {fault}, want {expect.get('faults', 'no fault')}") from None
        yield f"fault:{fault.code}"
        return
    same("the fault", None, expect.get("faults"))
    _compare(run, expect, "round_robin")
    marks = sorted([*site, name, most] for (site, name), most in run.trace.high_water.items())
    same("high-water marks", marks, expect["high_water"])
    if case["sound"]:
        for scheduler in choreo.SCHEDULERS[1:]:
            _compare(program.run(tensors=True, scheduler=scheduler), expect, scheduler)
        for kernels in tessera.kernel_sets():
            _compare(program.run(tensors=True, kernels=kernels), expect, kernels)
        same("a dry run's steps", program.run(dry=True).trace.steps, expect["steps"])
    yield from keys(case["program"])


def record(case: Case, tape: Tape) -> None:
    expect = (case if "expect" in case else answered(case))["expect"]
    program = choreo.Program.from_dict(case["program"])
    recording.load(tape, program.to_bytes())
    recording.run(tape, program, expect, confluent=case["sound"] and "faults" not in expect)
    recording.check_as_here(tape, program)
