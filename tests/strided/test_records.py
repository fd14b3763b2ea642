"""Views of some fields of a record array."""

import numpy as np
import pytest

from tessera import Refusal, strided

INNER = np.dtype([("p", "u1"), ("q", "u4")], align=True)
RECORD = np.dtype([("a", "u4"), ("b", "u8"), ("c", INNER, 2), ("d", "u2"), ("e", "u1")])
CALLS = {
    "copy": lambda dst, src: strided.copy(dst, src.T),
    "transpose": lambda dst, src: strided.transpose(src, out=dst),
    "plan": lambda dst, src: strided.CopyPlan(dst, src.T).run(dst, src.T),
    "window": lambda dst, src: strided.dynamic_update(dst, src.T, (0, 0)),
    "concatenate": lambda dst, src: strided.concatenate([src.T[:2], src.T[2:]], out=dst),
}


def records(seed, dtype=RECORD):
    data = np.random.default_rng(seed).bytes(25 * dtype.itemsize)
    return np.ndarray((5, 5), dtype, bytearray(data))


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("fields", ["ac", "b", "ade", "eb"])
@pytest.mark.parametrize("in_place", [False, True])
def test_fields_outside_a_view_are_left_alone(call, fields, in_place):
    dst, want = records(0), records(0)
    src = dst if in_place else records(1)
    for name in fields:
        want[name] = src[name].swapaxes(0, 1)
    CALLS[call](dst[list(fields)], src[list(fields)])
    assert (dst == want).all()


@pytest.mark.parametrize("call", CALLS)
def test_padding_is_copied_with_its_record(call):
    dst, src = records(0, INNER), records(1, INNER)
    CALLS[call](dst, src)
    assert dst.view("u8").tolist() == src.view("u8").T.tolist()


def test_a_plan_for_some_fields_refuses_another_layout():
    dst, src = records(0)[["a", "d"]], records(1)[["a", "d"]]
    with pytest.raises(Refusal, match="layout_mismatch"):
        strided.CopyPlan(dst, src).run(dst, src.T)
