"""Checks of what an action or a declaration is given: regions, barriers, blocks and shapes."""

import keyword
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from tessera._report import Where
from tessera.schedule._arguments import label, listed, malformed, shown, whole
from tessera.schedule._index import Expression, as_value
from tessera.schedule._model import Barrier, Layout, Region, RegionOperand

MAX_BLOCKS = 16  # of a cluster: a multicast's mask has 16 bits


def checked_layout(where: Where, layout: Any) -> Layout | None:
    if layout is not None and not isinstance(layout, Layout):
        raise malformed(where, f"layout must be a Layout, not {shown(layout)}")
    return None if layout is None else layout._checked(where)


def variable_name(where: Where, name: Any) -> str:
    text = label(where, "a variable's name", name)
    if not (text.isascii() and text.isidentifier()) or keyword.iskeyword(text):
        raise malformed(where, f"{shown(name)} cannot name a variable; use one such as k or tile")
    return text


def region_name(where: Where, given: Any) -> str:
    return given.name if isinstance(given, Region) else label(where, "a region's name", given)


def barrier_name(where: Where, given: Any) -> str:
    return given.name if isinstance(given, Barrier) else label(where, "a barrier's name", given)


def operand(where: Where, given: Any, layout: Layout | None = None) -> RegionOperand:
    whole_region = not isinstance(given, RegionOperand)
    found: RegionOperand = RegionOperand(region_name(where, given)) if whole_region else given
    return replace(found, layout=checked_layout(where, layout or found.layout))


def operands(where: Where, what: str, given: Any) -> tuple[RegionOperand, ...]:
    items = (
        [given] if isinstance(given, Region | RegionOperand | str) else listed(where, what, given)
    )
    return tuple(operand(where, item) for item in items)


def optional(where: Where, what: str, value: Any) -> Expression | None:
    return None if value is None else as_value(where, what, value)


def blocks(where: Where, given: Any) -> tuple[Expression, ...] | None:
    if given is None:
        return None
    several = isinstance(given, Iterable) and not isinstance(given, str)
    ranks = listed(where, "blocks", given, MAX_BLOCKS) if several else (given,)
    if not ranks:
        raise malformed(where, "blocks must name at least one block of the cluster")
    return tuple(as_value(where, "a block", it) for it in ranks)


def instruction(where: Where, given: Any) -> tuple[int, int, int] | None:
    if given is None:
        return None
    extents: Sequence[Any] = ()
    if not isinstance(given, str):
        extents = listed(where, "instruction", given)
    elif match := re.fullmatch(r"m?([0-9]{1,9})[nx]([0-9]{1,9})[kx]([0-9]{1,9})", given):
        extents = [int(group) for group in match.groups()]
    if len(extents) != 3:
        raise malformed(where, f'instruction must be like "m16n8k16", not {shown(given)}')
    m, n, k = (whole(where, "an instruction's extent", extent, 1) for extent in extents)
    return m, n, k
