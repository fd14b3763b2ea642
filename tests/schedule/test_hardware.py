"""Fences, tensor memory, clusters, parts and shared memory: each fault beside a proved twin."""

import pytest

from tessera import Refusal
from tessera.schedule import Layout, Schedule
from tests.schedule.sketch import codes, sketch

HANDOFF, FENCE, TENSOR_FENCE = "unsynchronised_handoff", "missing_fence", "missing_tensor_fence"
WORDS = {
    "R": lambda r: r.compute(reads=["x"]),
    "W": lambda r: r.load("x"),
    "Rg": lambda r: r.compute(reads=["g"]),
    "Wg": lambda r: r.compute(writes=["g"]),
    "in": lambda r: (
        r.arrive("landed", bytes=128),
        r.load("x", source="g", barrier="landed"),
        r.wait("landed"),
    ),
    "out": lambda r: (r.store("x", to="g", asynchronous=True), r.wait_async()),
    "wgmma": lambda r: (r.compute(reads=["x"], asynchronous=True), r.wait_async()),
    "fence": lambda r: r.fence(),
    "fence_shared": lambda r: r.fence("shared"),
    "mma": lambda r: r.compute(["x"], ["t"], asynchronous=True),
    "mma_t": lambda r: r.compute(["t", "x"], ["u"], asynchronous=True),
    "mma_p": lambda r: r.compute(["p", "x"], ["u"], asynchronous=True),
    "cp": lambda r: r.load("t", source="x", asynchronous=True),
    "commit": lambda r: r.tensor_commit("done"),
    "Rt": lambda r: r.compute(reads=["t"]),
    "Wp": lambda r: r.compute(writes=["p"]),
    "ld": lambda r: r.store("t", asynchronous=True),
    "st": lambda r: r.load("p", asynchronous=True),
    "wait": lambda r: r.wait_async(),
    "wait_ld": lambda r: r.wait_async(queue="tensor_load"),
    "wait_st": lambda r: r.wait_async(queue="tensor_store"),
    "before": lambda r: r.tensor_fence("before"),
    "after": lambda r: r.tensor_fence("after"),
    "sync": lambda r: r.sync("role"),
    "meet": lambda r: r.sync("cluster"),
    "Rpeer": lambda r: r.compute(reads=[r.x.on("rank ^ 1")]),
    "+late": lambda r: r.arrive("a", asynchronous=True, blocks="rank ^ 1"),
    "Wasync": lambda r: r.load("x", asynchronous=True),
    "+peer": lambda r: r.arrive("a", blocks="rank ^ 1"),
}


def kernel(*roles, warps=4):
    """Words of WORDS, +b and -b. A role that begins with "solo" is one thread."""
    s, text = Schedule("kernel"), " ".join(roles)
    x = s.region("x", (8, 8), "f16")
    s.region("g", (8, 8), "f16", space="global")
    if " mma" in text or "Wp" in text:
        t, _ = (s.region(it, (128, 8), "f32", space="tensor") for it in "tu")
        s.region("p", (128, 8), "f16", space="tensor", within=t, offset=4)
    if "peer" in text or "late" in text:
        s.cluster(2)
    for name in ("a", "b", "landed", "done"):
        s.barrier(name)
    for number, role in enumerate(roles):
        r = s.role(
            f"r{number}", range(8 * number, 8 * number + warps), solo=role.startswith("solo")
        )
        r.x = x
        for word in role.removeprefix("solo").split():
            if word in WORDS:
                WORDS[word](r)
            else:
                (r.arrive if word[0] == "+" else r.wait)(word[1:])
    return s


def found(*roles, **options):
    s = kernel(*roles, **options)
    return codes(s, "sm_90a" if "wgmma" in " ".join(roles) else "sm_100a")


