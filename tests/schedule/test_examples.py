import copy
import runpy
from pathlib import Path

import pytest

from conformance._dice import Dice
from conformance.schedules import lane
from conformance.schedules import lane_schedule_places as places
from conformance.schedules import lane_schedule_rules as rules
from tessera._explore import DEFAULT_BUDGET, Method, explore
from tessera.schedule import TARGETS, Schedule
from tessera.schedule._survey import survey
from tessera.schedule._translate import ScheduleMachine
from tessera.schedule._unroll import Unroller, trip_counts
from tessera.schedule._verify import verify

FOLDER = Path(__file__).resolve().parents[2] / "examples" / "schedules"
SMALL = {  # sizes at which each ring wraps, and an unreduced search still ends
    "tiled_matmul": {"most_steps": 3},
    "async_pipeline": {"most_steps": 4},
    "persistent_matmul": {"most_tiles": 2, "most_steps": 3, "stages": 2},
    "ping_pong_attention": {"most_blocks": 3},
}
CLUSTERED = {
    "multicast_matmul": {"most_steps": 2, "stages": 1},
    "blackwell_matmul": {"most_tiles": 3, "most_steps": 1, "stages": 1},
}
TARGET = dict.fromkeys(SMALL, "sm_90") | {
    "multicast_matmul": "sm_90a",
    "blackwell_matmul": "sm_100a",
}
SYNCHRONISING = ("arrive", "wait", "sync", "fence", "commit", "wait_async")
SYNCHRONISING += ("tensor_commit", "tensor_fence")


def example(name, **sizes):
    return runpy.run_path(str(FOLDER / f"{name}.py"))["build"](**sizes)


@pytest.mark.parametrize("name", TARGET)
def test_an_example_is_proved_by_clocks_and_has_no_idle_barrier(name):
    schedule = example(name)
    report = schedule.verify(TARGET[name])
    assert (report.verdict, report.notes) == ("proved", [])
    steps = Unroller(schedule._spec, 10**6).steps(list(trip_counts(schedule._spec))[-1])
    assert explore(ScheduleMachine(schedule._spec, 32, steps).machine, method=Method.CLOCKS).proved


@pytest.mark.parametrize("name", TARGET)
def test_an_example_survives_json(name, tmp_path):
    example(name).save(tmp_path / "saved.json")
    again = Schedule.load(tmp_path / "saved.json")
    assert again.to_dict() == example(name).to_dict()
    assert again.lower(TARGET[name]) == example(name).lower(TARGET[name])


def bodies(holder):
    yield holder["actions"]
    for entry in holder["actions"]:
        if "actions" in entry:
            yield from bodies(entry)


def all_bodies(document):
    return [body for role in document["roles"] for body in bodies(role)]


def mutants(document, only_removed=False):
    """Each synchronisation removed, moved to each other place of its body, and re-staged."""
    for number, body in enumerate(all_bodies(document)):
        for at, action in enumerate(body):
            if action["do"] not in SYNCHRONISING:
                continue
            rest = body[:at] + body[at + 1 :]
            changes = [("removed", rest)]
            places = (to for to in range(len(body)) if to != at)
            changes += [("moved", [*rest[:to], action, *rest[to:]]) for to in places]
            if "barrier" in action:
                restaged = action | {"stage": f"({action.get('stage', 0)}) + 1"}
                changes.append(("re-staged", [*rest[:at], restaged, *rest[at:]]))
            for kind, changed in changes[: 1 if only_removed else None]:
                mutant = copy.deepcopy(document)
                all_bodies(mutant)[number][:] = changed
                yield kind, Schedule.from_dict(mutant)._spec


@pytest.mark.parametrize("name", SMALL)
def test_each_changed_synchronisation_is_caught_or_harmless_to_an_unreduced_search(name):
    target = TARGETS["sm_90"]
    for kind, spec in mutants(example(name, **SMALL[name]).to_dict()):
        verdict = verify(spec, target, DEFAULT_BUDGET, advise=False).verdict
        if verdict != "faulty":
            assert verdict == "proved"
            assert kind != "removed"
            assert survey(spec, target, 10**10, method=Method.UNREDUCED).proved


@pytest.mark.parametrize("name", CLUSTERED)
def test_no_synchronisation_of_a_cluster_can_be_removed(name):
    document = example(name, **CLUSTERED[name]).to_dict()
    removed = [spec for _, spec in mutants(document, only_removed=True)]
    verdicts = {verify(it, TARGETS[TARGET[name]], DEFAULT_BUDGET, False).verdict for it in removed}
    assert (len(removed) > 15, verdicts) == (True, {"faulty"})


def test_random_instructions_and_places_agree_with_the_manuals():
    covered = set()
    for index in range(200):
        covered |= rules.check(rules.generate(Dice("test", index), "any"))
    assert {"matrix:proved", "matrix:faulty", "finding:copy_size", "barriers:spilled"} <= covered


def test_random_uses_of_tensor_memory_and_clusters_agree_with_the_manual():
    covered = set()
    for index in range(40):
        covered |= places.check(places.generate(Dice("test", index), "any"))
    assert {"tensor:proved", "tensor:faulty", "guest:proved", "guest:faulty"} <= covered


def test_random_schedules_agree_with_a_search_of_their_threads():
    covered = set()
    for index in range(24):
        covered |= lane.check(lane.generate(Dice("test", index), "any"))
    assert {"verdict:proved", "verdict:faulty"} <= covered
