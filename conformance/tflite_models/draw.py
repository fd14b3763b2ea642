"""Seeded choices for generated models, and the table of their families."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from conformance._dice import Dice
from conformance.tflite_models.writer import (
    NUMBERINGS,
    Array,
    Operator,
    Subgraph,
    Tensor,
    chain,
    write,
)

_STEPS = 3  # runs of each model, so that state shows


class Draw:
    """The choices for one model of the builtin `kind` on `dtype`, the same on any host."""

    def __init__(self, kind: str, dtype: str, seed: int) -> None:
        self.kind, self.dtype = kind, dtype
        self._dice = Dice(f"{kind} {dtype}", seed)
        self.ranges: dict[Tensor, tuple[int, int]] = {}  # of inputs that cannot take every value
        self.nonzero: set[Tensor] = set()
        self.twin: list[Subgraph] = []  # means the same, where no oracle runs the model itself

    def between(self, low: int, high: int) -> int:
        return self._dice.between(int(low), int(high))

    def integers(self, low: int, high: int, shape: int | Sequence[int]) -> Array:
        """Any of [low, high], evenly."""
        raw = np.frombuffer(self._dice.randbytes(8 * int(np.prod(shape))), "<u8")
        values: Array = (raw % np.uint64(high - low + 1)).astype(np.int64) + low
        return values.reshape(shape)

    def shuffled(self, items: Iterable[int]) -> list[int]:
        return sorted(items, key=lambda _: self._dice.random())

    def pick(self, *choices: Any) -> Any:
        return choices[self.between(0, len(choices) - 1)]

    def flag(self) -> bool:
        return bool(self.pick(False, True))

    def spread(self, low: float, high: float) -> float:
        """About as likely in each octave. It avoids exp, whose last bit depends on the host."""
        while True:
            octave = self.between(math.frexp(low)[1], math.frexp(high)[1])
            if low <= (value := math.ldexp(1 + self._dice.random(), octave - 1)) <= high:
                return value

    def shape(self, low: int = 1, high: int = 4, extent: int = 6) -> tuple[int, ...]:
        return tuple(self.between(1, extent) for _ in range(self.between(low, high)))

    def thinned(self, shape: Sequence[int]) -> tuple[int, ...]:
        """A shape that broadcasts to `shape`."""
        return tuple(self.pick(1, n, n) for n in shape[self.between(0, len(shape) - 1) :])

    def tensor(self, shape: Sequence[int], span: float | None = None, dtype: str = "") -> Tensor:
        """A tensor whose values cover about `span` of the real line."""
        dtype = dtype or self.dtype
        if dtype not in ("int8", "uint8", "int16"):
            return Tensor(tuple(shape), dtype)
        limits = np.iinfo(dtype)
        scale = (span or self.spread(1, 30)) * self.spread(0.7, 1.4) / 2**limits.bits
        zero = 0 if dtype == "int16" else self.between(limits.min, limits.max)
        return Tensor(tuple(shape), dtype, float(np.float32(scale)), zero)

    @staticmethod
    def like(tensor: Tensor, shape: Sequence[int] | None = None) -> Tensor:
        shape = tensor.shape if shape is None else tuple(shape)
        return Tensor(shape, tensor.dtype, tensor.scale, tensor.zero)

    def values(self, tensor: Tensor) -> Array:
        if tensor.dtype == "float32":
            bell = self.integers(-(2**22), 2**22, (3, *tensor.shape)).sum(axis=0)
            return np.asarray(bell / 2**20, np.float32)
        low, high = {"bool": (0, 1), "int32": (-999, 999), "int64": (-999, 999)}.get(
            tensor.dtype
        ) or (int(np.iinfo(tensor.dtype).min), int(np.iinfo(tensor.dtype).max))
        low, high = self.ranges.get(tensor, (low, high))
        values = self.integers(low, high, tensor.shape)
        if tensor in self.nonzero:
            values = np.where(values == tensor.zero, low if tensor.zero != low else high, values)
        return np.asarray(values, tensor.dtype)

    def filled(self, tensor: Tensor) -> Tensor:
        tensor.data = self.values(tensor)
        return tensor

    def activation(self) -> dict[str, int]:
        return {"FusedActivationFunction": self.pick(0, 0, 1, 2, 3)}

    def operator(
        self, inputs: Sequence[Tensor | None], output: Tensor, table: str = "", **options: Any
    ) -> Operator:
        return Operator(self.kind, inputs, [output], table or None, options)


Build = Callable[[Draw], Operator | list[Subgraph]]
BuildT = TypeVar("BuildT", bound=Build)


@dataclass(frozen=True)
class Sample:
    model: bytes
    steps: list[list[Array]]  # the inputs of each run, from a fresh state
    judged: bytes  # the model that the oracle runs


@dataclass(frozen=True)
class Family:
    kind: str
    dtype: str
    oracle: str  # "micro", or "litert" where TFLite Micro has no kernel
    build: Build

    @property
    def needs_pinned_litert(self) -> bool:
        """Later LiteRTs round these differently."""
        return str(self) in ("FULLY_CONNECTED-uint8", "LEAKY_RELU-int16")

    @property
    def has_micro_kernel(self) -> bool:
        """By default int16 LEAKY_RELU follows the older TFLite Micro, as LiteRT 1.2.0 does."""
        return self.oracle == "micro" or str(self) == "LEAKY_RELU-int16"

    def __str__(self) -> str:
        return f"{self.kind}-{self.dtype}"

    def case(self, seed: int, runs: int = _STEPS) -> Sample:
        draw = Draw(self.kind, self.dtype, seed)
        built = self.build(draw)
        subgraphs = [chain(built)] if isinstance(built, Operator) else built
        steps = [[draw.values(tensor) for tensor in subgraphs[0].inputs] for _ in range(runs)]
        model = write(*subgraphs, numbering=NUMBERINGS[seed % len(NUMBERINGS)])
        return Sample(model, steps, write(*draw.twin) if draw.twin else model)


FAMILIES: list[Family] = []


def family(kinds: str, micro: str = "", litert: str = "") -> Callable[[BuildT], BuildT]:
    """Enters a builder for each of `kinds`, on the types that each oracle judges."""

    def enter(build: BuildT) -> BuildT:
        for oracle, dtypes in (("micro", micro), ("litert", litert)):
            for kind in kinds.split():
                FAMILIES.extend(Family(kind, dtype, oracle, build) for dtype in dtypes.split())
        return build

    return enter
