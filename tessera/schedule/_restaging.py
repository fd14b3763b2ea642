"""Changes to a stage or a parity. The actions of one turn mostly share a stage, so one that differs
from its neighbours is the first suspect. A line of Python that made many actions changes as one."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from tessera._report import Where
from tessera.schedule._edits import Edit, the
from tessera.schedule._index import Expression, Index, as_value, names_in
from tessera.schedule._model import RoleAction, RoleSpec, Spec, Statement, walk
from tessera.schedule._words import Flaw

_NEAR = (-1, 1, -2, 2, -3, 3)  # the uses of a role that count as one's neighbours
_MOST_LINES = 12  # that are tried for one flaw
_MOST_CONSTANTS = 4


class _Use(NamedTuple):
    """A stage that an action names, for itself or for one operand."""

    action: RoleAction
    operand: int | None
    stage: Expression
    stages: int  # of what it indexes
    names: frozenset[str]  # of the variables that it could use
    row: Sequence["_Use"]  # the uses of its role, in order
    at: int

    def neighbour(self, step: int) -> "_Use | None":
        return self.row[self.at + step] if 0 <= self.at + step < len(self.row) else None

    def partner(self) -> "_Use | None":
        """The access that a wait guards, or that an arrival announces."""
        announces = self.action.family == "signal" and self.action.bytes is None
        other = None if self.action.operands else self.neighbour(-1 if announces else 1)
        return other if other and other.action.operands else None

    def votes(self) -> Counter[str]:
        """How many neighbours have each stage. A partner outweighs the rest."""
        near = [self.neighbour(step) for step in _NEAR] + [self.partner()] * len(_NEAR)
        return Counter(self.spelt(it.stage) for it in near if it)

    def admits(self, value: Expression) -> bool:
        return self.names.issuperset(names_in(value))

    def spelt(self, stage: Expression) -> str:
        return str(stage % self.stages if isinstance(stage, int) else stage)

    def staged(self, stage: Expression) -> RoleAction:
        action = self.action
        if self.operand is None:
            return replace(action, stage=stage)
        operands = list(action.operands)
        operands[self.operand] = replace(operands[self.operand], stage=stage)
        count = len(action.reads)
        return replace(action, reads=tuple(operands[:count]), writes=tuple(operands[count:]))


def _uses(spec: Spec, role: RoleSpec) -> list[_Use]:
    regions, barriers, row = spec.region_table(), spec.barrier_table(), list[_Use]()
    fixed = frozenset(it.name for it in (*spec.trips, spec.cluster) if it)
    for action, around in walk(role.body):
        if not isinstance(action, RoleAction):
            continue
        depths: dict[int | None, int] = defaultdict(int)
        if barrier := barriers.get(action.barrier or ""):
            depths[None] = barrier.stages
        for number, it in enumerate(action.operands):
            if region := regions.get(it.region):
                owner = None if it.stage is None else number
                depths[owner] = max(depths[owner], region.stages)
        names = fixed.union(block.variable for block in around if block.variable)
        for operand, stages in depths.items():
            stage = action.stage if operand is None else action.stage_of(action.operands[operand])
            if stages > 1:
                row.append(_Use(action, operand, stage, stages, names, row, len(row)))
    return row


def _subject(line: Sequence[_Use]) -> str:
    action, operand = line[0].action, line[0].operand
    subject = the(action) if len(line) == 1 else the(action).replace("the", "each", 1)
    return subject if operand is None else f"`{action.operands[operand].region}` in {subject}"


def _restaged(line: Sequence[_Use], stages: Sequence[Expression], how: str) -> Edit:
    """`how` describes the new stages, unless they are all one."""
    if len({str(it) for it in stages}) == 1:
        how = f"stage={stages[0]}"
        if len({str(it.stage) for it in line}) == 1:
            how += f", not {line[0].stage}"
    nodes: dict[Statement, Sequence[Statement]] = {
        use.action: (use.staged(stage),) for use, stage in zip(line, stages, strict=True)
    }
    return Edit(f"give {_subject(line)} {how}", nodes)


def _undone(value: Expression, *endings: str) -> Expression | None:
    """The expression without its last operation, if that is one of `endings`."""
    ending = next((it for it in endings if str(value).endswith(it)), None)
    return as_value(Where(), "a repair", str(value).removesuffix(ending)) if ending else None


def _shifted(use: _Use, by: int) -> Expression:
    if isinstance(use.stage, int):
        return (use.stage + by) % use.stages
    undone = _undone(use.stage, " - 1" if by > 0 else " + 1")
    return undone if undone is not None else use.stage + 1 if by > 0 else use.stage - 1


def _flipped(parity: Expression) -> Expression:
    undone = _undone(parity, " ^ 1", " + 1")
    return parity ^ 1 if undone is None else undone


class Restaging:
    """The changes that might mend the flaws of one schedule."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec

    @cached_property
    def _lines(self) -> list[list[_Use]]:
        lines = defaultdict(list)
        for use in (use for role in self._spec.roles for use in _uses(self._spec, role)):
            lines[use.action.where, use.action.kind, use.operand].append(use)
        return list(lines.values())

    @cached_property
    def _by_resource(self) -> dict[str, list[_Use]]:
        found = defaultdict(list)
        for line in self._lines:
            for name in _resources(line[0].action):
                found[name].append(line[0])
        return found

    def _borrowings(self, line: Sequence[_Use]) -> Iterator[tuple[int, Edit]]:
        """The stage of each neighbour, with how many more neighbours then agree."""
        votes = [use.votes() for use in line]
        for step in _NEAR:
            givers = [it for use in line if (it := use.neighbour(step)) and use.admits(it.stage)]
            if len(givers) < len(line) or len({it.action.kind for it in givers}) > 1:
                continue
            pairs = list(zip(line, givers, votes, strict=True))
            if any(use.spelt(it.stage) != use.spelt(use.stage) for use, it, _ in pairs):
                gain = sum(n[use.spelt(it.stage)] - n[use.spelt(use.stage)] for use, it, n in pairs)
                side = "before" if step < 0 else "after"
                how = f"the stage of the {givers[0].action.kind} {side} it"
                yield gain, _restaged(line, [it.stage for it in givers], how)

    def _near(self, flaw: Flaw) -> list[list[_Use]]:
        """The lines of the flaw, then those that use what it uses, and then the rest."""
        own = {step.action for step in flaw.steps}
        used = {name for action in own for name in _resources(action)}
        seen = {step.action for step in flaw.trace()}

        def distance(line: list[_Use]) -> tuple[bool, ...]:
            actions = {use.action for use in line}
            return (
                used.isdisjoint(_resources(line[0].action)) and seen.isdisjoint(actions),
                own.isdisjoint(actions) and line[0].action.family != "signal",
            )

        return sorted(self._lines, key=distance)

    @cached_property
    def _oddities(self) -> list[Edit]:
        found = (it for line in self._lines if _stands_out(line) for it in self._borrowings(line))
        return [edit for gain, edit in sorted(found, key=lambda it: -it[0]) if gain > 0]

    def likely(self, _: Flaw) -> Iterator[Edit]:
        """For stages that differ from most of those around them."""
        yield from self._oddities[:_MOST_LINES]

    def possible(self, flaw: Flaw) -> Iterator[Edit]:
        lines = self._near(flaw)[:_MOST_LINES]
        borrowed = (it for line in lines for it in self._borrowings(line))
        yield from (edit for _, edit in sorted(borrowed, key=lambda it: -it[0]))
        for line in lines:
            for by, how in ((-1, "the stage before its own"), (1, "the stage after its own")):
                yield _restaged(line, [_shifted(use, by) for use in line], how)
        for line in lines:
            for stage in self._guesses(line[0]):
                if all(use.admits(stage) for use in line):
                    yield _restaged(line, [stage] * len(line), "")

    def _guesses(self, use: _Use) -> list[Expression]:
        """What other roles use for the same barrier or region, each variable, and small numbers."""
        others = (it.stage for name in _resources(use.action) for it in self._by_resource[name][:8])
        guesses = *others, *map(Index, sorted(use.names)), *range(min(use.stages, _MOST_CONSTANTS))
        return [it for it in {str(it): it for it in guesses}.values() if str(it) != str(use.stage)]

    def parities(self, flaw: Flaw) -> Iterator[Edit]:
        """The waits of the flaw come first. A parity that is wrong can also stop another role."""
        lines: dict[Where, list[RoleAction]] = defaultdict(list)
        for _, action in self._spec.actions():
            if action.parity is not None:
                lines[action.where].append(action)
        own = {step.action.where for step in flaw.steps}
        barriers = self._spec.barrier_table()
        for where in sorted(lines, key=lambda it: it not in own)[:_MOST_LINES]:
            if barrier := barriers.get(lines[where][0].barrier or ""):
                yield from _reparities(lines[where], barrier.stages)


