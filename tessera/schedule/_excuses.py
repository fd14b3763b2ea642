"""A machine without the faults that leave a kernel running, so that the search can go past them."""

from collections.abc import Sequence

from tessera._explore import ExplorerFinding, Found, Op
from tessera.schedule._translate import ScheduleMachine

_LEAVE_IT_RUNNING = (Found.UNWRITTEN, Found.UNEXPECTED, Found.RACE)


def excuse(translation: ScheduleMachine, faults: Sequence[ExplorerFinding]) -> bool:
    """Changes the machine, and keeps each operation's index. False if a fault stops the kernel.

    A read that may find nothing, or no fence, is excused from that alone. After a race all accesses
    go, so that only hangs can still be found.
    """
    if any(fault.kind not in _LEAVE_IT_RUNNING for fault in faults):
        return False
    ops = list(translation.machine.ops)  # the flaws that were found still read the old ones
    excused = {(ops[fault.op][0], ops[fault.op][6]) for fault in faults}
    raced = any(fault.kind == Found.RACE for fault in faults)
    for index, (kind, thread, after, target, value, _, tag) in enumerate(ops):
        if kind in (Op.READ, Op.WRITE, Op.EXPECT) and (raced or (kind, tag) in excused):
            if kind == Op.READ and not raced:
                ops[index] = kind, thread, after, target, value, 0, tag
            else:
                ops[index] = Op.MARK, thread, after, 0, 0, 0, tag
    translation.machine.ops = ops
    return True
