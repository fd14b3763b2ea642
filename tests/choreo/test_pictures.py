"""A picture has every finding, both sides of a race, and each semaphore's values."""

from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

from tessera import choreo
from tessera.choreo.picture import picture
from tessera.choreo.timeline import replays
from tessera.cli.choreo import app
from tests.choreo.test_faults import CASES, HOME, built, consume, produce, ring, tensor
from tests.test_waivers import handshake, leave_page


def texts(svg):
    return [it.text for it in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


def marked(program, **options):
    """The last timeline, and the step under each mark of the first finding."""
    *_, line = replays("p", program, program.check(), **options)
    steps = {(key, it.start): it.step for key, own in line.slices.items() for it in own}
    return line, [steps.get((it.engine, it.time)) for it in line.marks[1]]


def test_every_finding_at_an_operation_is_marked_with_all_its_sides():
    tried = set()
    for name in CASES:
        program = built(name, False)
        report = program.check()
        lines = replays(name, program, report)
        for number, finding in enumerate(report.findings, 1):
            if lines and finding.engine and finding.code != "target_limit":
                marks = [it for line in lines for it in line.marks.get(number, ())]
                sides = {finding.where, *(it.where for it in finding.related)}
                assert len(marks) >= len(sides), name
                tried.add(finding.code)
    assert {"data_race", "deadlock", "ring_shared", "ring_straddled", "multicast_count"} <= tried


def test_the_sides_of_a_race_are_its_two_accesses():
    line, steps = marked(built("the_flag_takes_another_channel_than_its_data", False))
    assert sorted(it.tag for it in line.marks[1]) == ["1a", "1b"]
    assert sorted(it.operation for it in steps) == ["copy", "multicast"]


def test_an_operation_that_races_with_its_last_turn_is_marked_at_both():
    p = choreo.Program(tile=4)
    cb, x = ring(p, 1), tensor(p, "input")
    with p.engine(HOME, "reader") as e, e.loop(3):
        e.reserve(cb), e.read(x, 0, cb), e.push(cb), consume(e, cb)
    assert sorted((it.operation, it.count) for it in marked(p)[1]) == [("read", 1), ("read", 6)]


def test_a_lost_wake_up_shows_its_semaphore_rise_and_fall():
    program = handshake(leave_page, hangs=True)
    report = program.check()
    (line,) = replays("p", program, report)
    assert [value for _, value in line.values[(1, 0), "valid"]] == [0, 1, 0]
    shown = texts(picture(line, "svg", report=report))
    assert {'"valid" at (1, 0)', "valid += 1", "valid := 0", "ready == 1"} <= set(shown)
    assert "p: deadlock; findings marked: 1, 2" in shown
    assert sum(it.startswith(("1 deadlock", "2 pages_unconsumed")) for it in shown) == 2


def test_a_hang_past_the_first_steps_is_drawn_with_the_last():
    p = choreo.Program(tile=4)
    cb = ring(p)
    produce(p.engine(HOME, "reader"), cb, 900), consume(p.engine(HOME, "writer"), cb, 901)
    line, _ = marked(p, steps=100)
    assert line.is_tail and list(line.stuck) == [(HOME, "writer")]
    assert line.slices[HOME, "writer"][-1].step.count == 2 * 900 - 1
    levels = [pages for _, pages in line.levels[HOME, "cb"]]
    assert (min(levels), levels[-1]) == (0, 0) and max(levels) <= 2


@pytest.mark.parametrize(
    ("program", "code", "status"),
    [(handshake(leave_page), "pages_unconsumed", 0), (choreo.Program(), "not_scheduled", 1)],
)
def test_the_command_waives_and_its_picture_says_so(program, code, status, tmp_path):
    file, image = tmp_path / "p.py", tmp_path / "p.svg"
    file.write_text(
        f"import tessera\nprogram = tessera.choreo.Program.from_dict({program.to_dict()})"
    )
    done = CliRunner().invoke(app, ["check", str(file), "--waive", code, "--picture", str(image)])
    assert done.exit_code == status and "with 1 waived" in done.stdout
    assert any(it.startswith(f"waived {code}") for it in texts(image.read_bytes()))
