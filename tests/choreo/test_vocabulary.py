"""The table of choreographies: its codes are pinned, and a row that nothing serves is refused."""

import inspect
import json
import struct

import pytest

from buildlib.derive import choreo as derive
from tessera import Refusal, _container, choreo, ops
from tessera._native import lib
from tessera.choreo import _builder, _values, _vocabulary, expr, picture
from tessera.choreo._faults import FAULTS
from tessera.choreo._vocabulary import NODES, OPERATIONS, TARGETS, Field, Form, Operation

FIRST_VERSION = {
    "OPERATIONS": "loop end reserve push wait pop fill read write send multicast read_barrier "
    "write_barrier flush atomic_barrier sem_set sem_inc sem_wait sem_wait_min sem_multicast "
    "barrier acquire release pack copy add bias matmul requantize relu generic",
    "NODES": "constant position load add sub mul min max div shift_left shift_right equal less "
    "select abs relu bounded bit_and bit_or bit_xor bit_length divide exp ln reciprocal rsqrt silu",
    "ROLES": "input param state output activation",
    "KINDS": "reader writer compute",
    "FILLS": "none data constant iota random",
    "FOLDS": "none sum max min argmax argmin",
    "ROUNDINGS": "floor half_up half_away half_even double trunc",
}
NEXT = _vocabulary.NEWEST + 1


def small_program(target="wormhole"):
    p = choreo.Program(target, tile=2)
    p.tensor("x", (2, 2), "int8", "state")
    with p.engine((0, 0), "compute") as e:
        e.acquire("int64")
        e.generic(expr.div(abs(expr.ROW), 2, "trunc"), fold_rows="argmin")
        e.relu()
        e.release()
    return p


@pytest.mark.parametrize("table", FIRST_VERSION)
def test_the_first_version_keeps_its_codes(table):
    rows = getattr(_vocabulary, table).values()
    pinned = dict(enumerate(FIRST_VERSION[table].split()))
    assert {row.code: row.name for row in rows if row.since == 1} == pinned


def test_the_table_agrees_with_the_lists_that_it_cannot_import():
    for row in _vocabulary.ROUNDINGS.values():
        assert ops.ROUNDINGS[row.code] == row.name
    loops = [name for name in _vocabulary.VARIABLES if name.startswith("i")]
    assert len(loops) == lib.TSR_CHOREO_MAX_NESTING
    assert max(it.engines for it in TARGETS.values()) == lib.TSR_CHOREO_MAX_ENGINES
    assert {*picture._COLOURS, "control"} == set(_vocabulary.FAMILIES)


def test_every_status_of_a_choreography_is_a_fault_or_the_note():
    numbers = range(lib.TSR_PROGRAM_MALFORMED + 1, lib.TSR_RELAUNCH_DIFFERS)
    listed = {getattr(lib, f"TSR_{name.upper()}") for name in FAULTS}
    named = {it for it in numbers if lib.tsr_status_name(it) != lib.tsr_status_name(-1)}
    assert listed == named | {lib.TSR_UNSUPPORTED}


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_the_engine_holds_a_program_to_its_targets_row(target):
    def verdict(site=(0, 0), buffers=1, pages=1, semaphores=0, engines=1, tile=0):
        p = choreo.Program(target.name, tile=1)
        for number in range(buffers):
            p.buffer(f"b{number}", site, pages, "int8")
        for number in range(semaphores):
            p.semaphore(f"s{number}")
        for _ in range(engines):
            with p.engine(site, "compute") as e:
                e.acquire("bf16")
                e.generic(0, tile)
                e.release()
        try:
            p.run(dry=True)
        except choreo.Fault as fault:
            return fault.code
        return "fits"

    width, height = choreo.Program(target.name).grid
    assert verdict(site=(width - 1, height - 1), tile=target.accumulator_tiles - 1) == "fits"
    assert verdict(site=(width, 0)) == verdict(site=(0, height)) == "target_limit"
    assert verdict(tile=target.accumulator_tiles) == "accumulator_full"
    limits = {"buffers": target.buffers, "pages": target.memory}
    limits |= {"semaphores": target.semaphores, "engines": target.engines}
    for name, most in limits.items():
        assert (verdict(**{name: most}), verdict(**{name: most + 1})) == ("fits", "target_limit")


@pytest.mark.parametrize(
    "function",
    [
        *("perform_push", "translate_push", "translate_relu", "explain_wait", "could_end_wait"),
        *("whole_add", "real_add", "whole_bit_or", "real_exp"),
    ],
)
def test_the_build_stops_at_a_row_that_lacks_a_function(monkeypatch, function):
    declared = derive._declared
    monkeypatch.setattr(
        derive, "_declared", lambda file: [it for it in declared(file) if it != function]
    )
    with pytest.raises(SystemExit, match=f"needs exactly one {function} "):
        derive.files()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({}, "needs exactly one perform_new"),
        ({"code": 3}, "the next free code"),
        ({"family": "other"}, "none of the families"),
        ({"fields": (Field("spare", derive.VOCABULARY.SOURCE),)}, "must be source or other"),
        ({"fields": (Field("acc", derive.VOCABULARY.NUMBER),)}, "has another form"),
        ({"fields": (Field("turns", derive.VOCABULARY.WHOLE),)}, "`limits` or `choices`"),
    ],
)
def test_the_build_stops_at_a_row_that_the_engine_would_misread(monkeypatch, change, message):
    row = Operation(len(OPERATIONS), "new", "compute")._replace(**change)
    monkeypatch.setitem(derive.VOCABULARY.OPERATIONS, "new", row)
    with pytest.raises(SystemExit, match=message):
        derive.files()


