"""Small changes to a schedule, made on a copy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from tessera.schedule._model import Barrier, ControlBlock, RoleAction, Spec, Statement


def the(action: RoleAction) -> str:
    where = action.where
    return f"the {action.kind} at {where.path or f'line {where.line}'}"


@dataclass(frozen=True)
class Edit:
    text: str
    nodes: Mapping[Statement, Sequence[Statement]] = field(
        default_factory=dict
    )  # what stands in for each
    barriers: Sequence[Barrier] = ()  # new, or in place of their namesakes
    first: Sequence[RoleAction] = ()  # for the start of each role
    last: Sequence[RoleAction] = ()

    def _body(self, body: Sequence[Statement]) -> list[Statement]:
        return [
            replace(new, body=self._body(new.body))
            if isinstance(new, ControlBlock) and new is old
            else new
            for old in body
            for new in self.nodes.get(old, (old,))
        ]

    def applied_to(self, spec: Spec) -> Spec:
        roles = [
            replace(
                it, body=[*map(replace, self.first), *self._body(it.body), *map(replace, self.last)]
            )
            for it in spec.roles
        ]
        barriers = {it.name: it for it in (*spec.barriers, *self.barriers)}
        return replace(spec, roles=roles, barriers=list(barriers.values()))
