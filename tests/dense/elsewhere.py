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
from buildlib.derive import kernel_sets
from conformance._targets import REPLAYER

HERE = Path(__file__).parent
# For each set that is emulated: the one whose place it takes, its files, and their flags.
EMULATED = {
    "avx512vnni": ("portable", ("dense", "linear", "rows", "attention"), [f"-I{HERE}/simde"]),
    "avxvnni": (
        "avx2",
        ("dense", "linear", "attention"),
        [*kernel_sets.named("avx2").flags.split(), "-include", HERE / "avxvnni.h"],
    ),
}


def emulated_library(compiler, objects, out, folder):
    """The library's objects, with the emulated sets in the places of those that run here."""
    objects = set(objects)
    for emulated, (place, names, own_flags) in EMULATED.items():
        for name in names:
            source, made = ROOT / f"csrc/kernels/{emulated}/{name}.c", folder / f"{place}-{name}.o"
            rename = f"-D{name}_{emulated}={name}_{place}".upper()
            flags = ["-O1", "-w", "-Wno-psabi", rename, *own_flags, f"-I{ROOT}/csrc"]
            subprocess.run([*compiler, *flags, "-c", source, "-o", made], check=True)
            objects.remove(out / f"csrc/kernels/{place}/{name}.c.o")
            objects.add(made)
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
    parser.add_argument("--simde", action="store_true", help="emulates AVX-512 and AVX-VNNI")
    parser.add_argument("--share", type=float, default=1, help="of the test suite's seeds")
    args = parser.parse_args()
    tools = native.Toolchain(args.cc, args.cflags)
    native.build(args.out, tools, ("static",))
    compiler = [*shlex.split(args.cc), *shlex.split(args.cflags), f"-I{ROOT}/include"]
    with tempfile.TemporaryDirectory() as name:
        folder, out = Path(name), ROOT / args.out
        library = [out / "libtessera.a"]
        if args.simde:
            library = emulated_library(compiler, native.unit_objects(args.out, tools), out, folder)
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
