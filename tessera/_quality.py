"""How close a quantised model is to its float source. The report is sealed with the model."""

import dataclasses
import json
import math
import typing
from dataclasses import dataclass
from typing import Any

from tessera import _json
from tessera._native import Refusal

ATTACHMENT = "quantizer.quality"
_POOR_ERROR, _POOR_WORST_ERROR, _POOR_AGREEMENT = 0.1, 0.25, 0.9


class PoorQuality(UserWarning):
    """A quantised model is far from its float source."""


@dataclass(frozen=True)
class OutputQuality:
    """One output against the float model's. The worst figures are of a single input."""

    name: str
    cosine: float
    error: float  # the length of the difference, over that of the float result
    worst_cosine: float
    worst_error: float
    largest_difference: float
    agreement: float | None  # of an integer output: the share of its elements that are equal

    @property
    def is_poor(self) -> bool:
        if self.agreement is not None:
            return self.agreement < _POOR_AGREEMENT
        return self.error > _POOR_ERROR or self.worst_error > _POOR_WORST_ERROR


@dataclass(frozen=True)
class LayerLoss:
    name: str  # of its result in the source
    kind: str
    precision: str
    share: float  # of the outputs' squared error, as estimated from their gradients
    saturates: bool  # on an input that calibration did not see


@dataclass(frozen=True)
class Quality:
    inputs: str  # what it was measured on
    is_held_out: bool  # calibration saw none of those
    outputs: tuple[OutputQuality, ...]
    layers: tuple[LayerLoss, ...]  # those that lose most, worst first
    precisions: dict[str, int]  # how many layers have each
    advice: str  # what may help, if the result is poor
    # By float input: the least and the greatest value in the samples.
    ranges: dict[str, tuple[float, ...]] = dataclasses.field(default_factory=dict)

    @property
    def is_poor(self) -> bool:
        return any(output.is_poor for output in self.outputs)

    @property
    def warning(self) -> str | None:
        if not self.is_poor:
            return None
        faults = [
            f'"{it.name}" has a cosine of {it.cosine:.4f} and an error of {it.error:.1%} '
            f"({it.worst_error:.1%} at worst)"
            if it.agreement is None
            else f'"{it.name}" agrees in {it.agreement:.1%} of its elements'
            for it in self.outputs
            if it.is_poor
        ]
        return f"the quantised model is POOR: against float, {' and '.join(faults)}. {self.advice}"

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self) | {"is_poor": self.is_poor, "warning": self.warning}

    def sealed(self) -> bytes:
        return json.dumps(dataclasses.asdict(self), allow_nan=False).encode()

    def __str__(self) -> str:
        lines = [f"Against the float model, on {self.inputs}:"]
        for it in self.outputs:
            figures = (
                f"cosine {it.cosine:.6f}, error {it.error:.2%}; at worst {it.worst_cosine:.6f} and "
                f"{it.worst_error:.2%}; largest difference {it.largest_difference:.3g}"
                if it.agreement is None
                else f"{it.agreement:.2%} of its elements are equal"
            )
            lines.append(f"  {it.name}: {figures}")
        if self.layers:
            lines.append(
                "The layers that lose most, by their estimated share of the squared error:"
            )
        for layer in self.layers:
            notes = f"{layer.kind}, {layer.precision}{', saturates' if layer.saturates else ''}"
            lines.append(f"  {layer.share:6.1%}  {layer.name} ({notes})")
        if self.precisions:
            counts = "; ".join(f"{count} with {label}" for label, count in self.precisions.items())
            lines.append(f"Layers: {counts}")
        return "\n".join(lines)


def _built(kind: Any, value: Any) -> Any:
    """`value`, from JSON, as that type."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if dataclasses.is_dataclass(kind) and isinstance(kind, type) and isinstance(value, dict):
        fields = dataclasses.fields(kind)
        return kind(*(_built(field.type, value.get(field.name)) for field in fields))
    if origin is tuple and isinstance(value, list):
        return tuple(_built(parts[0], item) for item in value)
    if origin is dict and isinstance(value, dict):
        return {key: _built(parts[1], item) for key, item in value.items()}
    is_plain = origin not in (tuple, dict) and isinstance(value, kind)
    if not is_plain or (isinstance(value, float) and not math.isfinite(value)):
        raise Refusal("model_malformed", f'the attachment "{ATTACHMENT}" is no report of quality')
    return value


def unsealed(data: bytes) -> Quality:
    name = f'the attachment "{ATTACHMENT}"'
    report: Quality = _built(
        Quality, _json.parse(data.decode(errors="replace"), name, "model_malformed")
    )
    return report
