"""Each rule of a single instruction, beside a twin that keeps it; and where things are placed."""

import pytest

from tessera.schedule import TARGETS, Layout, Schedule, Target
from tests.schedule.single import copy, matrix
from tests.schedule.sketch import codes, sketch

WGMMA, MMA, TCGEN05 = "m64n16k16", "m16n8k16", "m128n16k16"
ISSUE, SPACE, LAYOUT = "instruction_issue", "operand_space", "operand_layout"
LACKING = "unsupported_feature"
HOPPER = {
    "one warp": (ISSUE, matrix(WGMMA, warps=[0]), matrix(MMA, warps=[0])),
    "no warpgroup": (ISSUE, matrix(WGMMA, warps=range(1, 5)), matrix(WGMMA, warps=range(4, 8))),
    "one thread": (ISSUE, matrix(MMA, solo=True), matrix(MMA)),
    "late mma": (ISSUE, matrix(MMA, asynchronous=True), matrix(WGMMA, asynchronous=False)),
    "B in registers": (SPACE, matrix(WGMMA, b="register"), matrix(WGMMA, a="register")),
    "A in global": (SPACE, matrix(WGMMA, a="global"), matrix(MMA, a="global")),
    "total in shared": (SPACE, matrix(WGMMA, into="shared"), matrix(MMA, into="shared")),
    "bf16 into f16": ("operand_type", matrix(MMA, "bf16", total="f16"), matrix(MMA, total="f16")),
    "transposed bytes": (
        LAYOUT,
        matrix("m64n16k32", "e4m3", k_major=False),
        matrix(WGMMA, k_major=False),
    ),
    "transposed A": (
        LAYOUT,
        matrix("m64n16k8", "tf32", layout=Layout(strides=(1, 128))),
        matrix(WGMMA, layout=Layout(strides=(1, 128))),
    ),
    "padded rows": (
        LAYOUT,
        matrix(WGMMA, layout=Layout(padding=8)),
        matrix(MMA, layout=Layout(padding=8)),
    ),
    "narrow swizzle": (
        "bad_swizzle",
        matrix(WGMMA, layout=Layout(swizzle=8)),
        matrix(WGMMA, layout=Layout(swizzle=16)),
    ),
    "a wgmma that is waited for at once": (
        "missing_fence",
        matrix(WGMMA, asynchronous=False, fenced=False),
        matrix(MMA, fenced=False),
    ),
    "20 bytes": ("copy_size", copy(20), copy(20, bulk=False)),
    "2 bytes": ("copy_size", copy(2, bulk=False), copy(4, bulk=False)),
    "counted bytes": ("copy_size", copy(40, bytes=24), copy(40, bytes=32)),
    "too many bytes": ("copy_size", copy(32, bytes=48), copy(48, bytes=48)),
    "short rows": ("copy_size", copy((4, 8), layout=Layout(padding=8)), copy((4, 8))),
    "unaligned rows": (
        "operand_alignment",
        copy((4, 16), layout=Layout(padding=8)),
        copy((4, 16), layout=Layout(padding=8), bulk=False),
    ),
    "wide swizzle": (
        "bad_swizzle",
        copy((8, 256), layout=Layout(swizzle=256)),
        copy((8, 256), layout=Layout(swizzle=128)),
    ),
    "within a block": (SPACE, copy(32, "shared"), copy(32, "shared", [1])),
}
IN_TENSOR = {"into": "tensor", "warps": [0], "solo": True}
BLACKWELL = {
    "wgmma": (LACKING, matrix(WGMMA), matrix(WGMMA, **IN_TENSOR)),
    "n of 12": (LACKING, matrix("m128n12k16", **IN_TENSOR), matrix("m128n24k16", **IN_TENSOR)),
    "k of 32": (
        LACKING,
        matrix("m128n16k32", **IN_TENSOR),
        matrix("m128n16k32", "i8", **IN_TENSOR),
    ),
    "transposed tf32": (
        LAYOUT,
        matrix("m128n16k8", "tf32", layout=Layout(strides=(1, 128), swizzle=16), **IN_TENSOR),
        matrix("m128n16k8", "tf32", layout=Layout(strides=(1, 128), swizzle=32), **IN_TENSOR),
    ),
    "at once": (ISSUE, matrix(TCGEN05, asynchronous=False, **IN_TENSOR), matrix(MMA)),
    "B in tensor memory": (
        SPACE,
        matrix(TCGEN05, b="tensor", k_major=False, **IN_TENSOR),
        matrix(TCGEN05, a="tensor", **IN_TENSOR),
    ),
    "transposed bytes": (
        LAYOUT,
        matrix("m128n8k32", "e5m2", k_major=False, **IN_TENSOR),
        matrix("m128n16k32", "e5m2", k_major=False, **IN_TENSOR),
    ),
}
RULES = {("sm_90a", name): it for name, it in HOPPER.items()}
RULES |= {("sm_100a", name): it for name, it in BLACKWELL.items()}


@pytest.mark.parametrize(("target", "name"), RULES)
def test_an_instruction_that_breaks_a_rule_is_found_and_its_twin_is_proved(target, name):
    code, faulty, twin = RULES[target, name]
    assert code in codes(faulty, target)
    assert codes(twin, target) == set()


