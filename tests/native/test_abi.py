"""abi.txt is what compiled programs rely on. Lines may be added to it, and none may change."""

import re
import subprocess
from pathlib import Path

import tessera
from tessera._native import ffi, lib

PINNED = Path(__file__).with_name("abi.txt")


def describe_abi():
    symbols = subprocess.check_output(
        ["nm", "-D", "--defined-only", tessera.get_library()], text=True
    )
    for name in sorted(line.split()[2] for line in symbols.splitlines()):
        yield f"function {name} {ffi.typeof(getattr(lib, name)).cname}"
    header = Path(tessera.get_include(), "tessera.h").read_text()
    for name in sorted(set(re.findall(r"\bTSR_\w+", header)) & set(dir(lib))):
        yield f"constant {name} {getattr(lib, name)}"
    for name in sorted(re.findall(r"struct (tsr_\w+) \{", header)):
        struct = ffi.typeof(ffi.new(f"struct {name} *")[0])
        yield f"struct {name} {ffi.sizeof(struct)}"
        yield from (f"field {name}.{it} {at.offset} {at.type.cname}" for it, at in struct.fields)


def test_the_abi_is_the_pinned_one():
    assert list(describe_abi()) == PINNED.read_text().splitlines()


def test_no_two_statuses_share_a_number_or_a_name():
    names = [ffi.string(lib.tsr_status_name(number)) for number in range(1000)]
    known = [name for name in names if name != b"unknown"]
    assert all(getattr(lib, f"TSR_{name.decode().upper()}") == names.index(name) for name in known)
    assert len(known) == len(set(known)) > 20


if __name__ == "__main__":
    print(*describe_abi(), sep="\n")
