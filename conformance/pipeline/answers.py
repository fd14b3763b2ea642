"""What the pipeline lane, vectors and fixtures share."""

from typing import Any

from conformance import Dice, scratch
from tessera import pipeline

FIXED_CHUNKS = {"gpipe": 1, "1f1b": 1, "zero-bubble": 1, "zbv": 2, "dualpipe-v": 2}
EXPORTED = tuple(name for name in pipeline.PLANNERS if name != "decoupled")


def read(text: str, microbatches: int | None = None) -> pipeline.Plan:
    with scratch("schedule.csv") as path:
        path.write_text(text, "utf-8")
        return pipeline.read_csv(path, microbatches)


def written(plan: pipeline.Plan, communication: bool | None = None) -> str:
    with scratch("schedule.csv") as path:
        plan.write_csv(path, communication=communication)
        return path.read_text("ascii")


def sealed(plan: pipeline.Plan) -> bytes:
    with scratch("plan.tsr") as path:
        plan.save(path)
        return path.read_bytes()


def draw_costs(dice: Dice, stages: int) -> dict[str, Any]:
    """Whole numbers, so that every sum is exact."""
    names = ("forward", "backward_input", "backward_weight", "activation", "communication")
    costs = {name: [dice.between(0, 5) for _ in range(stages)] for name in names}
    return costs | {"communication": costs["communication"][1:]}


def timeline(plan: pipeline.Plan, costs: dict[str, Any]) -> dict[str, Any]:
    """The simulator's answer, in the shape of the oracle's."""
    run = plan.simulate(**costs)
    spans = run.spans()
    rows = [[it for it in spans if it.rank == rank] for rank in range(plan.ranks)]
    return {
        "starts": [[it.start for it in row] for row in rows],
        "ends": [[it.end for it in row] for row in rows],
        "peaks": [[it.peak_activations, it.peak_memory] for it in run.per_rank],
    }
