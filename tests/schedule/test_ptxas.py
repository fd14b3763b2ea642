"""Holds the NVIDIA targets to the assembler, which needs no GPU."""

import importlib.util
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from conformance.schedules import lane_schedule_places as places
from tessera.schedule import TARGETS, Schedule
from tests.schedule.single import copy, matrix
from tests.schedule.sketch import sketch

pytestmark = pytest.mark.ptxas
NVIDIA = [name for name in TARGETS if name.startswith("sm_")]
BITS = {"f64": 64, "tf32": 32, "f16": 16, "bf16": 16, "i8": 8, "u8": 8, "e4m3": 8, "e5m2": 8}
FEATURES = {
    "async_copy": "cp.async.ca.shared.global [r0], [w0], 16;",
    "mbarrier": "mbarrier.test_wait.parity.shared.b64 p, [r0], 1;",
    "byte_count_barrier": "mbarrier.arrive.expect_tx.shared.b64 w1, [r0], 16;",
    "bulk_copy": "cp.async.bulk.global.shared::cta.bulk_group [w0], [r0], 16;",
    "wgmma": "wgmma.fence.sync.aligned;",
    "cluster": "barrier.cluster.arrive;",
    "tcgen05": "tcgen05.fence::before_thread_sync;",
}


@pytest.fixture(scope="module")
def assembles(tmp_path_factory):
    package = importlib.util.find_spec("nvidia")
    folders = package.submodule_search_locations if package else ()
    wheels = [str(it) for folder in folders for it in Path(folder).glob("cuda_nvcc/bin/ptxas")]
    ptxas = next(iter(wheels), None) or shutil.which("ptxas")
    if not ptxas:
        pytest.skip("ptxas: pip install nvidia-cuda-nvcc-cu12")
    offered = subprocess.run([ptxas, "--help"], capture_output=True, text=True).stdout
    folder = tmp_path_factory.mktemp("ptx")

    def run(target, body):
        if f"'{target}'" not in offered:
            pytest.skip(f"ptxas: this one does not know {target}")
        (folder / "k.ptx").write_text(
            f".version 8.7\n.target {target}\n.address_size 64\n.visible .entry k() {{\n"
            ".reg .b32 r<256>; .reg .f32 f<256>; .reg .f64 d<16>; .reg .b64 w<2>; .reg .pred p;\n"
            ".reg .b16 h;\n"
            f"{body}\nret;\n}}\n"
        )
        command = [ptxas, "-O0", f"-arch={target}", "k.ptx", "-o", "k.cubin"]
        return subprocess.run(command, cwd=folder, capture_output=True).returncode == 0

    return run


def vector(prefix, count):
    return "{" + ", ".join(f"{prefix}{number}" for number in range(max(count, 1))) + "}"


