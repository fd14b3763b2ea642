"""A wrong stage or parity is named as such, wherever it is."""

import runpy
from pathlib import Path

import pytest

from tessera.schedule import Schedule
from tests.schedule.sketch import sketch

EXAMPLES = Path(__file__).resolve().parents[2] / "examples" / "schedules"


def repairs(schedule):
    return {finding.repair for finding in schedule.verify("sm_90").findings}


def actions(holder, path):
    for at, entry in enumerate(holder["actions"]):
        if "actions" in entry:
            yield from actions(entry, f"{path}.actions[{at}]")
        else:
            yield f"{path}.actions[{at}]", entry


@pytest.mark.parametrize(("key", "count"), [("stage", 7), ("parity", 2)])
@pytest.mark.parametrize("mistake", ["({}) + 1", "0"])
def test_each_wrong_stage_or_parity_of_a_ring_is_put_right(key, count, mistake):
    build = runpy.run_path(str(EXAMPLES / "persistent_matmul.py"))["build"]
    document, tried = build(most_tiles=2, most_steps=3, stages=2).to_dict(), 0
    for number, role in enumerate(document["roles"]):
        for path, entry in actions(role, f"roles[{number}]"):
            if isinstance(right := entry.get(key), str):
                entry[key] = mistake.format(right)
                (repair,) = repairs(Schedule.from_dict(document))
                assert repair.startswith(f"give the {entry['do']} at {path} {key}={right}")
                entry[key], tried = right, tried + 1
    assert tried == count


def test_an_arrival_at_the_wrong_stage_is_not_mended_by_removing_its_wait():
    (repair,) = repairs(sketch("+b@1", "-b", stages=2))
    assert "stage=" in repair
    (repair,) = repairs(sketch("W +b@1", "-b R", stages=2))
    assert repair.startswith("give the arrive") and repair.endswith("stage=0, not 1")


def written_out(wrong):
    s = Schedule("written out")
    a = s.region("a", (64, 64), "f16", stages=3)
    full, empty = s.barrier("full", stages=3), s.barrier("empty", stages=3)
    producer, consumer = s.role("producer", [0]), s.role("consumer", [1])
    for k in range(7):
        off = {wrong: 1}
        if k >= 3:
            producer.wait(empty, stage=k % 3)
        producer.load(a, stage=k % 3)
        producer.arrive(full, stage=(k + off.get("arrive", 0)) % 3)
        consumer.wait(full, stage=k % 3, parity=(k // 3 + off.get("parity", 0)) % 2)
        consumer.compute(reads=[a.at((k + off.get("operand", 0)) % 3)])
        consumer.arrive(empty, stage=k % 3)
    return s


@pytest.mark.parametrize(
    ("wrong", "start", "end"),
    [
        ("arrive", "give each arrive at line", "the stage of the load before it"),
        ("parity", "give each wait at line", "the other parity"),
        ("operand", "give `a` in each compute at line", "the stage of the wait before it"),
    ],
)
def test_a_line_of_python_that_made_many_actions_is_changed_as_one(wrong, start, end):
    (repair,) = repairs(written_out(wrong))
    assert repair.startswith(start) and repair.endswith(end)