def _resources(action: RoleAction) -> set[str]:
    return {it.region for it in action.operands} | ({action.barrier} if action.barrier else set())


def _stands_out(line: Sequence[_Use]) -> bool:
    """A quick test, for schedules with thousands of actions."""
    for use in line:
        sides = [it] if (it := use.partner()) else [use.neighbour(-1), use.neighbour(1)]
        if use.spelt(use.stage) not in (use.spelt(it.stage) for it in sides if it):
            return True
    return False


def _reparities(waits: Sequence[RoleAction], stages: int) -> Iterator[Edit]:
    subject = the(waits[0]) if len(waits) == 1 else the(waits[0]).replace("the", "each", 1)
    laps = [it.stage // stages if stages > 1 else it.stage for it in waits]
    choices: dict[str, Sequence[Expression | None]] = {
        "the other parity": [_flipped(it.parity) for it in waits if it.parity is not None],
        "the parity of its lap": laps,
        "the parity of the lap before": [it ^ 1 for it in laps],
        "": [None] * len(waits),
    }
    for how, parities in choices.items():
        text = f"give {subject} {how}"
        if not how:
            text = (
                f"compute the parity of {subject} from how often the role has waited on that slot"
            )
        elif len({str(it) for it in parities}) == 1:
            text = f"give {subject} parity={parities[0]}"
        pairs = list(zip(waits, parities, strict=True))
        if any(str(it.parity) != str(parity) for it, parity in pairs):
            yield Edit(text, {it: (replace(it, parity=parity),) for it, parity in pairs})
