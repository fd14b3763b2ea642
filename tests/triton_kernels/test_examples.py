"""The kernels in examples/kernels, as their authors would check them."""

import json
import re
import runpy
import shlex
from bisect import bisect

import pytest

from conformance.triton_kernels import mutants
from conformance.triton_kernels.sources import defined
from tessera.schedule import Schedule, assert_proved, compile_triton, from_triton

pytestmark = pytest.mark.triton

MATMUL = {"a": "*fp16", "b": "*fp16", "c": "*fp16", "M": "i32", "N": "i32:16", "K": "i32:16"}
ATTENTION = dict.fromkeys(["q", "k", "v", "out"], "*fp16") | {"scale": "fp32", "length": "i32"}
PATTERNS = {"sm_80": "async_copy_global", "sm_90a": "warp_group_dot", "sm_100a": "tc_gen5_mma"}


def kernel_of(name):
    return runpy.run_path(str(mutants.EXAMPLES / f"{name}.py"))[name]


@pytest.mark.parametrize("target", PATTERNS)
def test_the_plain_kernels_are_proved(target):
    matmul = compile_triton(kernel_of("matmul"), target, MATMUL, {"TILE": 64})
    assert PATTERNS[target] in matmul.asm["ttgir"]
    assert "13 ways" in assert_proved(matmul, {"K": range(385)}).scope
    attention = compile_triton(kernel_of("attention"), target, ATTENTION, {"QUERIES": 64})
    assert_proved(attention, {"length": range(1, 300)}, grid="(length + 63) // 64")


def test_what_triton_compile_returns_is_read_like_the_short_compilation(monkeypatch, tmp_path):
    import triton
    from triton.experimental.gluon._runtime import GluonASTSource

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))  # a cached kernel names an earlier file
    with defined(mutants.text_of("hopper_matmul")) as names:
        short = compile_triton(names["matmul"], "sm_90a", mutants.SIGNATURE)
        layout = ",NVMMASharedLayout(32, 16)>"
        types = {key: it.replace(">", layout) for key, it in mutants.SIGNATURE.items()}
        source = GluonASTSource(names["matmul"], types | {"STAGES": "constexpr"}, {"STAGES": 3})
        whole = triton.compile(source, triton.backends.compiler.GPUTarget("cuda", 90, 32))
        schedules = [from_triton(it, {"tiles": 3, "steps": range(1, 9)}) for it in (short, whole)]
    texts = [re.sub(r'"file": "[^"]*"', "", json.dumps(it.to_dict())) for it in schedules]
    assert texts[0] == texts[1]
    assert schedules[1].verify("sm_90").verdict == "proved"


def places_in(report):
    found = {it.where.line for own in report.findings for it in (own, *own.related)}
    repairs = " ".join(it.repair or "" for it in report.findings)
    return found, set(map(int, re.findall(r"at line (\d+)", repairs)))


MUTANTS = [it for kernel in mutants.TARGETS for it in mutants.mutants(kernel)]


@pytest.mark.parametrize("mutant", MUTANTS, ids=lambda it: f"{it.kernel}:{it.line} {it.change}")
def test_each_wait_arrival_and_fence_is_needed_as_it_stands(mutant):
    """A wrong number is mended at its own line. What is deleted has no line, so the finding is at
    an access of the same partition, or at the wait that it fed."""
    report, lines = mutants.report_of(mutant.kernel, mutant.text), mutant.text.split("\n")
    if (mutant.kernel, mutant.call) == ("blackwell_matmul", "blackwell.fence_async_shared()"):
        assert report.verdict == "proved"  # within one partition, the compiler puts it back
        return
    assert report.verdict == "faulty"
    named, mended = places_in(report)
    slot = re.search(r"(\w+)\.index", mutant.call)
    if mutant.change != "deleted" and mended:
        assert mutant.line in mended
    elif slot and "wait" not in mutant.call:
        assert any(f"mbarrier.wait({slot[1]}." in lines[it - 1] for it in named)
    else:
        starts = [at for at, it in enumerate(lines, 1) if it.startswith("def ")]
        assert bisect(starts, mutant.line) in {bisect(starts, it) for it in named}


def test_a_failed_assertion_shows_the_report():
    mutant = next(it for it in MUTANTS if "fence" in it.call)
    with defined(mutant.text) as names:
        kernel = compile_triton(names["matmul"], "sm_90a", mutants.SIGNATURE)
        with pytest.raises(AssertionError, match=r"kernel\.py:\d+:9: missing_fence: .* storer"):
            assert_proved(kernel, mutants.ARGUMENTS)
        assert assert_proved(kernel, mutants.ARGUMENTS, waive="missing_fence").waived


def test_the_command_of_an_example_proves_it_and_saves_its_schedule(cli, tmp_path):
    (tmp_path / "examples").symlink_to(mutants.EXAMPLES.parent)
    text = (mutants.EXAMPLES / "blackwell_matmul.py").read_text().replace("\\\\\n", "")
    command = re.search(r"^tessera (.*)", text, re.MULTILINE)[1].replace("1..32", "1..3")
    done = cli(*shlex.split(command), "--save", "s.json", "--picture", "s.svg", "--json")
    assert (done.returncode, done.stderr) == (0, "")
    saved = Schedule.load(tmp_path / "s.json")
    assert saved.verify("sm_100a").scope == json.loads(done.stdout)["scope"]
    assert [it["name"] for it in saved.to_dict()["roles"]] == ["drainer", "loader", "multiplier"]
    assert "tiles = " in (tmp_path / "s.svg").read_text()


ASKS_FOR_ITS_GPU = """import triton
import triton.language as tl

WIDE = 128 if triton.runtime.driver.active.get_current_target().arch >= 90 else 0

@triton.autotune([triton.Config({"SIZE": 32})], key=[])
@triton.jit
def total(p, n, SIZE: tl.constexpr, KIND: tl.constexpr):
    for _ in range(n):
        tl.store(p, tl.sum(tl.load(p + tl.arange(0, SIZE)).to(KIND)))
"""


@pytest.mark.parametrize(
    ("name", "options", "status", "words"),
    [
        ("total", "--arg n=0..9:3 --option num_warps=2", 0, "n from 0 to 9 in steps of 3"),
        ("total", "--signature n=i64", 1, "args can bound n"),
        ("totl", "", 2, "its kernels are: total"),
        ("total", "--arg n=9..0", 2, "is not like n=4"),
    ],
)
def test_the_command_takes_a_launch_as_options(cli, tmp_path, name, options, status, words):
    (tmp_path / "k.py").write_text(ASKS_FOR_ITS_GPU)
    fixed = (
        "--target",
        "sm_90a",
        "--signature",
        "p=*fp16",
        "--constant",
        "SIZE=WIDE,KIND=tl.float32",
    )
    done = cli("schedule", "verify", f"k.py::{name}", *fixed, *options.split())
    assert done.returncode == status
    assert words in done.stdout + done.stderr
