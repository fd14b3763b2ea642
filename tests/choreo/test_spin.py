"""`check` beside the SPIN model checker, on random programs of one buffer and no stores."""

import itertools
import shutil
import subprocess

import pytest

from conformance._dice import Dice
from conformance.explorer import lane_interleavings as interleavings
from conformance.explorer.oracle.threads import unrolled
from tessera import choreo

pytestmark = [
    pytest.mark.spin,
    pytest.mark.skipif(not shutil.which("spin"), reason="spin: not on the PATH"),
]

HEAD = """
byte pushed[2], popped[2], promised[2], reserved[3], waited[3], finished;
byte live[4], reading[4], writing[4], stream[4], s[2], t[2], from[64], to[64], value[64];
bit issued[64], departed[64], landed[64];
#define BACK(x) (2 * x + pushed[x] % DEPTH)
#define FRONT(x) (2 * x + popped[x] % DEPTH)
inline begin_read(c) { assert(live[c] && !writing[c]); reading[c]++ }
inline begin_write(c, by) {
  assert(!reading[c] && (!writing[c] || by && stream[c] == by));
  writing[c]++; stream[c] = by; live[c] = 1
}
inline raise(v, least) { v = (v < least -> least : v) }
"""


class Model:
    """Each engine and each transfer is a process, and a page counts who is at work on it."""

    def __init__(self):
        self.processes, self.last, self.transfers = [], {}, 0

    def source(self, tiles, who, x, cell):
        if tiles == "a":
            return f"assert(waited[{who}] > popped[{x}]); {cell} = FRONT({x}); begin_read({cell})"
        return f"assert(reserved[{who}] > pushed[{x}]); {cell} = BACK({x}); begin_read({cell})"

    def ring(self, kind, who, x, pages):
        back = kind in ("reserve", "push")
        end, claim = (
            (f"pushed[{x}]", f"reserved[{who}]") if back else (f"popped[{x}]", f"waited[{who}]")
        )
        if kind == "wait":
            return f"pushed[{x}] - {end} >= {pages}; raise({claim}, {end} + {pages})"
        if kind == "reserve":
            room = f"DEPTH - {end} + popped[{x}] >= {pages}"
            return f"{room}; raise({claim}, {end} + {pages}); raise(promised[{x}], {claim})"
        each = f"assert(live[BACK({x})])" if back else f"live[FRONT({x})] = 0"
        allowed = f"assert({end} + {pages} <= {claim} && {end} % DEPTH + {pages} <= DEPTH)"
        return "; ".join([allowed, *[f"{each}; {end}++"] * pages])

    def transfer(self, op, who, x, pending):
        n, kind, self.transfers = self.transfers, op["op"], self.transfers + 1
        far = op["at"][0] if "at" in op else 1 - x if "to" in op else x
        noc, channel = op.get("noc", 0), op.get("channel", int("multicast" in kind))
        route = 0 if kind == "read" else 1 + channel + 4 * noc + 8 * ("to" in op) + 16 * who
        before, self.last[route, far] = self.last.get((route, far)) if route else None, n
        issue, depart = [], "skip"
        if "from" in op:
            issue, depart = [self.source(op["from"], who, x, f"from[{n}]")], f"reading[from[{n}]]--"
        if "into" in op:
            claim = f"reserved[{who}]" if kind == "read" else f"promised[{far}]"
            issue += [f"assert({claim} > pushed[{far}]); to[{n}] = BACK({far})"]
            issue += [f"begin_write(to[{n}], {route})"]
            land = f"writing[to[{n}]]--"
        elif kind == "sem_inc":
            land = f"{op['semaphore']}[{far}]++"
        else:
            depart = f"value[{n}] = {op['semaphore']}[{x}]"
            land = f"{op['semaphore']}[{far}] = value[{n}]"
        turn = "true" if before is None else f"landed[{before}]"
        self.processes.append(
            f"end: atomic {{ issued[{n}]; {depart}; departed[{n}] = 1 }}; "
            f"atomic {{ {turn}; {land}; landed[{n}] = 1 }}"
        )
        barrier = {"read": "read_barrier", "sem_inc": "atomic_barrier"}.get(kind, "write_barrier")
        pending.setdefault((barrier, noc), []).append(n)
        return "; ".join([*issue, f"issued[{n}] = 1"])

    def atoms(self, op, who, x, pending):
        kind = op["op"]
        if kind in ("reserve", "push", "wait", "pop"):
            return [self.ring(kind, who, x, op.get("pages", 1))]
        if kind == "fill":
            claim = f"assert(reserved[{who}] > pushed[{x}])"
            return [f"{claim}; c = BACK({x}); begin_write(c, 0)", "writing[c]--; c = 0"]
        if kind == "generic":
            return [self.source("a", who, x, "c"), "reading[c]--; c = 0"]
        if kind == "flush":
            return [f"departed[{n}]" for n in pending.get(("write_barrier", 0), ())]
        if kind.endswith("_barrier"):
            return [f"landed[{n}]" for n in pending.pop((kind, 0), ())]
        if sign := {"sem_set": "=", "sem_wait": "==", "sem_wait_min": ">="}.get(kind):
            return [f"{op['semaphore']}[{x}] {sign} {op['value']}"]
        return [] if kind in ("acquire", "release") else [self.transfer(op, who, x, pending)]

    def text(self, case):
        for who, engine in enumerate(case["engines"]):
            ops, pending = unrolled(engine["ops"], {"const": 1}, case["trips"][0]["high"]), {}
            atoms = [it for op in ops for it in self.atoms(op, who, engine["sites"][0][0], pending)]
            atoms += [f"assert({int(not pending)}); finished++"]
            self.processes.append("byte c; " + "; ".join(f"atomic {{ {it} }}" for it in atoms))
        tidy = " && ".join(f"!live[{cell}]" for cell in range(4))
        self.processes.append(f"timeout; assert(finished == {len(case['engines'])} && {tidy})")
        lines = [f"active proctype p{n}() {{ {it} }}" for n, it in enumerate(self.processes)]
        return "\n".join([f"#define DEPTH {case['buffers'][0]['pages']}", HEAD, *lines])