def test_a_code_without_a_case_reaches_a_refusal():
    """Control operations and leaves have no piece, so only the last branch stands in their way."""
    files = derive.files()
    for name, refusal, count in (
        ("perform", "choreo_unhandled", 1),
        ("translate", "choreo_unhandled", 1),
        ("explain", "choreo_unhandled", 2),
        ("lanes", "unhandled_node", 2),
        ("read", "malformed", 3),
    ):
        functions = files[f"choreo_{name}.pxd"].split("cdef inline ")[1:]
        last_branches = [it.rpartition("    else:\n")[2] for it in functions]
        assert [f"{refusal}(" in it for it in last_branches] == [True] * count


def test_a_field_that_python_cannot_write_is_refused(monkeypatch):
    row = OPERATIONS["relu"]._replace(fields=(Field("acc", Form("unheard_of", "int")),))
    monkeypatch.setitem(OPERATIONS, "relu", row)
    with pytest.raises(Refusal, match=r'^unsupported.*"relu", whose "acc" cannot be written'):
        small_program().check()


def sealed(operation, opset="tessera-choreo/1"):
    """One engine with one operation, which has no fields."""
    declarations = (0, 0, 0, 0, 0, 1)
    engine = (2, 0, 1, operation, 1, *(0,) * 6)
    words = (32, *declarations, 1, 1, *engine)
    sections = {"program": struct.pack(f"<{len(words)}q", *words), "constants": b""}
    sections["names"] = b"main\0here\0compute\0here\0"
    return _container.seal(
        "choreography", sections, opset=opset, profile="wormhole", lowering="none"
    )


def test_a_sealed_code_that_has_no_row_is_refused():
    (finding,) = choreo.load(sealed(OPERATIONS["release"].code)).check().findings
    assert finding.code == "accumulator_protocol"
    for code in (-1, len(OPERATIONS)):
        with pytest.raises(Refusal, match=f"^program_malformed.*the operation is {code};"):
            choreo.load(sealed(code))


def test_the_loaders_take_every_version_and_no_later_one():
    release, document = OPERATIONS["release"].code, small_program().to_dict()
    for name in _vocabulary.FORMATS.values():
        assert choreo.load(sealed(release, name)).target == "wormhole"
        assert choreo.Program.from_dict(document | {"format": name}).to_dict() == document
    with pytest.raises(Refusal, match=r"^newer_version"):
        choreo.load(sealed(release, f"tessera-choreo/{NEXT}"))
    with pytest.raises(Refusal, match=r"^newer_version"):
        choreo.Program.from_dict(document | {"format": f"tessera-choreo/{NEXT}"})


def test_a_writer_takes_the_oldest_version_that_serves(monkeypatch):
    document, data = small_program().to_dict(), small_program().to_bytes()
    monkeypatch.setitem(_vocabulary.FORMATS, NEXT, f"tessera-choreo/{NEXT}")
    monkeypatch.setitem(OPERATIONS, "pack", OPERATIONS["pack"]._replace(since=NEXT))
    declared_later = choreo.Program.from_dict(document | {"format": f"tessera-choreo/{NEXT}"})
    for program in (small_program(), declared_later):
        assert (program.to_dict()["format"], program.to_bytes()) == ("tessera-choreo/1", data)


@pytest.mark.parametrize(
    ("table", "name"),
    [
        ("OPERATIONS", "relu"),
        ("NODES", "abs"),
        ("FOLDS", "argmin"),
        ("ROUNDINGS", "trunc"),
        ("KINDS", "compute"),
        ("ROLES", "state"),
        ("TARGETS", "blackhole"),
    ],
)
def test_a_newer_row_needs_its_version(monkeypatch, table, name):
    older = json.dumps(small_program("blackhole").to_dict()).encode()
    newer, rows = f"tessera-choreo/{NEXT}", getattr(_vocabulary, table)
    monkeypatch.setitem(_vocabulary.FORMATS, NEXT, newer)
    monkeypatch.setitem(rows, name, rows[name]._replace(since=NEXT))
    with pytest.raises(Refusal, match=f'^program_malformed.*"{name}", which came with {newer}'):
        choreo.load(older)
    assert small_program("blackhole").to_dict()["format"] == newer
    with pytest.raises(Refusal, match=f"^newer_version.*{newer}"):  # to the engine as it is built
        small_program("blackhole").to_bytes()


def test_every_row_has_its_builder():
    steps = [row.name for row in OPERATIONS.values() if row.family != "control"]
    assert [name for name in steps if not inspect.isfunction(getattr(choreo.Engine, name))] == []
    named = [row.usage.split("(")[0] for row in NODES.values() if row.usage.startswith("expr.")]
    assert {name.removeprefix("expr.") for name in named} <= set(expr.__all__)


def test_a_row_alone_gives_the_builder():
    def document(copy, shift_right):
        p = choreo.Program()
        ring = p.buffer("ring", (0, 0), 1, "int8")
        with p.engine((0, 0), "compute") as e:
            copy(e, ring, 3, transpose=True)
            e.generic(shift_right(ring, 2, rounding="half_even"))
        return p.to_dict()

    method, function = _builder.method_for(OPERATIONS["copy"]), _values.function_for
    derived = document(method, function(NODES["shift_right"]))
    assert derived == document(choreo.Engine.copy, expr.shift_right)
    with pytest.raises(TypeError, match="takes 1 operands, not 2"):
        function(NODES["exp"])(1, 2)