# Each is proved as written. It has the finding without the word in brackets, or with the word
# after the slash in its place.
TWINS = {
    "read, then a bulk load": (FENCE, "solo in +a -b in", "-a R [fence] +b"),
    "the loader may fence": (FENCE, "solo in +a -b [fence] in", "-a R +b"),
    "write, then a bulk load": (FENCE, "W [fence] sync in"),
    "global write, then a bulk read": (FENCE, "Wg [fence] sync in"),
    "global read, then a bulk write": (FENCE, "solo in Rg [fence] out"),
    "a fence of shared memory alone": (FENCE, "Wg [fence/fence_shared] sync in"),
    "a wgmma needs none before a bulk load": (FENCE, "solo in +a -b in", "-a [wgmma/R] +b"),
    "a bulk load replaces what was written": (FENCE, "W +a", "solo -a [fence] in +b", "-b wgmma"),
    "tcgen05 reads through the proxy": (FENCE, "W [fence] sync mma"),
    "a matmul is committed": (HANDOFF, "solo in mma [commit/+done]", "-done Rt"),
    "wait_async does not wait for a matmul": (
        HANDOFF,
        "solo in mma wait [commit/+done]",
        "-done Rt",
    ),
    "a load is awaited": (HANDOFF, "solo in mma commit -a mma", "-done ld [wait_ld] +a"),
    "a store is awaited": (HANDOFF, "solo in -a mma_p", "st [wait_st/wait_ld] +a"),
    "even by its own warp": ("missing_wait", "Wp st [wait_st/wait_ld] st"),
    "a result is no operand yet": ("missing_barrier", "solo in mma commit [-done] mma_t"),
    "a copy feeds a matmul in order": ("missing_barrier", "solo in [cp/mma] mma_t"),
    "a fence after the wait": (TENSOR_FENCE, "solo in mma commit", "-done [after/before] Rt"),
    "a fence before the arrival": (TENSOR_FENCE, "solo in -a after mma_p", "Wp [before] +a"),
    "weights overwrite scores": ("overwritten_read", "solo in mma commit", "-done Rt Wp [sync/Rt]"),
    "a block has started": ("block_not_running", "[meet] +peer -a"),
    "an arrival is awaited": ("block_not_running", "meet +peer [-a]"),
    "a late arrival stays at home": ("operand_space", "meet Wasync wait [+peer/+late] -a"),
    "a block outlives its readers": ("block_not_running", "W meet Rpeer [meet]"),
    "a block's write is ordered": (HANDOFF, "meet W [meet/sync] Rpeer meet"),
}


def spelt(role, right):
    words = (
        it.strip("[]").partition("/")[0 if right else 2] if "[" in it else it for it in role.split()
    )
    return " ".join(words)


@pytest.mark.parametrize("name", TWINS)
def test_a_fault_is_found_and_its_twin_is_proved(name):
    code, *roles = TWINS[name]
    assert found(*(spelt(it, True) for it in roles)) == set()
    assert code in found(*(spelt(it, False) for it in roles))


def test_matmuls_on_one_accumulator_need_no_wait():
    assert found("solo in mma mma mma commit", "-done Rt") == set()


def test_a_warp_keeps_its_own_lanes_in_order_unless_another_shares_them():
    roles = "solo in mma commit", "-done ld st wait"
    assert (found(*roles), found(*roles, warps=8)) == (set(), {"missing_barrier"})


def test_a_schedule_with_no_tensor_fence_gets_a_note():
    report = kernel("solo in mma commit", "-done Rt").verify("sm_100a")
    assert report.verdict == "proved" and TENSOR_FENCE in {it.code for it in report.notes}


@pytest.mark.parametrize(
    ("warps", "solo", "rows", "expected"),
    [
        ([4, 5, 6, 7], False, (0, 128), set()),
        ([2, 3, 4, 5], False, (0, 128), set()),
        ([0, 1, 2], False, (0, 128), {"instruction_issue"}),
        ([5], False, (32, 32), set()),
        ([5], False, (0, 32), {"instruction_issue"}),
        ([5], True, (32, 32), {"instruction_issue"}),
    ],
)
def test_a_warp_reaches_one_quarter_of_tensor_memory(warps, solo, rows, expected):
    s = Schedule("lanes")
    s.role("r", warps, solo=solo).load(s.region("t", (128, 8), "f32", space="tensor").part(*rows))
    assert codes(s, "sm_100a") == expected


def test_tensor_memory_is_given_out_in_a_power_of_two_of_columns():
    s = kernel("Wp")
    s.region("wide", (256, 40), "bf16", 2, space="tensor")
    lowering = s.lower("sm_100a")
    assert {name: (it.offset, it.stride) for name, it in lowering.tensor_regions.items()} == {
        "t": (0, 8),
        "u": (8, 8),
        "p": (4, 4),
        "wide": (16, 40),
    }
    assert lowering.tensor_columns == 128
    s.region("more", (128, 417), "f32", space="tensor")
    assert codes(s, "sm_100a") == {"tensor_memory_exceeded"}


