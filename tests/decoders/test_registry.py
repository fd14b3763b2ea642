import json
import sys

import pytest

from tessera import importers, registry
from tessera.codecs import Decoder, _synth


def capabilities():
    return {entry["name"]: entry for entry in registry.describe()["capabilities"]}


def test_the_registry_fits_its_schema_and_a_damaged_one_does_not(cli):
    jsonschema = pytest.importorskip("jsonschema")
    schema = json.loads(cli("registry", "--schema").stdout)
    described = json.loads(cli("registry").stdout)
    jsonschema.validate(described, schema)
    del described["capabilities"][0]["subset"]
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(described, schema)


def test_the_decoders_entry_follows_the_table_that_the_reader_uses(monkeypatch):
    assert capabilities()["decoder"]["lowering"] == Decoder("ycbcr").model(1).lowering
    monkeypatch.delitem(_synth.LAYER_TYPES, "conv")
    assert list(capabilities()["decoder"]["subset"]) == ["conv_transpose"]
    with pytest.raises(ValueError, match="not conv_transpose"):
        Decoder("ycbcr")


def test_an_importers_entry_is_its_own_table():
    pytest.importorskip("tflite")
    importer, entry = importers.FORMATS[0].importer(), capabilities()["tflite"]
    assert (entry["lowering"], entry["subset"]) == (importer.LOWERING, importer.operators())
    assert "CONV_2D" in entry["subset"]


def test_an_importer_without_its_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "tflite", None)
    assert 'pip install "tessera-runtime[tflite]"' in capabilities()["tflite"]["unavailable"]
