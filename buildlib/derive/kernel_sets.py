"""The table of kernel sets. Each is the folder csrc/kernels/NAME/, with its record in set.c."""

from typing import NamedTuple

from buildlib.derive import markdown_table


class Target(NamedTuple):
    """A set's instructions as tessera.c asks for them: by pragma, and not by flag."""

    gcc: str
    clang: str
    unless: str = ""  # a macro which shows that the user's flags give them already


class KernelSet(NamedTuple):
    name: str
    machine: str | None  # the one that it is built for, as in the macro __x86_64__; None for all
    flags: str  # for each of its files but set.c
    # For the manual
    needs: str
    products: str
    speed: str
    spelt: Target | None = None  # where the flags do not say how

    @property
    def target(self) -> Target | None:
        names = ",".join(flag.removeprefix("-m") for flag in self.flags.split())
        return self.spelt or (Target(names, names) if names else None)


_AVX2 = "-mavx2 -mfma -mf16c -mbmi2"
_AVX512 = "-mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni -mbmi2"
_EMULATED = "Unmeasured; checked under qemu-user"

# Of the sets that a CPU runs, "auto" picks the last.
SETS = (
    KernelSet(
        "portable",
        None,
        "",
        "A C compiler with GNU vectors; any byte order",
        "As 16-bit",
        "Measured, and not tuned",
    ),
    KernelSet("avx2", "x86_64", _AVX2, "AVX2, FMA, BMI2", "As 16-bit, `vpmaddwd`", "Measured"),
    KernelSet(
        "avxvnni", "x86_64", f"{_AVX2} -mavxvnni", "The same and AVX-VNNI", "`vpdpbusd`", "Measured"
    ),
    KernelSet(
        "avx512vnni", "x86_64", _AVX512, "AVX-512 F, BW, DQ, VL and VNNI", "`vpdpbusd`", "Measured"
    ),
    KernelSet("neon", "aarch64", "", "64-bit Arm", "As 16-bit, `smlal`", _EMULATED),
    KernelSet(
        "neondot",
        "aarch64",
        "-march=armv8.2-a+dotprod",
        "The same and the dot product",
        "`sdot`",
        _EMULATED,
        # gcc's pragma replaces the user's architecture, and inlines nothing from a larger one.
        Target("arch=armv8.2-a+dotprod+crypto", "dotprod", unless="__ARM_FEATURE_DOTPROD"),
    ),
    KernelSet(
        "simd128",
        "wasm32",
        "-msimd128",
        "WebAssembly's fixed-width SIMD",
        "As 16-bit, `i32x4.dot_i16x8_s`",
        "[Measured](web.md#speed) under Node on x86-64",
    ),
)


def named(name: str) -> KernelSet:
    for row in SETS:
        if row.name == name:
            return row
    raise SystemExit(f"the kernel set {name!r} has no row in buildlib/derive/kernel_sets.py")


def _for_each(line: str) -> str:
    lines = []
    for row in SETS:
        text = line.format(f"KERNELS_{row.name.upper()}")
        lines += [f"#ifdef __{row.machine}__", text, "#endif"] if row.machine else [text]
    return "\n".join(lines)


def files() -> dict[str, str]:
    declarations, entries = _for_each("extern const KernelSet {};"), _for_each("    &{},")
    table = f"static const KernelSet *const KERNEL_SETS[] = {{\n    &KERNELS_REFERENCE,\n{entries}"
    return {"kernel_sets.h": f"{declarations}\n\n{table}\n}};\n"}


def sections() -> dict[tuple[str, str], str]:
    rows = [(f"`{row.name}`", row.needs, row.products, row.speed) for row in SETS]
    head = "Set", "Needs", "8-bit products", "Speed"
    return {("docs/kernels.md", "kernel sets"): markdown_table(head, rows)}
