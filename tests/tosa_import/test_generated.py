"""Generated and outside graphs against Arm's reference model, and the schema against Arm's."""

import re

import numpy as np
import pytest

import tessera
from conformance import Dice
from tessera.importers import tosa
from tessera.importers.tosa import _schema
from tessera.ops import kernel_sets

pytest.importorskip("tosa_tools")

from conformance.tosa_models import families, lane_tosa_errors, writer
from conformance.tosa_models.lane_tosa import check


@pytest.mark.parametrize("kind", families.FAMILIES)
def test_an_operator_gives_the_reference_models_bytes(kind):
    for seed in range(24 if kind == "RESCALE" else 6):
        model, inputs = families.case(kind, Dice(kind, seed), minor=seed % 2)
        assert list(check({"kind": kind, "model": model, "inputs": inputs})) == [f"tosa:{kind}"]


def test_every_rule_on_tensors_has_a_family():
    elsewhere = ("CONST", "DIM", "VARIABLE_READ", "VARIABLE_WRITE")
    kinds = {kind for kind in tosa.operators() if not kind.endswith("_SHAPE")}
    assert kinds == {*families.FAMILIES, *elsewhere}


def test_a_graph_loads_only_if_the_reference_model_calls_it_valid():
    cases = (lane_tosa_errors.generate(Dice("errors", index), "any") for index in range(32))
    covered = {key for case in cases for key in lane_tosa_errors.check(case)}
    assert covered == lane_tosa_errors.required()


SCHEMA = re.sub("//.*", "", (writer.PROGRAMS / "tosa.fbs").read_text())


def body(name):
    return re.search(rf"(?:enum|table|union) {name}\b[^{{]*{{([^}}]*)}}", SCHEMA)[1]


def names(name):
    return re.findall(r"[A-Z]\w*", body(name))


def fields_of(kind):
    tables = dict(zip(names("Op")[1:], names("Attribute"), strict=True))
    found = re.findall(r"(\w+)\s*:\s*([\w\[\]]+)[^;]*;", body(tables[kind]))
    return [(name, "int32" if form.endswith("Mode") else form) for name, form in found]


def test_codes_and_fields_are_those_of_arms_schema():
    assert names("Op")[: len(_schema.OPERATORS)] == _schema.OPERATORS
    assert [*map(str.lower, names("DType"))][: len(_schema.TYPES)] == [*_schema.TYPES]
    assert names("ResizeMode")[_schema.BILINEAR] == "BILINEAR"
    assert names("RoundingMode")[1:4] == ["SINGLE_ROUND", "INEXACT_ROUND", "DOUBLE_ROUND"]
    for kind in tosa.operators():
        assert fields_of(kind) == [*_schema.ATTRIBUTES.get(kind, {}).items()], kind


class Noted(dict):
    """Attributes that note which of them are asked for."""

    def __init__(self, attributes, asked):
        super().__init__(attributes)
        self.asked = asked

    def __getitem__(self, name):
        self.asked.add(name)
        return super().__getitem__(name)


@pytest.mark.parametrize("kind", [kind for kind in families.FAMILIES if fields_of(kind)])
def test_each_field_is_read_or_is_listed_as_having_no_effect(kind, monkeypatch):
    asked, call = set(), tosa.TosaCall

    def noting(g, of, attributes, *rest):
        return call(g, of, Noted(attributes, asked) if of == kind else attributes, *rest)

    monkeypatch.setattr(tosa, "TosaCall", noting)
    for seed in range(2):
        tessera.load(families.case(kind, Dice(kind, seed))[0], threads=1)
    assert asked == {name for name, _ in fields_of(kind)} - _schema.NO_EFFECT.keys()


def test_a_field_of_a_later_schema_is_refused(monkeypatch):
    b = writer.TosaGraph()
    operands = [b.input("int8", [4]), b.constant("int8", [1])]
    model = b.to_bytes(b.add("ARITHMETIC_RIGHT_SHIFT", operands, "int8", [4], True))
    monkeypatch.setitem(_schema.ATTRIBUTES, "ARITHMETIC_RIGHT_SHIFT", {})
    with pytest.raises(tessera.Refusal, match=r"has an attribute that TOSA 1\.1 lacks"):
        tessera.load(model)


@pytest.mark.parametrize("name", ["ad01_int8", "kws_ref_model", "pretrainedResnet_quant"])
def test_a_corpus_model_gives_the_bytes_of_its_tflite_source(corpus, name):
    sealed = tessera.load(corpus / "tosa" / f"{name}.tosa").to_bytes()
    cases = np.load(corpus / "core" / f"{name}.npz")
    for kernels in kernel_sets():
        model, count = tessera.load(sealed, kernels=kernels), 2 if kernels == "reference" else None
        for x, want in zip(cases["in0"][:count], cases["out0"][:count], strict=True):
            np.testing.assert_array_equal(model.run(x)[0], want, strict=True)
