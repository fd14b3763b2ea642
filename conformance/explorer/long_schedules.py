"""Kernel schedules with long loops, some with a fault that shows only late or at certain counts."""

from typing import Any

from conformance import Case, Dice
from conformance.schedules.kernels import TILE_BYTES, do

Actions = list[dict[str, Any]]
SHAPES = ("flat", "lagging", "nested", "flat producer", "alternate", "halved", "lockstep")


def _when(condition: str, *actions: dict[str, Any]) -> dict[str, Any]:
    return do("when", condition=condition, actions=list(actions))


def _loop(name: str, count: str, actions: Actions) -> dict[str, Any]:
    return do("loop", name=name, count=count, actions=actions)


def condition(dice: Dice, n: str, late: int, total: str) -> str:
    """It holds in few of the turns `n`, or at few counts."""
    every = dice.choice([2, 3, 4, 16])
    return dice.choice(
        [
            *(f"{n} == {late}", f"{n} >= {late}", f"{n} == {total} - {late}"),
            *(f"{n} == 0", f"{n} + 1 == {total}", f"{n} % {every} == {every - 1}"),
            *(f"steps == {late}", f"(steps > {late}) & ({n} + 1 == {total})"),
            *(f"({n} > {late}) & (steps % {every} == 1)", f"{n} // {late} > 0"),
            *(f"2 * {n} == steps + {late}", f"{n} * {n} > {late * late}"),
            f"{n} // {late} % 2 == 1",
        ]
    )


class _Draft:
    """A ring between roles. `n` is the turn among all `tiles * steps`."""

    def __init__(self, dice: Dice) -> None:
        self.dice, self.shape, self.stages = dice, dice.choice(SHAPES), dice.between(1, 4)
        self.nested = self.shape in ("nested", "flat producer", "alternate", "halved")
        self.bulk = dice.chance(0.5)
        self.late = dice.between(12, 40)
        self.bodies: list[tuple[Actions, str]] = []  # of the innermost loops, with their `n`

    def produce(self, n: str) -> Actions:
        free = do("wait", barrier="empty", stage=n)
        frees = [
            _when(f"{n} >= {self.stages}", free),
            free | {"parity": f"{n} // {self.stages} ^ 1"},
        ]
        load, arrive = do("load", region="x", stage=n), do("arrive", barrier="full", stage=n)
        fill = [load, arrive]
        if self.bulk:
            fill = [arrive | {"bytes": TILE_BYTES}, load | {"barrier": "full"}]
        self.bodies.append(([self.dice.choice(frees), *fill], n))
        return self.bodies[-1][0]

    def consume(self, n: str, freed: dict[str, Any] | None = None) -> Actions:
        filled = do("wait", barrier="full", stage=n)
        if self.shape in ("alternate", "halved") or self.dice.chance(0.5):
            filled["parity"] = f"{n} // {self.stages}"
        use = [do("compute", reads=["x"], stage=n), *[do("fence")] * self.bulk]
        self.bodies.append(([filled, *use, freed or do("arrive", barrier="empty", stage=n)], n))
        return self.bodies[-1][0]

    def lockstep(self) -> list[Actions]:
        """One role, whose copies run ahead by all stages but one."""
        self.stages = max(self.stages, 2)

        def fetch(n: str) -> Actions:
            load = do("load", region="x", stage=n, asynchronous=True)
            return [_when(f"{n} < steps", load), do("commit")]

        body = [do("wait_async", pending=self.stages - 2), do("sync")]
        body += [*fetch(f"j + {self.stages - 1}"), do("compute", reads=["x"], stage="j")]
        self.bodies.append((body, "j"))
        return [[_loop("ahead", str(self.stages - 1), fetch("ahead")), _loop("j", "steps", body)]]

    def in_turns(self, me: int) -> Actions:
        """One of two consumers, which take whole tiles in turn."""
        tile = "i" if self.shape == "alternate" else f"(2 * i + {me})"
        body = [
            _when(f"{tile} > 0", do("wait", barrier="turn", stage=me)),
            _loop("j", "steps", self.consume(f"({tile} * steps + j)")),
            do("arrive", barrier="turn", stage=1 - me),
        ]
        if self.shape == "alternate":
            return [_loop("i", "tiles", [_when(f"i % 2 == {me}", *body)])]
        return [_loop("i", f"(tiles + {1 - me}) // 2", body)]

    def with_epilogue(self, n: str) -> list[Actions]:
        """A consumer that hands each tile's result to a further role, through two stages."""
        consumer = [
            do("wait", barrier="back", stage="i", parity="i // 2 ^ 1"),
            _loop("j", "steps", self.consume(n)),
            do("compute", writes=["y"], stage="i"),
            do("arrive", barrier="turn", stage="i"),
        ]
        epilogue = [
            do("wait", barrier="turn", stage="i"),
            do("store", region="y", stage="i"),
            do("arrive", barrier="back", stage="i"),
        ]
        return [[_loop("i", "tiles", consumer)], [_loop("i", "tiles", epilogue)]]

    def roles(self) -> list[Actions]:
        if self.shape == "lockstep":
            return self.lockstep()
        if not self.nested:
            self.stages += self.shape == "lagging"
            lagged = _when("j > 0", do("arrive", barrier="empty", stage="j - 1"))
            consumer = self.consume("j", lagged if self.shape == "lagging" else None)
            return [[_loop("j", "steps", it)] for it in (self.produce("j"), consumer)]
        n = "(i * steps + j)"
        if self.shape == "flat producer":
            producer = [_loop("n", "tiles * steps", self.produce("n"))]
        else:
            producer = [_loop("i", "tiles", [_loop("j", "steps", self.produce(n))])]
        if self.shape in ("alternate", "halved"):
            return [producer, self.in_turns(0), self.in_turns(1)]
        if self.dice.chance(0.5):
            return [producer, *self.with_epilogue(n)]
        return [producer, [_loop("i", "tiles", [_loop("j", "steps", self.consume(n))])]]

    def condition(self, n: str) -> str:
        return condition(self.dice, n, self.late, "tiles * steps" if self.nested else "steps")

    def disturb(self, roles: list[Actions]) -> None:
        body, n = self.dice.choice(self.bodies)
        at, change = self.dice.between(0, len(body) - 1), self.dice.between(0, 7)
        if change == 0:
            body[at] = _when(f"({self.condition(n)}) == 0", body[at])
        elif change == 1:
            body.insert(at, _when(self.condition(n), body[at]))
        elif change == 2 and "stage" in body[at]:
            stage, late = body[at]["stage"], self.late
            drifts = [f"({stage}) + {n} // {late}", f"({stage}) % {late}", f"({stage}) & 31"]
            body[at] = body[at] | {"stage": self.dice.choice(drifts)}
        elif change <= 4:
            body.insert(at, _when(self.condition(n), do("sync", scope="role")))
        elif change == 5:  # nothing in a turn shows how near the barrier is to its count
            self.bodies[0][0].append(do("arrive", barrier="tally"))
            roles[0].append(do("wait", barrier="tally", parity=1))
        else:
            self.add_tail(roles[0])

    def add_tail(self, producer: Actions) -> None:
        """The producer waits for some slots, and overwrites one that may not be among them."""
        total = "tiles * steps" if self.nested else "steps"
        for ahead in range(self.dice.between(max(1, self.stages - 1), self.stages)):
            n = f"({total} + {ahead})"
            producer.append(
                do("wait", barrier="empty", stage=n, parity=f"{n} // {self.stages} ^ 1")
            )
        overwrite = do("load", region="x", stage=self.dice.choice([0, total]))
        producer.append(_when(self.dice.choice(["1", f"steps > {self.late}"]), overwrite))


