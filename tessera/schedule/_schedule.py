"""What can be done with a schedule."""

import json
import os
from collections.abc import Mapping
from typing import Any

from tessera._explore import DEFAULT_BUDGET
from tessera._files import Path, write_bytes
from tessera._report import Report, Where
from tessera._waivers import Waivers
from tessera.schedule import _document
from tessera.schedule._arguments import whole
from tessera.schedule._declarations import Declarations
from tessera.schedule._fields import read_document
from tessera.schedule._lower import Lowering, lower
from tessera.schedule._picture import draw
from tessera.schedule._targets import Target, find_target, held_to
from tessera.schedule._verify import verify


class Schedule(Declarations):
    """How one GPU kernel drives the machine. See docs/kernel-schedules.md.

    An argument of the wrong type is refused at once. Everything else is a finding of `verify`.
    """

    def _target(self, given: Target | str) -> Target:
        """What Triton calls sm_90 is sm_90a."""
        origin = self._spec.origin
        return find_target(origin.target if origin and origin.target == f"{given}a" else given)

    def verify(
        self, target: Target | str, *, budget: int = DEFAULT_BUDGET, waive: Waivers = ()
    ) -> Report:
        """Every finding on this target. When `budget` steps are spent the verdict is "bounded".

        `waive` accepts findings, each as "CODE" or "CODE@PLACE".
        """
        found, steps = self._target(target), whole(Where.caller(), "budget", budget, 1)
        return verify(held_to(self._spec, found), found, steps, waive=waive)

    def lower(
        self, target: Target | str, *, budget: int = DEFAULT_BUDGET, waive: Waivers = ()
    ) -> Lowering:
        """The numbers that a back end needs. A schedule that is not proved is refused."""
        found, steps = find_target(target), whole(Where.caller(), "budget", budget, 1)
        spec = held_to(self._spec, found)
        return lower(spec, found, verify(spec, found, steps, advise=False, waive=waive))

    def draw(self, path: Path, target: Target | str, report: Report | None = None) -> None:
        """Writes a .png, .svg or .pdf of roles, hand-offs and shared memory, with the findings."""
        found = self._target(target)
        draw(held_to(self._spec, found), found, report or self.verify(target), path)

    def to_dict(self) -> dict[str, Any]:
        """The schedule as its JSON document holds it."""
        return _document.write(self._spec)

    def save(self, path: Path) -> None:
        write_bytes(path, json.dumps(self.to_dict(), indent=2).encode() + b"\n")

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> "Schedule":
        return _document.read(cls, document, None)

    @classmethod
    def load(cls, path: Path) -> "Schedule":
        """Reads a JSON document."""
        return _document.read(cls, read_document(path), os.fspath(path))
