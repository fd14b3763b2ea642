"""Random parameter sets: the lowered graph under every kernel set, against the direct decode."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import tessera
from conformance import Array, Case, Dice, Mismatch, Tape, same
from conformance.decoder import answers, oracle
from conformance.decoder.answers import SHIPPED, payload_of, shipped_text, text_of

PROFILES = ("acc32", "acc64")

_LIMITS = {"acc32": 2**31, "acc64": 2**63}
_WEIGHT_BITS = {"acc32": (2, 8, 8, 12), "acc64": (8, 16, 16, 24, 32)}
_CLAMPS = ([0, 255], [-128, 127], [-(2**15), 2**15 - 1], [0, 2**16 - 1])


def _geometry(dice: Dice, side: int) -> dict[str, Any]:
    while True:
        kind = dice.choice(("conv", "conv_transpose"))
        shape = {"type": kind, "kernel": dice.randint(1, 5), "stride": dice.choice((1, 2, 2, 3, 7))}
        shape["padding"] = dice.choice((0, 0, 1, 1, 2, 3, 9))
        shape["output_padding"] = 0 if kind == "conv" else dice.choice((0, 0, 1, 4))
        try:
            if oracle.output_side(shape | {"out_ch": 1}, side) <= 32:
                return shape
        except oracle.DecodeRefused:
            continue


def _layer(dice: Dice, x: Array, profile: str, last: bool) -> tuple[dict[str, Any], Array]:
    """A layer and its output. Its shift suits `x`, so that few pixels saturate and hide a fault."""
    layer = _geometry(dice, x.shape[1])
    outputs = 3 if last else dice.choice((1, 2, 3, 4, 7, 16, 19, 33))
    top = 2 ** (dice.choice(_WEIGHT_BITS[profile]) - 1)
    weights = dice.array([len(x) * outputs * layer["kernel"] ** 2], "int32", -top, top - 1)
    layer |= {"in_ch": len(x), "out_ch": outputs, "weights": weights.tolist()}
    reach = min(top * max(1, int(np.abs(x).max())), 2**31 - 1)
    layer["bias"] = dice.array([outputs], "int32", -reach, reach).tolist()
    sums = oracle.sums(layer, x)
    kept = 8 if last else dice.choice((7, 8, 8) if profile == "acc32" else (8, 15, 16, 30, 40))
    layer["shift"] = max(0, int(np.abs(sums).max()).bit_length() - kept)
    layer["relu"] = dice.chance(0.5)
    y = sums >> layer["shift"]
    y = np.maximum(y, 0) if layer["relu"] else y
    if dice.chance(0.1 if last else 0.6):
        odd = sorted(dice.edgy(-(2 ** min(kept, 30)), 2 ** min(kept, 30)) for _ in range(2))
        layer["clamp"] = dice.choice((*_CLAMPS, odd))
        y = np.clip(y, *layer["clamp"])
    return layer, y


def generate(dice: Dice, profile: str) -> Case:
    if dice.chance(0.1):
        name = dice.choice(
            [it for it, verdict in SHIPPED.items() if _LIMITS[verdict] <= _LIMITS[profile]]
        )
        channels, side = oracle.layers_of(shipped_text(name))[0]["in_ch"], dice.randint(1, 6)
        latent = dice.array((channels, side, side), "int8")
        return {"profile": profile, "shipped": name, "latent": latent}
    side = dice.randint(1, 9)
    latent = dice.array((dice.choice((1, 2, 3, 4, 8, 17)), side, side), "int8")
    x, layers, count = latent.astype(object), [], dice.randint(1, 4)
    for index in range(count):
        layer, x = _layer(dice, x, profile, index == count - 1)
        layers.append(layer)
    return {"profile": profile, "layers": layers, "latent": latent}


def _inputs(case: Case) -> tuple[bytes, bytes]:
    text = shipped_text(case["shipped"]) if "shipped" in case else text_of(*case["layers"])
    return text, payload_of(case["latent"])


def check(case: Case) -> Iterator[str]:
    (text, payload), profile = _inputs(case), case["profile"]
    layers, limit, observed = oracle.layers_of(text), _LIMITS[profile], list[Array]()
    image = oracle.decode(text, payload, observed)
    try:
        ran = answers.check_everywhere(text, payload, image, profile)
    except tessera.Refusal as refusal:
        same("the refusal", refusal.code, "accumulator_overflow")
        if "shipped" in case or oracle.sum_bound(layers) < limit:
            raise Mismatch(f"a set that cannot overflow is refused: {refusal}") from None
        yield "refused"
        return
    if any(sums.min() < -limit or sums.max() >= limit for sums in observed):
        raise Mismatch(f"a sum leaves {profile}, for which the set is certified")
    yield from {f"type:{layer['type']}" for layer in layers}
    yield from {f"field:{name}" for layer in layers for name, value in layer.items() if value}
    yield from (f"kernel:{kernel}" for kernel in ran)
    yield f"set:{case.get('shipped', 'random')}"
    if ran - {"reference"}:
        yield "fast"


def required() -> list[str]:
    fields = ("padding", "output_padding", "shift", "relu", "clamp")
    keys = ["type:conv", "type:conv_transpose", "refused", "fast"]
    # A run of one profile is gated too, so only the sets that both profiles draw are demanded.
    sets = [name for name, verdict in SHIPPED.items() if verdict == "acc32"]
    return [*keys, *(f"field:{name}" for name in fields), *(f"set:{name}" for name in sets)]


def shrink(case: Case) -> Iterator[Case]:
    latent, layers = case["latent"], case.get("layers", [])
    candidates = [case | {"latent": latent[:, :-1, :-1]}]
    if len(layers) > 1:
        first = np.resize(latent, (layers[1]["in_ch"], *latent.shape[1:]))
        candidates.insert(0, case | {"layers": layers[1:], "latent": first})
    for index, layer in enumerate(layers):
        for name in sorted({"clamp", "relu", "output_padding", "padding", "stride"} & set(layer)):
            simpler = {key: value for key, value in layer.items() if key != name}
            candidates.append(case | {"layers": [*layers[:index], simpler, *layers[index + 1 :]]})
    for candidate in candidates:
        try:
            oracle.decode(*_inputs(candidate))
        except oracle.DecodeRefused:
            continue
        yield candidate


def record(case: Case, tape: Tape) -> None:
    text, payload = _inputs(case)
    if oracle.sum_bound(oracle.layers_of(text)) < _LIMITS["acc64"]:
        answers.record(text, payload, oracle.decode(text, payload), tape)
