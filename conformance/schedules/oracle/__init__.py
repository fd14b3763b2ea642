"""What the manual says of a schedule, worked out the slow way."""

from conformance.schedules.oracle.search import TooLarge, faults

__all__ = ["TooLarge", "faults"]
