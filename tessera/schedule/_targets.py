"""What each GPU offers a block."""

import dataclasses
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType

from tessera._files import Path, name_of
from tessera._native import Refusal
from tessera._report import Where
from tessera.schedule._arguments import choice, flag, label, listed, malformed, shown, whole
from tessera.schedule._fields import fields, read_document, version_of
from tessera.schedule._model import DTYPE_BYTES

KIB = 1024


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

    def __post_init__(self) -> None:
        where = Where(path=f"target {shown(self.name)}")
        label(where, "name", self.name)
        flag(where, "complete", self.complete)
        least = {"shared_bytes": 0, "lanes": 1, "max_threads": 1, "row_alignment": 1}
        if self.static_shared_bytes is not None:
            least["static_shared_bytes"] = 0
        for name, low in least.items():
            object.__setattr__(self, name, whole(where, name, getattr(self, name), low))
        whole(where, "lanes", self.lanes, 1, 4096)
        if not isinstance(self.instructions, Mapping):
            raise malformed(where, 'instructions must be like {"m16n8k16": ["f16"]}')
        given = listed(where, "features", self.features)
        instructions = {
            label(where, "an instruction", shape): frozenset(
                choice(where, "a dtype", it, DTYPE_BYTES) for it in listed(where, shape, dtypes)
            )
            for shape, dtypes in self.instructions.items()
        }
        features = frozenset(label(where, "a feature", it) for it in given)
        object.__setattr__(self, "features", features)
        object.__setattr__(self, "instructions", instructions)

    @classmethod
    def load(cls, path: Path) -> "Target":
        """Reads a JSON object of these fields, which may name its "format" as a schedule does."""
        names = [it.name for it in dataclasses.fields(cls)]
        where, document = Where(name_of(path)), read_document(path)
        version_of(where, document)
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
_CDNA = {"m16n16k16": ("f16",), "m32n32k8": ("f16",), "m16n16k4": ("f32",)}
_CDNA2 = _CDNA | dict.fromkeys(("m16n16k16", "m32n32k8"), _HALVES)
_ASYNC = ("async_copy", "mbarrier")
_BULK = (*_ASYNC, "byte_count_barrier", "bulk_copy")


def _nvidia(
    name: str, kib: int, features: Collection[str], instructions: Mapping[str, Collection[str]]
) -> Target:
    return Target(name, kib * KIB, 32, 1024, features, instructions, 16, 48 * KIB)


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
            _nvidia("sm_100", 227, _BULK, _HOPPER),
            Target("gfx908", 64 * KIB, lanes=64, instructions=_CDNA),
            Target("gfx90a", 64 * KIB, lanes=64, instructions=_CDNA2),
            Target("gfx942", 64 * KIB, lanes=64, instructions=_CDNA2),
            Target("gfx1103", 64 * KIB, instructions={"m16n16k16": _HALVES + _BYTES}),
            Target("apple", 32 * KIB, instructions={"m8n8k8": ("f16", "f32")}),
        )
    }
)


def find_target(target: Target | str) -> Target:
    if isinstance(target, Target):
        return target
    if isinstance(target, str) and target in TARGETS:
        return TARGETS[target]
    raise Refusal(
        "unknown_target",
        f"there is no target {shown(target)}; use {', '.join(TARGETS)}, or describe your own",
    )
