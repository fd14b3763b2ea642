"""The user's samples, checked; and the shapes that they and `shapes=` give a model's inputs."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tessera._arrays import Array, dtype_range
from tessera._layers.values import RANGES, storage
from tessera._native import Refusal
from tessera._quantizer.evaluate import Tensors
from tessera.importers.onnx.extension import Body, Offences, bound_symbols, input_shape

Sizes = tuple[int | range, ...]  # a range leaves an axis open
MOST_SAMPLES = 1024  # that are read, so that an endless source ends
_MOST_BYTES, _ENOUGH = 1 << 29, 16  # past both, no more are read
_MASKED = ("tessera.Attention", "Softmax")  # for which an input may hold minus infinity
_USUAL_LENGTHS = range(1, 513)
_NO_SYMBOLS = ("", "?", "None")


def _shown(shape: Iterable[int | str | range]) -> str:
    words = (f"{n[0]}..{n[-1]}" if isinstance(n, range) else str(n) or "?" for n in shape)
    return f"[{', '.join(words)}]"


def _first(place: Array) -> list[int]:
    return [*map(int, np.unravel_index(np.argmax(place), place.shape))]


def _array(value: Any, dtype: str, where: str, may_mask: bool) -> Array:
    try:
        given = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise Refusal("invalid_argument", f"{where} is no array of numbers ({error})") from None
    if given.dtype.kind not in "biuf":
        raise Refusal(
            "invalid_argument", f"{where} holds {given.dtype}, and the model takes {dtype}"
        )
    if given.dtype.kind == "f" and (is_nan := np.isnan(given)).any():
        raise Refusal("field_range", f"{where} has NaN at {_first(is_nan)}")
    with np.errstate(all="ignore"):
        array = np.array(given, storage(dtype), order="C")  # a generator may refill its buffer
    if dtype == "float32":
        is_wrong = array == np.inf if may_mask else np.isinf(array)
    else:
        low, high = dtype_range("int32" if dtype == "int64" else array.dtype.name)
        is_wrong = (array != given) | (given < low) | (given > high)
    if is_wrong.any():
        at = _first(is_wrong)
        raise Refusal(
            "field_range", f"{where} has {given[*at]} at {at}, which the model cannot take"
        )
    return array


def _sample(body: Body, sample: Any, number: int) -> Tensors:
    names = ", ".join(f'"{name}"' for name in body.inputs)
    if not isinstance(sample, Mapping):
        if len(body.inputs) != 1:
            message = f"sample {number} is a {type(sample).__name__}, not a mapping of {names}"
            raise Refusal("invalid_argument", message)
        sample = {body.inputs[0]: sample}
    for name in (*sample, *body.inputs):
        if (name in sample) != (name in body.inputs):
            fault = "has no" if name in body.inputs else "has the unknown"
            message = f'sample {number} {fault} input "{name}"; the model takes {names}'
            raise Refusal("invalid_argument", message)
    may_mask = any(node.kind in _MASKED for node in body.nodes)
    return {
        name: _array(
            sample[name], body.declared[name].dtype, f'input "{name}" of sample {number}', may_mask
        )
        for name in body.inputs
    }


def check_inputs(body: Body) -> None:
    offences = Offences()
    for name in body.inputs:
        if (dtype := body.declared[name].dtype) not in (*RANGES, "float32"):
            offences.add("input", name, f"it has the type {dtype}")
    offences.refuse("Export the model with inputs of float32, float16 or integers.")


def checked(body: Body, samples: Any) -> list[Tensors]:
    """Each sample's arrays, in the model's types."""
    if isinstance(samples, Mapping):
        samples = [samples]
    if not isinstance(samples, Iterable) or isinstance(samples, str | bytes):
        message = f"samples is an iterable of {{input name: array}}, not {type(samples).__name__}"
        raise Refusal("invalid_argument", message)
    cases, size = list[Tensors](), 0
    for sample in itertools.islice(samples, MOST_SAMPLES):
        cases.append(_sample(body, sample, len(cases)))
        size += sum(array.nbytes for array in cases[-1].values())
        if size > _MOST_BYTES and len(cases) >= _ENOUGH:
            break
    if not cases:
        raise Refusal("invalid_argument", "samples is empty; give at least one, or None")
    return cases


def _symbols(body: Body, name: str, rank: int) -> list[Any]:
    """For each axis its size, or a key that it shares with the axes that must be equal to it."""
    declared = body.declared[name].shape
    said = [""] * rank if declared is None else declared
    return [(name, axis) if it in _NO_SYMBOLS else it for axis, it in enumerate(said)]


def _check_shapes(body: Body, case: Tensors, number: int, known: Mapping[Any, int | range]) -> None:
    own: dict[Any, int] = {}
    for name, array in case.items():
        keys = _symbols(body, name, array.ndim)
        wanted = [known.get(key, key) for key in keys]
        fits = len(keys) == array.ndim and array.size > 0
        for key, size, extent in zip(keys, wanted, array.shape, strict=False):
            if isinstance(size, int | range):
                fits &= extent in size if isinstance(size, range) else extent == size
            fits &= own.setdefault(key, extent) == extent
        if not fits:
            shown = _shown("?" if isinstance(size, tuple) else size for size in wanted)
            message = f'input "{name}" of sample {number} is {list(array.shape)}'
            raise Refusal("shape_mismatch", f"{message}, and the model takes {shown}")


def _of_texts(body: Body) -> dict[str, Sizes]:
    """For a model whose inputs are all integers [batch, length], if the file fixes no length."""
    shapes: dict[str, Sizes] = {}
    for name in body.inputs:
        said = body.declared[name]
        if said.dtype not in RANGES or len(said.shape or ()) != 2:
            return {}
        batch, length = said.shape or ()
        if isinstance(length, int):
            return {}
        shapes[name] = batch if isinstance(batch, int) else 1, _USUAL_LENGTHS
    return shapes


def shapes_of(body: Body, given: Mapping[str, Sizes], cases: Sequence[Tensors]) -> dict[str, Sizes]:
    """Every input's. What neither the file nor `given` fixes has the samples' sizes."""
    if not (given or cases):
        given = _of_texts(body)
    largest = {
        name: tuple(n[-1] if isinstance(n, range) else n for n in shape)
        for name, shape in given.items()
    }
    symbols = bound_symbols(body, largest)
    known: dict[Any, int | range] = {}
    for name, shape in given.items():
        known |= zip(_symbols(body, name, len(shape)), shape, strict=True)
    seen: dict[Any, list[int]] = {}
    for number, case in enumerate(cases):
        _check_shapes(body, case, number, known)
        for name, array in case.items():
            if array.ndim != len(given.get(name, cases[0][name].shape)):
                message = f'input "{name}" of sample {number} has the wrong rank, {array.ndim}'
                raise Refusal("shape_mismatch", message)
            for key, extent in zip(_symbols(body, name, array.ndim), array.shape, strict=True):
                seen.setdefault(key, []).append(extent)
    for key, extents in seen.items():
        least, most = min(extents), max(extents)
        known.setdefault(key, least if least == most else range(least, most + 1))
    shapes = {}
    for name in body.inputs:
        plain = (
            cases[0][name].shape if cases else largest.get(name) or input_shape(body, name, symbols)
        )
        keys = _symbols(body, name, len(plain))
        shapes[name] = tuple(known.get(key, n) for key, n in zip(keys, plain, strict=True))
    return shapes | dict(given)


def halves(body: Body, case: Tensors) -> list[Tensors]:
    """A lone sample of several items as two of its shape, which have no item in common."""
    leading = {tuple(_symbols(body, name, array.ndim)[:1]) for name, array in case.items()}
    counts = {len(array) if array.ndim > 1 else 0 for array in case.values()}
    if len(leading) != 1 or (count := counts.pop()) < 2 or isinstance(leading.pop()[0], int):
        return [case]
    cut = count - max(count // 4, 1)
    parts = np.arange(count) % cut, cut + np.arange(count) % (count - cut)
    return [{name: array[rows] for name, array in case.items()} for rows in parts]


def ranges(cases: Sequence[Tensors]) -> dict[str, tuple[float, ...]]:
    """The least and the greatest value of each float input that holds no infinity."""
    ends = {
        name: (
            min(float(it[name].min()) for it in cases),
            max(float(it[name].max()) for it in cases),
        )
        for name, array in (cases[0].items() if cases else ())
        if array.dtype == np.float32
    }
    return {name: both for name, both in ends.items() if np.isfinite(both).all()}
