"""Runs of operations that the small choreographies are made of."""

from typing import Any

from conformance import Dice

HOME, FAR = [0, 0], [1, 0]
Ops = list[dict[str, Any]]
Cast = list[tuple[list[int], Ops]]


def op(kind: str, **fields: Any) -> dict[str, Any]:
    return {"op": kind, **{key.rstrip("_"): it for key, it in fields.items()}}


def tell(semaphore: str, at: list[int]) -> Ops:
    return [op("sem_inc", semaphore=semaphore, at=at), op("atomic_barrier")]


def hear(dice: Dice, semaphore: str) -> Ops:
    kind = dice.choice(["sem_wait", "sem_wait_min", "sem_wait_min"])
    return [op(kind, semaphore=semaphore, value={"const": 1, "i0": 1})]


def wait_for(semaphore: str, count: int = 1) -> Ops:
    return [op("sem_wait_min", semaphore=semaphore, value=count)]


def look(tiles: Any) -> Ops:
    return [op("generic", body=[op("load", from_=tiles)])]


def store(buffer: str, tensor: str) -> Ops:
    return [op("write", from_=buffer, tensor=tensor, tile={"i0": 1}), op("write_barrier")]


def make(buffer: str, ops: Ops) -> Ops:
    return [op("reserve", buffer=buffer), *ops, op("push", buffer=buffer)]


def take(buffer: str, ops: Ops) -> Ops:
    return [op("wait", buffer=buffer), *ops, op("pop", buffer=buffer)]
