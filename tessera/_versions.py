"""The versions of a file format: a loader takes them all, and a writer the oldest that serves."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from tessera._native import Refusal


def refuse_newer(given: object, known: str, name: str) -> None:
    """Refuses a later version of a format such as "int_synth/1"."""
    family, _, version = known.rpartition("/")
    match = isinstance(given, str) and re.fullmatch(rf"{re.escape(family)}/([0-9]{{1,9}})", given)
    if match and int(match[1]) > int(version):
        message = f"{name} is in {given}, which a newer Tessera wrote; this one reads {known}"
        raise Refusal("newer_version", f"{message}, so upgrade it")


@dataclass(frozen=True)
class Versions:
    family: str  # such as "tessera-schedule"
    numbers: tuple[int, ...]

    @property
    def names(self) -> dict[str, int]:
        """Each version's number, by the name that a file gives it."""
        return {f"{self.family}/{number}": number for number in self.numbers}

    @property
    def newest(self) -> str:
        return f"{self.family}/{max(self.numbers)}"

    def oldest_holding(self, introduced: Iterable[int]) -> str:
        """The version for a file whose parts came with these versions."""
        return f"{self.family}/{max(introduced, default=min(self.numbers))}"

    def refuse_newer(self, given: object, name: str) -> None:
        refuse_newer(given, self.newest, name)
