"""`check` against searches that are not its own."""

import copy
from collections import Counter

import numpy as np
import pytest

from conformance._dice import Dice
from conformance.explorer import lane_interleavings as interleavings
from tessera import choreo

HOME = (0, 0)


def test_random_programs_get_the_verdict_of_an_unreduced_search():
    cases = (interleavings.generate(Dice("test", index), "any") for index in range(80))
    covered = Counter(key for case in cases for key in interleavings.check(case))
    assert covered["verdict:proved"] > 10 and covered["verdict:faulty"] > 10


def batches(pages, made, taken):
    p = choreo.Program(tile=1)
    cb = p.buffer("cb", HOME, pages, "int8")
    with p.engine(HOME, "reader") as e, e.loop(2 * taken):
        e.reserve(cb, made), e.fill(cb.block(0, made)), e.push(cb, made)
    with p.engine(HOME, "writer") as e, e.loop(2 * made):
        e.wait(cb, taken), e.pop(cb, taken)
    return p


@pytest.mark.parametrize(("made", "taken", "least"), [(1, 1, 1), (1, 4, 4), (2, 3, 6)])
def test_the_least_depth_is_proved_and_one_page_fewer_is_not(made, taken, least):
    assert batches(12, made, taken).check().depths == {"cb": least}
    assert batches(least, made, taken).check().verdict == "proved"
    assert least == 1 or batches(least - 1, made, taken).check().verdict == "faulty"


def test_five_and_seven_fit_twelve_pages_and_a_larger_reserve_replaces_a_smaller():
    p = choreo.Program()
    cb, e = p.buffer("cb", HOME, 12, "int8"), p.engine(HOME, "reader")
    for pages in (5, 7):
        e.reserve(cb, 1), e.reserve(cb, pages), e.fill(cb.block(0, pages)), e.push(cb, pages)
        e.wait(cb, pages), e.pop(cb, pages)
    assert p.check().verdict == "proved"


def test_every_combination_of_trip_counts_is_checked():
    p = choreo.Program()
    n, cb = p.tensor("n", 2, "int32", "input"), p.buffer("cb", HOME, 7, "int8")
    trips = p.trip(n, 0, 99, per=32), p.trip(n, 0, 4, element=1), p.trip(n, 0, 99, bias=-97)
    with p.engine(HOME, "reader") as e:
        for trip in trips:
            with e.loop(trip):
                e.reserve(cb), e.fill(cb), e.push(cb)
        for trip in trips:
            with e.loop(trip):
                e.wait(cb), e.pop(cb)
    (finding,) = p.check().findings
    assert (finding.code, finding.trips) == ("deadlock", (99, 2, 99))


def test_stores_that_the_data_places_are_not_called_proved():
    p = choreo.Program(tile=1)
    y, cb = p.tensor("y", (2, 1), "int8", "output"), p.buffer("cb", HOME, 1, "int8")
    with p.engine(HOME, "writer") as e, e.loop(2):
        e.reserve(cb), e.fill(cb, 1), e.push(cb), e.wait(cb)
        e.write(cb, y, e.index(cb, bound=2)), e.write_barrier(), e.pop(cb)
    assert p.check().verdict == "bounded"
    with pytest.raises(choreo.Fault, match="store_conflict"):
        p.run()


def blocks(holder, path=()):
    yield path, holder["ops"]
    for number, op in enumerate(holder["ops"]):
        if op["op"] == "loop":
            yield from blocks(op, (*path, number))


def mutants(document):
    """Each deletion, doubling and swap with its neighbour of one operation."""
    for number, engine in enumerate(document["engines"]):
        for path, ops in blocks(engine):
            for at, op in enumerate(ops):
                changes = [[], [op, op]]
                changes += [[ops[at + 1], op]] if at + 1 < len(ops) else []
                for kind, change in enumerate(changes):
                    mutant = copy.deepcopy(document)
                    dict(blocks(mutant["engines"][number]))[path][at : at + 1 + kind // 2] = change
                    yield [op, *change], choreo.Program.from_dict(mutant)


@pytest.mark.parametrize(("k", "n", "search"), [(2, 1, "unreduced"), (2, 2, "reduced")])
def test_any_one_change_to_a_matmul_is_caught_or_shown_harmless(k, n, search):
    program = choreo.matmul(1, k, n, "int8", (n, 1), tile=1, block=(1, 1, 1))
    inputs = {"a": np.array([[3, -5]])[:, :k], "b": np.array([[7, 11], [13, 2]])[:k, :n]}
    assert ("'multicast'" in repr(program.to_dict())) == (n > 1)
    outcomes = Counter()
    for ops, mutant in mutants(program.to_dict()):
        report = mutant.check()
        if report.verdict == "faulty":
            with pytest.raises(choreo.Fault, match=report.findings[0].code):
                mutant.run(inputs, replay=report.findings[0])
            outcomes["caught"] += 1
            continue
        assert report.verdict == mutant.check(search=search).verdict == "proved", ops
        same = np.array_equal(
            mutant.run(inputs, scheduler="all").outputs["c"], inputs["a"] @ inputs["b"]
        )
        assert same or {"copy", "matmul", "pack", "loop"} & {op["op"] for op in ops}, ops
        outcomes["harmless" if same else "wrong sums"] += 1
    assert outcomes["caught"] > outcomes["harmless"] > 0, outcomes
