"""PyTorch's schedule files: a row for each rank, a cell for each action."""

import re
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from tessera import _text
from tessera._arrays import Array
from tessera._native import Refusal
from tessera._report import Finding, Where
from tessera.pipeline._kinds import (
    BACKWARD,
    FORWARD,
    HAS_MICROBATCH,
    INPUT,
    INPUT_GRADIENTS,
    KINDS,
    WEIGHT,
)
from tessera.pipeline._table import NONE, Table, admit, spelling

_OLD_BACKWARD = -1  # the older dialect's full backward, until `read` has renamed it
_CODES = {kind.name: code for code, kind in KINDS.items()} | {"BW": _OLD_BACKWARD}
_UNNUMBERED = {code for code in KINDS if not HAS_MICROBATCH[code]}
_ACTION = re.compile(r"([0-9]{1,9})([A-Z_]+)([0-9]{0,9})")
# A pair's own semicolon is set aside, so that it cannot pass for a spreadsheet's delimiter.
_HELD = "\ue000"
_INNER_SEMICOLON = re.compile(r"(\(\w{1,30}) ?; ?(\w{1,30}\))")
_PAIR = re.compile(rf"\((\w+){_HELD}(\w+)\)OVERLAP_F_B")


def _action(text: str) -> tuple[int, int, int] | None:
    match = _ACTION.fullmatch(text)
    if not match or (kind := _CODES.get(match[2])) is None:
        return None
    stage, batch = int(match[1]), match[3]
    if kind in _UNNUMBERED:
        return None if batch else (kind, stage, NONE)
    return (kind, stage, int(batch)) if batch else None


def _pair(cell: str, where: Where) -> list[tuple[int, int, int]]:
    if match := _PAIR.fullmatch(cell):
        halves = [half for text in match.groups() if (half := _action(text))]
        kinds = {kind for kind, _, _ in halves}
        if FORWARD in kinds and not kinds.isdisjoint((*INPUT_GRADIENTS, _OLD_BACKWARD)):
            return halves
    start = _ACTION.match(cell)
    junk = f"there is junk after {start[0]}; " if start and _action(start[0]) else ""
    raise Refusal(
        "cell_malformed",
        f"{where}: {cell.replace(_HELD, ';')[:60]!r} is not an action; {junk}a cell is empty or "
        "like 2F0, 2SEND_F0, 2REDUCE_GRAD or (0F7;7B3)OVERLAP_F_B, and there is no header",
    )


def _numbers(rows: list[tuple[int, list[str]]], file: str) -> Iterator[int]:
    """Seven for each action: kind, stage, micro-batch, rank, joined, line and column."""
    for rank, (line, cells) in enumerate(rows):
        for column, cell in enumerate(cells, 1):
            if action := _action(cell):
                yield from (*action, rank, False, line, column)
            elif cell:
                for joined, half in enumerate(_pair(cell, Where(file, line, column))):
                    yield from (*half, rank, joined, line, column)


def _usual_count(kind: Array, stage: Array, batch: Array) -> int:
    """How many micro-batches most stages run. A stray number must not pass for the count."""
    passes = np.isin(kind, (FORWARD, *INPUT_GRADIENTS))
    groups = 2 * stage[passes] + np.where(kind[passes] == FORWARD, 0, 1)
    distinct = np.unique(groups << 30 | batch[passes])
    counts = np.sort(np.unique(distinct >> 30, return_counts=True)[1])
    return int(counts[len(counts) // 2]) if len(counts) else 1


def read(data: bytes, file: str, microbatches: int | None) -> tuple[Table, list[Finding]]:
    """The schedule, and notes on what PyTorch would not read in the same way."""
    text = _text.decode(data, file)
    all_rows, delimiter = _text.table(_INNER_SEMICOLON.sub(rf"\1{_HELD}\2", text), file)
    rows = [row for row in all_rows if any(row[1])]
    if not rows:
        raise Refusal("schedule_empty", f"{file} has no action; it needs a row for each rank")
    numbers = np.fromiter(_numbers(rows, file), np.int64).reshape(-1, 7)
    kind, stage, batch, rank, joined = numbers.T[:5].copy()
    notes = []
    if _OLD_BACKWARD in kind or (WEIGHT in kind and INPUT not in kind):
        kind = np.select([kind == BACKWARD, kind == _OLD_BACKWARD], [INPUT, BACKWARD], kind)
        message = "B is read as the input gradient, as in the older dialect; write_csv renames it"
        notes.append(Finding("older_dialect", message, Where(file)))
    stages, microbatches = int(stage.max()) + 1, microbatches or _usual_count(kind, stage, batch)
    try:
        admit(max(stages, len(rows)), microbatches)
    except Refusal as refusal:
        where = Where(file, *numbers[stage.argmax(), 5:].tolist())
        raise Refusal(refusal.code, f"{where}: {refusal.message}") from None
    columns = rank, kind, stage, batch, joined.astype(bool)
    table = Table(len(rows), stages, microbatches, *columns, file=file, cells=numbers[:, 5:].copy())
    padded = table.communicates and not all(all(cells) for _, cells in rows)
    a_line_each = len(rows) == len(all_rows) and rows[-1][0] == len(rows)
    plain = data.isascii() and b"\0" not in data and a_line_each
    if delimiter != "," or padded or not plain:
        message = "PyTorch does not read this encoding, delimiter or padding; write_csv mends it"
        notes.append(Finding("spreadsheet_form", message, Where(file)))
    return table, notes


def write(table: Table) -> bytes:
    cells = list(map(spelling, table.stage.tolist(), table.kind.tolist(), table.batch.tolist()))
    for index in np.flatnonzero(table.joined).tolist():
        cells[index - 1 : index + 1] = f"({cells[index - 1]};{cells[index]})OVERLAP_F_B", ""
    rows = (",".join(filter(None, cells[low:high])) for low, high in pairwise(table.bounds))
    return "".join(f"{row}\n" for row in rows).encode()
