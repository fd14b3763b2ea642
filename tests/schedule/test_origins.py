"""What schedules have for the sake of compiled kernels, with no compiler."""

import itertools
import random

import pytest

from tessera.schedule import Schedule
from tessera.schedule._triton._rolling import Forms, Repeat
from tests.schedule.sketch import codes


def ring(turns, awaited):
    s = Schedule("ring")
    n = s.trip("n", 1, turns)
    a, full = s.region("a", (64, 64), "f16", stages=2), s.barrier("full", stages=2)
    with s.role("all", range(4)) as r:
        with r.loop(n) as k:
            r.arrive(full, k, bytes=a.nbytes, elected=True)
            r.load(a, k, barrier=full)
            with r.when(k < (n if awaited else n - 1)):
                r.wait(full, k, parity=k // 2)
            r.sync("role")
        for stage in range(2):
            r.invalidate(full, stage)
    return s


@pytest.mark.parametrize("turns", [3, 1000])
def test_a_barrier_is_invalidated_only_after_its_last_arrival(turns):
    assert codes(ring(turns, awaited=True)) == set()
    assert codes(ring(turns, awaited=False)) == {"barrier_in_use"}


@pytest.mark.parametrize(("syncs", "want"), [(True, set()), (False, {"barrier_in_use"})])
def test_a_barrier_is_invalidated_only_after_the_slowest_threads_wait(syncs, want):
    s = Schedule("wait")
    done, r = s.barrier("done"), s.role("all", range(4))
    r.arrive(done)
    r.wait(done)
    if syncs:
        r.sync("role")
    r.invalidate(done)
    assert codes(s) == want


@pytest.mark.parametrize(("count", "want"), [(3, set()), (2, {"barrier_count"})])
def test_an_arrival_may_count_for_several(count, want):
    s = Schedule("count")
    done, r = s.barrier("done", 3), s.role("all", [0])
    r.arrive(done, elected=True, count=count)
    r.wait(done)
    assert codes(s) == want


@pytest.mark.parametrize(("holds", "want"), [(True, set()), (False, {"missing_barrier"})])
def test_an_asynchronous_arrival_of_no_count_holds_the_phase_open(holds, want):
    s = Schedule("hold")
    a, done, r = s.region("a", (8, 8), "f16"), s.barrier("done"), s.role("all", range(2))
    r.load(a, asynchronous=True)
    if holds:
        r.arrive(done, asynchronous=True, count=0)
    r.arrive(done)
    r.wait(done)
    r.store(a)
    saved = Schedule.from_dict(s.to_dict())
    assert codes(s) == codes(saved) == want
    assert s.to_dict()["format"] == f"tessera-schedule/{2 if holds else 1}"


def kernel(notes):
    wait = {"do": "wait", "barrier": "b", "at": {"file": "kernel.py", "line": 7, "column": 5}}
    launches = ["n = 0", "n = 8", "n = 16"]
    origin = {"compiler": "Triton", "target": "sm_80", "covers": "n", "launches": launches}
    last = {"do": "when", "condition": f"launch == {3 if notes else 2}", "actions": [wait]}
    return Schedule.from_dict(
        {
            "name": "kernel",
            "origin": origin | {"notes": notes},
            "barriers": [{"name": "b"}],
            "trips": [{"name": "launch", "low": 0, "high": 2}],
            "roles": [{"name": "all", "warps": [0], "actions": [last]}],
        }
    )


def test_a_saved_kernel_keeps_its_lines_and_its_arguments():
    (finding,) = Schedule.from_dict(kernel([]).to_dict()).verify("sm_80").findings
    assert str(finding.related[0]) == "all waits on b, at n = 16 (kernel.py:7:5)"


def test_a_saved_kernel_keeps_what_was_not_covered():
    saved = Schedule.from_dict(kernel([{"code": "not_covered", "message": "n > 16"}]).to_dict())
    report = saved.verify("sm_80")
    assert (report.verdict, "not covered: n > 16" in report.scope) == ("bounded", True)


def unrolled(forms, sequence, numbers):
    for form in sequence:
        own = list(itertools.islice(numbers, len(forms.moduli[form])))
        if not isinstance(loop := forms.all[form], Repeat):
            yield (
                form,
                tuple(it % modulus for it, modulus in zip(own, forms.moduli[form], strict=True)),
            )
            continue
        count, width = own[0], len(own) // 2
        for turn in range(count):
            pairs = zip(own[1 : 1 + width], own[1 + width :], strict=True)
            yield from unrolled(forms, loop.body, (first + step * turn for first, step in pairs))


@pytest.mark.parametrize("seed", range(40))
def test_rolled_turns_unroll_to_themselves(seed):
    dice, forms, flat = random.Random(seed), Forms(), []
    moduli = [dice.randint(2, 8) for _ in range(3)]
    acts = [forms.number(at, (it,)) for at, it in enumerate(moduli)]
    growth, every, noise = dice.randint(0, 2), dice.randint(1, 5), dice.choice([0, 0, 0.05])

    def turn():
        own = [it for it in acts if it != 2 or len(flat) % every == 0]
        items = [(it, ((len(flat) + (dice.random() < noise)) % moduli[it],)) for it in own]
        flat.append(items)
        return items

    rolled = forms.rolled(
        [forms.rolled([turn() for _ in range(30 + growth * it)]) for it in range(9)]
    )
    numbers = (it for _, own in rolled for it in own)
    want = [it for own in flat for it in own]
    assert list(unrolled(forms, [form for form, _ in rolled], numbers)) == want
    assert len(rolled) < len(want)
