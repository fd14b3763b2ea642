"""A reader, a compute kernel and a writer on one core, whole and with each call left out."""

from pathlib import Path

import numpy as np
import pytest

from tessera import Refusal, choreo

KERNELS = Path(__file__).parent / "kernels"
HOME = [(0, 0)]
DATA = np.arange(16 * 1024, dtype=np.uint16).reshape(16, 1024)


def stream(skip=("", 0), computes=True, depth=2):
    def skipped(file):
        return skip[1] if skip[0].endswith(file) else 0

    launch = choreo.Launch("wormhole")
    x = launch.tensor("x", pages=16, page_bytes=2048, role="input")
    y = launch.tensor("y", pages=16, page_bytes=2048, role="output")
    for index in (0, 16):
        launch.buffer(index, cores=HOME, pages=depth, page_bytes=2048)
    launch.buffer(24, cores=HOME, pages=1, page_bytes=2048)
    launch.kernel(KERNELS / "reader.cpp", HOME, "reader", [], [x, 16, skipped("reader.cpp")])
    if computes:
        launch.kernel(KERNELS / "compute.cpp", HOME, "compute", [], [16, skipped("compute.cpp")])
    named = {"count": 16, "skip": skipped("writer.cpp"), "cb": 16 if computes else 0}
    writer = KERNELS / "writer.cpp"
    launch.kernel(writer, HOME, "writer", named_runtime_args=named, tensors={"y": y})
    return launch


def test_the_whole_stream_is_proved_and_so_is_its_choreography(at):
    report = stream().check()
    assert report.verdict == "proved" and not report.notes
    document = stream().program().to_dict()
    assert choreo.Program.from_dict(document).check().verdict == "proved"
    sources = {it["op"]: it["source"] for it in document["engines"][0]["ops"]}
    assert sources["read"] == f"reader.cpp:{at['read'][1]}"


@pytest.mark.parametrize(
    ("mark", "code", "lines"),
    [
        ("reserve", "buffer_overflow", ["push"]),
        ("read_barrier", "data_race", ["read", "copy"]),
        ("push", "deadlock", ["compute_wait"]),
        ("compute_wait", "pop_before_wait", ["compute_pop"]),
        ("acquire", "accumulator_protocol", ["copy"]),
        ("commit", "accumulator_protocol", ["release"]),
        ("compute_pop", "deadlock", ["reserve"]),
        ("compute_reserve", "data_race", ["pack", "write"]),
        ("regs_wait", "accumulator_protocol", ["pack"]),
        ("release", "accumulator_protocol", ["commit"]),
        ("compute_push", "tile_out_of_range", ["pack"]),
        ("own_wait", "pop_before_wait", []),
        ("wait", "pop_before_wait", ["pop"]),
        ("flush", "data_race", ["write", "pack"]),
        ("pop", "deadlock", ["compute_reserve"]),
        ("write_barrier", "in_flight_at_exit", ["write", "call"]),
    ],
)
def test_a_call_that_is_left_out_is_found_at_its_lines(at, places, mark, code, lines):
    finding = stream(at[mark]).check().findings[0]
    assert finding.code == code
    assert places(finding) >= {at[it] for it in lines}
    assert str(finding).startswith(f"{finding.where.file}:{finding.where.line}: {code}: ")


@pytest.mark.parametrize(
    ("mark", "code"), [("late_maths", "accumulator_protocol"), ("pack", "accumulator_full")]
)
def test_registers_are_used_only_while_held_and_as_far_as_they_go(at, mark, code):
    (finding,) = stream(at[mark]).check().findings
    assert (finding.code, finding.where.line) == (code, at[mark][1])


def test_a_reserve_is_not_needed_where_the_ring_never_fills(at):
    assert stream(at["reserve"], depth=16).check().verdict == "proved"


def test_a_line_is_one_finding_and_takes_one_waiver(at):
    launch = stream(at["write_barrier"])
    assert len(launch.check().findings) == 1
    report = launch.check(waive=f"in_flight_at_exit@writer.cpp:{at['write'][1]}")
    assert (report.verdict, len(report.waived)) == ("proved", 1)


def test_a_run_moves_the_bytes_and_so_does_the_choreography():
    launch, want = stream(computes=False), DATA.view(np.uint8)
    for run in (launch.run({"x": DATA}), launch.program().run({"x": want})):
        assert (run.outputs["y"] == want).all() and not run.notes


def test_a_run_says_that_arithmetic_is_opaque():
    for run in (stream().run({"x": DATA}), stream().program().run({"x": DATA.view(np.uint8)})):
        (note,) = run.notes
        assert "opaque" in note.message and not run.outputs["y"].any()


def test_a_run_raises_the_fault_and_needs_its_inputs(at):
    with pytest.raises(choreo.Fault, match="data_race"):
        stream(at["read_barrier"]).run(dry=True)
    with pytest.raises(choreo.Fault, match="missing_input"):
        stream().run()
    with pytest.raises(Refusal, match="takes 32,768 bytes, and its data has 2,048"):
        stream().run({"x": DATA[0]})


def test_a_tensor_is_counted_in_its_own_pages():
    launch = stream()
    launch.tensor("z", pages=4, page_bytes=2048, role="output")
    (finding,) = launch.check().findings
    assert finding.message == 'page 0 of "z" is the first that is never stored'
