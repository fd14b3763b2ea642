import pytest

from conformance import Dice, Mismatch
from conformance.choreographies import corners
from conformance.choreographies import lane_evaluator as evaluator


def test_random_programs_agree_with_the_oracle():
    seen = set()
    for index in range(80):
        seen.update(evaluator.check(evaluator.generate(Dice("oracle", index), "any")))
    assert {"op:multicast", "op:matmul", "op:generic", "fault:data_race", "fault:deadlock"} <= seen


def test_one_wrong_bit_or_a_missing_fault_is_a_mismatch():
    case = evaluator.answered({"program": next(corners.arithmetic())[2], "sound": True})
    case["expect"]["tensors"]["y"].view("u4")[0, 0] ^= 1
    for expect in (case["expect"], {"faults": ["deadlock"]}):
        with pytest.raises(Mismatch):
            list(evaluator.check(case | {"expect": expect}))