def draw(dice: Dice) -> Case:
    """The `schedule`, its `target`, whether it is `sound` as drawn, and `counts` to search."""
    draft = _Draft(dice)
    roles, changes = draft.roles(), dice.choice([0, 1, 1, 1, 2])
    for _ in range(changes):
        draft.disturb(roles)
    most = {"tiles": dice.between(3, 12) if draft.nested else 1, "steps": dice.between(42, 60)}
    low = dice.choice([1, 1, draft.late - 2])
    late = [draft.late + it for it in range(4)]
    counts = [(1, it) for it in [*late, most["steps"] - 1]] + [
        (min(most["tiles"], 3), most["steps"])
    ]
    counts += [(most["tiles"], dice.between(low, low + 6)), (most["tiles"] - 1, low + 2)]
    schedule = {
        "name": draft.shape,
        "trips": [
            {"name": "tiles", "low": 0, "high": most["tiles"]},
            {"name": "steps", "low": low, "high": most["steps"]},
        ],
        "regions": [
            {"name": name, "dims": [8, 8], "dtype": "f16", "stages": stages, "align": 128}
            for name, stages in (("x", draft.stages), ("y", 2))
        ],
        "barriers": [{"name": name, "stages": draft.stages} for name in ("full", "empty")]
        + [{"name": name, "stages": 2} for name in ("turn", "back")]
        + [{"name": "tally", "count": draft.late}],
        "roles": [
            {"name": f"r{at}", "warps": [at], "solo": dice.chance(0.5), "actions": actions}
            for at, actions in enumerate(roles)
        ],
    }
    searched = [{"tiles": tiles, "steps": steps} for tiles, steps in counts]
    return {"schedule": schedule, "target": "sm_90a", "sound": not changes, "counts": searched}
