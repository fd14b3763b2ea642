import json

from tessera.pipeline import load, plan, read_csv


def test_a_planned_file_checks_under_the_digest_that_was_printed(cli, tmp_path):
    made = cli("pipeline", "plan", "zbv", "-p", 2, "-m", 3, "-o", "s.csv", "--comms", "--json")
    digest = json.loads(made.stdout)["digest"]
    assert "SEND_F" in (tmp_path / "s.csv").read_text()
    assert cli("pipeline", "plan", "s.csv", "-o", "s.tsr").returncode == 0
    assert load(tmp_path / "s.tsr").digest == digest
    assert cli("pipeline", "check", "s.tsr", "--digest", digest).stdout.startswith("proved")
    assert cli("pipeline", "check", "s.tsr", "--digest", "0" * 64).returncode == 2


def test_a_fault_exits_with_1_and_nothing_is_written(cli, tmp_path):
    (tmp_path / "s.csv").write_text("0F0,0B0,0F1,0B1\n1F0,1F1,1B0,1B1\n")
    checked = cli("pipeline", "check", "s.csv")
    assert (checked.returncode, checked.stdout[:19]) == (1, "s.csv:1:2: deadlock")
    assert cli("pipeline", "plan", "s.csv", "-o", "t.csv", "--comms").returncode == 1
    assert not (tmp_path / "t.csv").exists()


def test_planning_with_communication_mends_a_file_without_reductions(cli, tmp_path):
    (tmp_path / "s.csv").write_text("0F0,0SEND_F0,0RECV_B0,0B0\n1RECV_F0,1F0,1B0,1SEND_B0\n")
    assert cli("pipeline", "plan", "s.csv", "-o", "s.csv", "--comms").returncode == 0
    assert read_csv(tmp_path / "s.csv").check().verdict == "proved"


def test_simulate_takes_costs_and_writes_a_timeline(cli, tmp_path):
    costs = "--forward", "1,2", "--communication", "0.5", "--timeline", "t.json"
    shown = cli("pipeline", "simulate", "1f1b", "-p", 2, "-m", 2, *costs).stdout
    assert shown.startswith("1f1b: makespan 12,")
    assert json.loads((tmp_path / "t.json").read_text())["traceEvents"]


def test_compare_ranks_files_with_planners_and_marks_what_does_not_fit(cli, tmp_path):
    plan("gpipe", 3, 6).write_csv(tmp_path / "mine.csv")
    done = cli("pipeline", "compare", "mine.csv", "--memory-limit", 3, "--json")
    rows = [(it["name"], it["makespan"], it["fits"]) for it in json.loads(done.stdout)["schedules"]]
    assert rows[0] == ("best", 20, True)
    assert {("mine.csv", 24, False), ("1f1b", 24, True)} <= set(rows)


def test_a_cost_that_is_no_number_is_refused(cli):
    done = cli("pipeline", "simulate", "1f1b", "-p", 2, "-m", 2, "--forward", "fast")
    assert (done.returncode, "--forward fast" in done.stderr) == (2, True)
