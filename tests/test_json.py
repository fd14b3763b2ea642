import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tessera import Refusal, _json

AWKWARD = st.text('{}[]"\\\n:,é', max_size=6)
VALUES = st.recursive(
    AWKWARD | st.integers() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(AWKWARD, inner, max_size=3),
)


def objects(value):
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from objects(item)


@given(VALUES)
def test_objects_know_their_lines_whatever_strings_hold(value):
    text = json.dumps(value, indent=1, ensure_ascii=False)
    rows = enumerate(text.split("\n"), 1)
    opening = [number for number, row in rows if row.rstrip(",").endswith(("{", "{}"))]
    parsed = _json.parse(text, "f", "bad", lines=True)
    assert parsed == value
    assert [_json.line_of(it) for it in objects(parsed)] == opening


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ('{"a":\n 1,,}', {}, "f:2:4: not JSON"),
        ('[{}, "{', {"lines": True}, "f:1:6: not JSON"),
        ('{"a": 1, "a": 2}', {}, "f: an object has the field 'a' twice"),
        ('[\n{"a": {},\n"a": 2}]', {"lines": True}, "f:2: 'a' is given twice"),
        ("[-Infinity]", {"allow_nan": False}, "f: not JSON: -Infinity"),
        ("[" * 100_000, {}, "f: not JSON that can be read: it nests too deeply"),
        ("9" * 5000, {}, "f: not JSON that can be read: a number has too many digits"),
    ],
    ids=lambda it: str(it)[:16],
)
def test_a_refusal_has_the_callers_code_and_the_place(text, options, message):
    with pytest.raises(Refusal) as refused:
        _json.parse(text, "f", "bad", **options)
    assert refused.value.code == "bad"
    assert refused.value.message.startswith(message)


def test_what_a_caller_allows_is_read():
    nan, low, vast = _json.parse(f"[NaN, -Infinity, {10**30}]", "f", "bad")
    assert math.isnan(nan)
    assert (low, vast) == (-math.inf, 10**30)
