"""The versions of a file format: a loader takes them all, and a writer the oldest that serves."""

from collections.abc import Iterable
from dataclasses import dataclass

from tessera._text import refuse_newer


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