def accumulating(*shapes, dtype="f32", pair=False):
    s = Schedule("accumulator")
    rows, r = min(shapes[0] >> pair, 128), s.role("issuer", [0], solo=True)
    a, total = s.region("a", (128, 64), "f16"), s.region("t", (rows, 64), dtype, space="tensor")
    rank, done = s.cluster(2), s.barrier("done")
    r.load(a), r.fence(), r.sync("cluster")
    for m in shapes:
        with r.when(rank == 0):
            r.compute([a, a], [total], instruction=(m, 64, 16), asynchronous=True, pair=pair)
            r.tensor_commit(done), r.wait(done)
    r.sync("cluster")
    return s


@pytest.mark.parametrize(
    ("m", "options", "columns"),
    [(128, {"dtype": "f16"}, 64), (64, {}, 64), (128, {"pair": True}, 32), (32, {}, 16)],
)
def test_the_instruction_decides_the_columns_of_its_accumulator(m, options, columns):
    assert accumulating(m, **options).lower("sm_100a").tensor_regions["t"].columns == columns


def test_instructions_on_one_accumulator_agree_on_its_lanes():
    assert codes(accumulating(128, 128), "sm_100a") == set()
    assert codes(accumulating(128, 64), "sm_100a") == {"layout_mismatch"}


@pytest.mark.parametrize(
    ("blocks", "pairs", "expected"),
    [(2, [True, True], set()), (2, [True, False], {"bad_cluster"}), (1, [True], {"bad_cluster"})],
)
def test_all_of_tcgen05_works_for_a_pair_or_none(blocks, pairs, expected):
    s = kernel("solo in meet")
    rank, t = s.cluster(blocks), s.region("t", (128, 8), "f32", space="tensor")
    with s.role("issuer", [4], solo=True) as r:
        r.sync("cluster")
        with r.when(rank == 0):
            for pair in pairs:
                r.compute(["x"], [t], asynchronous=True, pair=pair)
            r.tensor_commit("done", blocks=range(blocks))
        r.wait("done")
    assert codes(s, "sm_100a") == expected


@pytest.mark.parametrize(
    ("warps", "expected"), [(4, set()), (8, {HANDOFF, "lapped_phase", "unsatisfied_wait"})]
)
def test_one_thread_may_free_the_operands_of_its_own_warpgroup(warps, expected):
    s = Schedule("ring")
    a, full, empty = s.region("a", (64, 64), "f16"), s.barrier("full"), s.barrier("empty")
    with s.role("producer", [0], solo=True) as r, r.loop(3) as k:
        r.wait(empty, parity=k ^ 1), r.arrive(full, bytes=a.nbytes), r.load(a, barrier=full)
    with s.role("consumer", range(4, 4 + warps)) as r, r.loop(3) as k:
        r.wait(full, parity=k)
        r.compute([a, a], instruction="m64n64k16", asynchronous=True)
        r.wait_async(), r.arrive(empty, elected=True)
    assert codes(s) == expected


def two_writers(first, second, **placement):
    s = Schedule("parts")
    x = s.region("x", (8, 64), "f16", 2)
    y = s.region("y", (8, 64), "f16", within=x, **placement)
    s.role("one", [0]).load(first(x, y))
    s.role("other", [1]).load(second(x, y))
    return codes(s)


@pytest.mark.parametrize(
    ("first", "second", "placement", "meet"),
    [
        (lambda x, y: x.part(0, 4), lambda x, y: x.part(4, 4), {}, False),
        (lambda x, y: x.part(0, 5), lambda x, y: x.part(4, 4), {}, True),
        (lambda x, y: x.part(0, 4), lambda x, y: x.part(32, 32, axis=1), {}, True),
        (lambda x, y: x.part(4, 4).part(2, 2), lambda x, y: x.part(0, 6), {}, False),
        (lambda x, y: x, lambda x, y: y, {"offset": 1024}, False),
        (lambda x, y: x, lambda x, y: y, {"offset": 1008}, True),
        (lambda x, y: x.at(1), lambda x, y: y, {"offset": 16}, True),
        (lambda x, y: x.part(0, 32, 1), lambda x, y: y.part(32, 32, 1), {}, False),
        (lambda x, y: x.part(0, 32, 1), lambda x, y: y.part(32, 32, 1), {"offset": 16}, True),
        (
            lambda x, y: x.part(0, 32, 1),
            lambda x, y: y.part(32, 32, 1),
            {"layout": Layout(swizzle=64)},
            True,
        ),
    ],
)
def test_two_accesses_race_only_where_their_bytes_meet(first, second, placement, meet):
    assert two_writers(first, second, **placement) == ({"unordered_writes"} if meet else set())


