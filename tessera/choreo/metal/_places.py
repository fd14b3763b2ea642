"""From addresses in a compiled kernel to the lines of its C++."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from tessera._report import Where
from tessera.choreo.metal._children import run_child
from tessera.choreo.metal._compiler import Compiled

Place: TypeAlias = tuple[Where, ...]  # a line of the kernel, and then each call that led to it
_SECONDS = 600


def _lines(compiled: Compiled, addresses: Collection[int], folder: Path) -> dict[int, list[Where]]:
    """Each address follows its instruction. Inlined calls give it several lines."""
    asked = "".join(f"{it - 1:x}\n" for it in addresses)
    command: list[str | Path] = ["addr2line", "--addresses", "--inlines", "--exe", compiled.library]
    lines: dict[int, list[Where]] = {}
    own, found = set(compiled.sources), []
    for line in run_child(command, folder, _SECONDS, asked).output.splitlines():
        if re.fullmatch(r"0x[0-9a-f]+", line):
            found = lines[int(line, 16) + 1] = list[Where]()
        elif named := re.fullmatch(r"(.*):(\d+)( \(discriminator \d+\))?", line):
            file = os.path.normpath(named[1])
            found += [Where(file, int(named[2]))] if file in own else []
    return lines


def resolve(
    compiled: Compiled, file: Path, stacks: Mapping[int, Sequence[int]], folder: Path
) -> dict[int, Place]:
    """A place that has no line of the kernel's own is the kernel's file."""
    lines = _lines(compiled, {it for stack in stacks.values() for it in stack}, folder)
    return {
        number: tuple(where for it in stack for where in lines.get(it, ())) or (Where(str(file)),)
        for number, stack in stacks.items()
    }