@pytest.mark.parametrize(
    ("shape", "dtype", "targets"),
    [
        ("m16n16k16", "i8", {"gfx908", "gfx90a", "gfx1103"}),
        ("m16n16k32", "i8", {"gfx942"}),
        ("m16n16k8", "bf16", {"gfx908", "gfx90a"}),
        ("m16n16k16", "bf16", {"gfx90a", "gfx942", "gfx1103"}),
        ("m4n4k4", "f64", {"gfx90a", "gfx942"}),
        ("m32n32k4", "tf32", {"gfx942"}),
        ("m32n32k16", "e5m2", {"gfx942"}),
        ("m16n16k16", "u8", {"gfx1103"}),
    ],
)
def test_each_generation_of_amd_has_its_own_instructions(shape, dtype, targets):
    s = matrix(shape, dtype, fenced=False)
    assert {it for it in TARGETS if it.startswith("gfx") and not codes(s, it)} == targets


def test_amd_accumulates_halves_in_halves_only_on_rdna_and_mixes_no_widths():
    s = matrix("m16n16k16", total="f16", fenced=False)
    assert (codes(s, "gfx942"), codes(s, "gfx1103")) == ({"operand_type"}, set())
    assert codes(matrix("m16n16k4", "f16", "f32", fenced=False), "gfx942") == {LACKING}


@pytest.mark.parametrize(
    ("dims", "layout", "unit"),
    [
        ((48,), None, 16),
        ((3, 16), None, 128),
        ((3, 16), Layout(padding=16), 16),
        ((3, 32), Layout(swizzle=32), 256),
        ((3, 128), Layout(swizzle=128), 1024),
    ],
)
def test_every_stage_of_a_bulk_copy_is_aligned_and_no_more(dims, layout, unit):
    place = copy(dims, layout=layout).lower("sm_90").regions["tile"]
    assert (place.offset, place.stride % unit) == (unit, 0)


def test_a_wmma_operand_is_aligned_to_32_bytes():
    s = Schedule("wmma")
    s.region("flags", (3,), "u8")
    tile, r = s.region("tile", (16, 16), "f16"), s.role("r", [0])
    r.load(tile), r.sync(), r.compute([tile, tile], instruction="m16n16k16")
    assert [s.lower(it).regions["tile"].offset for it in ("sm_80", "gfx942")] == [32, 16]


@pytest.mark.parametrize(("start", "found"), [(8, set()), (4, {"operand_alignment"})])
def test_a_bulk_copy_begins_at_an_aligned_byte_of_global_memory(start, found):
    s = sketch()
    array = s.region("array", (64, 4096), "f16", space="global")
    s.role("r", [0]).load("x", source=array.part(start, 64, axis=1), barrier=s.barrier("b"))
    assert codes(s) == found


def test_a_shape_of_64_rows_is_a_warps_on_a_target_with_no_wgmma():
    own = Target("mine", 2**16, instructions={WGMMA: ["f16"]})
    assert (
        codes(matrix(WGMMA, warps=[0], b="register", asynchronous=False, fenced=False), own)
        == set()
    )


def handing_over(*depths, syncs=False):
    s = Schedule("barriers")
    giver, taker = s.role("giver", [0]), s.role("taker", [1])
    for number, depth in enumerate(depths):
        giver.arrive(s.barrier(f"b{number}", stages=abs(depth)))
        taker.wait(f"b{number}", parity=0 if depth < 0 else None)
    if syncs:
        giver.sync(), taker.sync()
    return s


def places(s, target="sm_90"):
    return [(it.first, it.offset) for it in s.lower(target).barriers.values()]


def test_barriers_past_the_sixteenth_go_to_shared_memory():
    assert places(handing_over(8, 8)) == [(0, None), (8, None)]
    assert places(handing_over(8, 9)) == [(0, None), (8, 0)]
    assert places(handing_over(8, 8, syncs=True)) == [(0, None), (8, 0)]
    assert handing_over(8, 7, syncs=True).lower("sm_90").block_sync == 15
    assert places(handing_over(-15, 2)) == [(2, 0), (0, None)]
    assert places(handing_over(1), "gfx942") == [(0, 0)]
    assert places(handing_over(99), Target("mine", 0)) == [(0, None)]


@pytest.mark.parametrize(("roles", "found"), [(15, set()), (16, {"barrier_limit"})])
def test_each_role_that_syncs_takes_a_named_barrier(roles, found):
    s = Schedule("syncs")
    for number in range(roles):
        with s.role(f"r{number}", [2 * number, 2 * number + 1]) as r:
            r.sync("role"), r.sync()
    assert codes(s) == found


@pytest.mark.parametrize(("amount", "found"), [(2**20 - 1, set()), (2**20, {"barrier_limit"})])
def test_a_barrier_counts_in_twenty_bits(amount, found):
    assert codes(sketch("+b", b=amount)) == found
    s = sketch("+b")
    s.role("q", [5]).expect("b", bytes=amount)
    assert codes(s) == found


def test_sm_100_says_that_tcgen05_is_compiled_for_sm_100a():
    s = matrix(TCGEN05, **IN_TENSOR)
    notes = [{it.code for it in s.verify(target).notes} for target in ("sm_100", "sm_100a")]
    assert notes[0] - notes[1] == {"needs_specific_target"}
    assert (codes(s, "sm_100"), codes(s, "sm_90a")) == (set(), {LACKING})
