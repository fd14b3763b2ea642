"""The refusal of a program that is not well formed."""

from tessera._native import Refusal


def malformed(message: str) -> Refusal:
    return Refusal("program_malformed", message)