def fits(case):
    """The model has one pointer for each end of a ring, so one page where it would matter."""
    ops = [op for engine in case["engines"] for op in engine["ops"][-2]["ops"]]
    others = any(op["op"] in ("write", "barrier", "pack") or "b" in op.values() for op in ops)
    plain = case["format"].endswith("/1") and "target" not in case and len(case["buffers"]) == 2
    reads_x = all(op.get("tensor", "x") == "x" for op in ops) and "'first'" not in repr(ops)
    one_way = all(op.get("to", [[0, 0]])[0] == [0, 0] for op in ops)
    one_page = case["buffers"][0]["pages"] == 1 or all(op["op"] != "multicast" for op in ops)
    once = case["trips"][0]["low"] == case["trips"][0]["high"]
    return plain and reads_x and one_way and one_page and once and not others


def verdict_of(program):
    report = program.check()
    beyond = {"ring_shared", "multicast_count"} & {it.code for it in report.findings}
    return None if beyond else report.verdict


def spin_proves(case, folder):
    (folder / "model.pml").write_text(Model().text(case))
    for command in (["spin", "-a", "model.pml"], ["cc", "-w", "-DSAFETY", "pan.c", "-o", "pan"]):
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    said = subprocess.run(["./pan", "-w18"], cwd=folder, capture_output=True, text=True).stdout
    assert "errors: " in said and "too small" not in said, said
    return "errors: 0" in said


@pytest.mark.parametrize("verdict", ["proved", "faulty"])
@pytest.mark.parametrize("seed", range(3))
def test_spin_gives_the_same_verdict(tmp_path, verdict, seed):
    cases = (interleavings.generate(Dice(f"spin{seed}", it), "any") for it in itertools.count())
    programs = ((case, choreo.Program.from_dict(case)) for case in cases if fits(case))
    case = next(case for case, program in programs if verdict_of(program) == verdict)
    assert spin_proves(case, tmp_path) == (verdict == "proved")
