"""A model as the steps that run it: what `inspect` and `bench --layers` list."""

from collections import defaultdict
from dataclasses import dataclass

from tessera.ops import Model, Node

_NAME_WIDTH = 48


@dataclass(frozen=True)
class FusedStep:
    """The nodes that one kernel computes, the result last."""

    nodes: list[Node]

    @property
    def result(self) -> Node:
        return self.nodes[-1]

    @property
    def label(self) -> str:
        name = self.result.name
        return name if len(name) <= _NAME_WIDTH else "..." + name[3 - _NAME_WIDTH :]

    @property
    def operators(self) -> str:
        names = [node.op for node in self.nodes]
        return " ".join(names if len(names) <= 4 else [*names[:2], f"+{len(names) - 2} more"])

    @property
    def multiply_adds(self) -> int:
        return sum(node.multiply_adds for node in self.nodes)


def steps_of(model: Model) -> list[FusedStep]:
    members = defaultdict(list)
    for node in model.explain():
        members[node.computed_with].append(node)
    return [FusedStep(members[index]) for index in sorted(members)]
