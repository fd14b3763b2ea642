"""What cannot run here, and whether the job allows for that."""

import fnmatch
import importlib.util
import os
from dataclasses import dataclass

# Names between white space, which may have wildcards. Where it is set, any other skip fails.
EXPECTED = "TESSERA_EXPECTED_SKIPS"
ANYTHING = "*"
INSTRUCTION_SETS = "isa:*"  # no one CPU runs them all


class UnexpectedSkip(Exception):
    """The command leaves out something that its job needs. It exits with status 1."""


@dataclass(frozen=True)
class Skip:
    """`name` is one stable word for what is missing, such as "torch", "corpus" or "isa:neon"."""

    name: str
    reason: str

    def __str__(self) -> str:
        return self.reason

    def objection(self, otherwise: str = ANYTHING) -> str | None:
        """Why this is a failure, if it is. `otherwise` is expected where the job has no list."""
        patterns = os.environ.get(EXPECTED, otherwise).split()
        if any(fnmatch.fnmatchcase(self.name, pattern) for pattern in patterns):
            return None
        return f'{self.reason}; {EXPECTED} does not list "{self.name}"'

    def admit(self, what: str) -> None:
        """Raises unless the job expects it."""
        if objection := self.objection():
            raise UnexpectedSkip(f"{what}: {objection}")


def not_installed(module: str) -> Skip:
    return Skip(module.partition(".")[0], f"not installed: {module}")


def missing(*modules: str) -> Skip | None:
    """The first of these top-level modules that is not installed."""
    for name in modules:
        if importlib.util.find_spec(name) is None:
            return not_installed(name)
    return None
