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

from conformance.tosa_models import families, writer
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


def test_codes_and_fields_are_those_of_arms_schema():
    text = re.sub("//.*", "", (writer.PROGRAMS / "tosa.fbs").read_text())

    def body(name):
        return re.search(rf"(?:enum|table|union) {name}\b[^{{]*{{([^}}]*)}}", text)[1]

    def names(name):
        return re.findall(r"[A-Z]\w*", body(name))

    assert names("Op")[: len(_schema.OPERATORS)] == _schema.OPERATORS
    assert [*map(str.lower, names("DType"))][: len(_schema.TYPES)] == [*_schema.TYPES]
    assert names("ResizeMode")[_schema.BILINEAR] == "BILINEAR"
    assert names("RoundingMode")[1:4] == ["SINGLE_ROUND", "INEXACT_ROUND", "DOUBLE_ROUND"]
    tables = dict(zip(names("Op")[1:], names("Attribute"), strict=True))
    for kind, fields in _schema.ATTRIBUTES.items():
        theirs = re.findall(r"(\w+)\s*:\s*([\w\[\]]+)[^;]*;", body(tables[kind]))
        theirs = [(name, "int32" if form.endswith("Mode") else form) for name, form in theirs]
        assert theirs[: len(fields)] == [*fields.items()]


@pytest.mark.parametrize("name", ["ad01_int8", "kws_ref_model", "pretrainedResnet_quant"])
def test_a_corpus_model_gives_the_bytes_of_its_tflite_source(corpus, name):
    sealed = tessera.load(corpus / "tosa" / f"{name}.tosa").to_bytes()
    cases = np.load(corpus / "core" / f"{name}.npz")
    for kernels in kernel_sets():
        model, count = tessera.load(sealed, kernels=kernels), 2 if kernels == "reference" else None
        for x, want in zip(cases["in0"][:count], cases["out0"][:count], strict=True):
            np.testing.assert_array_equal(model.run(x)[0], want, strict=True)