def instruction(shape, dtype, other=None, total=None):
    """On an A of `dtype` and a B of `other`, into an accumulator of `total`."""
    m, n, k = map(int, re.findall(r"\d+", shape))
    total = total or {"f64": "f64", "i8": "i32", "u8": "i32"}.get(dtype, "f32")
    kind, second, into = (re.sub("^i", "s", it) for it in (dtype, other or dtype, total))
    letter, packed = {"f64": "d", "f32": "f"}.get(total, "r"), 2 if "16" in total else 1
    if m == 64:
        scales = "" if dtype in ("i8", "u8") else ", 1, 1" + ", 0, 0" * (k == 16)
        head = f"wgmma.mma_async.sync.aligned.{shape}.{into}.{kind}.{second}"
        return f"{head} {vector(letter, n // 2 // packed)}, w0, w1, p{scales};"
    width, prefix = (2048, "d") if dtype == "f64" else (1024, "r")
    counts = [m * k * BITS[dtype] // width, k * n * BITS[dtype] // width, m * n // 32]
    head = f"mma.sync.aligned.{shape}.row.col.{into}.{kind}.{second}.{into}"
    if m * n == 256:
        types = f"{into}.{into}" if kind == second == "f16" else f"{into}.{kind}.{second}.{into}"
        head = f"wmma.mma.sync.aligned.row.col.{shape}.{types}"
        counts = [8, 8, 8] if dtype == "f16" else counts
    elif (shape, dtype) == ("m8n8k4", "f16"):
        counts = [2, 2, 8]
    a, b = vector(prefix, counts[0]), vector(prefix, counts[1])
    c = vector(letter, counts[2] // packed)
    return f"{head} {c}, {a}, {b}, {c};"


def pairs(target):
    return {(shape, it) for shape, dtypes in TARGETS[target].instructions.items() for it in dtypes}


@pytest.mark.parametrize("target", NVIDIA)
def test_a_target_has_a_feature_if_and_only_if_it_assembles(target, assembles):
    found = {name for name, body in FEATURES.items() if assembles(target, body)}
    assert found == TARGETS[target].features


@pytest.mark.parametrize("target", NVIDIA)
def test_a_target_has_an_instruction_if_and_only_if_it_assembles(target, assembles):
    listed = sorted(set().union(*map(pairs, NVIDIA)))
    for widths in ("m(?!64)", "m64n(8|24|40|48)k", "m64n256k16"):  # wgmma has 32 widths
        group = [pair for pair in listed if re.match(widths, pair[0])]
        present = [pair for pair in group if pair in pairs(target)]
        assert assembles(target, "\n".join(instruction(*pair) for pair in present))
        absent = [pair for pair in group if pair not in present][: 1 if "n" in widths else None]
        assert [pair for pair in absent if assembles(target, instruction(*pair))] == []


def is_proved(schedule, target):
    return schedule.verify(target).verdict == "proved"


@pytest.mark.parametrize(
    ("shape", "dtypes"),
    [
        ("m16n8k16", ("f16", "bf16")),
        ("m16n8k32", ("i8", "u8", "e4m3", "e5m2")),
        ("m16n16k16", ("i8", "u8")),
        ("m64n8k16", ("f16", "bf16")),
    ],
)
def test_types_go_together_if_and_only_if_they_assemble(shape, dtypes, assembles):
    forms = [(a, b, None) for a, b in zip(dtypes, dtypes[1:] + dtypes[:1], strict=True)]
    forms += [(a, a, total) for a in dtypes[::2] + dtypes[1:2] for total in ("f16", "f32", "i32")]
    for a, b, total in forms:
        proved = is_proved(matrix(shape, a, b, total), "sm_90a")
        assert proved == assembles("sm_90a", instruction(shape, a, b, total)), (a, b, total)


WGMMA = "wgmma.mma_async.sync.aligned.m64n8k{} {{f0, f1, f2, f3}}, {}, p, 1, 1, {};"
TCGEN05 = "tcgen05.mma.cta_group::1.kind::f16 {}, r1, p;"
BULK = "cp.async.bulk.shared::{}.mbarrier::complete_tx::bytes{} [r0], [{}], {}, [r1]{};"
MULTICAST = ".multicast::cluster"
HALVES, FRAGMENT = "16.f32.f16.f16", "{r0, r1, r2, r3}"
RULES = {
    "sm_90a": [
        (matrix("m64n8k16", a="register"), WGMMA.format(HALVES, f"{FRAGMENT}, w1", "0")),
        (matrix("m64n8k16", b="register"), WGMMA.format(HALVES, f"w0, {FRAGMENT}", "0, 0")),
        (matrix("m64n8k16", k_major=False), WGMMA.format(HALVES, "w0, w1", "0, 1")),
        (
            matrix("m64n8k8", "tf32", k_major=False),
            WGMMA.format("8.f32.tf32.tf32", "w0, w1", "0, 1"),
        ),
        (
            matrix("m64n8k32", "e4m3", k_major=False),
            WGMMA.format("32.f32.e4m3.e4m3", "w0, w1", "0, 1"),
        ),
        (copy(20), BULK.format("cluster.global", "", "w0", 20, "")),
        (copy(32), BULK.format("cluster.global", "", "w0", 32, "")),
        (copy(32, "shared"), BULK.format("cta.shared::cta", "", "r2", 32, "")),
        (copy(32, "shared", ["rank ^ 1"]), BULK.format("cluster.shared::cta", "", "r2", 32, "")),
        (copy(32, "global", [0, 1]), BULK.format("cluster.global", MULTICAST, "w0", 32, ", h")),
        (
            copy(32, "shared", [0, 1]),
            BULK.format("cluster.shared::cta", MULTICAST, "r2", 32, ", h"),
        ),
        (copy(2, bulk=False), "cp.async.ca.shared.global [r0], [w0], 2;"),
        (copy(4, bulk=False), "cp.async.ca.shared.global [r0], [w0], 4;"),
        (copy(4, "shared", bulk=False), "cp.async.ca.shared.shared [r0], [r1], 4;"),
    ],
    "sm_100a": [
        (matrix("m128n8k16", a="tensor", into="tensor"), TCGEN05.format("[r0], [r2], w1")),
        (matrix("m128n8k16", b="tensor", into="tensor"), TCGEN05.format("[r0], w0, [r2]")),
        (matrix("m128n8k16", a="tensor"), TCGEN05.format("{f0, f1}, [r2], w1")),
    ],
}


@pytest.mark.parametrize("target", RULES)
def test_operands_and_sizes_are_legal_if_and_only_if_they_assemble(target, assembles):
    verdicts = [(body, is_proved(schedule, target)) for schedule, body in RULES[target]]
    assert verdicts == [(body, assembles(target, body)) for body, _ in verdicts]


def test_what_goes_to_another_block_is_legal_if_and_only_if_it_assembles(assembles):
    bodies = {
        "threads": "st.shared::cluster.b32 [r0], r1;",
        "copy": "cp.async.ca.shared::cluster.global [r0], [w0], 16;",
        "bulk": BULK.format("cluster.global", "", "w0", 32, ""),
        "bulk_store": "cp.async.bulk.global.shared::cluster.bulk_group [w0], [r0], 16;",
        "late": "cp.async.mbarrier.arrive.noinc.shared::cluster.b64 [r0];",
        "commit": "tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [r0];",
        "paired": "tcgen05.mma.cta_group::2.kind::f16 [r0], w0, w1, r1, p;",
    }
    proved = {way for way in bodies if is_proved(places.across_blocks({"way": way}), "sm_100a")}
    assert proved == {way for way, body in bodies.items() if assembles("sm_100a", body)}


def test_a_proxy_fence_comes_with_bulk_copies(assembles):
    for target in ("sm_89", "sm_90"):
        assert is_proved(sketch("fence"), target) == assembles(target, "fence.proxy.async;")


def test_static_shared_memory_ends_where_lowering_says(assembles):
    for size in (48 * 1024, 48 * 1024 + 16):
        s = Schedule("static")
        s.role("r", [0]).load(s.region("x", (size,), "u8"))
        body = f".shared .b8 x[{size}]; st.volatile.shared.b8 [x], h;"
        assert s.lower("sm_80").dynamic_shared != assembles("sm_80", body)


def test_the_named_barriers_and_the_columns_that_lowering_gives_assemble(assembles):
    most = TARGETS["sm_100a"].named_barriers
    assert [assembles("sm_100a", f"bar.sync {it};") for it in (most - 1, most)] == [True, False]
    allocate = "tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [r0], {};"
    for columns in (8, 96, 512, 513):
        s = Schedule("columns")
        s.role("all", range(4)).load(s.region("t", (128, columns), "f32", space="tensor"))
        given = s.lower("sm_100a").tensor_columns if is_proved(s, "sm_100a") else None
        assert (given is None) == (columns > 512)
        assert assembles("sm_100a", allocate.format(given or 1024)) == (given is not None)
