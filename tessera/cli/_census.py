"""`tessera choreo census WHEEL`."""

import re
import sys
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.progress import track

from tessera.cli import _common

if TYPE_CHECKING:
    from tessera.choreo.metal.census import Counted


def _print(counted: Sequence["Counted"], kinds: Sequence[str]) -> None:
    totals = []
    causes = defaultdict(list)
    for kind in kinds:
        own = [it for it in counted if it.kind == kind]
        compiled = sum(it.cause is None for it in own)
        totals.append((kind, len(own), compiled, f"{compiled / max(len(own), 1):.1%}"))
        for it in own:
            if it.cause:
                causes[kind, re.sub(r"; did you mean .*", "", it.cause)].append(it.file.name)
    _common.print_table(("kind", ">kernels", ">compile", ">share"), totals)
    if causes:
        _common.say()
        ordered = sorted(causes.items(), key=lambda it: -len(it[1]))
        rows = ((len(files), kind, f"{cause:.90}", files[0]) for (kind, cause), files in ordered)
        _common.print_table((">kernels", "kind", "cause", "such as"), rows)


def census(
    wheel: Annotated[Path, typer.Argument(help="A ttnn wheel, or tt-metal's root folder.")],
    every: Annotated[int, typer.Option(min=1, help="Try only every so many kernels.")] = 1,
    jobs: Annotated[int, typer.Option(min=1, max=256, help="Compilers to run at once.")] = 2,
    as_json: _common.Json = False,
) -> None:
    """Count the kernels that compile against the stand-in headers, with the causes of the rest."""
    from tessera.choreo.metal import census as counting

    with counting.opened(wheel) as root:
        files, pool = counting.kernels(root)[::every], ThreadPoolExecutor(jobs)
        try:
            results = pool.map(partial(counting.count, root=root), files)
            console, hidden = Console(stderr=True), not sys.stderr.isatty()
            counted = list(track(results, "compiling", len(files), console=console, disable=hidden))
        finally:
            pool.shutdown(cancel_futures=True)
    if as_json:
        _common.print_json(
            [{"file": it.file.as_posix(), "kind": it.kind, "cause": it.cause} for it in counted]
        )
    else:
        _print(counted, counting.KINDS)
