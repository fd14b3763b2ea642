"""Choreographies on the tape: their loads, runs and checks."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from conformance import Tape
from tessera import choreo

_UNKNOWN = -1


def load(tape: Tape, sealed: bytes, refusal: str | None = None, large: bool = False) -> None:
    tape.command("program", refusal or "ok", int(large), sealed)


def _numpy_dtype(name: str) -> Any:
    if name == "bf16":
        import ml_dtypes

        return np.dtype(ml_dtypes.bfloat16)
    return np.dtype(name.replace("fp", "float"))


def _placed(program: choreo.Program, arrays: Mapping[str, Any]) -> list[tuple[int, Any]]:
    """Each array after its tensor's index, and in that tensor's type."""
    return [
        (index, np.asarray(arrays[name]).astype(_numpy_dtype(tensor.dtype)))
        for index, (name, tensor) in enumerate(program.tensors.items())
        if name in arrays
    ]


def run(
    tape: Tape,
    program: choreo.Program,
    expect: Mapping[str, Any],
    confluent: bool = False,
    inputs: Mapping[str, Any] | None = None,
    budget: int = 0,
) -> None:
    """`expect` is the oracle's answer, or any part of one. It is that of round robin, and if the
    program is `confluent` that of every scheduler."""
    figures = [_UNKNOWN] * 4
    if "steps" in expect:
        tiles, pages = (sum(row[-1] for row in expect[key]) for key in ("tiles_read", "high_water"))
        figures = [expect["steps"], int(expect["relaunch_differs"]), tiles, pages]
    status = "|".join(expect.get("faults", ["ok"]))
    arrays = _placed(program, inputs or {}), _placed(program, expect.get("tensors", {}))
    tape.command(
        "evaluate", status, int(confluent), budget, *figures, len(program.tensors), *arrays
    )


def check(
    tape: Tape, search: str, verdicts: Sequence[str], codes: Collection[str] = (), budget: int = 0
) -> None:
    """The check must give one of the verdicts, and no finding but with one of the codes."""
    tape.command("check", search, budget, "|".join(verdicts), "|".join(sorted(codes)) or "none")


def check_as_here(tape: Tape, program: choreo.Program) -> None:
    """Where no oracle knows the verdict, every machine must give this one's."""
    report = program.check()
    check(tape, "auto", [report.verdict], {finding.code for finding in report.findings})
