"""Finds the places in the sources that refuse, each with a pattern that its message matches."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from conformance._subjects import ROOT

_LITERAL = r"""(?:"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')"""
_FAIL = re.compile(rf"\bfail\(\s*[\w.&]+,[^,\"']+,\s*((?:{_LITERAL}\s*)+)")
# These pass their own words to a shared `fail`, so each call is a place of its own.
_EXPECT = re.compile(
    rf"\b(?:expect_between|expect_rank|within_limit|admit)\((?:[^\"':=]|==|<=)*?({_LITERAL})"
)
_REFUSERS = ("Refusal", "_shapes.mismatch", "malformed")  # each takes its words last
_CONVERSION = re.compile(r"%[-0-9.*]*[jz]?[a-z]")


@dataclass(frozen=True)
class Site:
    place: str
    text: str
    pattern: re.Pattern[str]


def _native(source: str) -> Iterator[tuple[int, list[str]]]:
    for match in (*_FAIL.finditer(source), *_EXPECT.finditer(source)):
        text = ast.literal_eval(f"({match[1]})")
        yield source.count("\n", 0, match.start()) + 1, _CONVERSION.split(text)


def _pieces(message: ast.expr) -> list[str]:
    parts = message.values if isinstance(message, ast.JoinedStr) else [message]
    return [str(part.value) for part in parts if isinstance(part, ast.Constant)]


def _python(source: str) -> Iterator[tuple[int, list[str]]]:
    """Each `Refusal(code, message)`. A named message is the latest one assigned above."""
    nodes = [n for n in ast.walk(ast.parse(source)) if isinstance(n, ast.Call | ast.Assign)]
    assigned: dict[str, ast.expr] = {}
    for node in sorted(nodes, key=lambda node: node.lineno):
        if isinstance(node, ast.Assign):
            assigned[ast.unparse(node.targets[0])] = node.value
        elif ast.unparse(node.func).endswith(_REFUSERS) and node.args:
            yield node.lineno, _pieces(assigned.get(ast.unparse(node.args[-1]), node.args[-1]))


def find(globs: Iterable[str]) -> Iterator[Site]:
    """The refusals of these Python, Cython and C files that have words of their own."""
    for path in sorted({path for glob in globs for path in ROOT.glob(glob)}):
        scan = _python if path.suffix == ".py" else _native
        for line, pieces in scan(path.read_text("utf-8")):
            if any(pieces):
                pattern = re.compile(".*".join(map(re.escape, pieces)), re.DOTALL)
                yield Site(f"{path.relative_to(ROOT)}:{line}", "...".join(pieces), pattern)
