"""Golden vectors for pipeline schedules: each planner's orders and times, and each rule broken."""

from collections.abc import Iterator

from conformance import Case, Dice, Vector, same
from conformance.pipeline import answers, oracle
from conformance.pipeline.answers import EXPORTED, read, written
from tessera import pipeline

PAGES = ("docs/pipelines.md",)

_COMPUTE = "0F0,0F1,0B0,0B1\n1F0,1B0,1F1,1B1\n"
_COMMS = (
    "0UNSHARD,0F0,0SEND_F0,0F1,0SEND_F1,0RECV_B0,0B0,0RECV_B1,0B1,0REDUCE_GRAD,0RESHARD\n"
    "1RECV_F0,1RECV_F1,1F0,1B0,1SEND_B0,1F1,1B1,1SEND_B1,1REDUCE_GRAD\n"
)
_FORWARDS = "0F0,0SEND_F0,0F1,0SEND_F1\n1RECV_F0,1F0,1RECV_F1,1F1\n"
# Three ranks in a ring, each of which sends before it receives.
_RING = (
    "0F0,0SEND_F0,0F1,0SEND_F1,0F2,0SEND_F2,3RECV_F0,3F0,3RECV_F1,3F1,3RECV_F2,3F2\n"
    "1RECV_F0,1F0,1SEND_F0,1RECV_F1,1F1,1SEND_F1,1RECV_F2,1F2,1SEND_F2\n"
    "2RECV_F0,2F0,2SEND_F0,2RECV_F1,2F1,2SEND_F1,2RECV_F2,2F2,2SEND_F2\n"
)
# Each hangs where sends wait, and has a twin with one receive posted sooner.
UNBUFFERED = {
    "sends_that_cross": (
        2,
        _COMMS.replace("1RECV_F1,1F0,1B0,1SEND_B0", "1F0,1B0,1SEND_B0,1RECV_F1"),
        _COMMS.replace("1RECV_F1,1F0,1B0,", "1F0,1B0,1RECV_F1,"),
    ),
    "sends_in_a_ring": (3, _RING, _RING.replace("0SEND_F2,3RECV_F0", "3RECV_F0,0SEND_F2")),
}
# The rule, the schedule that breaks it, and the codes of its findings.
FAULTS = {
    "stage_on_two_ranks": (1, "0F0,0F1,0B0\n1F0,1B0,1F1,1B1,0B1\n", ["stage_on_two_ranks"]),
    "stage_on_no_rank": (1, _COMPUTE.replace("1F", "2F").replace("1B", "2B"), ["missing_action"]),
    "out_of_range": (2, _COMPUTE.replace("0B1", "0B1,0F2"), ["microbatch_out_of_range"]),
    "two_backwards": (2, _COMPUTE.replace("0B1", "0B1,0I1"), ["duplicate_action"]),
    "weight_after_full": (2, _COMPUTE.replace("0B1", "0I1,0W1,0W0"), ["duplicate_action"]),
    "input_without_weight": (2, _COMPUTE.replace("0B1", "0I1"), ["missing_action"]),
    "weight_before_input": (3, _COMPUTE.replace("0B1", "0W1,0I1"), ["inversion"]),
    "ascending_backward": (3, "0F0,1F0,0B0,1B0,0F1,1F1,1B1,0B1\n", ["inversion"]),
    "descending_forward": (3, "1F0,0F0,1B0,0B0,0F1,1F1,1B1,0B1\n", ["inversion"]),
    "cycle": (4, "0F0,0B0,0F1,0B1\n1F0,1F1,1B0,1B1\n", ["deadlock"]),
    "pair_in_a_cycle": (4, "0F0,(0F1;0B0)OVERLAP_F_B,0B1\n1F0,1F1,1B0,1B1\n", ["deadlock"]),
    "losses_reordered": (5, "0F0,0F1,0B0,0B1\n1F1,1F0,1B0,1B1\n", ["last_stage_order"]),
    "no_send": (6, _COMMS.replace("0SEND_F1,", ""), ["missing_action"]),
    "late_receive": (6, _COMMS.replace("0RECV_B0,0B0", "0B0,0RECV_B0"), ["inversion"]),
    "send_to_nobody": (6, _COMMS.replace("1F1,", "1F1,1SEND_F1,"), ["stray_message"]),
    "crossed": (7, _COMMS.replace("1RECV_F0,1RECV_F1", "1RECV_F1,1RECV_F0"), ["message_order"]),
    "no_reduction": (8, _COMMS.replace(",1REDUCE_GRAD", ""), ["missing_reduce_grad"]),
    "two_reductions": (8, _COMMS.replace("0RESHARD", "0REDUCE_GRAD"), ["duplicate_action"]),
    "early_reduction": (
        8,
        _COMMS.replace("0B1,0REDUCE_GRAD", "0REDUCE_GRAD,0B1"),
        ["early_reduce_grad"],
    ),
    "still_sharded": (9, _COMMS.replace("0UNSHARD,", ""), ["sharding_order"]),
    "reduction_alone": (10, _COMPUTE.replace("0B1", "0B1,0REDUCE_GRAD"), ["mixed_form"]),
    "forward_left_out": (14, _FORWARDS.replace(",1F1", ""), ["missing_action"]),
    "outputs_reordered": (14, "0F0,0F1\n1F1,1F0\n", ["last_stage_order"]),
    "one_backward": (14, "0F0,0F1\n1F0,1F1,1B1\n", ["missing_action"] * 3),
}


def build() -> Iterator[Vector]:
    for name, (rule, text, codes) in FAULTS.items():
        assert oracle.fault(text, 2), name
        yield Vector(name, [f"PIPE-{rule}"], {"csv": text, "codes": codes})
    for name, text in (("compute", _COMPUTE), ("comms", _COMMS)):
        assert not oracle.fault(text, 2), name
        yield Vector(f"sound_{name}", ["PIPE-2"], {"csv": text, "codes": []})
    assert not oracle.fault(_FORWARDS, 2)
    yield Vector("sound_forwards", ["PIPE-14"], {"csv": _FORWARDS, "codes": []})
    for name, (count, text, twin) in UNBUFFERED.items():
        for suffix, csv, buffered in (
            ("", text, False),
            ("_buffered", text, True),
            ("_twin", twin, False),
        ):
            codes = ["deadlock"] if oracle.fault(csv, count, buffered) else []
            assert bool(codes) == (suffix == ""), name + suffix
            case = {"csv": csv, "count": count, "buffered": buffered, "codes": codes}
            yield Vector(name + suffix, ["PIPE-13"], case)
    for name in EXPORTED:
        for count in (2, 7):
            # No oracle plans or seals: this pins the orders and the digest, which ranks compare.
            plan = pipeline.plan(name, 3, count)
            text, costs = written(plan), answers.draw_costs(Dice(name, count), plan.stages)
            assert not oracle.fault(text, count), name
            case = {"plan": [name, 3, count], "csv": text, "digest": plan.digest, "costs": costs}
            case["timeline"] = oracle.timeline(text, costs)
            yield Vector(f"{name}/{count}", ["PIPE-11", "PIPE-12"], case)


def check(case: Case) -> None:
    if "codes" in case:
        plan = read(case["csv"], case.get("count", 2))
        findings = plan.check(buffered=case.get("buffered", False)).findings
        same("the findings", [it.code for it in findings], case["codes"])
        return
    plan = pipeline.plan(*case["plan"])
    same("the schedule", written(plan), case["csv"])
    same("the digest", plan.digest, case["digest"])
    same("the timeline", answers.timeline(plan, case["costs"]), case["timeline"])
