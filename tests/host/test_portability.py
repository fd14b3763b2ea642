"""What only another machine would show, as far as this one can see it."""

import platform
import re
import subprocess
from pathlib import Path

import pytest

import tessera

ROOT = Path(__file__).resolve().parents[2]
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="isa:x86: another CPU")


def test_no_format_of_the_engine_assumes_that_long_has_64_bits():
    files = [*ROOT.glob("tessera/_engine/**/*.p[xy][dx]"), *ROOT.glob("csrc/**/*.[ch]")]
    assert len(files) > 300
    assert [it.name for it in files if re.search(r"%[-\d.]*l[dux]\b", it.read_text())] == []


@on_x86
def test_arithmetic_on_the_x87_does_not_compile():
    command = ["cc", "-mno-sse", "-fsyntax-only", "-xc", ROOT / "csrc/platform/compiler.h"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode
    assert "compile with -msse2" in done.stderr


@on_x86
def test_the_kernel_sets_are_those_whose_instructions_linux_lists():
    flags = set(re.search(r"^flags\s*:(.*)", Path("/proc/cpuinfo").read_text(), re.M)[1].split())
    avx2 = {"avx2", "fma", "f16c", "bmi2"}
    avx512 = {"avx512f", "avx512dq", "avx512bw", "avx512vl", "avx512_vnni"}
    needs = {"avx2": avx2, "avxvnni": avx2 | {"avx_vnni"}, "avx512vnni": avx2 | avx512}
    assert tessera.kernel_sets()[2:] == tuple(name for name in needs if needs[name] <= flags)
