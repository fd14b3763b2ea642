"""The Gluon examples, each with one wait, arrival or fence deleted or given a wrong number."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from conformance.triton_kernels.sources import defined
from tessera.schedule import compile_triton, from_triton

EXAMPLES = Path(__file__).resolve().parents[2] / "examples/kernels"
TARGETS = {"hopper_matmul": "sm_90a", "blackwell_matmul": "sm_100a"}
# Small tiles are quicker to compile, and synchronise like any others.
SIGNATURE = {
    "a": "tensordesc<fp16[64, 16]>",
    "b": "tensordesc<fp16[16, 16]>",
    "c": "tensordesc<fp16[64, 16]>",
    "tiles": "i32",
    "steps": "i32",
}
ARGUMENTS = {"tiles": (1, 5), "steps": (1, 6)}
_CALL = re.compile(
    r"\b(mbarrier\.(wait|arrive|expect)|\w+\.(\w+_wait|tcgen05_commit|fence_async_shared))\("
)
_SLOT = re.compile(r"(\w+)\.index\(((?:[^()]|\([^()]*\))*)\)")
_SHARED = "from hopper_matmul import barriers, loader, tiles_for\n"


class Mutant(NamedTuple):
    kernel: str
    line: int
    change: str  # "deleted", "stage", "parity" or "pending"
    call: str
    text: str


def text_of(kernel: str) -> str:
    """As one file. What it takes from the other example goes last, so that its lines stay."""
    text = (EXAMPLES / f"{kernel}.py").read_text("utf-8")
    if _SHARED not in text:
        return text
    parts = (EXAMPLES / "hopper_matmul.py").read_text("utf-8").split("\n\n\n")
    taken = (it for it in parts if re.search(r"def (barriers|loader|tiles_for)\(", it))
    return "\n\n\n".join([text.replace(_SHARED, "\n"), *taken])


def _changes(line: str) -> Iterator[tuple[str, str]]:
    if "product = " in line:  # only a wait can give an accumulator, so its count must do nothing
        yield "deleted", line.replace("wait(0", "wait(64")
    else:
        yield "deleted", re.sub(r"\S.*", "pass", line)
    if _SLOT.search(line):
        yield "stage", _SLOT.sub(r"\1.index(((\2) + 1) % \1.shape[0])", line, count=1)
    if "mbarrier.wait" in line:
        yield "parity", f"{line[:-1]} ^ 1)"
    if pending := re.search(r"_wait\(([0-9])", line):
        yield "pending", line.replace(pending[0], f"_wait({int(pending[1]) + 1}")


def mutants(kernel: str) -> Iterator[Mutant]:
    lines = text_of(kernel).split("\n")
    for at, line in enumerate(lines):
        for change, changed in _changes(line) if _CALL.search(line) else ():
            text = "\n".join([*lines[:at], changed, *lines[at + 1 :]])
            yield Mutant(kernel, at + 1, change, line.strip(), text)


def report_of(kernel: str, text: str) -> Any:
    with defined(text) as names:
        compiled = compile_triton(names["matmul"], TARGETS[kernel], SIGNATURE)
        return from_triton(compiled, ARGUMENTS).verify(TARGETS[kernel])
