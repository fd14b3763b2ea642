"""Runs the random contractions, and the row operators' edges, on kernels that this process cannot
load.

export PYTHONPATH=.
python tests/dense/elsewhere.py --cc aarch64-linux-gnu-gcc --run qemu-aarch64 --out build/arm
python tests/dense/elsewhere.py --simde
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from cases import FAMILIES

from buildlib import native
from buildlib.abi import ROOT
from conformance._targets import REPLAYER

HERE = Path(__file__).parent
EMULATED = ("dense", "linear", "rows", "attention")  # files of csrc/kernels/avx512vnni/


def emulated_library(compiler, out, folder):
    """The library's objects, with the AVX-512 kernels on SIMDe in place of the portable ones."""
    objects = set(out.rglob("*.c.o"))
    for name in EMULATED:
        source, table = ROOT / f"csrc/kernels/avx512vnni/{name}.c", name.upper()
        flags = ["-O1", "-w", "-Wno-psabi", f"-D{table}_AVX512VNNI={table}_PORTABLE"]
        flags += [f"-I{HERE}/simde", f"-I{ROOT}/csrc"]
        subprocess.run([*compiler, *flags, "-c", source, "-o", folder / f"{name}.o"], check=True)
        objects.remove(out / f"csrc/kernels/portable/{name}.c.o")
        objects.add(folder / f"{name}.o")
    return [*sorted(objects), "-Wl,--gc-sections"]


def write_cases(folder, share):
    for family, count in FAMILIES.items():
        for seed in range(round(count * share)):
            (folder / f"{family.__name__}-{seed}.tsr").write_bytes(family(seed).sealed)
    return sorted(folder.glob("*.tsr"))


def write_tape(path):
    """From inside tests/, since a peer installs a package of that name."""
    command = [sys.executable, "-m", "rows.recording", path]
    subprocess.run(command, cwd=HERE.parent, env=os.environ | {"PYTHONPATH": str(ROOT)}, check=True)
    return path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    tools = native.Toolchain()
    parser.add_argument("--cc", default=tools.cc)
    parser.add_argument("--cflags", default=tools.cflags, help="a sanitizer's, for instance")
    parser.add_argument("--out", default="build/elsewhere", help="where libtessera.a is built")
    parser.add_argument("--run", default="", help="the emulator; the program is then static")
    parser.add_argument("--simde", action="store_true", help='"portable" is AVX-512, emulated')
    parser.add_argument("--share", type=float, default=1, help="of the test suite's seeds")
    args = parser.parse_args()
    native.build(args.out, native.Toolchain(args.cc, args.cflags), ("static",))
    compiler = [*shlex.split(args.cc), *shlex.split(args.cflags), f"-I{ROOT}/include"]
    with tempfile.TemporaryDirectory() as name:
        folder, out = Path(name), ROOT / args.out
        library = emulated_library(compiler, out, folder) if args.simde else [out / "libtessera.a"]
        linking = [*library, "-lm", "-pthread", *(["-static"] if args.run else [])]
        replayer = [ROOT / f"conformance/c/{stem}.c" for stem in REPLAYER.split()]
        for sources, files in (
            ([HERE / "check_sets.c"], write_cases(folder, args.share)),
            (replayer, [write_tape(folder / "rows.tape")]),
        ):
            subprocess.run([*compiler, *sources, *linking, "-o", folder / "check"], check=True)
            if status := subprocess.call([*shlex.split(args.run), folder / "check", *files]):
                raise SystemExit(status)


if __name__ == "__main__":
    main()
