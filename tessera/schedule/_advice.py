"""Repairs, and barriers that order nothing. Both come from verifying a changed schedule."""

import contextlib
import dataclasses
from collections.abc import Callable, Collection, Iterator

from tessera._explore import Found, Method, Op, explore
from tessera._native import Refusal
from tessera._report import Finding
from tessera.schedule._edits import Edit
from tessera.schedule._examine import ACTION_COST, Survey
from tessera.schedule._launches import only_launch
from tessera.schedule._line_edits import line_edits
from tessera.schedule._model import Spec, Statement
from tessera.schedule._repairs import adjustments, last_resorts, recounts
from tessera.schedule._restaging import Restaging
from tessera.schedule._static import CHECKS, check_variables
from tessera.schedule._survey import survey
from tessera.schedule._targets import Target
from tessera.schedule._unroll import Trips
from tessera.schedule._words import Flaw

ALLOWANCE = 20_000 * ACTION_COST  # for advice, unless the verdict itself took about as much
LINE_ALLOWANCE = 3 * ALLOWANCE  # for a compiled kernel, which has more lines to try
MOST_ALTERNATIVES = 3
MAX_REPAIRED = 16
_OPS_AN_ACTION = 16  # that take as long to copy as one action takes to translate
_FEWEST_GUESSES = 4  # that are worth starting on
_ON_BARRIERS = (Op.ARRIVE, Op.WAIT_PHASE, Op.WAIT_PARITY)
_HANGS = ("unsatisfied_wait", "cyclic_wait", "barrier_count")


