"""What each layer adds to the outputs' squared error, at each of its precisions."""

import math
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from tessera._arrays import Array
from tessera._quantizer import comparison
from tessera._quantizer.evaluate import Tensors, evaluate, gradients
from tessera._quantizer.evaluate.arithmetic import total
from tessera._quantizer.evaluate.statistics import Key, Moments, by_channel
from tessera._quantizer.lower import roles
from tessera._quantizer.lower.plan import Layer, Level
from tessera._quantizer.noise import Noise
from tessera.importers.onnx.extension import Body

_SATURATED_PLACES = 8  # only a channel's peak is known, and the pixels round it are high too
_DECISIONS = ("Softmax", "Sigmoid")


def _deciding(tape: gradients.Tape, outputs: Tensors) -> Iterator[tuple[str, Array]]:
    """The floats behind each output that is an integer or a probability.

    A model that is sure of every sample hides their error, which a doubtful input then shows.
    """
    wanted = set(outputs)
    for call, results in reversed(tape):
        node, is_float = call.node, results[0].dtype == np.float32
        if node.kind == "Shape" or wanted.isdisjoint(node.outputs):
            continue
        only_moves = node.kind == "Concat" or roles.moves(node)
        for name, x in zip(node.inputs, call.given, strict=True):
            if name and (only_moves if is_float else x.dtype != np.float32):
                wanted.add(name)
            elif name and (node.kind in _DECISIONS or not is_float):
                yield name, x


def _summed(weights: Array, sizes: float | Array) -> float:
    """Of each channel's weight times its size squared."""
    squares = np.square(np.atleast_1d(sizes))
    if len(squares) != len(weights):
        squares = total(squares, [0]) / len(squares)
    return float(total(weights * squares, [0])[0])


class Losses:
    """A loss is a squared error over the square of the output's size, summed over the outputs."""

    def __init__(self, body: Body, layers: Iterable[Layer], scales: Mapping[str, float]) -> None:
        """`scales` has the mean square that each float output's error is judged against."""
        self._body, self._scales, self._count = body, scales, 0
        self.has_hidden = False  # some of the loss is of floats that no output shows
        self._axes: dict[str, set[int]] = {}
        for layer in layers:
            self._axes.setdefault(layer.place, set()).add(layer.axis)
        # For each channel: what noise of variance 1 adds, if it is independent, if it is the same
        # all over an item, and if it is at one place only.
        self._weights: dict[Key, Array] = {}

    def _seeds(self, tape: gradients.Tape, outputs: Tensors, noise: Noise) -> Tensors:
        floats = {name: y for name, y in outputs.items() if y.dtype == np.float32}
        hidden = {
            name: x for name, x in _deciding(tape, outputs) if name not in self._body.constants
        }
        self.has_hidden |= bool(hidden)
        floats |= hidden
        seeds = {}
        for name, y in floats.items():
            scale = self._scales[name] if name in self._scales else math.prod(comparison.sizes([y]))
            if scale and y.size:
                seeds[name] = (
                    noise.signs(y.shape) * comparison.usable(y) / math.sqrt(scale * y.size)
                )
        return seeds

    def probe(self, case: Tensors) -> None:
        """Takes one more input into account."""
        tape, noise = gradients.Tape(), Noise(self._count)
        outputs = evaluate(self._body, case, lambda call, results: tape.append((call, results)))
        self._count += 1
        with np.errstate(all="ignore"):
            seeds = self._seeds(tape, outputs, noise)
            for name, y, dy in gradients.backward(tape, seeds, self._body.constants, noise):
                for axis in self._axes.get(name, ()) if y.size else ():
                    self._add((name, axis), by_channel(dy * (y != 0), axis))  # 0 is never rounded

    def _add(self, key: Key, items: Array) -> None:
        varying = total(np.square(items, dtype=np.float64), [1, 0]).ravel()
        steady = total(np.square(total(items, [1]), dtype=np.float64), [0]).ravel()
        weights = np.stack([varying, steady, varying / (items.size // len(varying))])
        known = self._weights.get(key, np.zeros_like(weights))
        if known.shape != weights.shape:  # its number of channels changes from input to input
            known, weights = total(known, [1]), total(weights, [1])
        self._weights[key] = known + weights

    def of(self, layer: Layer, level: Level, unseen: Mapping[Key, Moments]) -> tuple[float, float]:
        """By rounding, and by saturating on the inputs that calibration did not see."""
        key = layer.place, layer.axis
        if key not in self._weights:
            return 0.0, 0.0
        varying, steady, single = self._weights[key] / self._count
        rounding = _summed(varying, level.noise) + _summed(steady, level.steady)
        reached = unseen.get(key)
        if not level.holds or reached is None or len(level.holds[0]) not in (1, len(reached.low)):
            return rounding, 0.0
        excess = np.maximum(level.holds[0] - reached.low, reached.high - level.holds[1])
        return rounding, _summed(single, np.maximum(excess, 0)) * _SATURATED_PLACES
