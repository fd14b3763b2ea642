"""Writes a TOSA graph, and runs it on the reference model."""

import importlib
import json
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from conformance._case import Array, Mismatch
from conformance._dice import Dice

ts: Any = importlib.import_module("tosa_tools.tosa_serializer")
_judge: Any = importlib.import_module("tosa_tools.tosa_reference_model")
PROGRAMS = Path(ts.__file__).parents[1] / "bin"
_JUDGING = threading.Lock()  # the reference model keeps its settings in globals
_STORED = {"int4": "int8", "int48": "int64", "fp32": "float32", "shape": "int64"}


def storage(dtype: str) -> str:
    return _STORED.get(dtype, dtype)


def code(dtype: str) -> Any:
    return getattr(ts.DType, dtype.upper())


def ends(dtype: str) -> tuple[int, int]:
    if dtype == "bool":
        return 0, 1
    half = 1 << (int(dtype[3:]) - 1)
    return -half, half - 1


@dataclass(frozen=True)
class Ref:
    name: str
    dtype: str
    shape: tuple[int, ...]


class TosaGraph:
    def __init__(self, dice: Dice | None = None, minor: int = 1) -> None:
        self.dice = dice or Dice()
        self._file = ts.TosaSerializer(targetMinor=minor, targetDraft=minor > 0)
        self._block = self._file.currRegion.currBasicBlock
        self._count = 0
        self.examples: list[Array] = []
        self.results: list[Ref] = []

    def tensor(self, dtype: str, shape: Sequence[int], data: Any = None, **options: Any) -> Ref:
        self._count += 1
        ref = Ref(f"t{self._count}", dtype, tuple(shape))
        if dtype == "shape":
            self._block.addShape(ref.name, shape[0])
        else:
            self._block.addTensor(ref.name, list(shape), code(dtype), data, **options)
        return ref

    def draw(self, dtype: str, shape: Sequence[int], *span: int) -> Array:
        return self.dice.array(shape, storage(dtype), *(span or ends(dtype)))

    def given(self, dtype: str, values: Array, shape: Sequence[int] | None = None) -> Ref:
        ref = self.tensor(dtype, values.shape if shape is None else shape)
        self._block.addInput(ref.name)
        self.examples.append(values)
        return ref

    def input(self, dtype: str, shape: Sequence[int], *span: int) -> Ref:
        return self.given(dtype, self.draw(dtype, shape, *span))

    def constant(self, dtype: str, values: Any) -> Ref:
        array = np.asarray(values, storage(dtype))
        made = self._file.addConst(list(array.shape), code(dtype), array)
        return Ref(made.name, dtype, array.shape)

    def either(self, dtype: str, shape: Sequence[int], *span: int) -> Ref:
        """An input or a constant."""
        values = self.draw(dtype, shape, *span)
        free = dtype != "int4" and self.dice.chance(0.4)
        return self.given(dtype, values) if free else self.constant(dtype, values)

    def zero(self, dtype: str) -> Ref:
        return self.constant(dtype, [self.dice.edgy(-128, 127) if dtype == "int8" else 0])

    def into(self, result: Ref, kind: str, operands: Sequence[Ref], *attributes: Any) -> Ref:
        fields = ts.TosaSerializerAttribute()
        fields.setAttribute(getattr(ts.Op, kind), *attributes)
        names = [operand.name for operand in operands]
        self._file.addOperator(getattr(ts.Op, kind), names, [result.name], fields)
        return result

    def add(
        self, kind: str, operands: Sequence[Ref], dtype: str, shape: Sequence[int], *attributes: Any
    ) -> Ref:
        return self.into(self.tensor(dtype, shape), kind, operands, *attributes)

    def to_bytes(self, *results: Ref) -> bytes:
        for result in results:
            self._block.addOutput(result.name)
        return bytes(self._file.serialize())


def _by_command(model: bytes, inputs: Sequence[Array]) -> list[Array]:
    """The reference model's own program, which alone takes and gives int48."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.tosa").write_bytes(model)
        source = ts.TosaSerializer()
        source.loadTosaFlatbuffer(str(Path(folder, "model.tosa")))
        block, desc = source.regions[0].basicBlocks[0], dict[str, Any](tosa_file="model.tosa")
        for side, names in (("ifm", block.inputs), ("ofm", block.outputs)):
            desc[f"{side}_name"] = names = [getattr(name, "name", name) for name in names]
            desc[f"{side}_file"] = [f"{side}{at}.npy" for at in range(len(names))]
        for name, array in zip(desc["ifm_file"], inputs, strict=True):
            np.save(Path(folder, name), array)
        Path(folder, "desc.json").write_text(json.dumps(desc))
        command: list[Any] = [
            PROGRAMS / "tosa_reference_model",
            "--test_desc",
            Path(folder, "desc.json"),
        ]
        bare = {"PATH": folder}  # on an error it looks there for gdb, to print a slow backtrace
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, env=bare)
        if done.returncode:
            raise Mismatch(f"the reference model fails: {done.stderr[-300:]}")
        return [np.load(Path(folder, name)) for name in desc["ofm_file"]]


def is_valid(model: bytes, inputs: Sequence[Array]) -> bool:
    """By the reference model's program, which keeps its report of an error to itself."""
    try:
        _by_command(model, inputs)
    except Mismatch:
        return False
    return True


def reference(model: bytes, inputs: Sequence[Array], like: Sequence[Array]) -> list[Array]:
    """The reference model's results. It gives bare bytes, so `like` lends the types and shapes."""
    if any(array.dtype == np.int64 for array in (*inputs, *like)):
        results = zip(_by_command(model, inputs), like, strict=True)
        return [result.astype(it.dtype).reshape(it.shape) for result, it in results]
    with _JUDGING:
        outputs, status = _judge.run(model, list(inputs))
    if status != _judge.GraphStatus.TOSA_VALID:
        raise Mismatch(f"the reference model calls the graph {status}")
    pairs = zip(outputs, like, strict=True)
    return [np.frombuffer(raw.tobytes(), it.dtype).reshape(it.shape) for raw, it in pairs]
