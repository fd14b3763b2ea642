"""What sentence-transformers does after the encoder: modules.json, and `truncate_dim`."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tessera._layers.rows import dense, fixed, norms
from tessera._layers.rows.activations import activate
from tessera._layers.rows.fixed import Rows
from tessera._native import Refusal
from tessera.ops import Graph
from tessera.text import _folder
from tessera.text._convert import pooling
from tessera.text._convert.config import Config
from tessera.text._convert.parts import Projection, projection
from tessera.text._convert.weights import Weights

Module = Callable[[Graph, Rows], Rows]

_WIDTHS = ("word_embedding_dimension", "embedding_dimension")
_PORTS = {"module_input_name": "sentence_embedding", "module_output_name": "sentence_embedding"}
_ACTIVATIONS = {
    f"torch.nn.{module}{name}": name.lower()
    for name in ("Tanh", "ReLU", "GELU", "SiLU", "Mish", "Identity")
    for module in ("modules.linear." if name == "Identity" else "modules.activation.", "")
}


class Pipeline(NamedTuple):
    modes: list[str]  # of pooling
    modules: list[Module]  # what follows it


def _unsupported(folder: Path, problem: str) -> Refusal:
    return Refusal("unsupported_setting", f"{folder / _folder.MODULES}: {problem}")


def _modes(config: Config) -> list[str]:
    flags = {flag: mode for mode, (_, flag) in pooling.MODES.items()}
    config.only_keys(*_WIDTHS, *flags, "pooling_mode", "include_prompt")
    if not config.has("pooling_mode"):
        return [mode for flag, mode in flags.items() if config.flag(flag, False)] or ["mean"]
    stated = config.get("pooling_mode", str | list[str])
    modes = [stated] if isinstance(stated, str) else stated
    if not modes or set(modes) - set(pooling.MODES):
        raise config.unsupported("pooling_mode", f"these are: {', '.join(pooling.MODES)}")
    return list(modes)


def _apply_dense(
    g: Graph, x: Rows, layer: Projection, activation: str, bypass: Projection | bool
) -> Rows:
    def through(projection: Projection) -> Rows:
        return dense.within(g, dense.prepare(g, x, projection.read(), dense.FULL))

    y = through(layer) if activation == "identity" else activate(g, through(layer), activation)
    if bypass is False:
        return y
    other = x if bypass is True else through(bypass)
    exponent = fixed.exponent_for(y.peak + other.peak, fixed.NARROW)
    return fixed.add(g, fixed.plain(g, y, exponent), fixed.plain(g, other, exponent))


def _dense(folder: Path, width: int, stack: ExitStack) -> tuple[Module, int]:
    config = Config.read(folder / "config.json")
    known = "in_features", "out_features", "bias", "activation_function", "use_residual"
    config.only_keys(*known, *_PORTS)
    config.only(**_PORTS)
    if config.size("in_features") != width:
        raise config.malformed("in_features", f"is not {width}, the width of what comes before")
    outputs, weights = config.size("out_features"), Weights(folder, stack)
    activation = config.choice("activation_function", _ACTIVATIONS, "torch.nn.Tanh")
    layer = projection(weights, "linear", outputs, width, config.flag("bias", True))
    bypass: Projection | bool = config.flag("use_residual", False)
    if bypass and outputs != width:
        bypass = projection(weights, "residual", outputs, width, biased=False)
    weights.refuse_strays("linear", "residual")
    return partial(_apply_dense, layer=layer, activation=activation, bypass=bypass), outputs


def _normalize(folder: Path, width: int, stack: ExitStack) -> tuple[Module, int]:
    Config.read(folder / "config.json", required=False).only(**_PORTS)
    return lambda g, x: norms.normalize(g, x, norms.unit_length(width)), width


def _truncate(g: Graph, x: Rows, width: int) -> Rows:
    tensor = g.slice(x.tensor, (0, 0), (x.tensor.shape[0], width))
    return fixed.rows(tensor, x.exponent, x.peak)


_READERS = {"Dense": _dense, "Normalize": _normalize}


def listed(folder: Path) -> list[tuple[str, Path]]:
    """Each module's class and folder. A class from any other package would be remote code."""
    for module in _folder.read_json(folder / _folder.MODULES, list[dict[str, object]], []):
        if not str(module.get("type")).startswith("sentence_transformers."):
            raise _unsupported(folder, f"{module.get('type')} is code that is never run")
    return [(kind, folder / path) for kind, path in _folder.modules(folder)]


def read(folder: Path, width: int, stack: ExitStack) -> Pipeline:
    """An encoder without modules.json is pooled by the mean."""
    modules, pipeline = listed(folder), Pipeline(["mean"], [])
    if not modules:
        return pipeline
    kinds = [kind for kind, _ in modules]
    if kinds[:2] != ["Transformer", "Pooling"] or set(kinds[2:]) - {*_READERS, "Dropout"}:
        implemented = "Transformer, Pooling, and then any of Dense, Normalize and Dropout"
        raise _unsupported(folder, f"it lists {', '.join(kinds)}; implemented are {implemented}")
    pipeline = Pipeline(_modes(Config.read(modules[1][1] / "config.json")), [])
    width *= len(pipeline.modes)
    for kind, place in modules[2:]:
        if kind in _READERS:
            module, width = _READERS[kind](place, width, stack)
            pipeline.modules.append(module)
    config = Config.read(folder / "config_sentence_transformers.json", required=False)
    config.only(model_type="SentenceTransformer")
    if (kept := config.size("truncate_dim", width)) < width:
        pipeline.modules.append(partial(_truncate, width=kept))
    return pipeline
