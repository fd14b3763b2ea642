"""What each GPU offers a block."""

import dataclasses
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from types import MappingProxyType

from tessera._files import Path, name_of
from tessera._native import Refusal
from tessera._report import Where
from tessera.schedule._arguments import choice, flag, label, listed, malformed, shown, whole
from tessera.schedule._fields import fields, read_document, version_of
from tessera.schedule._model import DTYPE_BYTES, Spec, Traits

KIB = 1024
_TABLES = {
    "instructions": '{"m16n8k16": ["f16"]}',
    "accumulators": '{"f16": ["f16", "f32"]}',
    "specific_features": '{"tcgen05": "sm_100a"}',
}
_SINCE_2 = ("accumulators", "named_barriers", "tensor_columns", "specific_features")


def _dtypes(where: Where, what: str, given: object) -> frozenset[str]:
    return frozenset(choice(where, "a dtype", it, DTYPE_BYTES) for it in listed(where, what, given))


@dataclass(frozen=True)
class Target:
    name: str
    shared_bytes: int
    lanes: int = 32
    max_threads: int = 1024
    features: Collection[str] = frozenset()
    instructions: Mapping[str, Collection[str]] = field(default_factory=dict)  # shape: dtypes
    row_alignment: int = 1  # bytes, of a matrix operand's rows in memory
    static_shared_bytes: int | None = None  # more must be asked for as dynamic shared memory
    complete: bool = True  # False: it may have features and instructions that are not listed
    # For a type of A, those that its accumulator may have. One that is not listed may have any.
    accumulators: Mapping[str, Collection[str]] = field(default_factory=dict)
    named_barriers: int | None = None  # of a block, outside shared memory; None: as many as needed
    tensor_columns: int = 0
    # Features of the device that need another target's name on the compiler's command line.
    specific_features: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        where = Where(path=f"target {shown(self.name)}")
        label(where, "name", self.name)
        flag(where, "complete", self.complete)
        least = {"shared_bytes": 0, "lanes": 1, "max_threads": 1, "row_alignment": 1}
        optional = ("static_shared_bytes", "named_barriers")
        least |= {name: 0 for name in optional if getattr(self, name) is not None}
        for name, low in (least | {"tensor_columns": 0}).items():
            object.__setattr__(self, name, whole(where, name, getattr(self, name), low))
        whole(where, "lanes", self.lanes, 1, 4096)
        given = listed(where, "features", self.features)
        features = frozenset(label(where, "a feature", it) for it in given)
        object.__setattr__(self, "features", features)
        for name, example in _TABLES.items():
            if not isinstance(table := getattr(self, name), Mapping):
                raise malformed(where, f"{name} must be like {example}")
            read = label if name == "specific_features" else _dtypes
            rows = {label(where, name, key): read(where, key, it) for key, it in table.items()}
            object.__setattr__(self, name, rows)

    @classmethod
    def load(cls, path: Path) -> "Target":
        """Reads a JSON object of these fields, which may name its "format" as a schedule does."""
        where, document = Where(name_of(path)), read_document(path)
        later = _SINCE_2 if version_of(where, document) < 2 else ()
        names = [it.name for it in dataclasses.fields(cls) if it.name not in later]
        given = fields(where, document, names[:2], [*names[2:], "format"])
        given.pop("format", None)
        try:
            return cls(**given)
        except Refusal as refusal:
            raise malformed(where, refusal.message) from None


_HALVES, _BYTES, _FP8 = ("f16", "bf16"), ("i8", "u8"), ("e4m3", "e5m2")
_WMMA = ("m16n16k16", "m32n8k16", "m8n32k16")
_VOLTA = dict.fromkeys(("m8n8k4", *_WMMA), ("f16",))
_AMPERE = dict.fromkeys(("m16n8k16", *_WMMA), _HALVES + _BYTES) | {
    "m8n8k4": ("f16", "f64"),
    "m8n8k16": _BYTES,
    "m16n8k4": ("tf32",),
    "m16n8k8": (*_HALVES, "tf32"),
    "m16n8k32": _BYTES,
    "m16n16k8": ("tf32",),
}
_ADA = _AMPERE | {"m16n8k32": _BYTES + _FP8, "m16n8k16": _HALVES + _BYTES + _FP8}
_HOPPER = _ADA | {f"m16n8k{k}": (*_ADA[f"m16n8k{k}"], "f64") for k in (4, 8, 16)}
_WGMMA = {
    f"m64n{n}k{k}": dtypes + (_BYTES if k == 32 and (n <= 24 or n % 16 == 0) else ())
    for n in range(8, 257, 8)
    for k, dtypes in ((8, ("tf32",)), (16, _HALVES), (32, _FP8))
}
_INTO = {"bf16": ("f32",), "tf32": ("f32",), "f32": ("f32",), "f64": ("f64",)}
_INTO |= dict.fromkeys(_BYTES, ("i32",))
_NVIDIA_INTO = _INTO | dict.fromkeys(("f16", *_FP8), ("f16", "f32"))
_CDNA_INTO = _INTO | dict.fromkeys(("f16", *_FP8), ("f32",))
_RDNA_INTO = _INTO | {half: (half, "f32") for half in _HALVES}
# The dense MFMA instructions: for each type, the k of the shapes 32 x 32, 16 x 16 and 4 x 4.
_Depths = Mapping[str, tuple[tuple[int, ...], ...]]
_K_OF_HALVES = ((4, 8), (4, 16), (4,))
_CDNA1: _Depths = {
    "f32": ((1, 2), (1, 4), (1,)),
    "f16": _K_OF_HALVES,
    "bf16": ((2, 4), (2, 8), (2,)),
    "i8": _K_OF_HALVES,
}
_CDNA2: _Depths = {**_CDNA1, "bf16": ((2, 4, 8), (2, 4, 8, 16), (2, 4)), "f64": ((), (4,), (4,))}
_CDNA3: _Depths = {
    **_CDNA2,
    "bf16": _K_OF_HALVES,
    "i8": ((4, 16), (4, 32), (4,)),
    "tf32": ((4,), (8,), ()),
    **dict.fromkeys(_FP8, ((16,), (32,), ())),
}
_ASYNC = ("async_copy", "mbarrier")
_BULK = (*_ASYNC, "byte_count_barrier", "bulk_copy", "cluster")


