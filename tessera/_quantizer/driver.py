"""From a float model to a certified one: measure, lower, compare, and raise precision."""

import itertools
import math
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from tessera import _quality
from tessera._arrays import Array
from tessera._float_mode import in_default_float_mode
from tessera._native import Refusal
from tessera._quality import LayerLoss, OutputQuality, PoorQuality, Quality
from tessera._quantizer import comparison, samples, search, selections
from tessera._quantizer.calibrated import Calibration, scheme
from tessera._quantizer.cases import Case, Cases, Meter, Supply
from tessera._quantizer.evaluate import check_operators
from tessera._quantizer.evaluate.statistics import Key, Recorder
from tessera._quantizer.losses import Losses
from tessera._quantizer.lower import lower
from tessera._quantizer.lower.plan import Layer, Lowered, Plan
from tessera._quantizer.search import Choice, Choices, Levels
from tessera.importers.onnx.extension import OWN_DOMAIN, Body, ImportOptions, OnnxCall
from tessera.ops import Graph, Model, Port

Progress = Callable[[str, int, int], object]  # hears of the stage, its steps done, and all of them
LOWERING = "quantize/1"
# The error that the search aims to stay within. 4.5% is a cosine of 0.999, and samples that a
# grid was fitted to need more of a margin than inputs whose every row sets its own scale.
GOAL, CALIBRATED_GOAL = 0.032, 0.02
TEXT_GOAL = 0.022  # a text of a few tokens has twice the error of a sentence
_LAYERS_SHOWN = 5
T = TypeVar("T")


def _counted(progress: Progress, stage: str, steps: Sequence[T]) -> Iterator[T]:
    for done, step in enumerate(steps):
        progress(stage, done, len(steps))
        yield step
    progress(stage, len(steps), len(steps))


def _wanted(body: Body) -> Iterator[Key]:
    """The statistics that the rules of `lower` ask for."""
    yield from ((name, -1) for name in (*body.inputs, *body.outputs))
    for node in body.nodes:
        if node.kind in ("tessera.Linear", "tessera.Norm", "tessera.Activate"):
            yield from ((node.inputs[0], -1), (node.place, -1))
        elif node.kind == "MatMul":
            yield from ((name, -1) for name in (*node.inputs, node.place))
        elif node.kind == "Conv" and scheme.has_attention(body):
            yield from ((node.inputs[0], 1), (node.place, 1))


def _check_needs_no_samples(body: Body) -> None:
    found = [node for node in body.nodes if node.kind in scheme.CONVOLUTIONS]
    if needy := [it for it in found if it.kind != "Conv" or not scheme.has_attention(body)]:
        names = ", ".join(f'"{name}"' for name in body.inputs)
        message = (
            f'this model needs samples: the range of {needy[0].kind} "{needy[0].place}" depends on '
            f"the data. Give some 16 or more real inputs for {names}, as samples= (--samples)"
        )
        raise Refusal("invalid_argument", message)


def _goal(body: Body, has_samples: bool) -> float:
    if has_samples and scheme.convolutions(body):
        return CALIBRATED_GOAL
    takes_floats = any(body.declared[name].dtype == "float32" for name in body.inputs)
    return GOAL if takes_floats else TEXT_GOAL


def _limits(inputs: Sequence[Port]) -> str:
    """With no samples, nothing shows that real inputs lie within their grids."""
    floats = [(it.name, it.range[1] * it.scale) for it in inputs if it.edge and it.scale]
    return "".join(f"; {name} saturates past {most:.4g} in size" for name, most in floats)


@dataclass(frozen=True)
class _Trial:
    levels: Levels
    choices: Choices
    shortfall: float
    graph: Graph
    layers: Mapping[str, Layer]
    outputs: tuple[OutputQuality, ...]
    inputs: Sequence[Port]


