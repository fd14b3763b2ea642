import inspect
import json
import random
import shutil
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tessera import Refusal
from tessera.schedule import Layout, Role, Schedule, Target, _document, _fields
from tessera.schedule._actions import ACTIONS, ActionKind
from tests.schedule.sketch import sketch

EXAMPLES = Path(__file__).resolve().parents[2] / "examples" / "schedules"
TEXT = (EXAMPLES / "double_buffer.json").read_text()
WAIT = "s.json:19 roles[1].actions[0].actions[0]: "


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"n", "low"', '"n" "low"', "s.json:4:26: not JSON"),
        (
            '"dims"',
            '"dim"',
            "s.json:5 regions[0]: there is no field 'dim' here; did you mean \"dims\"",
        ),
        ("[64, 64]", "[64, 0]", "s.json:5 regions[0]: a dim must be a whole number of at least 1"),
        ("[64, 64]", "[64, 1.5]", "not 1.5"),
        ('"f16"', '"half"', "s.json:5 regions[0]: dtype must be one of"),
        ('"low": 0', '"low": 9', "trips[0]: high must be a whole number of at least 9"),
        ('"low": 0', '"low": 0, "low": 1', "s.json:4: 'low' is given twice"),
        ('"low": 0', f'"low": {"9" * 5000}', "s.json: "),
        ('"warps": [0], ', "", 's.json:8 roles[0]: the field "warps" is missing'),
        ("schedule/1", "schedule/one", "format must be one of tessera-schedule/1"),
        ('"wait", "barrier": "full"', '"await"', f'{WAIT}"do" must be one of load, '),
        ('"wait", "barrier": "full"', '"wait", "barrier": 3', f"{WAIT}a barrier's name must"),
        ('"k >= 2"', '"print(k)"', "condition 'print(k)' is not an expression"),
        ('"k >= 2"', '"2 ** 99"', "is not an expression"),
        ('"k >= 2"', f'"{"-" * 1000}k"', "s.json:10 "),
        (
            '"k >= 2"',
            '"2 // k"',
            "s.json:10 roles[0].actions[0].actions[0]: 2 // k has no value at",
        ),
        (TEXT, "[" * 100_000, "nests too deeply"),
        (TEXT, "[]", "expected an object"),
        (TEXT, "", "s.json:1:1: not JSON"),
    ],
    ids=lambda text: text[:16],
)
def test_a_malformed_file_is_refused_with_its_place(old, new, message, tmp_path):
    (tmp_path / "s.json").write_text(TEXT.replace(old, new))
    with pytest.raises(Refusal) as refused:
        Schedule.load(tmp_path / "s.json").verify("sm_90")
    assert refused.value.code == "schedule_malformed"
    assert message in refused.value.message


def places(value):
    for key in range(len(value)) if isinstance(value, list) else value:
        yield value, key
        if isinstance(value[key], list | dict):
            yield from places(value[key])


def rich_document():
    s = sketch("Wasync commit wait_async fence +b", "-b bulk sync", b={"arrivers": ["r0"]})
    y = s.region("y", (16, 16), "f16", layout=Layout(strides=(16, 1), swizzle=8), align=128)
    s.require("mbarrier")
    with s.role("q", [3], solo=True) as r, r.loop(s.trip("n", 0, 2)) as k, r.when(k > 0):
        r.expect("b", bytes=8)
        r.load(y, source="x", barrier="b", bytes=8)
        r.wait("b", parity=k)
        r.compute([y.at(k, Layout(padding=1)), y], [y], instruction="m16n8k16")
    return s.to_dict()


def test_any_value_in_any_place_gives_a_report_or_a_refusal():
    odd = [None, True, -1, 0, 2**63 - 1, 2**70, 1.5, "", "k", "\ud800", [], [[]], [0], {}, {"a": 1}]
    text, dice = json.dumps(rich_document()), random.Random(0)
    assert Schedule.from_dict(json.loads(text)).to_dict() == json.loads(text)
    outcomes = set()
    for _ in range(300):
        document = json.loads(text)
        holder, key = dice.choice(list(places(document)))
        holder[key] = dice.choice(odd)
        try:
            outcomes.add(Schedule.from_dict(document).verify("sm_90", budget=10**6).verdict)
        except Refusal as refusal:
            outcomes.add(refusal.code)
    assert {"faulty", "schedule_malformed"} <= outcomes


