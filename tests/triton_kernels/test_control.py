"""Branches and loops on arguments, the program's id and loaded data."""

import pytest

from tessera.schedule import Schedule, from_triton
from tessera.schedule._triton import _search
from tests.triton_kernels.kernel_text import codes, compiled, line_of, report

pytestmark = pytest.mark.triton

GUARDED = """
    @gluon.jit
    def kernel(p, q, n):
        bar = barrier()
        if {arrives}:
            mbarrier.arrive(bar)
        if {waits}:
            mbarrier.wait(bar, 0)
"""
LOOP = """
    @gluon.jit
    def kernel(p, n):
        bar = barrier()
        for k in range({count}):
            mbarrier.arrive(bar, pred={arrives})
            mbarrier.wait(bar, k & 1)
"""


@pytest.mark.parametrize(
    ("arrives", "waits", "launch"),
    [
        ("n > 3", "n > 4", None),
        ("n > 4", "n > 3", "n = 4"),
        ("gl.program_id(1) != 70000", "True", "program_id(1) = 70000"),
        ("gl.program_id(0) % 2 == 0", "gl.program_id(0) % 2 != 1", None),
        ("gl.program_id(0) < gl.num_programs(0)", "True", None),
        ("gl.load(p) > 0", "gl.cdiv(gl.load(p), 64) > 0", None),
        ("gl.load(p) != 77", "True", "= 77"),
        ("gl.load(p) > 0", "gl.load(q) > 0", "<= 0"),
        ("gl.load(p, volatile=True) > 0", "gl.load(p, volatile=True) > 0", "<= 0"),
    ],
)
def test_a_branch_on_what_is_not_given_goes_both_ways(arrives, waits, launch):
    found = report(GUARDED.format(arrives=arrives, waits=waits))
    assert found.verdict == ("faulty" if launch else "proved")
    assert all(launch in it.related[0].message for it in found.findings)


def test_a_load_may_change_where_the_kernel_writes():
    text = GUARDED.format(arrives="gl.load(p) > 0", waits="gl.load(p) > 0")
    written = text.replace("arrive(bar)\n", "arrive(bar)\n        gl.store(p + n, 1)\n")
    assert (report(text).verdict, codes(report(written))) == ("proved", {"unsatisfied_wait"})


def test_only_the_given_values_are_covered():
    kernel = compiled(GUARDED.format(arrives="n + gl.program_id(0) != 9", waits="True"))

    def verdict(n, grid):
        return from_triton(kernel, {"n": n}, grid=grid).verify("sm_90a").verdict

    assert verdict(range(6), 4) == verdict((1, 10), range(1, 9)) == "proved"
    assert verdict(range(6), "n") == verdict(5, lambda args: [args["n"]]) == "faulty"


@pytest.mark.parametrize(("count", "name"), [("n", "n"), ("gl.load(p)", "p")])
def test_a_loop_of_unknown_count_is_bounded_until_it_is_given_a_range(count, name):
    text = LOOP.format(count=count, arrives="k != 20")
    kernel = compiled(text)
    schedule = from_triton(kernel)
    for found in (it.verify("sm_90a") for it in (schedule, Schedule.from_dict(schedule.to_dict()))):
        (note,) = found.notes
        assert (found.verdict, note.code) == ("bounded", "not_covered")
        assert note.where.line == line_of(text, "for k")
        assert f"args can bound {name}" in found.scope
    assert schedule.verify("sm_90a", waive="not_covered").verdict == "bounded"
    verdicts = [from_triton(kernel, {name: range(it)}).verify("sm_90a").verdict for it in (21, 22)]
    assert verdicts == ["proved", "faulty"]


def test_a_choice_in_every_turn_is_followed_only_so_far():
    text = """
        @gluon.jit
        def kernel(p, n):
            for k in range(n):
                gl.inline_asm_elementwise("mov.u32 $0, 0;", "=r", [], gl.int32, False, 1)
                if gl.load(p + k) > 0:
                    hopper.fence_async_shared()
    """
    kernel = compiled(text)
    assert [from_triton(kernel, {"n": n}).verify("sm_90a").verdict for n in (8, 9)] == [
        "proved",
        "bounded",
    ]


def test_what_does_not_bear_on_synchronisation_needs_no_values():
    text = """
        @gluon.jit
        def kernel(p, n):
            for k in range(gl.load(p), n):
                if gl.load(p + k) > 0:
                    gl.store(p, k)
    """
    assert report(text).verdict == "proved"


def test_a_loop_that_the_grid_counts_is_bounded_until_it_is_given():
    kernel = compiled(LOOP.format(count="gl.program_id(0)", arrives="k != 17"))
    reports = [from_triton(kernel, grid=it).verify("sm_90a") for it in (None, 18, 19)]
    assert [it.verdict for it in reports] == ["bounded", "proved", "faulty"]
    assert "grids of more than 16 programs" in reports[0].scope


def test_a_predicate_that_looks_ahead_does_not_keep_an_unknown_loop_going():
    found = report(LOOP.format(count="n", arrives="(k + 3 < n) | (k + 9 > n)"))
    assert {it.message.partition(" of ")[0] for it in found.notes} == {"more than 8 turns"}


def test_what_no_launch_reaches_is_noted():
    text = GUARDED.format(arrives="True", waits="n > 100")
    (note,) = report(text, {"n": range(100)}).notes
    assert (note.code, note.where.line) == ("not_reached", line_of(text, "wait(bar"))


def test_launches_past_the_allowance_leave_it_bounded(monkeypatch):
    monkeypatch.setattr(_search, "ALLOWANCE", 2000)
    found = report(LOOP.format(count="n", arrives=True), {"n": range(100)})
    assert found.verdict == "bounded"
    assert "2,000 operations" in found.scope
