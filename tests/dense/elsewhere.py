"""Runs the random contractions through check_sets.c, on kernels that this process cannot load.

export PYTHONPATH=.
python tests/dense/elsewhere.py --cc aarch64-linux-gnu-gcc --run qemu-aarch64 --out build/arm
python tests/dense/elsewhere.py --simde
"""

import argparse
import shlex
import subprocess
import tempfile
from pathlib import Path

from cases import FAMILIES

from buildlib import native
from buildlib.abi import ROOT

HERE = Path(__file__).parent


def emulated_library(compiler, out, folder):
    """The library's objects, with the AVX-512 kernels on SIMDe in place of the portable ones."""
    source, emulated = ROOT / "csrc/kernels/avx512vnni/dense.c", folder / "emulated.o"
    flags = ["-O1", "-w", "-Wno-psabi", "-DDENSE_AVX512VNNI=DENSE_PORTABLE", f"-I{HERE}/simde"]
    subprocess.run([*compiler, *flags, f"-I{ROOT}/csrc", "-c", source, "-o", emulated], check=True)
    objects = set(out.rglob("*.c.o")) - {out / "csrc/kernels/portable/dense.c.o"}
    return [emulated, *sorted(objects), "-Wl,--gc-sections"]


def write_cases(folder, share):
    for family, count in FAMILIES.items():
        for seed in range(round(count * share)):
            (folder / f"{family.__name__}-{seed}.tsr").write_bytes(family(seed).sealed)
    return sorted(folder.glob("*.tsr"))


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
        sources = [HERE / "check_sets.c", *library, "-lm", "-pthread"]
        if args.run:
            sources.append("-static")
        subprocess.run([*compiler, *sources, "-o", folder / "check_sets"], check=True)
        command = [*shlex.split(args.run), folder / "check_sets", *write_cases(folder, args.share)]
        raise SystemExit(subprocess.call(command))


if __name__ == "__main__":
    main()
