"""Tessera against the harness: vectors, refusals, and a few cases of each lane."""

import itertools
from fractions import Fraction
from math import floor, trunc

import pytest

from conformance import _falsify, _fixtures, _goldens, _store, _subjects
from conformance._workers import Batch, run_batch
from conformance.ops import answers
from conformance.ops.draft import Draft, node_of
from conformance.ops.oracle import shapes
from conformance.ops.oracle.terms import exact, rounded


def assert_passes(suite):
    assert not suite.failures, "\n".join(map(str, suite.failures))
    if suite.skipped:
        pytest.skip(f"{suite.missing[0]}: {suite.skipped}")
    assert suite.cases


@pytest.mark.parametrize("name", _subjects.names("vectors"))
def test_vectors_regenerate_and_hold(name):
    assert_passes(_goldens.check(name))


@pytest.mark.parametrize("name", _subjects.names("refusals"))
def test_every_place_that_refuses_gives_its_code(name):
    assert_passes(_fixtures.check(name))


@pytest.mark.parametrize("name", _subjects.names("lanes"))
def test_a_case_depends_on_seed_and_index_and_survives_saving(name):
    if skip := _subjects.obstacle("lanes", name):
        pytest.skip(f"{skip.name}: {skip}")
    lane = _subjects.module("lanes", name)
    profile = getattr(lane, "PROFILES", ["any"])[0]
    forward = [_store.dumps(Batch(name, profile, 5, range(0)).case(i)) for i in (0, 1, 2)]
    assert forward[1] == _store.dumps(Batch(name, profile, 5, range(0)).case(1))
    assert len(set(forward)) > 1
    for text in forward:
        _subjects.checked(lane, _store.loads(text))


@pytest.mark.parametrize(
    ("lane", "profile"), [("ops", "acc32"), ("ops", "acc64"), ("strided", "any")]
)
def test_random_cases_agree_with_the_oracle(lane, profile):
    tally = run_batch(Batch(lane, profile, 7, range(40)))
    assert not tally.failed
    assert {"kernel:reference", "route:tiled"} & set(tally.covered)


def test_a_max_pool_is_refused_exactly_when_a_window_steps_over_the_image():
    outcomes = set()
    for side, stride, dilation, top in itertools.product((1, 2, 3), (1, 2, 3, 5), (4, 6), range(7)):
        g = Draft()
        x, geometry = (
            g.input([1, side, 1, 1], "int8"),
            [stride, 1, dilation, 1, top, dilation, 0, 0],
        )
        shape = [1, *shapes.window([side, 1], [2, 1], geometry), 1]
        g.nodes.append(node_of("pool", [x], [1, 0, 2, 1, *geometry], None, shape))
        outcomes.add("refusal:graph_malformed" in set(answers.check(g.case([1]))))
    assert outcomes == {False, True}


def test_the_oracle_rounds_as_fractions_do():
    def away(q):
        return floor(abs(q) + Fraction(1, 2)) * (1 if q > 0 else -1)

    rules = {"floor": floor, "half_even": round, "trunc": trunc, "half_away": away}
    rules["half_up"] = lambda q: floor(q + Fraction(1, 2))
    numerators = list(range(-13, 14))
    for name, rule in rules.items():
        for d in (-4, -3, -1, 1, 2, 6):
            got = rounded(exact(numerators), exact([d]), name)
            assert list(got) == [rule(Fraction(n, d)) for n in numerators]
    just_under_half = exact([2**31 - 2**30, -(2**31)])
    assert list(rounded(just_under_half, exact([2**32]), "double")) == [1, -1]
    assert list(rounded(just_under_half, exact([2**32]), "half_up")) == [0, 0]


def test_every_listed_fault_can_be_planted():
    for fault in _falsify.listed():
        text = (_subjects.ROOT / fault.file).read_text()
        assert fault.planted(text) != text


def test_every_engine_has_planted_faults_and_no_two_faults_share_a_name():
    faults = _falsify.listed()
    engines = {path.parent for path in _subjects.ROOT.glob("tessera/_engine/*/*.pyx")}
    planted = {folder for fault in faults for folder in (_subjects.ROOT / fault.file).parents}
    assert {"base", "strided", "ops", "explore", "choreo"} <= {path.name for path in engines}
    assert not engines - planted
    assert len({fault.name for fault in faults}) == len(faults)
