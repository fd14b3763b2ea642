"""Pipeline-parallel training schedules: plan, prove, simulate, and export to PyTorch."""

from tessera.pipeline._plan import Plan, clock, load, plan, read, read_csv
from tessera.pipeline._planners import PLANNERS
from tessera.pipeline._search import Best, best
from tessera.pipeline._table import Action
from tessera.pipeline._timeline import Timeline

__all__ = [
    "PLANNERS",
    "Action",
    "Best",
    "Plan",
    "Timeline",
    "best",
    "clock",
    "load",
    "plan",
    "read",
    "read_csv",
]
