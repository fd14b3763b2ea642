"""Random float networks, held to ONNX Runtime within the error that the quantiser reports."""

from collections.abc import Iterable, Iterator

import numpy as np

import tessera
from conformance import Case, Dice, Mismatch, same
from conformance._kernels import absent_sets as gaps
from conformance.float_models import networks, oracle, spellings
from conformance.float_models.forms import FORMS

__all__ = ["check", "gaps", "generate", "required"]

_SAMPLES, _HELD_OUT, _BATCH = 12, 3, 2  # the last quarter of the samples is held out
_FLOAT_NOISE = 1e-4  # by which two float runtimes' figures for the same inputs may differ
_CHANCE = 2  # the error on other inputs may be so many times the worst that was reported
_MOST_ERROR = 0.045  # a cosine of 0.999


def required() -> Iterator[str]:
    tables: dict[str, Iterable[str]] = {
        "family": networks.FAMILIES,
        "form": FORMS,
        "norm": spellings.NORMS,
        "activation": spellings.ACTIVATIONS,
        "dense": spellings.DENSES,
        "mask": spellings.MASKS,
        "inputs": ("samples", "random"),
    }
    yield from (f"float:{what}:{name}" for what, table in tables.items() for name in table)


def generate(dice: Dice, profile: str) -> Case:
    """The families take turns."""
    family = list(networks.FAMILIES)[dice.index % len(networks.FAMILIES)]
    network, form = networks.draw(family, dice), dice.choice(list(FORMS))
    model, twin = FORMS[form](network.n.to_bytes())
    has_samples = network.needs_samples or dice.chance(0.5)
    keys = f"family:{family}", f"form:{form}", f"inputs:{'samples' if has_samples else 'random'}"
    return {
        "keys": sorted({*keys, *network.keys}),
        "model": model,
        "twin": twin,
        "samples": [network.drawn(_BATCH) for _ in range(_SAMPLES * has_samples)],
        "others": [network.drawn(batch) for batch in (4, 1, 3, 4)],
    }


def _check_report(case: Case, model: tessera.Model) -> None:
    assert model.quality is not None
    (said,) = model.quality.outputs
    if said.error > _MOST_ERROR:
        raise Mismatch(f"the reported error is {said.error:.2%}")
    if held_out := case["samples"][-_HELD_OUT:]:
        got = [model.run(inputs)[0] for inputs in held_out]
        error = oracle.error(got, oracle.results(case["twin"], held_out))
        if abs(error - said.error) > _FLOAT_NOISE:
            raise Mismatch(f"the held-out samples' error is {error:.3%}, not {said.error:.3%}")
    got = [model.run(inputs)[0] for inputs in case["others"]]
    error = oracle.error(got, oracle.results(case["twin"], case["others"]))
    if error > _CHANCE * said.worst_error:
        raise Mismatch(f"other inputs' error is {error:.3%}; the report has {said.worst_error:.3%}")


def check(case: Case) -> Iterator[str]:
    batch = case["others"][0]
    shapes = {name: (range(1, len(it) + 1), *it.shape[1:]) for name, it in batch.items()}
    model = tessera.quantize(case["model"], case["samples"] or None, shapes, threads=1)
    _check_report(case, model)
    (want,) = model.run(batch)
    items = [{name: it[at : at + 1] for name, it in batch.items()} for at in range(len(want))]
    same("each item alone", np.concatenate([model.run(item)[0] for item in items]), want)
    for kernels in tessera.kernel_sets():
        same(kernels, tessera.load(model.to_bytes(), 2, kernels).run(batch)[0], want)
    yield from (f"float:{key}" for key in case["keys"])
