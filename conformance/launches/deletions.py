"""python -m conformance.launches.deletions HOME LAUNCH.toml...

Copies the kernels of tt-metal's root HOME, and deletes each barrier, flush, wait, reserve, push,
pop and semaphore call that a launch reaches, one at a time. A deletion is caught if it gives a
finding that the launch did not have. It is harmless if the check still covers every interleaving.
"""

import os
import re
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

from tessera import Refusal, choreo

_NAMES = (
    r"\w*_barrier|\w*_flushed|(?:cb_)?(?:reserve_back|push_back|wait_front|pop_front)|tile_regs_\w+"
    r"|noc_semaphore_\w+|wait|wait_min|set|up|down|set_multicast|inc_multicast"
)
_CALL = re.compile(rf"^([ \t]*)((?:[\w()]+\.)?(?:{_NAMES})(?:<[^;<>]*>)?\([^;]*\));", re.MULTILINE)
_WHOLE = re.compile("(every|no other fault in any) interleaving")
# Every call is put behind a switch, so that one compilation serves all the deletions.
_SWITCH = """#pragma once
#include <stdio.h>
#include <stdlib.h>
static bool is_deleted(const char *call) {
    if (const char *name = getenv("CALLS_REACHED")) {
        FILE *file = fopen(name, "a");
        fprintf(file, "%s\\n", call);
        fclose(file);
    }
    return getenv("CALL_DELETED") && strcmp(getenv("CALL_DELETED"), call) == 0;
}
"""


class Deletion(NamedTuple):
    call: str  # its file, line and name
    outcome: str  # "caught", "harmless" or "undecided"
    codes: tuple[str, ...]


def _switched(file: Path) -> str:
    """The first line is a licence's comment, so every line keeps its number."""
    text = file.read_text(errors="replace")

    def switch(call: re.Match[str]) -> str:
        line = text.count("\n", 0, call.start()) + 1
        name = f"{file.name}:{line} {re.split('[(<]', call[2].rpartition(').')[2])[0]}"
        return f'{call[1]}is_deleted("{name}") ? void() : void({call[2]});'

    switched, count = _CALL.subn(switch, text)
    return f'#include "switch.h" {switched}' if count and text.startswith("//") else text


def prepare(home: Path, copy: Path) -> None:
    shutil.copytree(home / "ttnn/cpp", copy / "ttnn/cpp")
    (copy / "tt_metal").symlink_to((home / "tt_metal").resolve())
    (copy / "switch.h").write_text(_SWITCH)
    for file in (copy / "ttnn").rglob("*"):
        if file.suffix in (".cpp", ".hpp", ".h", ".inl"):
            file.write_text(_switched(file))


def _outcome(launch: choreo.Launch, call: str, known: list[str], before: Any) -> Deletion:
    try:
        with mock.patch.dict(os.environ, CALL_DELETED=call):
            report = launch.check(waive=known)
    except Refusal as refusal:
        return Deletion(call, "undecided", (refusal.code,))
    if report.findings:
        return Deletion(call, "caught", tuple(dict.fromkeys(it.code for it in report.findings)))
    doubts = {str(it) for it in report.notes if it.code != "unused_waiver"}
    is_whole = _WHOLE.match(report.scope) and doubts <= {*map(str, before.notes)}
    return Deletion(call, "harmless" if is_whole else "undecided", ())


def deletions(file: Path, copy: Path) -> Iterator[Deletion]:
    """`copy` is what `prepare` has made."""
    reached = copy / "reached"
    reached.write_text("")
    with mock.patch.dict(os.environ, TT_METAL_HOME=str(copy), CALLS_REACHED=str(reached)):
        launch = choreo.Launch.load(file)
        known = [f"{it.code}@{it.where}" for it in launch.check().findings]
    before = launch.check(waive=known)
    for call in dict.fromkeys(reached.read_text().splitlines()):
        yield _outcome(launch, call, known, before)


def main(home: str, *files: str) -> int:
    totals: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        prepare(Path(home), Path(folder))
        for file in map(Path, files):
            for it in deletions(file, Path(folder)):
                totals[it.outcome] += 1
                print(f"{file.stem}: {it.call}: {it.outcome} {' '.join(it.codes)}", flush=True)
    print(", ".join(f"{count} {outcome}" for outcome, count in totals.items()))
    return 1 if totals["undecided"] else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 2 else __doc__)
