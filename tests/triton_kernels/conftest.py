import pytest


@pytest.fixture(autouse=True)
def _needs_the_extra():
    pytest.importorskip("triton")
    pytest.importorskip("xdsl")
