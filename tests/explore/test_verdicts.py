import random
from collections import Counter

import pytest

from conformance.explorer.calls import fault_of
from conformance.explorer.drawing import probed_machines, random_machine
from conformance.explorer.oracle import machine as oracle
from conformance.explorer.patterns import all_to_all, multicast_matmul
from tessera._explore import AT_LEAST, Found, Machine, Method, Op, explore


def key_of(fault):
    return fault_of(fault.kind.name.lower(), fault.op, fault.other)


def replays(machine, fault):
    again = explore(machine, method=Method.REPLAY, trace=fault.trace, max_findings=256)
    stuck = {("hang", wait, oracle.NONE) for found in again.faults for wait in found.blocked}
    return key_of(fault) in stuck | {key_of(found) for found in again.faults}


def test_every_method_agrees_with_brute_force_and_its_traces_replay():
    seen = Counter()
    for seed in range(500):
        machine = random_machine(random.Random(seed), 12)
        truth = oracle.faults(machine)
        for method in (Method.AUTO, Method.REDUCED, Method.UNREDUCED):
            found = explore(machine, method=method)
            assert (found.proved, bool(found.faults)) == (not truth, bool(truth)), (seed, method)
            assert {key_of(fault) for fault in found.faults} <= truth, (seed, method)
            assert all(replays(machine, fault) for fault in found.faults), (seed, method)
            seen.update([(found.method, found.proved), *(fault.kind for fault in found.faults)])
    assert set(Found) | {(Method.CLOCKS, True), (Method.CLOCKS, False)} <= set(seen)


def test_clocks_and_reduction_agree_with_the_unreduced_search_on_larger_machines():
    for seed in range(3000):
        machine = random_machine(random.Random(seed), 20)
        truth = explore(machine, method=Method.UNREDUCED).proved
        assert explore(machine, method=Method.REDUCED).proved == truth, seed
        found = explore(machine, method=Method.CLOCKS)
        assert not (found.faults if truth else found.proved), seed


def test_an_order_that_the_clocks_claim_holds_in_every_interleaving():
    proofs = 0
    for seed in range(400):
        for machine in probed_machines(random.Random(seed), 8):
            if explore(machine, method=Method.CLOCKS).proved:
                proofs += 1
                assert explore(machine, method=Method.UNREDUCED).proved, seed
    assert proofs > 200


def test_the_ready_valid_handshake_is_proved_by_clocks_on_one_run():
    found = explore(multicast_matmul(side=8, steps=8, tiles=4))
    assert (found.proved, found.method, found.runs) == (True, Method.CLOCKS, 1)


def test_the_reduced_search_also_proves_the_handshake():
    assert explore(multicast_matmul(side=2, steps=4, tiles=1), method=Method.REDUCED).proved


def test_one_lost_wake_up_in_a_large_grid_is_found_with_a_short_trace():
    machine = multicast_matmul(side=8, steps=8, tiles=4, late_site=27)
    fault = explore(machine).faults[0]
    assert fault.kind == Found.CYCLE
    assert 27 in {machine.ops[wait][1] // 3 for wait in fault.cycle}
    assert len(fault.trace) < len(machine.ops) / 4
    assert replays(machine, fault)


def test_a_barrier_of_running_totals_is_proved_by_clocks():
    assert explore(all_to_all(12, 6), method=Method.CLOCKS).proved
    assert explore(all_to_all(12, 6, shortfall=1)).faults[0].kind == Found.RACE


def test_a_wait_learns_nothing_from_an_update_that_another_can_stand_in_for():
    machine = Machine(3, cells=1, counters=[0])
    machine.add(Op.WRITE, 0, 0, 1)
    machine.add(Op.ADD, 0, 0, 1)
    for _ in range(9):
        machine.add(Op.MARK, 1)
    machine.add(Op.ADD, 1, 0, 1)
    machine.add(Op.WAIT, 2, 0, 1, AT_LEAST)
    machine.add(Op.READ, 2, 0, 1)
    assert [fault.kind for fault in explore(machine).faults] == [Found.RACE]


def test_the_work_of_a_proof_grows_in_step_with_the_machine():
    short, long = (explore(multicast_matmul(3, steps, 2)).steps for steps in (20, 160))
    assert long < 9 * short


@pytest.mark.parametrize(
    ("added", "kind"), [(0, Found.STARVED), (2, Found.PASSED)], ids=["starved", "passed"]
)
def test_a_hang_names_its_cause_and_not_who_queues_behind_it(added, kind):
    machine = Machine(2, counters=[0, 0])
    behind = machine.add(Op.WAIT, 0, 1, 1, AT_LEAST)
    machine.add(Op.ADD, 1, 0, added)
    cause = machine.add(Op.WAIT, 1, 0, 1, 1)
    machine.add(Op.ADD, 1, 1, 1)
    (fault,) = explore(machine).faults
    assert (fault.kind, fault.op, fault.value) == (kind, cause, added)
    assert set(fault.blocked) == {behind, cause}


def test_a_fault_is_reported_once_for_its_tags():
    machine = Machine(2, cells=8)
    for cell in range(8):
        machine.add(Op.WRITE, 0, cell, 1, tag=1)
        machine.add(Op.READ, 1, cell, 1, tag=2)
    assert len(explore(machine).faults) == 1
