"""Small programs for the rules that random ones seldom reach."""

from collections.abc import Iterator
from typing import Any

from conformance.choreographies.bodies import Entry
from conformance.choreographies.drawing import op, paged

SITE = [[0, 0]]


def tensor(name: str, role: str, dtype: str = "int32", **fields: Any) -> Entry:
    return {"name": name, "shape": [2, 2], "dtype": dtype, "role": role, **fields}


def buffer(name: str, dtype: str = "int32", pages: int = 1, **fields: Any) -> Entry:
    return {"name": name, "sites": SITE, "pages": pages, "dtype": dtype, **fields}


def engine(*ops: Entry, kind: str = "compute", **fields: Any) -> Entry:
    return {"kind": kind, "sites": SITE, "ops": list(ops), **fields}


def program(*engines: Entry, **fields: Any) -> Entry:
    return {"format": "tessera-choreo/1", "tile": 2, "engines": list(engines), **fields}


def load(name: str, into: str = "a") -> list[Entry]:
    read = op("read", tensor=name, tile=0, into=into)
    return [
        paged("reserve", into),
        read,
        op("read_barrier"),
        paged("push", into),
        paged("wait", into),
    ]


def store(name: str, source: str = "a") -> list[Entry]:
    return [
        op("write", from_=source, tensor=name, tile=0),
        op("write_barrier"),
        paged("pop", source),
    ]


def computed(
    values: list[Any], types: tuple[str, str], *ops: Entry, policy: str = "int64"
) -> Entry:
    """Four `values` go into the buffer "a", through `ops`, and out of the accumulator."""
    x = tensor("x", "input", types[0], values=[values[:2], values[2:]])
    packing = [paged("reserve", "b"), op("pack", into="b"), op("release"), paged("push", "b")]
    code = [*load("x"), op("acquire", policy=policy), *ops, paged("pop", "a"), *packing]
    return program(
        engine(*code, paged("wait", "b"), *store("y", "b")),
        tensors=[x, tensor("y", "output", types[1])],
        buffers=[buffer("a", types[0]), buffer("b", types[1])],
    )


def body(name: str, *constants: Any, **fields: Any) -> Entry:
    nodes = [op("load", from_="a", row={"row": 1}, col={"col": 1})]
    nodes += [op("constant", value=it) for it in constants]
    return op(
        "generic",
        body=[*nodes, op(name, **dict(zip("ab", range(len(nodes)), strict=False)))],
        **fields,
    )


def arithmetic() -> Iterator[tuple[str, str, Entry]]:
    """Each with its name and its rule."""
    copy, square = op("copy", from_="a"), op("matmul", a="a", b="a")
    narrowed = {
        "bf16_ties_to_even": ("bf16", [1 + 2**-8, 1 + 3 * 2**-8, 3.4e38, 2.0**-134]),
        "fp16_ties_to_even": ("fp16", [1 + 2**-11, 1 + 3 * 2**-11, 65520.0, 3 * 2.0**-25]),
        "floats_to_integers": ("int8", [2.5, -3.5, 127.5, -1e30]),
    }
    for name, (dtype, values) in narrowed.items():
        yield name, "Arithmetic", computed(values, ("fp32", dtype), copy)
    ends, wide = [2**31, -(2**31) - 1, 2**62, -5], ("int64", "int32")
    yield "integers_saturate", "Arithmetic", computed(ends, wide, copy)
    yield "int32_policy_truncates", "Arithmetic", computed(ends, wide, copy, policy="int32")
    yield "matmul_wraps", "Arithmetic", computed(ends, ("int64", "int64"), square)
    unfused = [1 + 2**-12, 1.0, -(1 + 2**-11), 1 + 2**-12]
    yield (
        "multiply_and_add_round_apart",
        "Arithmetic",
        computed(unfused, ("fp32", "fp32"), square),
    )
    for name in ("exp", "ln", "rsqrt", "silu", "reciprocal"):
        for label, values in (
            ("plain", [0.1, 1.0, 1.5, 80.0]),
            ("ends", [0.0, -100.0, 1e-45, 3e38]),
        ):
            yield (
                f"{name}_{label}",
                "The generic form",
                computed(values, ("fp32", "fp32"), body(name)),
            )
    for fold in ("argmax", "argmin"):
        first = body("abs", fold_cols=fold)
        yield f"{fold}_takes_the_first", "The generic form", computed([3, -3, 1, 2], wide, first)
    yield "overflow", "Faults", computed(ends, wide, body("mul", 2))
    gather = [op("constant", value=2), op("load", from_="a", col_by=0)]
    yield "gather_never_wraps", "Faults", computed(ends, wide, op("generic", body=gather))
    yield "division_by_zero", "Faults", computed(ends, wide, body("div", 0))
    yield "folded_twice", "Faults", computed(ends, wide, square, square)


def protocol() -> Iterator[tuple[str, Entry]]:
    x, y = tensor("x", "input", fill="iota"), tensor("y", "output")
    plain: Entry = {"tensors": [x, y], "buffers": [buffer("a", pages=3), buffer("b")]}
    copy, fill = [*load("x"), *store("y")], op("fill", into="a", value=1)
    two = [op(name, buffer="a", pages=2) for name in ("reserve", "push", "wait", "pop")]
    two.insert(1, op("fill", into={"buffer": "a", "shape": [1, 2]}, value=1))
    codes = {
        "never_stored": [],
        "store_conflict": [*copy, *copy],
        "read_before_write": [*load("y"), *store("y")],
        "pages_unconsumed": [*copy, *load("x")],
        "reservation_open": [*copy, paged("reserve", "a"), fill],
        "tile_out_of_range": [paged("reserve", "a"), op("read", tensor="x", tile=1, into="a")],
        "buffer_underflow": [*load("x"), op("pop", buffer="a", pages=4)],
        "multicast_unreserved": [*load("x"), op("send", from_="a", into="b", at=[0, 0])],
        "in_flight_at_exit": [*load("x"), store("y")[0], op("flush"), paged("pop", "a")],
        "accumulator_full": [*load("x"), op("acquire"), op("copy", from_="a", acc=8)],
        "look_ahead_is_legal": [*copy, paged("reserve", "a")],
        "ring_straddled": [*two, *two],
        "reservations_do_not_add_up": [paged("reserve", "a"), paged("reserve", "a"), fill, two[2]],
    }
    for name, code in codes.items():
        yield name, program(engine(*code), **plain)
    shared = plain | {"buffers": [buffer("a"), buffer("b", alias="a")]}
    yield "alias_clobber", program(engine(*load("x"), *load("x", "b")), **shared)
    carried = plain | {"tensors": [x, tensor("y", "state", fill=7)], "sections": ["one", "two"]}
    look = [*load("y", "b"), paged("pop", "b")]
    for order in (("one", "two"), ("two", "one")):
        reads = engine(*look, kind="reader", section=order[0])
        writes = engine(*copy, kind="writer", section=order[1])
        yield f"state_read_in_{order[0]}_first", program(reads, writes, **carried)
        yield f"state_written_in_{order[1]}_first", program(writes, reads, **carried)
    again = [engine(*copy, section=it) for it in ("one", "two")]
    yield "state_rewritten_by_a_later_section", program(*again, **carried)
