import csv

import pytest

import tessera
from conformance.pipeline.answers import read, written
from tessera.pipeline import plan, read_csv

OURS = {
    "GPipe": "gpipe",
    "1F1B": "1f1b",
    "Interleaved1F1B": "interleaved-1f1b",
    "LoopedBFS": "looped-bfs",
    "InterleavedZeroBubble": "interleaved-zero-bubble",
    "ZBVZeroBubble": "zbv",
    "DualPipeV": "dualpipe-v",
}


@pytest.fixture
def metrics(corpus):
    lines = (corpus / "pipeline/metrics.tsv").read_text().splitlines()
    rows = list(csv.DictReader(lines, delimiter="\t"))
    assert rows
    return rows


@pytest.mark.parametrize("form", ["compute", "comms"])
def test_pytorchs_schedules_are_proved_and_have_their_measured_figures(corpus, metrics, form):
    folder = corpus / "pipeline" / form
    assert {path.name for path in folder.iterdir()} == {row["file"] for row in metrics}
    for row in metrics:
        theirs = read_csv(folder / row["file"])
        assert (theirs.check().verdict, list(theirs.check().notes)) == ("proved", []), row
        run = theirs.simulate()
        assert run.makespan == int(row["makespan"]), row
        assert run.peak_activations == int(row["peak_inflight"]), row


def test_no_planner_is_worse_than_pytorchs(metrics):
    for row in metrics:
        shape = (int(row[it]) for it in ("ranks", "microbatches", "stages_per_rank"))
        run = plan(OURS[row["schedule"]], *shape).simulate()
        assert run.makespan <= int(row["makespan"]), row
        assert run.peak_activations <= int(row["peak_inflight"]), row


@pytest.mark.parametrize(
    ("name", "code", "action", "cell"),
    [
        ("ascending_backward", "inversion", "0B0", (1, 3)),
        ("deadlock", "deadlock", "0B0", (1, 2)),
        ("duplicate", "duplicate_action", "0F0", (1, 2)),
        ("last_stage_forwards_reordered", "last_stage_order", "1F1", (2, 1)),
        ("mb_range", "microbatch_out_of_range", "0F7", (1, 2)),
        ("no_reduce_grad", "missing_reduce_grad", "0REDUCE_GRAD", (1, 17)),
        ("pytorch_1f1b_listing", "microbatch_out_of_range", "3F8", (4, 15)),
    ],
)
def test_a_faulty_file_gets_a_finding_that_names_its_fault(corpus, name, code, action, cell):
    first = read_csv(corpus / f"pipeline/faulty/{name}.csv").check().findings[0]
    assert (first.code, (first.where.line, first.where.column)) == (code, cell)
    assert action in first.message


def test_junk_after_a_cell_is_refused(corpus):
    with pytest.raises(tessera.Refusal, match=r"cell_malformed.*:1:1: '0F0x'.*junk"):
        read_csv(corpus / "pipeline/faulty/trailing_junk.csv")


def test_older_files_read_and_lack_only_their_reductions(corpus):
    paths = sorted((corpus / "pipeline/dialects").iterdir())
    assert paths
    for path in paths:
        old, lowered = read_csv(path), "SEND" in path.read_text()
        assert {it.code for it in old.check(buffered=True).findings} == (
            {"missing_reduce_grad"} if lowered else set()
        )
        # Their last rank sends to the first while that one is still sending.
        assert ("deadlock" in {it.code for it in old.check().findings}) == lowered
        assert read(written(old, True)).check().verdict == "proved"
