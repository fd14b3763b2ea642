"""Notes that need no search."""

import itertools
from collections.abc import Iterator

from tessera._report import Event, Finding, Where
from tessera.schedule._capabilities import features_needed
from tessera.schedule._fences import fences_tensor_memory
from tessera.schedule._model import RoleSpec, Spec
from tessera.schedule._paths import BY_LANES, TENSOR_CORE, paths_of
from tessera.schedule._targets import Target


def _specific_targets(spec: Spec, target: Target) -> Iterator[Finding]:
    for feature, where in features_needed(spec).items():
        if name := target.specific_features.get(feature):
            message = f"{target.name} has {feature} only for a kernel that is compiled for {name}"
            yield Finding("needs_specific_target", message, where)


def _tensor_fences(spec: Spec) -> Iterator[Finding]:
    paths = paths_of(spec)
    users = {
        (role, paths[action] is TENSOR_CORE): action
        for role, action in spec.actions()
        if paths[action] in (TENSOR_CORE, *BY_LANES)
    }
    if len(users) > 1 and not fences_tensor_memory(spec):
        message = (
            "tensor memory changes hands with no tensor_fence, which PTX asks for; the schedule is "
            "held to those fences once it has one"
        )
        yield Finding("missing_tensor_fence", message, list(users.values())[-1].where)


def _unnamed_syncs(spec: Spec) -> Iterator[Finding]:
    """In Python, a sync's line stands in for its name. In a document each role has its own."""
    lines: dict[RoleSpec, dict[Where, None]] = {}
    for role, action in spec.actions():
        unnamed = action.kind == "sync" and not action.name and not action.where.path
        if unnamed and action.scope == "block":
            lines.setdefault(role, {})[action.where] = None
    for (role, own), (other, theirs) in itertools.pairwise(lines.items()):
        for here, there in itertools.zip_longest(own, theirs):
            if here != there:
                message = (
                    f"{role.name} and {other.name} reach block syncs on different lines, and all "
                    "threads must reach the same one; if they do, give both syncs one name"
                )
                sides = [
                    Event(f"{it.name} syncs", at) for it, at in ((role, here), (other, there)) if at
                ]
                yield Finding("divergent_sync", message, here or there, sides)
                return


def static_notes(spec: Spec, target: Target) -> list[Finding]:
    return [*_specific_targets(spec, target), *_tensor_fences(spec), *_unnamed_syncs(spec)]
