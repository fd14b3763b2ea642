import pytest

from tessera import Refusal
from tessera.schedule import TARGETS, Layout, Schedule, Target
from tests.schedule.sketch import codes, sketch


def with_regions(*shapes, dtype="u8", **settings):
    s = Schedule("regions")
    r = s.role("all", [0])
    for number, dims in enumerate(shapes):
        r.load(s.region(f"r{number}", dims, dtype, **settings))
    return s


def matmul(a=(16, 16), b=(16, 8), total=(16, 8), layout=None, dtype="f16", shape="m16n8k16"):
    s = Schedule("matmul")
    operands = [s.region("a", a, dtype, layout=layout), s.region("b", b, dtype)]
    with s.role("all", [0]) as r:
        r.compute(writes=operands)
        r.sync()
        r.compute(operands, [s.region("c", total, "f32", space="register")], instruction=shape)
    return s


CHANGES = {
    "region": (lambda s: s.role("q", [5]).load("ghost"), "undeclared_name"),
    "barrier": (lambda s: s.role("q", [5]).wait("ghost"), "undeclared_name"),
    "variable": (lambda s: s.role("q", [5]).wait("b", stage="k"), "undeclared_name"),
    "role": (lambda s: s.barrier("c", arrivers=["ghost"]), "undeclared_name"),
    "second region": (lambda s: s.region("x", (4,), "f32"), "duplicate_name"),
    "second barrier": (lambda s: s.barrier("b"), "duplicate_name"),
    "second role": (lambda s: s.role("r0", [5]).commit(), "duplicate_name"),
    "no warps": (lambda s: s.role("q", []).commit(), "empty_role"),
    "no actions": (lambda s: s.role("q", [5]), "empty_role"),
    "shared warp": (lambda s: s.role("q", [1, 2]).commit(), "warp_overlap"),
    "warp 32": (lambda s: s.role("q", [32]).commit(), "too_many_warps"),
    "deep stage": (lambda s: s.role("q", [5]).wait("b", stage=1), "stage_out_of_range"),
    "negative stage": (lambda s: s.role("q", [5]).wait("b", stage=-1), "stage_out_of_range"),
    "feature": (lambda s: s.require("clusters"), "unsupported_feature"),
    "outsider": (
        lambda s: s.role("q", [5]).arrive(s.barrier("c", arrivers=["r0"])),
        "role_not_permitted",
    ),
    "copy to registers": (
        lambda s: s.role("q", [5]).load(
            s.region("y", (4,), "f32", space="register"), asynchronous=True
        ),
        "operand_space",
    ),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_structural_fault_gets_its_finding_at_its_line(name):
    s, (change, code) = sketch("W +b", "-b R"), CHANGES[name]
    change(s)
    (finding,) = s.verify("sm_90").findings
    assert (finding.code, finding.where.file) == (code, __file__)


def test_all_findings_come_in_one_report():
    s = sketch("W", "R", "-b")
    s.region("vast", (2**32, 2**32), "f32")
    s.require("wgmma")
    s.role("lost", [40]).load("ghost")
    assert codes(s, "sm_80") == {
        *("unsynchronised_handoff", "unsatisfied_wait", "shared_memory_exceeded"),
        *("unsupported_feature", "too_many_warps", "undeclared_name"),
    }


def test_the_lanes_of_a_target_decide_how_many_warps_fit():
    s = sketch("W", warps=17)
    assert (codes(s, "sm_90"), codes(s, "gfx942")) == (set(), {"too_many_warps"})


def test_alignment_padding_counts_against_shared_memory():
    assert codes(with_regions((16,), (32 * 1024 - 16,)), "portable") == set()
    assert codes(with_regions((8,), (32 * 1024 - 8,)), "portable") == {"shared_memory_exceeded"}
    assert codes(with_regions((8,), (32 * 1024 - 8,), align=8), "portable") == set()


def test_64_kib_fits_sm_86_as_dynamic_shared_memory():
    assert with_regions((64, 1024)).lower("sm_86").dynamic_shared
    assert not with_regions((48, 1024)).lower("sm_86").dynamic_shared
    assert not with_regions((64, 1024)).lower("gfx942").dynamic_shared


@pytest.mark.parametrize(
    ("layout", "found"),
    [
        (Layout(padding=8), set()),
        (Layout(strides=(72, 1), padding=8), set()),
        (Layout(strides=(1, 16)), set()),
        (Layout(strides=(1, 24), padding=8), set()),
        (Layout(swizzle=32), set()),
        (Layout(strides=(72, 1)), {"layout_out_of_bounds"}),
        (Layout(offset=16), {"layout_out_of_bounds"}),
        (Layout(strides=(-64, 1)), {"layout_out_of_bounds"}),
        (Layout(strides=(1,)), {"layout_rank"}),
        (Layout(strides=(32, 1)), {"layout_overlap"}),
        (Layout(swizzle=24), {"bad_swizzle"}),
        (Layout(swizzle=128), {"bad_swizzle"}),
        (Layout(swizzle=0), {"bad_swizzle"}),
        (Layout(padding=4), {"operand_alignment"}),
    ],
)
def test_a_layout_is_held_to_its_region_and_its_instruction(layout, found):
    assert codes(matmul(a=(16, 64), layout=layout)) == found


def test_interleaved_strides_overlap_only_if_they_meet():
    assert codes(with_regions((3, 2), layout=Layout(strides=(2, 3), padding=3))) == set()
    meeting = with_regions((4, 3), layout=Layout(strides=(2, 3), padding=3))
    assert codes(meeting) == {"layout_overlap"}


@pytest.mark.parametrize(
    ("read_as", "found"),
    [
        (Layout(strides=(64, 1), swizzle=8), set()),
        (None, set()),
        (Layout(), {"layout_mismatch"}),
        (Layout(strides=(1, 64), swizzle=8), {"layout_mismatch"}),
    ],
)
def test_layouts_committed_to_on_one_region_must_agree(read_as, found):
    s = sketch()
    with s.role("all", [0]) as r:
        r.load("x", layout=Layout(swizzle=8))
        r.sync()
        r.store("x", layout=read_as)
    assert codes(s) == found


@pytest.mark.parametrize("dims", [{"a": (16, 8)}, {"b": (8, 8)}, {"total": (8, 16)}, {"a": (256,)}])
def test_each_operand_must_tile_under_its_own_shape(dims):
    assert codes(matmul()) == set()
    assert codes(matmul(**dims)) == {"operand_shape"}


def test_an_instruction_is_held_to_the_target_by_shape_and_type():
    assert codes(matmul(), "sm_70") == {"unsupported_feature"}
    assert codes(matmul(shape=(8, 8, 4)), "sm_70") == set()
    assert codes(matmul(shape=(8, 8, 4), dtype="bf16"), "sm_70") == {"unsupported_feature"}


@pytest.mark.parametrize(
    ("words", "last_without", "first_with"),
    [
        ("Wasync wait_async", "sm_70", "sm_80"),
        ("fence", "sm_89", "sm_90"),
        ("W fence sync Rasync", "sm_100", "sm_90a"),
    ],
)
def test_actions_imply_their_features(words, last_without, first_with):
    assert codes(sketch(words), last_without) == {"unsupported_feature"}
    assert codes(sketch(words), first_with) == set()


@pytest.mark.parametrize("target", TARGETS)
def test_plain_barriers_need_no_feature(target):
    assert codes(sketch("W +b sync", "-b R sync"), target) == set()


def test_an_incomplete_target_does_not_claim_to_know():
    device = Target("device", 65536, features=["async_copy"], complete=False)
    (finding,) = matmul().verify(device).findings
    assert finding.message == "m16n8k16 is not known to be supported on device"


def test_lower_derives_offsets_slots_warps_and_sizes():
    s = Schedule("lowered")
    x = s.region("x", (3, 3), "f16", stages=2)
    y = s.region("y", (4, 8), "f32", layout=Layout(padding=1), align=128)
    s.region("z", (99,), "f32", space="register")
    plain, full = s.barrier("plain", stages=2), s.barrier("full", stages=3)
    with s.role("p", [1]) as r:
        r.compute(writes=[x, y])
        r.arrive(plain)
    s.role("c", [5, 4]).wait(full, parity=1)
    assert s.lower("sm_90").to_dict() == {
        "target": "sm_90",
        "regions": {
            "x": {"offset": 0, "stride": 32, "bytes": 50},
            "y": {"offset": 128, "stride": 256, "bytes": 144},
        },
        "barriers": {
            "plain": {"first": 0, "stages": 2, "offset": None},
            "full": {"first": 2, "stages": 3, "offset": 272},
        },
        "first_warps": {"p": 1, "c": 4},
        "shared_bytes": 296,
        "threads": 192,
        "dynamic_shared": False,
    }


def test_lower_refuses_what_is_not_proved():
    with pytest.raises(Refusal, match=r"(?s)schedule_faulty.*missing_barrier"):
        sketch("W R").lower("sm_90")
    with pytest.raises(Refusal, match="budget_exhausted"):
        sketch("W sync R").lower("sm_90", budget=10)
    with pytest.raises(Refusal, match=r"unknown_target.*sm_90a"):
        sketch("W").lower("sm90")


def test_a_schedule_without_roles_is_not_proved():
    report = Schedule("nothing").verify("sm_90")
    assert (report.verdict, [it.code for it in report.findings]) == ("faulty", ["empty_role"])
    assert 'the schedule "nothing" has no role' in str(report)
