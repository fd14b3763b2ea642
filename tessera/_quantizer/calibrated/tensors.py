"""The widths that a tensor with a grid can have, and what each costs and loses."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._layers.rows import sums
from tessera._layers.rows.balance import relative
from tessera._layers.values import Joined, Listed
from tessera._quantizer.calibrated import convolutions, ranges, rounding, weights
from tessera._quantizer.calibrated.ranges import ROUNDING, Lattice, Width
from tessera._quantizer.calibrated.scheme import Role, Use
from tessera._quantizer.lower.plan import Layer, Level
from tessera._quantizer.lower.site import Site

_BYTE, _WORD = Width(255, 1.25, lift=4.0), Width(32767, 6.0)
_LONG = Width(weights.LONG.steps, 16.0)
_WIDTHS = {
    Use.INDEX: (_BYTE, Width(4095, 4.0), _WORD),
    Use.SUMMAND: (_BYTE, _WORD, _LONG),
    Use.CARRIER: (_WORD, _LONG),
}
_FEW_PIXELS, _FEW_ITEMS = 16, 12
_SMALL_HEADROOM = 3.5  # of a byte, with so few pixels
_IMPORTANCE_RATIO = 4.0  # to the usual one, where more than convolutions read a channel
_BIT_COST = 6  # in 8-bit multiplications: of one bit of a value, which passes through memory
_LONG_COST = 256  # of a value that needs 64-bit lanes
_ENTRY_COST = 128  # of an entry of a table


def _importance(site: Site, name: str, role: Role) -> Array:
    """How strongly each channel is read, against the usual one."""
    squares = [convolutions.filters_of(site, node).squares() for node in role.readers]
    has_others = len(site.wiring.readers[name]) > len(role.readers)
    ratio = _IMPORTANCE_RATIO if has_others else 1 / ranges.LEAST_SHARE
    return np.clip(relative(np.sqrt(sums.total(np.stack(squares)))), 1 / ratio, ratio)


def _operand_widths(site: Site, role: Role) -> tuple[Width, ...]:
    """A byte, the most that each reader's fastest kernel takes, what 32-bit sums hold, and more."""
    terms = {node.place: convolutions.filters_of(site, node).terms for node in role.readers}
    fast = min(convolutions.room_of(site, it).steps_for(terms[it.place]) for it in role.readers)
    most = weights.DIRECT.steps_for(max(terms.values()))
    wide = [fast, most] if most > max(fast, weights.WINOGRAD.steps) else [fast]
    return _BYTE, *(replace(_WORD, steps=steps) for steps in wide), _LONG


def _widths(site: Site, name: str, role: Role, shape: tuple[int, ...]) -> tuple[Width, ...]:
    """Nothing bounds a model's input, and samples say little of a small tensor. Those are wide."""
    widths = _operand_widths(site, role) if role.use is Use.OPERAND else _WIDTHS[role.use]
    pixels = math.prod(map(int, shape[2:]))
    if widths[0] is not _BYTE or name in site.roles.raw or pixels < _FEW_PIXELS:
        return tuple(width for width in widths if width is not _BYTE)
    # The fewer its pixels and its samples, the further the next input's peaks may pass theirs.
    headroom = max(_BYTE.headroom, _SMALL_HEADROOM * math.sqrt(math.sqrt(_FEW_PIXELS / pixels)))
    headroom *= math.sqrt(math.sqrt(max(_FEW_ITEMS / site.plan.statistics[name, 1].items, 1)))
    return replace(_BYTE, headroom=headroom), *widths[1:]


def _may_vary(value: Any, width: Width) -> bool:
    """Whether scales by channel gain more than they cost. One table serves every channel."""
    if isinstance(value, Joined):
        return width.bits > 8 or not any(isinstance(part, Listed) for part in value.parts)
    return not isinstance(value, Listed)


def _slowness(width: Width, room: weights.Room) -> int:
    """Of a convolution that reads it, against one that reads bytes."""
    if width.steps > room.steps:
        return 12 if width is _LONG else 3
    return 2 if width.bits > 8 else 1


def _level(site: Site, role: Role, shape: tuple[int, ...], lattice: Lattice) -> Level:
    width, (low, high) = lattice.width, lattice.ends
    cost = math.prod(map(int, shape)) * (_LONG_COST if width is _LONG else width.bits * _BIT_COST)
    for node in role.readers:
        cost += convolutions.work(site, node, shape) * _slowness(
            width, convolutions.room_of(site, node)
        )
    cost += width.steps * _ENTRY_COST if role.use is Use.INDEX else 0
    holds = (
        np.where(low <= role.limits[0], -np.inf, low),
        np.where(high >= role.limits[1], np.inf, high),
    )
    return Level(f"{width.bits}-bit values", cost, lattice.scale * ROUNDING, holds=holds)


def chosen(site: Site, name: str, role: Role, value: Any) -> Lattice:
    """Enters the tensor as a layer, with the widths that it can have, and gives the plan's grid."""
    seen, importance = site.plan.statistics[name, 1], None
    if role.by_channel and value.shape[1:2] == seen.low.shape:
        importance = np.ones(len(seen.low))
        if role.readers:
            importance = site.remembered(
                ("read", name), None, lambda: _importance(site, name, role)
            )
    low, high = rounding.limits_of(value)
    limits = max(low, role.limits[0]), min(high, role.limits[1])
    lattices = [
        ranges.lattice(seen, limits, width, importance if _may_vary(value, width) else None)
        for width in _widths(site, name, role, value.shape)
    ]
    levels = tuple(_level(site, role, value.shape, lattice) for lattice in lattices)
    key, maker = f"{name}\0values", site.wiring.makers.get(name)  # its maker may be a layer too
    level = min(site.plan.levels.get(key, 0), len(levels) - 1)
    site.layers[key] = Layer(name, maker.kind if maker else "input", levels, level)
    return lattices[level]
