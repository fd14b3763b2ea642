"""Rules of the source tree that neither the compiler nor the linker holds."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
ENGINE = ROOT / "tessera/_engine"

# A part imports from lower layers only. Private modules of the package itself are the lowest.
PYTHON_LAYERS = [
    {"ops", "strided"},
    {"_layers"},
    {"importers", "codecs", "choreo", "schedule", "pipeline"},
    {"registry"},
    {"cli"},
]
ENGINE_LAYERS = [{"base"}, {"strided"}, {"explore", "ops"}, {"choreo"}]
# What gathers the layers into the public face.
FRONT = {"__init__", "__main__", "_load"}
FORWARDERS = {"tessera/ops/__init__.py", "tessera/ops/sets.py"}


def layer_of(part, layers):
    return next((level for level, parts in enumerate(layers) if part in parts), -1)


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def points_up(own, other, layers):
    return other != own and layer_of(other, layers) >= max(layer_of(own, layers), 0)


def test_python_imports_point_down():
    wrong = []
    for path in (ROOT / "tessera").rglob("*.py"):
        own = path.relative_to(ROOT / "tessera").parts[0].removesuffix(".py")
        for name in (
            [] if own in FRONT or str(path.relative_to(ROOT)) in FORWARDERS else imported_by(path)
        ):
            top, other, *_ = [*name.split("."), ""]
            upward = top == "tessera" and points_up(own, other, PYTHON_LAYERS)
            if upward or other == "_engine" or top in ("conformance", "benchmarks", "buildlib"):
                wrong.append(f"{path.relative_to(ROOT)}: {name}")
    assert wrong == []


def test_engine_imports_point_down():
    wrong = [
        f"{path.relative_to(ROOT)}: {other}"
        for path in ENGINE.rglob("*.p[xy][dx]")
        for other in re.findall(r"tessera\._engine\.(\w+)", path.read_text())
        if points_up(path.relative_to(ENGINE).parts[0], other, ENGINE_LAYERS)
    ]
    assert wrong == []


def is_oracle(path):
    return any(part.startswith("oracle") for part in path.relative_to(ROOT).parts)


def test_conformance_uses_the_public_api_and_its_oracles_use_none():
    assert sum(map(is_oracle, (ROOT / "conformance").glob("*/*"))) >= 8
    wrong = [
        f"{path.relative_to(ROOT)}: {name}"
        for path in (ROOT / "conformance").rglob("*.py")
        for name in imported_by(path)
        if name.split(".")[0] == "tessera" and (is_oracle(path) or "._" in name)
    ]
    assert wrong == []


def top_level_statements(text):
    """Each unindented statement on one line, without its body."""
    text = re.sub(r'""".*?"""|#[^\n]*', "", text, flags=re.DOTALL)
    while (
        joined := re.sub(r"\(([^()]*)\)", lambda m: f"<{' '.join(m[1].split())}>", text)
    ) != text:
        text = joined
    return [line.rstrip() for line in text.splitlines() if re.match(r"\S", line)]


def hazards(text, is_interface):
    """What needs a module's initialisation, which never runs in libtessera."""
    for statement in top_level_statements(text):
        if re.match(
            r"(from \S+ )?cimport |ctypedef |cdef (packed )?(struct|union|enum)\b", statement
        ):
            continue
        if statement.startswith("cdef extern from "):
            continue
        if not is_interface and re.fullmatch(r"cdef const \w+ \w+ = [-\w.]+", statement):
            continue
        if not re.fullmatch(r"cdef .*<.*> noexcept nogil:?", statement):
            yield statement  # a variable, which would read as zero, or Python
        elif is_interface and not statement.startswith(("cdef extern ", "cdef inline ")):
            yield statement  # a call to it would go through a null pointer


@pytest.mark.parametrize(
    ("text", "is_interface", "count"),
    [
        ("cdef int[2] table = [1, 2]\nLIMIT = 3\nimport os", False, 3),
        ("cdef int f(\n    int a\n) noexcept nogil", True, 1),
        ("cdef extern int f(\n    int (*a)(int)\n) noexcept nogil", True, 0),
    ],
)
def test_the_hazard_check_sees_hazards(text, is_interface, count):
    assert len(list(hazards(text, is_interface))) == count


def test_the_engine_needs_no_module_initialisation():
    found = [
        f"{path.relative_to(ROOT)}: {statement}"
        for path in ENGINE.rglob("*.p[xy][dx]")
        for statement in hazards(path.read_text(), path.suffix == ".pxd")
    ]
    assert found == []
