"""Each checker writes its findings for code review."""

import json
from pathlib import Path

from tessera import pipeline
from tessera._report import Finding, Report
from tessera._sarif import sarif

RACE = """from tessera import choreo
p = choreo.Program()
x = p.tensor("x", (32, 32), "int8", "input")
cb = p.buffer("in", (0, 0), 1, "int8")
with p.engine((0, 0), "reader") as e:
    e.reserve(cb); e.read(x, 0, into=cb); e.push(cb)
with p.engine((0, 0), "writer") as e:
    e.wait(cb); e.peek(cb); e.pop(cb)
"""
EXAMPLES = Path(__file__).parents[2] / "examples"


def results():
    log = json.loads(Path("out.sarif").read_text())
    assert log["version"] == "2.1.0"
    (run,) = log["runs"]
    rules = {it["id"] for it in run["tool"]["driver"]["rules"]}
    assert rules == {it["ruleId"] for it in run["results"]}
    return run["results"]


def place(location):
    physical = location["physicalLocation"]
    return physical["artifactLocation"]["uri"], physical.get("region", {}).get("startLine")


def test_a_race_has_both_its_lines(shell):
    Path("a%race.py").write_text(RACE)
    assert shell("choreo check a%race.py --sarif out.sarif").status == 1
    (race,) = results()
    assert (race["ruleId"], race["level"]) == ("data_race", "error")
    lines = {place(it) for it in race["locations"] + race["relatedLocations"]}
    assert lines == {("a%25race.py", 6), ("a%25race.py", 8)}
    assert race["codeFlows"][0]["threadFlows"][0]["locations"]


def test_what_is_waived_is_suppressed_and_a_bounded_check_warns(shell):
    Path("race.py").write_text(RACE)
    assert shell("choreo check race.py --waive data_race --sarif out.sarif").status == 1
    bounded, waived = results()
    assert (bounded["ruleId"], bounded["level"]) == ("bounded", "warning")
    assert waived["ruleId"] == "data_race" and waived["suppressions"]


def test_a_pipeline_names_its_cell(shell):
    pipeline.plan("1f1b", 2, 2).save("plan.csv")
    assert shell("pipeline check plan.csv --sarif out.sarif").status == 0
    assert not [it for it in results() if it["level"] != "note"]
    Path("plan.csv").write_text("0B0,0F0\n1F0,1B0\n")
    assert shell("pipeline check plan.csv --sarif out.sarif").status == 1
    assert place(results()[0]["locations"][0]) == ("plan.csv", 1)


def test_a_schedule_has_the_findings_of_its_report(shell):
    sound = json.loads((EXAMPLES / "schedules/double_buffer.json").read_text())
    Path("s.json").write_text(json.dumps(sound | {"barriers": []}))
    done = shell("schedule verify s.json --target sm_80 --json --sarif out.sarif")
    codes = [it["code"] for it in json.loads(done.out)["findings"]]
    assert codes and codes == [it["ruleId"] for it in results() if it["level"] == "error"]


def test_the_checked_file_is_never_replaced(shell):
    pipeline.plan("1f1b", 2, 2).save("plan.csv")
    before = Path("plan.csv").read_bytes()
    assert shell("pipeline check plan.csv --sarif plan.csv").status == 2
    assert Path("plan.csv").read_bytes() == before


def test_a_name_cannot_become_a_link_or_a_placeholder():
    log = json.loads(sarif(Report([Finding("code", "[x](http://y) {0}")]), "f"))
    assert log["runs"][0]["results"][0]["message"]["text"] == r"\[x\](http://y) {{0}}"
