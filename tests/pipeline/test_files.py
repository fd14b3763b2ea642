import csv
import io

import pytest

import tessera
from conformance.pipeline.answers import read, sealed, written
from tessera.pipeline import load, plan, read_csv

PAIRED = plan("dualpipe-v", 2, 5)


def saved(delimiter=",", encoding="utf-8", before="", after="", **style):
    rows = [line.split(",") for line in written(PAIRED).splitlines()]
    file = io.StringIO()
    padded = (row + [""] * (max(map(len, rows)) + 1 - len(row)) for row in rows)
    csv.writer(file, delimiter=delimiter, **style).writerows(padded)
    return (before + file.getvalue() + after).encode(encoding)


@pytest.mark.parametrize(
    "data",
    [
        saved(encoding="utf-8-sig"),
        saved(";"),
        saved(";").replace(b'"', b""),
        saved(";", before="sep=;\r\n", quoting=csv.QUOTE_ALL),
        saved("\t", "utf-16"),
        saved(after=",,,,\r\n\r\n"),
    ],
    ids=["mark", "semicolons", "unquoted", "stated", "unicode_text", "empty_rows"],
)
def test_a_spreadsheets_file_is_the_same_plan_with_a_note(tmp_path, data):
    (tmp_path / "s.csv").write_bytes(data)
    again = read_csv(tmp_path / "s.csv")
    assert again.digest == PAIRED.digest
    assert [it.code for it in again.check().notes] == ["spreadsheet_form"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("0F0,0F1,0B0,0BW1,0W0", "0F0,0F1,0I0,0B1,0W0"),
        ("0F0,0B0,0W0", "0F0,0I0,0W0"),
        ("0F0,(0F1;0BW0)OVERLAP_F_B,0BW1", "0F0,(0F1;0B0)OVERLAP_F_B,0B1"),
    ],
)
def test_the_older_dialect_is_written_in_the_newer(old, new):
    assert written(read(old)) == new + "\n"
    assert [it.code for it in read(old).check().notes] == ["older_dialect"]
    assert read(old).check().verdict == "proved"


def test_communication_can_be_added_and_taken_away():
    lowered = read(written(PAIRED, True))
    assert lowered.digest != PAIRED.digest
    assert written(lowered) == written(PAIRED, True)
    assert written(lowered, False) == written(PAIRED)


def test_two_ranks_meet_their_messages_in_one_order_so_that_sends_may_block():
    first, second = read(written(plan("interleaved-zero-bubble", 2, 5, 3), True)).actions

    def messages(row):
        shift = {"SEND_F": 1, "SEND_B": -1, "RECV_F": 0, "RECV_B": 0}
        return [
            (it.stage + shift[it.kind], it.kind[-1], it.microbatch)
            for it in row
            if it.kind in shift
        ]

    assert messages(first) == messages(second) != []


def test_a_deadlock_names_its_cycle_by_cell_and_a_repair():
    (finding,) = read("0F0,,0B0,0F1,0B1\n\n1F0,1F1,1B0,1B1\n").check().findings
    assert "0B0 -> 1B0 -> 1F1 -> 0F1 -> 0B0" in finding.message
    cells = [(it.where.line, it.where.column) for it in finding.related]
    assert cells == [(1, 3), (3, 3), (3, 2), (1, 4)]
    assert finding.repair == "move 1B0 before 1F1"


def test_a_stated_count_finds_a_microbatch_that_every_stage_lacks():
    findings = read("0F0,0B0\n1F0,1B0\n", microbatches=2).check().findings
    assert sorted(it.message.split()[0] for it in findings) == ["0B1", "0F1", "1B1", "1F1"]


def test_a_flood_of_findings_is_cut_short_and_says_so():
    report = read("0F0,0B0\n", microbatches=1000).check()
    assert (len(report.findings), [it.code for it in report.notes]) == (20, ["more_findings"])


@pytest.mark.parametrize("made", [PAIRED, plan("decoupled", 2, 3), read(written(PAIRED, True))])
def test_a_sealed_plan_opens_as_itself(tmp_path, made):
    made.save(tmp_path / "p.tsr")
    again = load(tmp_path / "p.tsr", digest=made.digest)
    assert (again.actions, again.dependencies()) == (made.actions, made.dependencies())
    assert sealed(again) == sealed(made)


def test_the_digest_tells_a_decoupled_plan_from_the_same_actions_coupled():
    apart, together = plan("decoupled", 2, 1), plan("1f1b", 2, 1)
    assert apart.actions == together.actions
    assert apart.digest != together.digest


def test_a_change_to_any_byte_of_a_sealed_plan_is_refused():
    data = sealed(plan("1f1b", 2, 1))
    for place in range(len(data)):
        with pytest.raises(tessera.Refusal):
            load(data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :])


def test_a_refused_export_leaves_the_old_file(tmp_path):
    (tmp_path / "s.csv").write_text("mine")
    with pytest.raises(tessera.Refusal, match="no_pytorch_form"):
        plan("decoupled", 2, 2).write_csv(tmp_path / "s.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
