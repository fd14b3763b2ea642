import _thread
import itertools
import sys
import threading

import pytest

from conformance.explorer.patterns import all_to_all, multicast_matmul
from tessera import Refusal
from tessera._explore import Machine, Method, Op, explore
from tessera._native import ffi


class Allocator:
    """Fails its n-th request."""

    def __init__(self, failing):
        self.left, self.live = failing, {}
        self.functions = (
            ffi.callback("void *(void *, size_t, size_t)", self.allocate),
            ffi.callback("void(void *, void *)", self.release),
        )
        self.struct = ffi.new("tsr_allocator *", self.functions)

    def allocate(self, _, size, alignment):
        self.left -= 1
        if self.left == -1:
            return ffi.NULL
        block = ffi.new("char[]", size + alignment)
        address = -(-int(ffi.cast("uintptr_t", block)) // alignment) * alignment
        self.live[address] = block
        return ffi.cast("void *", address)

    def release(self, _, block):
        del self.live[int(ffi.cast("uintptr_t", block))]


WORK = {
    "proof": (lambda: multicast_matmul(3, 12, 2), Method.AUTO),
    "hang": (lambda: multicast_matmul(4, 6, 8, late_site=15), Method.AUTO),
    "weakened": (lambda: all_to_all(6, 20), Method.AUTO),
    "search": (lambda: all_to_all(3, 2), Method.UNREDUCED),
}


@pytest.mark.parametrize("name", WORK)
def test_every_allocation_may_fail_and_nothing_stays_allocated(name):
    machine, method = WORK[name][0](), WORK[name][1]
    for failing in itertools.count():
        allocator = Allocator(failing)
        try:
            found = explore(machine, 10**6, method, allocator=allocator.struct)
        except Refusal as refusal:
            assert refusal.code == "out_of_memory"
            assert not allocator.live
        else:
            break
    assert failing > 3
    assert allocator.left >= 0
    assert not allocator.live
    assert found == explore(machine, 10**6, method)


@pytest.mark.parametrize("method", [Method.AUTO, Method.REDUCED])
def test_no_budget_turns_a_faulty_machine_into_a_proved_one(method):
    machine = multicast_matmul(2, 2, 1, late_site=3)
    whole = explore(machine, method=method)
    assert whole.faults
    for budget in range(1, whole.steps, whole.steps // 150):
        assert not explore(machine, budget, method).proved


@pytest.mark.parametrize("limit", [{"budget": 20_000}, {"max_memory": 150_000}])
def test_a_limit_gives_bounded_with_how_far_it_got(limit):
    found = explore(all_to_all(5, 2), method=Method.UNREDUCED, **limit)
    assert not found.proved
    assert not found.faults
    assert found.states > 0


def test_ctrl_c_stops_a_search():
    before = set(sys._current_frames())

    def interrupt():
        while len(set(sys._current_frames()) - before) < 2:
            threading.Event().wait(0.005)
        _thread.interrupt_main()

    thread = threading.Thread(target=interrupt, daemon=True)
    thread.start()
    with pytest.raises(KeyboardInterrupt):
        explore(all_to_all(8, 4), 2**62, Method.UNREDUCED, max_memory=2**30)
    thread.join()


@pytest.mark.parametrize(
    ("op", "complaint"),
    [
        ((99, 0, -1, 0, 0, 0), "no known kind"),
        ((Op.MARK, 2, -1, 0, 0, 0), "no thread"),
        ((Op.MARK, 0, 1, 0, 0, 0), "an earlier operation"),
        ((Op.WAIT, 1, -1, 0, 0, 0), "only an engine"),
        ((Op.WAIT, 0, -1, 0, 1, 0), "empty window"),
        ((Op.READ, 0, -1, 1, 2**63 - 1, 0), "outside the cells"),
        ((Op.ADD, 0, -1, 1, 1, 0), "no counter"),
        ((Op.SET, 0, -1, 0, 2**40, 0), "out of range"),
        ((Op.STORE, 1, -1, 0, 0, 0), "does not follow"),
        ((Op.ARRIVE, 0, -1, 1, 1, 0), "no barrier"),
        ((Op.ARRIVE, 0, -1, 0, 0, 0), "needs arrivals"),
        ((Op.WAIT_PARITY, 0, -1, 0, 2, 0), "parity"),
    ],
)
def test_a_malformed_operation_is_refused_by_its_index(op, complaint):
    machine = Machine(1, 2, [0], [1], flows=1, ops=[(Op.LOAD, 0, -1, 0, 0, 0, 0), (*op, 0)])
    with pytest.raises(Refusal, match=f"machine_malformed: operation 1 .*{complaint}"):
        explore(machine)


@pytest.mark.parametrize("trace", [[1], [0, 0], [7], [-1]])
def test_a_trace_that_cannot_happen_is_refused(trace):
    machine = Machine(1)
    machine.add(Op.MARK, 0)
    machine.add(Op.MARK, 0)
    with pytest.raises(Refusal, match="trace_mismatch"):
        explore(machine, method=Method.REPLAY, trace=trace)