def test_a_read_needs_all_its_parts_written():
    s = sketch()
    x, r = s.region("y", (8, 8), "f16"), s.role("r", [0], solo=True)
    r.load(x.part(0, 4)), r.store(x.part(1, 3))
    assert codes(s) == set()
    r.store(x)
    assert codes(s) == {"unwritten_read"}


@pytest.mark.parametrize(
    ("placement", "expected"),
    [
        ({"within": "x", "offset": 8192 - 128}, set()),
        ({"within": "x", "offset": 8192}, {"layout_out_of_bounds"}),
        ({"within": "x", "offset": 16}, {"operand_alignment"}),
        ({"within": "y"}, {"undeclared_name"}),
    ],
)
def test_a_region_must_lie_legally_within_its_host(placement, expected):
    s = sketch()
    s.role("r", [0]).load(s.region("y", (8, 8), "f16", **placement), barrier=s.barrier("b"))
    assert codes(s) == expected


def branches(*names):
    s = Schedule("branches")
    s.role("one", [0]).sync(name=names[0])
    s.role("other", [1]).sync(name=names[1])
    report = s.verify("sm_89")
    notes = [it.code for it in report.notes if it.code != "redundant_barrier"]
    return [it.code for it in report.findings], notes


def test_roles_must_meet_at_one_sync():
    assert branches("top", "top") == ([], [])
    assert branches("then", "else") == (["divergent_sync"], [])
    assert branches(None, None) == ([], ["divergent_sync"])
    assert "divergent_sync" not in str(sketch("W sync", "sync R").verify("sm_89"))


@pytest.mark.parametrize("order", [1, -1])
def test_syncs_with_no_name_are_told_apart_by_the_order_of_their_lines(order):
    s = Schedule("lines")
    syncs = [
        lambda r: r.sync(),
        lambda r: r.sync(),
    ]
    for number, own in enumerate((syncs, syncs[::order])):
        r = s.role(f"r{number}", [number])
        for sync in own:
            sync(r)
    assert ("divergent_sync" in str(s.verify("sm_89"))) == (order == -1)


@pytest.mark.parametrize(("loads", "noted"), [(3, False), (4, True)])
def test_a_bulk_load_that_nobody_waits_for_is_noted(loads, noted):
    s = Schedule("prefetch")
    x, full = s.region("x", (8, 8), "f16", 2), s.barrier("full", stages=2)
    with s.role("r", [0], solo=True) as r, r.loop(loads) as k:
        r.arrive(full, k, bytes=x.nbytes), r.load(x, k, barrier=full)
        with r.when(k < 3):
            r.wait(full, k, parity=k // 2)
    report = s.verify("sm_90")
    assert (report.verdict, "in_flight_at_exit" in str(report)) == ("proved", noted)


@pytest.mark.parametrize(
    "change",
    [
        lambda s, r: s.cluster(1),
        lambda s, r: s.region("t", (128, 8), "f32", space="tensor"),
        lambda s, r: s.region("y", (8,), "f32", within="x"),
        lambda s, r: r.load(s.region("y", (8,), "f32").part(0, 4)),
        lambda s, r: r.load(s.region("y", (8,), "f32").on(0)),
        lambda s, r: r.load("x", barrier="b", pair=True),
        lambda s, r: r.arrive("b", blocks=0),
        lambda s, r: r.sync(name="top"),
        lambda s, r: r.sync("cluster"),
        lambda s, r: r.fence("global"),
        lambda s, r: r.wait_async(queue="tensor_load"),
        lambda s, r: r.tensor_commit("b"),
        lambda s, r: r.tensor_fence("after"),
    ],
)
def test_the_second_format_is_written_only_for_what_needs_it(change):
    s = sketch("W +b")
    old = s.to_dict()["format"]
    change(s, s.role("q", [5]))
    document = s.to_dict()
    assert (old, document["format"]) == ("tessera-schedule/1", "tessera-schedule/2")
    assert Schedule.from_dict(document).to_dict() == document
    with pytest.raises(Refusal, match="schedule_malformed"):
        Schedule.from_dict(document | {"format": old})