class Adviser:
    def __init__(self, spec: Spec, target: Target, found: Survey, budget: int) -> None:
        self._spec, self._target, self._found, self._budget = spec, target, found, budget
        self._left = min(budget - found.spent, max(ALLOWANCE, 3 * found.spent // 2))

    def _survey(self, spec: Spec, likeliest: Trips | None) -> Survey:
        result = survey(spec, self._target, self._left, likeliest, patience=0)
        self._left -= result.spent
        return result

    def _static_count(self, spec: Spec) -> int:
        return sum(1 for check in CHECKS for _ in check(spec, self._target))

    def _try(self, edit: Edit, trips: Trips) -> Survey | None:
        edited = edit.applied_to(self._spec)
        if any(check_variables(edited, self._target)):
            return None
        try:
            result = self._survey(edited, trips)
        except Refusal:  # the edit moved an expression to where it has no value
            return None
        if result.proved and self._static_count(edited) > self._static_count(self._spec):
            return None
        return result

    def _proposals(self) -> Iterator[tuple[Edit, Trips]]:
        """Each kind of change is tried on every flaw before the next. Guesses at stages and
        parities are many, so they leave a share of the work to what follows."""
        spec, restaging = self._spec, Restaging(self._spec)
        ranked = sorted(self._found.flaws.values(), key=lambda it: _rank(it[0]))[:MAX_REPAIRED]
        kinds: list[tuple[Callable[[Flaw], Iterator[Edit]], float]] = [
            (lambda flaw: recounts(spec, flaw, self._target.lanes), 1),
            (restaging.likely, 0.3),
            (restaging.parities, 0.3),
            (lambda flaw: adjustments(spec, flaw), 1),
            (restaging.possible, 0.7),
            (lambda flaw: last_resorts(spec, flaw), 1),
        ]
        a_try = self._found.spent // max(len(self._found.covered), 1)
        for propose, share in kinds:
            floor = self._left * (1 - share)
            if propose == restaging.possible and self._left * share < _FEWEST_GUESSES * a_try:
                continue
            with contextlib.suppress(Refusal):  # an expression grew past its limit
                for proposal in ((it, trips) for flaw, trips in ranked for it in propose(flaw)):
                    if self._left <= max(floor, 0):
                        break
                    yield proposal

    def repairs(self) -> dict[object, str]:
        """By flaw. One change that proves the schedule serves them all."""
        partial: dict[object, str] = {}
        tried: set[str] = set()
        for edit, trips in self._proposals():
            if edit.text in tried:
                continue
            tried.add(edit.text)
            if not (result := self._try(edit, trips)) or result.stopped:
                continue
            if result.proved:
                return dict.fromkeys(self._found.flaws, edit.text)
            for key, (other, at) in self._found.flaws.items():
                gone = at == trips and key not in result.flaws
                if gone and self._leaves_only_others(result, other):
                    partial.setdefault(key, f"{edit.text} (other findings remain)")
        return partial

    def line_repairs(self) -> dict[object, str]:
        """For a compiled kernel. A stage that is wrong on one side of a hand-off can also be
        mended on the other, so each change that proves the schedule is given."""
        if not self._found.flaws:
            return {}
        self._left = max(self._left, min(self._budget - self._found.spent, LINE_ALLOWANCE))
        flaws, trips = zip(*self._found.flaws.values(), strict=True)
        # Most changes fail in the launch that has the first flaw, and the rest need not be copied.
        first, mended = only_launch(self._spec, trips[0]), list[str]()
        tries = (it for it in line_edits(self._spec, flaws) if self._left > 0)
        for edit in tries:
            with contextlib.suppress(Refusal):  # an expression grew past its limit
                if all(
                    self._survey(edit.applied_to(it), None).proved for it in (first, self._spec)
                ):
                    mended.append(edit.text)
            if len(mended) == MOST_ALTERNATIVES:
                break
        rest = (
            " (other findings remain)" if self._spec.origin and self._spec.origin.findings else ""
        )
        return dict.fromkeys(self._found.flaws, "; or ".join(mended) + rest) if mended else {}

    def _leaves_only_others(self, result: Survey, flaw: Flaw) -> bool:
        """A hang could merely hide the flaw, and a finding on the same actions is its kin."""
        return all(
            key in self._found.flaws and key[0] not in _HANGS and not key[1] & flaw.key[1]
            for key in result.flaws
        )

    def _races_without(self, actions: Collection[Statement]) -> bool:
        """Most barriers are needed, and the survey's last machine shows that sooner than a new
        survey does."""
        if not (last := self._found.last):
            return False
        ops = [
            (Op.MARK, op[1], op[2], 0, 0, 0, op[6])
            if step.action in actions and op[0] in _ON_BARRIERS
            else op
            for op, step in zip(last.machine.ops, last.origins, strict=True)
        ]
        found = explore(dataclasses.replace(last.machine, ops=ops), self._left, Method.CLOCKS)
        self._left -= found.steps + len(ops) * ACTION_COST // _OPS_AN_ACTION
        return any(fault.kind == Found.RACE for fault in found.faults)

    def idle_barriers(self) -> Iterator[Finding]:
        """Each note holds with the earlier ones' barriers gone too."""
        spec, gone = self._spec, dict[Statement, tuple[()]]()
        for uses, note in _barrier_uses(spec):
            nodes = gone | dict.fromkeys(uses, ())
            if uses and (self._left <= 0 or self._races_without(nodes)):
                continue
            edited = Edit("", nodes).applied_to(spec)
            if not uses or self._survey(edited, self._found.covered[-1]).proved:
                gone = nodes
                yield note


def _rank(flaw: Flaw) -> int:
    """A race says most about what is missing."""
    if flaw.code == "unwritten_read":
        return 2
    return 1 if len(flaw.steps) < 2 or flaw.code == "lapped_phase" else 0


def _barrier_uses(spec: Spec) -> Iterator[tuple[list[Statement], Finding]]:
    uses: dict[str | None, list[Statement]] = {barrier.name: [] for barrier in spec.barriers}
    copied_on = set()
    block_syncs: dict[object, list[Statement]] = {role: [] for role in spec.roles}
    role_syncs: list[Statement] = []
    for role, action in spec.actions():
        if action.kind == "sync" and action.scope == "block":
            block_syncs[role].append(action)
        elif action.kind == "sync" and action.scope == "role":
            role_syncs.append(action)
        elif action.kind == "load":
            copied_on.add(action.barrier)
        elif action.barrier:
            uses[action.barrier].append(action)
    for barrier in spec.barriers:
        if barrier.name not in copied_on:
            message = f'"{barrier.name}" orders nothing: the schedule is proved without it'
            yield uses[barrier.name], Finding("redundant_barrier", message, barrier.where)
    message = "this sync orders nothing: the schedule is proved without it"
    for syncs in (*zip(*block_syncs.values(), strict=False), *((it,) for it in role_syncs)):
        yield list(syncs), Finding("redundant_barrier", message, syncs[0].where)
