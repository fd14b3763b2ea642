"""The onnx package's own node tests, and the page that lists them."""

from pathlib import Path

import pytest

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")

from conformance.onnx_models import node_tests  # noqa: E402


def test_every_node_test_is_right_or_refused_as_the_docs_list():
    table = node_tests.table()  # a wrong result raises
    page = (Path(__file__).parents[2] / "docs" / "onnx.md").read_text(encoding="utf-8")
    assert "| QLinearConv | 1 |" in table
    if f"onnx {onnx.__version__}" in page:  # another version has other tests
        assert table in page
