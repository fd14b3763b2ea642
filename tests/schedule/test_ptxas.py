"""Holds the NVIDIA targets to the assembler, which needs no GPU."""

import importlib.util
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tessera.schedule import TARGETS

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
            f"{body}\nret;\n}}\n"
        )
        command = [ptxas, "-O0", f"-arch={target}", "k.ptx", "-o", "k.cubin"]
        return subprocess.run(command, cwd=folder, capture_output=True).returncode == 0

    return run


def vector(prefix, count):
    return "{" + ", ".join(f"{prefix}{number}" for number in range(max(count, 1))) + "}"


def instruction(shape, dtype):
    m, n, k = map(int, re.findall(r"\d+", shape))
    kind = dtype.replace("i8", "s8")
    total, letter = {"f64": ("f64", "d"), "i8": ("s32", "r"), "u8": ("s32", "r")}.get(
        dtype, ("f32", "f")
    )
    if m == 64:
        scales = "" if total == "s32" else ", 1, 1" + ", 0, 0" * (k == 16)
        head = f"wgmma.mma_async.sync.aligned.{shape}.{total}.{kind}.{kind}"
        return f"{head} {vector(letter, n // 2)}, w0, w1, p{scales};"
    width, prefix = (2048, "d") if dtype == "f64" else (1024, "r")
    counts = [m * k * BITS[dtype] // width, k * n * BITS[dtype] // width, m * n // 32]
    head = f"mma.sync.aligned.{shape}.row.col.{total}.{kind}.{kind}.{total}"
    if m * n == 256:
        types = "f32.f32" if dtype == "f16" else f"{total}.{kind}.{kind}.{total}"
        head = f"wmma.mma.sync.aligned.row.col.{shape}.{types}"
        counts = [8, 8, 8] if dtype == "f16" else counts
    elif (shape, dtype) == ("m8n8k4", "f16"):
        counts = [2, 2, 8]
    a, b, c = vector(prefix, counts[0]), vector(prefix, counts[1]), vector(letter, counts[2])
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
