"""The inputs that calibrate a model, and the others that its quality is measured on."""

import contextlib
import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tessera._arrays import Array
from tessera._native import Refusal
from tessera._quantizer import samples
from tessera._quantizer.evaluate import Observer, Tensors, evaluate
from tessera._quantizer.random_inputs import RandomInputs
from tessera._quantizer.samples import Sizes
from tessera.importers.onnx.extension import Body, OnnxCall
from tessera.ops import Model

_HELD_OUT = 4  # one sample in so many
_ELEMENT_WORK = 48  # an element of any result takes about as long as so many multiplications
_WEIGHT_WORK = 64
_NODE_WORK = 1 << 20


class Budget(NamedTuple):
    """How many inputs a stage takes: as many as its work allows, within limits."""

    work: float  # in multiplications
    least: int
    most: int

    def count(self, work: int) -> int:
        return min(max(int(self.work // work), self.least), self.most)


_SEEN, _UNSEEN = Budget(4e11, 8, samples.MOST_SAMPLES), Budget(1e11, 4, 64)
_RANDOM_SEEN, _RANDOM_UNSEEN = Budget(4e10, 2, 32), Budget(1e11, 3, 32)
_PROBED = Budget(2e10, 1, 16)


class Case(NamedTuple):
    name: str  # as in "sample 3"
    inputs: Tensors

    @contextlib.contextmanager
    def _named(self) -> Iterator[None]:
        try:
            yield
        except Refusal as error:
            if error.code == "unsupported_operator":
                raise
            raise Refusal(error.code, f"on {self.name}, {error.message}") from error

    def run_quantized(self, model: Model) -> list[Array]:
        with self._named():
            return model.run(self.inputs)

    def run(self, body: Body, observe: Observer | None = None) -> dict[str, Array]:
        """The float model's outputs. NaN in one is refused, with the node that it comes from."""
        with self._named():
            outputs = evaluate(body, self.inputs, observe)
        for name, result in outputs.items():
            if result.dtype.kind == "f" and np.isnan(result).any():
                message = (
                    f'on {self.name}, the float model gives NaN in "{name}"{self._cause(body)}'
                )
                advice = "" if self.name.startswith("sample") else "; give samples that it can take"
                raise Refusal("field_range", message + advice)
        return outputs

    def _cause(self, body: Body) -> str:
        causes: dict[str, str] = {}

        def observe(call: OnnxCall, results: list[Array]) -> None:
            node, infinite = (
                call.node,
                [it for it in body.inputs if np.isinf(self.inputs[it]).any()],
            )
            own = f', from {node.kind} "{node.place}"'
            own += f'; input "{infinite[0]}" has an infinity' if infinite else ""
            for name, result in zip(node.outputs, results, strict=False):
                if np.isnan(result).any():
                    causes[name] = next((causes[it] for it in node.inputs if it in causes), own)

        evaluate(body, self.inputs, observe)
        return next((causes[name] for name in body.outputs if name in causes), "")


class Cases(NamedTuple):
    seen: Sequence[Case]
    unseen: Sequence[Case]
    probed: Sequence[Case]  # those of the seen whose gradients are taken
    words: str  # for the unseen


class Meter:
    """Counts the work of an evaluation, from its shapes alone."""

    def __init__(self) -> None:
        self.work = 1

    def __call__(self, call: OnnxCall, results: list[Array]) -> None:
        kind, terms = call.node.kind, 0
        if kind in ("Conv", "ConvTranspose"):
            terms = math.prod(call.value(1).shape[1:])
        elif kind in ("MatMul", "Gemm", "tessera.Linear"):
            terms = call.value().shape[-1]
        elif kind == "tessera.Attention":
            terms = 4 * call.value(1).shape[-1]
        self.work += call.value(1).size * _WEIGHT_WORK if terms else 0
        self.work += _NODE_WORK + results[0].size * (terms + _ELEMENT_WORK)


def _spread(cases: Sequence[Case], most: int) -> list[Case]:
    count = min(len(cases), most)
    return [cases[index * len(cases) // count] for index in range(count)]


def _plural(count: int, thing: str) -> str:
    return f"{count} {thing}" if count == 1 else f"{count} {thing}s"


def _fingerprint(case: Tensors) -> tuple[Any, ...]:
    return tuple((array.shape, hashlib.sha256(array.tobytes()).digest()) for array in case.values())


class Supply:
    """The samples, or else random inputs. How many are taken depends on the work of the first."""

    def __init__(self, body: Body, shapes: Mapping[str, Sizes], given: Sequence[Tensors]) -> None:
        self._random = RandomInputs(body, shapes)
        # A copy of a sample that calibration saw is not held out.
        numbers = {_fingerprint(case): number for number, case in reversed([*enumerate(given)])}
        self._given = [Case(f"sample {n}", given[n]) for n in sorted(numbers.values())]
        self._are_flat = all(it.min() == it.max() for case in given for it in case.values())
        self._are_flat &= any(it.size > 1 for case in given for it in case.values())
        parts = samples.halves(body, given[0]) if len(self._given) == 1 else []
        self._is_halved = len({*map(_fingerprint, parts)}) > 1
        if self._is_halved:
            self._given = [Case("sample 0", part) for part in parts]
        self.first = self._given[0] if given else self._drawn(0)

    def _drawn(self, number: int) -> Case:
        return Case(f"random input {number}", self._random.case(number))

    def cases(self, work: int) -> Cases:
        """The first of the seen is `first`."""
        if not self._given:
            count = _RANDOM_SEEN.count(work)
            drawn = [self._drawn(number) for number in range(count + _RANDOM_UNSEEN.count(work))]
            seen, unseen = drawn[:count], drawn[count:]
            words = f"{len(unseen)} random inputs ({self._random})"
        elif self._are_flat:
            seen = _spread(self._given, _SEEN.count(work))
            unseen = [self._drawn(number) for number in range(_RANDOM_UNSEEN.count(work))]
            words = f"{len(unseen)} random inputs ({self._random}), since each sample is one value"
        elif len(self._given) == 1:
            seen = unseen = self._given
            words = "the one distinct sample, which calibration saw, so other inputs will do worse"
        else:
            # The last ones, since neighbours are often alike, as frames and crops are.
            cut = len(self._given) - max(len(self._given) // _HELD_OUT, 1)
            seen = _spread(self._given[:cut], _SEEN.count(work))
            unseen = _spread(self._given[cut:], _UNSEEN.count(work))
            words = (
                f"{_plural(len(unseen), 'sample')} that calibration did not see; it saw {len(seen)}"
            )
            if self._is_halved:
                words = "the last items of the one sample, which calibration did not see"
        probes = _PROBED.count(work)
        return Cases(
            seen, unseen, _spread(seen, probes) * max(min(probes, 4) // len(seen), 1), words
        )
