"""Holds `tessera.strided` to the oracle, over the whole of memory, so guard bytes included."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import tessera
from conformance import Array, Case, Tape, same
from conformance._tape import DTYPES
from conformance.ops.oracle.terms import Refused
from conformance.strided import oracle

LINE = 64


def answered(case: Case) -> Case:
    try:
        return {**case, "expect": {"refusal": None, "memory": oracle.apply(case)}}
    except Refused as refusal:
        return {**case, "expect": {"refusal": refusal.args[0], "memory": case["memory"]}}


def call(case: Case, memory: Array, **how: Any) -> None:
    strided, dtype = tessera.strided, oracle.dtype_of(case["dtype"])
    dst, *sources = list[Array](
        np.ndarray(view["shape"], dtype, memory, view["offset"], view["strides"])
        for view in (case["dst"], *case["sources"])
    )
    dst.flags.writeable = not case.get("read_only")
    entry, src, numbers = case["entry"], sources[0], case.get("numbers", [])
    if entry.startswith("update"):
        how |= {k: complex(*case[k]) if case[k][1] else case[k][0] for k in ("alpha", "beta")}
        how["conjugate"] = case["conjugate"]
    if entry.endswith("_plan"):
        plan = strided.CopyPlan if entry == "copy_plan" else strided.UpdatePlan
        plan(dst, src, **how).run(dst, src)
    elif entry in ("copy", "update"):
        getattr(strided, entry)(dst, src, **how)
    elif entry in ("transpose", "reverse"):
        getattr(strided, entry)(src, numbers, out=dst, **how)
    elif entry == "slice":
        starts, steps = numbers[: dst.ndim], numbers[dst.ndim :]
        ends = [a + n * step for a, n, step in zip(starts, dst.shape, steps, strict=True)]
        strided.slice(src, starts, [None if end < 0 else end for end in ends], steps, dst, **how)
    elif entry == "concatenate":
        strided.concatenate(sources, case["axis"], dst, **how)
    elif entry == "dynamic_update":
        strided.dynamic_update(dst, src, numbers, **how)
    elif entry == "scatter_add":
        strided.scatter_add(dst, np.array(numbers, np.int64), src, case["axis"], **how)
    else:
        raise ValueError(f"the tiler has no entry {entry}")


def check(case: Case) -> Iterator[str]:
    expect = (case if "expect" in case else answered(case))["expect"]
    before, want = (np.frombuffer(each["memory"], np.uint8) for each in (case, expect))
    room = np.empty(before.size + LINE, np.uint8)
    memory = room[-room.ctypes.data % LINE :][: before.size]  # offsets then fix the alignment
    tuning = {"cache_bytes": case["cache_bytes"]} if case.get("cache_bytes") else {}
    for kernels in tessera.kernel_sets():
        for threads in case.get("threads", [1, 3]):
            title, refusal = f"{case['entry']} {kernels} on {threads} threads", None
            memory[:] = before
            try:
                call(case, memory, kernels=kernels, threads=threads, **tuning)
            except tessera.Refusal as got:
                refusal = got.code
            same(f"{title}: the refusal", refusal, expect["refusal"])
            same(f"{title}: memory", memory, want)
            if refusal:
                yield f"refusal:{refusal}"
                continue
            run = tessera.strided.last_run()
            if case.get("route") and kernels != "reference":
                same(f"{title}: the route", run.route, case["route"])
            yield from (f"route:{run.route}", f"entry:{case['entry']}/{run.route}")
            flags = {"threads": run.threads > 1, "buffered": run.buffered, "streamed": run.streamed}
            yield from (f"run:{name}" for name, flag in flags.items() if flag)
    yield f"type:{case['dtype']}"


def record(case: Case, tape: Tape) -> None:
    expect = (case if "expect" in case else answered(case))["expect"]
    dtype, views = oracle.dtype_of(case["dtype"]), [case["dst"], *case["sources"]]
    code, unit, factors = 0, 1, [b"", b""]
    if case["entry"] in oracle.ARITHMETIC:
        code, factors = DTYPES.index(case["dtype"]), oracle.factor_bytes(case)
        unit = dtype.itemsize // (2 if dtype.kind == "c" else 1)
        # A big-endian host can turn the memory round only if no two numbers share a byte.
        if any(word % unit for view in views for word in (view["offset"], *view["strides"])):
            unit = 0
    numbers = case.get("numbers", [])
    words = [expect["refusal"] or "ok", case["entry"], case.get("cache_bytes", 0), dtype.itemsize]
    words += [unit, code, int(case.get("conjugate", 0)), *factors, int(case.get("read_only", 0))]
    words += [case.get("axis", 0), len(numbers), *numbers, len(views)]
    for view in views:
        words += [view["offset"], len(view["shape"]), *view["shape"], *view["strides"]]
    tape.command("strided", *words, case["memory"], expect["memory"])
