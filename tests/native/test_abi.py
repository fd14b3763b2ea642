"""abi.txt is what compiled programs rely on. Lines may be added to it, and none may change.

An options struct begins with its own size, so it may grow at its end. Its line keeps the size with
which it came, and each later field adds a line.
"""

import re
import subprocess
from pathlib import Path

import cffi
import pytest

import tessera
from tessera._native import ffi, lib

PINNED = Path(__file__).with_name("abi.txt").read_text().splitlines()
GROWING = ("_options", "tsr_draft")


def describe_structs(ffi, names):
    for name in names:
        struct = ffi.typeof(ffi.new(f"struct {name} *")[0])
        yield f"struct {name} {ffi.sizeof(struct)}"
        yield from (f"field {name}.{it} {at.offset} {at.type.cname}" for it, at in struct.fields)


def describe_abi():
    symbols = subprocess.check_output(
        ["nm", "-D", "--defined-only", tessera.get_library()], text=True
    )
    for name in sorted(line.split()[2] for line in symbols.splitlines()):
        yield f"function {name} {ffi.typeof(getattr(lib, name)).cname}"
    header = Path(tessera.get_include(), "tessera.h").read_text()
    for name in sorted(set(re.findall(r"\bTSR_\w+", header)) & set(dir(lib))):
        yield f"constant {name} {getattr(lib, name)}"
    yield from describe_structs(ffi, sorted(re.findall(r"struct (tsr_\w+) \{", header)))


def by_name(lines):
    """The rest of each line, by its kind and its name."""
    return {(kind, name): rest for kind, name, rest in (line.split(" ", 2) for line in lines)}


def breaks(pinned, built):
    """The names that a program compiled against `pinned` can no longer rely on."""
    old, new = by_name(pinned), by_name(built)
    for (kind, name), promised in old.items():
        found = new.get((kind, name))
        if kind == "struct" and found and old.get(("field", f"{name}.size")) == "0 size_t":
            if int(found) < int(promised):
                yield name
        elif found != promised:
            yield name
    for kind, name in additions(pinned, built):
        size = old.get(("struct", name.partition(".")[0]))
        # To an older program those bytes are padding, which may hold anything.
        if kind == "field" and size and int(new[kind, name].split()[0]) < int(size):
            yield name


def additions(pinned, built):
    return sorted(by_name(built).keys() - by_name(pinned).keys())


def test_the_library_keeps_every_pinned_promise():
    assert len(by_name(PINNED)) == len(PINNED)
    assert list(breaks(PINNED, list(describe_abi()))) == []


def test_what_is_new_is_pinned_too():
    assert additions(PINNED, describe_abi()) == [], f"python {__file__} prints the lines to add"


OPTIONS, PLAIN = "size_t size; int32_t a;", "int64_t count; int32_t a;"


@pytest.mark.parametrize(
    ("before", "after", "broken"),
    [
        (OPTIONS, f"{OPTIONS} int64_t b;", []),
        (OPTIONS, f"{OPTIONS} void *b; int32_t c;", []),
        (OPTIONS, f"{OPTIONS} int32_t b;", ["s.b"]),
        (OPTIONS, "size_t size; int64_t b; int32_t a;", ["s.a", "s.b"]),
        (OPTIONS, "size_t size; int64_t a;", ["s.a"]),
        (OPTIONS, "size_t size;", ["s", "s.a"]),
        (f"{OPTIONS} int32_t b;", "size_t size; int32_t b, a;", ["s.a", "s.b"]),
        (PLAIN, f"{PLAIN} int64_t b;", ["s"]),
        ("void *data; size_t size;", "void *data; size_t size; int64_t b;", ["s"]),
    ],
)
def test_only_an_options_struct_may_grow_and_only_at_its_end(before, after, broken):
    def described(fields):
        compiler = cffi.FFI()
        compiler.cdef(f"struct s {{ {fields} }};")
        return list(describe_structs(compiler, ["s"]))

    assert list(breaks(described(before), described(after))) == broken


def test_the_structs_that_may_grow_are_the_options_and_the_draft():
    sized = {line.split()[1] for line in PINNED if line.endswith(".size 0 size_t")}
    structs = [name for kind, name in by_name(PINNED) if kind == "struct"]
    assert sized == {f"{name}.size" for name in structs if name.endswith(GROWING)}


def test_to_drop_or_change_any_other_line_is_a_break():
    for at, line in enumerate(PINNED):
        kind, name, _ = line.split(" ", 2)
        others = PINNED[:at] + PINNED[at + 1 :]
        assert name in breaks(PINNED, others)
        if not (kind == "struct" and name.endswith(GROWING)):
            assert name in breaks(PINNED, [*others, f"{line}0"])


def test_no_two_statuses_share_a_number_or_a_name():
    names = [ffi.string(lib.tsr_status_name(number)) for number in range(1000)]
    known = [name for name in names if name != b"unknown"]
    assert all(getattr(lib, f"TSR_{name.decode().upper()}") == names.index(name) for name in known)
    assert len(known) == len(set(known)) > 20


if __name__ == "__main__":
    built = list(describe_abi())
    for kind, name in additions(PINNED, built):
        print(kind, name, by_name(built)[kind, name])
