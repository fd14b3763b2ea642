"""The hardware's rules, and what they leave alone in programs of the first format."""

from pathlib import Path

import pytest

from conformance import _goldens
from conformance.explorer import rules
from tessera import Refusal, choreo

HOME, NEXT = (0, 0), (1, 0)


@pytest.mark.parametrize("twins", rules.TWINS, ids=lambda it: it.build.__name__)
def test_a_broken_rule_is_found_and_its_twin_is_proved(twins):
    sound, faulty = (choreo.Program.from_dict(twins.build(it)).check() for it in (True, False))
    assert sound.verdict == "proved", sound
    assert {it.code for it in faulty.findings} == {twins.code}


def test_each_rule_of_the_manual_has_its_twins():
    page = Path(__file__).parents[2] / "docs" / "choreography.md"
    assert _goldens.rules_of([page]) == {it.rule for it in rules.TWINS}


def test_a_plain_run_of_the_first_format_still_wraps_a_window():
    p = choreo.Program(tile=1)
    x, y = p.tensor("x", (3, 1), "int8", "input", fill="iota"), p.tensor("y", 1, "int8", "output")
    cb = p.buffer("cb", HOME, 2, "int8")
    with p.engine(HOME, "reader") as e, e.loop(3) as i:
        e.reserve(cb), e.read(x, i, cb), e.read_barrier(), e.push(cb)
    with p.engine(HOME, "writer") as e:
        e.wait(cb), e.pop(cb), e.wait(cb, 2), e.write(cb[1], y, 0), e.write_barrier()
        e.pop(cb), e.pop(cb)
    assert p.run().outputs["y"].tolist() == [2]
    assert [it.code for it in p.check().findings] == ["ring_straddled"]


def test_a_buffer_has_one_address_on_all_its_sites():
    def verdict(shared_first):
        p = choreo.Program()
        buffers = [("left", HOME), ("both", [HOME, NEXT]), ("right", NEXT)]
        for name, sites in buffers[1::-1] + buffers[2:] if shared_first else buffers:
            p.buffer(name, sites, 500, "int8")
        p.engine(HOME, "reader")
        return p.check().verdict

    assert (verdict(True), verdict(False)) == ("proved", "faulty")


@pytest.mark.parametrize(("how", "least"), [("plain", 1), ("host", 4), ("absolute", 4)])
def test_a_depth_that_addresses_rest_on_is_not_lowered(how, least):
    p = choreo.Program(tile=1)
    x = p.tensor("x", (4, 1), "int8", "input")
    cb = p.buffer("cb", HOME, 4, "int8", tensor=x if how == "host" else None)
    with p.engine(HOME, "reader") as e, e.loop(4):
        e.reserve(cb), e.fill(cb.bytes(0, 1)), e.push(cb), e.wait(cb)
        e.peek(cb.absolute if how == "absolute" else cb), e.pop(cb)
    assert p.check().depths == {"cb": least}


ADDITIONS = {
    "absolute": lambda p, e, cb, s: e.fill(cb.absolute),
    "bytes": lambda p, e, cb, s: e.fill(cb.bytes(0, 4)),
    "host": lambda p, e, cb, s: p.buffer(
        "d", HOME, 1, "int8", tensor=p.tensor("x", 1, "int8", "param")
    ),
    "posted": lambda p, e, cb, s: e.flush(posted=True),
    "destinations": lambda p, e, cb, s: e.sem_multicast(s, (HOME, NEXT), destinations=0),
    "peek": lambda p, e, cb, s: e.peek(cb),
    "sem_send": lambda p, e, cb, s: e.sem_send(s, NEXT),
}


@pytest.mark.parametrize("name", ADDITIONS)
def test_the_second_format_is_written_only_once_it_is_used(name):
    p = choreo.Program("blackhole")
    cb, s, e = p.buffer("cb", HOME, 1, "int8"), p.semaphore("s"), p.engine(HOME, "reader")
    e.flush(posted=False), e.sem_multicast(s, (HOME, NEXT), destinations=None)
    assert p.to_dict()["format"] == "tessera-choreo/1" and b"tessera-choreo/1" in p.to_bytes()
    ADDITIONS[name](p, e, cb, s)
    assert p.to_dict()["format"] == "tessera-choreo/2" and b"tessera-choreo/2" in p.to_bytes()
    with pytest.raises(Refusal, match="came with tessera-choreo/2"):
        choreo.Program.from_dict(p.to_dict() | {"format": "tessera-choreo/1"}).validate()
