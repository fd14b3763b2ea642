"""Short spellings of schedules for the tests."""

from tessera.schedule import Schedule


def sketch(*roles, stages=1, warps=1, **barriers):
    """Each role is words: W and R use the region x, +b arrives on b, -b waits on it, and any other
    word is a method. "W@1" gives a stage. A keyword gives a barrier's count, or its arguments."""
    s = Schedule("sketch")
    x = s.region("x", (64, 64), "f16", stages=stages)
    words = [word.partition("@")[0] for role in roles for word in role.split()]
    for name in dict.fromkeys(word[1:] for word in words if word[0] in "+-"):
        given = barriers.get(name, 1)
        s.barrier(name, stages=stages, **(given if isinstance(given, dict) else {"count": given}))
    for number, role in enumerate(roles):
        r = s.role(f"r{number}", range(number * warps, (number + 1) * warps))
        for word in role.split():
            verb, _, stage = word.partition("@")
            if verb[0] in "+-":
                (r.arrive if verb[0] == "+" else r.wait)(verb[1:], stage=int(stage or 0))
            elif verb[0] == "W":
                r.load(x, stage=int(stage or 0), asynchronous=verb == "Wasync")
            elif verb[0] == "R":
                r.compute(reads=[x], stage=int(stage or 0), asynchronous=verb == "Rasync")
            elif verb == "bulk":
                r.store(x, asynchronous=True)
            else:
                getattr(r, verb)()
    return s


def codes(schedule, target="sm_90a"):
    report = schedule.verify(target)
    assert report.verdict == ("faulty" if report.findings else "proved")
    return {finding.code for finding in report.findings}
