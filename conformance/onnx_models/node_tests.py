"""The onnx package's own node tests. `python -m conformance.onnx_models.node_tests` lists them.

Each runs with its data as inputs. Where Tessera needs an operand to be constant, such as a scale
or a shape, the test's value becomes an initializer.
"""

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

import tessera
from conformance._case import Array, Mismatch, same
from tessera import registry

_QUANTIZERS = ("QuantizeLinear", "DequantizeLinear", "QLinearConv", "QLinearMatMul")
_PADDED = ("Compress", "NonMaxSuppression", "NonZero")
VERDICTS = ("exact", "one step", "refused")


def _array(value: Any) -> Any:
    array = numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value
    if getattr(array, "dtype", None) is not None and array.dtype.name[-4:] in ("int4", "int2"):
        return array.astype("uint8" if array.dtype.name[0] == "u" else "int8")
    return np.asarray(array) if isinstance(array, np.generic) else array


def cases() -> Iterator[Any]:
    """The tests of one supported operator each, whose data is integer or is quantised."""
    from onnx.backend.test.case.node import collect_testcases

    supported = registry.describe()
    kinds = next(entry for entry in supported["capabilities"] if entry["name"] == "onnx")["subset"]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        collected: list[Any] = collect_testcases("")
    for case in collected:
        nodes: Any = case.model.graph.node if case.model else ()
        if len(nodes) != 1 or nodes[0].op_type not in kinds or nodes[0].domain:
            continue
        data = [_array(value) for value in case.data_sets[0][0]]
        data = data[1:2] if nodes[0].op_type == "Where" else data[:1]
        integer = all(isinstance(it, np.ndarray) and it.dtype.kind in "biu" for it in data)
        if (
            integer or nodes[0].op_type in (*_QUANTIZERS, *_PADDED)
        ) and "_expanded" not in case.name:
            yield case


def _load(case: Any, free: int) -> tuple[Any, list[Array]]:
    """The model with its first `free` inputs left as inputs."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    given = case.data_sets[0][0]
    for info, value in list(zip(model.graph.input, given, strict=True))[free:]:
        tensor = (
            value
            if isinstance(value, onnx.TensorProto)
            else numpy_helper.from_array(np.asarray(value))
        )
        model.graph.initializer.append(tensor)
        model.graph.initializer[-1].name = info.name
    return tessera.load(model.SerializeToString(), threads=1), [*map(_array, given[:free])]


def _as_long(got: Array, want: Array) -> Array:
    spare = [(0, max(a - b, 0)) for a, b in zip(got.shape, want.shape, strict=True)]
    return np.pad(want, spare, constant_values=-1)


def verdict(case: Any) -> tuple[str, str]:
    """One of VERDICTS, and the reason for a refusal. A wrong result raises a Mismatch."""
    given, wanted = case.data_sets[0]
    is_padded = case.model.graph.node[0].op_type in _PADDED
    has_floats = is_padded and _array(given[0]).dtype.kind == "f"
    for free in range(0 if has_floats else len(given), -1, -1):
        try:
            model, inputs = _load(case, free)
            results = model.run(*inputs)
        except tessera.Refusal as refusal:
            if free and "must be constant" in refusal.message:
                continue
            lines = refusal.message.splitlines()
            return "refused", lines[min(1, len(lines) - 1)].partition(": ")[2].partition(" (at")[0]
        try:
            for index, (got, want) in enumerate(zip(results, map(_array, wanted), strict=True)):
                same(f"{case.name} out{index}", got, _as_long(got, want) if is_padded else want)
        except Mismatch:
            if case.model.graph.node[0].op_type not in _QUANTIZERS or got.dtype.kind == "f":
                raise
            if got.shape != want.shape or np.abs(got.astype(int) - want).max() > 1:
                raise
            return "one step", ""
        return "exact", ""
    raise Mismatch(f"{case.name} is refused even with every input constant")


def table() -> str:
    """The results as Markdown."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    reasons: dict[str, set[str]] = defaultdict(set)
    for case in cases():
        kind, (result, reason) = case.model.graph.node[0].op_type, verdict(case)
        counts[kind][result] += 1
        reasons[kind].update(filter(None, [reason]))
    counts = dict(sorted(counts.items())) | {"**All**": sum(counts.values(), Counter())}
    rows = ["| Operator | Exact | One step | Refused | Why refused |", "|---|---|---|---|---|"]
    for kind, count in counts.items():
        cells = [
            kind,
            *(str(count[name] or "") for name in VERDICTS),
            "; ".join(sorted(reasons[kind])),
        ]
        rows.append(f"| {' | '.join(cells)} |")
    return "\n".join(rows)


if __name__ == "__main__":
    print(table())
