"""What tessera.pipeline refuses, beside twins that just pass."""

from collections.abc import Callable, Iterator
from functools import partial

from conformance import Fixture, scratch
from conformance.ops.oracle import container
from conformance.pipeline.answers import read, sealed, written
from tessera import pipeline
from tessera.pipeline import best, clock, load, plan

SOURCES = ("tessera/pipeline/*.py",)

_HANGS = "0F0,0B0,0F1,0B1\n1F0,1F1,1B0,1B1\n"
_WAITS_TOO_SOON = "0RECV_B0,0F0,0SEND_F0,0B0,0REDUCE_GRAD\n1RECV_F0,1F0,1B0,1SEND_B0,1REDUCE_GRAD\n"
_ARGUMENT = "invalid_argument"


def _small() -> pipeline.Plan:
    return plan("1f1b", 2, 2)


def _save_timeline(name: str) -> None:
    with scratch(name) as path:
        _small().simulate().save(path)


def _read_sealed(microbatches: int) -> None:
    with scratch("plan.tsr") as path:
        _small().save(path)
        pipeline.read(path, microbatches)


def _resealed(kind: str = "pipeline", lowering: str = "compute_only", stage: int = 0) -> bytes:
    """One forward and its backward, under a chain that holds."""
    actions = b"".join(bytes([0, 0, stage, 0, 0, 0, 0, 0, it, 0]) for it in (0, 1))
    policy = container.policy_text("coupled", 0, opset="tessera-pipeline/1", lowering=lowering)
    sections = {"shape": b"\1\0\0\0" * 3, "actions": actions}
    return container.seal(policy, sections, kind)


_ATTEMPTS: dict[str, tuple[str | None, Callable[[], object]]] = {
    "unknown_planner": ("unknown_planner", lambda: plan("1F2B", 2, 2)),
    "no_ranks": (_ARGUMENT, lambda: plan("gpipe", 0, 2)),
    "no_microbatches": (_ARGUMENT, lambda: plan("gpipe", 2, 0)),
    "no_chunks": (_ARGUMENT, lambda: plan("looped-bfs", 2, 2, 0)),
    "boolean_count": (_ARGUMENT, lambda: plan("gpipe", True, 2)),
    "one_of_each": (None, lambda: plan("looped-bfs", 1, 1, 1)),
    "chunked_1f1b": (_ARGUMENT, lambda: plan("1f1b", 2, 2, 2)),
    "three_chunks_in_a_v": (_ARGUMENT, lambda: plan("zbv", 2, 2, 3)),
    "too_many_stages": ("limit_exceeded", lambda: plan("looped-bfs", 1, 1, 2**14 + 1)),
    "most_stages": (None, lambda: plan("looped-bfs", 1, 1, 2**14)),
    "too_many_forwards": ("limit_exceeded", lambda: plan("gpipe", 1, 2**21 + 1)),
    "negative_cost": (_ARGUMENT, lambda: _small().simulate(forward=-1)),
    "nan_cost": (_ARGUMENT, lambda: _small().simulate(forward=[1, float("nan")])),
    "infinite_cost": (_ARGUMENT, lambda: _small().simulate(activation=float("inf"))),
    "no_cost_at_all": (None, lambda: str(_small().simulate(0, 0, 0, activation=0))),
    "costs_for_three_stages": (_ARGUMENT, lambda: _small().simulate(forward=[1, 1, 1])),
    "travel_for_each_stage": (_ARGUMENT, lambda: _small().simulate(communication=[1, 1])),
    "travel_for_each_boundary": (None, lambda: _small().simulate(communication=[1])),
    "timeline_as_gif": (_ARGUMENT, partial(_save_timeline, "t.gif")),
    "timeline_as_trace": (None, partial(_save_timeline, "t.json")),
    "clock_past_the_last_stage": (_ARGUMENT, lambda: clock("F", 2, 0, 2)),
    "memory_below_one_microbatch": (
        "memory_limit_too_low",
        lambda: best(2, 2, 2, memory_limit=1.9),
    ),
    "memory_for_one_microbatch": (None, lambda: best(2, 2, 2, memory_limit=2, trials=5)),
    "lopsided_placement": (_ARGUMENT, lambda: best(2, 2, 2, placement=[0, 0, 0, 1])),
    "decoupled_as_csv": ("no_pytorch_form", lambda: written(plan("decoupled", 2, 2))),
    "empty_file": ("schedule_empty", partial(read, ",,\n\n")),
    "junk_after_a_cell": ("cell_malformed", partial(read, "0F0x,0B0")),
    "forward_without_a_number": ("cell_malformed", partial(read, "0F,0B0")),
    "reduction_with_a_number": ("cell_malformed", partial(read, "0F0,0B0,0REDUCE_GRAD0")),
    "pair_of_forwards": ("cell_malformed", partial(read, "(0F0;0F1)OVERLAP_F_B")),
    "stage_far_out": ("limit_exceeded", partial(read, "0F0,999999999B0")),
    "microbatch_far_out": (None, lambda: read("0F0,0B999999999").check()),
    "nothing_to_simulate": ("schedule_empty", lambda: read("0F0,0B0\n1UNSHARD").simulate()),
    "simulating_a_hang": ("schedule_faulty", lambda: read(_HANGS).simulate()),
    "simulating_a_hung_receive": ("schedule_faulty", lambda: read(_WAITS_TOO_SOON).simulate()),
    "messages_for_a_hang": ("schedule_faulty", lambda: written(read(_HANGS), True)),
    "another_digest": ("digest_mismatch", lambda: load(sealed(_small()), "0" * 64)),
    "sealed_with_another_count": (_ARGUMENT, partial(_read_sealed, 3)),
    "sealed_with_this_count": (None, partial(_read_sealed, 2)),
    "sealed_by_hand": (None, lambda: load(_resealed())),
    "another_kind": ("wrong_kind", lambda: load(_resealed("graph"))),
    "policy_of_the_other_form": (
        "container_malformed",
        lambda: load(_resealed(lowering="compute_comms")),
    ),
    "stage_past_the_shape": ("container_malformed", lambda: load(_resealed(stage=1))),
}


def build() -> Iterator[Fixture]:
    for name, (code, attempt) in _ATTEMPTS.items():
        yield Fixture(name, code, attempt)