class _Work:
    """What the trials of one model share."""

    def __init__(
        self, body: Body, options: ImportOptions, has_samples: bool, progress: Progress
    ) -> None:
        self._body, self._options, self._progress = body, options, progress
        self._rules = [Calibration(body)] if has_samples else []
        calibrated = [key for rule in self._rules for key in rule.wanted()]
        self._seen, self._unseen = Recorder([*_wanted(body), *calibrated]), Recorder(calibrated)
        self._plan = Plan(self._seen.statistics, has_samples)
        self._goal = _goal(body, has_samples)
        self._count = itertools.count(1)

    def calibrate(self, supply: Supply) -> Cases:
        meter = Meter()

        def observe(call: OnnxCall, results: list[Array]) -> None:
            meter(call, results)
            self._seen(call, results)

        def measure(case: Case) -> None:
            case.run(self._body, observe)
            self._seen.record(case.inputs)

        self._progress("measuring", 0, 1)
        measure(supply.first)
        cases = supply.cases(meter.work)
        for case in _counted(self._progress, "measuring", cases.seen[1:]):
            measure(case)
        return cases

    def lowered(self, levels: Levels, whole: Body | None = None) -> Lowered:
        """`whole` is the model of which only the first part is measured."""
        stage, done = f"lowering, trial {next(self._count)}", itertools.count(1)
        steps = len(self._body.nodes)

        def advance() -> None:
            self._progress(stage, min(next(done), steps), steps)

        plan = replace(self._plan, levels=levels)
        return lower(whole or self._body, self._options, plan, self._rules, advance)

    def prepare(self, as_written: Body, cases: Cases, layers: Mapping[str, Layer]) -> None:
        """Finds what the outputs should be, and how much each layer matters to them."""
        self._cases, results = cases, []
        for case in _counted(self._progress, "running the float model", cases.unseen):
            results.append(case.run(as_written, self._unseen))
            self._unseen.record(case.inputs)
        self._wanted = {name: [it[name] for it in results] for name in results[0]}
        self._sizes = {
            name: comparison.sizes(each)
            for name, each in self._wanted.items()
            if each[0].dtype.kind == "f"
        }
        scales = {name: math.prod(both) for name, both in self._sizes.items()}
        self._losses = Losses(self._body, layers.values(), scales)
        for case in _counted(self._progress, "weighing the layers", cases.probed if layers else ()):
            self._losses.probe(case.inputs)

    def _outputs(self, model: Model) -> Iterator[OutputQuality]:
        got = [case.run_quantized(model) for case in self._cases.unseen]
        for index, port in enumerate(model.outputs):
            yield comparison.compared(port.name, self._wanted[port.name], [it[index] for it in got])

    def _loss(self, layer: Layer, level: int) -> tuple[float, float]:
        return self._losses.of(layer, layer.levels[level], self._unseen.statistics)

    def tried(self, levels: Levels, lowered: Lowered, threads: int | None) -> _Trial:
        model = lowered.graph.build(threads=threads)
        outputs = tuple(self._outputs(model))
        choices = {
            name: [Choice(it.cost, sum(self._loss(layer, n))) for n, it in enumerate(layer.levels)]
            for name, layer in lowered.layers.items()
        }
        errors = [
            max(it.error, it.worst_error / comparison.worst_room(self._wanted[it.name]))
            / math.sqrt(self._sizes[it.name][1])
            for it in outputs
            if it.agreement is None
        ]
        if self._losses.has_hidden:
            errors.append(math.sqrt(search.in_all(choices, levels).loss))
        shortfall = max(errors, default=0.0) / self._goal
        return _Trial(
            levels,
            choices,
            shortfall * shortfall,
            lowered.graph,
            lowered.layers,
            outputs,
            model.inputs,
        )

    def _advice(self, layers: Sequence[LayerLoss]) -> str:
        if not self._plan.has_samples:
            return "Real inputs as samples= (--samples) may help, and would show its true quality."
        if saturated := [layer.name for layer in layers if layer.saturates]:
            return f'"{saturated[0]}" saturates: give samples that cover all the inputs to expect.'
        return (
            "More bits do not help: the model magnifies small errors, or the samples are too few."
        )

    def report(self, trial: _Trial) -> Quality:
        losses = [(self._loss(layer, layer.level), layer) for layer in trial.layers.values()]
        losses.sort(key=lambda pair: -sum(pair[0]))
        whole = math.fsum(sum(parts) for parts, _ in losses)
        layers = tuple(
            LayerLoss(
                layer.place,
                layer.kind.removeprefix(OWN_DOMAIN),
                layer.levels[layer.level].label,
                (rounding + saturation) / whole,
                saturation > rounding,
            )
            for (rounding, saturation), layer in losses[:_LAYERS_SHOWN]
            if rounding + saturation
        )
        counts = Counter(layer.levels[layer.level].label for layer in trial.layers.values())
        cases, precisions = self._cases, dict(counts.most_common())
        is_held_out = cases.unseen is not cases.seen
        words = cases.words + ("" if self._plan.has_samples else _limits(trial.inputs))
        return Quality(words, is_held_out, trial.outputs, layers, precisions, self._advice(layers))


@in_default_float_mode
def quantized(
    as_written: Body,
    canonical: Body,
    given: Any,
    options: ImportOptions,
    threads: int | None = None,
    kernels: str = "auto",
    progress: Progress | None = None,
) -> Model:
    """`given` are the samples, or None. A poor result is a `PoorQuality` warning."""
    samples.check_inputs(canonical)
    check_operators(canonical)
    if given is None:
        _check_needs_no_samples(canonical)
    checked = [] if given is None else samples.checked(canonical, given)
    shapes = samples.shapes_of(canonical, options.shapes, checked)
    whole, (as_written, canonical) = canonical, selections.measured(as_written, canonical)
    work = _Work(
        canonical, replace(options, shapes=shapes), bool(checked), progress or (lambda *_: None)
    )
    cases = work.calibrate(Supply(as_written, shapes, checked))
    lowered = work.lowered({})
    work.prepare(as_written, cases, lowered.layers)
    first = work.tried({}, lowered, threads)
    best = search.search(first, lambda levels: work.tried(levels, work.lowered(levels), threads))
    quality = work.report(best)
    graph = best.graph
    if whole is not canonical:
        graph = work.lowered(best.levels, whole).graph
        quality = replace(quality, inputs=quality.inputs + selections.WORDS)
    quality = replace(quality, ranges=samples.ranges(checked))
    graph.attach(_quality.ATTACHMENT, quality.sealed())
    model = graph.build(threads=threads, kernels=kernels, lowering=LOWERING)
    if quality.warning:
        warnings.warn(quality.warning, PoorQuality, stacklevel=3)
    return model
