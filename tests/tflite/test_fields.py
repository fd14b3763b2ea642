"""Every field of the schema is read, has no effect, or is refused."""

import math
from functools import cache
from unittest import mock

import flatbuffers
import numpy as np
import pytest
import tflite

import tessera
from conformance.tflite_models import FAMILIES
from conformance.tflite_models.draw import Draw
from conformance.tflite_models.writer import Operator, Subgraph, Tensor, chain, constant, write
from tessera.importers.tflite._fields import OPTIONS, STRUCTURE, Inert, Read, Refused

# LiteRT's copy of the schema is newer than the one that the importer reads with.
newest = pytest.importorskip("ai_edge_litert.schema_py_generated")

ROWS = {name: fields for name, (_, fields) in OPTIONS.items()} | STRUCTURE
UNIONS = [
    name
    for union in (newest.BuiltinOptions, newest.BuiltinOptions2)
    for name in vars(union)
    if name.endswith("Options") and hasattr(newest, name)
]
PACKAGES = tflite, newest
EIGHTH = 0x3E000000  # as a float32


def schema_of(table):
    """The names of its fields by position. One that the schema has dropped is None."""
    builder = mock.Mock()
    getattr(newest, f"{table}Start")(builder)
    names = [None] * builder.StartObject.call_args.args[0]
    for function in filter(lambda name: name.startswith(f"{table}Add"), vars(newest)):
        getattr(newest, function)(builder, 0)
        names[builder.method_calls[-1].args[0]] = function.removeprefix(f"{table}Add")
    return names


def byte(**rest):
    return Tensor((1,), "int8", 0.5, **rest)


def unary(kind):
    return chain(Operator(kind, [byte()], [byte()]))


def calls():
    """A model with each operator that calls a subgraph, and three variables."""
    x, flag, line = byte(), Tensor((), "bool"), [byte() for _ in range(3)]
    options = {"ThenSubgraphIndex": 1, "ElseSubgraphIndex": 2, "CondSubgraphIndex": 3}
    options |= {"BodySubgraphIndex": 4, "InitSubgraphIndex": 5, "DecompositionSubgraphIndex": 1}

    def call(kind, table, inputs, outputs):
        own = {name: options[name] for name in schema_of(f"{table}Options") if name in options}
        return Operator(kind, inputs, outputs, table, own)

    def handle(container, name):
        options = {"Container": container, "SharedName": name}
        return Operator("VAR_HANDLE", [], [Tensor((), "resource")], "VarHandle", options)

    handles = [handle(*names) for names in ("ax", "bx", "by")]
    reads = [Operator("READ_VARIABLE", one.outputs, [byte()]) for one in handles]
    operators = [
        call("CALL_ONCE", "CallOnce", [], []),
        call("IF", "If", [flag, x], line[:1]),
        call("STABLEHLO_COMPOSITE", "StableHLOComposite", line[:1], line[1:2]),
        call("WHILE", "While", [constant([-1], "int8", 0.5)], line[2:]),
        *handles,
        *reads,
    ]
    is_negative = Operator("LESS", [byte(), constant([0], "int8", 0.5)], [Tensor((1,), "bool")])
    model = Subgraph([flag, x], [*line, *(one.outputs[0] for one in reads)], operators)
    callees = unary("RELU"), unary("RELU6"), chain(is_negative), unary("ABS"), Subgraph([], [], [])
    return [model, *callees]


@cache
def examples(table):
    """Models that have this table."""
    if table in STRUCTURE:
        weights = Tensor((2, 4), "int8", 1.0, data=np.ones((2, 4), np.int8), block=2)
        operands = [Tensor((1, 4), "int8", 1.0), weights]
        return [[chain(Operator("FULLY_CONNECTED", operands, [Tensor((1, 2), "int8", 1.0)]))]]
    kind, found = OPTIONS[table][0].split()[0], []
    variants = {"BIAS_TYPE", "LSTM_VARIANTS"} if "CON" in kind or "LSTM" in kind else ()
    for family in FAMILIES:
        if family.kind in (kind, *variants) and family.dtype in ("int8", "int16", "int32"):
            for seed in range(8):
                built = family.build(Draw(family.kind, family.dtype, seed))
                if built.kind == kind:
                    built.table = table.removesuffix("Options")
                    found.append([chain(built)])
    return sorted(found, key=lambda model: math.prod(model[0].inputs[0].shape)) or [calls()]


def outcome(subgraphs, forced=None):
    return outcome_of(write(*subgraphs, metadata="a note", forced=forced))


@cache
def outcome_of(data):
    try:
        return tessera.load(data, kernels="reference").digest
    except tessera.Refusal as refusal:
        return str(refusal)


