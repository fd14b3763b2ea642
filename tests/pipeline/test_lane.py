from conformance import Dice
from conformance.pipeline import lane


def test_the_checker_and_the_simulator_agree_with_a_run_of_damaged_schedules():
    cases = (lane.generate(Dice("pipeline", index), "any") for index in range(150))
    covered = {key for case in cases for key in lane.check(case)}
    assert {"proved:damaged", "finding:deadlock", "finding:inversion"} <= covered
    assert {"proved:forward only", "proved:only if buffered"} <= covered