def test_a_loop_variable_in_a_python_condition_is_refused():
    with sketch().role("all", [0]) as r, r.loop(2) as k, pytest.raises(Refusal, match="when"):
        bool(k > 0)


def test_a_target_is_read_from_json(tmp_path):
    (tmp_path / "t.json").write_text('{"name": "mine", "shared_bytes": 4096, "lanes": 16}')
    assert Target.load(tmp_path / "t.json") == Target("mine", 4096, lanes=16)
    (tmp_path / "t.json").write_text('{"name": "mine", "shared_bytes": 4096, "lanes": 0}')
    with pytest.raises(Refusal, match=r"t\.json.*lanes"):
        Target.load(tmp_path / "t.json")


def test_the_command_exits_by_its_verdict(cli, tmp_path):
    shutil.copy(EXAMPLES / "persistent_matmul.py", tmp_path)
    done = cli("schedule", "lower", "persistent_matmul.py", "--target", "sm_90", "--json")
    assert (done.returncode, json.loads(done.stdout)["threads"]) == (0, 384)
    (tmp_path / "s.json").write_text(TEXT.replace("k >= 2", "k >= 3"))
    done = cli("schedule", "verify", "s.json", "--target", "sm_90", "--json")
    lines = {finding["where"]["line"] for finding in json.loads(done.stdout)["findings"]}
    assert (done.returncode, 20 in lines) == (1, True)
    (tmp_path / "broken.py").write_text("import tessera\nundefined\n")
    done = cli("schedule", "verify", "broken.py", "--target", "sm_90")
    assert (done.returncode, "broken.py:2: NameError" in done.stderr) == (2, True)


def test_the_picture_shows_names_as_text(tmp_path):
    matplotlib = pytest.importorskip("matplotlib")
    s = sketch("W +b", "-b R -b")
    s.role("<b>$\\x$&", [7]).commit()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        s.draw(tmp_path / "s.svg", "sm_90")
    text = "".join(ElementTree.parse(tmp_path / "s.svg").getroot().itertext())
    assert all(part in text for part in ("<b>$\\x$&", "unsatisfied_wait", "(stuck)", "8,192 of"))


def test_the_table_of_actions_is_the_builders():
    methods = {name: it for name, it in vars(Role).items() if inspect.isfunction(it)}
    assert {name for name in methods if not name.startswith("_")} == set(ACTIONS)
    for name, kind in ACTIONS.items():
        arguments = set(inspect.signature(methods[name]).parameters) - {"self"}
        assert arguments == {*kind.required, *kind.optional} - {"actions"}


def test_an_action_of_an_unknown_family_is_refused_and_not_proved(monkeypatch):
    monkeypatch.setitem(ACTIONS, "fence", ActionKind("unheard of"))
    with pytest.raises(Refusal, match="no rule says what fence does"):
        sketch("fence").verify("sm_90")


def test_a_document_takes_the_oldest_version_that_has_its_actions(monkeypatch):
    for module in (_document, _fields):
        monkeypatch.setattr(module, "VERSIONS", replace(module.VERSIONS, numbers=(1, 2)))
    monkeypatch.setitem(ACTIONS, "fence", replace(ACTIONS["fence"], since=2))
    old, new = sketch("sync").to_dict(), sketch("sync fence").to_dict()
    assert (old["format"], new["format"]) == ("tessera-schedule/1", "tessera-schedule/2")
    assert [Schedule.from_dict(it).to_dict() for it in (old, new)] == [old, new]
    with pytest.raises(Refusal, match="not 'fence'"):
        Schedule.from_dict(new | {"format": old["format"]})


def test_a_target_may_name_its_version(tmp_path):
    path, fields = tmp_path / "t.json", {"name": "own", "shared_bytes": 1024}
    path.write_text(json.dumps(fields | {"format": "tessera-schedule/1"}))
    assert Target.load(path) == Target(**fields)
    path.write_text(json.dumps(fields | {"format": "tessera-schedule/3", "grids": 2}))
    with pytest.raises(Refusal, match="newer_version"):
        Target.load(path)


def test_an_operand_nested_in_operands_is_refused(tmp_path):
    nested = '{"region": ' * 600 + '"a"' + "}" * 600
    action = f'{{"do": "load", "region": {nested}}}'
    role = f'{{"name": "r", "warps": [0], "actions": [{action}]}}'
    (tmp_path / "s.json").write_text(f'{{"name": "s", "roles": [{role}]}}')
    with pytest.raises(Refusal, match="region must be text"):
        Schedule.load(tmp_path / "s.json")