@pytest.mark.parametrize("table", ROWS)
def test_a_row_lists_the_fields_of_the_newest_schema_in_order(table):
    for field, name in zip(ROWS[table], schema_of(table), strict=True):
        assert field.name == name or (name is None and isinstance(field, Inert))


def test_a_table_without_a_row_is_refused_if_it_holds_anything():
    for table in set(UNIONS) - set(OPTIONS):
        if hasattr(tflite, table):
            relu = Operator("RELU", [byte()], [byte()], table.removesuffix("Options"))
            refusal = outcome([chain(relu)], {table: {0: 1}})
            assert f"a field of {table} that is newer than Tessera" in refusal


@pytest.mark.parametrize("position", [3, 11])
def test_options_of_an_unknown_type_are_refused_in_either_union(position):
    assert "options of type 200" in outcome([unary("RELU")], {"Operator": {position: 200}})


@pytest.mark.parametrize("table", OPTIONS)
def test_each_option_that_is_read_can_change_the_model(table):
    for position, field in enumerate(ROWS[table]):
        if isinstance(field, Read):
            values = (0,) if field.name in ("Container", "SharedName") else (1, 0, 2, EIGHTH)
            assert any(
                outcome(example, {table: {position: value}}) != outcome(example)
                for example in examples(table)
                for value in values
                if field.known is None or value in field.known
            ), field.name


@pytest.mark.parametrize("table", [name for name in ROWS if not name.startswith("Uint")])
def test_the_other_fields_do_nothing_or_are_refused_and_so_is_a_newer_one(table):
    example, fields = examples(table)[0], ROWS[table]
    digest = outcome(example)
    assert len(digest) == 64
    for position, field in enumerate(fields):
        if isinstance(field, Inert):
            assert outcome(example, {table: {position: 1}}) == digest, field.name
        elif isinstance(field, Refused):
            assert field.why in outcome(example, {table: {position: 1}})
            assert outcome(example, {table: {position: 0}}) == digest, field.name
        elif field.known is not None:
            refusal = outcome(example, {table: {position: 99}})
            assert f"the unknown value 99 in {table}.{field.name}" in refusal
    newer = outcome(example, {table: {len(fields): 1}})
    if table in ("Model", "SubGraph", "Metadata"):
        assert newer == digest
    else:
        assert newer.startswith("unsupported") and f"a field of {table} that is newer" in newer


def is_read_as_a_number(table, field):
    attribute = field.name[0].lower() + field.name[1:]
    default = getattr(getattr(newest, f"{table}T")(), attribute, None)
    return isinstance(field, Read) and isinstance(default, int | float)


def read(table, field):
    return getattr(table, field.name)()


@pytest.mark.parametrize("value", [None, 5])
def test_the_package_reads_each_number_as_the_schema_says_but_for_builtin_code(value):
    disagreeing = set()
    for table, fields in ROWS.items():
        for position, field in enumerate(fields):
            builder = flatbuffers.Builder()
            builder.StartObject(len(fields))
            builder.PrependInt64Slot(position, value, None)
            builder.Finish(builder.EndObject())
            ours, theirs = (getattr(it, table).GetRootAs(builder.Output()) for it in PACKAGES)
            if is_read_as_a_number(table, field) and read(ours, field) != read(theirs, field):
                disagreeing.add(field.name)
    assert disagreeing <= {"BuiltinCode"}


@pytest.mark.parametrize("numbering", ["both", "new", "old"])
def test_either_number_of_an_operator_code_names_the_builtin(numbering):
    x, y = Tensor((3,), "int8", 0.5), Tensor((3,), "int8", 0.5)
    model = tessera.load(write(chain(Operator("MUL", [x, x], [y], "Mul")), numbering=numbering))
    assert model.run(np.int8([2, 4, -6]))[0].tolist() == [2, 8, 18]


@pytest.mark.parametrize(("code", "name"), [(21, "float8_e4m3fn"), (99, "type 99")])
def test_a_newer_type_is_refused_by_name(code, name):
    assert f"it has a {name} tensor" in outcome([unary("RELU")], {"Tensor": {1: code}})


def test_absent_boundaries_are_none_and_not_one_at_0():
    x = Tensor((2,), "int32")
    model = tessera.load(write(chain(Operator("BUCKETIZE", [x], [Tensor((2,), "int32")]))))
    assert model.run(np.int32([-3, 3]))[0].tolist() == [0, 0]


def test_weights_in_another_file_are_unsupported_and_not_missing():
    add = Operator("ADD", [x := byte(), byte()], [y := byte()], "Add")
    refusal = outcome([Subgraph([x], [y], [add])], {"Tensor": {10: 1}})
    assert "its data in another file" in refusal and "damaged" not in refusal