def _nvidia(
    name: str, kib: int, features: Collection[str], instructions: Mapping[str, Collection[str]]
) -> Target:
    basic = Target(name, kib * KIB, 32, 1024, features, instructions, 16, 48 * KIB)
    return replace(basic, accumulators=_NVIDIA_INTO, named_barriers=16)


def _cdna(name: str, depths: _Depths) -> Target:
    instructions: dict[str, list[str]] = {}
    for dtype, rows in depths.items():
        for side, ks in zip((32, 16, 4), rows, strict=True):
            for k in ks:
                instructions.setdefault(f"m{side}n{side}k{k}", []).append(dtype)
    basic = Target(name, 64 * KIB, lanes=64, instructions=instructions)
    return replace(basic, accumulators=_CDNA_INTO, named_barriers=0)


_BLACKWELL = replace(_nvidia("sm_100", 227, _BULK, _HOPPER), tensor_columns=512)
_RDNA3 = Target("gfx1103", 64 * KIB, instructions={"m16n16k16": _HALVES + _BYTES})
TARGETS: Mapping[str, Target] = MappingProxyType(
    {
        target.name: target
        for target in (
            Target("portable", 32 * KIB),
            _nvidia("sm_70", 96, (), _VOLTA),
            _nvidia("sm_80", 163, _ASYNC, _AMPERE),
            _nvidia("sm_86", 99, _ASYNC, _AMPERE),
            _nvidia("sm_89", 99, _ASYNC, _ADA),
            _nvidia("sm_90", 227, _BULK, _HOPPER),
            _nvidia("sm_90a", 227, (*_BULK, "wgmma"), {**_HOPPER, **_WGMMA}),
            replace(_BLACKWELL, specific_features={"tcgen05": "sm_100a"}),
            replace(_BLACKWELL, name="sm_100a", features=(*_BULK, "tcgen05")),
            _cdna("gfx908", _CDNA1),
            _cdna("gfx90a", _CDNA2),
            _cdna("gfx942", _CDNA3),
            replace(_RDNA3, accumulators=_RDNA_INTO, named_barriers=0),
            Target("apple", 32 * KIB, instructions={"m8n8k8": ("f16", "f32")}),
        )
    }
)


def held_to(spec: Spec, target: Target) -> Spec:
    traits = Traits("wgmma" in target.features, target.row_alignment)
    return replace(spec, traits=traits, finished=True)


def is_wmma(shape: str, target: Target | Traits) -> bool:
    """NVIDIA's wmma loads its own rows. AMD's instructions of those shapes read registers."""
    return shape in (*_WMMA, "m16n16k8") and target.row_alignment > 1


def tensor_core_takes(shape: tuple[int, int, int], pair: bool) -> set[str]:
    """The types of a dense tcgen05.mma. Its shape is in a descriptor, so no target lists it."""
    m, n, k = shape
    stationary = not pair and m in (32, 64, 128) and n in (64, 128, 256)  # tcgen05.mma.ws
    rows, step = ((128, 256), 16) if pair else ((64, 128), 8)
    if not (stationary or (m in rows and n <= 256 and n % step == 0)):
        return set()
    integers = n % (2 * step) == 0 or (not pair and n <= 32)
    return {*{8: ("tf32",), 16: _HALVES, 32: _FP8 + _BYTES if integers else _FP8}.get(k, ())}


def find_target(target: Target | str) -> Target:
    if isinstance(target, Target):
        return target
    if isinstance(target, str) and target in TARGETS:
        return TARGETS[target]
    raise Refusal(
        "unknown_target",
        f"there is no target {shown(target)}; use {', '.join(TARGETS)}, or describe your own",
    )
